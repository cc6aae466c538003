"""From a pool and what is known about it to a calibrated head."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from fewlabel_models.head import LinearHead, fit_supervised
from fewlabel_models.pool import Pool


class LearnSettings(BaseModel, frozen=True, extra="forbid"):
    pseudo_labels: Literal["graph", "threshold", "off"] = "graph"
    head: Literal["logistic", "svm"] = "logistic"
    class_names: bool = True
    threshold: float | None = Field(default=None, gt=0, le=1)


@dataclass(frozen=True)
class Evidence:
    class_count: int
    labels: np.ndarray
    names: Sequence[str]
    name_vectors: np.ndarray
    name_classes: np.ndarray
    validation_vectors: np.ndarray
    validation_labels: np.ndarray


class LearnSummary(BaseModel, frozen=True):
    temperature: float
    calibration: Literal["validation", "out_of_fold", "none"]
    rounds: int
    stop_reason: str
    winner: Literal["pseudo_labels", "labels_only"]
    names_used: bool


@dataclass(frozen=True)
class Learned:
    head: LinearHead
    supervised: LinearHead
    pseudo_labels: np.ndarray
    threshold: float
    summary: LearnSummary


def learn(pool: Pool, evidence: Evidence, settings: LearnSettings, *, seed: int) -> Learned | None:
    known = evidence.labels >= 0
    vectors, labels = pool.vectors[known], evidence.labels[known]
    names_used = settings.class_names and len(evidence.name_classes) > 0
    if names_used:
        vectors = np.vstack([vectors, evidence.name_vectors])
        labels = np.concatenate([labels, evidence.name_classes])
    if len(np.unique(labels)) < 2:
        return None
    head = fit_supervised(vectors, labels, evidence.class_count)
    summary = LearnSummary(
        temperature=1,
        calibration="none",
        rounds=0,
        stop_reason="off",
        winner="labels_only",
        names_used=names_used,
    )
    return Learned(head, head, np.full(len(known), -1), settings.threshold or 0.9, summary)
