"""Metrics and drift, as Prometheus and the labeling page see them on a running server."""

import shutil

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests import samples
from tests.servers import eventually, serving


def scrape(server):
    """Every series by its name and its labels' values. None may appear twice or be NaN."""
    families = text_string_to_metric_families(server.get("/metrics").text)
    found = [
        ((each.name, *(value for _, value in sorted(each.labels.items()))), each.value)
        for family in families
        for each in family.samples
    ]
    assert len(dict(found)) == len(found)
    assert np.isfinite([value for _, value in found]).all()
    return dict(found)


def tickets(count, seed):
    return [text for text, _ in samples.tickets(count, seed)]


def recipes(count, seed=0):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(samples.FOREIGN, 7, replace=False)) for _ in range(count)]


@pytest.fixture(scope="module")
def server(text_template, tmp_path_factory):
    project = shutil.copytree(text_template, tmp_path_factory.mktemp("watched") / "project")
    with serving(project=project, workers=2) as running:
        running.headers["Connection"] = "close"  # So that requests reach both workers.
        running.project = project
        yield running


def test_ten_good_and_three_bad_requests_count_as_ten_and_three(server):
    assert server.get("/drift").json()["state"] == "not_enough_data"
    for text in tickets(10, seed=1):
        server.call("/predict", inputs=[text])
    server.post("/predict", json={"inputs": [""]})
    server.post("/predict", content="text")
    server.post("/predict", json={"inputs": ["fee"]}, headers={"Host": "example.org"})
    server.get("/no/such/page")
    eventually(lambda: scrape(server)["fewlabel_prediction_confidence_count",] == 10)
    found = scrape(server)
    requests = {key[1:]: n for key, n in found.items() if key[0] == "fewlabel_requests_total"}
    assert requests.pop(("/predict", "200")) == 10
    assert sum(n for (route, _), n in requests.items() if route == "/predict") == 3
    assert requests["other", "404"] == 1
    assert found["fewlabel_drift_detected",] == found["fewlabel_window_ready",] == 0


def test_a_recipe_is_unfamiliar_and_few_tickets_are(server):
    flags = [
        [each["unfamiliar"] for each in server.call("/predict", inputs=inputs)["predictions"]]
        for inputs in (recipes(20), tickets(500, seed=2))
    ]
    assert all(flags[0])
    assert np.mean(flags[1]) < 0.12
