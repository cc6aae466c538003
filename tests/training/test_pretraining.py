import base64
import io

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_wine

from fewlabel_learning.fitting.pretrain_settings import PretrainSettings
from fewlabel_models.errors import Conflict, InvalidInput
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.loop import pretraining
from fewlabel_training.loop.pretraining import pretrain
from tests.small_pools import neighbour_accuracy, png, pool


@pytest.fixture
def run(tmp_path):
    def run(kind, inputs, seed=0, **settings):
        folder, corpus = tmp_path / "encoder", Corpus.of(kind, inputs)
        settings = PretrainSettings(**settings)
        result = pretrain(corpus, settings, folder, checkpoints=tmp_path / "work", seed=seed)
        return Encoder.load(folder), result

    return run


@pytest.mark.parametrize(
    ("kind", "objective"),
    [
        (kind, objective)
        for kind in ("image", "text", "vector")
        for objective in ("contrastive", "vicreg", "masked", "rica")
        if (kind, objective) != ("text", "rica")
    ],
)
def test_every_objective_lowers_its_loss_and_serves_useful_vectors(run, kind, objective, tmp_path):
    inputs, labels = pool(kind)
    encoder, result = run(kind, inputs, objective=objective, steps=10)
    assert result.run.last_loss < result.run.first_loss
    assert result.warnings == []
    assert neighbour_accuracy(encoder.embed(inputs), labels) > 0.85
    assert not any((tmp_path / "work").iterdir())


def test_masked_words_learn_which_words_belong_together(run):
    encoder, _ = run("text", pool("text")[0], objective="masked", steps=60)
    words = encoder.embed(["card", "refund", "parcel", "courier", "login", "reset"])
    assert neighbour_accuracy(words, np.array([0, 0, 1, 1, 2, 2])) == 1


@pytest.mark.parametrize("kind", ["image", "text"])
def test_a_seed_repeats_exactly_whatever_the_global_generator_holds(run, kind):
    versions = []
    for noise, seed in enumerate([1, 1, 2]):
        torch.manual_seed(noise)
        versions.append(run(kind, pool(kind, 12)[0], seed)[0].spec.version)
    assert versions[0] == versions[1] != versions[2]


def test_columns_of_any_scale_count_alike_by_default(run):
    wine = load_wine()
    rows = list((wine.data * np.logspace(-6, 6, 13)).astype(np.float32))
    encoder, result = run("vector", rows)
    assert result.run is None
    assert neighbour_accuracy(unit(np.array(rows)), wine.target) < 0.8
    assert neighbour_accuracy(encoder.embed(rows), wine.target) > 0.92


def test_a_single_column_keeps_its_magnitude(run):
    readings = list(np.arange(1, 41, dtype=np.float32)[:, None])
    vectors = run("vector", readings)[0].embed(readings)
    assert (np.diff(vectors[:, 0]) > 0).all()


def test_whitening_is_frozen_into_the_graph(run):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(2000, 2)) @ [[1, 0.8], [0, 0.6]] * [1, 1000] + 50).astype(np.float32)
    vectors = run("vector", list(rows[:1000]), whitening="zca")[0].embed(list(rows[1000:]))
    whitened = vectors[:, :2] / vectors[:, 2:]
    assert abs(np.corrcoef(whitened.T)[0, 1]) < 0.1
    assert whitened[:, 0].std() == pytest.approx(whitened[:, 1].std(), rel=0.1)


def test_concatenation_puts_the_input_beside_the_same_features(run):
    images, rows = pool("image", 60)[0], np.array(pool("vector", 60)[0])
    alone = run("image", images, objective="rica", steps=3)[0].embed(images)
    both = run("image", images, objective="rica", steps=3, features="concatenate")[0].embed(images)
    expected = np.hstack([unit(rows - rows.mean(axis=0)), alone]) / np.sqrt(2)
    np.testing.assert_allclose(both, expected, atol=1e-4)


def test_rica_has_the_shape_of_the_ufldl_exercise(run):
    images = [png(each) for each in np.random.default_rng(0).integers(256, size=(8, 28, 28))]
    assert run("image", images, objective="rica", steps=1)[1].dimensions == 32 * 4 * 4


def test_large_colour_images_keep_their_colour_and_shape_and_get_a_contact_sheet(run):
    images = [png(each) for each in np.random.default_rng(0).integers(256, size=(3, 75, 200, 3))]
    encoder, result = run("image", images, steps=2)
    spec = encoder.spec.preprocessing
    assert (spec.channels, spec.height, spec.width) == (3, 24, 64)
    sheet = Image.open(io.BytesIO(base64.b64decode(result.contact_sheet.image.split(",")[1])))
    assert sheet.size == (10 * 68, 3 * 28)


def test_unseen_scripts_are_read_and_the_sheet_shows_texts_with_words_left_out(run):
    texts = pool("text")[0]
    encoder, result = run("text", texts, steps=2)
    japanese, russian = encoder.embed(["返金", "посылка"])
    assert japanese @ russian < 0.99
    for original, *views in result.contact_sheet.texts:
        assert original in texts
        assert all(set(view.split()) <= set(original.split()) for view in views)


@pytest.mark.parametrize("objective", ["contrastive", "vicreg", "masked", "rica"])
def test_two_blank_images_still_give_an_encoder(run, objective):
    images = [png(np.zeros((1, 1))), png(np.zeros((2, 2)))]
    encoder, _ = run("image", images, objective=objective)
    assert np.isfinite(encoder.embed(pool("image", 3)[0])).all()


def test_a_collapsed_encoder_is_never_written(run, monkeypatch, tmp_path):
    class Collapsing(pretraining.OBJECTIVES["rica"]):
        def loss(self, batch, random, ranks):
            self.encoder.linear.weight.data.zero_()
            return super().loss(batch, random, ranks)

    monkeypatch.setitem(pretraining.OBJECTIVES, "rica", Collapsing)
    with pytest.raises(Conflict, match="collapsed"):
        run("vector", pool("vector")[0], objective="rica", steps=2)
    assert not (tmp_path / "encoder").exists()


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("text", {"objective": "rica"}, "'rica' does not apply to texts.*contrastive"),
        ("text", {"whitening": "zca"}, "'zca' does not apply to texts"),
        ("text", {"features": "concatenate"}, "'concatenate' does not apply to texts"),
        ("text", {"views": ["mirror"]}, "'mirror' does not apply to texts.*drop"),
        ("vector", {"features": "concatenate"}, "Choose an objective"),
        ("vector", {"image_size": 32}, "image size of 32"),
        ("image", {"objective": "masked", "views": ["crop"]}, "no effect"),
        ("image", {"rica": {"filters": 8}}, "no effect"),
    ],
)
def test_pairings_that_make_no_sense_are_refused(kind, settings, message):
    with pytest.raises(InvalidInput, match=message):
        PretrainSettings(**settings).check(kind)
