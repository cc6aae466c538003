"""The words that moved a prediction most, found by leaving each out in turn."""

import re

import numpy as np
from scipy.special import logit

from fewlabel_models.modalities.inputs import Input
from fewlabel_models.modalities.markup import visible_text
from fewlabel_models.replies import Word
from fewlabel_models.runtime.bundle import Bundle

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|\w+(?:['’-]\w+)*")
_READ = 4000  # Characters.
_MOST_RUNS, _MOST_CHARACTERS = 64, 64_000
_SHOWN = 5


def moving_words(bundle: Bundle, content: Input) -> list[Word]:
    """A long text is left out in stretches of words, so that the cost stays bounded."""
    if not isinstance(content, str):
        return []
    text = visible_text(content)[:_READ]
    if len(words := [each.span() for each in _WORD.finditer(text)]) < 2:
        return []
    parts = np.array_split(words, min(len(words), _MOST_RUNS, _MOST_CHARACTERS // len(text)))
    spans = [(part[0, 0], part[-1, 1]) for part in parts]
    without = [text[:start] + text[end:] for start, end in spans]
    found = bundle.classify(bundle.encoder.embed([text, *without]))
    rows, columns = found.given()
    shares = found.probabilities[:, columns[rows == 0]].astype(float).clip(1e-7, 1 - 1e-7)
    weights = logit(shares[0]).sum() - logit(shares[1:]).sum(axis=1)
    best = np.argsort(-np.abs(weights), kind="stable")[:_SHOWN]
    return [Word(word=text[slice(*spans[at])], weight=round(weights[at], 3)) for at in best]
