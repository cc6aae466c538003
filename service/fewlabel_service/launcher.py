"""`fewlabel serve`: the BentoML service in a worker per core.

uvicorn supervises the workers. BentoML's own supervisor opens a control port through which any
local user can start processes.
"""

import os
import secrets
import socket
import tempfile
from collections.abc import Callable

import uvicorn

from fewlabel_models.bundle import Bundle
from fewlabel_models.cores import usable_cores
from fewlabel_models.errors import InvalidInput
from fewlabel_service.access import is_loopback
from fewlabel_service.settings import ServiceSettings
from fewlabel_store import versions
from fewlabel_store.project import Project

KEY_FILE = "api-key"
_DRAIN_SECONDS = 20


def serve(settings: ServiceSettings, host: str, port: int, say: Callable[[str], None]) -> None:
    """Check what can be checked, then serve until interrupted."""
    Bundle.load(settings.bundle or versions.folder(Project(settings.project)))
    port = bindable(host, port)
    workers = settings.workers or usable_cores()
    environment = {
        "FEWLABEL_PROJECT": str(settings.project.resolve()),
        "FEWLABEL_BUNDLE": str(settings.bundle.resolve()) if settings.bundle else "",
        "FEWLABEL_WORKERS": str(workers),
        "FEWLABEL_SUPERVISED": str(workers > 1),
        "TOKENIZERS_PARALLELISM": "false",
    }
    if settings.api_key is None and (settings.inference_key or not is_loopback(host)):
        environment["FEWLABEL_API_KEY"] = _generated_key(settings, say)
    say(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port} ({workers} workers)")
    with tempfile.TemporaryDirectory(prefix="fewlabel-") as scratch:
        os.environ.update(environment, BENTOML_HOME=scratch, PROMETHEUS_MULTIPROC_DIR=scratch)
        uvicorn.run(
            "fewlabel_service.service:asgi_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            ws="none",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
            timeout_worker_healthcheck=60,
        )


def bindable(host: str, port: int) -> int:
    """The port to listen on. Port 0 picks a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as trial:
            return trial.getsockname()[1]
    except OSError as error:
        raise InvalidInput(
            f"Cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}. "
            "Choose another --port or --host."
        ) from None


def _generated_key(settings: ServiceSettings, say: Callable[[str], None]) -> str:
    """Kept in the project, so that restarts and replicas share it. Shown only when it is new."""
    key = secrets.token_urlsafe(24)
    if settings.bundle is None:
        file = settings.project / KEY_FILE
        with Project(settings.project).lock("key"):
            if file.exists() and (kept := file.read_text().strip()):
                say(f"Requests need the API key kept in {file}.")
                return kept
            file.touch(0o600)
            file.write_text(key + "\n")
    say(f"Requests need an API key, so one was generated: {key}")
    return key
