"""Promotion, rollback, pruning and bundles."""

import json

import numpy as np
import pytest
from scipy.stats import binomtest

from fewlabel_learning.versions import registry
from fewlabel_learning.versions.export import export_bundle
from fewlabel_learning.versions.promotion import Contest
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.registry import Registry, Verdict
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.errors import FewlabelError
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items.intake import add_records
from fewlabel_store.labels import classes, history
from fewlabel_store.project import Project
from fewlabel_training.train import next_settings, train
from tests import samples
from tests.answers import record, said

TOPICS = [topic for _, topic in samples.tickets(600)]


@pytest.fixture
def project(text_project):
    return Project(text_project)


def label_and_refit(project, numbers, label=TOPICS.__getitem__):
    record(project, [(f"t{n}", label(n)) for n in numbers], "ann")
    return refit(ServedModel(project))


def test_the_contest_is_an_exact_mcnemar_test():
    new, old = np.array([[1] * 2 + [0] * 9 + [1] * 30, [0] * 2 + [1] * 9 + [1] * 30], bool)
    assert Contest(new, old, "").p_worse == pytest.approx(
        binomtest(2, 11, alternative="less").pvalue
    )
    assert Contest(new, new, "").p_worse == 1


def test_a_head_that_is_significantly_worse_is_kept_but_not_served(project):
    sample = [Record("", text, answer=said(topic)) for text, topic in samples.tickets(60, seed=5)]
    add_records(project, "text", sample, split="validation")
    good = refit(ServedModel(project)).model_version
    outcome = label_and_refit(project, range(300), lambda n: TOPICS[n + 1])
    assert (outcome.model_version, outcome.promoted) == (good, False)
    assert "significantly worse" in outcome.reason
    assert refit(ServedModel(project)) == outcome
    assert Registry(project).promote(Registry(project).versions()[-1]).current != good


def test_a_model_that_trained_on_the_validation_labels_does_not_defend_its_place(project):
    label_and_refit(project, range(300))
    seen = [
        Record("", text, f"t{n}", said(topic))
        for n, (text, topic) in enumerate(samples.tickets(90))
    ]
    add_records(project, "text", seen, split="validation")
    outcome = label_and_refit(project, range(90, 300), lambda n: TOPICS[n + 1])
    assert (outcome.promoted, "not compared" in outcome.reason) == (True, True)


def test_a_promoted_old_version_stays_until_a_refit_is_asked_for(project):
    label_and_refit(project, range(20, 30))
    Registry(project).promote("v1")
    assert refit(ServedModel(project), wait=False).model_version == "v1"
    assert refit(ServedModel(project)).model_version == "v3"


def test_a_rollback_holds_until_it_is_lifted(project):
    assert label_and_refit(project, range(20, 30)).model_version == "v2"
    assert Registry(project).roll_back().current == "v1"
    outcome = label_and_refit(project, range(30, 40))
    assert (outcome.model_version, outcome.promoted) == ("v1", False)
    Registry(project).resume()
    assert refit(ServedModel(project)).model_version == "v4"


def test_old_refits_are_pruned_and_all_share_one_encoder_file(project, monkeypatch):
    monkeypatch.setattr(registry, "KEPT_REFITS", 2)
    for start in range(20, 60, 10):
        label_and_refit(project, range(start, start + 10))
    assert Registry(project).versions() == ["v1", "v4", "v5"]
    assert len({path.stat().st_ino for path in project.versions.glob("*/encoder.onnx")}) == 1


def test_renames_and_merges_lose_no_label_and_wait_for_the_refit(project):
    served = ServedModel(project)
    classes.rename(project.task(), "billing", "money")
    history.merge_classes(project.task(), "login", "shipping")
    assert served.current().bundle.manifest.classes == ["billing", "login", "shipping"]
    refit(served)
    assert served.current().bundle.manifest.classes == ["money", "shipping"]
    assert served.current().provenance.training_labels == 12


def test_probabilities_keep_their_names_after_export_with_an_unexampled_class(project, tmp_path):
    classes.declare(project.task(), ["10", "2", "zebra"])
    refit(ServedModel(project))
    export_bundle(Registry(project), tmp_path / "bundle")
    bundle = Bundle.load(tmp_path / "bundle")
    texts, topics = zip(*samples.tickets(12, seed=8), strict=True)
    top = bundle.classify(bundle.encoder.embed(texts)).top
    assert [bundle.manifest.classes[at] for at in top] == list(topics)
    first_text = samples.tickets(1)[0][0].encode()
    assert not any(first_text in path.read_bytes() for path in bundle.folder.iterdir())


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("head.onnx", lambda data: data[:-1] + b"x", "head.onnx does not match its checksum"),
        ("manifest.json", lambda data: data[:50], "manifest.json cannot be read"),
        (
            "manifest.json",
            lambda data: json.dumps(json.loads(data) | {"format_version": 99}).encode(),
            "Upgrade fewlabel",
        ),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused(project, name, change, cause):
    file = Registry(project).folder() / name
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(FewlabelError, match=cause):
        Bundle.load(file.parent)


def test_deleting_versions_spares_the_served_and_the_newest_and_rollback_skips_the_gap(project):
    for start in (20, 30, 40):
        label_and_refit(project, range(start, start + 5))
    Registry(project).roll_back("v3")
    for name, cause in (("v3", "being served"), ("v4", "newest"), ("../images", "no model")):
        with pytest.raises(FewlabelError, match=cause):
            Registry(project).delete(["v2", name])
    assert Registry(project).versions() == ["v1", "v2", "v3", "v4"]
    Registry(project).delete(["v2", "v2"])
    assert {path.name for path in project.versions.iterdir()} == {"v1", "v3", "v4", "serving.json"}
    assert Registry(project).roll_back().current == "v1"


def test_new_labels_are_still_fitted_after_train_is_turned_down(project, monkeypatch):
    record(project, [(f"t{n}", TOPICS[n]) for n in range(20, 30)], "ann")
    with monkeypatch.context() as patch:
        patch.setattr("fewlabel_training.publisher.judge", lambda *_: Verdict(False, "Worse."))
        assert not train(project, next_settings(project, {"learn": {"head": "svm"}})).promoted
    assert refit(served := ServedModel(project)).model_version == "v3"
    assert served.current().provenance.revision == project.task().revision
