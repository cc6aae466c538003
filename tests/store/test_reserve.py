"""The reserved share."""

from collections import Counter, defaultdict
from contextlib import closing

import pytest
from scipy.stats import chisquare

from fewlabel_learning.status import status
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items import catalog, reserve
from fewlabel_store.items.intake import add_records
from fewlabel_store.project import Project
from tests.answers import said


@pytest.fixture
def project(tmp_path, either_database):
    with closing(Project(tmp_path, create=True)) as project:
        yield project


def add(project, numbers, split=None, **fields):
    records = [
        Record(
            **{"where": "", "input": f"text {n}", "id": str(n)}
            | {k: f(n) for k, f in fields.items()}
        )
        for n in numbers
    ]
    return add_records(project, "text", records, split=split)


def splits(project):
    return {item.id: item.split for page in catalog.pages(project.task()) for item in page}


def test_a_tenth_of_the_unlabeled_items_is_reserved_in_two_halves(project):
    add(project, range(8000), answer=lambda n: said("a") if n < 2000 else None)
    found = splits(project)
    assert {found[str(n)] for n in range(2000)} == {"pool"}
    counts = Counter(found.values())
    assert counts["validation"] == pytest.approx(300, abs=50)
    assert counts["test"] == pytest.approx(300, abs=50)


def test_a_full_reserve_stays_uniform_and_never_takes_from_the_pool(project, monkeypatch):
    monkeypatch.setattr(reserve, "MAX_RESERVED", 200)
    pooled = set()
    for start in range(0, 10_000, 2500):
        add(project, range(start, start + 2500))
        reserved = {key for key, split in splits(project).items() if split != "pool"}
        assert len(reserved) == 200
        assert not reserved & pooled
        pooled = splits(project).keys() - reserved
    assert chisquare(list(Counter(int(key) // 2500 for key in reserved).values())).pvalue > 0.01


@pytest.mark.parametrize("field", ["input", "group"])
def test_copies_and_groups_go_together_across_imports(project, field):
    for start in (0, 300):
        labeled = {"answer": lambda n: said("a") if n >= 450 else None}
        add(project, range(start, start + 300), **{field: lambda n: f"same {n % 150}"}, **labeled)
    together = defaultdict(set)
    for key, split in splits(project).items():
        together[int(key) % 150].add(split)
    assert {len(found) for found in together.values()} == {1}
    assert set().union(*together.values()) == {"pool", "validation", "test"}


def test_a_declared_sample_takes_its_items_out_of_the_pool(project):
    add(project, range(100))
    in_pool = sum(splits(project)[str(n)] == "pool" for n in range(20))
    assert (
        add(project, range(20), split="validation", answer=lambda n: said("a")).recalled == in_pool
    )
    assert (status(project.task()).validation_labels, status(project.task()).training_labels) == (
        20,
        0,
    )
