"""The report's and the simulation's charts."""

import base64
import io
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from fewlabel_learning.evaluation.report.comparisons import Step
from fewlabel_models.statistics.intervals import wilson
from fewlabel_models.statistics.scores import Bin

INK = "#2456d6"


def accuracy_axes(x_label: str, size: tuple[float, float] = (5, 3.3)) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel="Accuracy")
    axes.spines[["top", "right"]].set_visible(False)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    return figure, axes


def learning_curve(steps: Sequence[Step]) -> str:
    figure, axes = accuracy_axes("Training labels")
    labels = [step.labels for step in steps]
    low, high = zip(*(step.interval for step in steps), strict=True)
    axes.fill_between(labels, low, high, color=INK, alpha=0.15, linewidth=0)
    axes.plot(labels, [step.accuracy for step in steps], "o-", color=INK)
    axes.set_xscale("symlog", base=2, linthresh=1)
    axes.set_xticks(labels, list(map(str, labels)))
    axes.xaxis.set_minor_locator(NullLocator())
    return _data_url(figure)


def reliability(bins: Sequence[Bin]) -> str:
    figure, axes = accuracy_axes("Confidence")
    axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
    confidence = [each.confidence for each in bins]
    spans = [wilson(round(each.accuracy * each.count), each.count) for each in bins]
    axes.vlines(confidence, *zip(*spans, strict=True), color=INK, alpha=0.35)
    axes.plot(confidence, [each.accuracy for each in bins], "o", color=INK)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _data_url(figure)


def _data_url(figure: Figure) -> str:
    drawn = io.BytesIO()
    figure.savefig(drawn, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(drawn.getvalue()).decode()}"
