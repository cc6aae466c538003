"""Adding items: ids, duplicates, conflicts and the account of every row."""

import csv
import shutil

import numpy as np
import pytest

from fewlabel_learning.status import status
from fewlabel_models.errors import FewlabelError, InvalidInput
from fewlabel_store.database.connections import facts
from fewlabel_store.files.sources.records import ReadOptions, Record
from fewlabel_store.items import catalog
from fewlabel_store.items.erasure import delete_items, finish_erasing
from fewlabel_store.items.file_import import add_path
from fewlabel_store.items.intake import add_records
from fewlabel_store.items.metadata_columns import MetadataColumns
from fewlabel_store.labels import classes
from fewlabel_store.project import Project
from tests import samples
from tests.answers import label_of

pytestmark = pytest.mark.usefixtures("either_database")
sqlite_only = pytest.mark.parametrize("either_database", ["sqlite"], indirect=True)


@pytest.fixture
def add(tmp_path):
    def run(header, rows, **more):
        path = samples.write_csv(tmp_path / "data.csv", header, rows)
        return add_path(tmp_path / "project", path, ReadOptions(), **more)

    return run


def stored(tmp_path):
    return {
        item.id: item
        for page in catalog.pages(Project(tmp_path / "project").task())
        for item in page
    }


def test_every_row_is_added_a_duplicate_or_rejected_with_its_reason(add):
    rows = [("1", "late", "a"), ("2", "  ", "a"), ("1", "late", "a"), ("1", "other", "b")]
    report = add(["id", "text", "label"], rows)
    assert (report.read, report.added, report.duplicates, report.rejected) == (4, 1, 1, 2)
    with open(report.details, encoding="utf-8-sig") as file:  # noqa: PTH123
        reasons = {row["where"]: row["reason"] for row in csv.DictReader(file)}
    assert set(reasons) == {"row 3", "row 5"}
    assert "already belongs to other content" in reasons["row 5"]


def test_a_second_import_doubles_nothing_and_overwrites_no_label(add, tmp_path):
    add(["text", "label"], [("late", "a"), ("lost", "")])
    report = add(["text", "label"], [("late", "b"), ("lost", "b")])
    assert (report.added, report.duplicates, report.conflicts) == (0, 2, 1)
    assert {item.text: label_of(item) for item in stored(tmp_path).values()} == {
        "late": "a",
        "lost": "b",
    }


def test_one_text_under_two_ids_keeps_both_labels_and_shows_the_conflict(add, tmp_path):
    report = add(["id", "text", "label"], [("1", "late", "a"), ("2", "late", "b")])
    assert "its copy '1' is labeled 'a'" in report.notes[0]
    assert [label_of(item) for item in stored(tmp_path).values()] == ["a", "b"]


def test_spellings_of_a_label_are_one_class_and_the_import_says_so(add, tmp_path):
    report = add(["text", "label"], [("a", "Billing"), ("b", "billing "), ("c", "billing")])
    assert status(Project(tmp_path / "project").task()).classes == ["Billing"]
    assert report.notes == ["The label 'billing' is counted as the class 'Billing'."]


def test_two_folders_with_different_pictures_of_one_name_keep_both(tmp_path):
    for seed in (1, 2):
        (tmp_path / f"f{seed}").mkdir()
        (tmp_path / f"f{seed}" / "a.png").write_bytes(samples.picture("red", seed))
    reports = [add_path(tmp_path / "project", tmp_path / f"f{n}", ReadOptions()) for n in (1, 2, 2)]
    assert [report.added for report in reports] == [1, 1, 0]
    shutil.rmtree(tmp_path / "f1")
    moved = Project(shutil.move(tmp_path / "project", tmp_path / "moved"))
    assert catalog.inputs(moved, [0, 1]) == {n: samples.picture("red", n + 1) for n in (0, 1)}


def test_a_project_holds_one_kind_of_input_and_one_vector_width(tmp_path):
    project = Project(tmp_path, create=True)
    vectors = [Record("0", np.ones(3, np.float32)), Record("1", np.ones(4, np.float32))]
    outcomes = add_records(project, "vector", vectors).outcomes
    assert [each.status for each in outcomes] == ["added", "rejected"]
    with pytest.raises(InvalidInput, match="holds vectors"):
        add_records(project, "text", [Record("0", "hello")])


def test_an_unusable_file_creates_no_project(add, tmp_path):
    with pytest.raises(InvalidInput, match="--text-column"):
        add(["subject", "body", "label"], [("a b", "c d", "x")])
    assert not (tmp_path / "project").exists()


def test_pretrain_only_items_bring_no_labels_and_are_not_listed(add, tmp_path):
    add(["text", "label"], samples.tickets(50), split="pretrain")
    found = status(Project(tmp_path / "project").task())
    assert (found.items, found.pretrain_only, found.classes) == (0, 50, [])


@sqlite_only
def test_deleting_leaves_no_trace_of_the_content_on_disk(add, tmp_path):
    add(["id", "text", "label", "owner"], [("1", "zq-secret", "a", "zq-name"), ("2", "b", "a", "")])
    project = Project(tmp_path / "project")
    assert delete_items(project, ["1"]) == 1
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    assert not any(b"zq-" in path.read_bytes() for path in files)
    assert [each.labeled for each in classes.summaries(project.task())] == [1]


def test_opposing_labels_on_copies_are_shown_when_the_first_copy_has_none(add):
    add(["id", "text", "label"], [("1", "bye", ""), ("2", "bye", "a")])
    assert add(["id", "text", "label"], [("3", "bye", "b")]).conflicts == 1


def test_a_declared_sample_needs_labels_and_keeps_its_first_split(add):
    rows = [("late", "a"), ("lost", "")]
    assert add(["text", "label"], rows, split="validation").rejected == 1
    assert "declared validation data before" in add(["text", "label"], rows, split="test").notes[0]


def test_labels_that_land_in_the_reserve_are_counted_aloud(add, tmp_path):
    add(["text", "label"], [(text, "") for text, _ in samples.tickets(200)])
    reserved = status(Project(tmp_path / "project").task()).reserved
    assert add(["text", "label"], samples.tickets(200)).notes[0].startswith(f"{reserved} of the")


def test_a_refused_batch_leaves_no_image_behind(tmp_path):
    project = Project(tmp_path, create=True)
    records = [Record("", samples.picture("red", n), id="same") for n in (1, 2)]
    with pytest.raises(InvalidInput, match="Nothing was added"):
        add_records(project, "image", records, all_or_none=True)
    assert not project.images.exists()


@sqlite_only
def test_erasing_waits_out_a_long_read_without_holding_up_writers(add, tmp_path):
    project = Project(tmp_path / "project", create=True)
    with project.database.read() as connection:
        facts(connection)
        add(["id", "text"], [("1", "zq-secret")], split="pretrain")
        delete_items(project, ["1"])
    finish_erasing(project)
    assert not any(b"zq-" in path.read_bytes() for path in project.folder.glob("*.db*"))


@pytest.mark.parametrize(
    ("stored_value", "asked"),
    [("hoch", "hoch"), (10.0, 10), (3, 3.0), (1e-7, 1e-7), ("7", 7), (True, 1), ("true", True)],
)
def test_a_metadata_filter_finds_the_value_however_it_is_typed(tmp_path, stored_value, asked):
    project = Project(tmp_path, create=True)
    values = {"a": stored_value, "b": "other", "c": 0, "d": None, "e": False}
    records = [Record("", text, metadata={"Priorität": value}) for text, value in values.items()]
    add_records(project, "text", records)
    assert MetadataColumns(project).matching("Priorität", asked).nonzero()[0].tolist() == [0]


@sqlite_only
def test_a_damaged_store_gets_a_plain_error(tmp_path):
    (tmp_path / "fewlabel.db").write_bytes(b"not a database" * 100)
    with pytest.raises(FewlabelError, match="damaged"):
        Project(tmp_path)
