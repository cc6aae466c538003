"""An export, added to a new project, gives the same answers and the same audit."""

import csv
from contextlib import closing

import numpy as np
import pytest

from fewlabel_learning.batch.item_export import export_items
from fewlabel_learning.status import status
from fewlabel_learning.versions.served import ServedModel
from fewlabel_store.files.sources.records import ReadOptions, Record
from fewlabel_store.items import catalog, file_import, reserve
from fewlabel_store.items.file_import import add_path
from fewlabel_store.items.intake import add_records
from fewlabel_store.labels import audit, leases
from fewlabel_store.labels.snapshot import final_labels, snapshot
from fewlabel_store.project import Project
from tests import samples
from tests.answers import record, said


@pytest.fixture(scope="module")
def labeled(tmp_path_factory):
    """With groups, a reserve that is full, a declared sample and a weighted audit under way."""
    project = Project(tmp_path_factory.mktemp("labeled"), create=True)
    records = [
        Record("", f"={n}", str(n), group=f"g{n // 2}" if n < 200 else None) for n in range(900)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reserve, "MAX_RESERVED", 60)
        add_records(project, "text", records)
    sample = [Record("", f"={n}", str(n), said("a")) for n in (0, 300)]
    add_records(project, "text", sample, split="validation")
    task, interest = project.task(), dict.fromkeys(range(0, 900, 2), 0.3)
    with task.read() as connection:
        order = audit.order(connection, task, interest)
    leases.grant(task, dict.fromkeys(order[:20], leases.AUDIT), "ann", 60, interest)
    rows = {*order[2:20], *order[-9:], *range(400, 430)}
    record(project, [(str(row), ["a", "b", None][row % 3]) for row in rows], "ann")
    return project


def state(project):
    task = project.task()
    audited, final = snapshot(task).validation, final_labels(task)
    chances = dict(zip(audited.rows.tolist(), audited.chances, strict=True)) | final.chances
    with task.read() as connection:
        order = audit.order(connection, task)
    return (
        [item for page in catalog.pages(task) for item in page],
        {row: np.nan_to_num(chance, nan=-1).round(9) for row, chance in chances.items()},
        order,
        project.facts().reserve_cut,
    )


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_an_export_added_anew_gives_the_same_project(labeled, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(file_import, "_BATCH_ROWS", 100)
    export_items([ServedModel(labeled)], path := tmp_path / f"items{suffix}")
    assert add_path(tmp_path / "new", path, ReadOptions()).rejected == 0
    assert add_path(tmp_path / "new", path, ReadOptions()).conflicts == 0
    with closing(Project(tmp_path / "new")) as new:
        assert state(new) == state(labeled)
        found = status(new.task())
        assert found.none_of_these > 10 < found.validation_labels + found.test_labels
        export_items([ServedModel(new)], again := tmp_path / "again.csv")
    with again.open() as file:
        assert sum(row["blind"] == "True" for row in csv.DictReader(file)) == 20


def test_only_a_persons_blank_label_is_none_of_these(tmp_path):
    header = ["text", "label", "source", "annotator", "confidence", "model_version", "split"]
    rows = [
        (source or "blank", "", source, "", "", "", "train") for source in ("human", "pseudo", "")
    ]
    add_path(tmp_path / "new", samples.write_csv(tmp_path / "old.csv", header, rows), ReadOptions())
    [page] = catalog.pages(Project(tmp_path / "new").task())
    assert [item.answer and item.answer.classes for item in page] == [set(), None, None]
    assert page[0].metadata == {"split": "train"}


def test_a_damaged_cell_costs_its_own_row(labeled, tmp_path):
    export_items([ServedModel(labeled)], path := tmp_path / "items.csv")
    path.write_text(path.read_text().replace(",pool,", ",train,", 1))
    report = add_path(tmp_path / "new", path, ReadOptions())
    assert (report.added, report.rejected) == (899, 1)
    assert any("Column 'split' holds 'train'" in note for note in report.notes)


def test_evaluating_an_export_tells_none_of_these_from_unlabeled(cli, text_project):
    record(Project(text_project), [("t20", None), ("t21", None)], "ann")
    cli("export", "-o", "items.csv", "-p", text_project)
    found = cli("evaluate", "items.csv", "-p", text_project, "--json").json
    assert (found["count"], found["notes"][0].split()[0]) == (14, "586")
    assert (found["per_class"][-1]["name"], found["per_class"][-1]["support"]) == (None, 2)
