import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.sources import ReadOptions, open_source
from tests import samples
from tests.answers import label_of

TAGS = [["billing", "it's late"], ["it's late"], [], None]


def labels(path, **options):
    return [label_of(each) for each in open_source(path, ReadOptions(**options))]


def column(tmp_path, cells):
    rows = [(f"text {at}", cell) for at, cell in enumerate(cells)]
    return samples.write_csv(tmp_path / "a.csv", ["text", "label"], rows)


def test_lists_in_json_and_parquet_are_tags_and_null_is_unlabeled(tmp_path):
    rows = [{"text": f"text {at}", "label": tags} for at, tags in enumerate(TAGS)]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert labels(tmp_path / "a.json") == labels(tmp_path / "a.parquet") == TAGS


@pytest.mark.parametrize(
    "write",
    [json.dumps, repr, lambda tags: f"[{' '.join(map(repr, tags))}]"],
    ids=["JSON", "Python", "NumPy"],
)
def test_a_list_written_into_a_cell_is_tags(tmp_path, write):
    assert labels(column(tmp_path, ["" if tags is None else write(tags) for tags in TAGS])) == TAGS


def test_a_separator_splits_and_a_blank_is_no_tag_only_if_asked(tmp_path):
    path = column(tmp_path, [" billing | it's late|", "it's late", "[]", ""])
    assert labels(path, label_separator="|") == TAGS
    assert labels(path, label_separator="|", blank_is_none=True) == [*TAGS[:3], []]


def test_a_column_for_each_tag(tmp_path):
    rows = [("a", "1", "x"), ("b", "", "TRUE"), ("c", "0.0", "no"), ("d", "", ""), ("e", "7", "")]
    path = samples.write_csv(tmp_path / "a.csv", ["text", "billing", "it's late"], rows)
    *read, odd = open_source(path, ReadOptions(tag_columns=("Billing", "it's late")))
    assert ([label_of(each) for each in read], read[0].metadata) == (TAGS, {})
    assert "'billing' holds '7'" in odd.reason


@pytest.mark.parametrize("cells", [["a|b", "b"], ["a; b", "b; c"], ["[1, 2]", "[2]"], ["c", "a,c"]])
@pytest.mark.parametrize("kind", [None, "class", "tags"])
def test_joined_tags_are_never_taken_for_classes(tmp_path, cells, kind):
    with pytest.raises(InvalidInput, match=r"looks like joined tags.*--label-separator"):
        labels(column(tmp_path, cells), task_kind=kind)
    assert labels(column(tmp_path, cells), label_separator="none") == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["home|kitchen", "home|garden", "home"],
        ["Smith, Ann", "Jones, Ann"],
        ["[spam]", "[ham]"],
        ["[0, 10)", "[10, 20)"],
        ["1,000", "2,000"],
    ],
)
def test_paths_names_and_ranges_stay_classes(tmp_path, cells):
    assert labels(column(tmp_path, cells)) == cells


def test_tags_are_refused_by_a_task_of_one_class(tmp_path):
    with pytest.raises(InvalidInput, match=r"holds tags.*--task"):
        labels(column(tmp_path, ['["a", "b"]']), task_kind="class")
