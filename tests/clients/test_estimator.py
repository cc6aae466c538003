"""`fewlabel.Classifier`, as a notebook uses it."""

import gc
import pickle
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import fewlabel
from fewlabel_models.runtime.encoder import Encoder
from tests import samples

TEXTS, TOPICS = map(list, zip(*samples.tickets(90), strict=True))
NEW, TRUTH = map(list, zip(*samples.tickets(30, seed=9), strict=True))


@pytest.fixture
def blank(tiny_text_backbone):
    return fewlabel.Classifier(backbone=str(tiny_text_backbone))


def test_the_loop_from_a_few_labels_to_a_bundle_leaves_no_files(blank, tmp_path, monkeypatch, cli):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    model = clone(blank).fit(pd.Series(TEXTS), pl.Series(TOPICS[:2] + [None] * 88))
    assert model.classes_.tolist() == ["billing", "shipping"]
    asked = model.next_to_label(9)
    assert len(set(asked) - {0, 1}) == 9
    model.partial_fit([TEXTS[at] for at in asked], [TOPICS[at] for at in asked])
    assert model.predict(pl.DataFrame({"body": NEW})).tolist() == TRUTH
    assert model.score([*NEW, "my"], [*TRUTH, None]) == 1
    shares = model.predict_proba(NEW)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(NEW), shares)

    model.save_bundle(tmp_path / "bundle")
    model.save_project(tmp_path / "project")
    served = fewlabel.Model(tmp_path / "bundle")
    assert [each.confidence for each in served.predict(NEW)] == pytest.approx(shares.max(axis=1))
    assert np.allclose(served.embed(NEW).vectors, model.transform(NEW), atol=1e-6)
    assert cli("status", "-p", "project", "--json").json["labeled"] == 11
    del model
    gc.collect()
    assert not list(scratch.glob("fewlabel*"))


def test_cross_validation_embeds_each_text_once(blank, monkeypatch):
    texts, rows, run = [f"{text} today" for text in TEXTS], [], Encoder.run
    monkeypatch.setattr(
        Encoder, "run", lambda *given, **how: rows.append(len(given[1])) or run(*given, **how)
    )
    pipeline = make_pipeline(FunctionTransformer(np.char.lower), blank)
    assert cross_val_score(pipeline, texts, np.arange(90) % 3, cv=3).tolist() == [1, 1, 1]
    assert sum(rows) - len(texts) <= 3 * (3 + 3)  # Each fit checks its export, and reads the names.


def test_tags_and_none_of_these(blank):
    texts, tags = map(list, zip(*samples.tagged(90), strict=True))
    model = clone(blank).fit(texts, tags[:70] + [None] * 20)
    assert (
        model.score(texts[70:], tags[70:])
        == np.mean(
            [
                said == truth
                for said, truth in zip(model.predict(texts[70:]), tags[70:], strict=True)
            ]
        )
        > 0.6
    )
    model = blank.set_params(none="other").fit(TEXTS + samples.recipes(9), TOPICS + ["other"] * 9)
    assert model.predict([*samples.recipes(1, seed=3), NEW[0]]).tolist() == ["other", "billing"]
    with pytest.raises(ValueError, match=r"X\[1\]"):
        model.predict(["fine", None])


def test_images_as_paths_and_as_arrays(image_template):
    paths = (
        sorted((image_template.parent / "pictures").rglob("*.png"))[:60:2]
        + sorted((image_template.parent / "pictures").glob("red-*.png"))[:10]
    )
    model = fewlabel.Classifier(backbone=str(image_template.parent / "backbone"))
    model.fit(list(map(str, paths)), [path.name.split("-")[0] for path in paths])
    plain = np.array([np.full((32, 32, 3), each, np.uint8) for each in samples.COLOURS.values()])
    assert model.predict(plain).tolist() == list(samples.COLOURS)


@pytest.mark.slow
def test_scikit_learns_own_checks():
    ours = {"check_supervised_y_no_nan": "NaN means unlabeled, as in a data frame."}
    results = check_estimator(
        fewlabel.Classifier(), expected_failed_checks=ours, on_fail=None, on_skip=None
    )
    assert [
        (e["check_name"], str(e["exception"])[:300]) for e in results if e["status"] == "failed"
    ] == []
