"""The product's own labeling loop, with a file's labels standing in for the annotator."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from fewlabel_learning.embedding.embedded_source import embed_source
from fewlabel_learning.evaluation.report.charts import INK, accuracy_axes
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.fitting.workspace import Workspace
from fewlabel_learning.queue.offers import next_to_label
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served import Model, ServedModel
from fewlabel_models.acquisition import STRATEGIES
from fewlabel_models.answers import Answer, Label
from fewlabel_models.chunks import batches
from fewlabel_models.errors import Conflict, InvalidInput
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.replies import Interval
from fewlabel_models.statistics.sample import sample_of
from fewlabel_models.statistics.scores import score
from fewlabel_store.files.sources import open_source
from fewlabel_store.files.sources.records import ReadOptions, Record, Source
from fewlabel_store.items.intake import add_records
from fewlabel_store.labels import classes, history
from fewlabel_store.project import STORE_FILE, Project
from fewlabel_training.train import train

ANNOTATOR = "simulation"


@dataclass(frozen=True)
class Plan:
    rounds: int = 8
    batch: int | None = None  # One label per class, at least 10.
    strategy: str = "herding"

    def __post_init__(self) -> None:
        if self.strategy not in STRATEGIES:
            raise InvalidInput(
                f"There is no strategy {self.strategy!r}. Choose from: {', '.join(STRATEGIES)}."
            )


@dataclass(frozen=True)
class Point:
    labels: int
    accuracy: float
    accuracy_interval: Interval
    macro_f1: float
    micro_f1: float | None = None  # For tags.


def simulate(
    train_path: Path,
    test_path: Path,
    reading: ReadOptions,
    settings: TrainSettings,
    plan: Plan,
    keep_in: Path | None = None,
    progress: Progress = SILENT,
) -> list[Point]:
    if keep_in is not None and (keep_in / STORE_FILE).exists():
        raise Conflict(f"{keep_in} holds a project already. A simulation needs a new folder.")
    reading = reading.model_copy(update={"blank_is_none": True})
    pool = labeled_only(open_source(train_path, reading), train_path)
    like_pool: dict[str, object] = {"kind": pool.kind, "vector_columns": pool.vector_columns}
    like_pool["task_kind"] = "tags" if pool.tags else "class"
    test = labeled_only(open_source(test_path, reading.model_copy(update=like_pool)), test_path)
    with tempfile.TemporaryDirectory(prefix="fewlabel-") as scratch:
        project = Project(keep_in or Path(scratch), create=True, sqlite_only=True)
        answers = add_unlabeled(project, pool)
        if pool.tags:
            project.task().set_kind("tags")
            classes.introduce(project.task(), pool.tags())
        if settings.learn.class_names:
            classes.declare(project.task(), _names(answers))
        train(project, settings, progress)
        measure = scorer(test, progress)
        return [
            measure(spent, model)
            for spent, model in labeling_rounds(project, answers, plan, progress)
            if model.bundle.head is not None
        ]


def labeled_only(source: Source, path: Path) -> Source:
    def read() -> Iterator[Record]:
        return (each for each in source if isinstance(each, Record) and each.answer)

    if next(read(), None) is None:
        raise InvalidInput(f"{path} has no labeled item. Name the column with --label-column.")
    return replace(source, read=read)


def add_unlabeled(project: Project, source: Source) -> dict[str, Label]:
    """Import the items without their labels, and return those by id."""
    answers: dict[str, Label] = {}
    for batch in batches((each for each in source if isinstance(each, Record)), 500):
        hidden = [replace(record, answer=None, placement=None) for record in batch]
        outcomes = add_records(project, source.kind, hidden).outcomes
        for record, outcome in zip(batch, outcomes, strict=True):
            if outcome.status == "added" and record.answer:
                answers[str(outcome.id)] = record.answer.label
    return answers


def _names(answers: Mapping[str, Label]) -> list[str]:
    return sorted({name for label in answers.values() for name in Answer.of(label).classes})


def labeling_rounds(
    project: Project, answers: Mapping[str, Label], plan: Plan, progress: Progress = SILENT
) -> Iterator[tuple[int, Model]]:
    """Ask the queue, answer, refit. Yields the labels spent and the model, from zero on."""
    served, spent = ServedModel(project), 0
    batch = plan.batch or max(10, len(_names(answers)))
    yield spent, served.current()
    with progress.stage("Labeling", plan.rounds) as advance:
        for _ in range(plan.rounds):
            offers = next_to_label(
                served.current(), batch, ANNOTATOR, strategy=plan.strategy, purpose="train"
            ).offers
            if not offers:
                return
            ids = [offer.item.id for offer in offers]
            given = [history.Given(each, Answer.of(answers[each], ANNOTATOR)) for each in ids]
            spent += history.record(served.task, given).stored
            refit(served)
            advance(1)
            yield spent, served.current()


def scorer(test: Source, progress: Progress) -> Callable[[int, Model], Point]:
    """Embed `test` once for each encoder that a head comes to read."""

    @cache
    def embedded(workspace: Workspace) -> tuple[np.ndarray, list[Answer]]:
        truth, vectors = [], []
        for chunk in embed_source(workspace.encoder, test, progress):
            truth += [e.answer for e in chunk.entries if isinstance(e, Record) and e.answer]
            vectors.append(chunk.vectors)
        return np.vstack(vectors), truth

    return lambda spent, model: measure_point(spent, model, *embedded(model.workspace))


def measure_point(spent: int, model: Model, vectors: np.ndarray, truth: list[Answer]) -> Point:
    found, names = model.bundle.classify(vectors), model.bundle.manifest.classes
    given = sorted({name for each in truth for name in each.classes})
    spelt = dict(zip(given, classes.canonical_names(given, names), strict=True))
    truth = [Answer(frozenset(spelt[name] for name in each.classes)) for each in truth]
    scores = score(sample_of(truth, found, names), model.provenance.target_precision)
    return Point(spent, scores.accuracy, scores.accuracy_interval, scores.macro_f1, scores.micro_f1)


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InvalidInput(f"Cannot draw {path.name}. End the name in .png, .svg or .pdf.")


def plot(curve: list[Point], path: Path) -> None:
    figure, axes = accuracy_axes("Labels spent", (6.4, 4))
    spent = [point.labels for point in curve]
    bounds = np.array([point.accuracy_interval for point in curve]).reshape(-1, 2)
    axes.fill_between(spent, bounds[:, 0], bounds[:, 1], color=INK, alpha=0.15, linewidth=0)
    axes.plot(spent, [point.accuracy for point in curve], "o-", color=INK, label="Every tag right")
    if micro := [point.micro_f1 for point in curve if point.micro_f1 is not None]:
        axes.plot(spent, micro, "s--", color=INK, label="Micro-F1")
        axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=150)
