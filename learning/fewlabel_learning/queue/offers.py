"""Deciding what each annotator labels next, and leasing it to them."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fewlabel_learning.queue.audit_interest import audit_interest
from fewlabel_learning.versions.served import Model
from fewlabel_models.acquisition import Situation, select
from fewlabel_models.chunks import chunks_of
from fewlabel_models.heads.evidence import labeled_among
from fewlabel_models.heads.learner import Head
from fewlabel_models.replies import Purpose, QueueState
from fewlabel_store.items import catalog
from fewlabel_store.items.catalog import Item
from fewlabel_store.labels import audit, leases
from fewlabel_store.labels.history import skipped_by
from fewlabel_store.labels.snapshot import snapshot

_MIX: dict[Purpose, float] = {"audit": 0.2, "review": 0.05, "train": 0.75}
# The first labels buy the most accuracy, so the mix spends them all on training.
_TRAIN_FIRST, _TRAIN_FIRST_PER_CLASS = 80, 8
_SUGGESTIONS, _TAGS_SUGGESTED = 5, 10
_TRIED_AT_ONCE = 256


@dataclass(frozen=True)
class Offer:
    """`suggestions` are classes, and `none` is the probability that no class fits.

    `labels` are the tags that the model would give.
    """

    item: Item
    purpose: Purpose
    reason: str
    suggestions: list[tuple[str, float]] = field(default_factory=list)
    none: float | None = None
    labels: list[str] | None = None


@dataclass(frozen=True)
class Batch:
    """With no offers, `state` tells "others hold the rest" from "nothing is left for you"."""

    offers: list[Offer]
    state: QueueState


def next_to_label(
    model: Model,
    count: int,
    annotator: str,
    *,
    strategy: str = "herding",
    purpose: Purpose | None = None,
    lease_seconds: float = 600,
) -> Batch:
    with model.project.lock("queue"):
        picker = _Picker(model, annotator, strategy)
        picks = picker.mixed(count) if purpose is None else picker.pick(purpose, count)
        selections = {row: strategy if why == "train" else why for row, why, _ in picks}
        interest = picker.interest if leases.AUDIT in selections.values() else audit.EVEN
        granted = leases.grant(model.task, selections, annotator, lease_seconds, interest)
    found = catalog.describe(model.task, list(granted))
    offers = [picker.offer(found[row], why, reason) for row, why, reason in picks if row in found]
    if offers:
        return Batch(offers, "ready")
    later = picks or picker.blocked or (purpose != "audit" and picker.embeds_another())
    return Batch([], "all_leased" if later else "finished")


def worth_teaching(model: Model, count: int, source: str, asked: Collection[int]) -> list[int]:
    """The rows to ask a machine about next. They are in the pool, and none is among `asked`."""
    picker = _Picker(model, source, "herding")
    if said := picker.known.machines.get(source):
        own, people = picker.working.labels(said), labeled_among(picker.labels)
        picker.labels[~people] = own[~people]
    picker.taken |= np.isin(picker.working.rows, list(asked))
    return picker.working.rows[list(picker.select(count, picker.open))].tolist()


class _Picker:
    def __init__(self, model: Model, annotator: str, strategy: str) -> None:
        self.model, self.strategy = model, strategy
        task, settings = model.task, model.provenance.origin.settings
        # Leases first: an item labeled between the two reads then shows in at least one.
        with task.read() as connection:
            self.leased = set(leases.leased_rows(connection, task))
            self.skipped = skipped = set(skipped_by(connection, task, annotator))
        self.known = known = snapshot(task)
        unseen = known.sample[~model.workspace.embedded.file.has(known.sample)]
        self.unembedded = np.setdiff1d(unseen, [*skipped, *known.training.rows])
        self.working = model.workspace.working_sets.get(known, transductive=settings.transductive)
        self.labels = self.working.labels(known.training)
        rows = self.working.rows
        closed = [*skipped, *known.reserved, *known.training.rows]
        self.open = ~np.isin(rows, closed)
        self.taken = np.isin(rows, list(self.leased))
        self.head = self._head_for_todays_classes()
        self.seed = settings.seed * 1_000_003 + len(known.training) + int(self.taken.sum())
        self.blocked = False  # Something that would have been offered is leased.

    @cached_property
    def interest(self) -> audit.Interest:
        return audit_interest(self.model)

    @cached_property
    def audits(self) -> list[int]:
        interest, task = self.interest, self.model.task
        with task.read() as connection:
            order = audit.order(connection, task, interest)
        return [row for row in order if row not in self.skipped]

    def embeds_another(self) -> bool:
        """Whether an item that was waiting for its vector has one now. Some never will."""
        for row in self.unembedded.astype(np.int64):
            with suppress(FileNotFoundError):  # Its image is lost.
                if self.model.workspace.embedded.fill(np.array([row])).all():
                    return True
        return False

    def mixed(self, count: int) -> list[tuple[int, Purpose, str]]:
        wanted = dict.fromkeys(_MIX, 0)
        first = max(_TRAIN_FIRST, _TRAIN_FIRST_PER_CLASS * len(self.known.classes))
        if len(self.known.training) >= first:
            drawn = np.random.default_rng().multinomial(count, list(_MIX.values()))
            wanted = dict(zip(_MIX, drawn.tolist(), strict=True))
        checks = self.pick("audit", wanted["audit"]) + self.pick("review", wanted["review"])
        picks = self.pick("train", count - len(checks)) + checks
        return picks + self.pick("audit", count - len(picks))

    def pick(self, purpose: Purpose, count: int) -> list[tuple[int, Purpose, str]]:
        if not count:
            return []
        if purpose == "audit":
            self.blocked |= not self.leased.isdisjoint(self.audits)
            rows = [row for row in self.audits if row not in self.leased][:count]
            self.leased.update(rows)
            return [(row, purpose, "A random sample, to measure the model") for row in rows]
        chosen = self._to_review(count) if purpose == "review" else self._to_train_on(count)
        self.taken[list(chosen)] = True
        return [(int(self.working.rows[at]), purpose, reason) for at, reason in chosen.items()]

    def offer(self, item: Item, purpose: Purpose, reason: str) -> Offer:
        """An audit is blind, so it gets no suggestion."""
        if self.head is None or purpose == "audit":
            return Offer(item, purpose, reason)
        vector = self.model.workspace.embedded.file.read(np.array([item.row]))
        found = self.head.classify(vector, np.ones(len(self.known.classes)))
        *classes, none = found.probabilities[0].tolist()
        best = sorted(zip(self.known.classes, classes, strict=True), key=lambda each: -each[1])
        if not isinstance(tags := found.labels(self.known.classes)[0], list):
            return Offer(item, purpose, reason, best[:_SUGGESTIONS], none)
        shown = [each for at, each in enumerate(best) if at < _TAGS_SUGGESTED or each[0] in tags]
        return Offer(item, purpose, reason, shown, none, tags)

    def _to_train_on(self, count: int) -> dict[int, str]:
        """Captured traffic and contested machine labels are too few to win picks by their bulk."""
        self.blocked |= bool((self.open & self.taken).any())
        picks: dict[int, str] = {}
        for why, among in (
            ("Captured from traffic", np.isin(self.working.rows, self.known.captured)),
            ("The model disagrees with a machine's label", self._contested()),
        ):
            found = self.select((count - len(picks) + self.seed % 2) // 2, self.open & among)
            picks |= {at: f"{why}. {reason}" for at, reason in found.items()}
            self.taken[list(found)] = True
        return picks | self.select(count - len(picks), self.open)

    def _contested(self) -> np.ndarray:
        contested = np.zeros(len(self.labels), bool)
        for said in map(self.working.labels, self.known.machines.values()):
            if self.head and len(at := np.flatnonzero(labeled_among(said))):
                thresholds = np.ones(len(self.known.classes))
                found = self.head.classify(self.working.pool.vectors[at], thresholds)
                contested[at] |= ~found.right(said[at])
        return contested

    def select(self, count: int, among: np.ndarray) -> dict[int, str]:
        if not count or not (available := among & ~self.taken).any():
            return {}
        situation = Situation(
            pool=self.working.pool,
            labels=self.labels,
            head=self.head,
            class_count=len(self.known.classes),
            available=available,
            pending=self.taken,
        )
        picks = select(self.strategy, situation, count, seed=self.seed)
        return {pick.index: pick.reason for pick in picks}

    def _to_review(self, count: int) -> dict[int, str]:
        if self.model.bundle.head is None:
            return {}
        # Items are tried in a random order, a few at a time, and leased ones last.
        order = np.random.default_rng(self.seed).permutation(np.flatnonzero(self.open))
        chosen: list[int] = []
        for tried in chunks_of(order[np.argsort(self.taken[order], kind="stable")], _TRIED_AT_ONCE):
            accepted = tried[self.model.bundle.classify(self.working.pool.vectors[tried]).accepted]
            self.blocked |= bool(self.taken[accepted].any())
            chosen += accepted[~self.taken[accepted]].tolist()
            if len(chosen) >= count:
                break
        return dict.fromkeys(chosen[:count], "A random pseudo-label, to check")

    def _head_for_todays_classes(self) -> Head | None:
        """The served head with a column for each class of today, which it may lag behind."""
        bundle = self.model.bundle
        if bundle.head is None:
            return None
        names = self.model.column_names()
        column = {name: at for at, name in enumerate(names)}
        at = np.array([column.get(name, -1) for name in self.known.classes], np.int64)
        head = bundle.head.with_columns(at) if (at >= 0).any() else None
        return head if head and head.tells_apart(self.known.classes) else None
