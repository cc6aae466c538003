"""A text student: one vector for each token, their mean, and a small network on top.

Each token's vector starts as the teacher's for that token alone (as in Model2Vec; Tulkens and van
Dongen, 2024), so words that the pool lacks still mean something. The student then learns to give
the teacher's vector for the pool's texts, and for variants of them that the teacher is asked about.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fewlabel_learning.embedding.engines import in_parallel
from fewlabel_models.chunks import batches
from fewlabel_models.errors import Conflict
from fewlabel_models.geometry.neighbours import graph, nearest, unit
from fewlabel_models.modalities.preprocessing import Prepared
from fewlabel_models.progress import Progress
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.loop.randomness import Randomness

_HIDDEN = 512
_GAIN = 20  # Brings a unit vector's numbers near 1, where a layer's default weights suit them.
_BATCH, _FROM_POOL = 256, 80
_VARIANTS_PER_TEXT, _MAX_VARIANTS = 10, 50_000
_LONGEST_VARIANT = 24
_SIMILAR = 8
_CHANGED_SHARE = 0.25


class TextStudent(nn.Module):
    """`loss` trains it, and `finished` gives the module to export."""

    def __init__(
        self, teacher: Encoder, corpus: Corpus, vectors: np.ndarray, seed: int, progress: Progress
    ) -> None:
        super().__init__()
        self._pool_size = len(corpus)
        opening, closing = _frame(teacher)
        read = [teacher.prepare(each) for each in corpus.read(range(len(corpus)))]
        texts = [each.tensor[0] for each in read]

        def ask(title: str, inner: list[np.ndarray]) -> np.ndarray:
            return _answers(
                teacher, [np.r_[opening, ids, closing] for ids in inner], title, progress
            )

        assert teacher.preprocessor.tokenizer is not None
        every = np.arange(teacher.preprocessor.tokenizer.get_vocab_size())
        table = ask("Asking about each token", list(every[:, None]))
        self._table = table - table.mean(axis=0)
        inner = [ids[len(opening) : len(ids) - len(closing)] for ids in texts]
        worded = np.flatnonzero([len(ids) for ids in inner])
        if len(worded) < 2:
            raise Conflict("The backbone finds no words in these texts. Choose another --backbone.")
        kept, random = [inner[at] for at in worded], np.random.default_rng(seed)
        variants = _variants(kept, vectors[worded], unit(self._table), random)
        answers = np.vstack([vectors, ask("Asking about variants of the texts", variants)])
        self._targets = unit(answers - vectors.mean(axis=0))
        self._texts = [np.hstack(each.windows)[0] for each in read]
        self._texts += [np.r_[opening, ids, closing] for ids in variants]
        self._trained = np.unique(np.concatenate(self._texts))

        width = table.shape[1]
        self.rows = nn.Parameter(torch.tensor(self._table[self._trained]))
        self.weight = nn.Sequential(nn.Linear(width, 64), nn.GELU(), nn.Linear(64, 1))
        self.top = _Top(width)

    def loss(self, random: Randomness) -> Tensor:
        own = random.positions(self._pool_size, _FROM_POOL)
        varied = random.positions(len(self._texts) - self._pool_size, _BATCH - len(own))
        chosen = np.r_[own, self._pool_size + varied]
        texts = [self._texts[at] for at in chosen]
        tokens, columns = np.unique(np.concatenate(texts), return_inverse=True)
        counts = np.zeros((len(texts), len(tokens)), np.float32)
        np.add.at(counts, (np.repeat(np.arange(len(texts)), list(map(len, texts))), columns), 1)
        places, bags, targets = (
            torch.from_numpy(each).to(random.device)
            for each in (self._trained.searchsorted(tokens), counts, self._targets[chosen])
        )
        given = self.top(bags @ self._weighted(functional.embedding(places, self.rows)))
        return 1 - functional.cosine_similarity(given, targets).mean()

    @torch.no_grad()
    def finished(self) -> nn.Module:
        table = torch.tensor(self._table)
        table[self._trained] = self.rows
        return nn.Sequential(nn.Embedding.from_pretrained(self._weighted(table)), _Mean(), self.top)

    def _weighted(self, rows: Tensor) -> Tensor:
        """How much a token counts follows from its vector, so it carries over to unseen ones."""
        return rows * self.weight(rows).exp()


class _Mean(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens.mean(1)


class _Top(nn.Module):
    """Starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner, self.outer = nn.Linear(width, _HIDDEN), nn.Linear(_HIDDEN, width)
        nn.init.zeros_(self.outer.weight)

    def forward(self, pooled: Tensor) -> Tensor:
        scaled = _GAIN * functional.normalize(pooled, dim=1)
        return scaled + self.outer(functional.gelu(self.inner(scaled)))


def _frame(teacher: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """The ids that open and close every text: special tokens, and any prompt."""
    one, other = (teacher.prepare(word).tensor[0] for word in ("the", "of"))
    size = min(len(one), len(other))
    opening, closing = (np.argmin(one[::way][:size] == other[::way][:size]) for way in (1, -1))
    return one[:opening], one[len(one) - closing :]


def _answers(
    teacher: Encoder, texts: list[np.ndarray], title: str, progress: Progress
) -> np.ndarray:
    found = []
    with progress.stage(title, len(texts)) as advance:
        for vectors in in_parallel(teacher.run, batches((Prepared(x[None]) for x in texts), 512)):
            found.append(vectors)
            advance(len(vectors))
    return np.vstack(found)


def _variants(
    texts: list[np.ndarray], vectors: np.ndarray, table: np.ndarray, random: np.random.Generator
) -> list[np.ndarray]:
    """Short stretches of the texts: two joined, or one with tokens dropped or swapped for kin.

    They need not keep a label, since the teacher says what each one means.
    """
    used = np.unique(np.concatenate(texts))
    kin = nearest(table[used], table, _SIMILAR, own=used).indices
    neighbours = graph(vectors, _SIMILAR).indices

    def stretch(at: int) -> np.ndarray:
        if len(ids := texts[at]) <= _LONGEST_VARIANT:
            return ids
        length = random.integers(_LONGEST_VARIANT // 3, _LONGEST_VARIANT)
        return ids[random.integers(len(ids) - length + 1) :][:length]

    def variant(at: int) -> np.ndarray:
        ids, way = stretch(at), random.integers(6)
        if way < 2:
            second = stretch(int(random.choice(neighbours[at] if way else len(texts))))
            joined = np.r_[
                ids[: 1 + random.integers(len(ids))], second[random.integers(len(second)) :]
            ]
            return joined[:longest]
        kept = random.random(len(ids)) > _CHANGED_SHARE
        kept[random.integers(len(ids))] = True
        swapped = (random.random(len(ids)) < _CHANGED_SHARE) & (way > 3)
        others = kin[used.searchsorted(ids), random.integers(kin.shape[1], size=len(ids))]
        return np.where(swapped, others, ids)[kept]

    longest = max(map(len, texts))
    count = min(_MAX_VARIANTS, _VARIANTS_PER_TEXT * len(texts))
    return [variant(at) for at in random.integers(len(texts), size=count)]
