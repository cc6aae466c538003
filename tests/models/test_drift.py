"""The drift reference and its tests, on clusters whose right answers are known."""

import numpy as np
import pytest
from scipy import stats
from sklearn.decomposition import TruncatedSVD

from fewlabel_models.drift import statistics
from fewlabel_models.drift.reference import Reference, estimated_accuracy
from fewlabel_models.drift.territory import MAX_PROTOTYPES, Territory
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.geometry.prototypes import principal_axes
from fewlabel_models.heads.linear import LinearHead
from tests.clusters import classified

WIDTH, CLASSES, NOVEL = 24, 6, 6
CENTRES = unit(np.random.default_rng(0).standard_normal((CLASSES + 1, WIDTH)))
HEAD = LinearHead(6 * CENTRES[:CLASSES].T, np.zeros(CLASSES, np.float32))


def draw(count, seed, classes=range(CLASSES)):
    random = np.random.default_rng(seed)
    centres = CENTRES[random.choice(list(classes), count)]
    return unit(centres + random.normal(0, 0.15, centres.shape))


def territory_of(pool, held_out, newcomers=None, labeled=None):
    return Territory.fit(
        pool,
        labeled=np.zeros(len(pool), bool) if labeled is None else labeled,
        newcomers=pool[:0] if newcomers is None else newcomers,
        held_out=held_out,
        base_width=WIDTH,
    )


def reference_of(pool, held_out, head=HEAD, **more):
    territory, probabilities = territory_of(pool, held_out, **more), head.probabilities(held_out)
    return Reference.of(territory, probabilities, classified(head, territory, held_out))


def scores_of(reference, vectors, head=HEAD):
    found = classified(head, reference.territory, vectors)
    return reference.scores(found, np.random.default_rng(0))


def fired(scores, *references):
    """The last reference is the served one."""
    spots = {each.territory.key: each.territory.spots for each in references}
    tests = statistics.drift_tests(scores, references[-1], spots)
    assert np.isfinite([[test.value, test.limit] for test in tests]).all()
    return {test.name for test in tests if test.fired}


def with_novel(count, seed):
    return np.vstack([draw(500 - count, seed), draw(count, seed, [NOVEL])])


POOL, HELD_OUT = draw(2000, 1), draw(500, 2)


@pytest.fixture(scope="module")
def reference():
    return reference_of(POOL, HELD_OUT)


def test_the_axes_keep_as_much_as_a_singular_value_decomposition():
    best = TruncatedSVD(6, algorithm="arpack").fit_transform(POOL)
    assert ((POOL @ principal_axes(POOL, 6)) ** 2).sum() > 0.98 * (best**2).sum()


def test_a_reference_is_bounded_and_reads_back_the_same(reference, tmp_path):
    assert len(reference.territory.prototypes) <= MAX_PROTOTYPES
    reference.write(tmp_path / "drift.npz")
    again, vectors = Reference.read(tmp_path / "drift.npz"), with_novel(50, 3)
    np.testing.assert_array_equal(scores_of(again, vectors), scores_of(reference, vectors))


@pytest.mark.parametrize(("size", "reserved"), [(2000, 200), (800, 0), (200, 10), (12, 1)])
def test_few_ordinary_inputs_are_unfamiliar_and_most_novel_ones_are(size, reserved):
    territory = territory_of(draw(size, 3, [0, 1]), draw(reserved, 4, [0, 1]))
    assert territory.locate(draw(1000, 5, [0, 1])).unfamiliar.mean() < (0.1 if size > 12 else 0.2)
    assert territory.locate(draw(200, 6, [NOVEL])).unfamiliar.mean() > 0.85


def test_unshifted_windows_seldom_fire_whatever_the_references_own_error():
    pool, alarms = draw(400, 1), 0
    for seed in range(10, 130):
        reference = reference_of(pool, draw(100, seed))
        alarms += bool(fired(scores_of(reference, draw(200, seed + 1000)), reference))
    assert alarms <= 4  # At a rate of 1%, more has a chance below 1%.


@pytest.mark.parametrize("count", [5, 500, 50_000])
def test_an_unshifted_window_of_any_size_is_quiet(reference, count):
    assert fired(scores_of(reference, draw(count, 7)), reference) == set()


def test_a_small_new_class_is_found_by_where_it_gathers(reference):
    assert "novelty" in fired(scores_of(reference, with_novel(30, 8)), reference)


def test_repeats_of_ordinary_inputs_are_no_novelty(reference):
    assert "novelty" not in fired(scores_of(reference, np.tile(draw(100, 9), (5, 1))), reference)


def test_one_strange_input_sent_all_day_fires(reference):
    flood = np.tile(draw(1, 9, [NOVEL]), (500, 1))
    assert "unfamiliar" in fired(scores_of(reference, flood), reference)


def test_a_one_class_window_shifts_the_mix_only_if_the_pool_had_others(reference):
    window = draw(500, 10, [0])
    assert "class_mix" in fired(scores_of(reference, window), reference)
    narrow = reference_of(draw(600, 1, [0]), draw(200, 2, [0]))
    assert fired(scores_of(narrow, window), narrow) == set()


def test_confidence_drift_is_cliffs_delta(reference):
    scores = scores_of(reference, with_novel(200, 11))
    wins = stats.mannwhitneyu(reference.confidences, scores["confidence"]).statistic
    test = statistics.confidence_drop(scores["confidence_rank"], len(reference.confidences))
    assert test.value == pytest.approx(2 * wins / 500 / 500 - 1, abs=0.003)
    assert test.fired


def test_the_limit_on_the_unfamiliar_share_is_the_beta_binomial_quantile(reference):
    test = statistics.unfamiliar_share(np.zeros(400, bool), reference.territory)
    assert test.limit == stats.betabinom(400, 25, 476).ppf(0.999) / 400


@pytest.mark.parametrize("pool", [POOL, draw(2500, 20)], ids=["same pool", "other pool"])
@pytest.mark.parametrize("share_before", [1, 0.5])
def test_a_refit_neither_raises_an_alarm_nor_hides_one(reference, pool, share_before):
    sharper = HEAD.cooled(0.3)
    refitted, cut = reference_of(pool, HELD_OUT, sharper), int(500 * share_before)
    for novel_count in (0, 60):
        window = np.random.default_rng(0).permutation(with_novel(novel_count, 12))
        scores = [scores_of(reference, window[:cut]), scores_of(refitted, window[cut:], sharper)]
        alarms = fired(np.concatenate(scores), reference, refitted)
        assert "novelty" in alarms if novel_count else not alarms


def test_a_taught_class_stops_being_novel(reference):
    head = LinearHead(6 * CENTRES.T, np.zeros(CLASSES + 1, np.float32))
    taught = reference_of(POOL, HELD_OUT, head, newcomers=draw(100, 13, [NOVEL]))
    assert taught.territory.key == reference.territory.key
    assert fired(scores_of(taught, with_novel(50, 14), head), taught) == set()


def test_estimated_accuracy_is_the_confidence_until_inputs_turn_strange(reference):
    ordinary, mixed = scores_of(reference, draw(500, 15)), scores_of(reference, with_novel(150, 15))
    assert estimated_accuracy(ordinary) == pytest.approx(ordinary["confidence"].mean(), abs=0.025)
    assert estimated_accuracy(mixed) == pytest.approx(0.7 * ordinary["confidence"].mean(), abs=0.05)
    assert mixed["confidence"].mean() > estimated_accuracy(mixed) + 0.05
