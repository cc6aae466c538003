"""A first model from a sample of the pool, so that labeling can begin while `train` goes on."""

from collections.abc import Sequence

from fewlabel_learning.embedding.engines import Engine
from fewlabel_learning.fitting.candidate import fit
from fewlabel_learning.fitting.lineup import Lineup
from fewlabel_learning.fitting.provenance import EncoderOrigin, Entrant
from fewlabel_learning.fitting.settings import NO_BACKBONE, TrainSettings
from fewlabel_learning.versions.promotion import judge
from fewlabel_learning.versions.refits import publish
from fewlabel_learning.versions.registry import FITTING
from fewlabel_learning.versions.served_tasks import ServedTasks
from fewlabel_models.progress import Progress
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_store.labels.snapshot import snapshot
from fewlabel_store.project import Project
from fewlabel_training.backbones.exported import stand_in
from fewlabel_training.corpora.project_corpus import corpus_of, shaping_rows

_CHUNKS, _FEWEST = 2, 64
_SLOW_FROM = 5000  # Items.


def is_slow(project: Project, backbones: Sequence[str]) -> bool:
    large = backbones[0] != NO_BACKBONE and project.facts().next_row >= _SLOW_FROM
    return large or len(backbones) > 1


def start_early(
    served: ServedTasks, backbone: str, settings: TrainSettings, progress: Progress, engine: Engine
) -> None:
    """It is the bare backbone, so it needs no torch once that has been exported for any project."""
    project = served.project
    corpus = corpus_of(project, shaping_rows(project, settings))
    encoder = Encoder.load(stand_in(project, backbone, corpus, settings, progress)).prefer_gpu()
    spec = encoder.spec
    entrant = Entrant(version=spec.version, backbone=spec.backbone, folder=encoder.folder.name)
    recalled = project.facts().recalled
    origin = EncoderOrigin(
        settings=settings, inputs=0, near_copies=0, recalled=recalled, lineup=[entrant], early=True
    )
    lineup, sample = Lineup(served.first.shelf, origin, [encoder]), snapshot(project.task()).sample
    step = 1 + len(sample) // max(_FEWEST, _CHUNKS * encoder.modality.chunk)
    lineup.first.embedded.fill(sample[::step], progress, engine=engine)
    with project.lock(FITTING):
        for each in served.every():
            candidate = fit(lineup, each.task, settings, "train")
            publish(candidate, judge(candidate, None), None)
