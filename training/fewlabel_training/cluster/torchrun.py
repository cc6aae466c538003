"""Training under torchrun: rank 0 runs the ordinary `train`, and the others lend it a hand."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
from torch import distributed

from fewlabel_models.errors import Conflict, FewlabelError
from fewlabel_models.progress import SILENT
from fewlabel_training.cluster.ranks import Group, Ranks
from fewlabel_training.loop.training_loop import best_device


@contextmanager
def joined(local_rank: int) -> Iterator[Ranks]:
    """Meet the other processes that torchrun started: by nccl on GPUs, by gloo on CPUs."""
    device = best_device()
    if device.type == "cuda":
        if local_rank >= (cards := torch.cuda.device_count()):
            raise Conflict(f"Each rank needs a GPU of its own. Pass --nproc-per-node {cards}.")
        torch.cuda.set_device(local_rank)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        ranks = Group(device)
        yield ranks
        if ranks.rank == 0:
            with suppress(FewlabelError):  # The work is done, whoever has left.
                ranks.order(None)
    finally:
        distributed.destroy_process_group()
        time.sleep(0.3)  # Lets gloo's threads free the last tensors before Python shuts down.


def follow(ranks: Ranks) -> None:
    """Take the lessons that rank 0 sends, until it is done or gone.

    These errors reach rank 0 too, or began there, and it reports them. A rank that failed first
    would have torchrun stop rank 0 before it could.
    """
    with suppress(FewlabelError):
        while (lesson := ranks.order()) is not None:
            lesson.take(ranks, SILENT)
