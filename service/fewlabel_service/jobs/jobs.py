"""Running a command for the page. All that is known of it lies in files, so any worker can tell.

The worker that started it holds a lock while it runs, and ends it once a file asks for that.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel

from fewlabel_models.atomic import remove, write_text
from fewlabel_models.errors import NotFound, Unavailable
from fewlabel_models.progress import REPORT_VARIABLE
from fewlabel_store.project import Project

DOWNLOAD = "download"
_KEPT_SECONDS = 3600
_AT_ONCE = 3
_TICK_SECONDS = 0.1


class Job(BaseModel):
    """`result` is what the command prints with `--json`. `share` is of the present `stage`."""

    id: str
    kind: str
    state: Literal["running", "done", "failed", "cancelled"]
    stage: str | None = None
    share: float | None = None
    notes: list[str] = []
    result: dict[str, Any] = {}
    error: str | None = None
    download: str | None = None


class Jobs:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._own: set[subprocess.Popen] = set()

    def start(self, kind: str, arguments: Sequence[str], used_up: Path | None = None) -> Job:
        """It runs in its own folder. What it writes to `DOWNLOAD` there can be fetched.

        `used_up` is removed once it has succeeded.
        """
        with self._project.lock("jobs"), ExitStack() as held:
            if len(self.running()) >= _AT_ONCE:
                raise Unavailable("Several files are being worked on. Try again when one is done.")
            folder = self._project.transfers / f"job-{kind}-{secrets.token_hex(8)}"
            (folder / DOWNLOAD).mkdir(parents=True)
            held.enter_context(FileLock(folder / "running", thread_local=False))
            command = [sys.executable, "-m", "fewlabel", *arguments, "--json"]
            variables = {"FEWLABEL_PROJECT": str(self._project.folder), REPORT_VARIABLE: "1"}
            with (folder / "out").open("wb") as out, (folder / "log").open("wb") as log:
                process = subprocess.Popen(
                    command, cwd=folder, env=_environment() | variables, stdout=out, stderr=log
                )
            self._own.add(process)
            watched = (process, folder, used_up, held.pop_all())
            threading.Thread(target=self._watch, args=watched, daemon=True).start()
        return self.read(folder.name)

    def read(self, job_id: str) -> Job:
        folder = self._folder(job_id)
        job = Job(id=job_id, kind=job_id.split("-")[1], state="running")
        running = _is_running(folder)  # First, so that an ended job's files are complete.
        for line in self._text(folder / "log").splitlines():
            with suppress(ValueError, TypeError, LookupError):  # Libraries print there too.
                told = json.loads(line)
                job.notes += told["notes"]
                job.stage, job.share = told["stage"] or job.stage, told["share"]
        if running:
            return job
        with suppress(ValueError, IndexError):
            job.result = json.loads(self._text(folder / "out").splitlines()[-1])
        if (folder / "succeeded").exists():
            job.state, job.download = (
                "done",
                next((e.name for e in folder.glob(f"{DOWNLOAD}/*")), None),
            )
        else:
            job.state = "cancelled" if (folder / "cancel").exists() else "failed"
            job.error = job.result.get("error", {}).get("message", "It stopped before it was done.")
        return job

    def download(self, job_id: str) -> Path:
        if (name := self.read(job_id).download) is None:
            raise NotFound("That file is no longer here. Ask for it again.")
        return self._folder(job_id) / DOWNLOAD / name

    def cancel(self, job_id: str) -> None:
        (self._folder(job_id) / "cancel").touch()

    def running(self, kind: str = "*") -> list[str]:
        return [e.name for e in self._project.transfers.glob(f"job-{kind}-*") if _is_running(e)]

    def stop_own(self) -> None:
        for process in list(self._own):
            process.kill()

    def forget_old(self) -> None:
        """Uploads and results hold users' data, so they are kept no longer than they are needed."""
        for folder in [] if self.running() else self._project.transfers.glob("*"):
            with suppress(FileNotFoundError):
                if time.time() - folder.stat().st_mtime > _KEPT_SECONDS:
                    remove(folder)

    def _watch(
        self, process: subprocess.Popen, folder: Path, used_up: Path | None, held: ExitStack
    ) -> None:
        with held:
            while process.poll() is None:
                if (folder / "cancel").exists():
                    process.kill()  # Every command survives that, and leaves the project whole.
                time.sleep(_TICK_SECONDS)
            self._own.discard(process)
            if process.returncode == 0:
                for made in filter(Path.is_dir, list(folder.glob(f"{DOWNLOAD}/*"))):
                    shutil.make_archive(str(made), "zip", made)
                    remove(made)
                if used_up:
                    remove(used_up)
                    for preview in self._project.transfers.glob("job-preview-*"):
                        remove(preview / "out")
                write_text(folder / "succeeded", "")

    def _folder(self, job_id: str) -> Path:
        if job_id not in {each.name for each in self._project.transfers.glob("job-*")}:
            raise NotFound("That work is no longer known here. Start it again.")
        return self._project.transfers / job_id

    def _text(self, file: Path) -> str:
        """Without the server's own folders in front of the user's file names."""
        text = file.read_text("utf-8", "replace") if file.exists() else ""
        for upload in self._project.transfers.glob("upload-*"):
            text = text.replace(json.dumps(f"{upload / 'files'}{os.sep}")[1:-1], "")
        return text


def _is_running(folder: Path) -> bool:
    if not (folder / "log").exists() or (folder / "succeeded").exists():
        return False
    try:
        with FileLock(folder / "running", timeout=0.05):
            return False
    except Timeout:
        return True


def _environment() -> dict[str, str]:
    """The server's, with its way to the source, and without its keys and its choice of task."""
    own = ("FEWLABEL_API_KEY", "FEWLABEL_INFERENCE_KEY", "FEWLABEL_TASK")
    source = os.pathsep.join(str(Path(each).resolve()) for each in sys.path)
    return {name: os.environ[name] for name in os.environ.keys() - own} | {"PYTHONPATH": source}
