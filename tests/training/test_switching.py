"""What is served when loads fail, classes change and decisions overtake each other."""

import csv
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import fewlabel
from fewlabel_learning.versions import refits
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.errors import FewlabelError
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_service.background_jobs import Keeper
from fewlabel_service.runtime import Runtime
from fewlabel_service.settings import ServiceSettings
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items.intake import add_records
from fewlabel_store.labels import classes, history
from fewlabel_store.project import Project
from fewlabel_training import publisher
from fewlabel_training import train as training
from tests import samples
from tests.answers import record
from tests.servers import eventually, serving

TEXTS, TOPICS = zip(*samples.tickets(600), strict=True)


@pytest.fixture(scope="module")
def two_encoders(text_template, tmp_path_factory):
    """v2, which is served, has another encoder than v1."""
    project = Project(shutil.copytree(text_template, tmp_path_factory.mktemp("two") / "project"))
    assert training.train(project, training.next_settings(project, {"adapter": False})).promoted
    project.close()
    return project.folder


@pytest.fixture
def project(two_encoders, tmp_path):
    return Project(shutil.copytree(two_encoders, tmp_path / "project"))


@pytest.fixture
def run(cli, project):
    return lambda *arguments: cli(*arguments, "--project", project.folder, "--json").json


def label(project, *numbers):
    record(project, [(f"t{n}", TOPICS[n]) for n in numbers], "ann")


def bundle(project):
    return ServedModel(project).current().bundle


def test_a_failed_load_is_tried_again_and_never_refitted_around(project, run, monkeypatch):
    def out_of_memory(*_, **__):
        raise FewlabelError("The encoder cannot be loaded.")

    (worker := ServedModel(project)).current()
    run("models", "promote", "v1")
    promoted = bundle(project).manifest.encoder_version
    label(project, 20)
    with monkeypatch.context() as patch:
        patch.setattr(Encoder, "load", out_of_memory)
        for _ in range(2):
            with suppress(FewlabelError):
                refit(worker)
    assert bundle(project).version == "v1"
    assert refit(worker).promoted
    assert bundle(project).manifest.encoder_version == promoted


def test_a_worker_answers_while_it_loads_an_encoder(project, run, monkeypatch, tmp_path):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    runtime = Runtime(ServiceSettings(project=project.folder))
    label(project, 20)
    assert refit(ServedModel(project)).model_version == runtime.bundle().version == "v3"
    run("models", "rollback", "v1")
    load, loading, may_finish = Encoder.load, threading.Event(), threading.Event()

    def slowly(*arguments, **options):
        assert threading.current_thread() is not threading.main_thread()
        loading.set()
        may_finish.wait(60)
        return load(*arguments, **options)

    monkeypatch.setattr(Encoder, "load", slowly)
    assert runtime.bundle().version == "v3"
    (keeper := Keeper(runtime)).start()
    try:
        assert loading.wait(60)
        assert runtime.bundle().version == "v3"
        may_finish.set()
        eventually(lambda: runtime.bundle().version == "v1")
    finally:
        keeper.stop()


@pytest.mark.parametrize("command", ["rollback", "promote"])
@pytest.mark.parametrize("fitter", [refits, publisher])
def test_a_choice_by_hand_neither_waits_for_a_fit_nor_is_undone_by_it(
    project, run, monkeypatch, command, fitter
):
    fit, elsewhere = fitter.fit, ThreadPoolExecutor()

    def overtaken(*arguments):
        assert elsewhere.submit(run, "models", command, "v1").result(20)["model_version"] == "v1"
        return fit(*arguments)

    monkeypatch.setattr(fitter, "fit", overtaken)
    label(project, 20)
    if fitter is refits:
        outcome = refit(ServedModel(project))
    else:
        outcome = training.train(project, training.next_settings(project, {}))
    assert (outcome.model_version, outcome.promoted, bundle(project).version) == ("v1", False, "v1")


def test_a_fit_without_a_classifier_leaves_the_one_from_class_names(tmp_path, tiny_text_backbone):
    project = Project(tmp_path, create=True)
    add_records(project, "text", [Record("", text, f"t{n}") for n, text in enumerate(TEXTS[:90])])
    for topic in set(TOPICS):
        classes.declare(project.task(), [topic], description=TEXTS[TOPICS.index(topic)])
    settings = {"backbone": str(tiny_text_backbone), "adapter": False}
    training.train(project, training.next_settings(project, settings))
    assert bundle(project).head is not None
    outcome = training.train_head(ServedModel(project), {"class_names": False})
    assert (outcome.model_version, outcome.promoted) == ("v1", False)
    assert bundle(project).head is not None


def test_with_all_classes_merged_no_version_has_a_classifier(project, run):
    for name in ("login", "billing"):
        history.merge_classes(project.task(), name, "shipping")
    assert refit(ServedModel(project)).promoted
    run("models", "rollback")
    assert (bundle(project).version, bundle(project).head) == ("v2", None)


def test_an_old_version_answers_with_todays_classes(project, run, tmp_path):
    before = fewlabel.Model(project.versions / "v2").predict(TEXTS[:9])
    files = {path: path.read_bytes() for path in (project.versions / "v2").iterdir()}
    history.merge_classes(project.task(), "login", "shipping")
    refit(ServedModel(project))
    run("models", "rollback")
    classes.rename(project.task(), "billing", "money")  # Under the hold.

    run("models", "export", tmp_path / "bundle")
    exported = fewlabel.Model(tmp_path / "bundle").predict(TEXTS[:9])
    for old, new in zip((each.probabilities for each in before), exported, strict=True):
        expected = {"money": old["billing"], "shipping": old["login"] + old["shipping"]}
        assert new.probabilities == pytest.approx(expected, abs=1e-6)
    run("predict", samples.ticket_csv(tmp_path / "in.csv", 9, labeled=0), "-o", "out.csv")
    rows = csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert not {"login", "billing"} & {value for row in rows for value in row.values()}

    with serving(project=project.folder) as server:
        assert server.call("/refit")["model_version"] == "v2"
        assert server.get("/model").json()["classes"] == ["money", "shipping"]
        answers = server.call("/predict", inputs=TEXTS[:120])["predictions"]
        assert [each["label"] for each in answers[:9]] == [each.label for each in exported]
        assert server.get("/drift").json()["tests"]
        metrics = server.get("/metrics").text
        assert ('"money"' in metrics, '"login"' in metrics) == (True, False)
    assert {path: path.read_bytes() for path in files} == files


def test_options_for_the_head_keep_the_encoder_though_the_pool_has_changed(text_project, cli):
    project = Project(text_project)
    add_records(project, "text", [Record("", text) for text, _ in samples.tickets(50, seed=3)])
    before = bundle(project)
    assert cli("train", "-p", text_project, "--threshold", "0.6", "--head", "svm").code == 0
    after = ServedModel(project).current()
    assert after.bundle.manifest.encoder_version == before.manifest.encoder_version
    assert after.bundle.manifest.threshold == 0.6
    assert after.provenance.origin.settings.learn.head == "svm"
    assert not np.array_equal(after.bundle.head.weights, before.head.weights)
    assert cli("train", "-p", text_project).code == 0
    assert bundle(project).manifest.encoder_version != before.manifest.encoder_version
