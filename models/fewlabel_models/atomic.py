"""Files and folders that appear whole or not at all, whatever kills the writer."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fewlabel_models.errors import Conflict

PARTIAL = ".partial-"


@contextmanager
def staged(target: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a free path beside `target`; what the caller puts there becomes `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{PARTIAL}{secrets.token_hex(4)}{target.suffix}")
    try:
        yield draft
        if durable:
            for path in [*draft.iterdir(), draft] if draft.is_dir() else [draft]:
                flush(path)
        draft.replace(target)
        if durable:
            flush(target.parent)
    finally:
        remove(draft)


def require_free(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise Conflict(f"{folder} exists and is not empty. Name a new folder.")


def write_text(target: Path, text: str) -> None:
    with staged(target) as draft:
        draft.write_text(text, encoding="utf-8")


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
