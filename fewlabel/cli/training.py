"""`fewlabel train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from fewlabel.cli.clusters import RayAddress, open_engine, open_ranks
from fewlabel.cli.console import ConsoleProgress, say, show
from fewlabel.cli.options import (
    DEFAULT_PROJECT,
    AsJson,
    Backbone,
    ProjectFolder,
    TaskName,
    open_project,
)
from fewlabel_models.errors import InvalidInput

if TYPE_CHECKING:
    from fewlabel_training.cluster.ranks import Ranks


def train(
    project: ProjectFolder = DEFAULT_PROJECT,
    backbone: Backbone = None,
    objective: Annotated[
        Literal["contrastive", "vicreg", "masked", "next-token", "rica"] | None,
        Option(help="What an encoder learns from the pool alone."),
    ] = None,
    seed: int | None = None,
    minutes: Annotated[
        float | None, Option(help="Time for pretraining, fine-tuning or distilling.")
    ] = None,
    steps: Annotated[int | None, Option(help="The same, in batches: exactly repeatable.")] = None,
    image_size: Annotated[int | None, Option(help="The side that images are read at.")] = None,
    precision: Annotated[
        Literal["auto", "fp32"] | None, Option(help="auto uses int8 where it stays faithful.")
    ] = None,
    adapter: Annotated[bool | None, Option(help="Train an adapter on the pool.")] = None,
    whitening: Literal["none", "mean", "standard", "pca", "zca"] | None = None,
    features: Annotated[
        Literal["replace", "concatenate"] | None,
        Option(help="Whether learned features replace the input or join it."),
    ] = None,
    views: Annotated[
        str | None, Option(help="Transformations that keep the label, with commas between.")
    ] = None,
    view_strength: float | None = None,
    learning_rate: float | None = None,
    rica_filters: int | None = None,
    rica_filter_size: int | None = None,
    rica_pool_size: int | None = None,
    rica_sparsity: float | None = None,
    rica_epsilon: float | None = None,
    fine_tune: Annotated[
        bool, Option("--fine-tune", help="Also train end to end; kept only if it wins.")
    ] = False,
    distill: Annotated[
        bool | None, Option(help="Serve a much smaller student of the backbone.")
    ] = None,
    consistency: Annotated[
        float | None, Option(help="When fine-tuning: the weight of agreement between views.")
    ] = None,
    head: Literal["logistic", "svm"] | None = None,
    pseudo_labels: Literal["graph", "threshold", "off"] | None = None,
    class_names: Annotated[bool | None, Option(help="Learn from the classes' names.")] = None,
    cascade: Annotated[
        bool | None, Option(help="Let a cheap student answer the easy inputs.")
    ] = None,
    threshold: Annotated[
        str | None,
        Option(metavar="P|auto", help="The confidence from which a prediction is accepted."),
    ] = None,
    transductive: Annotated[
        bool, Option("--transductive", help="Use reserved inputs too, to label this pool only.")
    ] = False,
    ray: RayAddress = None,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Train an encoder and a head, export them and write a report. Needs no labels.

    Options left out keep the values that made the served model. Given alone, --head,
    --pseudo-labels, --class-names, --cascade and --threshold keep its encoder too. Those and
    --fine-tune apply to one task; every task gets the encoders.
    """
    flags = {name: value for name, value in locals().items() if value is not None}
    with open_ranks() as ranks:
        if ranks is None or ranks.rank == 0:
            _lead(project, task, _nested(flags), ray, ranks, as_json)
        else:
            from fewlabel_training.cluster.torchrun import follow

            follow(ranks)


def _lead(
    project: Path,
    name: str | None,
    given: dict[str, Any],
    ray: str | None,
    ranks: "Ranks | None",
    as_json: bool,
) -> None:
    from fewlabel_learning.versions.served import ServedModel
    from fewlabel_training.train import next_settings, train, train_head

    opened, progress = open_project(project), ConsoleProgress()
    served = ServedModel(opened, task := opened.task(name))
    settings = next_settings(opened, given, task if served.registry.stamp() else None)
    with open_engine(ray) as engine:
        if given.keys() == {"learn"} and served.registry.serving().current:
            outcome = train_head(served, given["learn"], progress, engine)
        else:
            outcome = train(opened, settings, progress, task=task, engine=engine, ranks=ranks)
    with progress.stage("Writing the report"):
        from fewlabel_learning.evaluation.report.figures import build_report
        from fewlabel_learning.evaluation.report.page import write_report

        report = build_report(served.current())
        page = write_report(opened, report)
    if report.choice and len(report.choice.candidates) > 1:
        say(f"The classifier reads {report.choice.backbone}. {report.choice.reason}")
    if scores := report.validation:
        low, high = scores.accuracy_interval
        say(f"Validation accuracy: {scores.accuracy:.1%} ({low:.1%} to {high:.1%}).")
    if report.promise:
        say(report.promise.summary)
    for note in report.notes:
        say(note)
    result: dict[str, Any] = {
        "encoder_version": report.encoder_version,
        "backbone": report.backbone,
    }
    if report.distillation:
        result |= {"distillation": report.distillation.model_dump()}
    text = f"Model {outcome.model_version} is current. {outcome.reason}\nReport: {page}"
    show(dict(outcome) | result | {"report": str(page)}, text, as_json)


def _nested(flags: dict[str, Any]) -> dict[str, Any]:
    """Sort the flags that were given into the shape of `TrainSettings`."""

    def among(*names: str) -> dict[str, Any]:
        return {name: flags[name] for name in names if name in flags}

    if "views" in flags:
        flags["views"] = [view.strip() for view in flags["views"].split(",")]
    if flags.get("threshold") == "auto":
        flags["threshold"] = None
    given = among("backbone", "seed", "image_size", "precision", "adapter")
    if flags["transductive"]:
        given["transductive"] = True
    given["learn"] = among("head", "pseudo_labels", "class_names", "cascade", "threshold")
    given["pretrain"] = among("objective", "whitening", "features")
    if rica := {name[5:]: value for name, value in flags.items() if name.startswith("rica_")}:
        given["pretrain"]["rica"] = rica
    run = among("minutes", "steps", "views", "view_strength", "learning_rate")
    if flags["fine_tune"]:
        given["fine_tune"] = run | among("consistency")
    elif "consistency" in flags:
        raise InvalidInput("--consistency applies while fine-tuning. Add --fine-tune.")
    else:
        given["pretrain"] |= run
    given = {name: value for name, value in given.items() if value != {} or name == "fine_tune"}
    if "distill" in flags:
        given["distill"] = {} if flags["distill"] else None
    return given
