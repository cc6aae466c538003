"""The shared window, and the bounds on capture."""

import numpy as np
import pytest

from fewlabel_learning.status import status
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.drift.reference import SCORES
from fewlabel_service.monitoring import capture
from fewlabel_service.monitoring.window import Window
from fewlabel_store.items import captured
from fewlabel_store.project import Project
from tests import samples
from tests.answers import record


@pytest.fixture
def served(text_project):
    return ServedModel(Project(text_project))


def send(keeper, served, texts, *, drifting=False):
    """Returns how many captured items wait afterwards."""
    bundle = served.current().bundle
    keeper.offer(texts, bundle.classify(bundle.encoder.embed(texts)).sure)
    keeper.store(served.project, str, drifting=drifting)
    return len(captured.waiting(served.project))


def test_workers_share_the_latest_scores(served, tmp_path):
    territory = served.current().bundle.reference.territory
    scores = np.zeros(70, SCORES)
    scores["confidence"], scores["territory"] = np.arange(70), territory.key
    first = Window(tmp_path, 20)
    first.append(scores[:5], territory)
    second = Window(tmp_path, 20)
    assert second.read().scores["confidence"].tolist() == [0, 1, 2, 3, 4]
    second.append(scores[5:62], territory)
    first.append(scores[62:], territory)
    assert sorted(second.read().scores["confidence"]) == list(range(50, 70))
    np.testing.assert_array_equal(second.read().spots[territory.key], territory.spots)


def test_only_lasting_drift_fills_the_room_and_labels_free_it(served):
    keeper = capture.Capture(50)
    waiting = [send(keeper, served, samples.recipes(60, n), drifting=n > 0) for n in range(6)]
    assert waiting == [10, 10, 10, 10, 50, 50]
    answers = [(key, "recipe") for key in captured.waiting(served.project)]
    record(served.project, answers[:5], "ada")
    assert send(keeper, served, samples.recipes(60, 9), drifting=True) == 50
    assert status(served.project.task()).items == 655


def test_unlabeled_captures_expire_and_labeled_ones_stay(served, monkeypatch):
    keeper = capture.Capture(50)
    send(keeper, served, samples.recipes(10))
    kept = next(iter(captured.waiting(served.project)))
    record(served.project, [(kept, "recipe")], "ada")
    monkeypatch.setattr(capture, "KEPT_SECONDS", -1)
    keeper.store(served.project, str, drifting=False)
    assert status(served.project.task()).items == 601


def test_copies_of_stored_items_are_not_captured(served):
    captured.add(served.project, [text for text, _ in samples.tickets(600)])
    assert status(served.project.task()).items == 600


def test_captured_traffic_turns_familiar_only_with_labels(served):
    def unfamiliar_share():
        refit(served)
        bundle = served.current().bundle
        return bundle.classify(bundle.encoder.embed(samples.recipes(100, 1))).unfamiliar.mean()

    captured.add(served.project, samples.recipes(40))
    served.current().lineup.embed_all()
    record(served.project, [("t20", "login")], "ada")
    assert unfamiliar_share() == 1
    answers = [(key, "recipe") for key in captured.waiting(served.project)]
    record(served.project, answers[:10], "ada")
    assert unfamiliar_share() < 0.3
