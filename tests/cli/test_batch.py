"""`fewlabel predict` and `fewlabel embed` on files and folders."""

import csv
import datetime
import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fewlabel import Model
from fewlabel_learning.versions.registry import Registry
from fewlabel_store.files.sources import ReadOptions, open_source
from fewlabel_store.project import Project
from tests import samples

ADDED = ["predicted_label", "confidence", "accepted", "unfamiliar", "truncated", "model_version"]
ADDED += ["none"]


@pytest.fixture(scope="module")
def bundle(text_template):
    project = Project(text_template)
    yield Registry(project).folder()
    project.close()


@pytest.fixture
def run(cli, bundle):
    def command(name, path, output, *more):
        return cli(name, path, "-o", output, "--bundle", bundle, "--json", *more)

    return command


def read(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_every_row_keeps_its_place_and_its_columns(cli, text_project, tmp_path, suffix):
    tickets = samples.tickets(300, seed=4)
    rows = [(f"{at:04}", text, "mine") for at, (text, _) in enumerate(tickets)]
    path = samples.write_csv(tmp_path / "in.csv", ["id", "text", "label"], rows)
    output = tmp_path / f"out{suffix}"
    report = cli("predict", path, "-o", output, "--project", text_project, "--json").json
    written = read(output)
    assert (report["rows"], report["unreadable"]) == (300, 0)
    assert list(written[0]) == ["id", "text", "label", *ADDED, "error"]
    assert [(row["id"], row["text"], row["label"]) for row in written] == rows
    right = [row["predicted_label"] == each[1] for row, each in zip(written, tickets, strict=True)]
    assert np.mean(right) > 0.95
    assert {row["model_version"] for row in written} == {report["model_version"]}


def test_an_unreadable_row_keeps_its_columns_and_says_why(run, bundle, tmp_path):
    long = "parcel " * 9000
    path = tmp_path / "in.csv"
    path.write_text(f"id,text,team\na,refund,x\nb,  ,y\nc,one,too,many\nd,{long},z\n")
    report = run("predict", path, "out.jsonl").json
    first, blank, ragged, last = read(tmp_path / "out.jsonl")
    assert (report["rows"], report["unreadable"], report["truncated"]) == (4, 2, 1)
    assert (blank["id"], blank["team"], blank["predicted_label"]) == ("b", "y", None)
    assert blank["error"] == "row 3: The text is blank."
    assert ragged["error"].startswith("row 4: The header has 3 cells")
    for row, alone in zip([first, last], Model(bundle).predict(["refund", long]), strict=True):
        assert row["confidence"] == pytest.approx(alone.confidence, abs=1e-5)
        assert (row["predicted_label"], row["truncated"]) == (alone.label, alone.truncated)
        assert (row["accepted"], row["unfamiliar"]) == (alone.accepted, alone.unfamiliar)


def test_joined_text_columns_stay_apart_and_a_clashing_name_stays_the_users(run, tmp_path):
    header = ["subject", "body", "Confidence", "error"]
    path = samples.write_csv(tmp_path / "in.csv", header, [("=1+1", "late parcel", "high", "E7")])
    report = run("predict", path, "out.csv", "--text-column", "subject", "--text-column", "body")
    [row] = read(tmp_path / "out.csv")
    assert [row[name] for name in header] == ["'=1+1", "late parcel", "high", "E7"]
    assert (row["fewlabel_error"], 0 < float(row["fewlabel_confidence"]) <= 1) == ("", True)
    assert any("fewlabel_confidence" in note for note in report.json["notes"])


def test_predictions_are_never_read_back_as_labels(run, cli, tmp_path):
    path = samples.write_csv(tmp_path / "in.csv", ["text"], [["refund"], ["late parcel"]])
    run("predict", path, "out.csv")
    report = cli("add", "out.csv", "--project", "fresh", "--json").json
    assert (report["added"], report["labeled"]) == (2, 0)


@pytest.mark.parametrize(
    ("command", "output", "written"),
    [("predict", "o.csv", "o.csv"), ("embed", "o.csv", "o.csv"), ("embed", "o.npy", "o.rows.csv")],
)
def test_an_output_added_again_gives_the_same_items(run, cli, tmp_path, command, output, written):
    header = ["@body", "-note", "truncated", "model_version"]  # The last two clash with ours.
    texts = ["=1+1", "- late parcel", "'=mine", "'tis late", "@you"]
    path = samples.write_csv(tmp_path / "in.csv", header, [(t, "+a", "", "") for t in texts])
    run(command, path, output, "--text-column", "@body")
    again = open_source(tmp_path / written, ReadOptions(text_columns=("@body",)))
    assert [(r.input, r.metadata["-note"]) for r in again] == [(text, "+a") for text in texts]
    add = ("--text-column", "@body", "--project", "fresh", "--json")
    assert [cli("add", name, *add).json["added"] for name in (path, written)] == [5, 0]


def test_json_values_keep_their_types(run, tmp_path):
    rows = [
        {"text": "refund", "n": 1, "x": 1, "label": ["a", "b"], "big": 2**70, "ok": True},
        {"text": "half \ud83d", "n": 2**60, "x": 0.5, "label": None, "big": 1, "ok": None},
    ]
    path = write_jsonl(tmp_path / "in.jsonl", rows)
    for output in ("out.jsonl", "out.parquet"):
        assert run("predict", path, output).json["unreadable"] == 1
    as_json, as_parquet = read(tmp_path / "out.jsonl"), read(tmp_path / "out.parquet")
    assert as_json[0].items() >= (rows[0] | {"big": str(2**70)}).items()
    assert as_json[1]["text"] == "half \\ud83d"
    kept = [[row[name] for name in ("n", "x", "label", "big", "ok")] for row in as_parquet]
    assert kept == [[1, 1.0, '["a","b"]', str(2**70), True], [2**60, 0.5, None, "1", None]]


def test_parquet_columns_keep_their_arrow_types(run, tmp_path):
    table = pa.table(
        {
            "id": pa.array([7, 8], pa.int16()),
            "text": pa.array(["refund", None]).dictionary_encode(),
            "at": [datetime.datetime(2024, 5, 1, tzinfo=datetime.UTC), None],
            "paid": [Decimal("1.10"), Decimal("2.25")],
            "tags": [["a"], []],
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    assert run("predict", "in.parquet", "out.parquet").json["rows"] == 2
    kept = pq.read_table(tmp_path / "out.parquet", columns=table.column_names)
    assert kept.equals(pq.read_table(tmp_path / "in.parquet"))


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_embeddings_survive_each_format_bit_for_bit(run, bundle, tmp_path, suffix):
    path = write_jsonl(tmp_path / "in.jsonl", [{"text": t} for t in ("refund", "", "my parcel")])
    run("embed", path, f"out{suffix}")
    first, blank, last = read(tmp_path / f"out{suffix}")
    cells = [row["embedding"] for row in (first, last)]
    expected = Model(bundle).embed(["refund", "my parcel"])
    vectors = [json.loads(cell) for cell in cells] if suffix == ".csv" else cells
    assert np.array_equal(np.float32(vectors), expected.vectors)
    assert (first["encoder_version"], bool(blank["embedding"])) == (expected.encoder_version, False)


def test_a_npy_has_a_row_for_every_input_and_a_file_that_names_them(run, bundle, tmp_path):
    texts = [text for text, _ in samples.tickets(200)]
    texts[150] = ""
    path = samples.write_csv(tmp_path / "in.csv", ["id", "text"], enumerate(texts))
    report = run("embed", path, "out.npy").json
    matrix, rows = np.load(tmp_path / "out.npy"), read(tmp_path / report["rows_file"])
    assert np.isnan(matrix[150]).all()
    expected = Model(bundle).embed(texts[:150] + texts[151:]).vectors
    assert np.array_equal(np.delete(matrix, 150, axis=0), expected)
    assert [row["id"] for row in rows] == [str(at) for at in range(200)]
    assert [row["id"] for row in rows if row["error"]] == ["150"]


@pytest.mark.parametrize(
    ("command", "output"), [("predict", "a.rows.csv"), ("embed", "link.csv"), ("embed", "a.npy")]
)
def test_the_input_is_never_overwritten(run, tmp_path, command, output):
    path = samples.ticket_csv(tmp_path / "a.rows.csv", 3, labeled=0)
    (tmp_path / "link.csv").symlink_to(path)
    before = path.read_bytes()
    ran = run(command, path, output)
    assert (ran.code, path.read_bytes()) == (1, before)
    assert "would overwrite the input" in ran.err


def test_a_file_with_no_usable_row_fails_and_leaves_the_old_output(run, tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", [{"text": " "}])
    (tmp_path / "out.npy").write_text("old")
    ran = run("embed", path, "out.npy")
    assert (ran.code, (tmp_path / "out.npy").read_text()) == (1, "old")
    assert "row 1: The text is blank" in ran.err
    assert sorted(each.name for each in tmp_path.iterdir()) == ["in.jsonl", "out.npy"]


def test_vectors_are_predicted_from_a_matrix_and_from_columns_in_any_order(cli, tmp_path):
    truth = np.arange(60) % 2
    vectors = np.random.default_rng(0).normal(size=(60, 4)) + 8 * np.eye(4)[truth]
    rows = [[*vector, label] for vector, label in zip(vectors, truth, strict=True)]
    cli("add", samples.write_csv(tmp_path / "a.csv", [*"abcd", "label"], rows))
    assert cli("train", "--steps", 5, "--no-adapter").code == 0
    samples.write_csv(tmp_path / "b.csv", "dcba", vectors[:, ::-1])
    vectors[3, 1] = np.nan
    np.save(tmp_path / "c.npy", vectors)
    for name in ("b.csv", "c.npy"):
        assert cli("predict", name, "-o", f"{name}.jsonl").code == 0
    table, matrix = read(tmp_path / "b.csv.jsonl"), read(tmp_path / "c.npy.jsonl")
    assert [row["predicted_label"] for row in table] == list(map(str, truth))
    assert [row["row"] for row in matrix if row["error"]] == [4]
    assert matrix[4]["confidence"] == pytest.approx(table[4]["confidence"], abs=1e-5)


def test_a_folder_of_any_layout_is_predicted_by_path(cli, image_project, tmp_path):
    files = {
        "test/broken.png": b"not an image",
        "test/deep/one.png": samples.picture("red", 500),
        "train/two.png": samples.picture("blue", 501),
        "train/notes.txt": b"skipped",
    }
    for name, content in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content)
    report = cli("predict", "in", "-o", "out.jsonl", "--project", image_project, "--json").json
    rows = read(tmp_path / "out.jsonl")
    assert [row["id"] for row in rows] == list(files)[:3]
    assert [row["predicted_label"] for row in rows] == [None, "red", "blue"]
    assert (report["skipped"], "not an image" in rows[0]["error"]) == (1, True)
