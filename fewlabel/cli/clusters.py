"""Choosing where work runs: in this process, unless --ray or torchrun says otherwise."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fewlabel.cli.console import ConsoleProgress

if TYPE_CHECKING:
    from fewlabel_learning.embedding.engines import Engine
    from fewlabel_training.cluster.ranks import Ranks

RayAddress = Annotated[
    str | None,
    Option(
        "--ray",
        envvar="FEWLABEL_RAY",
        metavar="ADDRESS",
        help="Embed on the Ray cluster whose head is at HOST:PORT, or 'auto'.",
    ),
]


def open_engine(ray_address: str | None) -> AbstractContextManager["Engine"]:
    if ray_address:
        from fewlabel_training.cluster.ray_cluster import connected

        return connected(ray_address, ConsoleProgress())
    from fewlabel_learning.embedding.engines import LOCAL

    return nullcontext(LOCAL)


def open_ranks() -> AbstractContextManager["Ranks | None"]:
    """None, unless torchrun started this process among others."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        return nullcontext()
    from fewlabel_training.cluster.torchrun import joined

    return joined(int(os.environ["LOCAL_RANK"]))
