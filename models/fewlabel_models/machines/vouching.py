"""Which of the machines' labels a head may learn from, and whether that head is the better one.

A tag is a question of its own with two answers, so classes and tags share all of this.
"""

from dataclasses import replace

import numpy as np

from fewlabel_models.geometry.pool import Pool
from fewlabel_models.heads.evidence import Evidence, Vouched, labeled_among
from fewlabel_models.heads.learner import Head, Learned, LearnSettings, Trust
from fewlabel_models.machines.reliability import Reliability, follows_the_items, normalised, weigh
from fewlabel_models.methods import Method

_PLAUSIBLE = 0.15  # A label stays as it was given if it is this much likelier than the margin.
_MARGIN = 0.4  # Over the number of answers. One that is within it of certain takes a label's place.
_DOUBT = 0.02  # The share of a head's belief that is spread over every answer.
_FOLDS = 4
_FOLDS_SAY, _PEOPLES_SAY = 0.65, 0.45  # Powers. They overlap, but a plain head is timid.


def learn_with_machines(
    method: Method, pool: Pool, evidence: Evidence, settings: LearnSettings, *, seed: int
) -> Learned | None:
    """With enough validation labels, the head without machines wins if it does better on them."""
    alone = method.learn(pool, evidence, settings, seed=seed)
    if not evidence.machines or not evidence.class_count:
        return alone
    vouched, trust = _Jury(pool, evidence).verdict(method, alone.head if alone else None)
    helped = None
    if any(each.used for each in trust.values()):
        helped = method.learn(pool, evidence, settings, seed=seed, vouched=vouched)
    if helped is None or (alone and _hits(alone, evidence) > _hits(helped, evidence)):
        helped = alone
        trust = {source: each.model_copy(update={"used": 0}) for source, each in trust.items()}
    return helped and replace(helped, summary=helped.summary.model_copy(update={"sources": trust}))


def sound_sources(pool: Pool, evidence: Evidence) -> set[str]:
    """Those whose labels have something to do with the items."""
    return {
        source
        for source, said in evidence.machines.items()
        if follows_the_items(pool.vectors[labeled_among(said)], said[labeled_among(said)])
    }


def _hits(learned: Learned, evidence: Evidence) -> int:
    found = learned.classify(evidence.validation_vectors)
    return evidence.can_validate and int(found.right(evidence.validation_labels).sum())


class _Jury:
    """Arrays lead with the question: labels are (questions, n), beliefs (questions, n, answers)."""

    def __init__(self, pool: Pool, evidence: Evidence) -> None:
        self.pool, self.evidence, self.tags = pool, evidence, evidence.labels.ndim == 2
        self.rows = np.flatnonzero(np.any([*map(labeled_among, evidence.machines.values())], 0))
        self.said = np.stack([self._asked(each) for each in evidence.machines.values()], axis=1)
        self.people, sound = self._asked(evidence.labels), sound_sources(pool, evidence)
        self.sound = [source in sound for source in evidence.machines]

    def verdict(self, method: Method, head: Head | None) -> tuple[Vouched, dict[str, Trust]]:
        """Judged by the head that people taught, then again with what the other labels add."""
        vectors = self.pool.vectors[self.rows]
        beliefs, usual = self._beliefs(head, vectors), self._beliefs(head, self.pool.sample)
        labels, found = self._weighed(beliefs, usual)
        accuracy = float(usual.max(axis=-1).mean())
        if (labels != self.evidence.labels).any():
            others = np.empty_like(beliefs)
            for held in (np.arange(len(vectors)) % _FOLDS == fold for fold in range(_FOLDS)):
                rest = np.setdiff1d(np.flatnonzero(labeled_among(labels)), self.rows[held])
                count, fitted = self.evidence.class_count, None
                if len(np.unique(labels[rest])) > 1:
                    fitted = method.plain(self.pool.vectors[rest], labels[rest], count)
                others[:, held] = self._beliefs(fitted, vectors[held], _DOUBT / 10)
            # A head agrees with labels that it did not see about as often as it is right, or less.
            agreed = (others.argmax(axis=-1)[:, None] == self.said)[self.said >= 0]
            accuracy = max(accuracy, agreed.mean())
            shares = usual.mean(axis=1, keepdims=True)
            both = (others / shares) ** _FOLDS_SAY * (beliefs / shares) ** _PEOPLES_SAY * shares
            both = normalised(both)
            labels, found = self._weighed(both, usual)
        trust = [self._trust(at, labels, each) for at, each in enumerate(zip(*found, strict=True))]
        return Vouched(labels, accuracy), dict(zip(self.evidence.machines, trust, strict=True))

    def _weighed(
        self, beliefs: np.ndarray, usual: np.ndarray
    ) -> tuple[np.ndarray, list[list[Reliability]]]:
        """The pool's labels, and the sources' reliabilities on each question."""
        kept, found = self.people.copy(), []
        margin = _MARGIN / (2 if self.tags else max(2, self.evidence.class_count))
        for own, said, belief, pool in zip(kept, self.said, beliefs, usual, strict=True):
            belief = np.where(own[:, None] < 0, belief, np.eye(belief.shape[1])[own])
            sources, likelihood = weigh(said, self.sound, belief, pool)
            found.append(sources)
            posterior = normalised(belief * likelihood)
            offered = np.zeros(posterior.shape, bool)
            for source, answers in zip(sources, said, strict=True):
                offered[answers >= 0, answers[answers >= 0]] |= bool(source.skill)
            allowed = (offered & (posterior > _PLAUSIBLE + margin)) | (posterior > 1 - margin)
            taken = (own < 0) & offered.any(axis=1) & allowed.any(axis=1)
            own[taken] = (posterior * allowed).argmax(axis=1)[taken]
        labels = self.evidence.labels.copy()
        labels[self.rows] = kept.T if self.tags else kept[0]
        return labels, found

    def _trust(self, at: int, labels: np.ndarray, found: tuple[Reliability, ...]) -> Trust:
        said = self.said[:, at]
        skilled = np.array([[each.skill > 0] for each in found])
        used = skilled & (said >= 0) & (self.people < 0) & (self._asked(labels) == said)
        precision = [
            float(each.truths[answer, answer]) if answer in own else None
            for each, own in zip(found, said, strict=True)
            for answer in ([1] if self.tags else range(len(each.truths)))
        ]
        return Trust(
            labels=(said >= 0).any(axis=0).sum(), used=used.any(axis=0).sum(), precision=precision
        )

    def _asked(self, labels: np.ndarray) -> np.ndarray:
        return np.atleast_2d(labels[self.rows].T)

    def _beliefs(self, head: Head | None, vectors: np.ndarray, doubt: float = _DOUBT) -> np.ndarray:
        count = self.evidence.class_count
        found = head.answers(vectors) if head else np.full((len(vectors), count + 1), 0.5)
        given = found[:, :count].T
        each = np.stack([1 - given, given], axis=-1) if self.tags else normalised(found)[None]
        return (1 - doubt) * each.astype(np.float64) + doubt / each.shape[-1]
