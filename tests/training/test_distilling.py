import numpy as np
import pytest
from torch import nn

from fewlabel import Model
from fewlabel_learning.fitting.pretrain_settings import BudgetSettings
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.versions.registry import Registry, Verdict
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.progress import SILENT
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_store.database.schema import RESERVED
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items import catalog
from fewlabel_store.items.intake import add_records
from fewlabel_store.project import Project
from fewlabel_training import builder, students
from fewlabel_training.export.encoder_folder import export_encoder
from fewlabel_training.loop.distillation import distill
from fewlabel_training.loop.randomness import seeded_weights
from fewlabel_training.modalities.training import training_of
from tests import samples
from tests.small_pools import in_memory, pool


def model(project, version=None):
    return Model(Registry(Project(project)).folder(version))


class Peaks(nn.Module):
    """A teacher whose vector for a text is far from the mean of those for its tokens."""

    def __init__(self, vocabulary):
        super().__init__()
        self.table = nn.Embedding(vocabulary, 32)

    def forward(self, ids):
        return self.table(ids).amax(1).square()


@pytest.mark.parametrize(("kind", "count", "steps"), [("image", 48, 30), ("text", 120, 100)])
def test_a_student_comes_to_give_its_teachers_vectors(kind, count, steps, tmp_path):
    inputs = pool(kind, count)[0]
    corpus = in_memory(kind, inputs)
    reading = training_of(kind).preprocessor(corpus, seed=0)
    with seeded_weights(0):
        network = Peaks(reading.tokenizer.get_vocab_size()) if kind == "text" else nn.Flatten()
    export_encoder(network, reading, tmp_path, samples=[], backbone="none")
    teacher = Encoder.load(tmp_path)
    vectors = teacher.embed(inputs)

    def distance(steps):
        folder, shared = tmp_path / "student", {"seed": 0, "progress": SILENT}
        budget = BudgetSettings(steps=steps)
        distill(teacher, corpus, vectors, budget, folder, checkpoints=tmp_path / "work", **shared)
        given = Encoder.load(folder).embed(inputs)
        return 1 - (given * unit(vectors - vectors.mean(axis=0))).sum(axis=1).mean()

    assert distance(steps) < distance(1) / 8


def test_a_text_student_is_served_and_its_agreement_is_as_reported(cli, text_project, monkeypatch):
    project, taught = Project(text_project), []

    def watched(teacher, corpus, *rest, **options):
        taught.extend(corpus.read(range(len(corpus))))
        distill(teacher, corpus, *rest, **options)

    monkeypatch.setattr(builder, "distill", watched)
    guarded = catalog.inputs(project, catalog.rows_in(project, RESERVED)).values()
    add_records(
        project, "text", [Record("", text.upper(), f"c{at}") for at, text in enumerate(guarded)]
    )
    result = cli("train", "--distill", "--steps", 30, "--project", text_project, "--json").json
    assert (result["model_version"], result["promoted"]) == ("v3", True)
    student, full = model(text_project), model(text_project, "v2")
    assert b"Attention" not in (Registry(project).folder() / "encoder.onnx").read_bytes()
    assert Registry(project).serving().history == ["v1", "v3"]

    reserved = list(catalog.inputs(project, catalog.rows_in(project, RESERVED)).values())
    answers = [[each.label for each in side.predict(reserved)] for side in (student, full)]
    assert result["distillation"]["agreement"] == np.mean(np.equal(*answers))
    assert len(taught) > 400
    assert not {text.lower() for text in taught} & {text.lower() for text in guarded}
    texts, topics = zip(*samples.tickets(60, seed=9), strict=True)
    assert np.mean(np.equal([each.label for each in student.predict(texts)], topics)) >= 0.95
    np.testing.assert_array_equal(
        student.embed(texts).vectors[7], student.embed(texts[7]).vectors[0]
    )

    again = cli("train", "--project", text_project, "--json").json
    assert again["encoder_version"] == result["encoder_version"]
    plain = cli("train", "--no-distill", "--project", text_project, "--json").json
    assert plain["encoder_version"] == full.encoder_version
    assert "distillation" not in plain


def test_a_student_that_disagrees_is_kept_back(cli, text_project, monkeypatch):
    monkeypatch.setattr(students, "_LEAST_AGREEMENT", 1.01)
    result = cli("train", "--distill", "--steps", 1, "--project", text_project, "--json").json
    assert (result["model_version"], result["promoted"]) == ("v2", False)
    assert "too far from the full model" in result["reason"]
    assert "models promote v3" in result["reason"]


def test_an_image_student_tells_new_pictures_apart(cli, image_project):
    assert cli("train", "--distill", "--steps", 15, "--project", image_project).code == 0
    student = model(image_project)
    assert student.encoder_version != model(image_project, "v1").encoder_version
    pictures = [samples.picture(colour, 500) for colour in samples.COLOURS]
    assert [each.label for each in student.predict(pictures)] == list(samples.COLOURS)


@pytest.mark.parametrize("other", [("--backbone", "none"), ("--fine-tune",)])
def test_distilling_needs_a_frozen_pretrained_teacher(cli, text_project, other):
    ran = cli("train", "--distill", *other, "--project", text_project)
    assert ran.code == 1
    assert "--distill needs a pretrained backbone" in ran.err


def test_a_first_training_can_distill_and_validation_labels_decide(
    cli, tiny_text_backbone, tmp_path
):
    cli("add", samples.ticket_csv(tmp_path / "pool.csv", 200, labeled=12))
    cli(
        "add",
        samples.write_csv(tmp_path / "odd.csv", ["text"], [["\ufffd" * n] for n in range(1, 9)]),
    )
    audited = samples.ticket_csv(tmp_path / "audited.csv", 40, labeled=40, seed=5, prefix="a")
    cli("add", audited, "--split", "validation")
    options = ("--backbone", tiny_text_backbone, "--precision", "fp32", "--steps", 5)
    result = cli("train", "--distill", *options, "--json").json
    assert (result["model_version"], result["promoted"]) == ("v2", True)
    assert "on 40 validation labels" in result["reason"]
    assert model(tmp_path / "fewlabel-project")._bundle.encoder.spec.precision == "fp32"


def test_a_budget_goes_to_the_student_for_as_long_as_there_is_one():
    distilled = TrainSettings().updated({"distill": {}}).updated({"pretrain": {"steps": 7}})
    assert (distilled.distill.steps, distilled.pretrain.steps) == (7, None)
    assert distilled.updated({"distill": None}) == TrainSettings()


def test_a_student_of_a_worse_backbone_does_not_replace_the_model(cli, text_project, monkeypatch):
    monkeypatch.setattr(students, "judge", lambda *_: Verdict(False, "The new encoder is worse."))
    result = cli("train", "--distill", "--steps", 1, "--project", text_project, "--json").json
    assert (result["model_version"], result["promoted"]) == ("v1", False)
