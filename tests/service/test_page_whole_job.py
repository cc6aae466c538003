"""From an empty folder to a download, in a browser alone."""

import csv
import zipfile

import pytest

from tests import samples
from tests.browsing import browser, expect, faults_of_access, fill_in, saved, shown, visit
from tests.hub import local_hub
from tests.servers import serving

pytestmark = pytest.mark.usefixtures("browser")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def downloaded(page, action, target):
    with page.expect_download() as download:
        action()
    download.value.save_as(target)
    return target


def train_and_continue(page):
    press(page, "Start training")
    expect(page.get_by_text("Training is done.")).to_be_visible(timeout=180_000)
    press(page, "Continue")
    fill_in(page, "Your name", "ann")


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_a_table_from_the_welcome_page_to_predictions(visit, tmp_path, tiny_text_backbone):
    rows = [(f"T{n}", text, "") for n, (text, _) in enumerate(samples.tickets(150))] + [
        ("T-", "", "")
    ]
    table = samples.write_csv(tmp_path / "tickets.csv", ["Ticket", "--Message", "Team"], rows)
    hub = local_hub(tmp_path, "text", tiny_text_backbone)
    with serving(project=tmp_path / "new", under=hub) as server:
        page = visit(server, name=None)
        page.get_by_label("Choose a file…").set_input_files(table)
        expect(page.get_by_label("Text column")).to_have_value("--Message")
        assert faults_of_access(page) == []
        press(page, "Add 151 items")
        expect(page.get_by_text("row 152: rejected. The text is blank.")).to_be_visible()
        press(page, "Start training")
        expect(page.get_by_text("Starting…")).to_be_visible()
        press(page, "Cancel")
        expect(page.get_by_text("It was cancelled.")).to_be_visible()
        train_and_continue(page)

        page.get_by_role("link", name="Try it").click()
        expect(page.get_by_text("There is no classifier yet")).to_be_visible()
        page.get_by_role("link", name="Classes", exact=True).click()
        for name, words in samples.TOPICS.items():
            page.locator(".topic", has=page.locator(".chip", has_text=words[0])).get_by_role(
                "button"
            ).first.click()
            fill_in(page, "Name", name)
            expect(page.get_by_text(f"✓ {name}")).to_be_visible()
        page.get_by_role("link", name="Label", exact=True).click()
        item = shown(page)
        page.locator(
            ".choice", has_text=samples.topic_of(page.locator(".stage .text").inner_text())
        ).click()
        saved(page)

        page.get_by_role("link", name="Files").click()
        page.get_by_label("Tables as").select_option("csv")
        ours = rows_of(
            downloaded(page, lambda: press(page, "Download the labeled table"), tmp_path / "a.csv")
        )
        assert [row["Ticket"] for row in ours] == [row[0] for row in rows[:-1]]
        assert [row["id"] for row in ours if row["source"] == "human"] == [item]
        new = samples.ticket_csv(tmp_path / "new.csv", 3, 0, seed=4)
        page.get_by_label("Choose a file…").first.set_input_files(new)
        predicted = rows_of(
            downloaded(page, lambda: press(page, "Classify them"), tmp_path / "b.csv")
        )
        assert [row["predicted_label"] for row in predicted] == list(samples.TOPICS)
        bundle = downloaded(page, lambda: press(page, "Download the model"), tmp_path / "c.zip")
        assert "manifest.json" in zipfile.ZipFile(bundle).namelist()
        assert not list((tmp_path / "new").glob("transfers/upload-*"))


@pytest.mark.slow
def test_a_folder_of_photos_from_the_welcome_page_to_a_table(visit, tmp_path, image_template):
    hub = local_hub(tmp_path, "image", image_template.parent / "backbone")
    with serving(project=tmp_path / "new", under=hub) as server:
        page = visit(server, name=None)
        page.get_by_label("Choose a folder…").set_input_files(image_template.parent / "pictures")
        press(page, "Add 120 items")
        expect(page.get_by_text("with 9 labels")).to_be_visible()
        train_and_continue(page)
        page.get_by_role("link", name="Files").click()
        page.get_by_label("Tables as").select_option("csv")
        ours = rows_of(
            downloaded(page, lambda: press(page, "Download the labeled table"), tmp_path / "a.csv")
        )
        assert len(ours) == 120
        assert all(row["label"] in row["path"] for row in ours)

        secret = samples.b64(f"image\n{next(image_template.parent.rglob('*.png'))}".encode())
        server.call("/uploads", upload="ab" * 4, parts=[{"path": "list.csv", "data": secret}])
        job = server.call("/jobs", kind="add", upload="ab" * 4)
        while job["state"] == "running":
            job = server.get("/jobs", params={"id": job["id"]}).json()
        assert "is not among the files that came with the table" in job["error"]
        escape = {"upload": "ab" * 4, "parts": [{"path": "../../x", "data": ""}]}
        assert server.post("/uploads", json=escape).status_code == 400
