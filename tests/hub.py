"""A stand-in for the Hugging Face Hub, on loopback."""

import hashlib
import json
import shutil
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

from fewlabel_models.modalities.inputs import modality_of
from tests.stand_ins import StandIn

COMMIT = "1" * 40


class Hub(StandIn):
    """Serves `folder` under any model name. `faults` maps the end of a path to a status."""

    def __init__(self, folder):
        found = (path for path in folder.rglob("*") if path.is_file())
        self.files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}
        self.faults, self.fault_headers = {}, {}
        super().__init__(_Handler)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = unquote(urlsplit(self.path).path), self.server.files
        for ending, status in self.server.faults.items():
            if path.endswith(ending):
                return self._reply(status, b"")
        if "/resolve/" in path:
            return self._reply(200, files[path.partition("/resolve/")[2].partition("/")[2]])
        if "/tree/" in path:
            listing = [
                {"type": "file", "path": name, "size": len(content), "oid": _etag(content)}
                for name, content in files.items()
            ]
        else:
            listing = {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
        self._reply(200, json.dumps(listing).encode())

    do_HEAD = do_GET

    def _reply(self, status, content):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", f'"{_etag(content)}"')
        self.send_header("X-Repo-Commit", COMMIT)
        for name, value in self.server.fault_headers.items() if status >= 400 else ():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):
                self.wfile.write(content)

    def log_message(self, *_):
        pass


def _etag(content):
    return hashlib.sha1(content).hexdigest()


def local_hub(folder, kind, backbone):
    """A command to run others through, for which `backbone` is the kind's first default."""
    first = modality_of(kind).backbones[0]
    cached = folder / "hub" / f"models--{first.replace('/', '--')}"
    shutil.copytree(backbone, cached / "snapshots" / (commit := "0" * 40))
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    own = {
        "HF_HUB_CACHE": folder / "hub",
        "HF_ASSETS_CACHE": folder / "assets",
        "HF_HUB_OFFLINE": 1,
    }
    return ("env", *(f"{name}={value}" for name, value in own.items()))
