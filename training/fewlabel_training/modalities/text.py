"""Learning from texts. A batch is (batch, tokens) of ids, with `PADDING` also for hidden ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction.text import HashingVectorizer
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from torch import Tensor, nn

from fewlabel_learning.fitting.pretrain_settings import WhiteningName
from fewlabel_models.modalities.preprocessing import PADDING, Preprocessor
from fewlabel_models.modalities.text import CHARACTERS_PER_TOKEN, TextSpec
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.modalities.training import TrainableBackbone, Training, training_of
from fewlabel_training.networks.scratch import TextNetwork
from fewlabel_training.objectives.views import hide_tokens

_MAX_TOKENS = 256
_VOCABULARY = 8000
_TOKENIZER_TEXTS = 30_000
_TEXT_BUCKETS = 512
_TEXT_CHARACTERS = 5000


def _drop(ids: Tensor, random: Randomness, strength: float) -> Tensor:
    return hide_tokens(ids, random, 0.4 * strength)


def _span(ids: Tensor, random: Randomness, strength: float) -> Tensor:
    present = ids != PADDING
    lengths = present.sum(dim=1, keepdim=True)
    kept = (lengths * random.uniform(lengths.shape, 1 - 0.45 * strength, 1)).ceil()
    start = (random.uniform(lengths.shape) * (lengths - kept + 1)).floor()
    rank = present.cumsum(dim=1) - 1
    return ids.masked_fill((rank < start) | (rank >= start + kept), PADDING)


class _Unpadded(TrainableBackbone):
    def forward(self, batch: Tensor) -> Tensor:
        # A backbone takes no mask, so texts of each length go through together, unpadded.
        lengths, order = (batch != PADDING).sum(dim=1).sort(stable=True)
        groups = batch[order].split(lengths.unique_consecutive(return_counts=True)[1].tolist())
        vectors = [self.backbone(ids[ids != PADDING].view(len(ids), -1)) for ids in groups]
        return torch.cat(vectors)[order.argsort()]


class TextTraining(Training):
    transformations = {"crop": _span, "drop": _drop}
    trainable = _Unpadded

    def suits(self, config: dict[str, Any]) -> bool:
        reads = "vocab_size" in config or "text_config" in config
        return reads and not training_of("audio").suits(config)

    def load(
        self, root: Path, folder: Path, size: int | None, variant: str
    ) -> tuple[nn.Module, Preprocessor]:
        from fewlabel_training.backbones.text_backbone import load_text_backbone  # Slow to import.

        return load_text_backbone(root, folder)

    def preprocessor(
        self, corpus: Corpus, seed: int, size: int | None = None, largest: int | None = None
    ) -> Preprocessor:
        """Byte-level BPE, which has no unknown token in any language."""
        tokenizer = Tokenizer(models.BPE())
        tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=_VOCABULARY,
            min_frequency=3,
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        limit = _MAX_TOKENS * CHARACTERS_PER_TOKEN
        texts = (text[:limit] for text in corpus.sample(_TOKENIZER_TEXTS, seed))
        tokenizer.train_from_iterator(texts, trainer)
        return Preprocessor(TextSpec.whole(_MAX_TOKENS), tokenizer)

    def network(self, reading: Preprocessor, sample: Tensor, whitening: WhiteningName) -> nn.Module:
        assert reading.tokenizer
        return TextNetwork(sample, reading.tokenizer.get_vocab_size())

    def fingerprint(self, inputs: Sequence[str]) -> np.ndarray:
        trigrams = HashingVectorizer(
            analyzer="char_wb", ngram_range=(3, 3), n_features=_TEXT_BUCKETS, dtype=np.float32
        )
        return trigrams.transform([text[:_TEXT_CHARACTERS] for text in inputs]).toarray()

    def row(self, reading: Preprocessor[TextSpec], content: str) -> np.ndarray:
        ids = reading(content).tensor[0].astype(np.int32)
        return np.pad(ids, (0, reading.spec.max_tokens - len(ids)), constant_values=PADDING)

    def batch(self, rows: Tensor) -> Tensor:
        return rows[:, : int((rows != PADDING).sum(dim=1).max())].long()


TRAINING = TextTraining()
