"""The audit's order, which labels count, and the weights that make them a fair sample."""

from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa

from fewlabel_store.database.schema import audits, items
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items import reserve
from fewlabel_store.items.intake import add_records
from fewlabel_store.labels import audit, history, leases
from fewlabel_store.labels.snapshot import final_labels, snapshot
from fewlabel_store.project import Project
from tests.answers import record, said


def place(connection, draws, splits=None):
    placed = zip(draws, splits or ["validation"] * len(draws), strict=True)
    rows = [{"at": at, "draw": draw, "split": split} for at, (draw, split) in enumerate(placed)]
    connection.execute(sa.update(items).where(items.c.row == sa.bindparam("at")), rows)


def reserve_of(project, draws, splits=None):
    """Items 0, 1, ... with these draws, reserved for validation unless `splits` says otherwise."""
    add_records(project, "text", [Record("", f"text {n}", str(n)) for n in range(len(draws))])
    with project.database.write() as connection:
        place(connection, draws, splits)
    return project.task()


@pytest.fixture
def project(tmp_path, either_database):
    with closing(Project(tmp_path, create=True)) as project:
        yield project


def order(task, interest=audit.EVEN):
    with task.read() as connection:
        return audit.order(connection, task, interest)


def ask(task, count, interest=audit.EVEN):
    rows = order(task, interest)[:count]
    leases.grant(task, dict.fromkeys(rows, leases.AUDIT), "ann", 60, interest)
    record(task.project, [(str(row), "a") for row in rows], "ann")
    return rows


def chances(task):
    found = snapshot(task).validation
    return dict(zip(found.rows.tolist(), found.chances.tolist(), strict=True))


def test_each_chance_is_the_largest_cut_off_over_the_reserves_cut(project):
    task = reserve_of(project, [0.01, 0.02, 0.03, 0.05, 0.08])
    assert order(task) == [0, 1, 2, 3, 4]
    assert ask(task, 2, {0: 0.4, 1: 0.2}) == [0, 2]  # Priorities .025, .1, .03, .05, .08
    assert chances(task) == pytest.approx({0: 0.2, 2: 0.5})
    assert ask(task, 1, {2: 0.1, 3: 0.1}) == [1]
    assert chances(task) == pytest.approx({0: 0.8, 1: 0.8, 2: 0.5})
    ask(task, 9)
    assert chances(task) == dict.fromkeys(range(5), 1)


def test_what_was_reached_is_asked_first_and_its_skips_are_known(project):
    task = reserve_of(project, [0.01, 0.02, 0.03, 0.04], ["validation", "test"] * 2)
    history.skip(task, ["0", "1", "3"], "ann")
    leases.grant(task, {2: leases.AUDIT}, "ann", 60)
    assert order(task, {0: 0.01, 1: 0.01}) == [0, 1, 2, 3]
    assert (snapshot(task).skipped.tolist(), final_labels(task).skipped.tolist()) == ([0], [1])
    record(project, [("0", None), ("1", None)], "bob")
    known, final = snapshot(task), final_labels(task)
    assert (len(known.skipped), known.validation.classes.tolist()) == (0, [known.none])
    assert (final.answers[1].classes, final.chances) == (set(), pytest.approx({1: 0.4}))


def test_direct_labels_count_up_to_the_first_gap_in_their_own_half(project):
    task = reserve_of(project, [0.01, 0.02, 0.03, 0.04], ["test", *["validation"] * 3])
    record(project, [("1", "a"), ("3", "a")], "ann")
    assert chances(task) == pytest.approx({1: 0.3})
    revision = task.revision
    record(project, [("0", "a")], "ann")
    assert (chances(task), task.revision) == (pytest.approx({1: 0.3}), revision)


def test_a_declared_sample_has_no_chance_and_a_falling_cut_raises_the_others(project, monkeypatch):
    task = reserve_of(project, [0.01, 0.02, 0.04, 0.09])
    ask(task, 1)
    add_records(project, "text", [Record("", "declared", answer=said("a"))], split="validation")
    monkeypatch.setattr(reserve, "MAX_RESERVED", 2)
    with project.database.write() as connection:
        reserve.trim(connection)
    assert chances(task) == pytest.approx({0: 0.5, 4: np.nan}, nan_ok=True)


def test_weights_undo_interests_that_change_between_rounds(tmp_path):
    """A quarter of the items are wanted, and every round favours them, each in its own way."""
    rng, size, weighted, plain = np.random.default_rng(0), 200, [], []
    wanted = np.arange(size) % 4 == 0
    task = reserve_of(Project(tmp_path, create=True), [0.1] * size)
    with task.write() as connection:
        for _ in range(60):
            connection.execute(sa.delete(audits))
            place(connection, rng.uniform(0, 0.1, size).tolist())
            asked = set()
            for others in (0.5, 0.15, 0.3):
                liking = np.where(wanted, 1, others) * rng.uniform(0.5, 1, size)
                interest = dict(enumerate(liking.tolist()))
                asked |= set(audit.order(connection, task, interest)[len(asked) :][:20])
                audit.reach(connection, task, asked, interest)
            found = [each for each in audit.reserved(connection, task.id) if each.row in asked]
            sample = wanted[[each.row for each in found]]
            weights = [1 / audit.chance(each, 0.1) for each in found]
            weighted.append(np.average(sample, weights=weights))
            plain.append(sample.mean())
    assert np.mean(weighted) == pytest.approx(0.25, abs=0.015)  # About two standard errors.
    assert np.mean(plain) > 0.45
