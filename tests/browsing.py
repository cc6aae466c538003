"""Chromium on the labeling page, for the tests that drive it."""

import shutil
from pathlib import Path

import pytest

from fewlabel_store.items import catalog
from fewlabel_store.project import Project
from tests.servers import serving

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("There is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=QUIET)


def served_copy(template, tmp_path_factory, **settings):
    folder = shutil.copytree(template, tmp_path_factory.mktemp("served") / "project")
    with serving(project=folder, **settings) as server:
        server.project = Project(folder)
        yield server
        server.project.close()


@pytest.fixture
def visit(browser):
    """Opens a server's page. The test fails if a script fails or a request leaves the origin."""
    context, faults = browser.new_context(), []
    context.set_default_timeout(60_000)

    def check_origin(url, server):
        if not url.startswith((f"{server.url}/", "data:")):
            faults.append(url)

    def open_page(server, view="", *, name="ann", key=None):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        page.on("request", lambda request: check_origin(request.url, server))
        page.goto(f"{server.url}/#/{view}")
        for field, value in {"API key": key, "Your name": name}.items():
            if value:
                fill_in(page, field, value)
        return page

    yield open_page
    context.close()
    assert faults == []


def fill_in(page, field, value):
    page.get_by_label(field, exact=True).fill(value)
    page.keyboard.press("Enter")


def ready(page):
    page.wait_for_selector(".picker:not([data-deaf])")


def shown(page):
    ready(page)
    return page.locator(".stage .content").get_attribute("data-id")


def key_of(page, name):
    return page.locator(".choice", has_text=name).locator("kbd").first.inner_text()


def saved(page):
    expect(page.locator("#saving")).to_have_text("Saved")


def stored(server, item_id):
    [item] = catalog.describe(
        server.project.task(), catalog.find_rows(server.project, [item_id])
    ).values()
    return item


def faults_of_access(page):
    """What axe finds that is serious or worse."""
    axe = Path(__file__).parent.parent / "node_modules/axe-core/axe.min.js"
    if not axe.exists():  # `make lint` installs it.
        return []
    page.evaluate(axe.read_text())
    return [
        (each["id"], each["nodes"][0]["html"][:100])
        for each in page.evaluate("axe.run()")["violations"]
        if each["impact"] in ("serious", "critical")
    ]
