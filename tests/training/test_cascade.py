"""The student that answers easy texts, against the same head without it."""

import shutil

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import fewlabel
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.cascade.student import Student
from fewlabel_store.project import Project
from tests import samples
from tests.conftest import trained
from tests.servers import serving

TEXTS = [text for text, _ in samples.tickets(400, seed=5)]


@pytest.fixture(scope="module")
def project(tmp_path_factory, tiny_text_backbone):
    folder = tmp_path_factory.mktemp("cascade")
    return trained(
        folder / "project", samples.ticket_csv(folder / "a.csv", 2000, 30), tiny_text_backbone
    )


def test_the_student_is_a_ridge_regression_on_common_tokens():
    random = np.random.default_rng(0)
    texts = [random.choice(8, 4, replace=False) for _ in range(200)]
    bags, vectors = np.eye(8)[texts].sum(axis=1) / 2, random.normal(size=(200, 3)).astype("f4")
    expected = Ridge(0.1, fit_intercept=False).fit(bags, vectors).predict(bags)
    assert Student.fit(texts, vectors).guess(texts) == pytest.approx(expected, abs=2e-3)
    assert 99 not in Student.fit([*texts[1:], np.array([99])], vectors).tokens


def test_it_keeps_the_full_models_answers_and_hands_over_what_is_new(project):
    bundle = ServedModel(Project(project)).current().bundle
    taken, _ = bundle.cascade.answers(list(map(bundle.encoder.prepare, TEXTS)))
    assert taken.mean() == pytest.approx(bundle.manifest.cascade.share, abs=0.1)
    full, quick = (bundle.classify(each.embed(TEXTS)) for each in (bundle.encoder, bundle.reader))
    assert np.mean(full.answer == quick.answer) >= 0.99
    assert quick.certainty.mean() == pytest.approx(full.certainty.mean(), abs=0.01)
    assert bundle.classify(bundle.reader.embed(samples.recipes(50))).unfamiliar.all()


def test_every_path_gives_one_answer_alone_or_in_a_batch(project, cli, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    cli("models", "export", "bundle", "-p", copy)
    model = fewlabel.Model(tmp_path / "bundle")
    together = model.predict(TEXTS)
    assert together[:40] == [model.predict(each)[0] for each in TEXTS[:40]]
    with serving(project=copy) as server, fewlabel.Client(server.url) as client:
        assert client.predict(TEXTS) == together
        assert client.drift().state == "steady"
        (line,) = (
            e for e in server.get("/metrics").text.splitlines() if e.startswith("fewlabel_student")
        )
        assert 100 < float(line.split()[1]) < 400
    cli("train", "--no-cascade", "-p", copy)
    assert ServedModel(Project(copy)).current().bundle.cascade is None
