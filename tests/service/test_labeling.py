"""The labeling loop against a server with two workers."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from fewlabel import Client
from fewlabel_learning.queue.offers import next_to_label
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.acquisition import STRATEGIES
from fewlabel_models.errors import InvalidInput
from fewlabel_store.files.sources.records import ReadOptions
from fewlabel_store.items.file_import import add_path
from fewlabel_store.labels import history
from fewlabel_store.project import Project
from fewlabel_training.train import next_settings, train
from tests import samples
from tests.answers import record
from tests.servers import eventually, serving


@pytest.fixture(scope="module")
def server(text_template, tmp_path_factory):
    project = shutil.copytree(text_template, tmp_path_factory.mktemp("served") / "project")
    with serving(project=project, workers=2) as running:
        running.project = project
        yield running


def answer(server, offered, annotator="ann"):
    given = [{"id": item["id"], "label": samples.topic_of(item["text"])} for item in offered]
    return server.call("/labels", labels=given, annotator=annotator)


def on_new_connections(server, route, count=8, **body):
    """A new connection may reach either worker."""
    replies = (server.post(route, json=body, headers={"connection": "close"}) for _ in range(count))
    return [reply.json() for reply in replies]


@contextmanager
def no_failed_prediction(server):
    done, statuses = threading.Event(), []

    def ask():
        while not done.wait(0.01):
            reply = httpx.post(f"{server.url}/predict", json={"inputs": ["late"]}, timeout=60)
            statuses.append(reply.status_code)

    with ThreadPoolExecutor() as threads:
        asking = threads.submit(ask)
        try:
            yield
        finally:
            done.set()
        asking.result()
    assert set(statuses) == {200}


def test_new_labels_bring_a_new_head_to_every_worker_with_no_failed_request(server):
    before = server.get("/status").json()
    embedding = server.call("/embed", inputs=["late"])
    with no_failed_prediction(server):
        assert answer(server, server.call("/next-to-label", count=6)["items"])["stored"] == 6
        eventually(lambda: not server.get("/status").json()["refit_pending"])
    after = server.get("/status").json()
    assert after["labeled"] == before["labeled"] + 6
    served = {r["model_version"] for r in on_new_connections(server, "/predict", inputs=["late"])}
    assert served == {after["model_version"]} != {before["model_version"]}
    assert server.call("/embed", inputs=["late"]) == embedding


def test_refit_returns_once_a_new_class_is_served(server):
    recipes = [{"input": " ".join(samples.FOREIGN[n : n + 5]), "label": 7} for n in range(4)]
    ids = server.call("/items", items=recipes)["ids"]
    assert (
        server.call("/search", inputs=[recipes[0]["input"]], k=1)["results"][0][0]["id"] == ids[0]
    )
    outcome = server.call("/refit")
    for reply in on_new_connections(server, "/predict", inputs=["butter oven sugar"]):
        assert reply["model_version"] == outcome["model_version"]
        assert reply["predictions"][0]["label"] == "7"

    server.call("/items/delete", ids=ids)
    hits = server.call("/search", inputs=[recipes[0]["input"]])["results"][0]
    assert len(hits) == 10
    assert not {hit["id"] for hit in hits} & set(ids)


def test_one_bad_item_adds_none(server):
    before = server.get("/status").json()["items"]
    reply = server.post("/items", json={"items": [{"input": "new"}, {"input": "x", "id": "t1"}]})
    assert reply.status_code == 400
    assert reply.json()["error"]["message"].startswith("items[1]")
    assert server.get("/status").json()["items"] == before


def test_a_retry_counts_once_and_undo_takes_the_label_back(server):
    offered = server.call("/next-to-label", count=1, annotator="retry", purpose="train")["items"]
    before = server.get("/status").json()["labeled"]
    assert [answer(server, offered, "retry")["stored"] for _ in range(2)] == [1, 0]
    assert server.call("/undo", annotator="retry")["id"] == offered[0]["id"]
    assert server.get("/status").json()["labeled"] == before


def test_a_retried_undo_or_skip_acts_once(server):
    who = {"annotator": "twice"}
    server.call("/labels", labels=[{"id": "t590", "label": None}], **who)
    for route, body in [("/skip", {"ids": ["t591"]})] * 2 + [("/undo", {})] * 2:
        reply = server.call(route, request_id=route, **body, **who)
    assert (reply["id"], server.call("/undo", **who)["id"]) == ("t591", "t590")


def test_a_search_hit_tells_none_of_these_from_unlabeled(server):
    def hit():
        [[found]] = server.call("/search", inputs=[samples.tickets(600)[592][0]], k=1)["results"]
        return found["id"], found["answered"], found["label"]

    server.call("/labels", labels=[{"id": "t592", "label": None}], annotator="searcher")
    assert hit() == ("t592", True, None)
    server.call("/undo", annotator="searcher")
    assert hit() == ("t592", False, None)


def test_a_new_target_precision_refits_and_keeps_the_encoder(server):
    with Client(server.url) as client:
        client.refit()
        before = client.model()
        with pytest.raises(InvalidInput, match="under 1"):
            client.set_target_precision(95)
        assert client.set_target_precision(0.9) == client.tasks()
        assert [(each.name, each.target_precision) for each in client.tasks()] == [("label", 0.9)]
        assert client.refit().model_version != before.model_version
        assert client.model().encoder_version == before.encoder_version


def test_items_that_arrive_bring_a_refit_by_themselves(server):
    before = server.call("/refit")["model_version"]
    server.call("/items", items=[{"input": "late parcel again", "label": None}])
    eventually(lambda: not server.get("/status").json()["refit_pending"])
    assert server.get("/status").json()["model_version"] != before


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_gives_reasons_and_suggestions(server, strategy):
    offered = server.call("/next-to-label", count=3, strategy=strategy, purpose="train")["items"]
    server.call("/release")
    assert len({item["id"] for item in offered}) == 3
    for item in offered:
        assert item["reason"]
        assert item["suggestions"][0]["label"] in samples.TOPICS


def test_a_training_run_beside_the_server_switches_encoder_and_index_together(server):
    project, text = Project(server.project), samples.tickets(600)[50][0]
    before = server.call("/embed", inputs=[text])["encoder_version"]
    with no_failed_prediction(server):
        assert train(project, next_settings(project, {"seed": 1})).promoted

    def every_worker_switched():
        replies = on_new_connections(server, "/search", inputs=[text], k=1)
        for reply in replies:
            assert reply["results"][0][0]["score"] == pytest.approx(1, abs=1e-4)
        return before not in {reply["encoder_version"] for reply in replies}

    eventually(every_worker_switched)


def test_eight_annotators_never_share_an_item_during_an_import(server, tmp_path):
    data = samples.ticket_csv(tmp_path / "more.csv", 4000, labeled=0, seed=2, prefix="m")

    def work(name):
        seen = []
        for _ in range(3):
            offered = server.call("/next-to-label", count=4, annotator=name)["items"]
            answer(server, offered, name)
            seen += [item["id"] for item in offered]
        return seen

    with ThreadPoolExecutor(9) as threads:
        importing = threads.submit(add_path, server.project, data, ReadOptions())
        seen = [each for ids in threads.map(work, map(str, range(8))) for each in ids]
    assert len(seen) == len(set(seen)) == 96
    assert importing.result().added == 4000
    last = samples.tickets(4000, seed=2)[-1][0]
    eventually(lambda: server.call("/search", inputs=[last])["results"][0][0]["score"] > 0.9999)


def test_leases_expire_and_all_leased_differs_from_finished(image_project):
    project = Project(image_project)
    model = ServedModel(project).current()
    brief = next_to_label(model, 1000, "gone", lease_seconds=0.01).offers
    time.sleep(0.02)
    held = next_to_label(model, 1000, "ann").offers
    assert {offer.item.id for offer in held} == {offer.item.id for offer in brief} != set()
    assert next_to_label(model, 5, "bob").state == "all_leased"
    history.skip(project.task(), [held[0].item.id], "ann")
    record(project, [(offer.item.id, None) for offer in held[1:]], "ann")
    assert next_to_label(model, 5, "ann").state == "finished"
    assert [offer.item.id for offer in next_to_label(model, 5, "bob").offers] == [held[0].item.id]


def test_labeling_starts_from_nothing(tmp_path, tiny_text_backbone):
    data = samples.ticket_csv(tmp_path / "pool.csv", 90, labeled=0)
    add_path(tmp_path / "project", data, ReadOptions())
    project = Project(tmp_path / "project")
    train(project, next_settings(project, {"backbone": str(tiny_text_backbone)}))
    with serving(project=project.folder) as fresh:
        offered = fresh.call("/next-to-label", count=6)["items"]
        assert {samples.topic_of(item["text"]) for item in offered} == set(samples.TOPICS)
        answer(fresh, offered[:1])
        fresh.call("/refit")
        refused = fresh.post("/predict", json={"inputs": ["late"]})
        assert refused.status_code == 409
        assert "second class" in refused.json()["error"]["message"]
        answer(fresh, offered[1:])
        assert fresh.call("/refit")["promoted"]
        found = fresh.call("/predict", inputs=["late parcel courier"])["predictions"][0]
        assert found["label"] == "shipping"
