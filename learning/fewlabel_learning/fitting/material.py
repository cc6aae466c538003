"""What a fit sees through each encoder, and which of them it reads."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from threadpoolctl import threadpool_limits

from fewlabel_learning.fitting.lineup import Lineup
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.fitting.working_set import WorkingSet
from fewlabel_learning.fitting.workspace import Workspace
from fewlabel_models.encoder_choice import Contender, choose
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.heads.class_names import name_phrase
from fewlabel_models.heads.evidence import Evidence
from fewlabel_models.heads.learner import Learned
from fewlabel_models.machines.vouching import learn_with_machines, sound_sources
from fewlabel_models.methods import METHODS, Method
from fewlabel_models.replies import EncoderChoice
from fewlabel_store.labels.snapshot import Audited, Labeled, Snapshot


@dataclass(frozen=True)
class Material:
    """All that one fit sees. `training` and `validation` hold only the labels it can use."""

    workspace: Workspace
    known: Snapshot
    working: WorkingSet
    training: Labeled
    validation: Audited
    evidence: Evidence

    @property
    def method(self) -> Method:
        return METHODS[self.known.kind]

    def learn(self, settings: TrainSettings, evidence: Evidence | None = None) -> Learned | None:
        seen = evidence or self.evidence
        # NumPy's and SciPy's threads compete in L-BFGS, which then takes twice as long.
        with threadpool_limits(1, "blas"):
            pool = self.working.pool
            return learn_with_machines(self.method, pool, seen, settings.learn, seed=settings.seed)


def gather(workspace: Workspace, known: Snapshot, *, transductive: bool) -> Material:
    working = workspace.working_sets.get(known, transductive=transductive)
    training = known.training.where(np.isin(known.training.rows, working.rows))
    validation = known.validation.where(workspace.embedded.file.has(known.validation.rows))

    file = workspace.embedded.file
    spec, templates = workspace.encoder.spec, workspace.encoder.modality.name_templates
    names = known.classes if workspace.understands_words else []
    name_vectors = [workspace.name_vector(name_phrase(name), templates) for name in names]
    described = [at for at, text in enumerate(known.descriptions[: len(names)]) if text]
    name_vectors += [workspace.name_vector(known.descriptions[at]) for at in described]
    evidence = Evidence(
        class_count=len(known.classes),
        labels=working.labels(training),
        names=names,
        name_vectors=np.array(name_vectors, np.float32).reshape(-1, spec.dimensions),
        name_classes=np.array([*range(len(names)), *described], np.int64),
        validation_vectors=workspace.embedded.file.read(validation.rows),
        validation_labels=validation.classes,
        reserved_vectors=file.read(known.reserved[file.has(known.reserved)]),
        target_precision=known.target_precision,
        machines={
            source: working.labels(said)
            for source, said in known.machines.items()
            if np.isin(said.rows, working.rows).any()
        },
    )
    return Material(workspace, known, working, training, validation, evidence)


def gather_all(lineup: Lineup, known: Snapshot, *, transductive: bool) -> list[Material]:
    found = [gather(each, known, transductive=transductive) for each in lineup.all]
    lender = next((each for each in found if each.workspace.understands_words), None)
    return [
        each if lender is None or each.workspace.understands_words else _with_names(each, lender)
        for each in found
    ]


def _with_names(material: Material, lender: Material) -> Material:
    """To an encoder that knows no words, a name is the items that the lender finds for it."""
    pool, file = lender.working.pool, material.workspace.embedded.file
    found = {
        at: rows[file.has(rows)]
        for at, hits in lender.method.clearest(pool, lender.evidence).items()
        if file.has(rows := lender.working.rows[hits]).any()
    }
    if not found:
        return material
    evidence = replace(
        material.evidence,
        name_vectors=unit(np.array([file.read(rows).mean(axis=0) for rows in found.values()])),
        name_classes=np.array(list(found)),
    )
    return replace(material, evidence=evidence)


def chosen(
    materials: list[Material], settings: TrainSettings, incumbent: Workspace | None
) -> tuple[Material, EncoderChoice]:
    spaces = [each.workspace for each in materials]
    at, reason = 0, "It was named by --backbone." if settings.backbone else "It has no rival here."
    if len(materials) > 1:
        shared = _shared_labels(materials)
        at, reason = choose(
            [_contender(each, shared, settings.learn.class_names) for each in materials],
            spaces.index(incumbent) if incumbent in spaces else 0,
        )
    names = [each.encoder.spec.backbone for each in spaces]
    return materials[at], EncoderChoice(backbone=names[at], candidates=names, reason=reason)


def _shared_labels(materials: list[Material]) -> Labeled:
    """On the items that every encoder has. A sound machine's mistakes hurt them all alike."""
    known = materials[0].known
    sound = set().union(*(sound_sources(each.working.pool, each.evidence) for each in materials))
    given = [known.training, *(known.machines[source] for source in sorted(sound))]
    rows, firsts = np.unique(np.concatenate([each.rows for each in given]), return_index=True)
    labeled = Labeled(rows, np.concatenate([each.classes for each in given])[firsts])
    shared = reduce(np.intersect1d, (each.working.rows for each in materials))
    return labeled.where(np.isin(rows, shared))


def _contender(material: Material, shared: Labeled, use_names: bool) -> Contender:
    space = material.workspace
    evidence = replace(material.evidence, labels=material.working.labels(shared))
    merit = material.method.merit(material.working.pool, evidence, use_names)
    return Contender(
        space.encoder.spec.backbone, space.encoder.size, space.understands_words, merit
    )
