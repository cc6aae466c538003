"""Erasing items: content, metadata, label history and vectors."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from fewlabel_models.chunks import batches
from fewlabel_store.database import MAX_PARAMETERS, ask_for_refit, where_in
from fewlabel_store.index import VectorIndex
from fewlabel_store.items import rows_by_id
from fewlabel_store.project import PRETRAINING_FILE, Project
from fewlabel_store.reviews import keep_counts
from fewlabel_store.schema import items, labels, leases
from fewlabel_store.vectors import VectorFile

_UNFINISHED = "erasing"


def delete_items(project: Project, ids: Sequence[str]) -> int:
    with project.database.write() as connection:
        rows = sorted(set(rows_by_id(connection, ids, pretrain_too=True)))
        hashes = sa.select(items.c.hash)
        orphans = set(where_in(connection, hashes, items.c.row, rows))
        keep_counts(connection, rows)
        for batch in batches(rows, MAX_PARAMETERS):
            for column in (items.c.row, labels.c.item_row, leases.c.item_row):
                connection.execute(sa.delete(column.table).where(column.in_(batch)))
        orphans -= set(where_in(connection, hashes, items.c.hash, [h for (h,) in orphans]))
        ask_for_refit(connection)
    for (content_hash,) in orphans:
        project.image_file(content_hash).unlink(missing_ok=True)
    for vectors in VectorFile.all_in(project):
        vectors.erase(np.array(rows, np.int64))
        VectorIndex(vectors).erase_absent()
    # These quote items. `fewlabel report` makes another report.
    for path in [*project.reports.glob("*"), *project.encoders.glob(f"*/{PRETRAINING_FILE}")]:
        path.unlink(missing_ok=True)
    (project.folder / _UNFINISHED).touch()
    finish_erasing(project)
    return len(rows)


def finish_erasing(project: Project) -> None:
    """Clear the database's log of deleted content, if that is still to do and now possible."""
    marker = project.folder / _UNFINISHED
    if marker.exists():
        marker.unlink(missing_ok=True)
        if not project.database.forget_deleted():
            marker.touch()
