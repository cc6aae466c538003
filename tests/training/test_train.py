"""Training runs: reuse, resumption, settings and the comparison of encoders."""

import numpy as np
import pytest
from transformers import BertTokenizer

from fewlabel_learning.evaluation.report.figures import build_report
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.versions.registry import Registry
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.errors import Conflict, InvalidInput, Unavailable
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items import catalog
from fewlabel_store.items.erasure import delete_items
from fewlabel_store.items.intake import add_records
from fewlabel_store.project import Project
from fewlabel_training.corpora.mismatch import mismatch_warning
from fewlabel_training.train import next_settings, train
from tests import samples
from tests.answers import record, said
from tests.tiny_backbones import text_backbone


def test_the_pool_passes_through_the_backbone_once_even_if_interrupted(text_project, monkeypatch):
    project, seen, prepare = Project(text_project), [], Encoder.prepare
    new = [text for text, _ in samples.tickets(400, seed=3)]
    add_records(project, "text", [Record("", text) for text in new])

    def counting(self, text):
        if text == new[300] and None not in seen:
            seen.append(None)
            raise KeyboardInterrupt
        seen.append(text)
        return prepare(self, text)

    monkeypatch.setattr(Encoder, "prepare", counting)
    with pytest.raises(KeyboardInterrupt):
        train(project, next_settings(project, {}))
    assert Registry(project).serving().current == "v1"
    assert train(project, next_settings(project, {})).promoted
    # The served encoder reads the new reserved items too, to meet the new one on equal terms.
    pool = {i.text for page in catalog.pages(project.task()) for i in page if i.split == "pool"}
    counts = [seen.count(text) for text in new[:256] + new[300:384] if text in pool]
    assert min(counts) == 1
    assert sum(counts) <= len(counts) + 8  # The adapter's export is checked on eight items.
    assert samples.tickets(1)[0][0] not in seen


def test_stored_vectors_are_those_that_the_served_encoder_gives(text_project):
    model = ServedModel(Project(text_project)).current()
    served = model.bundle.encoder.embed([text for text, _ in samples.tickets(600)])
    np.testing.assert_allclose(
        model.workspace.embedded.file.read(np.arange(600)), served, atol=1e-5
    )


@pytest.mark.parametrize(("words", "cause"), [(["0"], "copies"), (samples.FILLER, "out of fold")])
def test_a_worse_encoder_does_not_replace_the_served_one(text_project, tmp_path, words, cause):
    project = Project(text_project)
    answers = [(f"t{n}", topic) for n, (_, topic) in enumerate(samples.tickets(60))]
    record(project, answers, "ann")
    before = ServedModel(project).current().bundle.manifest.encoder_version
    illiterate = text_backbone(tmp_path / "illiterate", [])
    marks = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]  # Any other word is unknown.
    BertTokenizer(vocab={mark: at for at, mark in enumerate(marks)}).save_pretrained(illiterate)
    outcome = train(project, TrainSettings(backbone=str(illiterate), adapter=False))
    assert not outcome.promoted
    assert "encoder is worse" in outcome.reason
    assert cause in outcome.reason
    served = ServedModel(project).current()
    assert served.bundle.manifest.encoder_version == before
    assert served.provenance.training_labels > 40


def test_fine_tuning_needs_validation_labels_and_must_win_on_them(text_project):
    project = Project(text_project)
    settings = next_settings(project, {"fine_tune": {"steps": 2}})
    with pytest.raises(Conflict, match="0 are too few"):
        train(project, settings)
    sample = [Record("", text, answer=said(topic)) for text, topic in samples.tickets(45, seed=5)]
    add_records(project, "text", sample, split="validation")
    outcome = train(project, settings)
    assert "Fine-tuning did not win" in outcome.reason
    assert next_settings(project, {}).fine_tune is None


def test_fine_tuning_keeps_full_precision_when_told_to(text_project, monkeypatch):
    project, quantized = Project(text_project), []
    sample = [Record("", text, answer=said(topic)) for text, topic in samples.tickets(45, seed=5)]
    add_records(project, "text", sample, split="validation")

    def export(*_, quantize, **__):
        quantized.append(quantize)
        raise KeyboardInterrupt

    monkeypatch.setattr("fewlabel_training.loop.fine_tuning.export_encoder", export)
    for precision in ("auto", "fp32"):
        given = {"fine_tune": {"steps": 1}, "precision": precision}
        with pytest.raises(KeyboardInterrupt):
            train(project, next_settings(project, given))
    assert quantized == [True, False]


def test_a_second_training_run_is_refused_while_one_is_going(text_project):
    project = Project(text_project)
    with project.lock("train"), pytest.raises(Conflict, match="Another `train`"):
        train(project, next_settings(project, {}))


def test_an_item_deleted_while_it_is_embedded_keeps_no_vector(text_project, monkeypatch):
    embedded = ServedModel(Project(text_project)).current().workspace.embedded
    embedded.file.erase(rows := np.arange(20, 23))
    write = embedded.file.write

    def delete_first(*arguments):
        delete_items(embedded.project, ["t21"])
        write(*arguments)

    monkeypatch.setattr(embedded.file, "write", delete_first)
    assert embedded.fill(rows).tolist() == [True, False, True]
    assert not embedded.file.read(rows)[1].any()


def test_an_outage_stops_training_rather_than_skip_the_comparison(text_project, monkeypatch):
    def away(_served):
        raise Unavailable("The database is away.")

    monkeypatch.setattr("fewlabel_training.publisher.refit", away)
    project = Project(text_project)
    with pytest.raises(Unavailable):
        train(project, next_settings(project, {"adapter": False}))
    assert Registry(project).versions() == ["v1"]


@pytest.mark.parametrize(("start", "part"), [({}, "pretrain"), ({"distill": {}}, "distill")])
def test_a_new_limit_on_training_replaces_the_old_one(start, part):
    first = TrainSettings().updated(start | {"pretrain": {"steps": 50}})
    budget = getattr(first.updated({"pretrain": {"minutes": 30}}), part)
    assert (budget.steps, budget.minutes) == (None, 30)


def test_options_left_out_keep_their_values_until_the_backbone_changes():
    first = TrainSettings().updated({"pretrain": {"objective": "rica", "steps": 9}, "seed": 4})
    assert first.backbone == "none"
    assert first.updated({"learn": {"head": "svm"}}).pretrain.steps == 9
    assert first.updated({"backbone": "a/b"}) == TrainSettings(backbone="a/b", seed=4)


@pytest.mark.parametrize(
    ("given", "kind", "cause"),
    [
        ({"backbone": "a/b", "pretrain": {"objective": "rica"}}, "image", "--backbone none"),
        ({"backbone": "a/b"}, "vector", "no pretrained backbone"),
        ({"pretrain": {"objective": "rica"}}, "text", "does not apply to texts"),
    ],
)
def test_senseless_pairings_are_refused(given, kind, cause):
    with pytest.raises(InvalidInput, match=cause):
        TrainSettings().updated(given).check(kind)


def test_unlabeled_data_from_elsewhere_draws_a_warning():
    rng = np.random.default_rng(0)
    here, also_here = (unit(rng.normal(1, 0.5, (count, 8))) for count in (40, 500))
    assert mismatch_warning(here, also_here, "items") is None
    assert "look unlike" in mismatch_warning(here, -also_here, "items")


def test_the_report_finds_a_planted_mistake(text_project):
    project = Project(text_project)
    answers = [(f"t{n}", topic) for n, (_, topic) in enumerate(samples.tickets(60))]
    record(project, [("t0", "login"), *answers[1:]], "ann")
    mistakes = build_report(ServedModel(project).current()).likely_mistakes
    assert [(each.id, each.suggestion) for each in mistakes] == [("t0", "billing")]


@pytest.mark.parametrize("columns", [1, 2, 9])
def test_a_table_with_one_large_column_is_not_mistaken_for_copies(tmp_path, columns):
    table = np.random.default_rng(0).normal(size=(1000, columns)).astype(np.float32)
    table[:, 0] = 50_000 + 15_000 * table[:, 0]
    project = Project(tmp_path, create=True)
    add_records(project, "vector", [Record("", row) for row in table])
    train(project, TrainSettings(adapter=False))
    assert ServedModel(project).current().provenance.origin.near_copies < 20
