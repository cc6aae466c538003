"""Search in a pool that is large enough for an index, against sorting every score."""

import resource

import faiss
import numpy as np
import pytest

from fewlabel_models.atomic import staged
from fewlabel_models.geometry.neighbours import unit
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items.erasure import delete_items
from fewlabel_store.items.intake import add_records
from fewlabel_store.project import Project
from fewlabel_store.vectors import index as indexing
from fewlabel_store.vectors.index import VectorIndex
from fewlabel_store.vectors.search import search
from fewlabel_store.vectors.vector_file import VectorFile

WIDTH, COUNT = 34, 4000


def draw(count, seed, groups=60):
    centres, random = np.random.default_rng(0).normal(size=(60, WIDTH)), np.random.default_rng(seed)
    near = centres[random.integers(groups, size=count)] if groups else 0
    return unit(near + 0.7 * random.normal(size=(count, WIDTH)))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(indexing, "EXACT_UP_TO", 1000)
    monkeypatch.setattr(indexing, "_MAX_UNCOVERED", 100)
    return Project(tmp_path, create=True)


def indexed(project, vectors):
    (file := VectorFile(project, "e", WIDTH)).write(np.arange(len(vectors)), vectors)
    index = VectorIndex(file)
    assert index.is_due()
    index.update()
    assert not index.is_due()
    return index


def rows_of(results):
    return [[row for row, _ in hits] for hits in results]


@pytest.mark.parametrize("groups", [60, 0])  # With no groups, far more cells must be scanned.
@pytest.mark.parametrize("k", [1, 10, 200])
def test_recall_is_high_and_scores_are_exact(project, groups, k):
    vectors, queries = draw(COUNT, 1, groups), draw(100, 2, groups)
    results = search(indexed(project, vectors), queries, k)
    scores = queries @ vectors.T
    truth = np.argsort(-scores, axis=1)[:, :k]
    assert np.mean([np.isin(a, b) for a, b in zip(truth, rows_of(results), strict=True)]) >= 0.95
    for hits, exact in zip(results, scores, strict=True):
        assert [s for _, s in hits] == pytest.approx(
            np.sort(exact[[r for r, _ in hits]])[::-1], abs=1e-6
        )


def test_a_small_pool_and_a_filter_are_searched_exactly(project):
    vectors, queries = draw(COUNT, 1), draw(20, 2)
    (small := VectorFile(project, "small", WIDTH)).write(np.arange(0, 2000, 2), vectors[:2000:2])
    assert not VectorIndex(small).is_due()
    truth = (2 * np.argsort(-queries @ vectors[:2000:2].T)[:, :10]).tolist()
    assert rows_of(search(VectorIndex(small), queries, 10)) == truth
    assert (
        rows_of(
            search(
                indexed(project, vectors), queries, 10, np.isin(np.arange(COUNT), range(0, 2000, 2))
            )
        )
        == truth
    )


@pytest.mark.parametrize("more", [300, 2 * COUNT])  # The second has the cells redrawn.
def test_new_vectors_are_found_at_once_and_once_only(project, more):
    writer, new = indexed(project, draw(COUNT, 1)), draw(more, 3)
    reader = VectorIndex(VectorFile(project, "e", WIDTH))
    writer.file.write(COUNT + np.arange(more), new)
    for due in (True, False):
        found = rows_of(search(reader, new[:50], 10))
        assert [rows[0] for rows in found] == list(range(COUNT, COUNT + 50))
        assert {len(set(rows)) for rows in found} == {10}
        assert reader.is_due() == due
        writer.update()


def test_deleting_an_item_wipes_its_code_from_the_file(project):
    vectors = draw(COUNT, 1)
    add_records(project, "vector", [Record("", each, id=str(n)) for n, each in enumerate(vectors)])
    index = indexed(project, vectors)
    cells = index._current().cells
    code = cells.sa_encode(indexing._padded(vectors[7:8]))[0, -cells.code_size :].tobytes()
    assert code in index.file.beside(".index").read_bytes()
    delete_items(project, ["7"])
    assert code not in index.file.beside(".index").read_bytes()
    (found,) = rows_of(search(index, vectors[7:8], 10))
    assert len(found) == 10
    assert 7 not in found

    delete_items(project, [str(n) for n in range(8, COUNT // 2)])
    left, queries = np.r_[:7, COUNT // 2 : COUNT], draw(100, 2)
    truth = left[np.argsort(-queries @ vectors[left].T)[:, :10]]
    found = rows_of(search(index, queries, 10))
    assert np.mean([np.isin(*pair) for pair in zip(truth, found, strict=True)]) >= 0.95


def test_an_index_with_entries_wiped_in_place_is_still_used(project):
    """Up to 0.2.1, an erased entry stayed in the file as row -1."""
    vectors = draw(COUNT, 1)
    index = indexed(project, vectors)
    path = index.file.beside(".index")
    cells = faiss.read_index(str(path))
    cells.add_with_ids(indexing._padded(vectors[[5] * 50]), np.full(50, -1))
    with staged(path) as draft:
        faiss.write_index(cells, str(draft))
    assert (rows_of(search(index, vectors[5:6], 1)), index.is_due()) == ([[5]], False)
    index.erase_absent()
    assert faiss.read_index(str(path)).ntotal == COUNT


def test_an_index_that_has_lost_every_item_finds_new_ones(project):
    index = indexed(project, vectors := draw(COUNT, 1))
    index.file.erase(np.arange(COUNT))
    index.erase_absent()
    index.file.write(np.array([COUNT]), vectors[:1])
    assert rows_of(search(index, vectors[:1], 5)) == [[COUNT]]


def test_a_deletion_with_no_room_to_copy_the_index_removes_it(project):
    index = indexed(project, draw(COUNT, 1))
    index.file.erase(np.array([7]))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, before[1]))
    try:
        index.erase_absent()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert {path.suffix for path in project.vectors.iterdir()} == {".f32", ".present"}
    assert index.is_due()


@pytest.mark.parametrize("kept", [0, 0.01, 0.9])
def test_a_truncated_index_is_passed_over_and_made_again(project, kept):
    vectors = draw(COUNT, 1)
    file = indexed(project, vectors).file
    content = file.beside(".index").read_bytes()
    file.beside(".index").write_bytes(content[: int(kept * len(content))])
    index = VectorIndex(file)
    assert rows_of(search(index, vectors[5:6], 1)) == [[5]]
    assert index.is_due()
    index.update()
    assert file.beside(".index").read_bytes() == content


@pytest.mark.parametrize("pool_size", [500, 2000])  # Without an index, and with one.
@pytest.mark.parametrize("indexed_before", [False, True])
def test_pretrain_only_items_take_no_place_among_the_hits(project, pool_size, indexed_before):
    vectors, queries = draw(COUNT, 1), draw(100, 2)
    if indexed_before:  # No item is known yet, so this index holds every row, as 0.2.0's did.
        indexed(project, vectors)
    index, pool = VectorIndex(VectorFile(project, "e", WIDTH)), np.zeros(0, int)
    for rows in np.split(np.arange(COUNT), 2):  # The second half arrives after a search.
        ordinary, only = np.split(rows, [pool_size // 2])
        for part, split in ((ordinary, "pool"), (only, "pretrain")):
            records = [Record("", vectors[row], id=str(row)) for row in part]
            add_records(project, "vector", records, split=split)
        if indexed_before and not rows[0]:
            pool = ordinary
            continue
        index.file.write(rows, vectors[rows])
        pool = np.r_[pool, ordinary]
        truth = pool[np.argsort(-queries @ vectors[pool].T)[:, :10]].tolist()
        assert rows_of(search(index, queries, 10)) == truth
        assert rows_of(search(index, queries, 10, index.searchable())) == truth

    assert index.is_due() == (pool_size > 1000)
    index.update()
    assert np.isin(index.candidates(queries, 10)[0], [-1, *pool]).all()
    found = rows_of(search(index, queries, 10))
    assert np.mean([np.isin(*pair) for pair in zip(truth, found, strict=True)]) >= 0.95
