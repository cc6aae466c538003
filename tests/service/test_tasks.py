"""Tasks and tags on a running server: through the client, Label Studio and the page."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fewlabel import Client, InvalidInput, NewItem, NotFound
from fewlabel_learning.versions.registry import Registry
from fewlabel_store.items import catalog
from tests import browsing, samples
from tests.browsing import expect, fill_in, key_of, ready, saved, served_copy, shown
from tests.servers import eventually, serving

browser, visit = browsing.browser, browsing.visit

TAGGED = samples.tagged(300)
BOTH = "refund invoice tax fee parcel courier box truck"
CONFIG = """<View><Text name="t" value="$text"/>
<Choices name="intent" toName="t"><Choice value="billing"/><Choice value="login"/></Choices>
<Choices name="topics" toName="t" choice="multiple">
<Choice value="billing"/><Choice value="shipping"/><Choice value="login"/></Choices></View>"""


@pytest.fixture(scope="module")
def running(text_template, tmp_path_factory):
    yield from served_copy(text_template, tmp_path_factory)


@pytest.fixture(scope="module")
def server(running):
    """Beside `label`, the task `topics` has tags on the first 80 of the items m0 onward."""
    with Client(running.url, annotator="bob") as running.client:
        running.client.add_task("topics", multi_label=True)
        running.tags = running.client.for_task("topics")
        running.tags.add(
            NewItem(text, f"m{n}", tags if n < 80 else None)
            for n, (text, tags) in enumerate(TAGGED)
        )
        running.tags.refit()
        running.client.refit()
        yield running


def tags_on(server, item_id):
    rows = catalog.find_rows(server.project, [item_id])
    return catalog.describe(server.project.task("topics"), rows)[rows[0]].answer.label


def test_one_request_answers_several_tasks_as_each_does_alone(server):
    texts = [BOTH, "please help"]
    together = server.client.predict_tasks(texts, ["label", "topics"])
    assert together == {"label": server.client.predict(texts), "topics": server.tags.predict(texts)}
    assert [sorted(each.labels) for each in together["topics"]] == [["billing", "shipping"], []]
    with pytest.raises(NotFound, match="no task named 'nope'"):
        server.client.predict_tasks(texts, ["label", "nope"])
    with pytest.raises(InvalidInput, match="takes one class"):
        server.client.label({"t0": ["billing", "login"]})


def test_what_happens_in_one_task_changes_nothing_in_another(server):
    def state():
        versions = server.project.versions
        files = [*sorted(versions.glob("v*/*")), versions / "serving.json"]
        found = server.client.status(), server.client.classes(), server.client.predict(BOTH)
        return (
            found,
            server.project.task().revision,
            [(path, path.stat().st_mtime_ns) for path in files],
        )

    before, other = state(), server.client.for_task("mood")
    server.client.add_task("mood")
    for purpose in ("train", "audit", "train"):
        offers = other.next_to_label(20, purpose=purpose).items
        other.label({each.id: "calm" if "help" in each.text else "cross" for each in offers})
        latest = other.refit().model_version
    other.skip("t50")
    other.rename_class("calm", "glad")
    other.set_target_precision(0.8)
    other.refit()
    Registry(server.project, server.project.task("mood")).roll_back(latest)
    assert (other.status().rollback_held, other.predict("help")[0].model_version) == (True, latest)
    server.client.rename_task("mood", "temper")
    assert server.client.for_task("temper").predict("help")[0].model_version == latest
    with pytest.raises(NotFound):
        other.predict("help")
    server.client.remove_task("temper")
    with pytest.raises(NotFound):
        server.client.for_task("temper").predict("help")
    assert state() == before
    assert "Traceback" not in server.log()


def test_metrics_and_drift_are_kept_by_task(server):
    def counts():
        families = text_string_to_metric_families(server.get("/metrics").text)
        found = [
            s
            for f in families
            for s in f.samples
            if s.name == "fewlabel_prediction_confidence_count"
        ]
        return {each.labels["task"]: each.value for each in found}

    before, window = counts(), server.client.drift().window
    server.tags.predict([text for text, _ in samples.tagged(150, seed=1)])
    assert counts() == before | {"topics": before["topics"] + 150}
    assert (server.client.drift().window, server.tags.drift().state != "not_enough_data") == (
        window,
        True,
    )


def test_the_queue_the_audit_and_the_review_speak_in_tags(server):
    (offer,) = server.tags.next_to_label(1, purpose="train").items
    assert (offer.labels is not None, len(offer.suggestions)) == (True, 3)
    audits = server.tags.next_to_label(70, purpose="audit").items
    assert all(each.labels is None and not each.suggestions for each in audits)
    server.tags.label({each.id: set(samples.tags_of(each.text)) for each in [offer, *audits]})
    server.tags.refit()
    assert server.tags.report()["validation"]["micro_f1"] > 0.85
    assert server.tags.status().promise.audited > 20
    with Client(server.url, annotator="eve", task="topics") as other:
        contrary = sorted(set(samples.TOPICS) - set(samples.tags_of(offer.text)))
        assert other.label({offer.id: contrary}).disputed == 1
        assert other.review().disputes[0].opinions["eve"] == contrary
        other.undo()
    assert all("login" in hit.label for hit in server.tags.search(BOTH, label="login")[0])


def test_label_studio_gets_and_gives_answers_to_both_questions(server):
    task = {"id": 7, "data": {"text": BOTH + " price"}}
    (entry,) = server.call("/label-studio/predict", tasks=[task], label_config=CONFIG)["results"]
    chosen = {each["from_name"]: sorted(each["value"]["choices"]) for each in entry["result"]}
    assert chosen["topics"] == ["billing", "shipping"]
    event = {
        "project": {"label_config": CONFIG},
        "task": task | {"data": task["data"] | {"id": "ls"}},
    }
    for result, tags in ((entry["result"], ["billing", "shipping"]), ([], [])):
        annotation = {"id": 1, "task": 7, "result": result, "completed_by": 1}
        sent = event | {"action": "ANNOTATION_UPDATED", "annotation": annotation}
        assert server.post("/label-studio/webhook", json=sent).status_code == 201
        assert tags_on(server, "ls") == tags


def test_a_bundle_serves_every_task_with_no_project(server, cli, tmp_path):
    cli("models", "export", tmp_path / "bundle", "--project", server.project.folder)
    with serving(bundle=tmp_path / "bundle") as alone, Client(alone.url) as client:
        assert client.model().tasks == ["label", "topics"]
        assert sorted(client.predict_tasks(BOTH, ["topics", "label"])["topics"][0].labels) == [
            "billing",
            "shipping",
        ]
        assert 'task="topics"' in alone.get("/metrics").text


def ticked(page):
    return sorted(page.locator(".choice[aria-checked=true] .name").all_inner_texts())


def on_topics(visit, server, view):
    page = visit(server, view)
    page.get_by_label("Task", exact=True).select_option("topics")
    page.wait_for_url("**task=topics**")
    return page


def test_tags_start_ticked_and_are_changed_by_key_by_mouse_and_by_typing(visit, server):
    page = on_topics(visit, server, "label?purpose=train")
    item, text = shown(page), page.locator(".stage .text").inner_text()
    suggested = set(server.tags.predict(text)[0].labels)
    assert ticked(page) == sorted(suggested)
    page.keyboard.press(key_of(page, "login"))
    page.locator(".choice", has_text="billing").click()
    page.keyboard.type("vip")
    page.keyboard.press("Shift+Enter")
    expected = sorted(suggested ^ {"login", "billing", "vip"})
    assert ticked(page) == expected
    page.keyboard.press("Enter")
    saved(page)
    assert (tags_on(server, item), shown(page) != item) == (expected, True)
    assert browsing.stored(server, item).answer is None
    page.keyboard.press("ArrowLeft")
    saved(page)
    assert shown(page) == item


def test_the_first_suggestion_is_in_view_when_the_list_is_too_long_to_show(visit, server):
    page = on_topics(visit, server, "label?purpose=train")
    page.locator("#choices").evaluate("list => list.style.maxHeight = '90px'")
    page.locator(".choice").first.click()
    page.keyboard.press("Enter")
    saved(page)
    expect(page.locator(".choice").first).to_be_in_viewport(ratio=0.9)


def test_a_stray_enter_answers_no_audit_item_and_a_tap_saves_no_tag(visit, server):
    server.tags.add(text for text, _ in samples.tagged(100, seed=5))
    page = on_topics(visit, server, "label?purpose=audit")
    item = shown(page)
    page.keyboard.press("Enter")
    assert shown(page) == item
    page.get_by_text("Save with no tag").click()
    saved(page)
    assert tags_on(server, item) == []


def test_the_grid_confirms_suggested_tags_and_the_other_views_open(visit, server):
    page = on_topics(visit, server, "grid?purpose=train")
    ready(page)
    tile = page.locator(".tile").last
    item, guess = tile.get_attribute("data-id"), tile.locator(".guess").inner_text()
    page.keyboard.press("Control+Enter")
    saved(page)
    assert (", ".join(tags_on(server, item)) or "No tag") == guess
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("canvas")).to_be_visible()
    expect(page.get_by_text("Validation micro-F1")).to_be_visible()
    page.get_by_role("link", name="Try it").click()
    fill_in(page, "Write or paste a text", "password reset locked token code")
    expect(page.locator(".card h1")).to_have_text("login")


def test_a_task_is_added_from_the_page(visit, server):
    page = visit(server, "label")
    page.get_by_label("Task", exact=True).select_option("New task with tags…")
    fill_in(page, "Name", "a & b?")
    eventually(lambda: "task=" in page.url or page.wait_for_timeout(50))
    expect(page.get_by_placeholder("Type to find or add a tag")).to_be_visible()
    assert server.client.remove_task("a & b?")[-1].name == "topics"
