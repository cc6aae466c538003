"""The overview, the map and the review lists, as a client of a running server."""

import shutil

import numpy as np
import pytest

from fewlabel_learning.evaluation.pool_map import layout
from fewlabel_learning.evaluation.shared_results import shared
from fewlabel_store.items import catalog
from fewlabel_store.project import Project
from tests import samples
from tests.servers import serving

TOPIC = {f"t{at}": topic for at, (_, topic) in enumerate(samples.tickets(600))}


@pytest.fixture(scope="module")
def server(text_template, tmp_path_factory):
    folder = shutil.copytree(text_template, tmp_path_factory.mktemp("served") / "project")
    with serving(project=folder) as server:
        server.project = Project(folder)
        yield server
        server.project.close()


def label_truly(server, count, purpose):
    offered = server.call("/next-to-label", count=count, purpose=purpose)["items"]
    ids = [item["id"] for item in offered]
    server.call("/labels", labels=[{"id": each, "label": TOPIC[each]} for each in ids])
    return ids


def listed(server, name):
    return {each["id"]: each for each in server.get("/review").json()[name]}


def test_the_page_is_served_under_a_policy_that_allows_only_its_own_origin(server):
    reply = server.get("/")
    assert reply.headers["content-type"].startswith("text/html")
    rules = [rule.split() for rule in reply.headers["content-security-policy"].split(";")]
    assert ["default-src", "'none'"] in rules
    assert ["script-src", "'self'"] in rules
    assert "javascript" in server.get("/static/views/label.js").headers["content-type"]


@pytest.mark.parametrize("path", ["missing.js", "views", "%2e%2e/app.py", "%00"])
def test_only_the_pages_own_files_are_served(server, path):
    reply = server.get(f"/static/{path}")
    assert (reply.status_code, reply.json()["error"]["code"]) == (404, "not_found")


def test_accuracy_is_unmeasured_until_audit_labels_give_a_learning_curve(server):
    before = server.get("/overview").json()
    assert (before["validation"], before["learning_curve"]) == (None, [])
    assert "Accuracy is unmeasured" in server.get("/report").text
    label_truly(server, 30, "audit")
    version = server.call("/refit")["model_version"]
    after, status = server.get("/overview").json(), server.get("/status").json()
    assert after["model_version"] == version
    assert after["validation"]["count"] == status["validation_labels"] > 0
    assert after["learning_curve"][-1]["labels"] == status["training_labels"]


def test_the_map_puts_topics_together_and_leaves_reserved_items_out(server):
    points = server.get("/map").json()["points"]
    pool = catalog.describe(server.project.task(), catalog.rows_in(server.project, ["pool"]))
    assert {each["id"] for each in points} == {item.id for item in pool.values()}
    places = np.array([(each["x"], each["y"]) for each in points])
    topics = np.array([TOPIC[each["id"]] for each in points])
    distances = np.linalg.norm(places[:, None] - places, axis=2) + 9 * np.eye(len(points))
    assert (topics[distances.argmin(axis=1)] == topics).mean() > 0.8
    assert (places.min(), places.max()) == (0, 1)
    assert next(each for each in points if each["id"] == "t0")["label"] == "billing"


@pytest.mark.parametrize("shape", [(1, 8), (2, 8), (9, 1), (12, 1), (12, 8)])
def test_tiny_pools_can_be_laid_out(shape):
    places = np.array(layout(np.random.default_rng(0).normal(size=shape).astype(np.float32)))
    assert places.shape == (shape[0], 2)
    assert ((places >= 0) & (places <= 1)).all()


def test_a_wrong_label_is_listed_until_its_annotator_stands_by_it(server):
    item = label_truly(server, 60, "review")[0]
    wrong = next(name for name in samples.TOPICS if name != TOPIC[item])
    answer = [{"id": item, "label": wrong}]
    server.call("/labels", labels=answer)
    found = listed(server, "mistakes")[item]
    assert (found["label"], found["suggestion"]["label"]) == (wrong, TOPIC[item])
    assert server.call("/labels", labels=answer, settle=True)["stored"] == 1
    assert server.call("/labels", labels=answer, settle=True)["unchanged"] == 1
    assert item not in listed(server, "mistakes")


def test_a_disagreement_is_listed_with_every_opinion_until_it_is_settled(server):
    server.call("/labels", labels=[{"id": "t1", "label": "shipping"}], annotator="ann")
    server.call("/labels", labels=[{"id": "t1", "label": None}], annotator="bob")
    assert listed(server, "disputes")["t1"]["opinions"] == {"ann": "shipping", "bob": None}
    server.call("/labels", labels=[{"id": "t1", "label": "shipping"}], settle=True)
    assert listed(server, "disputes") == {}


def test_a_shared_result_is_computed_once_for_each_stamp(tmp_path):
    project, runs = Project(tmp_path, create=True), []

    def result(stamp):
        return shared(
            project.task(), "runs", int, lambda: stamp, lambda: runs.append(0) or len(runs)
        )

    assert [result(stamp) for stamp in ("v1", "v1", "v2", "v2")] == [1, 1, 2, 2]
    project.close()
