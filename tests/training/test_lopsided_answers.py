"""Whatever mix of answers people have given so far, the loop goes on."""

import numpy as np
import pytest

from fewlabel_learning.evaluation.report.figures import build_report
from fewlabel_learning.queue.offers import next_to_label
from fewlabel_learning.status import status
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served_tasks import ServedTasks
from fewlabel_models.acquisition import STRATEGIES, Situation, select
from fewlabel_models.answers import Answer
from fewlabel_models.heads.learner import LearnSettings
from fewlabel_models.methods import METHODS
from fewlabel_store.labels import history, tasks
from fewlabel_store.project import Project
from tests.clusters import WIDTH, clusters, evidence_of, pool_of

COUNTS = (0, 0, 1, 1, 2, 3, 25)


def lopsided(random, answers):
    """Some answers are common, and others were given once or never."""
    return random.permutation(np.repeat(np.arange(answers), random.choice(COUNTS, answers)))


@pytest.mark.parametrize("kind", METHODS)
@pytest.mark.parametrize("seed", range(40))
def test_any_counts_of_answers_give_finite_probabilities_and_picks(kind, seed):
    random = np.random.default_rng(seed)
    count = random.integers(1, 5)
    vectors = clusters([40] * (count + 1), noise=0.3, seed=seed)[0]
    given, checked = lopsided(random, count + 1), np.tile(lopsided(random, count + 1), 2)
    labels = np.full(len(vectors), -1)
    for answer in np.unique(given):
        labels[40 * answer : 40 * answer + np.sum(given == answer)] = answer
    if kind == "tags":
        rows = np.r_[np.eye(count + 1, count, dtype=int), np.full((1, count), -1)]
        labels, checked = rows[labels], rows[checked]
    validation = vectors[random.integers(len(vectors), size=len(checked))], checked
    names = ["red", "green", "blue", "black"][: count * random.integers(2)]
    evidence = evidence_of(labels, count, names, np.eye(WIDTH)[: len(names)], validation=validation)
    pool, method = pool_of(vectors), METHODS[kind]

    learned = method.learn(pool, evidence, LearnSettings(), seed=seed)
    assert np.isfinite(method.merit(pool, evidence, True).points)
    assert learned or len(np.unique(given)) < 2
    if learned:
        assert np.isfinite([*learned.classify(vectors).certainty, *learned.thresholds]).all()
    everything = np.ones(len(vectors), bool)
    situation = Situation(pool, labels, learned and learned.head, count, everything, ~everything)
    for strategy in STRATEGIES:
        assert len({each.index for each in select(strategy, situation, 3, seed=0)}) == 3


@pytest.mark.parametrize("kind", METHODS)
@pytest.mark.parametrize("seed", range(2))
def test_refits_and_reports_count_every_answer_however_rare(text_project, kind, seed):
    random, project = np.random.default_rng(seed), Project(text_project)
    task, total = tasks.add(project, "other", kind), 0
    (everyone := ServedTasks(project)).ready("other")
    served, choices = everyone.of(task), ["billing", "login", "k7", None]
    if kind == "tags":
        choices = [["billing"], ["login", "billing"], ["k7"], []]
    for purpose in ("train", "audit", "train", "audit"):
        given = lopsided(random, len(choices)).tolist() or [3]
        offers = next_to_label(served.current(), len(given), "ann", purpose=purpose).offers
        answers = [Answer.of(choices[at], "ann") for at in given]
        history.record(task, list(map(history.Given, [each.item.id for each in offers], answers)))
        total += len(offers)
        refit(served)
        build_report(served.current())
        assert (status(task).labeled, status(task).refit_pending) == (total, False)
