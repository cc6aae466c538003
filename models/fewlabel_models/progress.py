"""How long work reports on itself, without knowing who is listening."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

REPORT_VARIABLE = "FEWLABEL_REPORTS_PROGRESS"
"""When it is set, a command tells its notes and stages as lines of JSON, for the page."""


class Progress:
    """Says nothing. The command line's subclass draws bars on stderr."""

    @contextmanager
    def stage(self, title: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
        """Yield a function that advances the stage by some units of `total`."""
        yield lambda amount: None

    def note(self, message: str) -> None:
        """Tell the user about a decision or a warning."""


SILENT = Progress()
