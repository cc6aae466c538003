"""The label history, against examples and against a simple model of the store."""

import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.status import status
from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.answers import Answer
from fewlabel_models.errors import Conflict, InvalidInput, NotFound
from fewlabel_store.database import schema
from fewlabel_store.database.pairing import URL_VARIABLE
from fewlabel_store.database.transfer import move_to_postgres
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items import catalog
from fewlabel_store.items.erasure import delete_items
from fewlabel_store.items.intake import add_records
from fewlabel_store.labels import classes, history, leases
from fewlabel_store.labels.history import Given
from fewlabel_store.labels.review_counts import pseudo_label_reviews
from fewlabel_store.project import Project
from fewlabel_training.train import train
from tests import samples
from tests.answers import label_of, record, said


@pytest.fixture
def project(tmp_path, either_database):
    project = Project(tmp_path, create=True)
    add_records(
        project, "text", [Record("", "one", "1", said("a")), Record("", "two", "2", said("b"))]
    )
    with closing(project):
        yield project


def current(project):
    return {item.id: label_of(item) for page in catalog.pages(project.task()) for item in page}


def test_the_migrations_build_todays_schema(project):
    with project.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_store_from_a_newer_release_is_refused(project):
    with project.database.write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InvalidInput, match="Upgrade fewlabel"):
        Project(project.folder)


def test_one_unknown_id_stores_none_of_the_labels(project):
    with pytest.raises(NotFound, match="'3'"):
        record(project, [("1", "new"), ("3", "a")], "ann")
    assert (current(project), status(project.task()).classes) == ({"1": "a", "2": "b"}, ["a", "b"])


def test_two_opinions_are_kept_until_one_settles_them(project):
    assert record(project, [("1", "b")], "ann").disputed == 0
    assert record(project, [("1", None)], "bob").disputed == 1
    assert record(project, [("1", "b")], "ann").unchanged == 1
    assert history.disputes(project.task(), 10) == {
        0: {"ann": Answer.of("b", "ann"), "bob": Answer.of(None, "bob")}
    }
    record(project, [("1", "b")], "ann", settle=True)
    assert (history.disputes(project.task(), 10), current(project)["1"]) == ({}, "b")
    with project.database.read() as connection:
        rows = connection.execute(sa.select(schema.labels).filter_by(item_row=0)).all()
    assert [each.annotator for each in rows] == ["import", "ann", "bob", "ann"]


def test_a_label_sent_under_an_old_name_reaches_the_renamed_class(project):
    classes.rename(project.task(), "a", "apple")
    record(project, [("2", "A")], "ann")
    assert current(project) == {"1": "apple", "2": "apple"}
    with pytest.raises(Conflict, match="Merge"):
        classes.rename(project.task(), "b", "Apple")


def test_a_late_retry_does_not_overturn_a_settlement(project):
    record(project, [("1", "b")], "ann")
    record(project, [("1", "c")], "lead", settle=True)
    assert record(project, [("1", "b")], "ann").stored == 0
    assert current(project)["1"] == "c"


def test_two_labels_for_one_id_in_one_request_are_refused(project):
    with pytest.raises(InvalidInput, match="both 'a' and 'b'"):
        record(project, [("1", "a"), ("1", "b")], "ann")


def test_a_stale_name_cannot_merge_the_class_it_became(project):
    classes.declare(project.task(), ["c"])
    history.merge_classes(project.task(), "a", "b")
    with pytest.raises(Conflict, match="has become 'b'"):
        history.merge_classes(project.task(), "a", "c")


def test_a_skip_spares_other_leases_and_an_undo_takes_the_item_back(project):
    add_records(project, "text", [Record("", "three", "3"), Record("", "four", "4")])
    leases.grant(project.task(), {2: "herding"}, "bob", 60)
    history.skip(project.task(), ["3"], "ann")
    record(project, [("4", "a")], "ann")
    history.undo(project.task(), "ann")
    assert leases.grant(project.task(), {2: "herding", 3: "herding"}, "eve", 60) == set()


def test_review_counts_leave_out_undone_answers_and_never_fall(project):
    add_records(project, "text", [Record("", f"text {n}", n) for n in "345"])

    def review(item, label):
        history.record(project.task(), [Given(item, Answer.of(label, "ann"), Answer.of("a"))])

    def confirmed_and_corrected():
        counts = pseudo_label_reviews(project.task())
        return counts[history.DIRECT, True], counts[history.DIRECT, False]

    review("3", "b")
    history.undo(project.task(), "ann")
    review("3", "a")
    assert confirmed_and_corrected() == (1, 0)
    history.undo(project.task(), "ann")
    assert confirmed_and_corrected() == (1, 0)
    review("3", "a")
    assert confirmed_and_corrected() == (1, 0)
    review("4", "b")
    delete_items(project, ["3", "4"])
    assert confirmed_and_corrected() == (1, 1)
    review("5", "a")
    assert confirmed_and_corrected() == (2, 1)


@pytest.fixture(scope="module")
def small_template(tmp_path_factory, tiny_text_backbone):
    """Six tickets, of which ann labeled three as a, b and c, and a model."""
    with closing(Project(tmp_path_factory.mktemp("small"), create=True)) as project:
        texts = [text for text, _ in samples.tickets(6)]
        add_records(project, "text", [Record("", text, f"t{n}") for n, text in enumerate(texts)])
        classes.declare(project.task(), ["a", "b", "c"])
        record(project, [(f"t{n}", name) for n, name in enumerate("abc")], "ann")
        train(project, TrainSettings(backbone=str(tiny_text_backbone), adapter=False))
    return project.folder


def test_a_model_keeps_its_classes_when_their_old_names_are_used_again(small_template, tmp_path):
    project = Project(shutil.copytree(small_template, tmp_path / "project"))
    served = ServedModel(project)
    classes.rename(project.task(), "a", "apple")
    classes.rename(project.task(), "b", "a")
    classes.declare(project.task(), ["b"])
    assert classes.model_names(project.task(), served.current().bundle.manifest) == [
        "apple",
        "a",
        "c",
    ]
    refit(served)
    manifest = served.current().bundle.manifest
    assert (
        classes.model_names(project.task(), manifest)
        == manifest.classes
        == ["a", "apple", "b", "c"]
    )


class StoreMachine(RuleBasedStateMachine):
    """The model: a list of [item, annotator, label] opinions that undo and delete remove from."""

    annotators = st.sampled_from(["ann", "bob"])

    def __init__(self, template, place_store):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        folder = shutil.copytree(template, Path(self.scratch.name) / "project")
        place_store(folder)
        self.project = Project(folder)
        self.served = ServedModel(self.project)
        self.ids, self.names = [f"t{n}" for n in range(6)], ["a", "b", "c"]
        self.opinions = [[f"t{n}", "ann", name] for n, name in enumerate("abc")]
        self.made, self.version = 0, "v1"

    def teardown(self):
        self.project.close()
        self.scratch.cleanup()

    def standing(self, item):
        return {who: label for each, who, label in self.opinions if each == item}

    @rule()
    def add(self):
        self.made += 1
        self.ids.append(str(self.made))
        text = samples.tickets(1, seed=self.made)[0][0]
        add_records(self.project, "text", [Record("", text, self.ids[-1])])

    @precondition(lambda self: self.ids)
    @rule(who=annotators, data=st.data())
    def label(self, who, data):
        item = data.draw(st.sampled_from(self.ids))
        label = data.draw(st.sampled_from([*self.names, None]))
        record(self.project, [(item, label)], who)
        if self.standing(item).get(who, "nothing yet") != label:
            self.opinions.append([item, who, label])

    @rule(who=annotators)
    def undo(self, who):
        own = [at for at, opinion in enumerate(self.opinions) if opinion[1] == who]
        if own:
            assert history.undo(self.project.task(), who) == self.opinions.pop(own[-1])[0]
        else:
            with pytest.raises(Conflict, match="nothing to undo"):
                history.undo(self.project.task(), who)

    @precondition(lambda self: len(self.names) > 1)
    @rule(data=st.data(), merge=st.booleans())
    def merge_or_rename(self, data, merge):
        old, new = data.draw(st.permutations(self.names))[:2]
        if merge:
            history.merge_classes(self.project.task(), old, new)
        else:
            self.names.append(new := f"{old}+")
            classes.rename(self.project.task(), old, new)
        self.names.remove(old)
        for opinion in self.opinions:
            opinion[2] = new if opinion[2] == old else opinion[2]

    @precondition(lambda self: self.ids)
    @rule(data=st.data())
    def delete(self, data):
        item = data.draw(st.sampled_from(self.ids))
        delete_items(self.project, [item])
        self.ids.remove(item)
        self.opinions = [opinion for opinion in self.opinions if opinion[0] != item]

    @rule()
    def refit(self):
        outcome = refit(self.served)
        model, self.version = self.served.current(), outcome.model_version
        latest = {item: label for item, _, label in self.opinions}
        pool = [
            item.id
            for page in catalog.pages(self.project.task())
            for item in page
            if item.split == "pool"
        ]
        fitted_on = model.provenance.training_labels + model.provenance.labels_left_out
        assert model.bundle.version == self.version
        if outcome.promoted:
            assert fitted_on == sum(item in latest for item in pool)
            assert model.bundle.manifest.classes == sorted(self.names) * bool(model.bundle.head)
        else:
            assert "No classifier" in outcome.reason
        assert not status(self.project.task()).refit_pending
        assert refit(self.served) == outcome

    @rule()
    def restart(self):
        self.project.close()
        self.project = Project(self.project.folder)
        self.served = ServedModel(self.project)

    @invariant()
    def agrees(self):
        latest = dict.fromkeys(self.ids) | {item: label for item, _, label in self.opinions}
        assert current(self.project) == latest
        found = status(self.project.task())
        assert (sorted(found.classes), found.model_version) == (sorted(self.names), self.version)
        assert found.disputed == sum(len(set(self.standing(i).values())) > 1 for i in self.ids)


def test_the_store_agrees_with_a_simple_model(
    small_template, either_database, request, monkeypatch
):
    def place_store(folder):
        if either_database == "postgres":
            monkeypatch.setenv(
                URL_VARIABLE, url := request.getfixturevalue("cluster").new_database()
            )
            move_to_postgres(folder, url)

    run_state_machine_as_test(
        seed(0)(lambda: StoreMachine(small_template, place_store)),
        settings=settings(
            max_examples=10,
            stateful_step_count=40,
            deadline=None,
            database=None,
            phases=[Phase.generate],  # Shrinking a failure takes over five minutes.
        ),
    )
