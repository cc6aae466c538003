"""At the default limits a request is answered; past them it is refused within a cap."""

import shutil
import socket
from contextlib import ExitStack

import orjson
import pytest

from fewlabel_store.labels.classes import MAX_CLASSES
from fewlabel_store.project import Project
from tests import samples
from tests.servers import capped, eventually, serving

JSON = {"content-type": "application/json"}
MILLIONS = 2_000_000


@pytest.fixture(scope="module")
def server(text_template, tmp_path_factory):
    project = shutil.copytree(text_template, tmp_path_factory.mktemp("served") / "project")
    with serving(project=project) as running:
        running.project = project
        yield running


@pytest.mark.slow
def test_memory_levels_off_over_2000_mixed_requests_and_20_reloads(server):
    tickets, sizes, served = samples.tickets(600), [], set()
    for reload in range(20):
        server.call("/labels", labels=[{"id": f"t{reload + 12}", "label": tickets[reload + 12][1]}])
        served.add(server.call("/refit")["model_version"])
        for at in range(100):
            text = " ".join([tickets[at + reload][0]] * (1 + at**2 % 97))[: 5 + 3 * at**2]
            server.call("/embed" if at % 2 else "/predict", inputs=[text])
        sizes.append(server.workers()[0].memory_info().rss / 2**20)
    assert len(served) > 10  # A label on a reserved item needs no new head.
    assert max(sizes[15:]) - max(sizes[:10]) < 15, sizes


def many(name, entry, count=MILLIONS):
    return b'{"%s": [%s]}' % (name, b",".join([entry] * count))


PAST_A_LIMIT = {
    "body": ("/predict", lambda: many(b"inputs", b'"%s"' % (b"a" * 2**20), 65), 413, "64 MB"),
    "chunked body": ("/predict", lambda: (b" " * 2**20 for _ in range(65)), 413, "64 MB"),
    "one input too many": ("/embed", lambda: many(b"inputs", b'"a"', 2049), 413, "is 2048"),
    "inputs": ("/predict", lambda: many(b"inputs", b'"a"'), 413, "is 2048"),
    "queries": ("/search", lambda: many(b"inputs", b"1"), 413, "is 2048"),
    "items": ("/items", lambda: many(b"items", b'{"input":"a"}', 10**5), 413, "is 2048"),
    "OpenAI inputs": ("/v1/embeddings", lambda: many(b"input", b'"a"'), 413, "is 2048"),
    "OpenAI nulls": ("/v1/embeddings", lambda: many(b"input", b"null"), 413, "is 2048"),
    "ids": ("/skip", lambda: many(b"ids", b"null"), 422, "10000"),
    "labels": ("/labels", lambda: many(b"labels", b"{}", 10**6), 422, "10000"),
    "tasks": ("/label-studio/predict", lambda: many(b"tasks", b"{}", 10**6), 422, "10000"),
    "events": (
        "/label-studio/webhook",
        lambda: orjson.dumps({"action": "ANNOTATIONS_CREATED", "annotation": [None] * MILLIONS}),
        422,
        "annotation[0]",
    ),
    "results": ("/search", lambda: many(b"ids", b'"t1"', 5001), 413, "is 50000"),
    "nesting": ("/predict", lambda: b"[" * MILLIONS + b"]" * MILLIONS, 400, "recursion"),
    "nested input": ("/predict", lambda: many(b"inputs", b"[" * 150 + b"]" * 150, 1), 422, "[0]"),
    "nested label": (
        "/classes",
        lambda: b'{"name": %s}' % (b"[" * 150 + b"]" * 150),
        422,
        "name",
    ),
    "class name": ("/classes", lambda: orjson.dumps({"name": "a" * 201}), 400, "is 200"),
    "id": ("/undo", lambda: orjson.dumps({"id": "a" * MILLIONS}), 422, "1100"),
    "metadata": (
        "/items",
        lambda: orjson.dumps({"items": [{"input": "a", "metadata": {"a": "a" * 10_001}}]}),
        422,
        "10000",
    ),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_past_a_limit_the_refusal_is_quick_and_names_it(server, limit):
    route, body, status, named = PAST_A_LIMIT[limit]
    content = body()
    with capped(server):
        reply = server.post(route, content=content, headers=JSON)
    assert reply.status_code == status, reply.text
    assert named in reply.json()["error"]["message"]
    assert len(reply.content) < 500


def test_the_most_inputs_and_the_longest_text_are_answered(server):
    with capped(server):
        assert len(server.call("/predict", inputs=["late"] * 2048)["predictions"]) == 2048
        [answer] = server.call("/predict", inputs=["refund tax " * 6_000_000])["predictions"]
    assert (answer["label"], answer["truncated"]) == ("billing", True)


def test_one_class_too_many_stores_no_label_of_its_request(server):
    before = server.get("/status").json()
    items = [{"input": f"item {at}", "id": f"new{at}"} for at in range(MAX_CLASSES)]
    for start in range(0, MAX_CLASSES, 2000):
        server.call("/items", items=items[start : start + 2000])
    with capped(server):
        labels = [{"id": each["id"], "label": each["input"]} for each in items]
        reply = server.post("/labels", json={"labels": labels})
    assert (reply.status_code, f"the limit is {MAX_CLASSES}" in reply.text) == (413, True)
    after = server.get("/status").json()
    assert (after["classes"], after["labeled"]) == (before["classes"], before["labeled"])


def unfinished_upload(server):
    upload = socket.create_connection(("127.0.0.1", server.base_url.port))
    upload.sendall(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
    return upload


def test_a_full_queue_is_refused_while_the_probes_and_metrics_answer(server):
    refit = b"POST /refit HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with ExitStack() as waiting, Project(server.project).lock("refit"):
        for _ in range(256):
            caller = socket.create_connection(("127.0.0.1", server.base_url.port))
            waiting.enter_context(caller).sendall(refit + b"Content-Length: 2\r\n\r\n{}")
        eventually(lambda: server.get("/model").status_code == 429)
        refused = server.post("/predict", json={"inputs": ["late"]})
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert refused.json()["error"]["code"] == "overloaded"
        for probe in ("/livez", "/readyz", "/metrics"):
            assert server.get(probe).status_code == 200
    eventually(lambda: server.get("/model").status_code == 200)


def test_abandoned_uploads_do_not_hold_up_the_shutdown(server):
    """This ends the server, so it comes last."""
    with unfinished_upload(server):
        server.get("/model")
    server.process.terminate()
    server.process.wait(60)
    assert "graceful shutdown exceeded" not in server.log()
