"""Real replicas on a real PostgreSQL, while either dies or hangs."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
import psutil
import pytest

from fewlabel_store.database.transfer import move_to_postgres
from fewlabel_store.items import catalog
from fewlabel_store.project import Project
from tests import samples
from tests.answers import label_of
from tests.postgres import PASSWORD
from tests.servers import eventually, serving

LABEL = {"labels": [{"id": "t100", "label": "shipping"}]}


@pytest.fixture
def shared(text_project, postgres_url):
    move_to_postgres(text_project, postgres_url)
    return text_project


def kill(server):
    for process in [*psutil.Process(server.process.pid).children(), server.process]:
        os.kill(process.pid, signal.SIGKILL)


class Team:
    """Annotators who each prefer one replica, and try the other when it fails."""

    def __init__(self, urls):
        self.urls, self.leased, self.acknowledged = urls, [], {}
        self.stopped = threading.Event()

    def work(self, number):
        me = {"annotator": f"annotator {number}"}
        with httpx.Client(timeout=60, trust_env=False) as client:

            def send(route, body):
                for url in self.urls[:: 1 if number % 2 else -1]:
                    try:
                        reply = client.post(url + route, json=body | me)
                    except httpx.TransportError:
                        continue
                    if reply.status_code != 503:
                        return reply.raise_for_status().json()

            while not self.stopped.wait(0.1):
                asked = {"count": 2, "purpose": "train"}
                offers = eventually(lambda asked=asked: send("/next-to-label", asked))["items"]
                self.leased += [offer["id"] for offer in offers]
                for offer in offers[:1]:  # The other stays leased, and must never come up again.
                    label = {"id": offer["id"], "label": samples.topic_of(offer["text"])}
                    eventually(lambda label=label: send("/labels", {"labels": [label]}))
                    self.acknowledged[label["id"]] = label["label"]

    def labels_more(self, count):
        goal = len(self.acknowledged) + count
        eventually(lambda: len(self.acknowledged) >= goal)


@pytest.mark.slow
def test_replicas_lose_nothing_when_one_is_killed_and_the_database_crashes(shared, cluster):
    def version(server):
        return server.call("/predict", inputs=["refund tax"])["model_version"]

    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(4))
        first, second = pool.map(stack.enter_context, [serving(project=shared) for _ in range(2)])
        team = Team([first.url, second.url])
        stack.callback(team.stopped.set)
        working = [pool.submit(team.work, number) for number in range(4)]
        team.labels_more(15)
        kill(first)
        before = version(second)
        team.labels_more(10)
        eventually(lambda: version(second) != before)  # The survivor refits by itself.
        with cluster.stopped():
            first = stack.enter_context(serving(project=shared, port=first.base_url.port))
            eventually(lambda: version(first) == version(second), seconds=10)
        team.labels_more(20)
        team.stopped.set()
        for each in working:
            each.result()

        latest = second.call("/refit")["model_version"]
        eventually(lambda: version(first) == version(second) == latest, seconds=10)
        assert not first.get("/status").json()["refit_pending"]
        assert "Unexpected" not in first.log() + second.log()
    assert len(team.leased) == len(set(team.leased))
    with closing(Project(shared)) as project:
        stored = {
            item.id: label_of(item) for page in catalog.pages(project.task()) for item in page
        }
    assert team.acknowledged.items() <= stored.items()


def check_outage(server):
    started = time.monotonic()
    with ThreadPoolExecutor(30) as pool:
        routes = [("/labels", LABEL), ("/next-to-label", {}), ("/refit", {})] * 10
        writes = [pool.submit(server.post, route, json=body) for route, body in routes]
        assert (
            server.call("/predict", inputs=["refund tax"])["predictions"][0]["label"] == "billing"
        )
        assert len(server.call("/embed", inputs=["refund tax"])["embeddings"]) == 1
        assert [server.get(probe).status_code for probe in ("/livez", "/readyz")] == [200, 200]
        metrics = server.get("/metrics").text
    assert time.monotonic() - started < 20
    assert "fewlabel_database_up 0" in metrics
    assert "fewlabel_model_info" in metrics
    for reply in (each.result() for each in writes):
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
        assert PASSWORD not in reply.text


def check_recovery(server):
    eventually(lambda: server.post("/labels", json=LABEL).status_code == 200)
    assert "fewlabel_database_up 1" in server.get("/metrics").text


def test_predictions_go_on_and_writes_are_refused_while_the_database_is_away(shared, cluster):
    with ExitStack() as stack:
        with cluster.stopped():
            server = stack.enter_context(serving(project=shared))
            check_outage(server)
        check_recovery(server)
        with cluster.frozen():
            check_outage(server)
            children = psutil.Process(server.process.pid).children()
            (worker,) = [each for each in children if "spawn_main" in " ".join(each.cmdline())]
            worker.kill()
            eventually(server.is_ready)
            assert server.call("/predict", inputs=["refund tax"])["model_version"]
        check_recovery(server)
        assert PASSWORD not in server.log()
        assert "Unexpected" not in server.log()
