"""The labels that come with a batch of items. One never overwrites another unless asked to."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from fewlabel_models.answers import Answer
from fewlabel_store.items.imports import Importing
from fewlabel_store.labels import opinions
from fewlabel_store.labels.classes import ClassList
from fewlabel_store.labels.leases import AUDIT


class IncomingLabels:
    """Gathers `events` and `by_machines` to store. With `declared`, the user chose the split."""

    def __init__(self, classes: ClassList, importing: Importing | None, declared: bool) -> None:
        self.classes, self.importing, self.declared = classes, importing, declared
        self.import_id = importing.id if importing else None
        self.labeled_copies: dict[str, dict[str, Any]] = {}
        self.events: list[dict[str, Any]] = []
        self.by_machines: list[tuple[int, Answer]] = []
        self.labeled = self.replaced = self.held_out = 0
        self.respelled: dict[str, str] = {}

    def attach(self, item: dict[str, Any], answer: Answer, blind: bool) -> str | None:
        """Attach the answer unless the item has one. Returns a conflict to show, if any."""
        if answer.machine:
            self.classes.ensure(answer)
            self.by_machines.append((item["row"], answer))
            return None
        who, had = answer.annotator or opinions.IMPORTED, item["classes"]
        # Several people's opinions on an item that had none are all kept.
        second_opinion = answer.annotator is not None and who not in item.get("annotators", [who])
        if had is not None and (old := self._replaced(item, answer)):
            who, blind = old.annotator, old.selection == AUDIT
            self.replaced += 1
        elif had is not None and not second_opinion:
            if self.classes.find_all(answer) != had:
                kept = self.classes.answer(had)
                return f"Labeled {answer} here, but it keeps its earlier label {kept}."
            if not blind or item["declared"]:  # Else the sample's answer is stored, for its rank.
                return None
        ids, selection = self.classes.ensure(answer), AUDIT if blind else opinions.IMPORTED
        said: dict[str, Any] = {"classes": ids, "newest_class": self.classes.newest_for(answer)}
        said["import_id"] = self.import_id
        self.events.append(opinions.event(item["row"], "label", who, selection, **said))
        self.labeled += had is None
        self.held_out += had is None and not self.declared and item["split"] != "pool"
        item["classes"] = ids
        item.setdefault("annotators", []).append(who)
        twin = self.labeled_copies.setdefault(item["hash"], item)
        if twin["classes"] != ids:
            other = self.classes.answer(twin["classes"])
            return f"Labeled {answer}, but its copy {twin['id']!r} is labeled {other}."
        return None

    def _replaced(self, item: dict[str, Any], answer: Answer) -> sa.Row | None:
        """The imported label that this one corrects. What a person gave here since is kept."""
        replacing = self.importing and self.importing.replace and "annotators" not in item
        if not replacing or self.classes.find_all(answer) == item["classes"]:
            return None
        held = opinions.standing(self.classes.connection, self.classes.task, [item["row"]])[
            item["row"]
        ].values()
        from_files = all(
            e.import_id or opinions.IMPORTED in (e.selection, e.annotator) for e in held
        )
        return [*held][-1] if from_files else None

    def note_spellings(self, names: Sequence[str]) -> None:
        for given in names:
            if (name := self.classes.name(self.classes.find(given)) or given) != given:
                self.respelled[given] = name
