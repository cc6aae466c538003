import io

import numpy as np
from PIL import Image

from fewlabel_models.geometry.near_copies import near_copies
from fewlabel_store.database.schema import SEARCHABLE
from fewlabel_store.files.sources.records import ReadOptions
from fewlabel_store.items import catalog
from fewlabel_store.items.file_import import add_path
from fewlabel_store.project import Project
from fewlabel_training.corpora.project_corpus import raw_features, without_near_copies
from fewlabel_training.modalities.training import training_of
from tests.small_pools import TOPICS, pool


def test_an_enlarged_jpeg_is_a_near_copy_of_its_original_alone():
    images = pool("image")[0]
    enlarged = Image.open(io.BytesIO(images[7])).resize((96, 96), Image.Resampling.BICUBIC)
    enlarged.save(file := io.BytesIO(), "JPEG")
    marked = near_copies(
        training_of("image").fingerprint(images),
        training_of("image").fingerprint([file.getvalue()]),
    )
    assert np.flatnonzero(marked).tolist() == [7]


def test_a_text_with_other_case_and_punctuation_is_a_near_copy_of_its_original_alone():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(np.ravel(TOPICS), 14)) for _ in range(200)]
    copy = training_of("text").fingerprint([texts[7].upper() + "!"])
    assert np.flatnonzero(near_copies(training_of("text").fingerprint(texts), copy)).tolist() == [7]


def test_a_column_in_huge_units_neither_makes_nor_hides_a_near_copy(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(300, 12)) * [1e6, *[1] * 11]
    vectors[7] = vectors[0] * 1.001
    np.save(tmp_path / "vectors.npy", vectors.astype(np.float32))
    add_path(tmp_path / "project", tmp_path / "vectors.npy", ReadOptions())
    project = Project(tmp_path / "project")
    rows = catalog.rows_in(project, SEARCHABLE)
    kept = without_near_copies(rows[1:], rows[:1], raw_features(project, rows))
    assert np.setdiff1d(rows[1:], kept).tolist() == [rows[7]]
