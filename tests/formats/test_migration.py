"""A store of format 0002, written row by row, in either database."""

import secrets
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa
from alembic import command, config

from fewlabel_learning.status import status
from fewlabel_store.database import pairing
from fewlabel_store.items import catalog
from fewlabel_store.labels import classes, history, leases
from fewlabel_store.labels.review_counts import pseudo_label_reviews
from fewlabel_store.labels.snapshot import snapshot
from fewlabel_store.project import STORE_FILE, Project
from tests.answers import label_of, record

ROWS = """
UPDATE project SET kind = 'text', next_row = 6, revision = 17;
INSERT INTO classes (key, name, declared, merged_into, since)
    VALUES ('old', 'old', false, 2, -1), ('new', 'new', true, NULL, 9);
INSERT INTO items ("row", id, hash, text, split, draw, declared, reached, captured, disputed,
        label_id, class_id) VALUES
    (0, 'pooled', '0', 'a', 'pool', 0.5, false, false, false, true, 2, NULL),
    (1, 'first', '1', 'b', 'validation', 0.01, false, true, false, false, 3, 2),
    (2, 'leased', '2', 'c', 'validation', 0.04, false, true, false, false, NULL, NULL),
    (3, 'ahead', '3', 'd', 'validation', 0.07, false, false, false, false, NULL, NULL),
    (4, 'declared', '4', 'e', 'validation', 0.9, true, true, false, false, 4, 2),
    (5, 'test', '5', 'f', 'test', 0.08, false, true, false, false, NULL, NULL);
INSERT INTO labels (item_row, action, class_id, pseudo_class_id, annotator, selection, created_at)
    VALUES (0, 'label', 1, 1, 'ann', 'review', 0), (0, 'label', NULL, NULL, 'bob', 'direct', 0),
    (1, 'label', 1, NULL, 'ann', 'audit', 0), (4, 'label', 2, NULL, 'import', 'import', 0),
    (2, 'skip', NULL, NULL, 'bob', 'audit', 0);
INSERT INTO leases VALUES (2, 'ann', 'audit', 1e11);
INSERT INTO review_counts VALUES ('review', false, 3, 3)
"""


@pytest.fixture
def project(tmp_path, either_database):
    url, token = pairing.configured_url(), secrets.token_hex(16)
    engine = sa.create_engine(
        url.replace("postgresql", "postgresql+psycopg", 1)
        if url
        else f"sqlite:///{tmp_path / STORE_FILE}"
    )
    with engine.begin() as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "fewlabel_store.database:migrations")
        command.upgrade(settings, "0002")
        for statement in ROWS.split(";"):
            connection.execute(sa.text(statement))
        if url:
            connection.execute(sa.text(f"UPDATE project SET pairing = '{token}'"))
            (tmp_path / STORE_FILE).write_text(f"pairing={token}\n")
    engine.dispose()
    with closing(Project(tmp_path)) as project:
        yield project


def test_the_first_task_takes_over_everything(project):
    task = project.task()
    known, found = snapshot(task), status(task)
    assert (task.kind, task.revision, task.target_precision) == ("class", 17, 0.95)
    assert (found.labeled, found.none_of_these, found.disputed) == (3, 1, 1)
    assert (known.classes, known.training.classes.tolist()) == (["new"], [known.none])
    assert (known.validation.rows.tolist(), known.skipped.tolist()) == ([1, 4], [2])
    np.testing.assert_allclose(known.validation.chances, [0.4, np.nan])
    assert pseudo_label_reviews(task) == {("review", True): 1, ("review", False): 3}
    assert classes.current_names(task, ["old"]) == ["new"]
    assert leases.grant(task, {2: "herding"}, "eve", 60) == set()

    record(project, [("first", "third"), ("declared", "third")], "eve")
    assert history.undo(task, "bob", "pooled") == "pooled"
    labels = [label_of(item) for page in catalog.pages(task) for item in page]
    assert labels == ["new", "new", None, None, "new", None]
