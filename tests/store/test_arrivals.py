"""What adding items sets off, and what it must not hold up."""

import os
import sqlite3

import pytest

from fewlabel_learning.queue.offers import next_to_label
from fewlabel_learning.status import status
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served import ServedModel
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items import captured, catalog
from fewlabel_store.items.intake import add_records
from fewlabel_store.project import STORE_FILE, Project
from tests import samples
from tests.answers import record


def test_new_items_renew_the_drift_reference_and_captured_ones_do_not(text_project):
    served = ServedModel(project := Project(text_project))

    def unfamiliar_share():
        bundle = served.current().bundle
        return bundle.classify(bundle.encoder.embed(samples.recipes(100, 1))).unfamiliar.mean()

    captured.add(project, samples.recipes(40, 2))
    served.current().lineup.embed_all()
    assert (refit(served).model_version, unfamiliar_share()) == ("v1", 1)
    revision = served.task.revision
    add_records(project, "text", [Record("", text) for text in samples.recipes(300)])
    assert (served.task.revision, status(served.task).refit_pending) == (revision, True)
    assert [refit(served).model_version for _ in range(2)] == ["v2", "v2"]
    assert unfamiliar_share() < 0.3
    assert not status(served.task).refit_pending


def test_images_are_flushed_while_others_can_write(tmp_path, monkeypatch):
    project, flushes = Project(tmp_path, create=True), []

    def write_meanwhile():
        other = sqlite3.connect(tmp_path / STORE_FILE, timeout=0)
        flushes.append(other.execute("BEGIN IMMEDIATE"))
        other.close()

    monkeypatch.setattr(os, "sync", write_meanwhile)
    pictures = [samples.picture("red", n) for n in range(60)]
    records = [Record("", each, str(min(at, 58))) for at, each in enumerate(pictures)]
    add_records(project, "image", records)
    assert len(flushes) == 1
    assert {path.read_bytes() for path in project.images.glob("*/*")} == set(pictures[:59])
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("lost", [False, True])
def test_an_item_that_cannot_be_embedded_does_not_keep_the_queue_open(image_project, lost):
    model = ServedModel(project := Project(image_project)).current()
    record(project, [(item.id, None) for page in catalog.pages(model.task) for item in page], "ann")
    new = [Record("", b"no picture", "bad"), Record("", samples.picture("blue", 999), "good")]
    add_records(project, "image", new, split="pool")
    if lost:
        project.image_file(catalog.content_hash(b"no picture")).unlink()
    assert next_to_label(model, 5, "ann", purpose="audit").state == "finished"
    assert next_to_label(model, 5, "ann").state == "all_leased"
    assert [offer.item.id for offer in next_to_label(model, 5, "ann").offers] == ["good"]
    record(project, [("good", "blue")], "ann")
    assert next_to_label(model, 5, "ann").state == "finished"
