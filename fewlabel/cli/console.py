"""Results on stdout; progress, notes and errors on stderr."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from fewlabel_models.progress import REPORT_VARIABLE, Progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LOG_SECONDS = 15


def _plain(text: str) -> str:
    """Users' text must not steer the terminal."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


def say(message: str) -> None:
    if REPORT_VARIABLE in os.environ:
        return _report(None, None, message)
    print(_plain(message), file=sys.stderr, flush=True)


def _report(stage: str | None, share: float | None, *notes: str) -> None:
    print(json.dumps({"stage": stage, "share": share, "notes": notes}), file=sys.stderr, flush=True)


def show(result: dict[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(result) if as_json else _plain(text), flush=True)


def fail(code: str, message: str) -> NoReturn:
    say(f"Error: {message}")
    if "--json" in sys.argv:
        print(json.dumps({"error": {"code": code, "message": message}}))
    sys.exit(1)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


class ConsoleProgress(Progress):
    """A bar with the time left on a terminal; an occasional line in a log."""

    def note(self, message: str) -> None:
        say(message)

    @contextmanager
    def stage(self, title: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
        draw = _bar if sys.stderr.isatty() else _log_lines
        draw = _reports if REPORT_VARIABLE in os.environ else draw
        with draw(title, total) as advance:
            yield advance


@contextmanager
def _bar(title: str, total: float | None) -> Iterator[Callable[[float], None]]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
    ) as bars:
        task = bars.add_task(title, total=total)
        yield lambda amount: bars.advance(task, amount)
        bars.update(task, total=1, completed=1)


@contextmanager
def _log_lines(title: str, total: float | None) -> Iterator[Callable[[float], None]]:
    started = logged = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, logged
        done += amount
        if done and (now := time.monotonic()) - logged > _LOG_SECONDS:
            logged = now
            if total:
                left = (now - started) * max(0, total - done) / done
                say(f"{title}: {done / total:.0%}, about {left:.0f} s left")
            else:
                say(f"{title}: {done:.0f}")

    say(f"{title}...")
    yield advance


@contextmanager
def _reports(title: str, total: float | None) -> Iterator[Callable[[float], None]]:
    done, told = 0.0, 0.0

    def advance(amount: float) -> None:
        nonlocal done, told
        done += amount
        if total and done - told >= total / 100:
            told = done
            _report(title, min(1, done / total))

    _report(title, None)
    yield advance
