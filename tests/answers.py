"""Short ways to give and read answers."""

from fewlabel_models.answers import Answer
from fewlabel_store.labels import history


def record(project, pairs, annotator, *, settle=False):
    """Store (id, label) pairs, in which None is "none of these"."""
    given = [history.Given(key, Answer.of(label, annotator)) for key, label in pairs]
    return history.record(project.task(), given, settle=settle)


def said(label):
    """A record's answer, if it has a label."""
    return None if label is None else Answer.of(label)


def label_of(item):
    return item.answer and item.answer.label
