"""The labeling page in Chromium, against running servers."""

import re

import pytest

from fewlabel_learning.versions.registry import Registry
from fewlabel_store.project import Project
from tests import browsing, samples
from tests.answers import label_of
from tests.browsing import expect, fill_in, key_of, ready, saved, served_copy, shown, stored
from tests.servers import eventually, serving

browser, visit = browsing.browser, browsing.visit

KEY = "a key; with=odd%characters"
MARKUP = "<img src=/nowhere onerror=alert(1)><b>bold</b>"


@pytest.fixture(scope="module")
def texts(text_template, tmp_path_factory):
    yield from served_copy(text_template, tmp_path_factory)


@pytest.fixture(scope="module")
def images(image_template, tmp_path_factory):
    yield from served_copy(image_template, tmp_path_factory, api_key=KEY)


def test_texts_are_labeled_by_keyboard_and_the_model_follows(visit, texts):
    page = visit(texts)
    first = shown(page)
    version = page.locator("#version").inner_text()
    topic = samples.topic_of(stored(texts, first).text)
    page.keyboard.press(key_of(page, topic))
    typed = shown(page)
    page.keyboard.type("ship\n")
    skipped = shown(page)
    page.keyboard.press("ArrowRight")
    unfit = shown(page)
    page.keyboard.press("-")
    saved(page)
    found = [stored(texts, each) for each in (first, typed, skipped, unfit)]
    assert list(map(label_of, found)) == [topic, "shipping", None, None]
    assert [each.answer and each.answer.annotator for each in found] == ["ann", "ann", None, "ann"]
    expect(page.locator("#version")).not_to_have_text(version)
    page.reload()
    ready(page)  # The name is not asked for again.
    expect(page.locator("#annotator")).to_have_text("ann")


def test_undo_brings_the_item_back_and_a_new_class_needs_more_than_enter(visit, texts):
    page = visit(texts)
    item = shown(page)
    page.keyboard.press("1")
    page.keyboard.press("Control+z")
    assert shown(page) == item
    saved(page)
    assert not stored(texts, item).answer
    page.keyboard.type("gift cards\n")
    assert shown(page) == item
    page.keyboard.press("Shift+Enter")
    expect(page.locator(".choice", has_text="gift cards")).to_be_visible()
    saved(page)
    assert label_of(stored(texts, item)) == "gift cards"


def test_keys_pressed_with_no_item_on_screen_or_held_down_label_nothing(visit, texts):
    page = visit(texts, "classes")
    held = []
    page.route("**/next-to-label", lambda route: held.append(route), times=1)
    before = texts.get("/status").json()["labeled"]
    with page.expect_request("**/next-to-label"):
        page.get_by_role("link", name="Label", exact=True).click()
    page.keyboard.type("123")
    eventually(lambda: page.title() and held)[0].continue_()
    item = shown(page)
    for _ in range(4):
        page.keyboard.down("2")
    saved(page)
    assert stored(texts, item).answer
    assert texts.get("/status").json()["labeled"] == before + 1


def test_a_failed_save_is_shown_and_outlives_the_tab(visit, texts):
    page = visit(texts)
    page.route("**/labels", lambda route: route.abort())
    item = shown(page)
    page.keyboard.type("login\n")
    expect(page.locator("#trouble")).to_contain_text("1 answer not saved yet")
    page.close()
    assert not stored(texts, item).answer
    saved(visit(texts, name=None))
    assert label_of(stored(texts, item)) == "login"


def test_a_deleted_item_is_reported_and_costs_no_other_label_of_its_page(visit, texts):
    page = visit(texts, "grid?purpose=train")
    ready(page)
    gone, *others = (tile.get_attribute("data-id") for tile in page.locator(".tile").all())
    texts.call("/items/delete", ids=[gone])
    page.keyboard.press("Control+Enter")
    expect(page.locator("#trouble")).to_contain_text(f"No item has the id '{gone}'")
    page.get_by_role("button", name="Discard").click()
    saved(page)
    assert all(stored(texts, each).answer for each in others)


def test_audit_items_carry_no_suggestion_and_are_handed_back_on_leaving(visit, texts):
    page = visit(texts, "label?purpose=audit")
    item = shown(page)
    expect(page.locator(".confidence, .choice[aria-selected=true]")).to_have_count(0)
    page.keyboard.press("Enter")
    assert shown(page) == item
    with page.expect_response("**/release"):
        page.get_by_role("link", name="Classes").click()
    page.goto(f"{texts.url}/#/grid?purpose=audit")
    expect(page.locator(f".tile[data-id={item}]")).to_contain_text("Audit item")
    expect(page.get_by_role("button", name="Next page")).to_be_disabled()


def test_markup_stays_text_in_search_results_which_can_be_filtered_and_labeled(visit, texts):
    metadata = {"channel": MARKUP}
    texts.call("/items", items=[{"id": "odd", "input": f"tax {MARKUP}", "metadata": metadata}])
    page = visit(texts, "search")
    fill_in(page, "Describe what you are looking for", f"tax {MARKUP}")
    page.locator(".tile[data-id=odd] button.chip").click()
    expect(page.locator(".tile .text")).to_have_text([f"tax {MARKUP}"])
    ready(page)
    page.keyboard.type("<i>new</i>")
    page.keyboard.press("Shift+Enter")
    expect(page.locator(".tile .good")).to_contain_text("<i>new</i>")
    expect(page.locator("main img, main b, main i")).to_have_count(0)
    saved(page)
    assert label_of(stored(texts, "odd")) == "<i>new</i>"
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Delete item").click()
    expect(page.locator(".tile")).to_have_count(0)
    assert texts.post("/search", json={"ids": ["odd"]}).status_code == 404


def test_a_disagreement_is_settled_in_the_review(visit, texts):
    for annotator, label in {"bob": "billing", "eve": "login"}.items():
        texts.call("/labels", labels=[{"id": "t0", "label": label}], annotator=annotator)
    page = visit(texts, "review")
    expect(page.locator(".tile.cursor dd")).to_have_text(["billing", "login"])
    ready(page)
    page.keyboard.press(key_of(page, "billing"))
    page.locator(".tile[data-id=t0]").click()
    page.keyboard.press("Enter")  # It no longer stands for the old label.
    saved(page)
    assert (label_of(stored(texts, "t0")), texts.get("/status").json()["disputed"]) == (
        "billing",
        0,
    )


def test_classes_are_added_renamed_and_merged(visit, texts):
    page = visit(texts, "classes")
    page.get_by_role("button", name="Add class").click()
    fill_in(page, "Name", "parcels")
    page.locator("tr", has_text="parcels").get_by_role("button", name="Rename").click()
    fill_in(page, "New name", "boxes")
    page.locator("tr", has_text="boxes").get_by_role("button", name="Merge").click()
    page.locator("dialog select").select_option("shipping")
    page.locator("dialog").get_by_role("button", name="Merge").click()
    expect(page.locator("tr", has_text="boxes")).to_have_count(0)
    texts.call("/labels", labels=[{"id": "t4", "label": "parcels"}])
    assert label_of(stored(texts, "t4")) == "shipping"


def test_images_are_labeled_behind_an_api_key(visit, images):
    page = visit(images, key="wrong", name=None)
    expect(page.locator("dialog")).to_contain_text("not this server's key")
    fill_in(page, "API key", KEY)
    fill_in(page, "Your name", "ann")
    item = shown(page)
    expect(page.locator(".stage img")).to_have_js_property("naturalWidth", 32)
    colour = item.partition("-")[0]
    page.keyboard.press(key_of(page, colour))
    saved(page)
    assert label_of(stored(images, item)) == colour
    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], KEY in cookie["value"]) == (
        True,
        "Strict",
        False,
    )


def test_the_overview_says_how_to_measure_accuracy_and_draws_the_map(visit, images):
    page = visit(images, "overview", key=KEY)
    expect(page.locator(".panels").get_by_role("link", name="Label audit items")).to_be_visible()
    expect(page.get_by_role("img", name=re.compile(r"A map of \d+ items"))).to_be_visible()
    expect(page.get_by_text("Not enough traffic yet")).to_be_visible()


def test_a_grid_of_images_is_corrected_confirmed_and_undone(visit, images):
    page = visit(images, "grid?purpose=train", key=KEY)
    ready(page)
    tiles = page.locator(".tile").all()
    wanted = {t.get_attribute("data-id"): t.locator(".guess").inner_text() for t in tiles}
    page.keyboard.press("Shift+ArrowRight")
    page.keyboard.type("mauve")
    page.keyboard.press("Shift+Enter")
    wanted |= dict.fromkeys(list(wanted)[:2], "mauve")
    page.keyboard.press("Control+Enter")
    saved(page)
    assert {each: label_of(stored(images, each)) for each in wanted} == wanted
    page.keyboard.press("Control+z")
    saved(page)
    assert [each for each in wanted if stored(images, each).answer] == list(wanted)[:2]
    expect(page.locator(".tile .good")).to_have_text(["✓ mauve"] * 2)
    page.keyboard.press("Control+z")
    saved(page)
    assert not any(stored(images, each).answer for each in wanted)


def test_all_leased_differs_from_finished(visit, images):
    images.headers["Authorization"] = f"Bearer {KEY}"
    images.call("/release", annotator="ann")
    held = images.call("/next-to-label", annotator="bob", count=1000)["items"]
    page = visit(images, key=KEY)
    expect(page.locator(".stage")).to_contain_text("Your colleagues have the rest")
    images.call("/labels", labels=[{"id": each["id"], "label": None} for each in held])
    expect(page.locator(".stage")).to_contain_text("Finished")


def test_a_server_with_only_a_bundle_offers_predictions(visit, image_template):
    project = Project(image_template)
    with serving(bundle=Registry(project).folder()) as server:
        page = visit(server, name=None)
        upload = {"name": "a.png", "mimeType": "image/png", "buffer": samples.picture("red", 999)}
        page.locator("input[type=file]").set_input_files(upload)
        expect(page.locator(".card h1")).to_have_text("red")
        expect(page.locator("nav a")).to_have_text(["Try it"])
    project.close()
