"""The page in Chromium: "none of these", the promise, and replies that get lost."""

import pytest

from tests import browsing, samples
from tests.browsing import expect, fill_in, key_of, ready, saved, served_copy, shown, stored
from tests.servers import eventually

browser, visit = browsing.browser, browsing.visit

NONE = "None of these"
RECIPES = samples.recipes(200)


@pytest.fixture(scope="module")
def tickets(text_template, tmp_path_factory):
    yield from served_copy(text_template, tmp_path_factory)


@pytest.fixture(scope="module")
def server(tickets):
    """Twelve labeled tickets among recipes, r0 onward. The first 20 are answered as none."""
    tickets.call("/items", items=[{"id": f"r{n}", "input": text} for n, text in enumerate(RECIPES)])
    tickets.call("/items/delete", ids=[f"t{n}" for n in range(12, 600)])
    answer(tickets, {f"r{n}": None for n in range(20)})
    tickets.call("/refit")
    return tickets


def answer(server, labels):
    entries = [{"id": item, "label": label} for item, label in labels.items()]
    server.call("/labels", labels=entries, annotator="bob")


def said_none(server, item_id):
    said = stored(server, item_id).answer
    return said is not None and not said.classes


def test_a_prediction_of_none_is_named_and_ranked_first(visit, server):
    page = visit(server, "predict")
    fill_in(page, "Write or paste a text", RECIPES[0])
    expect(page.locator(".card h1")).to_have_text(NONE)
    expect(page.locator("tr").first).to_contain_text(NONE)
    expect(page.locator("tr")).to_have_count(len(samples.TOPICS) + 1)


def test_enter_takes_a_suggested_none_and_the_classes_keep_their_keys(visit, server):
    page = visit(server, "label?purpose=train")
    item = shown(page)
    chosen = page.locator(".choice[aria-selected=true]")
    expect(chosen).to_contain_text(NONE)
    expect(chosen.locator(".confidence")).to_contain_text("%")
    assert [key_of(page, name) for name in server.get("/status").json()["classes"]] == [*"123"]
    page.keyboard.press("Enter")
    saved(page)
    assert said_none(server, item)


def test_a_grid_confirms_suggestions_of_none(visit, server):
    page = visit(server, "grid?purpose=train")
    ready(page)
    tiles = page.locator(".tile").all()
    guesses = {t.get_attribute("data-id"): t.locator(".guess").inner_text() for t in tiles}
    assert NONE in guesses.values()
    assert list(guesses.values()) == sorted(guesses.values(), key=lambda name: (name == NONE, name))
    page.keyboard.press("Control+Enter")
    saved(page)
    assert all(said_none(server, item) == (guess == NONE) for item, guess in guesses.items())


def test_search_shows_none_as_an_answer_that_is_not_given_twice(visit, server):
    page = visit(server, "search")
    fill_in(page, "Describe what you are looking for", RECIPES[1])
    tile = page.locator(".tile[data-id=r1]")
    expect(tile.locator(".chip.train")).to_have_text(NONE)
    tile.click()
    ready(page)
    page.keyboard.press("-")
    saved(page)
    assert stored(server, "r1").answer.annotator == "bob"
    page.get_by_label("Label filter").select_option(label="Unlabeled only")
    expect(page.locator(".tile").first).to_be_visible()
    expect(page.locator(".tile .chip.train")).to_have_count(0)


def test_the_tables_count_none_and_do_not_offer_to_rename_it(visit, server):
    count = server.get("/status").json()["none_of_these"]
    page = visit(server, "classes")
    row = page.locator("tr", has_text=NONE)
    expect(row.locator("td")).to_have_text([NONE, "", str(count), ""])
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".panels tr", has_text=NONE).locator("td").nth(2)).to_have_text(str(count))


def test_the_overview_gives_the_verdict_and_changes_the_target(visit, server):
    page = visit(server, "overview")
    card = page.locator(".promise")
    expect(card.locator("h2")).to_have_text("The promise is unproven")
    expect(card.get_by_role("link", name="Label audit items")).to_be_visible()
    expect(card.locator("tbody tr").first).to_contain_text("All classes")
    card.get_by_role("button", name="Change target").click()
    fill_in(page, "Target, in percent", "100")
    expect(page.locator("dialog input:invalid")).to_be_visible()
    fill_in(page, "Target, in percent", "90.1")
    expect(card).to_contain_text("at least 90.1%")
    assert server.get("/status").json()["promise"]["target"] == 0.901


def test_an_undo_whose_reply_is_lost_acts_once_even_from_another_tab(visit, server):
    page, sent = visit(server, "search"), []

    def lose_reply(route):
        server.call("/undo", **route.request.post_data_json)
        route.abort()
        sent.append(route.request.post_data_json["request_id"])

    page.route("**/undo", lose_reply)
    fill_in(page, "Describe what you are looking for", RECIPES[2])
    ready(page)
    with page.expect_response("**/search"):
        page.get_by_label("Label filter").select_option(label="Unlabeled only")
    ready(page)
    tile = page.locator(
        f".tile[data-id={(item := page.locator('.cursor').get_attribute('data-id'))}]"
    )
    for name in ("billing", "login"):
        tile.click()
        page.keyboard.press(key_of(page, name))
        expect(tile).to_contain_text(f"✓ {name}")
    saved(page)
    page.keyboard.press("Control+z")
    eventually(lambda: page.title() and len(sent) >= 2)
    page.close()
    saved(visit(server, "classes", name=None))
    assert len(set(sent)) == 1
    assert stored(server, item).answer.label == "billing"


def test_a_ticket_answered_as_none_is_a_likely_mistake(visit, server):
    pairs = samples.tickets(30, seed=1)
    server.call("/items", items=[{"id": f"n{n}", "input": p[0]} for n, p in enumerate(pairs)])
    wrong = next(f"n{n}" for n in range(30) if stored(server, f"n{n}").split == "pool")
    answer(server, {f"n{n}": topic for n, (_, topic) in enumerate(pairs)} | {wrong: None})
    page = visit(server, "review")
    tile = page.locator(f".tile[data-id={wrong}]")
    expect(tile.locator("dd")).to_have_text([NONE, samples.topic_of(stored(server, wrong).text)])
    tile.click()
    expect(page.locator(".choice[aria-selected=true]")).to_contain_text(NONE)
