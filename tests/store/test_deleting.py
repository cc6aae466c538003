"""Deletions that meet a kill, a backup or other work at the worst moment."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fewlabel_models.errors import NotFound
from fewlabel_store import backup, captured, deleting, items, labels, leases
from fewlabel_store.deleting import delete_items, finish_erasing
from fewlabel_store.importing import add_records
from fewlabel_store.project import Project
from fewlabel_store.sources.records import Record
from fewlabel_store.vectors import VectorFile
from tests import samples
from tests.servers import eventually

pytestmark = pytest.mark.usefixtures("either_database")

RED, BLUE = samples.picture("red", 1), samples.picture("blue", 2)


@pytest.fixture
def project(tmp_path, either_database):
    project = Project(tmp_path / "project", create=True)
    add_records(project, "image", [Record("", RED, id="red"), Record("", BLUE, id="blue")])
    VectorFile(project, "e", 2).write(np.arange(2), np.ones((2, 2)))
    return project


def left(project):
    """The ids in the store, the images on disk and the rows of the vector file."""
    return (
        [item.id for page in items.pages(project) for item in page],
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
    before(monkeypatch, deleting, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        delete_items(project, ["red"])
    with pytest.raises(NotFound):
        delete_items(project, ["green"])
    assert left(project) == then
    assert not deleting.notes(project)


def test_a_picture_added_again_during_its_deletion_keeps_its_file(project, monkeypatch):
    again = [Record("", RED, id="again")]
    before(monkeypatch, deleting, "_erase_files", lambda: add_records(project, "image", again))
    delete_items(project, ["red"])
    assert items.inputs(project, [0, 2]) == {2: RED}


def test_reading_passes_over_an_image_being_deleted_but_not_a_lost_one(project, monkeypatch):
    before(monkeypatch, project, "image_file", lambda: delete_items(project, ["red"]))
    assert items.inputs(project, [0, 1]) == {1: BLUE}
    project.image_file(items.content_hash(BLUE)).unlink()
    with pytest.raises(FileNotFoundError):
        items.inputs(project, [1])


@pytest.mark.parametrize("store_copied", [False, True])
def test_a_backup_has_a_deleted_item_whole_or_not_at_all(
    project, tmp_path, monkeypatch, store_copied
):
    copy_store, started = backup.copy_to_sqlite, []

    def delete():
        started.append(pool.submit(delete_items, project, ["red"]))
        eventually(lambda: not items.describe(project, [0]))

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


def test_deleting_clears_what_an_interrupted_training_run_decoded(project):
    (project.checkpoints / "run").mkdir(parents=True)
    with project.lock("train"):
        delete_items(project, ["red"])
    assert project.checkpoints.exists()
    delete_items(project, ["blue"])
    assert not project.checkpoints.exists()


def test_a_capture_expires_unless_it_is_imported_leased_or_labeled_just_in_time(
    tmp_path, monkeypatch
):
    project, texts = Project(tmp_path, create=True), ["own", "imported", "leased", "labeled", "old"]
    add_records(project, "text", [Record("", texts[0])])
    captured.add(project, texts[1:])
    add_records(project, "text", [Record("", "imported")])
    leases.grant(project, {2: "herding"}, "ada", 600)
    answer = [labels.Answer(items.content_hash("labeled"), "a")]
    before(monkeypatch, captured, "delete_chosen", lambda: labels.record(project, answer, "ada"))
    captured.forget_older(project, time.time() + 1)
    assert [item.text for page in items.pages(project) for item in page] == texts[:-1]
