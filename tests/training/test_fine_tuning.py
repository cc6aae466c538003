import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from fewlabel_learning.fitting.pretrain_settings import FineTuneSettings
from fewlabel_models.errors import Conflict
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_training.backbones.pretrained import export_backbone
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.loop.fine_tuning import fine_tune
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.objectives.consistency import ConsistentClassifier, disagreement
from fewlabel_training.objectives.views import Views
from tests.small_pools import TOPICS, pool
from tests.tiny_backbones import image_backbone, text_backbone


def tune(folder, backbone, kind, inputs, labels, **settings):
    corpus, settings = Corpus.of(kind, inputs), FineTuneSettings(**settings)
    work = folder / "work"
    result = fine_tune(
        str(backbone), corpus, corpus, labels, settings, folder / "tuned", checkpoints=work, seed=0
    )
    return Encoder.load(folder / "tuned"), result


def separation(vectors, labels):
    """The share of the variance that lies between the classes."""
    means = np.array([vectors[labels == each].mean(axis=0) for each in labels])
    return means.var(axis=0).sum() / vectors.var(axis=0).sum()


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
    export_backbone(str(backbone), Corpus.of(kind, inputs), tmp_path / "frozen")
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


def test_one_class_is_refused(tmp_path):
    with pytest.raises(Conflict, match="at least 2 classes, and there are 1"):
        tune(tmp_path, "none", "vector", pool("vector", 5)[0], np.zeros(5, int))
