"""Commands that are killed, or lack disk, permission or network, beside a running server."""

import json
import os
import random
import resource
import shutil
import signal
import stat
import time
from contextlib import contextmanager

import pytest

from fewlabel_learning.versions.registry import Registry
from fewlabel_models.atomic import PARTIAL, write_text
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_store.project import Project
from tests import commands, samples
from tests.commands import Command
from tests.hub import Hub
from tests.servers import OBEYING_PERMISSIONS, eventually, serving

TICKETS = samples.tickets(600)


@pytest.fixture(scope="module")
def hub(tiny_text_backbone, tmp_path_factory):
    with Hub(tiny_text_backbone) as running:
        cache = tmp_path_factory.mktemp("hub")
        commands.prepare(
            HF_ENDPOINT=running.url,
            HF_HOME=str(cache),
            HF_HUB_CACHE=str(cache),
            HF_HUB_OFFLINE="0",
            HF_TOKEN="",
            no_proxy="127.0.0.1",
        )
        yield running


@pytest.fixture(scope="module")
def server(hub, text_template, tmp_path_factory):
    project = shutil.copytree(text_template, tmp_path_factory.mktemp("served") / "project")
    with serving(project=project, under=OBEYING_PERMISSIONS) as running:
        running.project = project
        yield running


def start(server, *arguments, **limits):
    return Command(*arguments, "--project", server.project, **limits)


def served(server):
    """The version that answers, once it has shown that its head, encoder and vectors agree."""
    reply = server.call("/predict", inputs=[text for text, _ in TICKETS[:3]])
    assert [each["label"] for each in reply["predictions"]] == list(samples.TOPICS)
    best = server.call("/search", inputs=[TICKETS[50][0]], k=1)["results"][0][0]
    assert best["score"] == pytest.approx(1, abs=1e-3)
    return reply["model_version"]


def label(server, row):
    return server.post("/labels", json={"labels": [{"id": f"t{row}", "label": TICKETS[row][1]}]})


@contextmanager
def read_only(folder):
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.rglob("*")]}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)


def test_train_killed_at_random_moments_needs_no_repair_and_leaves_no_litter(server):
    rng, project = random.Random(0), Project(server.project)

    def drafts():
        return {
            path
            for folder in (project.encoders, project.versions, project.vectors, project.reports)
            for path in folder.glob(f"{PARTIAL}*")
        }

    stages = ["Backbone", "Embedding", "adapter", "Fitting", "Writing the report"]
    ends = []
    for stage in stages:
        run = start(server, "train", "--seed", 1, "--precision", "fp32")
        eventually(lambda r=run, s=stage: s in r.output() or not r.process.is_alive())
        time.sleep(rng.uniform(0, 0.05))
        run.process.kill()
        ends.append(run.wait())
        assert served(server) in Registry(project).versions()
        for name in Registry(project).versions():
            Bundle.load(project.versions / name)
        assert len(drafts()) <= 2  # One draft and its lock.
    assert ends[0] == -signal.SIGKILL
    assert set(ends) <= {-signal.SIGKILL, 0}  # On a busy machine a run may end first.
    start(server, "train", "--seed", 1, "--precision", "fp32").succeeds()
    eventually(lambda: served(server) == Registry(project).serving().current != "v1")
    # The new backbone, the same with its adapter, and the encoder that v1 may refit on.
    assert (drafts(), len(list(project.encoders.iterdir()))) == (set(), 3)


def test_a_second_train_is_refused_and_the_first_goes_on(server):
    first = start(server, "train", "--seed", 2)
    eventually(lambda: "Backbone" in first.output())
    os.kill(first.process.pid, signal.SIGSTOP)
    try:
        assert "Another `train` is running" in start(server, "train").error()
    finally:
        os.kill(first.process.pid, signal.SIGCONT)
    first.succeeds()
    eventually(lambda: served(server) == Registry(Project(server.project)).serving().current)


@pytest.mark.parametrize(
    "arguments", [("train", "--seed", 3), ("train", "--precision", "auto"), ("backup", "copy")]
)
def test_a_command_on_a_full_disk_says_so_and_changes_nothing(
    server, tmp_path, monkeypatch, arguments
):
    monkeypatch.chdir(tmp_path)
    before = served(server)
    assert "the disk" in start(server, *arguments, file_bytes=50_000).error()
    assert served(server) == before
    assert not [*server.project.rglob(f"{PARTIAL}*"), *tmp_path.iterdir()]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npy"])
def test_an_output_that_fills_the_disk_leaves_the_old_one(server, tmp_path, suffix):
    data, output = samples.ticket_csv(tmp_path / "in.csv", 300, 0), tmp_path / f"out{suffix}"
    output.write_text("old")
    assert "the disk" in start(server, "embed", data, "-o", output, file_bytes=40_000).error()
    assert (output.read_text(), set(tmp_path.iterdir())) == ("old", {data, output})


def test_an_import_that_fills_the_disk_is_finished_by_running_it_again(server, tmp_path):
    data = samples.ticket_csv(tmp_path / "in.csv", 5000, 50)
    arguments = ("add", data, "--project", tmp_path / "project", "--json")
    assert "disk space" in Command(*arguments[:-1], file_bytes=900_000).error()
    (again := Command(*arguments)).succeeds()
    report = json.loads(again.output().splitlines()[-1])
    assert (report["added"] + report["duplicates"], report["rejected"]) == (5000, 0)


def test_a_server_on_a_full_disk_predicts_and_acknowledges_no_label(server):
    before, labeled = served(server), server.get("/status").json()["labeled"]
    with server.limited(resource.RLIMIT_FSIZE, 0):
        for reply in (label(server, 20), server.post("/items", json={"items": [{"input": "a"}]})):
            assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
            assert "disk" in reply.json()["error"]["message"]
        assert served(server) == before
        assert server.get("/readyz").status_code == server.get("/metrics").status_code == 200
    assert server.get("/status").json()["labeled"] == labeled
    assert label(server, 20).json()["stored"] == 1
    assert server.call("/refit")["model_version"] == served(server) != before


def test_a_read_only_project_keeps_serving_and_every_writer_says_why(server, tmp_path):
    before, data = served(server), samples.ticket_csv(tmp_path / "in.csv", 5, 0, prefix="new")
    with read_only(server.project):
        for arguments in [("train",), ("add", data), ("export", "-o", server.project / "a.csv")]:
            assert "permission" in start(server, *arguments).error().lower()
        label(server, 21)
        refused = server.post("/refit")
        assert refused.status_code == 503
        assert "Permission denied" in refused.json()["error"]["message"]
        assert served(server) == before
    assert label(server, 21).status_code == 200
    assert server.call("/refit")["model_version"] == served(server) != before


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("encoder.onnx", lambda data: data[: len(data) // 2], "does not match its checksum"),
        (
            "manifest.json",
            lambda data: json.dumps(json.loads(data) | {"format_version": 99}).encode(),
            "Upgrade fewlabel",
        ),
    ],
)
def test_a_corrupt_or_newer_bundle_is_never_served(server, name, change, cause):
    project, before = Project(server.project), served(server)
    file = project.versions / "serving.json"
    state, bad = file.read_text(), project.versions / f"v{len(Registry(project).versions()) + 100}"
    shutil.copytree(Registry(project).folder(), bad)
    (bad / name).write_bytes(change((bad / name).read_bytes()))
    assert cause in start(server, "models", "promote", bad.name).error()
    assert cause in Command("serve", "--bundle", bad, "--port", 0).error()

    write_text(file, json.dumps(json.loads(state) | {"history": [before, bad.name]}))
    assert served(server) == before
    assert cause in server.log().splitlines()[-1]
    start(server, "models", "rollback").succeeds()
    assert Registry(project).serving().current == before
    write_text(file, state)


@pytest.mark.parametrize(
    ("model", "faults"),
    [
        ("mock/missing", {"": 404}),
        ("mock/flaky", {"1_Pooling/config.json": 403}),
    ],
)
def test_a_failed_download_names_the_ways_out(server, hub, monkeypatch, model, faults):
    monkeypatch.setattr(hub, "faults", faults)
    before = served(server)
    message = start(server, "train", "--backbone", model).error()
    assert "could not be downloaded" in message
    assert "--backbone none" in message
    assert served(server) == before


def test_a_download_that_failed_midway_is_finished_by_the_next_run(server, hub, monkeypatch):
    arguments = ("train", "--backbone", "mock/flaky", "--no-adapter")
    for faults in ({"model.safetensors": 403}, {"": 403}):  # Then only the cached part is found.
        with monkeypatch.context() as patch:
            patch.setattr(hub, "faults", faults)
            assert "could not be downloaded" in start(server, *arguments).error()
    start(server, *arguments).succeeds()
    eventually(lambda: served(server) == Registry(Project(server.project)).serving().current)
