import pytest
import torch

from fewlabel_models.modalities.inputs import KINDS, modality_of
from fewlabel_models.modalities.preprocessing import PADDING
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.objectives.views import Views

VIEWS = {kind: modality_of(kind).views for kind in KINDS}
BATCHES = {
    "audio": Randomness(0).uniform((1, 1, 32, 32)).repeat(64, 1, 1, 1),
    "image": Randomness(0).uniform((1, 3, 12, 12)).repeat(64, 1, 1, 1),
    "text": torch.tensor([[*range(10), PADDING, PADDING]] * 64),
    "vector": Randomness(0).normal((64, 10)),
}


@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in VIEWS for name in VIEWS[k]])
def test_every_named_view_changes_items_independently_and_repeatably(kind, name):
    batch, views = BATCHES[kind].clone(), Views(kind, [name])
    first, second = views.pair(batch, Randomness(1)).chunk(2)
    assert torch.equal(batch, BATCHES[kind])
    assert not torch.equal(first, second)
    assert len(first.flatten(1).unique(dim=0)) > 1
    assert torch.equal(first, views.pair(batch, Randomness(1))[:64])


@pytest.mark.parametrize(
    ("kind", "name"),
    [(kind, name) for kind in VIEWS for name in VIEWS[kind] if name not in ("mirror", "turn")],
)
def test_a_weaker_view_changes_less(kind, name):
    weak, strong = (
        (Views(kind, [name], strength)(BATCHES[kind], Randomness(1)) - BATCHES[kind]).abs().sum()
        for strength in (0.1, 2)
    )
    assert weak < 0.7 * strong


def test_default_views_neither_mirror_nor_turn_nor_recolour():
    image = torch.zeros(200, 3, 32, 32)
    image[:, 0, 4:14, 4:14] = 0.8
    views = Views("image", modality_of("image").default_views)(image, Randomness(0))
    quadrants = torch.nn.functional.avg_pool2d(views[:, 0], 16).flatten(1)
    assert (quadrants.argmax(dim=1) == 0).all()
    assert views[:, 1:].max() < 0.01


def test_a_tilt_keeps_a_disc_round_in_a_wide_image():
    rows, columns = torch.meshgrid(torch.arange(24) - 11.5, torch.arange(96) - 47.5, indexing="ij")
    discs = (-(rows**2 + columns**2) / 32).exp().expand(16, 1, 24, 96)
    torch.testing.assert_close(
        Views("image", ["tilt"], 2)(discs, Randomness(0)), discs, atol=0.03, rtol=0
    )


def test_text_views_keep_some_word_and_every_protected_token():
    texts = torch.tensor([[101, 7, 102, PADDING], [101, 7, 8, 102]] * 100)
    views = Views("text", VIEWS["text"], 2, protected=[101, 102])(texts, Randomness(0))
    assert torch.equal(views > 100, texts > 100)
    assert ((views == texts) | (views == PADDING)).all()
    assert set(((views == 7) | (views == 8)).sum(dim=1).tolist()) == {1, 2}


def test_swapped_values_come_from_their_own_column():
    vectors = torch.arange(50.0)[:, None] + torch.tensor([0, 1000, 2000])
    views = Views("vector", ["swap"])(vectors, Randomness(0))
    assert torch.equal(views // 1000, vectors // 1000)
