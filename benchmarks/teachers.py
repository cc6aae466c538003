"""What 600 labels from a simulated teacher add to two people's labels a class.

    python -m benchmarks.teachers DATA --work WORK

People's items are drawn at random. The teacher's are those that `teach` would pick next, or with
--random are drawn too. All go through fewlabel's own store and refit.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.labeled_sets import candidates, copy_project, for_head
from fewlabel_learning.queue.offers import worth_teaching
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.answers import Answer
from fewlabel_models.geometry.neighbours import unit
from fewlabel_store.items import catalog
from fewlabel_store.labels import classes, history, machines
from fewlabel_training.train import next_settings, train

LABELS, PER_CLASS, WRONG = 600, 2, 0.225


def teachers(truth: np.ndarray, nearest: np.ndarray, random: np.random.Generator) -> dict:
    """The last but one errs on half of the classes only, and toward the class most like each."""
    count, luck = len(nearest), random.random(len(truth))
    other = (np.arange(count) + random.integers(1, count, count)) % count
    weak = (random.permutation(count) < count // 2) * WRONG * count / (count // 2)
    return {
        "noise": np.where(
            luck < WRONG, (truth + random.integers(1, count, len(truth))) % count, truth
        ),
        "confusions": np.where(luck < WRONG, other[truth], truth),
        "near confusions": np.where(luck < weak[truth], nearest[truth], truth),
        "guessing": random.integers(count, size=len(truth)),
    }


def one_set(data: Path, work: Path, name: str, seeds: int, drawn: bool, scratch: Path) -> None:
    arrays = candidates(data, work, name)
    first, test = next(iter(arrays.values())), {key: each["x_test"] for key, each in arrays.items()}
    names, truth = np.unique(first["y_train"], return_inverse=True)
    means = unit(np.array([first["x_train"][truth == at].mean(axis=0) for at in range(len(names))]))
    nearest = (means @ means.T - 2 * np.eye(len(names))).argmax(axis=1)
    start = copy_project(work / name, scratch / "start")
    classes.declare(start.task(), names.tolist())
    train(start, next_settings(start, {"adapter": True}))
    pool, figures = catalog.rows_in(start, ["pool"]), defaultdict(list)
    start.close()

    def score(served: ServedModel, key: str, teacher: float) -> None:
        refit(served)
        bundle = (model := served.current()).bundle
        found = bundle.classify(for_head(model, test))
        right = np.array(bundle.manifest.classes)[found.top] == first["y_test"]
        figures[key].append((teacher, right.mean(), found.certainty.mean()))

    for seed in range(seeds):
        random = np.random.default_rng(seed)
        order = random.permutation(pool)  # A row is also the item's id, and its place in the file.
        people = np.concatenate([order[truth[order] == at][:PER_CLASS] for at in range(len(names))])
        asked = order[~np.isin(order, people)][:LABELS]
        served = ServedModel(copy_project(start.folder, scratch / str(seed)))
        given = [history.Given(str(row), Answer.of(str(names[truth[row]]))) for row in people]
        history.record(served.task, given)
        score(served, "people alone", np.nan)
        if not drawn:
            asked = np.array(worth_teaching(served.current(), LABELS, "teacher", []))
        alone = served.project.folder
        served.project.close()
        for source, said in teachers(truth[asked], nearest, random).items():
            served = ServedModel(copy_project(alone, scratch / f"{seed} {source}"))
            answers = (Answer.of(str(each), source, machine=True) for each in names[said])
            machines.record(served.task, list(zip(asked.tolist(), answers, strict=True)))
            score(served, source, np.mean(said == truth[asked]))
            served.project.close()
    for key, runs in figures.items():
        (teacher, accuracy, confidence), spread = 100 * np.mean(runs, 0), 100 * np.std(runs, 0)[1]
        print(
            f"{name}, {key}: teacher {teacher:.1f}, model {accuracy:.1f} ± {spread:.1f}, "
            f"confidence {confidence:.1f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("benchmarks/work"))
    parser.add_argument("--sets", nargs="+", default=["banking77", "hwu64", "sst2"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--random", action="store_true")
    options = parser.parse_args()
    for name in options.sets:
        with tempfile.TemporaryDirectory(dir=options.work) as scratch:
            one_set(
                options.data,
                options.work.resolve(),
                name,
                options.seeds,
                options.random,
                Path(scratch),
            )


if __name__ == "__main__":
    main()
