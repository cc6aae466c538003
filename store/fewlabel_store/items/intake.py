"""Adding items. Each batch is one transaction, so an interrupted import resumes when rerun."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import sqlalchemy as sa

from fewlabel_models.chunks import batches
from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import Kind
from fewlabel_store.database.connections import (
    MAX_PARAMETERS,
    facts,
    insert_many,
    is_postgres,
    set_facts,
    where_in,
)
from fewlabel_store.database.schema import RESERVED, Split, answers, items, items_own, repeats
from fewlabel_store.files.sources.records import Placement, Record
from fewlabel_store.items import metadata, reserve
from fewlabel_store.items.catalog import content_hash
from fewlabel_store.items.image_drafts import drafted
from fewlabel_store.items.imports import Importing
from fewlabel_store.items.incoming_labels import IncomingLabels
from fewlabel_store.labels import audit, machines, opinions
from fewlabel_store.labels.classes import ClassList, UnknownClass, tidy
from fewlabel_store.labels.tasks import Task, ask_for_refit
from fewlabel_store.project import Project

MAX_ID_LENGTH = 1000
_POSTGRES_KEY_BYTES = 2600  # The most that surely fits an index entry.


@dataclass
class Outcome:
    """What became of one record. `note` gives a rejection's reason, or a conflict."""

    status: Literal["added", "duplicate", "rejected"]
    id: str | None = None
    row: int = -1
    note: str | None = None


@dataclass
class Added:
    outcomes: list[Outcome] = field(default_factory=list)
    labeled: int = 0
    machine_labeled: int = 0
    replaced: int = 0
    updated: int = 0  # Items whose metadata changed.
    held_out: int = 0  # Labels that landed on items in the reserve.
    recalled: int = 0
    respelled: dict[str, str] = field(default_factory=dict)


def add_records(
    project: Project,
    kind: Kind,
    records: Sequence[Record],
    *,
    split: Split | None = None,
    captured: bool = False,
    all_or_none: bool = False,
    task: Task | None = None,
    restore: bool = False,
    importing: Importing | None = None,
) -> Added:
    """Store `records`, whose answers are for `task` or the first.

    With no `split`, the reserve takes its share of the unlabeled ones that bring no placement.
    A label never overwrites another. With `all_or_none`, one rejection raises and stores nothing.
    With `restore`, a placement sets up the task's audit for items that are stored already.
    Unless they come from a file, which `importing` is about, they update stored items' metadata.
    """
    hashes = [content_hash(record.input) for record in records]
    images = {
        h: r.input for h, r in zip(hashes, records, strict=True) if isinstance(r.input, bytes)
    }
    asked = task or project.task()
    with drafted(project, images) as keep_images, asked.write() as connection:
        batch = _Batch(connection, asked, kind, split, captured, importing)
        batch.strict = all_or_none
        batch.look_up(records, hashes)
        for record, digest in zip(records, hashes, strict=True):
            try:
                outcome = batch.add(record, digest, restore)
            except InvalidInput as error:
                if all_or_none:
                    raise InvalidInput(f"{record.where}: {error} Nothing was added.") from None
                outcome = Outcome("rejected", record.id, note=str(error))
            batch.result.outcomes.append(outcome)
        keep_images(batch.images)
        batch.store()
    return batch.result


class _Batch:
    def __init__(
        self,
        connection: sa.Connection,
        task: Task,
        kind: Kind,
        split: Split | None,
        captured: bool,
        importing: Importing | None,
    ) -> None:
        self.connection, self.kind, self.split, self.captured = connection, kind, split, captured
        current = facts(connection)
        if current.kind not in (None, kind):
            raise InvalidInput(
                f"This project holds {current.kind}s, and these are {kind}s. "
                "Add them to another project with --project."
            )
        self.seed, self.cut = current.seed, current.reserve_cut
        self.next_row, self.width = current.next_row, current.vector_width
        self.recalled_before = current.recalled
        self.task, self.classes = task, ClassList(connection, task)
        self.importing, self.import_id = importing, importing.id if importing else None
        self.labels, self.result = IncomingLabels(self.classes, importing, bool(split)), Added()
        self.by_id: dict[str, dict[str, Any]] = {}
        self.by_hash: dict[str, dict[str, Any]] = {}
        self.by_group: dict[str, dict[str, Any]] = {}
        self.images: set[str] = set()
        self.new: list[dict[str, Any]] = []
        self.to_reserve: list[dict[str, Any]] = []
        self.reaches: dict[int, float] = {}
        self.restoring = self.strict = False
        self.repeats: list[dict[str, Any]] = []
        self.edits: list[tuple[int, metadata.Changes]] = []
        self.adopted: list[int] = []  # Captured before, and now the user's own: they never expire.

    def look_up(self, records: Sequence[Record], hashes: Sequence[str]) -> None:
        """Fetch the stored items that share an id, content or group with the batch."""
        names = ("row", "id", "hash", "group_key", "split", "draw", "declared", "captured")
        classes = items_own(answers.c.classes, self.task.id)
        query = sa.select(*items.c[*names], classes.label("classes"))
        ids = {_item_id(record, digest) for record, digest in zip(records, hashes, strict=True)}
        ids |= {_other_id(r, digest) for r, digest in zip(records, hashes, strict=True) if r.path}
        found = sorted(where_in(self.connection, query, items.c.id, ids), key=lambda e: e.id)
        groups = {record.group for record in records if record.group is not None}
        for column, wanted in ((items.c.hash, set(hashes)), (items.c.group_key, groups)):
            firsts = sa.select(sa.func.min(items.c.row)).group_by(column, classes)
            rows = [row for (row,) in where_in(self.connection, firsts, column, wanted)]
            found += where_in(self.connection, query.order_by(items.c.row), items.c.row, rows)
        for each in found:
            if each.id not in self.by_id:
                self._remember(each._asdict())

    def _remember(self, item: dict[str, Any]) -> None:
        self.by_id[item["id"]] = item
        if item["split"] == "pretrain":
            return
        self.by_hash.setdefault(item["hash"], item)
        if item["classes"] is not None:
            self.labels.labeled_copies.setdefault(item["hash"], item)
        if item["group_key"] is not None:
            self.by_group.setdefault(item["group_key"], item)

    def add(self, record: Record, digest: str, restore: bool) -> Outcome:
        answer = None if self.split == "pretrain" else record.answer
        labeled = answer is not None and not answer.machine
        names = [tidy(name) for name in answer.classes] if answer else []
        if not labeled and self.split in RESERVED:
            raise InvalidInput(f"It has no label, and --split {self.split} takes a labeled sample.")
        item_id = self._free_id(record, digest)
        if is_postgres(self.connection):
            _check_for_postgres(record, item_id)
        item = self.by_id.get(item_id)
        outcome = Outcome("added" if item is None else "duplicate", item_id)
        if item is None:
            item = self._create(record, item_id, digest, labeled or record.labeled_elsewhere)
        elif item["split"] == "pretrain" and self.split != "pretrain":
            raise InvalidInput("It was added with --pretrain-only. Give it another id to use it.")
        elif item["captured"] and not self.captured:
            self.adopted.append(item["row"])
        outcome.row = item["row"]
        if outcome.status == "duplicate":
            self._seen_again(item, record)
        if record.placement and not self.split and (restore or outcome.status == "added"):
            self._restore(item, record.placement)
        if self.split in RESERVED:
            self.to_reserve.append(item)
        conflicts = [self._misplaced(item, record)]
        if answer is not None:
            blind = self.split in RESERVED or item.get("blind", False)
            try:
                conflicts.append(self.labels.attach(item, answer, blind))
            except UnknownClass as error:
                if self.strict:
                    raise
                conflicts.append(f"{error} The item is there, without this label.")
            self.labels.note_spellings(names)
        outcome.note = " ".join(filter(None, conflicts)) or None
        return outcome

    def _seen_again(self, item: dict[str, Any], record: Record) -> None:
        importing = self.importing
        if importing and item["row"] >= importing.first_row:
            at = {"item_row": item["row"], "after_row": self.next_row - 1}
            self.repeats.append(at | {"cells": record.metadata | record.cells})
        elif record.metadata and not self.captured and (not importing or importing.replace):
            self.edits.append((item["row"], record.metadata))

    def _misplaced(self, item: dict[str, Any], record: Record) -> str | None:
        """Say so when the item cannot be where the import asked for it."""
        split, copy = item["split"], self.by_hash.get(item["hash"], item)
        if self.split in RESERVED and item["declared"] and split != self.split:
            return f"It was declared {split} data before, and stays so."
        if record.group not in (None, item["group_key"]):
            return "It was added before with another group or none, and keeps that."
        if self.split is None and copy["split"] != split:
            return (
                f"Its group puts it in the {split} set, but its copy {copy['id']!r} is in the "
                f"{copy['split']} set. Copies of reserved items are left out of fitting."
            )
        return None

    def _free_id(self, record: Record, digest: str) -> str:
        item_id = _item_id(record, digest)
        if len(item_id) > MAX_ID_LENGTH:
            raise InvalidInput(f"Its id has {len(item_id)} characters; at most {MAX_ID_LENGTH}.")
        if item_id not in self.by_id or self.by_id[item_id]["hash"] == digest:
            return item_id
        if item_id == record.path:
            return _other_id(record, digest)
        raise InvalidInput(
            f"The id {item_id!r} already belongs to other content. Give this one another id."
        )

    def _create(self, record: Record, item_id: str, digest: str, labeled: bool) -> dict[str, Any]:
        vector = None
        if isinstance(record.input, np.ndarray):
            self.width = self.width or len(record.input)
            if len(record.input) != self.width:
                raise InvalidInput(
                    f"It has {len(record.input)} numbers; the project's vectors have {self.width}."
                )
            vector = record.input.astype("<f4").tobytes()
        draw, half = reserve.draw(self.seed, record.group or digest)
        split, declared = self.split or "pool", self.split in RESERVED
        twin = self.by_group.get(record.group or "") or self.by_hash.get(digest)
        placed = None if self.split else record.placement
        if twin is not None and self.split != "pretrain":
            split, draw, declared = twin["split"], twin["draw"], twin["declared"]
        elif placed is not None:
            split, draw, declared = self._place(placed, draw)
        elif self.split is None and not labeled and not self.captured and draw < self.cut:
            split = half
        item = {
            "row": self.next_row,
            "id": item_id,
            "hash": digest,
            "group_key": record.group,
            "split": split,
            "draw": draw,
            "declared": declared,
            "captured": self.captured,
            "path": record.path,
            "text": record.input if isinstance(record.input, str) else None,
            "vector": vector,
            "metadata": record.metadata or None,
            "import_id": self.import_id,
            "cells": record.cells or None,
        }
        self.next_row += 1
        if isinstance(record.input, bytes) and digest not in self.by_hash:
            self.images.add(digest)
        self.new.append(item)
        self._remember(item | {"classes": None})
        return self.by_id[item_id]

    def _restore(self, item: dict[str, Any], placed: Placement) -> None:
        if placed.split == item["split"] != "pool":
            self.restoring, item["blind"] = True, placed.blind
            if placed.audit_chance is not None:
                self.reaches[item["row"]] = placed.audit_chance * (placed.reserve_share or 1)

    def _place(self, placed: Placement, draw: float) -> tuple[Split, float, bool]:
        """An exported item's split and draw, and whether it was declared."""
        if placed.split == "pool" or placed.draw is None:
            return placed.split, draw, placed.split != "pool"
        # A project with no reserve of its own takes over the export's cut.
        if (share := placed.reserve_share or 1) < self.cut and not self.connection.scalar(
            sa.select(sa.exists().where(reserve.DRAWN))
        ):
            set_facts(self.connection, reserve_cut=share)
            self.cut = share
        return placed.split if placed.draw < self.cut else "pool", placed.draw, False

    def store(self) -> None:
        if self.new:
            insert_many(self.connection, items, self.new)
            set_facts(
                self.connection, kind=self.kind, next_row=self.next_row, vector_width=self.width
            )
            if not self.captured and self.split != "pretrain":
                set_facts(self.connection, arrived_row=self.next_row)
        if self.repeats:
            self.connection.execute(sa.insert(repeats), self.repeats)
        self.result.updated = metadata.merge(self.connection, self.edits)
        for rows in batches(self.adopted, MAX_PARAMETERS):
            adopt = sa.update(items).where(items.c.row.in_(rows))
            self.connection.execute(adopt.values(captured=False))
            ask_for_refit(self.connection)
        if self.to_reserve:
            self._declare_split()
        labels, result = self.labels, self.result
        result.labeled, result.replaced = labels.labeled, labels.replaced
        result.held_out, result.respelled = labels.held_out, labels.respelled
        result.machine_labeled = machines.store(self.classes, labels.by_machines, self.import_id)
        audit.set_reach(self.connection, self.task.id, self.reaches)
        # An export's audit stands as it stood, and the item that it waits for may be yet to come.
        opinions.append(self.classes, labels.events, advance=not self.restoring)
        if self.to_reserve:
            audit.advance(self.connection, self.task.id)
        if any(item["split"] in RESERVED for item in self.new):
            reserve.trim(self.connection)

    def _declare_split(self) -> None:
        """Move the sample into its split, with every copy and group mate that is stored."""
        related: dict[int, str] = {}
        query = sa.select(*items.c["row", "split", "declared"])
        for key in ("hash", "group_key"):
            wanted = {item[key] for item in self.to_reserve} - {None}
            for row, split, declared in where_in(self.connection, query, items.c[key], wanted):
                if not declared and split != "pretrain":
                    related[row] = split
        first_new = self.new[0]["row"] if self.new else self.next_row
        recalled = sum(split == "pool" and row < first_new for row, split in related.items())
        for rows in batches(related, MAX_PARAMETERS):
            moved = sa.update(items).where(items.c.row.in_(rows))
            self.connection.execute(moved.values(split=self.split, declared=True))
        self.reaches |= {item["row"]: 1 for item in self.to_reserve if item["classes"] is not None}
        if recalled:
            self.result.recalled = recalled
            set_facts(self.connection, recalled=self.recalled_before + recalled)
            ask_for_refit(self.connection)
        elif self.split == "validation":
            ask_for_refit(self.connection, self.task.id)


def _check_for_postgres(record: Record, item_id: str) -> None:
    """Refuse one record, where PostgreSQL would refuse its batch or every later filter."""
    if any("\0" in name for name in record.metadata):
        raise InvalidInput("The name of one of its columns holds a NUL character. Remove it.")
    annotator = record.answer.annotator if record.answer else None
    keys = {"id": item_id, "group": record.group, "annotator": annotator}
    for name, key in keys.items():
        if key and (size := len(key.encode())) > _POSTGRES_KEY_BYTES:
            raise InvalidInput(
                f"Its {name} has {size} bytes; PostgreSQL indexes at most {_POSTGRES_KEY_BYTES}."
            )


def _item_id(record: Record, digest: str) -> str:
    return digest if record.id is None else record.id


def _other_id(record: Record, digest: str) -> str:
    """The id of an image whose path another folder's image has taken."""
    return f"{record.id}~{digest[:8]}"
