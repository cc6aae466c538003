"""The promise on `accepted`, where most items fit no class, through the real queue and audit.

    python -m benchmarks.promise DATA --work WORK

Each draw wants a few random classes and answers the rest "none of these". Draws are kept in
WORK/promise.jsonl, so a rerun only does the missing ones.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.labeled_sets import candidates, copy_project, for_head
from fewlabel_learning.evaluation.audit_results import validation_promise, validation_sample
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.queue.offers import next_to_label
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.answers import Answer
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.replies import Purpose
from fewlabel_models.statistics.scores import score
from fewlabel_store.items.erasure import delete_items
from fewlabel_store.labels import classes, history
from fewlabel_store.labels.snapshot import snapshot
from fewlabel_training.train import train

WANTED = {"banking77": 10, "hwu64": 10, "agnews": 2}
SHARES = (0.25, 0.05)
TRAINING, ROUND = 200, 20
AUDITS = (0, 50, 100, 200)
TARGET = 0.95
HELD_OUT = 0.3  # Of the training file, to go with the test file: truth needs many items.
NONE = ""


@dataclass(frozen=True)
class Draw:
    """Both files as one. `pool` and `traffic` are positions; `weights` go with `traffic`."""

    wanted: list[str]
    vectors: dict[str, np.ndarray]  # By backbone.
    truth: np.ndarray
    pool: np.ndarray
    traffic: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, by_backbone: dict[str, Any], count: int, share: float, seed: int) -> "Draw":
        arrays = next(iter(by_backbone.values()))
        random, size = np.random.default_rng(seed), len(arrays["y_train"])
        wanted = random.permutation(arrays["names"])[:count]
        labels = np.r_[arrays["y_train"], arrays["y_test"]]
        inside = np.isin(labels, wanted)
        held, source = np.split(random.permutation(size), [int(HELD_OUT * size)])
        members, others = source[inside[source]], source[~inside[source]]
        total = min(len(members) / share, len(others) / (1 - share))
        pool = np.r_[members[: int(total * share)], others[: int(total * (1 - share))]]
        # Traffic is weighted to the mix of original classes that the pool was drawn with.
        traffic = np.r_[held, size : len(labels)]
        codes = np.unique(labels, return_inverse=True)[1]
        weights = (np.bincount(codes[:size]) / np.bincount(codes[traffic]))[codes[traffic]]
        side = inside[traffic].astype(int)
        weights *= (np.array([1 - share, share]) / np.bincount(side, weights))[side]
        vectors = {key: np.r_[each["x_train"], each["x_test"]] for key, each in by_backbone.items()}
        return cls(wanted.tolist(), vectors, np.where(inside, labels, NONE), pool, traffic, weights)

    def outcome(self, answers: np.ndarray, accepted: np.ndarray) -> dict[str, float | None]:
        truth, weights = self.truth[self.traffic], self.weights
        right = weights @ (accepted & (answers == truth))
        return {
            "accuracy": weights @ (answers == truth),
            "precision": right / (weights @ accepted) if accepted.any() else None,
            "coverage": right / (weights @ (truth != NONE)),
        }


def ours(draw: Draw, source: Path, seed: int, names: bool) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        project = copy_project(source, Path(scratch, "project"))
        stored = np.arange(project.facts().next_row)
        delete_items(project, np.setdiff1d(stored, draw.pool).astype(str).tolist())
        if names:
            classes.declare(project.task(), draw.wanted)
        train(project, TrainSettings(seed=seed))
        served = ServedModel(project)
        traffic = {key: each[draw.traffic] for key, each in draw.vectors.items()}

        def answer(count: int, purpose: Purpose) -> None:
            offers = next_to_label(served.current(), count, "benchmark", purpose=purpose).offers
            ids = [offer.item.id for offer in offers]
            said = [Answer.of(str(draw.truth[int(each)]) or None) for each in ids]
            history.record(served.task, list(map(history.Given, ids, said)))
            refit(served)

        for _ in range(TRAINING // ROUND):
            answer(ROUND, "train")
        for audits, more in zip(AUDITS, np.diff(AUDITS, prepend=0).tolist(), strict=True):
            if more:
                answer(more, "audit")
            model, known = served.current(), snapshot(served.task)
            found = model.bundle.classify(for_head(model, traffic))
            row = draw.outcome(np.array([*model.class_names(), NONE])[found.answer], found.accepted)
            if audits and (promise := validation_promise(model, known)):
                scores = score(validation_sample(model, known), TARGET)
                row |= {"accuracy_interval": scores.accuracy_interval, "verdict": promise.verdict}
                row |= promise.overall.model_dump(include={"precision_interval"})
            yield row | {"method": "fewlabel", "audits": audits}
        project.close()


def logistic(draw: Draw, backbone: str, seed: int) -> dict[str, Any]:
    """Twice the labels, drawn at random. It takes the lowest threshold that its audit allows."""
    drawn = np.random.default_rng(seed).permutation(draw.pool)[: 2 * (TRAINING + AUDITS[-1])]
    taught, audited = np.split(drawn, [2 * TRAINING])
    vectors = unit(draw.vectors[backbone] - draw.vectors[backbone][draw.pool].mean(axis=0))
    head = LogisticRegression(C=100, max_iter=500).fit(vectors[taught], draw.truth[taught])

    def claims(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        answers = head.predict(vectors[rows])
        return answers, head.predict_proba(vectors[rows]).max(axis=1) * (answers != NONE)

    answers, confidence = claims(audited)
    right = answers == draw.truth[audited]
    passing = [c for c in confidence if c and right[confidence >= c].mean() >= TARGET]
    answers, confidence = claims(draw.traffic)
    row = draw.outcome(answers, confidence >= min(passing, default=2))
    return row | {"method": f"logistic on {backbone}", "audits": 2 * AUDITS[-1]}


def show(rows: list[dict[str, Any]]) -> None:
    cases = [(name, share) for name in WANTED for share in SHARES]
    for method, audits in dict.fromkeys((row["method"], row["audits"]) for row in rows):
        print(f"{method}, {audits} audit answers")
        own = [row for row in rows if (row["method"], row["audits"]) == (method, audits)]
        for case in [*cases, "all"]:
            if chosen := [row for row in own if case in ("all", (row["set"], row["share"]))]:
                print(f"  {case!s:22}", _summary(chosen))


def _summary(rows: list[dict[str, Any]]) -> str:
    precisions = np.array([row["precision"] for row in rows if row["precision"] is not None])
    coverages = [row["coverage"] for row in rows]
    text = (
        f"{len(rows)} draws, {len(rows) - len(precisions)} accept nothing; precision "
        f"{precisions.sum() / max(1, len(precisions)):.1%}, {(precisions < 0.9).sum()} under 90%; "
        f"coverage {np.mean(coverages):.1%} ± {np.std(coverages):.0%}; "
        f"accuracy {np.mean([row['accuracy'] for row in rows]):.1%}"
    )
    for name in ("accuracy", "precision"):
        pairs = [(row[name], row[key]) for row in rows if row.get(key := f"{name}_interval")]
        held = [low <= value <= high for value, (low, high) in pairs if value is not None]
        text += f"; {name} in interval {sum(held)}/{len(held)}" if held else ""
    for verdict, fair in (("holds", np.greater_equal), ("broken", np.less)):
        given = [fair(row["precision"], TARGET) for row in rows if row.get("verdict") == verdict]
        text += f"; {verdict} {len(given)}, rightly {sum(given)}" if given else ""
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("benchmarks/work"))
    parser.add_argument("--seeds", type=int, nargs="*", default=range(10))
    parser.add_argument("--no-names", action="store_true", help="Declare no classes")
    options = parser.parse_args()
    work = options.work.resolve()
    log = work / ("promise-no-names.jsonl" if options.no_names else "promise.jsonl")
    work.mkdir(parents=True, exist_ok=True)
    log.touch()

    def kept() -> list[dict[str, Any]]:
        return list(map(json.loads, log.read_text().splitlines()))

    for seed, name, share in product(options.seeds, WANTED, SHARES):
        key = {"set": name, "share": share, "seed": seed}
        if any(key.items() <= row.items() for row in kept()):
            continue
        draw = Draw.of(candidates(options.data, work, name), WANTED[name], share, seed)
        rows = list(ours(draw, work / name, seed, not options.no_names))
        rows += [logistic(draw, backbone, seed) for backbone in draw.vectors]
        with log.open("a") as file:
            file.write("".join(json.dumps(key | row) + "\n" for row in rows))
    show(kept())


if __name__ == "__main__":
    main()
