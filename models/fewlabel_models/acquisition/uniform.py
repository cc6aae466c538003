"""The baseline: every candidate is equally likely."""

from collections.abc import Iterator

import numpy as np

from fewlabel_models.acquisition.situation import Pick, Situation


def uniform(situation: Situation, count: int, random: np.random.Generator) -> Iterator[Pick]:
    for index in random.permutation(situation.candidates):
        yield Pick(int(index), "Drawn at random")
