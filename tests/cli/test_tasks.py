"""Several tasks and tags, from files to a bundle and back."""

import csv
import json
from pathlib import Path

import pytest

from fewlabel import Model
from fewlabel_models.answers import Answer
from fewlabel_store.items import catalog
from fewlabel_store.labels import audit, classes, history
from fewlabel_store.labels.snapshot import snapshot
from fewlabel_store.labels.tasks import every
from fewlabel_store.project import Project
from tests import samples

TAGGED = samples.tagged(400)


def tickets(path, count=400, labeled=80):
    rows = [
        (
            f"t{n}",
            text,
            *(
                ("|".join(tags) or "[]", ["low", "high"]["login" in tags])
                if n < labeled
                else ("", "")
            ),
        )
        for n, (text, tags) in enumerate(TAGGED[:count])
    ]
    return samples.write_csv(path, ["id", "text", "topics", "urgency"], rows)


BOTH = ["--label-column", "topics", "--label-column", "urgency", "--label-separator", "|"]


def answers(project):
    return {
        task.name: {item.id: item.answer for page in catalog.pages(task) for item in page}
        for task in every(project)
    }


def test_each_label_column_becomes_a_task_and_no_metadata(cli, tmp_path, either_database):
    assert cli("add", tickets(tmp_path / "a.csv"), *BOTH, "--json").json["labeled"] == 160
    kinds = {each["name"]: each["kind"] for each in cli("tasks", "list", "--json").json["tasks"]}
    assert kinds == {"label": "class", "topics": "tags", "urgency": "class"}
    found = cli("status", "--task", "Topics", "--json").json
    assert (found["training_labels"], sorted(found["classes"])) == (80, sorted(samples.TOPICS))
    project = Project(tmp_path / "fewlabel-project")
    assert catalog.describe(project.task(), [0])[0].metadata == {}
    assert (snapshot(project.task("topics")).training.classes >= 0).all()
    assert cli("add", tmp_path / "a.csv", *BOTH, "--json").json["labeled"] == 0

    assert (
        cli("tasks", "rename", "urgency", "topics").code
        == cli("tasks", "remove", "label").code
        == 1
    )
    cli("tasks", "rename", "urgency", "hurry")
    assert cli("status", "--task", "hurry", "--json").json["labeled"] == 80
    assert len(cli("tasks", "remove", "hurry", "--json").json["tasks"]) == 2
    assert "no task named 'hurry'" in cli("status", "--task", "hurry").err
    assert cli("status", "--task", "topics", "--json").json["labeled"] == 80


def test_a_bad_column_stores_nothing(cli, tmp_path):
    ran = cli("add", tickets(tmp_path / "a.csv"), *BOTH[:4])
    assert (ran.code, "looks like joined tags" in ran.err) == (1, True)
    assert not (tmp_path / "fewlabel-project").exists()


def test_an_answer_says_nothing_of_a_later_tag_until_it_is_given_again(
    cli, tmp_path, either_database
):
    cli("add", tickets(tmp_path / "a.csv", 3), *BOTH[:2], *BOTH[4:])
    task = Project(tmp_path / "fewlabel-project").task()
    classes.declare(task, ["zebra"])
    classes.rename(task, "billing" if "billing" in snapshot(task).classes else "login", "aaa")
    known = snapshot(task)
    assert [each.unasked for each in known.said(known.training)] == [{"zebra"}] * 3

    def give(item, tags, who):
        return history.record(task, [history.Given(item, Answer.of(tags, who))])

    give("t0", ["aaa"], "ann")
    assert give("t0", ["aaa", "yak"], "bob").disputed == 0  # Ann was not asked about it.
    assert (give("t0", ["aaa"], "ann").disputed, give("t0", ["aaa"], "ann").unchanged) == (1, 1)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_an_export_restores_every_task_with_its_audit(cli, tmp_path, suffix):
    cli("add", tickets(tmp_path / "a.csv"), *BOTH)
    old = Project(tmp_path / "fewlabel-project")
    topics = old.task("topics")
    with topics.read() as connection:
        asked = catalog.describe(topics, audit.order(connection, topics)[:10]).values()
    history.record(
        topics, [history.Given(e.id, Answer.of(samples.tags_of(e.text), "ann")) for e in asked]
    )
    history.record(topics, [history.Given("t1", Answer.of(["=new, 'odd'|tag"], "ann"))])
    cli("export", "-o", path := tmp_path / f"items{suffix}")
    assert cli("add", path, "--project", "new", "--json").json["conflicts"] == 0
    new = Project(tmp_path / "new")
    assert answers(new) == answers(old)
    assert set(catalog.describe(new.task(), [0])[0].metadata) == {"topics", "urgency"}
    before, after = (snapshot(each.task("topics")).validation for each in (old, new))
    assert len(before) > 0
    assert dict(zip(before.rows, before.chances, strict=True)) == pytest.approx(
        dict(zip(after.rows, after.chances, strict=True))
    )


def test_from_a_file_to_one_bundle_that_holds_every_task(cli, tmp_path, tiny_text_backbone):
    cli("add", tickets(tmp_path / "a.csv"), *BOTH)
    assert cli("train", "--backbone", tiny_text_backbone).code == 0
    unseen = samples.tagged(150, seed=1)
    test = samples.write_csv(
        tmp_path / "test.csv", ["text", "label"], [(t, "|".join(g)) for t, g in unseen]
    )
    scores = cli("evaluate", test, "--task", "topics", "--label-separator", "|", "--json").json
    assert (scores["count"], scores["micro_f1"] > 0.9) == (150, True)
    assert scores["micro_f1_interval"][0] < scores["micro_f1"] <= scores["micro_f1_interval"][1]
    assert (
        "Task topics"
        in Path(cli("report", "--task", "topics", "--json").json["report"]).read_text()
    )
    assert "Name one with --task" in cli("train", "--task", "topics", "--fine-tune").err

    cli("tasks", "add", "later")
    assert cli("models", "list", "--task", "later", "--json").json["model_version"] == "v1"
    cli("models", "export", bundle := tmp_path / "bundle")
    assert len(list(bundle.rglob("encoder.onnx"))) == 1
    model = Model(bundle, task="topics")
    assert model.tasks == ("label", "topics", "urgency", "later")
    assert (
        Model(bundle, task="urgency").predict("password reset locked token code")[0].label == "high"
    )
    cli(
        "predict",
        test,
        "--bundle",
        bundle,
        "--task",
        "topics",
        "-o",
        output := tmp_path / "out.csv",
    )
    written = [
        json.loads(row["predicted_labels"])
        for row in csv.DictReader(output.read_text().splitlines())
    ]
    assert written == [each.labels for each in model.predict([text for text, _ in unseen])]


def test_simulate_replays_tags(cli, tmp_path, tiny_text_backbone):
    train, test = (
        samples.write_csv(
            tmp_path / f"{seed}.csv",
            ["text", "label"],
            [(t, "|".join(g)) for t, g in samples.tagged(200, seed)],
        )
        for seed in (0, 1)
    )
    options = ["--label-separator", "|", "--backbone", tiny_text_backbone, "--rounds", 3, "--json"]
    curve = cli("simulate", train, test, *options).json["curve"]
    assert (curve[-1]["labels"], curve[-1]["micro_f1"] > 0.85) == (30, True)
