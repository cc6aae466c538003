"""One class in a pool that is mostly "none of these", through a server and the command line."""

import csv

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fewlabel import Client, Model
from tests import samples
from tests.conftest import trained
from tests.servers import serving

FRESH = samples.tickets(150, seed=7)


def answer(client, count, purpose):
    offered = client.next_to_label(count, purpose=purpose).items
    said = {each.id: samples.topic_of(each.text) == "billing" for each in offered}
    client.label({id: "billing" if wanted else None for id, wanted in said.items()})
    client.refit()
    return offered


@pytest.fixture(scope="module")
def server(tmp_path_factory, tiny_text_backbone):
    folder = tmp_path_factory.mktemp("none")
    data = samples.ticket_csv(folder / "pool.csv", 2000, labeled=0)
    project = trained(folder / "project", data, tiny_text_backbone)
    with serving(project=project) as running, Client(running.url) as client:
        running.project, running.client = project, client
        for _ in range(4):
            answer(client, 10, "train")
        running.unaudited = client.status().promise
        running.audited = answer(client, 60, "audit")
        yield running


def test_none_is_predicted_and_never_accepted(server):
    predictions = server.client.predict([text for text, _ in FRESH])
    for found, (_, topic) in zip(predictions, FRESH, strict=True):
        assert found.label == "billing"
        assert found.confidence + found.none == pytest.approx(1, abs=1e-5)
        assert not (found.accepted and (found.unfamiliar or topic != "billing"))
    assert sum(each.none > each.confidence for each in predictions) == pytest.approx(100, abs=3)
    assert sum(each.accepted for each in predictions) >= 35
    assert not any(each.accepted for each in server.client.predict(samples.recipes(20)))
    families = text_string_to_metric_families(server.get("/metrics").text)
    counted = next(each for each in families if each.name == "fewlabel_predictions")
    assert {each.labels["class"] for each in counted.samples} == {"billing", "(none of these)"}
    assert server.client.drift().state != "not_enough_data"


def test_the_audit_favours_what_is_accepted_and_its_weights_undo_that(server):
    assert all(each.none is None and not each.suggestions for each in server.audited)
    assert sum(samples.topic_of(each.text) == "billing" for each in server.audited) >= 36
    scores = server.client.report()["validation"]
    assert [each["name"] for each in scores["per_class"]] == ["billing", None]
    assert scores["majority_baseline"] == pytest.approx(2 / 3, abs=0.15)


def test_status_the_report_and_the_command_line_give_one_verdict(server, cli):
    assert (server.unaudited.verdict, server.unaudited.audited) == ("unproven", 0)
    promise = server.client.status().promise
    assert (promise.verdict, promise.overall.precision) == ("unproven", 1)
    assert promise.answers_needed
    assert server.client.report()["promise"] == promise.model_dump(mode="json")
    assert promise.summary in cli("status", "-p", server.project).out
    page = server.get("/report").text
    assert promise.summary in page
    assert "None of these" in page


def test_the_target_changes_the_verdict_and_not_the_encoder(server):
    before = server.client.model()
    server.client.set_target_precision(0.7)
    server.client.refit()
    promise, after = server.client.status().promise, server.client.model()
    server.client.set_target_precision(0.95)
    server.client.refit()
    assert (promise.target, promise.verdict) == (0.7, "holds")
    assert after.encoder_version == before.encoder_version
    assert after.model_version != before.model_version


def test_offers_and_the_map_show_none(server):
    for each in server.client.next_to_label(20, purpose="train").items:
        assert each.none + each.suggestions[0].confidence == pytest.approx(1, abs=1e-5)
    server.client.release()
    points = server.get("/map").json()["points"]
    assert sum("predicted_none" in each for each in points) / len(points) == pytest.approx(
        2 / 3, abs=0.05
    )


def test_none_survives_a_bundle_batch_files_and_an_export(server, cli, tmp_path):
    project, texts = ("-p", server.project), [text for text, _ in FRESH[:9]]
    cli("models", "export", "bundle", *project)
    served = server.client.predict(texts)
    assert Model(tmp_path / "bundle").predict(texts) == served
    samples.write_csv(tmp_path / "new.csv", ["text"], [[text] for text in texts])
    cli("predict", "new.csv", "-o", "out.csv", *project)
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [float(row["none"]) for row in rows] == pytest.approx([e.none for e in served], abs=1e-5)

    cli("export", "-o", "all.csv", *project)
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    guessed = [row for row in rows if row["source"] == "pseudo" and not row["label"]]
    assert len(guessed) > 500
    assert sum(samples.topic_of(row["text"]) == "billing" for row in guessed) <= 5
    scored = cli("evaluate", "all.csv", *project, "--json").json
    assert (scored["count"], scored["per_class"][-1]["name"]) == (100, None)
    final = cli("evaluate", "--final", *project, "--json").json
    assert final["promise"]["audited"] == server.client.status().test_labels


def test_a_wrong_none_is_listed_for_review_and_a_skip_is_mentioned(server):
    [checked] = server.client.next_to_label(1, purpose="review").items
    server.client.label({checked.id: None})
    mistake = next(e for e in server.client.review().none_mistakes if e.id == checked.id)
    server.client.undo()
    assert (mistake.label, mistake.suggestion.label) == (None, "billing")
    server.client.skip([each.id for each in server.client.next_to_label(8, purpose="audit").items])
    assert "Skipped audit items" in server.client.status().promise.summary
