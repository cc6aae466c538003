import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from fewlabel_models.heads.linear import (
    INVERSE_PENALTY,
    SVM_MARGIN,
    Examples,
    fit_head,
    fit_supervised,
    margins,
)
from tests.clusters import clusters


def with_ones(vectors):
    return np.column_stack([vectors, np.ones(len(vectors))])


def test_the_logistic_head_matches_scikit_learn():
    vectors, labels = clusters([60, 30, 10], noise=0.7)
    head = fit_head(Examples.balanced(vectors, labels, 3), 3, iterations=5000)
    reference = LogisticRegression(
        C=INVERSE_PENALTY, class_weight="balanced", fit_intercept=False, tol=1e-8, max_iter=5000
    ).fit(with_ones(vectors), labels)
    expected = reference.predict_proba(with_ones(vectors))
    np.testing.assert_allclose(head.probabilities(vectors), expected, atol=0.02)


def test_the_svm_head_matches_scikit_learn():
    vectors, labels = clusters([40, 40, 40], noise=0.7)
    head = fit_head(Examples.balanced(vectors, labels, 3), 3, "svm", iterations=5000)
    reference = LinearSVC(C=INVERSE_PENALTY / SVM_MARGIN**2, tol=1e-8).fit(vectors, labels)
    expected = reference.decision_function(vectors)
    np.testing.assert_allclose(head.logits(vectors) / SVM_MARGIN, expected, atol=0.03)


@pytest.mark.parametrize("kind", ["logistic", "svm"])
def test_classes_of_forty_five_and_one_are_all_learned(kind):
    vectors, labels = clusters([40, 5, 1])
    assert (fit_supervised(vectors, labels, 3, kind).predict(vectors) == labels).all()


@pytest.mark.parametrize("temperature", [0.1, 1, 10])
def test_a_class_without_examples_keeps_its_column_and_gets_no_probability(temperature):
    vectors, labels = clusters([5, 0, 5])
    head = fit_supervised(vectors, labels, 4).cooled(temperature)
    assert head.known.tolist() == [True, False, True, False]
    assert not head.probabilities(vectors)[:, [1, 3]].any()
    assert (head.predict(vectors) == labels).all()


def test_the_margin_is_the_lead_over_the_runner_up():
    np.testing.assert_allclose(margins(np.array([[0.1, 0.6, 0.3], [0.4, 0.2, 0.4]])), [0.3, 0])
