import csv
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewlabel_models.answers import Answer
from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.formula_guard import guard, unguard
from fewlabel_store.files.sinks import write_rows
from fewlabel_store.files.sources import ReadOptions, open_source

SUFFIXES = [".csv", ".jsonl", ".parquet"]
EXPORT = dict.fromkeys(["id", "text", "label", "source", "annotator"], str)
EXPORT |= {"confidence": float, "model_version": str}
TEXTS = [
    "=SUM(A1)",
    "'=already",
    "@you",
    "- item",
    "-1",
    " +x",
    "\tx",
    "'tis",
    "<script>",
    "a\r\nb",
]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_export_reads_back_with_its_pseudo_labels_dropped(tmp_path, suffix):
    human = {"label": "-a", "source": "human", "annotator": "ann"}
    rows = [{"id": f"={i:03}", "text": text, **human} for i, text in enumerate(TEXTS)]
    rows.append({"id": "007", "text": "b", "label": "x", "source": "pseudo", "confidence": 0.9})
    path = tmp_path / f"out{suffix}"
    assert write_rows(path, iter(rows), EXPORT) == len(rows)
    assert [(r.id, r.input, r.answer, r.metadata) for r in open_source(path, ReadOptions())] == [
        *((row["id"], row["text"], Answer.of("-a", "ann"), {}) for row in rows[:-1]),
        ("007", "b", None, {}),
    ]


def test_no_csv_cell_starts_a_formula_but_numbers_stay_numbers(tmp_path):
    rows = [{"=name": text, "n": -0.5} for text in ["=1+1", "+a", "-a", "@a", "-1", "plain"]]
    write_rows(tmp_path / "a.csv", rows, {"=name": str, "n": float})
    with (tmp_path / "a.csv").open(newline="") as file:
        names, numbers = zip(*csv.reader(file), strict=True)
    assert names == ("'=name", "'=1+1", "'+a", "'-a", "'@a", "-1", "plain")
    assert set(numbers[1:]) == {"-0.5"}


def test_an_apostrophe_in_someone_elses_csv_is_kept(tmp_path):
    (tmp_path / "a.csv").write_text("text,confidence,model_version\n'=x,1,2\n")
    assert [r.input for r in open_source(tmp_path / "a.csv", ReadOptions())] == ["'=x"]


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("'=+-@ \t\r1a.", max_size=5))
def test_the_formula_guard_can_always_be_undone(text):
    assert unguard(guard(text)) == text


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_vectors_read_back_exactly(tmp_path, suffix):
    matrix = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32, order="F")
    path = tmp_path / f"out{suffix}"
    write_rows(path, ({"embedding": row} for row in matrix), {"embedding": list})
    np.testing.assert_array_equal([r.input for r in open_source(path, ReadOptions())], matrix)


def test_values_take_their_columns_types(tmp_path):
    columns = {"s": str, "i": int, "f": float, "b": bool}
    rows = [{"s": 5, "i": np.int64(1), "f": np.float32(0.5), "b": np.True_}, {}]
    expected = [{"s": "5", "i": 1, "f": 0.5, "b": True}, dict.fromkeys(columns)]
    write_rows(tmp_path / "a.parquet", rows, columns)
    write_rows(tmp_path / "a.jsonl", rows, columns)
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == expected
    assert list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())) == expected


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, suffix):
    def rows():
        yield {"a": "new"}
        raise KeyboardInterrupt

    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_rows(path, rows(), {"a": str})
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_an_unknown_suffix_names_the_known_ones(tmp_path):
    with pytest.raises(InvalidInput, match=r"\.csv, \.jsonl, \.parquet"):
        write_rows(tmp_path / "a.docx", [], {"a": str})
