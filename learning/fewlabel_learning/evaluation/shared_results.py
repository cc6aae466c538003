"""Slow results that every worker and visitor shares, through a file in the project."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from fewlabel_models.atomic import write_text
from fewlabel_store.labels.tasks import Task

T = TypeVar("T")


def shared(
    task: Task, name: str, shape: Any, stamp: Callable[[], str], compute: Callable[[], T]
) -> T:
    """`compute()`, run by one caller at a time and kept for as long as `stamp()` is the same.

    The file lies among the reports. If it can show items, `items/quotations.py` must know it.
    """
    file = task.folder(task.project.reports) / f"{name}.cache"
    adapter: TypeAdapter[T] = TypeAdapter(shape)

    def kept(current: str) -> list[T]:
        with suppress(FileNotFoundError, ValidationError):
            kept_for, _, content = file.read_text("utf-8").partition("\n")
            if kept_for == current:
                return [adapter.validate_json(content)]
        return []

    if found := kept(stamp()):
        return found[0]
    with ExitStack() as held:
        with suppress(OSError):  # A project that cannot be written can still be looked at.
            held.enter_context(task.project.lock(name))
        if found := kept(before := stamp()):
            return found[0]
        result = compute()
        if stamp() == before:  # Or it might quote an item that was deleted meanwhile.
            with suppress(OSError):
                write_text(file, f"{before}\n{adapter.dump_json(result).decode()}")
        return result
