"""Feedback, reasons, filters, and comparing and shadowing versions, through the client."""

import csv
import json
from datetime import date, timedelta

import numpy as np
import pytest
from python_calamine import CalamineWorkbook

import fewlabel
from fewlabel_learning.status import counts
from fewlabel_store.items import catalog
from fewlabel_store.items.metadata_columns import MetadataColumns
from tests import samples
from tests.browsing import served_copy, stored
from tests.servers import eventually

TICKETS = samples.tickets(600)


@pytest.fixture(scope="module")
def server(text_template, tmp_path_factory):
    for each in served_copy(text_template, tmp_path_factory, api_key="all", inference_key="some"):
        each.headers["Authorization"] = "Bearer all"
        yield each


@pytest.fixture
def client(server):
    with fewlabel.Client(server.url, "all", annotator="ann") as opened:
        yield opened


def test_a_later_correction_replaces_an_earlier_one_and_a_late_retry_does_not(server, client):
    first = {"id": "T-1", "input": "refund my parcel fee", "label": "shipping", "annotator": "amy"}
    first |= {"model_version": "v1", "request_id": "first"}
    assert server.call("/feedback", **first) == {"id": "T-1", "stored": True, "trains": True}
    assert client.feedback("billing", input=first["input"], annotator="bo").id == "T-1"
    assert not server.call("/feedback", **first)["stored"]
    answer = stored(server, "T-1").answer
    assert (answer.label, answer.annotator, client.status().disputed) == ("billing", "bo", 0)
    lines = [e for e in server.get("/metrics").text.splitlines() if "fewlabel_feedback_total{" in e]
    assert {e.split('"')[1]: float(e.split()[-1]) for e in lines} == {
        "confirmed": 1,
        "corrected": 1,
        "unknown": 0,
    }
    client.feedback(None, id="T-1")
    assert stored(server, "T-1").answer.classes == set()
    client.delete("T-1")
    with pytest.raises(fewlabel.NotFound, match="Send its `input`"):
        client.feedback("billing", id="T-2")


def test_feedback_is_never_an_audit_answer(server, client):
    (offer,) = client.next_to_label(1, purpose="audit").items
    before = counts(server.project.task())
    assert not client.feedback("login", id=offer.id).trains
    assert not client.feedback("login", id="a copy", input=offer.text).trains
    after = counts(server.project.task())
    assert (after.labeled, after.validation_labels) == (before.labeled, before.validation_labels)
    client.release()
    client.delete("a copy")


def test_reasons_name_the_telling_words_and_show_items_only_to_the_full_key(server, client):
    (found,) = client.predict("please my refund today", reasons=True)
    assert (found.label, found.reasons.words[0].word) == ("billing", "refund")
    assert found.reasons.words[0].weight > 0
    assert [each.label for each in found.reasons.nearest][:1] == ["billing"]
    assert {each.id for each in found.reasons.nearest} < {f"t{n}" for n in range(12)}
    assert len(client.predict(["my parcel"] * 20, reasons=True)) == 20
    with fewlabel.Client(server.url, "some") as limited:
        (found,) = limited.predict("please my refund today", reasons=True)
        assert (found.reasons.nearest, found.reasons.words[0].word) == ([], "refund")
        with pytest.raises(fewlabel.FewlabelError, match="only the first 1,000 hits"):
            limited.search()


def test_filters_and_pages_agree_with_a_plain_loop(server, client):
    days = [date(2026, 1, 1) + timedelta(n // 5) for n in range(600)]
    facts = {f"t{n}": {"at": f"{days[n]}T{n % 24:02}:30", "size": n % 50} for n in range(600)}
    assert (client.update(facts), client.update(facts)) == (600, 0)

    def listed(**filters):
        return [int(hit.id[1:]) for hit in client.search(k=1000, **filters)[0]]

    march = {"at": {"gte": "2026-03-01", "lte": "2026-03-31"}, "size": [3, "4"], "channel": "web"}
    assert listed(metadata=march) == [n for n in range(600) if days[n].month == 3 and n % 50 == 4]
    assert listed(label=["login", "billing"]) == [n for n in range(12) if n % 3 != 1]
    small = {"size": {"gt": 0, "lt": 2.5}}
    assert listed(predicted="login", answered=False, metadata=small) == [
        n for n in range(12, 600) if n % 50 in (1, 2) and n % 3 == 2
    ]
    pages = [client.search("refund", k=7, offset=at, metadata=small)[0] for at in (0, 7, 14, 21)]
    assert [hit for page in pages for hit in page] == client.search("refund", k=99, metadata=small)[
        0
    ]

    again = fewlabel.NewItem(TICKETS[1][0], "t1", metadata={"size": 77, "at": None})
    assert client.add(again).updated == 1
    assert client.search(metadata={"size": 77})[0][0].metadata == {"channel": "phone", "size": 77}
    assert not MetadataColumns(server.project).matching("size", "077.5").any()


def test_versions_are_compared_on_the_audit_and_in_shadow(server, client):
    client.label(
        {e.id: samples.topic_of(e.text) for e in client.next_to_label(60, purpose="audit").items}
    )
    good = client.refit().model_version
    client.rollback(good)
    pool = catalog.describe(server.project.task(), catalog.rows_in(server.project, ["pool"]))
    logins = [item.id for item in pool.values() if samples.topic_of(item.text) == "login"]
    client.label(dict.fromkeys(logins, "billing"), settle=True)
    assert not client.refit().promoted
    bad = client.versions().versions[-1].version

    found = client.compare(good, bad)
    losses = {each.name: each.gain for each in found.by_class}
    assert losses == {"login": -1, "billing": 0, "shipping": 0}
    assert found.audit.gain == pytest.approx(found.audit.second - found.audit.first)
    assert found.audit.interval[0] < found.audit.gain < found.audit.interval[1] < 0
    assert f"{bad} is worse than {good}" in found.summary

    client.shadow(bad, share=1)
    texts = [text for text, _ in samples.tickets(3, seed=7)]
    eventually(
        lambda: client.predict(texts)[2].label == "login" and client.versions().shadow.compared
    )
    shadow = client.versions().shadow
    assert shadow.differed * 3 == shadow.compared
    assert client.promote(bad).shadow is None


def test_an_export_is_the_users_table_with_our_answers_beside_it(cli, tmp_path):
    header = ["Ticket", "Subject", "Body", "source", "Team", "cost"]
    rows = [
        ["007", "=1+1", "Thanks", "web", "Billing ", 1.5],
        ["8", "Late", "No parcel", "mail", None, 2],
        ["9", "=1+1", "Thanks", "phone", None, None],
    ]
    file = tmp_path / "in.jsonl"
    file.write_text("\n".join(json.dumps(dict(zip(header, row, strict=True))) for row in rows))
    options = ("--text-column", "Subject", "--text-column", "Body", "--label-column", "Team")
    for _ in range(2):
        cli("add", file, *options)
    for name in ("out.csv", "out.xlsx"):
        assert cli("export", "-o", name, "--json").json["items"] == 3
    names, *cells = (
        CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0).to_python()
    )
    assert names[:9] == [*header[:3], "your_source", *header[4:], "id", "text", "label"]
    assert [row[:6] for row in cells] == [["" if e is None else e for e in row] for row in rows]
    assert [row[8] for row in cells] == ["Billing", "", "Billing"]
    with (tmp_path / "out.csv").open() as written:
        assert [row["Ticket"] for row in csv.DictReader(written)] == ["007", "8", "9"]
    assert cli("add", "out.xlsx", "-p", "again", "--json").json["labeled"] == 1


def test_a_filter_on_an_indexed_pool_finds_what_an_exact_search_does(tmp_path):
    from fewlabel_models.geometry.neighbours import unit
    from fewlabel_store.project import Project
    from fewlabel_store.vectors.index import VectorIndex
    from fewlabel_store.vectors.search import search
    from fewlabel_store.vectors.vector_file import VectorFile

    random, file = np.random.default_rng(0), VectorFile(Project(tmp_path, create=True), "e", 16)
    vectors = unit(
        random.normal(size=(50, 16))[np.arange(9000) % 50] + random.normal(0, 0.4, (9000, 16))
    )
    file.write(np.arange(9000), vectors)
    (index := VectorIndex(file)).update()
    for among in (random.random(9000) < 0.3, vectors @ vectors[0] < 0):
        exact = np.argsort(-(vectors[:20] @ vectors.T) + 9 * ~among)[:, :10]
        found = np.array(
            [[row for row, _ in hits] for hits in search(index, vectors[:20], 10, among)]
        )
        assert among[found].all()
        assert np.mean([np.isin(*pair).mean() for pair in zip(exact, found, strict=True)]) > 0.9
