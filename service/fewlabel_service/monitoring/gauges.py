"""The metrics that describe the present. They are computed at each scrape, so none goes stale."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
from prometheus_client import Metric

from fewlabel_learning.fitting.provenance import PoolFigures, Provenance
from fewlabel_learning.status import counts as project_counts
from fewlabel_learning.versions.registry import Registry
from fewlabel_models.drift.reference import estimated_accuracy
from fewlabel_models.errors import Conflict, NotFound, Unavailable
from fewlabel_models.replies import Drift
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_service.monitoring.instruments import TASK
from fewlabel_store.items import captured
from fewlabel_store.labels.review_counts import pseudo_label_reviews
from fewlabel_store.labels.tasks import Task
from fewlabel_store.project import Project

_OUTCOMES = {"confirmed": True, "corrected": False}


def model_and_traffic(bundle: Bundle, records: np.ndarray, report: Drift) -> Iterator[Metric]:
    provenance, manifest = Provenance.of(bundle.manifest), bundle.manifest
    yield from _drift(records, report)
    yield from _pseudo_labels(provenance.pool, bundle.names, records)
    info = Metric("fewlabel_model_info", "The served versions", "gauge")
    info.add_sample(info.name, manifest.model_dump(include={"model_version", "encoder_version"}), 1)
    yield info
    age = time.time() - manifest.created_at.timestamp()
    yield _single("model_age_seconds", "Time since the served version was made", age)
    accuracy = bundle.reference.accuracy if bundle.reference else None
    yield _single("reference_accuracy", "What estimated accuracy is without drift", accuracy)
    accuracy = provenance.validation_accuracy
    yield _single("validation_accuracy", "Accuracy on the validation labels", accuracy)


def store(project: Project | None, task_ids: Iterable[int]) -> list[Metric]:
    """While the database is away its metrics are absent: a zero would read as a counter reset."""
    if project is None:
        return [metric for each in task_ids for metric in of_task(each, _reviews(None))]
    found: list[Metric] = []
    try:
        for task in (Task(project, each) for each in task_ids):
            with suppress(NotFound):  # Removed just now.
                found += of_task(task.id, [*_reviews(task), *_labeling(task)])
        waiting = len(captured.waiting(project))
        found.append(_single("captured_items", "Captured inputs that await a label", waiting))
        found.append(_single("items", "Items in the project", project_counts(project.task()).items))
    except (Unavailable, Conflict):
        found = []
    return [*found, _single("database_up", "1 while the project's database answers", bool(found))]


def of_task(task_id: int, metrics: Iterable[Metric]) -> Iterator[Metric]:
    for metric in metrics:
        for sample in metric.samples:
            sample.labels[TASK] = str(task_id)
        yield metric


def named(metrics: Iterable[Metric], names: Mapping[int, str]) -> list[Metric]:
    """One family for each metric, with tasks by name. A lone task is not mentioned."""
    families: dict[str, Metric] = {}
    for metric in metrics:
        family = families.setdefault(
            metric.name, Metric(metric.name, metric.documentation, metric.type)
        )
        for sample in metric.samples:
            labels = dict(sample.labels)
            if (task_id := labels.pop(TASK, None)) and int(task_id) not in names:
                continue
            if task_id and len(names) > 1:
                labels[TASK] = names[int(task_id)]
            family.samples.append(sample._replace(labels=labels))
    return list(families.values())


def _labeling(task: Task) -> Iterator[Metric]:
    found = project_counts(task)
    by_use = {use: getattr(found, f"{use}_labels") for use in ("training", "validation", "test")}
    yield _split("labels", "Items that people labeled", "use", by_use)
    yield _single("disputed_items", "Items on which annotators disagree", found.disputed)
    yield _single("refit_pending", "1 while labels wait for a refit", found.refit_pending)
    yield _single("rollback_held", "1 while a rollback holds the version", found.rollback_held)
    yield _single("machine_labels", "Labels that machines gave", found.machine_labels)
    shadow = Registry(task.project, task).shadow()
    same = (
        {"same": shadow.compared - shadow.differed, "differed": shadow.differed} if shadow else {}
    )
    yield _split("shadow_answers", "Of the version in shadow, since it began", "outcome", same)


def _reviews(task: Task | None) -> Iterator[Metric]:
    counts = pseudo_label_reviews(task) if task else {}
    for name, meaning, selections in (
        ("reviews", "Pseudo-labels that a person then labeled", {how for how, _ in counts}),
        ("random_reviews", "Those of them drawn at random: an unbiased sample", {"review"}),
    ):
        metric = Metric(f"fewlabel_pseudo_label_{name}", meaning, "counter")
        for outcome, confirmed in _OUTCOMES.items():
            total = sum(counts.get((how, confirmed), 0) for how in selections)
            metric.add_sample(f"{metric.name}_total", {"outcome": outcome}, total)
        yield metric


def _drift(records: np.ndarray, report: Drift) -> Iterator[Metric]:
    yield _single("window_predictions", "Predictions in the window", report.window)
    ready = report.state != "not_enough_data"
    yield _single("window_ready", "1 once the window holds enough to test for drift", ready)
    yield _single("drift_detected", "1 while a drift test fires", report.state == "drifting")
    for part, meaning in (
        ("value", "Each drift test's statistic"),
        ("limit", "The value above which a drift test fires"),
        ("fired", "1 while this drift test fires"),
    ):
        parts = {test.name: getattr(test, part) for test in report.tests}
        yield _split(f"drift_test_{part}", meaning, "test", parts)
    shift = next((abs(test.value) for test in report.tests if test.name == "confidence"), 0)
    yield _single("confidence_drift", "Cliff's delta between window and reference, 0 to 1", shift)
    accuracy = estimated_accuracy(records) if len(records) else None
    yield _single("estimated_accuracy", "Accuracy on the window, estimated with no label", accuracy)


def _pseudo_labels(
    pool: PoolFigures | None, names: Sequence[str], records: np.ndarray
) -> Iterator[Metric]:
    shares, per_class = {}, {}
    if len(records):
        shares["traffic"] = float(records["accepted"].mean())
    if pool and pool.unlabeled:
        shares["pool"] = pool.accepted / pool.unlabeled
        accepted, predicted = Counter[str](), Counter[str]()
        for at, name in enumerate(names):
            accepted[name] += pool.accepted_per_class[at]
            predicted[name] += pool.predicted_per_class[at]
        per_class = {name: accepted[name] / total for name, total in predicted.items() if total}
    meaning = "Share of predictions that are accepted"
    yield _split("pseudo_label_acceptance_ratio", meaning, "source", shares)
    yield _split(
        "pseudo_label_class_acceptance_ratio", f"{meaning}, in the pool", "class", per_class
    )
    errors = pool.expected_errors if pool else 0
    yield _single("pseudo_label_expected_errors", "Sum of 1 - confidence over the accepted", errors)


def _single(name: str, meaning: str, value: float | None) -> Metric:
    """A value that cannot be known yet has no sample."""
    metric = Metric(f"fewlabel_{name}", meaning, "gauge")
    if value is not None:
        metric.add_sample(metric.name, {}, value)
    return metric


def _split(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    metric = _single(name, meaning, None)
    for key, value in values.items():
        metric.add_sample(metric.name, {label: key}, value)
    return metric
