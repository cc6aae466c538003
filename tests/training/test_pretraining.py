import base64
import io

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_wine

from fewlabel_learning.fitting.pretrain_settings import PretrainSettings
from fewlabel_models.errors import Conflict, InvalidInput
from fewlabel_models.geometry.neighbours import graph, unit
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_training.loop import pretraining
from fewlabel_training.loop.pretraining import pretrain
from tests.small_pools import TOPICS, in_memory, neighbour_accuracy, png, pool

NETWORK_OBJECTIVES = ("contrastive", "vicreg", "masked")
NO_LEARNING = 1e-12


@pytest.fixture
def run(tmp_path):
    def run(kind, inputs, seed=0, **settings):
        folder, corpus = tmp_path / "encoder", in_memory(kind, inputs)
        settings = PretrainSettings(**settings)
        result = pretrain(corpus, settings, folder, checkpoints=tmp_path / "work", seed=seed)
        return Encoder.load(folder), result

    return run


def words_that_keep_company(rng):
    """Twelve groups of four words, each text one group. Judged on the words alone."""
    words = [first + rest for first in "bdfgklmnprst" for rest in ("ara", "eni", "olu", "ysk")]
    groups = np.reshape(words, (12, 4))
    return [" ".join(rng.permutation(groups[at % 12])) for at in range(120)], words, 12


def codes_among_noise(rng):
    """Sixteen columns that agree on the class, and 176 of noise."""
    codes = np.repeat(rng.choice([-1, 1], (4, 16)), 300, axis=0) + rng.normal(0, 0.3, (1200, 16))
    rows = np.c_[codes, rng.normal(size=(1200, 176))].astype(np.float32)
    return list(np.delete(rows, np.s_[::6], axis=0)), list(rows[::6]), 4


def stripes_in_any_light(rng):
    """Three directions, which shifts and changes of brightness keep."""
    rows, columns = np.mgrid[:8, :8]
    images = [
        png(rng.uniform(80, 170) + rng.normal(25 * np.sin(1.2 * along + phase), 12))
        for along in (rows, columns, rows + columns)
        for phase in rng.uniform(0, 2 * np.pi, 96)
    ]
    return images[::3], images[1::3], 3


def halves_under_noise(rng):
    """One of four halves is a little brighter, so the patches that show tell of the rest."""
    rows, columns = np.mgrid[:8, :8]
    halves = np.repeat([rows < 4, rows >= 4, columns < 4, columns >= 4], 100, axis=0)
    images = [png(each) for each in rng.normal(108 + 40 * halves, 50).clip(0, 255)]
    return images[::2], images[1::2], 4


@pytest.mark.parametrize(
    ("kind", "objective", "data", "steps"),
    [
        ("image", "contrastive", stripes_in_any_light, 55),
        ("image", "vicreg", stripes_in_any_light, 55),
        ("image", "masked", halves_under_noise, 30),
        *(("text", objective, words_that_keep_company, 60) for objective in NETWORK_OBJECTIVES),
        *(("vector", objective, codes_among_noise, 60) for objective in NETWORK_OBJECTIVES),
    ],
)
def test_every_objective_brings_unseen_items_of_a_class_together(
    run, kind, objective, data, steps, tmp_path
):
    inputs, unseen, class_count = data(np.random.default_rng(0))
    labels = np.arange(len(unseen)) * class_count // len(unseen)

    def precision(encoder):
        neighbours = graph(encoder.embed(unseen), max(3, len(unseen) // class_count // 2)).indices
        return np.mean(labels[neighbours] == labels[:, None])

    untrained, _ = run(kind, inputs, objective=objective, steps=4, learning_rate=NO_LEARNING)
    trained, result = run(kind, inputs, objective=objective, steps=steps)
    assert precision(trained) > precision(untrained) + 0.15
    assert result.run.last_loss < result.run.first_loss
    assert result.warnings == []
    assert not any((tmp_path / "work").iterdir())


@pytest.mark.parametrize("kind", ["image", "vector"])
def test_rica_finds_the_sparse_sources_of_its_inputs(run, kind):
    rng = np.random.default_rng(0)
    if kind == "image":
        sources = rng.random((300, 36)) < 0.1
        inputs, rica = [png(255 * dots.reshape(6, 6)) for dots in sources], {"pool_size": 1}
    else:
        sources = rng.normal(size=(1000, 9)) * (rng.random((1000, 9)) < 0.25)
        rotation = np.linalg.qr(rng.normal(size=(9, 9))).Q
        inputs, rica = list((sources @ rotation).astype(np.float32)), {}

    def purity(**settings):
        """How closely the usual feature follows a single source."""
        filters = {"filters": 9, "sparsity": 0.1, **rica}
        features = run(kind, inputs, objective="rica", rica=filters, **settings)[0].embed(inputs)
        width = features.shape[1]
        return np.median(np.abs(np.corrcoef(features.T, sources.T)[:width, width:]).max(axis=1))

    assert purity(steps=300, learning_rate=0.03) > purity(steps=1, learning_rate=NO_LEARNING) * 1.2


@pytest.mark.parametrize("kind", ["text", "vector"])
def test_what_is_masked_cannot_be_predicted_where_nothing_else_tells_of_it(run, kind):
    rng = np.random.default_rng(0)
    if kind == "text":
        inputs = [" ".join(rng.choice(np.ravel(TOPICS), 3)) for _ in range(2000)]
    else:
        inputs = list(rng.normal(size=(2000, 8)).astype(np.float32))
    guessing = np.log(np.size(TOPICS)) if kind == "text" else 1
    loss = run(kind, inputs, objective="masked", steps=80)[1].run.last_loss
    assert loss > 0.9 * guessing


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
