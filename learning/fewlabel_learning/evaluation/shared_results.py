"""Slow results that every worker and visitor shares, through a file in the project."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from fewlabel_models.atomic import write_text
from fewlabel_store.project import Project

T = TypeVar("T")


def shared(
    project: Project, name: str, shape: type[T], stamp: Callable[[], str], compute: Callable[[], T]
) -> T:
    """`compute()`, run by one caller at a time and kept for as long as `stamp()` is the same.

    The file lies among the reports. If it can show items, `items/quotations.py` must know it.
    """
    file, adapter = project.reports / f"{name}.cache", TypeAdapter(shape)
    with project.lock(name):
        before = stamp()
        with suppress(FileNotFoundError, ValidationError):
            kept_for, _, content = file.read_text("utf-8").partition("\n")
            if kept_for == before:
                return adapter.validate_json(content)
        result = compute()
        if stamp() == before:  # Or it might quote an item that was deleted meanwhile.
            write_text(file, f"{before}\n{adapter.dump_json(result).decode()}")
        return result
