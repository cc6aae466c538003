"""An export of several tasks. The first has the plain columns, and each other NAME.COLUMN."""

from dataclasses import replace

from fewlabel_store.files.sources.tables import Table, with_cells

TASK_COLUMNS = (
    *("label", "source", "annotator", "confidence", "model_version"),
    *("blind", "audit_chance", "unasked"),
)


def further_tasks(table: Table) -> tuple[str, ...]:
    names = [name.removesuffix(".label") for name in table.columns if name.endswith(".label")]
    columns = set(table.columns)
    return tuple(name for name in names if {f"{name}.{c}" for c in TASK_COLUMNS[:-1]} <= columns)


def as_one_task(table: Table, task: str | None) -> Table:
    """As if the first task, or `task`, had been exported alone."""
    if not (tasks := further_tasks(table)):
        return table
    dropped = {f"{name}.{column}" for name in tasks for column in TASK_COLUMNS}
    dropped |= set(TASK_COLUMNS if task else ())
    names = {name: name for name in table.columns if name not in dropped}
    names |= {
        old: new for new in TASK_COLUMNS if task and (old := f"{task}.{new}") in table.columns
    }

    table = with_cells(table, lambda cells: {names[n]: c for n, c in cells.items() if n in names})
    return replace(table, columns=list(names.values()))
