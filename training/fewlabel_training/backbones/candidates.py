"""Which backbones a run prepares. This needs no torch."""

from collections.abc import Sequence

from fewlabel_learning.fitting.settings import NO_BACKBONE, TrainSettings
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_models.progress import Progress
from fewlabel_store.project import Project
from fewlabel_training.backbones.language import foreign_share
from fewlabel_training.corpora.project_corpus import corpus_of, shaping_rows

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LANGUAGE_SAMPLE = 300
MULTILINGUAL_FROM = 0.15


def backbones_for(project: Project, settings: TrainSettings, progress: Progress) -> Sequence[str]:
    """Cheapest first."""
    if settings.backbone:
        return [settings.backbone]
    corpus, modality = (
        corpus_of(project, shaping_rows(project, settings)),
        modality_of(project.kind),
    )
    texts = corpus.sample(LANGUAGE_SAMPLE, seed=0) if modality.reads_words else []
    if texts and (share := foreign_share(list(map(str, texts)))) >= MULTILINGUAL_FROM:
        progress.note(
            f"At least {share:.0%} of a sample of the texts are not in English, so the "
            f"multilingual backbone {MULTILINGUAL} is used. Choose another with --backbone."
        )
        return [MULTILINGUAL]
    return modality.backbones or [NO_BACKBONE]
