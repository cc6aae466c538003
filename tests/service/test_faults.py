"""Kills, damage and backups, against real processes."""

import itertools
import json
import random
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from fewlabel_learning.backup import back_up
from fewlabel_learning.status import status
from fewlabel_models.atomic import write_text
from fewlabel_store.items import catalog
from fewlabel_store.project import STORE_FILE, Project
from tests import samples
from tests.answers import label_of
from tests.servers import eventually, free_port, serving

TOPICS = [topic for _, topic in samples.tickets(600)]


def keep_labeling(url, acknowledged):
    """Label until the server stops answering."""
    with httpx.Client(base_url=url, timeout=60) as client:
        for n in range(12, 600):
            try:
                reply = client.post(
                    "/labels", json={"labels": [{"id": f"t{n}", "label": TOPICS[n]}]}
                )
            except httpx.TransportError:
                return
            assert reply.status_code == 200
            acknowledged.append(f"t{n}")
            time.sleep(0.02)


def labeled_ids(folder):
    return {
        item.id for page in catalog.pages(Project(folder).task()) for item in page if label_of(item)
    }


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_kills_lose_no_acknowledged_label_and_leave_the_port_free(text_project):
    port, acknowledged = free_port(), []
    with (
        serving(project=text_project, workers=2, port=port) as server,
        ThreadPoolExecutor() as pool,
    ):
        victim = server.workers()[0]
        victim.kill()
        eventually(lambda: len([w for w in server.workers() if w.pid != victim.pid]) == 2)
        labeling = pool.submit(keep_labeling, server.url, acknowledged)
        eventually(lambda: len(acknowledged) > 40)
        hit, orphan = server.workers()
        server.process.kill()
        hit.kill()
        labeling.result()
        eventually(lambda: has_ended(orphan))
    assert set(acknowledged) <= labeled_ids(text_project)
    with serving(project=text_project, port=port) as again:
        assert again.call("/refit")["promoted"]
        assert again.call("/predict", inputs=["refund tax"])["predictions"][0]["label"] == "billing"


def test_an_import_killed_at_random_moments_resumes(tmp_path):
    data, folder = samples.ticket_csv(tmp_path / "big.csv", 16_000, 500), tmp_path / "project"
    command = [sys.executable, "-m", "fewlabel", "add", data, "--project", folder]
    rng = random.Random(0)
    for goal in (1, 6000):
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            eventually(lambda: (folder / STORE_FILE).exists())
            eventually(lambda goal=goal: status(Project(folder).task()).items >= goal)
            time.sleep(rng.uniform(0, 0.1))
            process.kill()
    subprocess.run(command, check=True, capture_output=True)
    found = status(Project(folder).task())
    assert (found.items, found.labeled) == (16_000, 500)


def test_a_damaged_version_leaves_the_last_good_one_serving(text_project):
    with serving(project=text_project) as server:
        project = Project(text_project)
        (project.versions / "v2").mkdir()
        (project.versions / "v2" / "manifest.json").write_text("{")
        state = {"history": ["v1", "v2"], "revision": project.task().revision, "names": []}
        write_text(project.versions / "serving.json", json.dumps(state))
        assert server.call("/predict", inputs=["zq-private late"])["model_version"] == "v1"
        assert "is damaged" in server.log()
        assert "zq-private" not in server.log()


def test_a_backup_taken_while_labeling_holds_every_earlier_label_and_serves(text_project, tmp_path):
    acknowledged = []
    with ThreadPoolExecutor() as pool, serving(project=text_project) as server:
        pool.submit(keep_labeling, server.url, acknowledged)
        eventually(lambda: len(acknowledged) > 30)
        earlier = set(acknowledged)
        back_up(Project(text_project), tmp_path / "backup")
    assert earlier <= labeled_ids(tmp_path / "backup")
    with serving(project=tmp_path / "backup") as restored:
        assert restored.call("/refit")["promoted"]
        assert len(restored.call("/search", ids=["t1"])["results"][0]) == 10


def terminated_during(server, pool, route, body):
    """Take a server's last free place, and send it SIGTERM. The reply to come."""

    def send():
        while True:
            reply = httpx.post(server.url + route, json=body, timeout=120)
            if reply.status_code != 429:
                return reply

    pending = pool.submit(send)
    eventually(lambda: server.get("/classes").headers.get("retry-after"))
    assert server.get("/readyz").status_code == 200
    server.process.terminate()
    return pending


def test_overload_is_refused_while_probes_answer_and_sigterm_drains(text_project):
    words = itertools.cycle(samples.WORDS)
    slow = {"inputs": [" ".join(itertools.islice(words, 40))] * 4000, "top_k": 1}
    with (
        serving(project=text_project, max_pending=1, max_inputs=4000) as server,
        ThreadPoolExecutor() as pool,
    ):
        reply = terminated_during(server, pool, "/predict", slow).result()
        assert len(reply.json()["predictions"]) == 4000
        server.process.wait(30)


@pytest.mark.slow
def test_a_request_that_outlasts_the_drain_gets_503(text_project):
    with (
        serving(project=text_project, max_pending=1, body_seconds=120) as server,
        ThreadPoolExecutor() as pool,
        Project(text_project).lock("refit"),  # As a slow fit would hold it.
        socket.create_connection(("127.0.0.1", server.base_url.port), 60) as uploading,
    ):
        uploading.sendall(b"POST /items HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9\r\n\r\n{")
        reply = terminated_during(server, pool, "/refit", {}).result()
        assert uploading.recv(12) == b"HTTP/1.1 503"
        assert (reply.status_code, reply.json()["error"]["code"]) == (503, "unavailable")
        assert reply.headers["retry-after"]
        server.process.wait(30)
        assert "Traceback" not in server.log()
