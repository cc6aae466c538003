"""Backbones' exports, shared between projects. They lie beside the downloads, and hold no item.

This needs no torch, so a run that finds its export here can start without loading that.
"""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants

from fewlabel_models.atomic import staged
from fewlabel_models.errors import FewlabelError
from fewlabel_models.modalities.inputs import Input
from fewlabel_models.runtime.encoder import GRAPH_FILE, Encoder
from fewlabel_training.export.parity import graph_vectors, is_faithful, usable

EDITION = 6
"""Raise it when exports change, so that `train` does not reuse an earlier one."""
HAS_WORDS = "has-words"
"""Marks the export of a backbone that has a text side too."""
EXACT_FILE = "exact.onnx"
"""Beside an int8 graph: the float32 one, against which each new pool checks it."""


def restore(folder: Path, samples: Sequence[Input]) -> bool:
    """Make `folder` from the cache, unless that has none or int8 is unfaithful on `samples`."""
    with suppress(FewlabelError, OSError):
        encoder = Encoder.load(cached := _place(folder.name))
        if encoder.spec.precision == "int8":
            pool = usable(encoder.preprocessor, samples)
            graphs = ((cached / name).read_bytes() for name in (GRAPH_FILE, EXACT_FILE))
            if len(pool) < 2 or not is_faithful(*(graph_vectors(each, pool) for each in graphs)):
                return False
        return copy(folder.name, folder)
    return False


def copy(name: str, folder: Path) -> bool:
    """Make `folder` from the cache's export of that `name`, if it has one that loads."""
    with suppress(FewlabelError, OSError), staged(folder) as draft:
        shutil.copytree(_place(name), draft, ignore=shutil.ignore_patterns(EXACT_FILE))
        Encoder.load(draft)
    return folder.exists()


def keep(draft: Path, folder: Path, *, wanted_int8: bool) -> None:
    """Remember the export in `draft`, unless it is float32 only because of this pool."""
    exact = draft / EXACT_FILE
    if exact.exists() == wanted_int8 and not _place(folder.name).exists():
        with suppress(OSError), staged(_place(folder.name)) as new:  # The cache may be read-only.
            shutil.copytree(draft, new)
    exact.unlink(missing_ok=True)


def _place(name: str) -> Path:
    return Path(constants.HF_ASSETS_CACHE, "fewlabel", name)
