"""New items call for a refit, which renews the drift reference, but only once they have vectors.

Captured and pretrain-only items are no arrivals.
"""

from fewlabel_store.database.connections import facts, set_facts
from fewlabel_store.labels.tasks import ask_for_refit
from fewlabel_store.project import Project


def waiting(project: Project) -> range:
    """The rows among which there are items that no refit has been asked for."""
    found = project.facts()
    return range(found.admitted_row, found.arrived_row)


def admit(project: Project, rows: range) -> None:
    """Ask every task for a refit, now that `rows`, as `waiting` gave them, are embedded."""
    if rows:
        with project.database.write() as connection:
            if facts(connection).admitted_row < rows.stop:
                set_facts(connection, admitted_row=rows.stop)
                ask_for_refit(connection)
