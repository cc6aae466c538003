"""A pretrained backbone as an encoder folder in a project. Only a first export needs torch."""

import hashlib
from pathlib import Path

from fewlabel_learning.fitting.settings import TrainSettings, name_and_variant
from fewlabel_models.atomic import staged
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_models.progress import Progress
from fewlabel_store.project import Project
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.export import export_cache


def folder_for(project: Project, *recipe: object) -> Path:
    """Named after everything that goes into it, so that a repeated run finds its work done."""
    return project.encoders / hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]


def stand_in(
    project: Project, backbone: str, corpus: Corpus, settings: TrainSettings, progress: Progress
) -> Path:
    """As `exported`, but a cached export is taken without the wait of checking it on this pool."""
    name = _folder(project, backbone, corpus, settings).name
    folder = folder_for(project, name, "unchecked")
    if folder.exists() or export_cache.copy(name, folder):
        return folder
    return exported(project, backbone, corpus, settings, progress)


def exported(
    project: Project, backbone: str, corpus: Corpus, settings: TrainSettings, progress: Progress
) -> Path:
    folder = _folder(project, backbone, corpus, settings)
    count = modality_of(corpus.kind).checked_items
    if folder.exists() or export_cache.restore(folder, corpus.sample(count, seed=0)):
        return folder
    from fewlabel_training.backbones.pretrained import export_backbone

    with staged(folder) as draft:
        export_backbone(
            backbone,
            corpus,
            draft,
            precision=settings.precision,
            image_size=settings.image_size,
            exact_copy=draft / export_cache.EXACT_FILE,
            progress=progress,
        )
        export_cache.keep(draft, folder, wanted_int8=settings.precision == "auto")
    return folder


def _folder(project: Project, backbone: str, corpus: Corpus, settings: TrainSettings) -> Path:
    own = Path(name_and_variant(backbone)[0])
    files = sorted(own.rglob("*")) if own.is_dir() else []
    stamps = [(path.name, path.stat().st_mtime_ns) for path in files if path.is_file()]
    recipe = (corpus.kind, settings.precision, settings.image_size, export_cache.EDITION)
    return folder_for(project, backbone, stamps, *recipe)
