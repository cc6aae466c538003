"""Metrics and drift, as Prometheus and the labeling page see them on a running server."""

import shutil

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from scipy.stats import beta

from tests import samples
from tests.samples import recipes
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
    # The limit is the third farthest of 63 reserved items, which leaves a beta-distributed share.
    assert np.mean(flags[1]) < beta.ppf(0.999, 3, 61)


def test_the_fixed_metrics_follow_a_shift_and_the_recovery(server):
    server.call("/predict", inputs=tickets(500, seed=3))
    steady = scrape(server)
    assert steady["fewlabel_drift_detected",] == 0
    assert steady["fewlabel_estimated_accuracy",] > 0.8
    for source in ("pool", "traffic"):
        assert 0 < steady["fewlabel_pseudo_label_acceptance_ratio", source] <= 1
    assert steady["fewlabel_pseudo_label_expected_errors",] > 0

    for seed in range(5):
        server.call("/predict", inputs=recipes(100, seed))
    eventually(lambda: scrape(server)["fewlabel_drift_test_value", "unfamiliar"] > 0.95)
    shifted, report = scrape(server), server.get("/drift").json()
    assert shifted["fewlabel_drift_detected",] == 1
    assert shifted["fewlabel_confidence_drift",] > steady["fewlabel_confidence_drift",] + 0.3
    assert shifted["fewlabel_estimated_accuracy",] == report["estimated_accuracy"] < 0.3
    assert (report["state"], report["window"], report["window_size"]) == ("drifting", 500, 500)

    server.call("/predict", inputs=tickets(500, seed=4))
    assert server.get("/drift").json()["state"] == "steady"


def test_reviews_and_refits_are_counted_and_a_refit_keeps_the_alarm(server):
    server.call("/predict", inputs=recipes(500))
    offers = server.call("/next-to-label", count=3, purpose="review")["items"]
    labels = [{"id": each["id"], "label": each["suggestions"][0]["label"]} for each in offers]
    labels[0]["label"] = offers[0]["suggestions"][1]["label"]
    server.call("/labels", labels=labels)
    version = server.call("/refit")["model_version"]
    found = scrape(server)
    for name in ("reviews", "random_reviews"):
        assert found[f"fewlabel_pseudo_label_{name}_total", "confirmed"] == 2
        assert found[f"fewlabel_pseudo_label_{name}_total", "corrected"] == 1
    assert found["fewlabel_refits_total", "promoted"] == found["fewlabel_refit_seconds_count",] == 1
    assert [key[2] for key in found if key[0] == "fewlabel_model_info"] == [version]
    assert found["fewlabel_drift_detected",] == 1


def test_nothing_from_requests_is_stored_or_logged_by_default(server):
    server.call("/predict", inputs=recipes(200))
    assert server.get("/status").json()["items"] == 600
    assert "butter" not in server.log() + server.get("/metrics").text


def test_a_failed_refit_is_counted(server):
    vectors = next((server.project / "vectors").glob("*.graph.npz"))
    vectors.unlink()
    vectors.mkdir()  # Then the neighbour graph cannot be saved.
    server.call("/items", items=[{"input": "refund the fee twice", "label": "billing"}])
    assert server.post("/refit").status_code == 503
    assert scrape(server)["fewlabel_refits_total", "failed"] >= 1
    vectors.rmdir()
    assert server.call("/refit")["promoted"]


def test_captured_traffic_is_asked_about_and_its_labels_end_the_alarm(text_project):
    def traffic(seed):
        return tickets(400, seed) + recipes(100, seed)

    with serving(project=text_project, capture=200) as server:
        server.call("/predict", inputs=traffic(5))
        eventually(lambda: scrape(server)["fewlabel_captured_items",] >= 40)
        eventually(
            lambda: server.call("/search", inputs=recipes(1))["results"][0][0]["score"] > 0.9
        )
        server.call("/labels", labels=[{"id": "t20", "label": "login"}])
        server.call("/refit")
        server.call("/predict", inputs=traffic(6))
        assert server.get("/drift").json()["state"] == "drifting"  # Capture alone hides nothing.

        for _ in range(2):
            offers = server.call("/next-to-label", count=10, purpose="train")["items"]
            asked = [each["id"] for each in offers if each["text"].split()[0] in samples.FOREIGN]
            assert asked
            server.call("/labels", labels=[{"id": each, "label": "recipe"} for each in asked])
            server.call("/refit")
        predictions = server.call("/predict", inputs=recipes(100, seed=7))["predictions"]
        assert np.mean([each["label"] == "recipe" for each in predictions]) > 0.9
        assert np.mean([each["unfamiliar"] for each in predictions]) < 0.3


def test_a_bundle_alone_is_monitored_and_never_written_to(text_template, tmp_path):
    bundle = shutil.copytree(text_template / "versions" / "v1", tmp_path / "bundle")
    before = sorted(bundle.iterdir())
    with serving("--bundle", bundle, capture=10, drift_window=50) as server:
        assert scrape(server)["fewlabel_drift_detected",] == 0
        server.call("/predict", inputs=recipes(60))
        found = scrape(server)
    assert (found["fewlabel_drift_detected",], found["fewlabel_window_predictions",]) == (1, 50)
    assert found["fewlabel_requests_total", "/predict", "200"] == 1
    assert sorted(bundle.iterdir()) == before
