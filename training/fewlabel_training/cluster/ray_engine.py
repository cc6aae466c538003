"""Running `engines.encode` on a Ray cluster, with Ray Data.

Inputs and the encoder travel through Ray's object store, so workers need none of the driver's
files. A dataset cannot read from a generator, so the stream is cut into windows, one dataset each.
"""

import gc
import pickle
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, TypeVar

import ray

from fewlabel_learning.embedding.engines import Encoded, encode
from fewlabel_models.errors import Unavailable
from fewlabel_models.modalities.inputs import Input
from fewlabel_models.runtime.encoder import Encoder

A = TypeVar("A")

CHUNKS_PER_CPU = 16
WINDOW_BYTES = 128 * 2**20


class RayEngine:
    """For a process that is connected to a cluster: see `ray_cluster.connected`."""

    def encode(
        self, encoder: Encoder, chunks: Iterable[tuple[A, Sequence[Input]]]
    ) -> Iterator[tuple[A, Encoded]]:
        files = ray.put({path.name: path.read_bytes() for path in encoder.files})
        unread = iter(chunks)
        following: _Window[A] = _Window()
        while following.fill(unread):
            window, following = following, _Window()
            for encoded in _run(window.into_dataset(), files):
                yield window.tags.popleft(), encoded
                following.read_one(unread)  # While the workers are busy.
            gc.collect()  # A finished dataset's cycles would hold its blocks in the object store.


class _Window(Generic[A]):
    """Enough chunks to keep the cluster busy as it now stands, within `WINDOW_BYTES`."""

    def __init__(self) -> None:
        self.tags: deque[A] = deque()
        self._parcels: list[bytes] = []
        self._most = CHUNKS_PER_CPU * max(1, ray.cluster_resources().get("CPU", 0))
        self._bytes = 0

    def read_one(self, chunks: Iterator[tuple[A, Sequence[Input]]]) -> bool:
        has_room = len(self.tags) < self._most and self._bytes < WINDOW_BYTES
        if not has_room or (chunk := next(chunks, None)) is None:
            return False
        self.tags.append(chunk[0])
        self._parcels.append(pickle.dumps(chunk[1]))
        self._bytes += len(self._parcels[-1])
        return True

    def fill(self, chunks: Iterator[tuple[A, Sequence[Input]]]) -> bool:
        """False if there is nothing to do."""
        while self.read_one(chunks):
            pass
        return bool(self.tags)

    def into_dataset(self) -> "ray.data.Dataset":
        """Move the inputs to the object store, one block for each chunk."""
        rows = [{"at": at, "inputs": parcel} for at, parcel in enumerate(self._parcels)]
        self._parcels.clear()
        return ray.data.from_items(rows, override_num_blocks=len(rows))


def _run(dataset: "ray.data.Dataset", files: "ray.ObjectRef") -> Iterator[Encoded]:
    """One task per chunk. Ray repeats those of a lost node from the driver's copy of the inputs."""
    early: dict[int, bytes] = {}
    due = 0
    try:
        for row in dataset.map(_work, fn_args=[[files]]).iter_rows():
            early[row["at"]] = row["encoded"]
            while due in early:
                yield pickle.loads(early.pop(due))
                due += 1
    except ray.exceptions.RayError as error:
        failure = getattr(error, "cause", None) or error
        cause = (str(failure).strip() or type(failure).__name__).splitlines()[-1]
        raise Unavailable(
            f"The Ray cluster could not embed a chunk: {cause} "
            "Check the workers' logs, memory and fewlabel install, then run this again."
        ) from error


def _work(row: dict[str, Any], files: list["ray.ObjectRef"]) -> dict[str, Any]:
    """`files` comes in a list, or Ray would fetch the encoder again for every task."""
    encoded = encode(_loaded(files[0]), pickle.loads(row["inputs"]))
    return {"at": row["at"], "encoded": pickle.dumps(encoded)}


@lru_cache(maxsize=1)
def _loaded(files: "ray.ObjectRef") -> Encoder:
    """Once per worker process. These outlast a window, which a dataset's actors would not."""
    with TemporaryDirectory(prefix="fewlabel-") as folder:
        for name, content in ray.get(files).items():
            Path(folder, name).write_bytes(content)
        return Encoder.load(Path(folder))
