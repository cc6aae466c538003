"""The files that fewlabel writes beside the store and that can show items.

They are known by name. Whatever else lies among the reports is the user's.
"""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from fewlabel_models.atomic import sweep
from fewlabel_store.labels.tasks import with_folders
from fewlabel_store.project import PRETRAINING_FILE, Project

_REPORT = re.compile(r"v\d+\.(html|json)|overview\.cache")
_PRETRAINING = re.compile(r"encoder-\w+\.json")


def remove_quotations(project: Project, rows: Collection[int]) -> None:
    """Remove those that can show an item at `rows`. `fewlabel report` makes another report."""
    for task in with_folders(project, project.reports):
        sweep(task.folder(project.reports))
    files = [
        path
        for task in with_folders(project, project.reports)
        for path in task.folder(project.reports).glob("*")
    ]
    doomed = [path for path in files if _REPORT.fullmatch(path.name) and _report_shows(path, rows)]
    results = [path for path in files if _PRETRAINING.fullmatch(path.name)]
    results += project.encoders.glob(f"*/{PRETRAINING_FILE}")
    doomed += [path for path in results if _views_show(_figures(path) or _UNREADABLE, rows)]
    doomed += project.transfers.glob("*/download/*")
    for path in filter(Path.is_file, doomed):
        path.unlink(missing_ok=True)


_UNREADABLE = {"contact_sheet": "may show anything"}


def _report_shows(path: Path, rows: Collection[int]) -> bool:
    """A page shows what the figures beside it hold. Without them, it may show anything."""
    figures = _figures(path.with_suffix(".json") if path.suffix == ".html" else path)
    if figures is None:
        return path.suffix != ".json"
    changes = (figures.get("comparison") or {}).get("examples", [])
    quoted = any(each["row"] in rows for each in figures.get("likely_mistakes", []) + changes)
    return quoted or _views_show(figures.get("pretraining") or {}, rows)


def _views_show(result: dict[str, Any], rows: Collection[int]) -> bool:
    """Sample views are of items that were there when the encoder was trained."""
    last = result.get("last_row")
    return bool(result.get("contact_sheet")) and (last is None or any(row <= last for row in rows))


def _figures(path: Path) -> dict[str, Any] | None:
    try:
        text = path.read_text("utf-8")
        found = json.loads(text.partition("\n")[2] if path.suffix == ".cache" else text)
    except (OSError, ValueError):
        return None
    return found if isinstance(found, dict) else None
