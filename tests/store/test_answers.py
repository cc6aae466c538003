"""Blind answers, retries, machines' answers, and tasks that leave each other alone."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from fewlabel_learning.status import status
from fewlabel_models.answers import Answer
from fewlabel_models.errors import Conflict, InvalidInput, NotFound
from fewlabel_store.database import schema
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items import catalog
from fewlabel_store.items.erasure import delete_items
from fewlabel_store.items.intake import add_records
from fewlabel_store.labels import audit, classes, history, leases
from fewlabel_store.labels.history import Given
from fewlabel_store.labels.review_counts import pseudo_label_reviews
from fewlabel_store.labels.snapshot import snapshot
from fewlabel_store.project import Project
from tests.answers import record, said


@pytest.fixture
def task(tmp_path, either_database):
    """Items 0 to 99, of which 0 to 4 are in the pool."""
    with closing(Project(tmp_path, create=True)) as project:
        records = [Record("", f"text {n}", str(n)) for n in range(100)]
        add_records(project, "text", records[:5], split="pool")
        add_records(project, "text", records[5:])
        yield project.task()


@pytest.fixture
def audited(task):
    """The id of an item that ann holds on an audit lease."""
    with task.read() as connection:
        row = audit.order(connection, task)[0]
    leases.grant(task, {row: leases.AUDIT}, "ann", 60)
    return str(row)


def answer(task, key):
    [item] = catalog.describe(task, catalog.find_rows(task.project, [key])).values()
    return item.answer


def opinions(task):
    found = history.disputes(task, 9).values()
    return [{who: each.label for who, each in held.items()} for held in found]


@pytest.mark.parametrize(("who", "blind"), [("bob", "ann"), ("ann", "ann (audit)")])
def test_a_blind_answer_outranks_later_opinions_until_it_is_settled(task, audited, who, blind):
    record(task.project, [(audited, None)], "ann")
    assert record(task.project, [(audited, "guess")], who).disputed == 1
    assert answer(task, audited) == Answer.of(None, "ann")
    assert opinions(task) == [{blind: None, who: "guess"}]
    record(task.project, [(audited, "right")], "lead", settle=True)
    assert (answer(task, audited).label, opinions(task)) == ("right", [])
    record(task.project, [(audited, "another guess")], who)
    assert answer(task, audited).label == "right"


def test_an_audit_answer_that_is_undone_can_be_given_again_blind(task, audited):
    record(task.project, [(audited, "slip")], "ann")
    history.undo(task, "ann")
    record(task.project, [(audited, "meant")], "ann")
    record(task.project, [(audited, "guess")], "bob")
    assert answer(task, audited).label == "meant"


def test_a_label_on_anothers_audit_lease_is_not_blind_and_leaves_the_lease(task, audited):
    record(task.project, [(audited, "guess")], "bob")
    record(task.project, [(audited, "blind")], "ann")
    record(task.project, [(audited, "another guess")], "bob")
    assert answer(task, audited).label == "blind"


def test_a_label_after_the_audit_lease_was_given_back_is_not_blind(task, audited):
    leases.release(task, "ann")
    record(task.project, [(audited, "guess")], "ann")
    record(task.project, [(audited, "later")], "bob")
    assert answer(task, audited).label == "later"


@pytest.mark.parametrize("labeled_before", [False, True])
def test_a_declared_sample_keeps_its_labels(task, labeled_before):
    record(task.project, [("0", "a")] * labeled_before, "bob")
    add_records(task.project, "text", [Record("", "text 0", "0", said("a"))], split="test")
    history.record(task, [Given("0", Answer.of("b", "label-studio:1"), external_id="7")])
    assert (answer(task, "0").label, status(task).disputed) == ("a", 1)


def test_a_retried_skip_needs_one_undo(task):
    for _ in range(2):
        history.skip(task, ["0"], "ann")
    assert history.undo(task, "ann") == "0"
    history.skip(task, ["1"], "ann", "first")
    history.undo(task, "ann")
    history.skip(task, ["1"], "ann", "first")
    with task.read() as connection:
        assert history.skipped_by(connection, task, "ann") == []


def test_a_retried_undo_takes_back_one_answer(task):
    for label in "abcd":
        record(task.project, [("0", label)], "ann")
    record(task.project, [("1", "a")], "ann")
    assert [history.undo(task, "ann", None, "first") for _ in range(2)] == ["1", "1"]
    assert [history.undo(task, "ann", "0") for _ in range(2)] == ["0", "0"]
    assert answer(task, "0").label == "c"
    for request in ("second", "third", "second"):
        history.undo(task, "ann", "0", request)
    assert answer(task, "0").label == "a"
    with pytest.raises(Conflict, match="nothing to undo"):
        history.undo(task, "bob", None, "first")


def test_none_of_these_is_an_answer_in_every_count(task):
    guess = Answer.of(None, machine=True)
    history.record(task, [Given("0", Answer.of(None), guess), Given("1", Answer.of("a"), guess)])
    record(task.project, [("2", None)], "ann")
    known, found = snapshot(task), status(task)
    assert (known.training.classes.tolist(), known.none) == ([1, 0, 1], 1)
    assert (found.labeled, found.training_labels, found.none_of_these) == (3, 3, 2)
    assert pseudo_label_reviews(task) == {(history.DIRECT, True): 1, (history.DIRECT, False): 1}


def test_a_machines_answer_is_never_a_persons(task, audited):
    record(task.project, [("0", "a")], "ann")
    machine = Answer.of("a", "ann", machine=True)
    history.record(task, [Given("1", machine), Given(audited, machine)])
    history.record(task, [Given("0", Answer.of(None, "rule", machine=True))])
    add_records(task.project, "text", [Record("", "new", "new", machine)])
    assert (status(task).labeled, status(task).disputed, answer(task, "0").label) == (1, 0, "a")
    assert history.undo(task, "ann") == "0"
    with pytest.raises(InvalidInput, match="no class named 'typo'"):
        history.record(task, [Given("2", Answer.of("typo", machine=True))])


def test_tasks_share_items_and_nothing_else(task, audited):
    with task.write() as connection:
        facts = {"name": "tags", "kind": "tags", "target_precision": 0.9, "revision": 0}
        connection.execute(sa.insert(schema.tasks).values(facts))
    record(task.project, [("0", "a"), ("1", "b")], "ann")
    tags, both = task.project.task("tags"), Answer(frozenset("ab"), "ann")
    before = (status(task), task.revision)
    assert leases.grant(tags, {int(audited): leases.AUDIT}, "bob", 60)
    history.record(tags, [Given("0", both), Given(audited, both)])
    classes.rename(tags, "a", "apple")
    tags.set_target_precision(0.8)
    assert (status(task), task.revision, task.target_precision) == (*before, 0.95)
    assert (answer(task, "0").classes, answer(tags, "0").classes) == ({"a"}, {"apple", "b"})
    assert catalog.answered_rows(tags, ["b"]).tolist() == [0, int(audited)]
    with pytest.raises(InvalidInput, match="takes one class"):
        history.record(task, [Given("2", both)])

    revisions = [each.revision + 1 for each in (task, tags)]
    delete_items(task.project, ["0"])
    assert [(each.revision, status(each).labeled) for each in (task, tags)] == [
        (revision, 1) for revision in revisions
    ]
    with pytest.raises(NotFound, match="no task named 'other'"):
        status(task.project.task("other"))


@pytest.mark.parametrize("target", [0.49, 1, 95, float("nan")])
def test_a_target_precision_is_a_share_under_one(task, target):
    revision = task.revision
    with pytest.raises(InvalidInput, match=r"at least 0\.5 and under 1"):
        task.set_target_precision(target)
    for _ in range(2):
        task.set_target_precision(0.5)
    assert (task.target_precision, task.revision) == (0.5, revision + 1)
