"""Connecting to a running Ray cluster, and checking that its nodes can do the work."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from importlib.metadata import version
from importlib.util import find_spec
from urllib.parse import urlsplit

from fewlabel_learning.embedding.engines import Engine
from fewlabel_models.errors import Conflict, InvalidInput, Unavailable
from fewlabel_models.progress import SILENT, Progress

_CONNECT_SECONDS = 3
_INSTALL = 'In the fewlabel folder, run: pip install ".[ray]"'

# Ray reads these when it is imported. Left alone, it tries a wrong address for many minutes.
_PATIENCE = {
    "RAY_NUM_REDIS_GET_RETRIES": "1",
    "RAY_py_gcs_connect_timeout_s": str(_CONNECT_SECONDS),
}


@contextmanager
def connected(address: str, progress: Progress = SILENT) -> Iterator[Engine]:
    """`address` is the head's HOST:PORT, or "auto". No cluster is ever started or stopped."""
    if not all(map(find_spec, ("ray", "pandas"))):
        raise Conflict(f"--ray needs Ray Data. {_INSTALL}")
    if address != "auto":
        _require_listener(address)
    os.environ.update(_PATIENCE | dict(os.environ) | {"RAY_USAGE_STATS_ENABLED": "0"})
    import ray

    from fewlabel_training.cluster.ray_engine import RayEngine

    with redirect_stdout(sys.stderr):
        try:
            _join(address)
            _check_nodes(progress)
            yield RayEngine()
        finally:
            ray.shutdown()


def _require_listener(address: str) -> None:
    host, port = None, None
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    if not host or not port:
        raise InvalidInput(
            f"--ray takes the head's HOST:PORT, such as 10.0.0.1:6379, or auto; got {address!r}. "
            "Run fewlabel on a node of the cluster: Ray Data does not work over ray://."
        )
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise Unavailable(
            f"No Ray cluster answers at {address} ({error.strerror or error}). "
            "Start one with `ray start --head`, or leave out --ray."
        ) from None


def _join(address: str) -> None:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        # Ray's own words help with a wrong version or token, unless they are a pasted traceback.
        said = " ".join(str(error.__cause__ or error).split()).rstrip(".")
        cause = "Ray does not answer there" if "Traceback" in said else said
        raise Unavailable(
            f"Cannot join the Ray cluster at {address}: {cause}. Run fewlabel on one of its nodes, "
            "with the same Ray and Python, and name the port that `ray start --head` printed."
        ) from None
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


def _check_nodes(progress: Progress) -> None:
    """Vectors from two releases must not mix, so every node needs the driver's."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    @ray.remote(num_cpus=0)
    def installed() -> str:  # Nested, so that it is sent whole to a node that cannot import it.
        try:
            __import__("fewlabel_learning.embedding.engines")
            return f"has fewlabel {version('fewlabel')}"
        except ImportError as error:
            return f"cannot import fewlabel ({error})"

    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
    answers = [installed.options(scheduling_strategy=place).remote() for place in places]
    own = version("fewlabel")
    for node, answer in zip(nodes, answers, strict=True):
        with suppress(ray.exceptions.RayError):  # A node that has just died gets no work.
            if (found := ray.get(answer)) != f"has fewlabel {own}":
                raise Conflict(
                    f"The Ray node at {node['NodeManagerAddress']} {found}. Every node needs "
                    f"fewlabel {own} in the Python that runs Ray. {_INSTALL}"
                )
    cpus = sum(node["Resources"]["CPU"] for node in nodes)
    progress.note(
        f"Ray nodes: {len(nodes)}. CPUs: {cpus:g}."
        if nodes
        else "The Ray cluster has no CPUs yet. Embedding will wait for a node to join."
    )
