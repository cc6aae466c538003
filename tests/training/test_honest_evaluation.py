"""Reserved inputs and test labels leave no trace in any weights."""

import shutil

import numpy as np
import pytest
import sqlalchemy as sa

from fewlabel_learning.evaluation.held_out import evaluate_final
from fewlabel_learning.evaluation.report.figures import build_report
from fewlabel_learning.fitting.pretrain_settings import PretrainSettings
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.queue.offers import next_to_label
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.registry import Registry
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.runtime.manifest import read_manifest
from fewlabel_store.database import schema
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items import catalog
from fewlabel_store.items.intake import add_records
from fewlabel_store.labels import leases
from fewlabel_store.project import Project
from fewlabel_training.train import train
from tests import samples
from tests.answers import record, said


def weights(project):
    checksums = read_manifest(Registry(project).folder()).checksums
    return checksums["encoder.onnx"], checksums["head.onnx"]


def project_with_reserve(folder, seed):
    """The same pool, but for what is reserved and the near-copies of it, which follow `seed`."""
    project = Project(folder, create=True)
    pool = [
        Record("", text, f"t{at}", said(topic if at < 9 else None))
        for at, (text, topic) in enumerate(samples.tickets(200))
    ]
    add_records(project, "text", pool)
    rng = np.random.default_rng(seed)
    reserved = catalog.rows_in(project, schema.RESERVED).tolist()
    texts = [" ".join(rng.choice(samples.WORDS, 12)) for _ in reserved]
    with project.database.write() as connection:
        for row, text in zip(reserved, texts, strict=True):
            connection.execute(sa.update(schema.items).filter_by(row=row).values(text=text))
    copies = [
        Record("", f"{text.upper()} ", f"c{at}", said("login")) for at, text in enumerate(texts)
    ]
    add_records(project, "text", copies)
    return project


@pytest.mark.parametrize("pretrained", [True, False])
def test_no_reserved_input_or_near_copy_shapes_any_weights(
    tmp_path, tiny_text_backbone, pretrained
):
    settings = TrainSettings(backbone="none", pretrain=PretrainSettings(steps=5))
    if pretrained:
        settings = TrainSettings(backbone=str(tiny_text_backbone), precision="fp32")
    first, second = (project_with_reserve(tmp_path / str(seed), seed) for seed in (1, 2))
    for project in (first, second):
        train(project, settings)
    assert weights(first) == weights(second)
    assert ServedModel(first).current().provenance.origin.near_copies >= 10


def test_a_transductive_run_does_use_reserved_inputs_and_says_so(text_project, tiny_text_backbone):
    project = Project(text_project)
    before = ServedModel(project).current().provenance
    train(project, TrainSettings(backbone=str(tiny_text_backbone), transductive=True))
    model = ServedModel(project).current()
    assert before.origin.inputs < model.provenance.origin.inputs == 600
    report = build_report(model)
    assert report.data_access == "transductive"
    assert "describe this pool" in report.notes[0]


def audit(project, test_label):
    """Answer the whole audit queue; `test_label` answers its test half, or leaves it with None."""
    offers = next_to_label(ServedModel(project).current(), 500, "ann", purpose="audit").offers
    assert all(offer.suggestions == [] for offer in offers)
    answers = {
        offer.item.id: (test_label if offer.item.split == "test" else samples.topic_of)(
            offer.item.text
        )
        for offer in offers
    }
    record(project, [pair for pair in answers.items() if pair[1]], "ann")
    leases.release(project.task(), "ann")
    refit(ServedModel(project))


def test_test_labels_change_nothing_at_all(text_template, tmp_path):
    seen = []
    for at, test_label in enumerate([lambda _: None, samples.topic_of, lambda _: "aardvark"]):
        project = Project(shutil.copytree(text_template, tmp_path / str(at)))
        audit(project, test_label)
        model = ServedModel(project).current()
        manifest = model.bundle.manifest
        picks = [offer.item.id for offer in next_to_label(model, 5, "bob", purpose="train").offers]
        report = build_report(model).model_dump(exclude={"created_at"})
        seen.append((manifest.checksums, manifest.classes, manifest.threshold, picks, report))
    assert seen[0] == seen[1] == seen[2]
    assert seen[0][-1]["validation"]["count"] > 10


def test_the_final_evaluation_says_when_it_is_not_the_first(text_project):
    project = Project(text_project)
    audit(project, samples.topic_of)
    first, second = (evaluate_final(ServedModel(project).current()) for _ in range(2))
    assert first.scores.count == len(catalog.rows_in(project, ["test"]))
    assert first.scores.accuracy > 0.9
    assert (first.scored_before, first.notes) == (0, [])
    assert "scored before" in second.notes[0]


def test_actively_chosen_labels_yield_no_accuracy_claim(text_project):
    report = build_report(ServedModel(Project(text_project)).current())
    assert (report.validation, report.learning_curve) == (None, [])
    assert any("Accuracy is unmeasured" in note for note in report.notes)
