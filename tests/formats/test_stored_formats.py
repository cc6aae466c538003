"""Projects and bundles saved by earlier releases open whole.

The archives are never rebuilt. A new format gets archives of its own beside them.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from fewlabel import Model
from fewlabel_learning.evaluation.report.figures import build_report
from fewlabel_learning.status import status
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served import ServedModel
from fewlabel_store.database.schema import SEARCHABLE
from fewlabel_store.items import catalog
from fewlabel_store.labels import history
from fewlabel_store.project import Project
from tests import samples
from tests.answers import label_of, record


def unpacked(name, folder):
    shutil.unpack_archive(Path(__file__).with_name(name), folder, filter="data")
    return folder


def test_a_text_project_of_store_format_0001_keeps_everything_and_goes_on_learning(tmp_path):
    project = Project(unpacked("project-0001.tar.xz", tmp_path))
    found = status(project.task())
    assert (found.items, found.labeled, found.none_of_these, found.disputed) == (60, 13, 1, 1)
    assert sorted(found.classes) == ["login", "money", "shipping"]
    stored = [item for page in catalog.pages(project.task()) for item in page]
    assert [item.text for item in stored] == [text for text, _ in samples.tickets(60)]
    assert (label_of(stored[0]), stored[1].metadata) == ("money", {"channel": "phone"})
    opinions = history.disputes(project.task(), 5)[2]
    assert {who: each.label for who, each in opinions.items()} == {
        "first": "shipping",
        "second": "login",
    }

    record(project, [("t3", "billing")], "second")  # The name before `money`.
    served = ServedModel(project)
    assert served.current().bundle.version == "v1"
    assert refit(served).model_version == "v2"
    assert build_report(served.current()).genuine_labels == 13
    assert Model(served.current().bundle.folder).predict("refund tax")[0].label == "money"


@pytest.mark.parametrize("colour", samples.COLOURS)
def test_an_image_bundle_of_format_1_predicts(tmp_path, colour):
    model = Model(unpacked("bundle-1.tar.xz", tmp_path))
    assert model.predict(samples.picture(colour, 500))[0].label == colour


def test_a_project_of_store_format_0002_with_a_packed_encoder_opens_and_refits(tmp_path):
    served = ServedModel(project := Project(unpacked("project-0002.tar.xz", tmp_path)))
    texts, topics = zip(*samples.tickets(60), strict=True)
    assert [item.text for page in catalog.pages(project.task()) for item in page] == list(texts)
    record(project, [(f"t{n}", topics[n]) for n in range(12, 40)], "someone")
    assert (status(project.task()).labeled, refit(served).model_version) == (40, "v2")
    model = served.current()
    stored = model.workspace.embedded.file.read(catalog.rows_in(project, SEARCHABLE))
    np.testing.assert_allclose(model.bundle.encoder.embed(texts), stored, atol=0.02)
    assert Model(model.bundle.folder).predict("refund tax invoice")[0].label == "billing"


def assert_both_tasks_answer(first, topics):
    wanted, unwanted = first.predict(["refund tax invoice fee", "flour oven sugar whisk bake"])
    assert (wanted.label, wanted.none < 0.5, unwanted.none > 0.5) == ("billing", True, True)
    long = "parcel courier box truck refund invoice tax fee " * 10  # Three windows.
    assert sorted(topics.predict(long)[0].labels) == ["billing", "shipping"]


def test_a_project_of_store_format_0003_keeps_its_tasks_and_refits_each(tmp_path):
    project, folders = Project(unpacked("project-0003.tar.xz", tmp_path)), []
    first, topics = project.task(), project.task("topics")
    assert (status(first).labeled, status(first).none_of_these) == (34, 10)
    assert (first.target_precision, topics.kind) == (0.9, "tags")
    stored = {item.id: label_of(item) for page in catalog.pages(topics) for item in page}
    assert [stored[f"m{n}"] for n in range(36)] == [sorted(tags) for _, tags in samples.tagged(36)]
    for task in (first, topics):
        task.set_target_precision(0.8)
        served = ServedModel(project, task)
        assert refit(served).model_version == "v2"
        folders.append(served.current().bundle.folder)
    assert_both_tasks_answer(*map(Model, folders))


def test_a_bundle_of_format_2_answers_each_of_its_tasks(tmp_path):
    folder = unpacked("bundle-2.tar.xz", tmp_path)
    assert_both_tasks_answer(Model(folder), Model(folder, task="topics"))
