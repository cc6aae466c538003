"""Files appear whole, and killed writers leave no growing litter."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from fewlabel_models.atomic import staged, sweep, write_text

KILLED_WRITER = """
import os, pathlib, sys
from fewlabel_models.atomic import staged
with staged(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    os.kill(os.getpid(), 9)
"""


def test_the_next_writer_clears_what_killed_ones_left(tmp_path):
    target, listings = tmp_path / "out.csv", []
    write_text(target, "old")
    for _ in range(2):
        ended = subprocess.run([sys.executable, "-c", KILLED_WRITER, target])
        assert (ended.returncode, target.read_text()) == (-signal.SIGKILL, "old")
        listings.append(set(tmp_path.iterdir()))
    assert listings[0] == listings[1]
    write_text(target, "new")
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "new")


def test_writers_of_one_file_never_mix(tmp_path):
    target, texts = tmp_path / "shared.txt", [letter * 50_000 for letter in "abcd"]

    def write_and_read(text):
        write_text(target, text)
        return target.read_text()

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(write_and_read, texts * 20)) <= set(texts)
    assert list(tmp_path.iterdir()) == [target]


def test_a_sweep_clears_what_killed_writers_left_and_spares_a_live_one(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "never-again.json"])
    with staged(tmp_path / "live.json") as draft:
        draft.write_text("whole")
        sweep(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]
