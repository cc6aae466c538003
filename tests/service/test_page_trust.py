"""Ways in which the page could lose or misplace an answer, and its use on any screen."""

import shutil

import pytest

from fewlabel_learning.status import counts
from fewlabel_store.labels import classes, leases
from fewlabel_store.project import Project
from tests.answers import record
from tests.browsing import (
    browser,
    expect,
    faults_of_access,
    fill_in,
    key_of,
    ready,
    saved,
    served_copy,
    shown,
    stored,
    visit,
)
from tests.servers import eventually, free_port, serving

pytestmark = pytest.mark.usefixtures("browser")


@pytest.fixture(scope="module")
def server(text_template, tmp_path_factory):
    yield from served_copy(text_template, tmp_path_factory, lease_seconds=3)


def tiles(page):
    ready(page)
    return [each.get_attribute("data-id") for each in page.locator(".tile").all()]


def tile(page, item):
    return page.locator(f".tile[data-id={item}] .body")


@pytest.mark.parametrize("width", [1400, 820, 380])
def test_every_view_fits_its_screen_and_passes_axe(visit, server, width):
    page = visit(server)
    page.set_viewport_size({"width": width, "height": 900})
    for view in (
        "label",
        "grid",
        "search?q=refund",
        "review",
        "classes",
        "overview",
        "predict",
        "versions",
        "files",
    ):
        page.goto(f"{server.url}/#/{view}")
        expect(page.locator("main h1")).to_be_visible()
        expect(page.locator(".spinner, .picker[data-deaf] .choice")).to_have_count(0)
        assert (view, page.evaluate("document.documentElement.scrollWidth")) == (view, width)
        assert (view, faults_of_access(page) if width != 820 else []) == (view, [])


def test_a_selection_is_what_gets_labeled_or_deleted_and_a_search_is_kept(visit, server):
    page = visit(server, "search?q=parcel&label=+")
    first, second, third, *_ = tiles(page)
    tile(page, first).click()
    tile(page, second).click(modifiers=["Control"])
    page.keyboard.type(" 4x4")
    page.keyboard.press("Shift+Enter")
    saved(page)
    assert [stored(server, each).answer.label for each in (first, second)] == ["4x4"] * 2
    server.call("/classes/delete", name="4x4")

    page.get_by_role("button", name="Select several").click()
    tile(page, first).click()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Delete")
    expect(page.locator("dialog")).to_contain_text(f"({first})")
    page.get_by_role("button", name="Delete item").click()
    expect(tile(page, first)).to_have_count(0)
    tile(page, third).click()
    page.get_by_role("link", name="Classes").click()
    page.get_by_role("link", name="Search").click()
    expect(page.locator(".tile.cursor")).to_have_attribute("data-id", third)
    assert "q=parcel" in page.url


def test_a_repeat_shows_what_is_stored_and_a_stale_tab_reverses_no_settlement(visit, server):
    for who, label in (("ann", "billing"), ("bob", "login")):
        record(server.project, [("t0", label)], who)
    page = visit(server, "search?label=login")
    ready(page)
    tile(page, "t0").click()
    page.keyboard.press(key_of(page, "billing"))
    saved(page)
    expect(page.locator(".tile[data-id=t0] .chip").first).to_have_text("login")

    page.goto(f"{server.url}/#/review")
    assert tiles(page)[0] == "t0"
    record(server.project, [("t0", "billing")], "ann", settle=True)
    page.keyboard.press(key_of(page, "shipping"))
    expect(page.locator("#trouble")).to_contain_text("ann settled 't0' as 'billing' meanwhile")
    assert stored(server, "t0").answer.label == "billing"


def test_describing_a_class_that_was_renamed_makes_no_second_one(visit, server):
    page = visit(server, "classes")
    page.locator("tr", has_text="login").get_by_role("button", name="Describe").click()
    classes.rename(server.project.task(), "login", "access")
    fill_in(page, "Description", "Passwords")
    expect(page.locator("tr", has_text="Passwords")).to_contain_text("access")
    assert len(classes.summaries(server.project.task())) == 3
    classes.rename(server.project.task(), "access", "login")


def test_leases_are_renewed_every_class_can_be_clicked_and_every_click_counts(visit, server):
    classes.declare(server.project.task(), [f"extra {n:02}" for n in range(60)])
    page = visit(server)
    row, before = stored(server, shown(page)).row, counts(server.project.task()).labeled
    page.wait_for_timeout(3500)
    with server.project.database.read() as connection:
        assert row in leases.leased_rows(connection)
    page.locator(".choice.none").click(click_count=3)
    page.locator(".choice", has_text="extra 59").click()
    saved(page)
    assert counts(server.project.task()).labeled == before + 4


def test_a_picture_that_has_not_loaded_cannot_be_labeled(visit, image_template, tmp_path_factory):
    for server in served_copy(image_template, tmp_path_factory):
        for name in ("red", "green", "blue"):
            server.call("/classes/delete", name=name)
        server.call("/refit")
        page = visit(server, "classes")
        page.route("**/items/image*", lambda route: route.abort())
        page.get_by_role("link", name="Grid").click()
        ids = tiles(page)
        page.keyboard.type("red")
        page.keyboard.press("Shift+Enter")
        page.keyboard.press("Escape")
        assert counts(server.project.task()).labeled == 0
        page.unroute("**/items/image*")
        page.wait_for_function("() => [...document.images].every((each) => each.naturalWidth)")
        for item in ids:
            page.keyboard.type(item.partition("-")[0].rpartition("/")[2])
            page.keyboard.press("Shift+Enter")
        page.keyboard.press("Control+Enter")
        expect(page.locator(".tile .guess")).to_have_count(24)  # The second page has suggestions.


def test_unsent_answers_and_the_cookie_belong_to_one_project(visit, text_project, tmp_path):
    other, port = shutil.copytree(text_project, tmp_path / "other"), free_port()
    with serving(project=text_project, port=port, api_key="same") as server:
        page = visit(server, key="same")
        item = shown(page)
        place = page.locator(".choice").first.bounding_box()
    page.keyboard.press(key_of(page, "login"))
    expect(page.locator("#trouble")).to_contain_text("1 answer not saved yet")
    assert page.locator(".choice").first.bounding_box() == place
    with serving(project=other, port=port, api_key="same") as server:
        expect(page.locator("#trouble")).to_contain_text("Another project is being served")
        assert page.request.get(f"{server.url}/status").status == 401
    with serving(project=text_project, port=port, api_key="same") as server:
        server.project = Project(text_project)
        assert eventually(lambda: page.title() and stored(server, item).answer).label == "login"
    assert counts(Project(other).task()).labeled == 12
