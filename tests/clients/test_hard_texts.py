"""Awkward texts, labels and ids mean the same, whichever way they arrive."""

import json
import shutil

import numpy as np
import pytest

from fewlabel import Client, Model, NewItem
from fewlabel_learning.versions.registry import Registry
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.text import TOKENS_READ
from fewlabel_store.items import catalog
from fewlabel_store.project import Project
from tests import samples
from tests.servers import eventually, serving
from tests.tiny_backbones import MAX_TOKENS

WORDS = MAX_TOKENS - 2  # Two tokens mark the start and the end.
READ = WORDS * (TOKENS_READ // MAX_TOKENS)
LENGTHS = [WORDS - 1, WORDS, WORDS + 1, 2 * WORDS, READ, READ + 1, 12_000]
LONG = [" ".join((samples.WORDS * 300)[:length]) for length in LENGTHS]
CUT = [length > READ for length in LENGTHS]


@pytest.fixture(scope="module")
def server(text_template, tmp_path_factory):
    project = shutil.copytree(text_template, tmp_path_factory.mktemp("served") / "project")
    with serving(project=project) as running:
        running.project = project
        yield running


@pytest.fixture
def client(server):
    with Client(server.url) as connected:
        yield connected


@pytest.fixture(scope="module")
def model(text_template):
    return Model(Registry(Project(text_template)).folder())


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_one_worker_counts_ten_good_and_three_bad_requests(server):
    for text in ["late"] * 10 + [""] * 3:
        server.post("/predict", json={"inputs": [text]})
    eventually(lambda: "prediction_confidence_count 10.0" in server.get("/metrics").text)
    series = 'fewlabel_requests_total{route="/predict",'
    found = [x for x in server.get("/metrics").text.splitlines() if x.startswith(series)]
    assert sorted(found) == [series + 'status="200"} 10.0', series + 'status="400"} 3.0']


def test_long_texts_are_read_to_one_limit_on_every_path_and_flagged(
    cli, server, client, model, text_project, tmp_path
):
    assert len(LONG[-1]) > 70_000
    expected = model.embed(LONG)
    assert expected.truncated == CUT
    assert [(each == expected.vectors[4]).all() for each in expected.vectors] == [0] * 4 + [1] * 3

    data = samples.write_csv(tmp_path / "long.csv", ["id", "text"], enumerate(LONG))
    for command in ("embed", "predict"):
        assert cli(command, data, "-o", f"{command}.jsonl", "--project", text_project).code == 0
    assert cli("add", data, "--project", text_project).code == 0
    project = Project(text_project)
    rows = np.array(catalog.find_rows(project, list("0123456")))
    stored = ServedModel(project).current().workspace.embedded.vectors(rows)
    batch, openai = read(tmp_path / "embed.jsonl"), server.call("/v1/embeddings", input=LONG)
    for vectors in (
        stored,
        [row["embedding"] for row in batch],
        [row["embedding"] for row in openai["data"]],
        client.embed(LONG).vectors,
    ):
        np.testing.assert_array_equal(np.float32(vectors), expected.vectors)
    predicted = [vars(each) for each in (*client.predict(LONG), *model.predict(LONG))]
    flagged = [*batch, *read(tmp_path / "predict.jsonl"), *openai["data"], *predicted]
    assert [row["truncated"] for row in flagged] == CUT * 5


@pytest.mark.parametrize("blank", ["", "  ", None, float("nan"), np.nan])
def test_a_blank_text_is_named_and_never_embedded(client, model, blank):
    for call in (client.embed, client.predict, client.add, model.embed):
        with pytest.raises(InvalidInput, match=r"^(inputs|items)\[1\]"):
            call(["late", blank])


def test_the_batch_command_rejects_blank_texts_and_reads_a_number(
    cli, model, text_project, tmp_path
):
    rows = [json.dumps({"text": text}) for text in ["", "  ", None, float("nan"), 12345]]
    (tmp_path / "in.jsonl").write_text("\n".join(rows))
    assert cli("embed", "in.jsonl", "-o", "out.jsonl", "--project", text_project).code == 0
    *blanks, number = read(tmp_path / "out.jsonl")
    assert [(row["embedding"], "blank" in row["error"]) for row in blanks] == [(None, True)] * 4
    np.testing.assert_array_equal(np.float32(number["embedding"]), model.embed("12345").vectors[0])


@pytest.mark.parametrize("command", ["add", "predict", "embed", "evaluate"])
def test_every_command_names_the_encoding_that_it_guessed(cli, text_project, tmp_path, command):
    (tmp_path / "in.csv").write_bytes("text;label\r\nProszę o zwrot;billing\r\n".encode("cp1250"))
    output = ["-o", "out.jsonl"] * (command in ("predict", "embed"))
    arguments = [command, "in.csv", "--project", text_project, *output]
    guessed, told = cli(*arguments), cli(*arguments, "--encoding", "cp1250")
    assert (guessed.code, told.code) == (0, 0)
    assert ["Read as cp1250" in each.out + each.err for each in (guessed, told)] == [True, False]


def test_a_lopsided_file_is_scored_by_class_whatever_its_spellings(cli, text_project, tmp_path):
    spellings = ["Billing", "billing ", "billing"] * 330 + ["login"] * 10
    rows = [("refund the invoice fee", label) for label in spellings]
    data = samples.write_csv(tmp_path / "test.csv", ["text", "label"], rows)
    scores = cli("evaluate", data, "--project", text_project, "--json").json
    assert scores["accuracy"] == scores["majority_baseline"] == pytest.approx(0.99)
    assert scores["macro_f1"] == pytest.approx(990 / 1990)
    recalls = {each["name"]: each["recall"] for each in scores["per_class"]}
    assert recalls == {"billing": 1, "login": 0}


def test_a_class_that_no_audit_label_has_is_reported_as_unmeasurable(cli, text_project, tmp_path):
    rows = [(text, topic) for text, topic in samples.tickets(60, seed=5) if topic != "login"]
    rows.append(("password reset locked", "billing"))
    data = samples.write_csv(tmp_path / "sample.csv", ["text", "label"], rows)
    assert cli("add", data, "--split", "validation", "--project", text_project).code == 0
    scores = cli("report", "--project", text_project, "--json").json["validation"]
    assert {each["name"] for each in scores["per_class"] if each["recall"] is None} == {"login"}
    assert "unmeasurable" in next(text_project.glob("reports/*.html")).read_text()


def test_spellings_of_a_label_are_one_class_over_http_and_from_the_client(server, client):
    given = ["1", 1, 1.0, "None", "NA", "null", "Billing", "billing "]
    labels = [{"id": f"t{20 + at}", "label": label} for at, label in enumerate(given)]
    server.call("/labels", labels=labels)
    client.label({"t30": np.int64(1), "t31": np.float64(1), "t32": " LOGIN"})
    added = client.add([NewItem("a", "007", -1), NewItem("b", np.int64(7), 0.0), NewItem("c", 8.0)])
    assert added.ids == ["007", "7", "8"]
    assert {each.name: each.labeled for each in client.classes()} == {
        **{"billing": 6, "shipping": 4, "login": 5},
        **{"1": 5, "None": 1, "NA": 1, "null": 1, "-1": 1, "0": 1},
    }


def test_items_sent_twice_double_nothing_and_overwrite_no_label(client):
    first = client.add([NewItem("one text twice", "first", "billing")])
    again = client.add([NewItem("one text twice", "first", "login")])
    other = client.add([NewItem("one text twice", "second", "shipping")])
    assert (first.added, again.added, again.duplicates, other.added) == (1, 0, 1, 1)
    assert len(again.conflicts) == len(other.conflicts) == 1
    found = {hit.id: hit.label for hit in client.search("one text twice", k=2)[0]}
    assert found == {"first": "billing", "second": "shipping"}
