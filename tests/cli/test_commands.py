"""The command line, as a user runs it."""

import csv
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from fewlabel_learning.versions.registry import Registry
from fewlabel_models.runtime.manifest import read_manifest
from fewlabel_store.project import Project
from tests import samples


def test_vectors_go_from_a_table_to_a_scored_model(cli, tmp_path):
    rng = np.random.default_rng(0)

    def readings(count, labeled):
        kinds = rng.integers(2, size=count)
        values = (rng.normal(size=(count, 3)) + 4 * kinds[:, None]) * [1000, 1, 0.001]
        return [(*row, kinds[at] if at < labeled else "") for at, row in enumerate(values)]

    samples.write_csv(tmp_path / "pool.csv", ["a", "b", "c", "label"], readings(200, 8))
    swapped = [row[::-1] for row in readings(50, 50)]
    samples.write_csv(tmp_path / "test.csv", ["label", "c", "b", "a"], swapped)
    added = cli("add", "pool.csv", "--json").json
    assert (added["added"], added["duplicates"], added["rejected"]) == (200, 0, 0)
    assert cli("train", "--json").json["model_version"] == "v1"
    status = cli("status", "--json").json
    assert (status["items"], status["labeled"], sorted(status["classes"])) == (200, 8, ["0", "1"])
    scores = cli("evaluate", "test.csv", "--json").json
    low, high = scores["accuracy_interval"]
    assert 0.85 < low < scores["accuracy"] <= high
    assert scores["macro_f1"] > 0.95


def test_export_keeps_human_and_pseudo_labels_apart(cli, text_project, tmp_path):
    assert cli("export", "-o", "all.jsonl", "-p", text_project, "--json").json["items"] == 600
    rows = [json.loads(line) for line in (tmp_path / "all.jsonl").read_text().splitlines()]
    assert [row["source"] == "human" for row in rows] == [True] * 12 + [False] * 588
    pseudo = [row for row in rows if row["source"] == "pseudo"]
    assert len(pseudo) > 100
    assert {(row["annotator"], row["model_version"]) for row in pseudo} == {(None, "v1")}
    assert np.mean([row["label"] == samples.topic_of(row["text"]) for row in pseudo]) > 0.95
    assert cli("add", "all.jsonl", "-p", "again", "--json").json["labeled"] == 12


def test_markup_and_formulas_stay_text_in_the_report_and_the_export(cli, text_project, tmp_path):
    name = "<script>alert(1)</script>"
    samples.write_csv(tmp_path / "odd.csv", ["id", "text", "label"], [("x", "=SUM(A1)", name)])
    cli("add", "odd.csv", "-p", text_project)
    samples.ticket_csv(tmp_path / "sample.csv", 45, labeled=45, seed=4, prefix="v")
    cli("add", "sample.csv", "--split", "validation", "-p", text_project)
    report = cli("report", "-o", "r.html", "-p", text_project, "--json").json
    assert report["validation"]["count"] == 45
    assert [step["name"] for step in report["contributions"]][:2] == ["Labels alone", "+ adapter"]
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "http" not in page.replace("http-equiv", "")
    cli("export", "-o", "all.csv", "-p", text_project)
    with (tmp_path / "all.csv").open(encoding="utf-8-sig") as file:
        assert {row["id"]: row["text"] for row in csv.DictReader(file)}["x"] == "'=SUM(A1)"


def test_simulate_replays_the_loop_and_draws_it(cli, tmp_path, tiny_text_backbone):
    samples.ticket_csv(tmp_path / "train.csv", 150, labeled=150)
    samples.ticket_csv(tmp_path / "test.csv", 60, labeled=60, seed=1)
    options = ["--backbone", tiny_text_backbone, "--rounds", 2, "--batch", 4, "--no-class-names"]
    curve = cli("simulate", "train.csv", "test.csv", *options, "--json").json["curve"]
    assert [point["labels"] for point in curve] == [4, 8]
    assert curve[-1]["accuracy"] > 0.9
    assert (tmp_path / "simulation.png").read_bytes().startswith(b"\x89PNG")


def test_class_and_model_commands(cli, text_project, monkeypatch):
    monkeypatch.setenv("FEWLABEL_PROJECT", str(text_project))
    cli("classes", "add", "other")
    cli("classes", "rename", "billing", "money")
    assert cli("classes", "merge", "other", "login", "--json").json["classes"] == [
        "shipping",
        "login",
        "money",
    ]
    assert cli("train", "--json").json["model_version"] == "v2"
    assert cli("models", "rollback", "--json").json == {"model_version": "v1", "held": True}
    assert cli("models", "promote", "v2", "--json").json["held"] is False
    listed = cli("models", "list", "--json").json["versions"]
    assert [(each["version"], each["served"]) for each in listed] == [("v1", False), ("v2", True)]
    assert len({each["encoder_version"] for each in listed}) == 1
    assert cli("models", "delete", "v1", "--json").json == {"deleted": ["v1"]}
    assert [each["version"] for each in cli("models", "list", "--json").json["versions"]] == ["v2"]


def test_evaluate_counts_only_the_copies_that_it_scores(cli, text_project, tmp_path):
    file = samples.ticket_csv(tmp_path / "again.csv", 100, labeled=5)
    notes = cli("evaluate", file, "--project", text_project, "--json").json["notes"]
    assert notes[-1].startswith("5 of these items are also in the training pool")


def test_a_threshold_holds_until_it_is_set_to_auto(cli, text_project):
    def after(*options):
        cli("train", "--project", text_project, *options)
        return read_manifest(Registry(Project(text_project)).folder()).threshold

    assert [after("--threshold", "0.6"), after(), after("--threshold", "auto")] == [0.6, 0.6, 0.9]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["status", "-p", "nowhere"], "fewlabel add"),
        (["add", "missing.csv"], "missing.csv"),
        (["add", "pool.csv", "--text-column", "body"], "body"),
        (["train", "--minutes", "-1"], "minutes"),
        (["train", "--threshold", "high"], "threshold"),
        (["train", "--consistency", "1"], "--fine-tune"),
        (["evaluate"], "--final"),
        (["export", "-o", "out.docx"], ".csv"),
        (["classes", "rename", "nope", "x"], "no class named 'nope'"),
        (["models", "promote", "../v1"], "no model version"),
        (["demo", "--no-serve", "-p", "fewlabel-project"], "would overwrite"),
    ],
)
def test_a_mistake_gets_one_plain_message(cli, tmp_path, arguments, cause):
    samples.ticket_csv(tmp_path / "pool.csv", 5, labeled=0)
    cli("add", "pool.csv")
    ran = cli(*arguments)
    assert (ran.code, ran.out) == (1, "")
    assert cause in ran.err.splitlines()[-1]


@pytest.mark.parametrize("command", ["--help", "status"])
def test_quick_commands_import_nothing_heavy(cli, command, text_project):
    cli("status", "-p", text_project)  # After a change, the first one checks the promise anew.
    variables = os.environ | {"FEWLABEL_PROJECT": str(text_project)}
    arguments = [sys.executable, "-X", "importtime", "-m", "fewlabel", command]
    ran = subprocess.run(arguments, env=variables, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert not imported & {"numpy", "torch", "onnxruntime", "bentoml", "alembic", "pyarrow"}


def test_a_terminal_that_lacks_a_letter_gets_an_escape(cli, tmp_path):
    cli("classes", "add", "Café")
    arguments = [sys.executable, "-m", "fewlabel", "classes", "list"]
    ran = subprocess.run(arguments, env={"PYTHONIOENCODING": "ascii"}, capture_output=True)
    assert b"Caf\\xe9" in ran.stdout, ran.stderr


def test_a_target_precision_is_set_with_or_without_a_model(cli, text_project):
    cli("classes", "add", "a")
    for project in ("fewlabel-project", text_project):
        assert "under 1" in cli("tasks", "set", "--target-precision", 95, "-p", project).err
        done = cli("tasks", "set", "--target-precision", 0.9, "-p", project, "--json").json
        assert done == {"tasks": [{"name": "label", "kind": "class", "target_precision": 0.9}]}
        assert "90%" in cli("tasks", "list", "-p", project).out
    first, second = cli("models", "list", "-p", text_project, "--json").json["versions"]
    assert (second["served"], second["encoder_version"]) == (True, first["encoder_version"])
