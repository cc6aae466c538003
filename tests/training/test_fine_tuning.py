import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from fewlabel_learning.fitting.pretrain_settings import FineTuneSettings
from fewlabel_models.errors import Conflict
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_training.backbones.pretrained import export_backbone
from fewlabel_training.loop.fine_tuning import fine_tune
from fewlabel_training.loop.randomness import Randomness, seeded_weights
from fewlabel_training.objectives.consistency import ConsistentClassifier, disagreement
from fewlabel_training.objectives.views import Views
from tests.clusters import WIDTH, clusters
from tests.small_pools import TOPICS, in_memory, pool, separation
from tests.tiny_backbones import image_backbone, text_backbone


def tune(folder, backbone, kind, inputs, labels, unlabeled=(), **settings):
    corpus, labeled = in_memory(kind, [*inputs, *unlabeled]), in_memory(kind, inputs)
    work, settings = folder / "work", FineTuneSettings(**settings)
    result = fine_tune(
        str(backbone), corpus, labeled, labels, settings, folder / "tuned", checkpoints=work, seed=0
    )
    return Encoder.load(folder / "tuned"), result


def test_the_loss_is_supervised_plus_lambda_times_disagreement():
    rows, classes = Randomness(0).normal((6, 4)), torch.arange(6) % 2
    views = Views("vector", ["noise"])
    model = ConsistentClassifier(nn.Identity(), rows, classes, views, weight=3)
    random = Randomness(1)
    supervised = functional.cross_entropy(model(views(rows, random)), classes)
    apart = disagreement(*model(views.pair(rows, random)).chunk(2))
    assert apart > 0
    assert model.loss(rows, classes, None, Randomness(1)) == supervised
    assert model.loss(rows, classes, rows, Randomness(1)) == supervised + 3 * apart


@pytest.mark.parametrize("kind", ["text", "image"])
def test_a_backbone_comes_out_with_its_classes_further_apart(kind, tmp_path):
    inputs, labels = pool(kind, 30)
    if kind == "text":
        inputs = [text + " please" * (at % 4) for at, text in enumerate(inputs)]
        backbone = text_backbone(tmp_path / "tiny", ["please", *np.ravel(TOPICS).tolist()])
    else:
        inputs, labels = pool(kind, 100)
        inputs, labels = [inputs[at] for at in np.flatnonzero(labels < 2)], labels[labels < 2]
        backbone = image_backbone(tmp_path / "tiny")
    export_backbone(str(backbone), in_memory(kind, inputs), tmp_path / "frozen")
    frozen = Encoder.load(tmp_path / "frozen")
    tuned, result = tune(tmp_path, backbone, kind, inputs, labels, steps=30, learning_rate=1e-3)
    assert (tuned.spec.backbone, result.objective) == ("tiny", "consistency")
    assert tuned.spec.preprocessing == frozen.spec.preprocessing
    assert separation(tuned.embed(inputs), labels) > separation(frozen.embed(inputs), labels) + 0.02


@pytest.mark.parametrize("kind", ["text", "image", "vector"])
def test_the_from_scratch_network_learns_labels_with_gaps_in_their_numbers(kind, tmp_path):
    inputs, labels = pool(kind, 60)
    labels = 5 + 3 * (labels % 2)
    start, _ = tune(tmp_path, "none", kind, inputs, labels, steps=1, consistency=0)
    tuned, result = tune(tmp_path, "none", kind, inputs, labels, steps=20, consistency=0)
    assert result.objective == "supervised"
    assert separation(tuned.embed(inputs), labels) > 1.5 * separation(start.embed(inputs), labels)


def test_the_consistency_term_makes_views_of_unlabeled_items_agree():
    few, labels = map(torch.from_numpy, clusters([3, 3], 0.25))
    many, views = torch.from_numpy(clusters([200, 200], 0.25, 1)[0]), Views("vector", ["swap"])

    def apart(weight):
        with seeded_weights(0):
            encoder = nn.Linear(WIDTH, 8)
        model = ConsistentClassifier(encoder, encoder(few).detach(), labels, views, weight)
        optimizer = torch.optim.Adam(model.parameters(), 0.02)
        for step in range(100):
            optimizer.zero_grad()
            model.loss(few, labels, many, Randomness(0, step)).backward()
            optimizer.step()
        return disagreement(*model(views.pair(many, Randomness(1))).chunk(2)).item()

    assert apart(10) < apart(0) / 2


def test_the_consistency_setting_weighs_a_term_on_the_unlabeled_items(tmp_path):
    few, labels = clusters([3, 3], 0.25)

    def first_loss(weight):
        settings = {"unlabeled": clusters([50, 50], 0.25, 1)[0], "steps": 1, "consistency": weight}
        return tune(tmp_path, "none", "vector", list(few), labels, **settings)[1].run.first_loss

    supervised, once, thrice = map(first_loss, (0, 1, 3))
    assert once > supervised + 0.005
    assert thrice - supervised == pytest.approx(3 * (once - supervised), rel=1e-3)


def test_one_class_is_refused(tmp_path):
    with pytest.raises(Conflict, match="at least 2 classes, and there are 1"):
        tune(tmp_path, "none", "vector", pool("vector", 5)[0], np.zeros(5, int))
