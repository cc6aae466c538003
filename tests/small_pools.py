"""Small labeled pools of each kind, as (inputs, labels), that need no download."""

import hashlib
import io

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from fewlabel_training.corpora.corpus import Corpus

TOPICS = [
    ["card", "refund", "invoice", "charge", "payment", "receipt", "fee", "balance"],
    ["parcel", "courier", "address", "tracking", "delivery", "package", "depot", "van"],
    ["password", "login", "account", "locked", "reset", "username", "code", "email"],
]


def png(pixels):
    Image.fromarray(np.asarray(pixels, np.uint8)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def pool(kind, count=240):
    """Handwritten digits as images or as vectors, or three-word texts on three topics."""
    if kind == "text":
        rng, labels = np.random.default_rng(0), np.arange(count) % len(TOPICS)
        return [" ".join(rng.choice(TOPICS[each], 3, replace=False)) for each in labels], labels
    digits = load_digits()
    if kind == "image":
        return [png(each * 15) for each in digits.images[:count]], digits.target[:count]
    return list(digits.data[:count].astype(np.float32)), digits.target[:count]


def in_memory(kind, inputs):
    """A corpus with no project behind it."""
    digest = hashlib.sha256()
    for each in inputs:
        digest.update(each.encode() if isinstance(each, str) else bytes(each))
    return Corpus(kind, len(inputs), lambda at: [inputs[i] for i in at], digest.hexdigest())


def neighbour_accuracy(vectors, labels):
    """The share of unit vectors whose nearest other has their label."""
    similarities = vectors @ vectors.T - 3 * np.eye(len(vectors))
    return np.mean(labels[similarities.argmax(axis=1)] == labels)


def separation(vectors, labels):
    """The share of the variance that lies between the classes."""
    means = np.array([vectors[labels == each].mean(axis=0) for each in labels])
    return means.var(axis=0).sum() / vectors.var(axis=0).sum()
