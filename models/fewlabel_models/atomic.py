"""Files and folders that appear whole or not at all, whatever kills the writer."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fewlabel_models.errors import Conflict

PARTIAL = ".partial-"


@contextmanager
def staged(target: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a free path beside `target`; what the caller puts there becomes `target`.

    Writers of one target take turns, and each clears away what a killed one left.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    stem = PARTIAL + hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]
    draft = target.with_name(stem + target.suffix)
    with _holding(target.with_name(f"{stem}-lock")):
        remove(draft)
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


def sweep(folder: Path) -> None:
    """Clear away what killed writers left, where their targets may never be written again."""
    for lock in folder.glob(f"{PARTIAL}*-lock"):
        with suppress(Timeout), _holding(lock, wait=False):
            for draft in set(folder.glob(f"{lock.name.removesuffix('-lock')}*")) - {lock}:
                remove(draft)


@contextmanager
def _holding(lock: Path, *, wait: bool = True) -> Iterator[None]:
    """A lock whose file is gone afterwards, since it may lie in a user's folder."""
    held = FileLock(lock, fallback_to_soft=False)
    try:
        held.acquire(blocking=wait)
    except OSError as error:  # Some network file systems have no locks.
        if not wait:
            raise Timeout(str(lock)) from error
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)  # A waiter notices, and locks a new one.
        held.release()


def require_free(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise Conflict(f"{folder} exists and is not empty. Name a new folder.")


def write_text(target: Path, text: str) -> None:
    with staged(target) as draft:
        draft.write_text(text, encoding="utf-8")


def flush(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows can open no folder, and needs no such step.
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
