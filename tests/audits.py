"""Samples made from plain lists of answers."""

import numpy as np

from fewlabel_models.statistics.sample import Sample


def sample_of(truth, answers, confidence=1.0, accepted=None, weights=None):
    """By default every answer but "none" is accepted."""
    names = sorted({*truth, *answers}, key=lambda name: (name is None, name))
    said, given = (np.array([names.index(n) for n in each], int) for each in (truth, answers))
    accepted = [each is not None for each in answers] if accepted is None else accepted
    weights = np.ones(len(truth)) if weights is None else weights
    confidence = np.broadcast_to(confidence, len(truth))
    return Sample(names, said, given, confidence, np.array(accepted, bool), weights)
