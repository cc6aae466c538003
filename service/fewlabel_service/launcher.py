"""`fewlabel serve`: the BentoML service in a worker per core.

uvicorn supervises the workers. BentoML's own supervisor opens a control port through which any
local user can start processes.
"""

import os
import secrets
import socket
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import uvicorn
from uvicorn.supervisors.multiprocess import STARTUP_FAILURE, Multiprocess

from fewlabel_learning.versions.registry import Registry
from fewlabel_models.addresses import is_loopback
from fewlabel_models.atomic import staged
from fewlabel_models.cores import usable_cores
from fewlabel_models.errors import FewlabelError, InvalidInput, Unavailable
from fewlabel_models.runtime.bundle import load_tasks
from fewlabel_service.settings import ServiceSettings
from fewlabel_store.project import Project

KEY_FILE = "api-key"
_GPU_WORKERS = 4  # Each keeps its own copy of the model on the card.
DRAIN_SECONDS = 20


def listen(host: str, port: int) -> socket.socket:
    """Port 0 picks a free one. Connections wait here until a worker is ready for them."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InvalidInput(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host."
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def serve(settings: ServiceSettings, listener: socket.socket, say: Callable[[str], None]) -> None:
    """Check what can be checked, then serve until interrupted."""
    folder = settings.bundle or _served_folder(settings, say)
    on_gpu = folder is not None and load_tasks(folder)[0].encoder.on_gpu
    workers = settings.workers or (min(usable_cores(), _GPU_WORKERS) if on_gpu else usable_cores())
    if on_gpu:
        say("The encoder runs on the GPU.")
    environment = {
        "FEWLABEL_PROJECT": str(settings.project.resolve()),
        "FEWLABEL_BUNDLE": str(settings.bundle.resolve()) if settings.bundle else "",
        "FEWLABEL_API_KEY": api_key(settings, listener.getsockname()[0], say) or "",
        "TOKENIZERS_PARALLELISM": "false",
    }
    config = uvicorn.Config(
        "fewlabel_service.service:asgi_app",
        factory=True,
        workers=workers,
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=DRAIN_SECONDS,
        timeout_worker_healthcheck=15,
    )
    with tempfile.TemporaryDirectory(prefix="fewlabel-") as scratch:
        os.environ.update(environment, BENTOML_HOME=scratch, PROMETHEUS_MULTIPROC_DIR=scratch)
        supervisor = Multiprocess(config, sockets=[listener])
        say(f"Serving on {url_of(listener)} (workers: {workers}). Ctrl-C stops it.")
        supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise FewlabelError("A worker could not start. The lines above say why.")


def _served_folder(settings: ServiceSettings, say: Callable[[str], None]) -> Path | None:
    """A folder that is missing or empty becomes a new project, for the page to fill."""
    new = not settings.project.exists() or not any(settings.project.glob("*"))
    with closing(Project(settings.project, create=new)) as project:
        try:
            project.facts()
        except Unavailable as error:
            say(f"{error} Until it is back, only predict and embed will work.")
        if Registry(project).serving().current:
            return Registry(project).folder()
    say(f"There is no model in {settings.project} yet. Open the page to add items and train one.")
    return None


def api_key(settings: ServiceSettings, host: str, say: Callable[[str], None]) -> str | None:
    """The key that was set, else a generated one wherever serving without one would be unsafe."""
    if settings.api_key is not None:
        return settings.api_key.get_secret_value()
    if is_loopback(host) and settings.inference_key is None:
        return None
    return _generated_key(settings, say)


def _generated_key(settings: ServiceSettings, say: Callable[[str], None]) -> str:
    """Kept in the project, so that restarts and replicas share it. Shown only when it is new."""
    key = secrets.token_urlsafe(24)
    if settings.bundle is None:
        file = settings.project / KEY_FILE
        if not _key_in(file):  # Only a first start needs the database, for its lock.
            with closing(Project(settings.project)) as project, project.lock("key"):
                if not _key_in(file):
                    with staged(file) as draft:
                        draft.touch(0o600)
                        draft.write_text(key + "\n")
        if (kept := _key_in(file)) != key:
            say(f"Requests need the API key kept in {file}.")
            return kept
    say(f"Requests need an API key, so one was generated: {key}")
    return key


def _key_in(file: Path) -> str:
    return file.read_text().strip() if file.exists() else ""
