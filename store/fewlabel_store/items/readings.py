"""Which of a file's columns go to which task. The file is read once for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fewlabel_models.answers import TaskKind, task_key
from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.sources import open_source
from fewlabel_store.files.sources.records import ReadOptions, Source
from fewlabel_store.labels import classes, tasks
from fewlabel_store.project import Project


@dataclass(frozen=True)
class Reading:
    """`task` is None for the first. It `restores` an exported audit of items just added."""

    task: str | None
    source: Source
    restores: bool = False

    def make_task(self, project: Project) -> tasks.Task:
        task = project.task() if self.task is None else tasks.find(project, self.task)
        task = task or tasks.add(project, str(self.task), "class")
        if self.source.tags is not None:
            task.set_kind("tags")
        if self.source.classes is not None:
            classes.introduce(task, self.source.classes())
        return task


def settled_kinds(project: Project) -> dict[str | None, TaskKind]:
    """By `task_key`, and the first task's under None too. An unused one may still take tags."""
    kinds: dict[str | None, TaskKind] = {}
    for task in tasks.every(project):
        with task.read() as connection:
            own = task.facts(connection)
            if own.kind == "tags" or not task.is_unused(connection):
                kinds |= dict.fromkeys([task_key(own.name), *[None] * task.is_first], own.kind)
    return kinds


def readings_of(
    path: Path,
    options: ReadOptions,
    task: str | None,
    label_columns: Sequence[str],
    kinds: Mapping[str | None, TaskKind],
) -> list[Reading]:
    """Every reading is checked here, before anything is stored."""

    def reading(name: str | None, *, restores: bool = False, **changes: object) -> Reading:
        changes["task_kind"] = kinds.get(name and task_key(name))
        return Reading(name, open_source(path, options.model_copy(update=changes)), restores)

    columns = list({task_key(name): name for name in label_columns}.values())
    if len(columns) > 1:
        if task or options.tag_columns:
            raise InvalidInput(
                "Each --label-column goes to a task of its own name. Leave out --task and "
                "--tag-column, or add one column at a time."
            )
        return [
            reading(name, label_column=name, other_labels=tuple(set(columns) - {name}))
            for name in columns
        ]
    first = reading(task, label_column=columns[0] if columns else options.label_column)
    further = first.source.exported_tasks if options.labels else ()
    return [
        first,
        *(
            reading(name, restores=task_key(name) not in kinds, exported_task=name)
            for name in further
        ),
    ]
