"""Deletions that meet a kill, a backup or other work at the worst moment."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fewlabel_learning import backup
from fewlabel_learning.status import status
from fewlabel_models.atomic import staged, write_text
from fewlabel_models.errors import NotFound
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items import captured, catalog, erasure
from fewlabel_store.items.erasure import delete_items, finish_erasing
from fewlabel_store.items.intake import add_records
from fewlabel_store.labels import audit, leases
from fewlabel_store.project import Project
from fewlabel_store.vectors.vector_file import VectorFile
from tests import samples
from tests.answers import record
from tests.servers import eventually

pytestmark = pytest.mark.usefixtures("either_database")

RED, BLUE = samples.picture("red", 1), samples.picture("blue", 2)
SHEET = {"contact_sheet": {"image": "what a run drew"}, "last_row": 1}


@pytest.fixture
def project(tmp_path, either_database):
    project = Project(tmp_path / "project", create=True)
    add_records(project, "image", [Record("", RED, id="red"), Record("", BLUE, id="blue")])
    VectorFile(project, "e", 2).write(np.arange(2), np.ones((2, 2)))
    return project


def left(project):
    """The ids in the store, the images on disk and the rows of the vector file."""
    return (
        [item.id for page in catalog.pages(project.task()) for item in page],
        {path.read_bytes() for path in project.images.glob("*/*")},
        VectorFile(project, "e", 2).read(np.arange(2)).tolist(),
    )


WHOLE = (["red", "blue"], {RED, BLUE}, [[1, 1], [1, 1]])
WITHOUT_RED = (["blue"], {BLUE}, [[0, 0], [1, 1]])


def before(monkeypatch, owner, name, action):
    """Run `action` just before the next call of a function."""
    real = getattr(owner, name)

    def hooked(*arguments):
        monkeypatch.setattr(owner, name, real)
        action()
        return real(*arguments)

    monkeypatch.setattr(owner, name, hooked)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(("step", "then"), [("keep_counts", WHOLE), ("_erase_files", WITHOUT_RED)])
def test_an_interrupted_deletion_ends_up_whole_or_not_at_all(project, monkeypatch, step, then):
    project.checkpoints.mkdir()
    before(monkeypatch, erasure, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        delete_items(project, ["red"])
    with pytest.raises(NotFound):
        delete_items(project, ["green"])
    assert left(project) == then
    assert project.checkpoints.exists() == (then == WHOLE)
    assert not erasure.notes(project)


def test_a_picture_added_again_during_its_deletion_keeps_its_file(project, monkeypatch):
    again = [Record("", RED, id="again")]
    before(monkeypatch, erasure, "_erase_files", lambda: add_records(project, "image", again))
    delete_items(project, ["red"])
    assert catalog.inputs(project, [0, 2]) == {2: RED}


def test_reading_passes_over_an_image_being_deleted_but_not_a_lost_one(project, monkeypatch):
    before(monkeypatch, project, "image_file", lambda: delete_items(project, ["red"]))
    assert catalog.inputs(project, [0, 1]) == {1: BLUE}
    project.image_file(catalog.content_hash(BLUE)).unlink()
    with pytest.raises(FileNotFoundError):
        catalog.inputs(project, [1])


@pytest.mark.parametrize("store_copied", [False, True])
def test_a_backup_has_a_deleted_item_whole_or_not_at_all(
    project, tmp_path, monkeypatch, store_copied
):
    copy_store, started = backup.copy_to_sqlite, []

    def delete():
        started.append(pool.submit(delete_items, project, ["red"]))
        eventually(lambda: not catalog.describe(project.task(), [0]))

    def copy_and_delete(*arguments):
        steps = [delete, lambda: copy_store(*arguments)]
        for step in reversed(steps) if store_copied else steps:
            step()

    monkeypatch.setattr(backup, "copy_to_sqlite", copy_and_delete)
    with ThreadPoolExecutor() as pool:
        backup.back_up(project, tmp_path / "copy")
    assert (started[0].result(), left(project)) == (1, WITHOUT_RED)
    finish_erasing(copy := Project(tmp_path / "copy", sqlite_only=True))
    assert left(copy) == (WHOLE if store_copied else WITHOUT_RED)


def test_what_a_training_run_made_of_a_deleted_item_goes_when_the_run_ends(project):
    (project.checkpoints / "run").mkdir(parents=True)
    with project.lock("train"):
        delete_items(project, ["red"])
        assert project.checkpoints.exists()
        write_text(sheet := project.reports / "encoder-e.json", json.dumps(SHEET))
    finish_erasing(project)
    assert not project.checkpoints.exists()
    assert not sheet.exists()


def test_a_folder_or_a_draft_among_the_reports_is_left_alone(project):
    (project.reports / "mine").mkdir(parents=True)
    write_text(project.reports / "v1.html", "red")
    with staged(project.reports / "v2.html") as draft:
        draft.write_text("blue")
        delete_items(project, ["red"])
    assert {path.name for path in project.reports.iterdir()} == {"mine", "v2.html"}


def test_only_our_own_reports_that_can_show_the_item_are_erased(project):
    def report(*rows, **more):
        return json.dumps({"likely_mistakes": [{"row": row} for row in rows], **more})

    ours = {"v1.json": report(0), "v2.json": report(1), "v3.json": report(pretraining=SHEET)}
    ours |= {f"v{n}.html": "a page" for n in (1, 2, 3)}
    ours |= {"encoder-e.json": json.dumps(SHEET), "overview.cache": f"v1 7\n{report(0)}"}
    theirs = {"notes.txt": "red", "q3.html": "red", "q3.json": report(0), "v9.json": "[]"}
    for name, text in (ours | theirs).items():
        write_text(project.reports / name, text)
    captured.add(project, [samples.picture("green", 3)])
    captured.forget_older(project, time.time() + 1)
    assert left(project) == WHOLE
    assert {path.name for path in project.reports.iterdir()} == {*ours, *theirs}
    delete_items(project, ["red"])
    assert {path.name for path in project.reports.iterdir()} == {"v2.json", "v2.html", *theirs}


def test_a_vector_that_lost_only_its_mark_is_erased(project):
    VectorFile(project, "e", 2).beside(".present").write_bytes(bytes([0, 1]))
    delete_items(project, ["red"])
    assert left(project) == WITHOUT_RED


@pytest.mark.parametrize("either_database", ["sqlite"], indirect=True)
def test_the_log_is_cleared_after_a_kill_at_that_step(project, monkeypatch):
    add_records(project, "image", [Record("", RED, id="zq-secret")])
    before(monkeypatch, project.database, "forget_deleted", interrupt)
    with pytest.raises(KeyboardInterrupt):
        delete_items(project, ["zq-secret"])
    finish_erasing(project)
    assert not any(b"zq-" in path.read_bytes() for path in project.folder.glob("*.db*"))
    assert not list(project.folder.glob("erasing*"))


def test_deleting_the_items_that_the_audit_waits_for_lets_the_later_labels_count(tmp_path):
    project = Project(tmp_path, create=True)
    add_records(project, "text", [Record("", f"text {n}", id=str(n)) for n in range(300)])
    with project.database.read() as connection:
        order = [str(row) for row in audit.order(connection, project.task())]
    record(project, [(each, "a") for each in order[6:]], "ada")
    delete_items(project, order[:6])
    found = status(project.task())
    assert found.validation_labels + found.test_labels == len(order) - 6


def test_a_capture_expires_unless_it_is_imported_leased_or_labeled_just_in_time(
    tmp_path, monkeypatch
):
    project, texts = Project(tmp_path, create=True), ["own", "imported", "leased", "labeled", "old"]
    add_records(project, "text", [Record("", texts[0])])
    captured.add(project, texts[1:])
    add_records(project, "text", [Record("", "imported")])
    leases.grant(project.task(), {2: "herding"}, "ada", 600)
    answer = [(catalog.content_hash("labeled"), "a")]
    before(monkeypatch, captured, "delete_chosen", lambda: record(project, answer, "ada"))
    captured.forget_older(project, time.time() + 1)
    assert [item.text for page in catalog.pages(project.task()) for item in page] == texts[:-1]
