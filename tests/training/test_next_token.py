"""Predicting the next token, from scratch and on a causal backbone."""

import json
import shutil

import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from fewlabel_models.modalities.preprocessing import PADDING
from fewlabel_training.backbones.pretrained import load_backbone
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.objectives.next_token import CausalNetwork, next_token_loss
from tests import samples


@pytest.fixture(scope="module")
def causal(tiny_text_backbone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("causal")
    for path in tiny_text_backbone.glob("tokenizer*"):
        shutil.copy(path, folder)
    size = json.loads((tiny_text_backbone / "config.json").read_text())["vocab_size"]
    torch.manual_seed(0)
    GPT2LMHeadModel(
        GPT2Config(vocab_size=size, n_positions=32, n_embd=32, n_layer=1, n_head=2)
    ).save_pretrained(folder)
    return folder


def test_no_position_sees_its_future(causal):
    ids = torch.randint(5, 30, (4, 20), generator=torch.Generator().manual_seed(0))
    for states in (CausalNetwork(ids, 31).states, load_backbone(str(causal), "text")[0][0]):
        for at in range(1, 20):
            changed = ids + (torch.arange(20) >= at)
            moved = (states(changed) - states(ids)).abs().amax(dim=(0, 2)) > 1e-6
            assert moved.tolist() == [position >= at for position in range(20)]


def test_the_loss_is_the_mean_surprise_at_each_real_next_token():
    states, output = torch.randn(2, 3, 4), torch.randn(5, 4)
    ids = torch.tensor([[1, 2, 3], [4, 0, PADDING]])
    surprise = -(states @ output.T).log_softmax(dim=2)
    expected = (surprise[0, 0, 2] + surprise[0, 1, 3] + surprise[1, 0, 0]) / 3
    torch.testing.assert_close(next_token_loss(states, ids, output, Randomness(0)), expected)


def test_both_ways_train_a_model_and_a_bidirectional_backbone_is_refused(
    cli, tmp_path, causal, tiny_text_backbone
):
    test = samples.ticket_csv(tmp_path / "test.csv", 30, labeled=30, seed=1)
    for name, backbone in (
        ("scratch", "none"),
        ("adapted", causal),
        ("refused", tiny_text_backbone),
    ):
        cli("add", samples.ticket_csv(tmp_path / "pool.csv", 150, labeled=60), "-p", name)
        ran = cli(
            "train", "-p", name, "--backbone", backbone, "--objective", "next-token", "--steps", 20
        )
        if name == "refused":
            assert "is no causal language model" in ran.err
        else:
            assert cli("evaluate", test, "-p", name, "--json").json["accuracy"] > 0.8, ran.err
