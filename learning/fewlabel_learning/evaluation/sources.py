"""How good each source of machine labels is."""

import numpy as np

from fewlabel_learning.fitting.provenance import Provenance
from fewlabel_learning.versions.registry import Registry
from fewlabel_models.replies import Agreement, MachineSource, SourceClass
from fewlabel_models.runtime.manifest import read_manifest
from fewlabel_models.statistics.intervals import audit_weights, tally, wilson
from fewlabel_store.labels import machines
from fewlabel_store.labels.classes import model_names
from fewlabel_store.labels.snapshot import Labeled, snapshot


def machine_sources(registry: Registry) -> list[MachineSource]:
    """The estimates by class are those of the served head."""
    task, summary, names = registry.task, None, []
    with task.read() as connection:
        if not (counts := machines.counts(connection, task)):
            return []
    if registry.serving().current:
        manifest = read_manifest(registry.folder())
        summary, names = Provenance.of(manifest).learning, model_names(task, manifest)
    known, found = snapshot(task), []
    weights = audit_weights(known.validation.chances)
    for source, count in counts.items():
        trust, said = summary.sources.get(source) if summary else None, known.machines.get(source)
        estimates = zip([*names, None], trust.precision if trust else [], strict=False)
        found.append(
            MachineSource(
                name=source,
                labels=count,
                used=trust.used if trust else 0,
                checked=_agreement(said, known.training, np.ones(len(known.training))),
                audited=_agreement(said, known.validation, weights),
                by_class=[SourceClass(name=n, precision=p) for n, p in estimates if p is not None],
            )
        )
    return found


def _agreement(said: Labeled | None, people: Labeled, weights: np.ndarray) -> Agreement | None:
    if said is None or not np.isin(said.rows, people.rows).any():
        return None
    _, own, theirs = np.intersect1d(said.rows, people.rows, return_indices=True)
    given, truth = (
        said.classes[own].reshape(len(own), -1),
        people.classes[theirs].reshape(len(own), -1),
    )
    same = ((given == truth) | (given < 0) | (truth < 0)).all(axis=1)
    hits, count = tally(same, weights[theirs])
    return Agreement(items=len(own), share=hits / count, interval=wilson(hits, count))
