import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from fewlabel import Model
from fewlabel_learning.fitting.pretrain_settings import PretrainSettings
from fewlabel_learning.versions.registry import Registry
from fewlabel_models.progress import SILENT, Progress
from fewlabel_store.project import Project
from fewlabel_training.cluster.ranks import ALONE, Ranks
from fewlabel_training.corpora.decoded import Decoded
from fewlabel_training.loop.pretraining import OBJECTIVES, pretrain
from fewlabel_training.loop.training_loop import Budget
from fewlabel_training.modalities.training import training_of
from fewlabel_training.objectives.base import Setup
from tests import samples
from tests.servers import free_port
from tests.small_pools import in_memory, pool
from tests.two_ranks import fit, one_step

ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "CUDA_VISIBLE_DEVICES": ""}
CASES = [
    (kind, objective)
    for kind in ("image", "text", "vector")
    for objective in ("contrastive", "vicreg", "masked")
]


def case(kind, name, folder):
    """Eleven rows split unevenly."""
    corpus = in_memory(kind, pool(kind, 11)[0])
    preprocessor = training_of(kind).preprocessor(corpus, seed=0)
    batch = Decoded(corpus, preprocessor, folder / f"{kind}.npy", SILENT).sample(11, 0)
    objective = OBJECTIVES[name](Setup(PretrainSettings(objective=name), preprocessor, batch))
    return objective, batch


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    """The cases, and what each rank made of them."""
    folder = tmp_path_factory.mktemp("ranks")
    torch.save(cases := {each: case(*each, folder) for each in CASES}, folder / "cases.pt")
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.two_ranks", rank, folder],
            cwd=Path(__file__).parents[2],
            env=os.environ | ON_LOOPBACK,
        )
        for rank in "01"
    ]
    try:
        assert [each.wait(240) for each in processes] == [0, 0]
    finally:
        for each in processes:
            each.kill()
    return cases, *(torch.load(folder / f"{rank}.pt") for rank in "01")


@pytest.mark.parametrize("name", CASES, ids="-".join)
def test_two_ranks_give_the_gradients_of_one_process_on_the_joined_batch(two_ranks, name):
    cases, first, second = two_ranks
    torch.testing.assert_close(first[name], one_step(*cases[name], ALONE), rtol=1e-5, atol=1e-7)
    torch.testing.assert_close(first[name], second[name], rtol=0, atol=0)


def test_ranks_whose_clocks_differ_stop_together_with_the_same_weights(two_ranks):
    first, second = (each["timed"] for each in two_ranks[1:])
    assert first["run"] == second["run"]
    assert (first["run"]["stop_reason"], first["run"]["steps"]) == ("minutes", 19)
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)


def test_two_ranks_resume_to_the_weights_of_one_unbroken_process(two_ranks, tmp_path):
    unbroken = fit(tmp_path, Budget(steps=30), ALONE)
    for resumed in (each["resumed"] for each in two_ranks[1:]):
        assert 0 < resumed["run"]["resumed_at_step"] <= 25
        torch.testing.assert_close(resumed["weights"], unbroken["weights"])


def test_every_rank_learns_what_one_rank_lacks(two_ranks):
    assert [each["everywhere"] for each in two_ranks[1:]] == [[True, False]] * 2


@pytest.mark.parametrize(
    ("objective", "note"),
    [("rica", "rica is not distributed"), ("masked", "batch of 6 is too small for 8 ranks")],
)
def test_what_cannot_be_shared_trains_on_rank_0_and_says_so(tmp_path, objective, note):
    ranks, progress, orders, notes = Ranks(), Progress(), [], []
    ranks.count, ranks.order, progress.note = 8, orders.append, notes.append
    result = pretrain(
        in_memory("vector", pool("vector", 6)[0]),
        PretrainSettings(objective=objective, steps=2),
        tmp_path / "encoder",
        checkpoints=tmp_path,
        seed=0,
        progress=progress,
        ranks=ranks,
    )
    assert (result.run.steps, orders) == (2, [])
    assert note in notes[0]


def torchrun(*arguments):
    launch = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, "-m", "fewlabel", *arguments]
    with subprocess.Popen(
        list(map(str, command)),
        env=os.environ | ON_LOOPBACK,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            out, err = process.communicate(timeout=240)
        finally:
            process.terminate()  # Not a kill, which would leave the ranks behind.
    return process.returncode, out, err


@pytest.mark.slow
def test_torchrun_ends_in_one_served_version(cli, tmp_path):
    folder = tmp_path / "project"
    cli("add", samples.ticket_csv(tmp_path / "tickets.csv", 200, labeled=30), "-p", folder)
    options = ("--backbone", "none", "--steps", 20, "--no-adapter", "--json")
    code, out, err = torchrun("train", "-p", folder, *options)
    assert code == 0, err
    assert err.count("2 ranks share each batch of 128.") == err.count("Training the encoder") == 1
    served = Registry(Project(folder)).folder()
    assert [served.name] == [json.loads(out)["model_version"]]
    texts, topics = zip(*samples.tickets(30, seed=1), strict=True)
    predicted = [each.label for each in Model(served).predict(list(texts))]
    assert np.mean(np.array(predicted) == topics) > 0.8


@pytest.mark.slow
def test_a_failure_on_rank_0_is_told_once_and_the_other_rank_ends_quietly(tmp_path):
    code, out, err = torchrun("train", "-p", tmp_path / "nowhere", "--json")
    assert code == 1
    assert json.loads(out)["error"]["code"] == "not_found"
    assert err.count("Error: There is no project") == 1
    assert "[rank1]" not in err
