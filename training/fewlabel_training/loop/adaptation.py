"""Going on with a causal backbone's own training, on the pool (Gururangan et al. 2020)."""

import shutil
from pathlib import Path
from typing import Any, Literal

from torch import Tensor
from transformers import AutoModelForCausalLM

from fewlabel_learning.fitting.pretrain_settings import PretrainSettings
from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_models.progress import SILENT, Progress
from fewlabel_training.backbones.hub import fetch, load_weights, read_settings
from fewlabel_training.backbones.pretrained import load_backbone, short_name
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.corpora.decoded import Decoded, subset
from fewlabel_training.export.encoder_folder import export_encoder
from fewlabel_training.loop.checkpoints import run_folder
from fewlabel_training.loop.pretraining import PretrainResult
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.loop.training_loop import Budget, train
from fewlabel_training.modalities.training import TrainableBackbone
from fewlabel_training.objectives.next_token import next_token_loss

_BATCH, _TOKENS = 16, 128
_MOST_STEPS, _MOST_TEXTS = 500, 50_000
_LEARNING_RATE = 1e-4


def adapt_causal(
    backbone: str,
    corpus: Corpus,
    settings: PretrainSettings,
    folder: Path,
    *,
    checkpoints: Path,
    seed: int,
    precision: Literal["auto", "fp32"] = "auto",
    progress: Progress = SILENT,
) -> PretrainResult:
    """Write a base encoder to `folder`. Called again after an interruption, it carries on."""
    with progress.stage(f"Loading {backbone}"):
        kinds = read_settings((root := fetch(backbone, progress)) / "config.json").get(
            "architectures"
        )
        if not any(each.endswith(("ForCausalLM", "LMHeadModel")) for each in kinds or ()):
            raise InvalidInput(
                f"{backbone!r} is no causal language model, so each token would see the next. Pass "
                "one such as distilbert/distilgpt2, or --backbone none."
            )
        module: Any
        module, preprocessor = load_backbone(backbone, corpus.kind)
        head: Any = load_weights(AutoModelForCausalLM, root).get_output_embeddings()
    work = run_folder(checkpoints, backbone, corpus.fingerprint, settings, seed)
    pool = Decoded(subset(corpus, _MOST_TEXTS, seed), preprocessor, work / "pool.npy", progress)

    def loss_of(random: Randomness) -> Tensor:
        ids = pool.draw(_BATCH, random)[:, :_TOKENS]  # No token sees the padding that follows it.
        output = head.weight.detach().to(random.device)
        return next_token_loss(module[0](ids.clamp(min=0)), ids, output, random)

    run = train(
        TrainableBackbone(module, preprocessor),
        loss_of,
        learning_rate=settings.learning_rate or _LEARNING_RATE,
        budget=Budget.of(settings, min(_MOST_STEPS, 1 + 2 * len(pool) // _BATCH)),
        folder=work,
        seed=seed,
        title="Adapting the backbone",
        progress=progress,
    )
    spec = export_encoder(
        module,
        preprocessor,
        folder,
        samples=corpus.sample(modality_of(corpus.kind).checked_items, seed),
        backbone=short_name(backbone),
        quantize=precision == "auto",
    )
    shutil.rmtree(work)
    return PretrainResult(
        objective="next-token", items=len(pool), dimensions=spec.dimensions, run=run
    )
