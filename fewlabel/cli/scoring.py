"""Commands that measure a model."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fewlabel.cli import options
from fewlabel.cli.console import ConsoleProgress, say, show, table
from fewlabel.cli.model_input import open_model_input
from fewlabel.cli.options import (
    DEFAULT_PROJECT,
    AsJson,
    ProjectFolder,
    TaskName,
    open_served,
)
from fewlabel_models.errors import InvalidInput

if TYPE_CHECKING:
    from fewlabel_models.replies import Promise


def evaluate(
    path: Annotated[Path | None, Argument(help="A labeled file or folder.")] = None,
    final: Annotated[bool, Option("--final", help="Score the project's test labels.")] = False,
    project: ProjectFolder = DEFAULT_PROJECT,
    bundle: options.BundleFolder = None,
    text_columns: options.TextColumns = None,
    label_column: options.LabelColumn = None,
    label_separator: options.LabelSeparator = None,
    tag_columns: options.TagColumns = None,
    image_column: options.ImageColumn = None,
    encoding: options.Encoding = None,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Score the served model, with 95% intervals."""
    reading = options.read_options(locals())
    from fewlabel_learning.evaluation.held_out import evaluate_final, evaluate_source

    if final == (path is not None):
        raise InvalidInput("Name a labeled file or folder, or pass --final for the test labels.")
    if final and bundle:
        raise InvalidInput("--final scores the project's served model. Leave out --bundle.")
    if path is None:
        found = evaluate_final(open_served(project, task).current())
    else:
        found = evaluate_source(
            *open_model_input(path, reading, project, bundle, task), ConsoleProgress()
        )
    scores = found.scores
    weakest = sorted((each for each in scores.per_class if each.support), key=lambda c: c.f1 or 0)
    lines = [
        f"Model {found.model_version} on {scores.count} items, with 95% intervals:",
        "Accuracy  {:.1%} ({:.1%} to {:.1%})".format(scores.accuracy, *scores.accuracy_interval),
        "Macro-F1  {:.1%} ({:.1%} to {:.1%})".format(scores.macro_f1, *scores.macro_f1_interval),
        f"Always giving the commonest answer would score {scores.majority_baseline:.1%}.",
        f"{found.promise.summary}\n",
        table(
            ["Weakest classes", "Items", "Recall", "F1"],
            (
                (c.name or "None of these", c.support, f"{c.recall:.1%}", f"{c.f1:.1%}")
                for c in weakest[:10]
            ),
        ),
        *found.notes,
    ]
    if scores.micro_f1_interval:
        lines[1] += ", counting the items with every tag right"
        micro = "Micro-F1  {:.1%} ({:.1%} to {:.1%})"
        lines.insert(2, micro.format(scores.micro_f1 or 0, *scores.micro_f1_interval))
    result = {key: value for key, value in vars(found).items() if key != "scores"}
    result["promise"] = found.promise.model_dump()
    show(scores.model_dump() | result, "\n".join(lines), as_json)


def acceptance_table(promise: "Promise") -> str:
    def shown(share: float | None, interval: tuple[float, float] | None) -> str:
        return "{:.1%} ({:.1%} to {:.1%})".format(share or 0, *interval) if interval else "-"

    named = [("All classes", promise.overall), *((each.name, each) for each in promise.by_class)]
    rows = (
        (
            name,
            each.accepted,
            shown(each.precision, each.precision_interval),
            shown(each.coverage, each.coverage_interval),
        )
        for name, each in named
    )
    return table(["Class", "Accepted", "Precision (95% interval)", "Coverage"], rows)


def report(
    output: Annotated[Path | None, Option("--output", "-o", help="The HTML file.")] = None,
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Write a report on the served model: one HTML page, and its figures as JSON."""
    from fewlabel_learning.evaluation.report.figures import build_report
    from fewlabel_learning.evaluation.report.page import write_report

    served = open_served(project, task)
    with ConsoleProgress().stage("Writing the report"):
        found = build_report(served.current())
        page = write_report(served.project, found, output)
    verdict = [found.promise.summary] if found.promise else []
    text = "\n".join([*verdict, *found.notes, f"Report: {page}"])
    show(found.model_dump(mode="json") | {"report": str(page)}, text, as_json)


def simulate(
    train: Annotated[Path, Argument(help="Labeled data; its labels stay hidden until asked for.")],
    test: Annotated[Path, Argument(help="Labeled data to score on.")],
    rounds: Annotated[int, Option(min=1)] = 8,
    batch: Annotated[
        int | None, Option(min=1, help="Labels a round. One per class by default, at least 10.")
    ] = None,
    strategy: str = "herding",
    seed: Annotated[int, Option(min=0)] = 0,
    backbone: options.Backbone = None,
    class_names: Annotated[bool, Option(help="Declare the classes and use their names.")] = True,
    plot: Annotated[Path, Option("--output", "-o", help="The chart.")] = Path("simulation.png"),
    project: Annotated[
        Path | None, Option("--project", "-p", help="Keep the result in this new project.")
    ] = None,
    text_columns: options.TextColumns = None,
    label_column: options.LabelColumn = None,
    label_separator: options.LabelSeparator = None,
    tag_columns: options.TagColumns = None,
    image_column: options.ImageColumn = None,
    numeric: options.Numeric = False,
    encoding: options.Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Replay the labeling loop on labeled data; print and plot accuracy against labels spent."""
    reading = options.read_options(locals())
    from fewlabel import simulation
    from fewlabel_learning.fitting.settings import TrainSettings

    given = {"backbone": backbone, "seed": seed, "learn": {"class_names": class_names}}
    plan = simulation.Plan(rounds=rounds, batch=batch, strategy=strategy)
    simulation.check_plot(plot)
    curve = simulation.simulate(
        train, test, reading, TrainSettings().updated(given), plan, project, ConsoleProgress()
    )
    simulation.plot(curve, plot)
    say(f"Chart: {plot}")
    rows = (
        (
            point.labels,
            "{:.1%} ({:.1%} to {:.1%})".format(point.accuracy, *point.accuracy_interval),
            *(f"{f1:.1%}" for f1 in (point.macro_f1, point.micro_f1) if f1 is not None),
        )
        for point in curve
    )
    result = {"curve": list(map(asdict, curve)), "plot": str(plot)}
    header = ["Labels", "Accuracy (95% interval)", "Macro-F1"]
    header += ["Micro-F1"] * any(point.micro_f1 is not None for point in curve)
    show(result, table(header, rows), as_json)
