"""`fewlabel add`: a file or folder into a project, with every row accounted for."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from fewlabel_models.answers import TaskKind
from fewlabel_models.errors import InvalidInput
from fewlabel_models.progress import SILENT, Progress
from fewlabel_store.database.connections import set_facts
from fewlabel_store.database.schema import RESERVED, Split
from fewlabel_store.files.sinks import write_rows
from fewlabel_store.files.sources.records import ReadOptions, Record, Rejected, Source
from fewlabel_store.items import imports
from fewlabel_store.items.catalog import rows_in
from fewlabel_store.items.intake import add_records
from fewlabel_store.items.readings import Reading, readings_of, settled_kinds
from fewlabel_store.labels.tasks import Task
from fewlabel_store.project import STORE_FILE, Project

_BATCH_ROWS = 2000
_MOST_BATCH_ROWS = 20_000
_BATCH_BYTES = 64 << 20
_SHOWN = 5
_SURE_TO_RESERVE = 100


@dataclass
class ImportReport:
    """`read` = `added` + `duplicates` + `rejected`. `details` names a file of the problems."""

    id: int = 0
    read: int = 0
    added: int = 0
    duplicates: int = 0
    rejected: int = 0
    labeled: int = 0
    machine_labeled: int = 0
    replaced: int = 0
    conflicts: int = 0
    skipped: int = 0
    details: str | None = None
    notes: list[str] = field(default_factory=list)


def add_path(
    folder: Path,
    path: Path,
    options: ReadOptions,
    *,
    split: Split | None = None,
    task: str | None = None,
    label_columns: Sequence[str] = (),
    replace: bool = False,
    progress: Progress = SILENT,
) -> ImportReport:
    """Import `path` into the project in `folder`, which is created once the file proves usable.

    Its labels go to `task`. Each of several `label_columns` goes to a task of that name instead.
    """
    readings = readings_for(folder, path, options, task, label_columns, split)
    with closing(Project(folder, create=True)) as project:
        made = [each.make_task(project) for each in readings]
        importing = imports.begin(project, path.resolve().name, readings[0].source.roles, replace)
        reports = []
        for reading, target in zip(readings, made, strict=True):
            where = _Target(target, split, reading.restores, importing)
            reports.append(_add(project, reading.source, path, where, progress))
            # To the next reading, the items are known and no repeats.
            importing = imports.Importing(importing.id, project.facts().next_row, replace)
        first, *later = reports
        first.id = importing.id
        for report, each in zip(later, made[1:], strict=True):
            first.labeled += report.labeled
            first.machine_labeled += report.machine_labeled
            first.replaced += report.replaced
            first.conflicts += report.conflicts
            first.notes += [f"{each.name}: {n}" for n in report.notes if n not in first.notes]
            first.details = first.details or report.details
        if len(readings) > 1 or task:
            first.notes.append(f"Tasks: {', '.join(each.name for each in made)}.")
    return first


def readings_for(
    folder: Path,
    path: Path,
    options: ReadOptions,
    task: str | None,
    label_columns: Sequence[str],
    split: Split | None = None,
) -> list[Reading]:
    """How the project in `folder`, if there is one, reads `path`."""
    known: dict[str, Any] = {"exclude": (folder,)}
    kinds: dict[str | None, TaskKind] = {}
    if (folder / STORE_FILE).exists():
        with closing(Project(folder)) as project:
            facts, kinds = project.facts(), settled_kinds(project)
        known |= {"kind": facts.kind, "vector_columns": tuple(facts.vector_columns or ())}
    if options.machine and split:
        raise InvalidInput("Only people's labels can measure a model. Leave out --machine.")
    if split == "pretrain":
        known["labels"] = False
    elif split:
        known["blank_is_none"] = True
    return readings_of(path, options.model_copy(update=known), task, label_columns, kinds)


@dataclass(frozen=True)
class _Target:
    task: Task
    split: Split | None
    restore: bool
    importing: imports.Importing


def _add(
    project: Project, source: Source, path: Path, target: _Target, progress: Progress
) -> ImportReport:
    report = ImportReport(notes=list(source.notes))

    problems = _import(project, source, target, report, progress)
    if first := next(problems, None):
        details = (
            target.task.folder(project.folder / "imports")
            / f"{time.strftime('%Y%m%d-%H%M%S')}-{path.stem}.csv"
        )
        columns: dict[str, type] = {"where": str, "outcome": str, "reason": str}
        write_rows(details, _shown(chain([first], problems), report), columns)
        report.details = str(details)
    if not report.added + report.duplicates:
        raise InvalidInput(" ".join([f"{path} has no usable item.", *report.notes]))
    if source.vector_columns and not project.facts().vector_columns:
        with project.database.write() as connection:
            set_facts(connection, vector_columns=list(source.vector_columns))
    return report


def _import(
    project: Project, source: Source, target: _Target, report: ImportReport, progress: Progress
) -> Iterator[dict[str, str]]:
    """Does the import as it is iterated, yielding what the user should look at."""
    respelled: dict[str, str] = {}
    recalled, held_out, split = 0, 0, target.split
    with progress.stage("Adding items", source.total) as advance:
        for batch in _batches(project, source):
            records = [each for each in batch if isinstance(each, Record)]
            result = add_records(
                project,
                source.kind,
                records,
                split=split,
                task=target.task,
                restore=target.restore,
                importing=target.importing,
            )
            outcomes = iter(result.outcomes)
            respelled |= result.respelled
            recalled += result.recalled
            held_out += result.held_out
            report.read += len(batch)
            report.labeled += result.labeled
            report.replaced += result.replaced
            report.machine_labeled += result.machine_labeled
            for each in batch:
                if isinstance(each, Rejected):
                    status, note = "rejected", each.reason
                else:
                    outcome = next(outcomes)
                    status, note = outcome.status, outcome.note or each.note or ""
                report.added += status == "added"
                report.duplicates += status == "duplicate"
                report.rejected += status == "rejected"
                if note:
                    report.conflicts += status != "rejected"
                    kind = "rejected" if status == "rejected" else "conflict"
                    yield {"where": each.where, "outcome": kind, "reason": note}
            advance(len(batch))
    report.skipped = len(source.skipped)
    for skipped in source.skipped:
        yield {"where": skipped, "outcome": "skipped", "reason": "Of another kind, or hidden."}
    for spelling, name in respelled.items():
        report.notes.append(f"The label {spelling!r} is counted as the class {name!r}.")
    if held_out:
        report.notes.append(
            f"{held_out} of the labels are on items that were reserved for measuring accuracy. "
            "They are stored, but no model is trained on them."
        )
    if (
        report.added - report.labeled >= _SURE_TO_RESERVE
        and not split
        and not len(rows_in(project, RESERVED))
    ):
        report.notes.append(
            "Nothing was reserved for measuring accuracy, because the items fall into too few "
            "groups or copies. Add a labeled sample with --split validation."
        )
    if recalled:
        report.notes.append(
            f"{recalled} items moved from the pool to the {split} set. "
            "Run `fewlabel train`, so that the encoder is made without them."
        )


def _shown(problems: Iterator[dict[str, str]], report: ImportReport) -> Iterator[dict[str, str]]:
    for count, problem in enumerate(problems):
        if count < _SHOWN:
            report.notes.append("{where}: {outcome}. {reason}".format(**problem))
        yield problem


def _batches(project: Project, source: Source) -> Iterator[list[Record | Rejected]]:
    """They grow with the store, whose indexes cost more to touch, but never hold it for long."""
    batch: list[Record | Rejected] = []
    size, rows = 0, _BATCH_ROWS
    for each in source:
        batch.append(each)
        size += len(each.input) if isinstance(each, Record) else 0
        if len(batch) >= rows or size >= _BATCH_BYTES:
            yield batch
            project.database.prepare_for_import(stored := project.facts().next_row)
            batch, size, rows = [], 0, min(max(_BATCH_ROWS, stored // 4), _MOST_BATCH_ROWS)
    if batch:
        yield batch
