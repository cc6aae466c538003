"""The tutorials' own shell blocks, with a tiny backbone, a free port and made-up tickets."""

import csv
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from python_calamine import CalamineWorkbook

from tests import samples
from tests.servers import free_port
from tests.tiny_backbones import audio_backbone

DOCS = Path(__file__).parents[2] / "docs"


def follow(folder, backbone, *pages):
    text = "".join((DOCS / f"tutorial-{page}.md").read_text() for page in pages)
    script, port = "".join(re.findall(r"(?s)```sh\n(.*?)```", text)), str(free_port())
    script = script.replace("fewlabel train", f"fewlabel train --backbone {backbone}")
    script = script.replace(":3000", f":{port}").replace("curl -s", "curl --fail-with-body -s")
    script = script.replace("kill $!", "kill $!; wait")
    variables = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "FEWLABEL_PORT": port,
        "FEWLABEL_URL": f"http://127.0.0.1:{port}",
        "FEWLABEL_WORKERS": "1",
    }
    with (folder / "log").open("w") as log:
        shell = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=folder,
            env=os.environ | variables,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        assert shell.wait(400) == 0, (folder / "log").read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return (folder / "log").read_text()


def test_texts_and_their_first_month(tmp_path, tiny_text_backbone):
    names = {"billing": "activate_my_card", "login": "card_linking"}
    rows = [(text, names.get(label, "card_arrival")) for text, label in samples.tickets(450)]
    samples.write_csv(tmp_path / "banking77.csv", ["text", "category"], rows)
    said = follow(tmp_path, tiny_text_backbone, "text", "first-month")
    assert '"nearest":[{' in said
    assert '"trains":true' in said
    assert "id='T-1041'" in said
    sheet = CalamineWorkbook.from_path(tmp_path / "tickets-labeled.xlsx").get_sheet_by_index(0)
    header, *exported = sheet.to_python()
    last = dict(zip(header, exported[-1], strict=True))
    assert header[:2] == ["id", "text"]
    assert (last["id"], last["label"], last["annotator"]) == ("T-1041", names["billing"], "agent-7")


def test_sounds(tmp_path):
    said = follow(tmp_path, audio_backbone(tmp_path / "whisper"), "sounds")
    assert '"predictions":[{"label":' in said
    with (tmp_path / "predicted.csv").open() as file:
        answers = [row["predicted_label"] for row in csv.DictReader(file)]
    assert (len(answers), set(answers)) == (90, {"rising", "falling", "level"})
