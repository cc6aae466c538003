"""The report as one HTML page that loads nothing, with its JSON beside it."""

import base64
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from fewlabel_learning.evaluation.report import charts
from fewlabel_learning.evaluation.report.figures import Report
from fewlabel_models.answers import Answer
from fewlabel_models.atomic import write_text
from fewlabel_models.errors import Conflict
from fewlabel_store.items import catalog
from fewlabel_store.items.previews import preview
from fewlabel_store.project import Project


def write_report(project: Project, report: Report, path: Path | None = None) -> Path:
    path = (
        path or project.task(report.task).folder(project.reports) / report.model_version
    ).with_suffix(".html")
    figures = path.with_suffix(".json")
    if figures.exists() and b'"data_access"' not in figures.read_bytes():
        raise Conflict(f"The report's figures would overwrite {figures}. Choose another name.")
    write_text(figures, report.model_dump_json(indent=2))
    write_text(path, render(project, report))
    return path


def render(project: Project, report: Report) -> str:
    environment = Environment(
        loader=PackageLoader("fewlabel_learning.evaluation.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {
        "percent": lambda share: "–" if share is None else f"{share:.1%}",
        "span": lambda pair: f"{pair[0]:.1%} to {pair[1]:.1%}",
        "answer": lambda label: ", ".join(sorted(Answer.of(label).classes)) or "None of these",
        "points": lambda change: f"{100 * change:+.1f}",
    }
    pictures = {
        row: "data:image/jpeg;base64,"
        + base64.b64encode(preview(project.kind, content, 96)).decode()
        for row, content in catalog.inputs(project, [m.row for m in report.likely_mistakes]).items()
        if isinstance(content, bytes)
    }
    return environment.get_template("report.html").render(
        r=report,
        pictures=pictures,
        curve=report.learning_curve and charts.learning_curve(report.learning_curve),
        reliability=report.validation and charts.reliability(report.validation.reliability),
    )
