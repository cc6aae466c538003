"""Finding stored items again by their content, as another tool or a test file shows it."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from fewlabel_models.modalities.inputs import Input
from fewlabel_store.database.connections import where_in
from fewlabel_store.database.schema import RESERVED, items
from fewlabel_store.files.formula_guard import unguard
from fewlabel_store.items.catalog import content_hash
from fewlabel_store.project import Project


class Recognized(NamedTuple):
    """`reserved` is also true if only a copy of the item is."""

    row: int
    id: str
    reserved: bool


def recognize(project: Project, content: Input, item_id: str | None) -> Recognized | None:
    """The item that holds `content`: among copies the one with `item_id`, else the first.

    An id alone proves nothing, since the other tool may have ids of its own. It does count for a
    text that is one of the columns that the item was joined from.
    """
    spellings = {content, unguard(content)} if isinstance(content, str) else set()
    hashes = {content_hash(each) for each in spellings or [content]}
    query = sa.select(*items.c["row", "id", "hash", "split", "text"]).order_by(items.c.row)
    with project.database.read() as connection:
        near = connection.execute(query.where(items.c.hash.in_(hashes) | (items.c.id == item_id)))
        found = [
            each
            for each in near
            if each.split != "pretrain"
            and (each.hash in hashes or any(_is_part(text, each.text) for text in spellings))
        ]
    if not found:
        return None
    best = next((each for each in found if each.id == item_id), found[0])
    return Recognized(best.row, best.id, any(each.split in RESERVED for each in found))


def _is_part(part: str, whole: str | None) -> bool:
    def lines(text: str) -> str:
        return "\n".join(["", *(line.strip() for line in text.strip().splitlines()), ""])

    return whole is not None and lines(part) in lines(whole)


def count_fitted_copies(project: Project, inputs: Sequence[Input]) -> int:
    """How many of `inputs` have an exact copy among the items that models are fitted on."""
    hashes = [content_hash(each) for each in inputs]
    with project.database.read() as connection:
        found = where_in(connection, sa.select(*items.c["hash", "split"]), items.c.hash, hashes)
    fitted = {each.hash for each in found if each.split not in RESERVED}
    return sum(digest in fitted for digest in hashes)
