"""A stand-in for Label Studio's file and token routes, on loopback."""

import json
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from tests.stand_ins import StandIn


class Studio(StandIn):
    """Serves `files` by path: bytes, a URL to redirect to, or a list of chunks sent slowly."""

    LEGACY_TOKEN, PERSONAL_TOKEN = "0123abcd", "a.personal.token"

    def __init__(self):
        self.files, self.requests, self.access = {}, [], "first"
        super().__init__(_Handler)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(self.path)
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (self.path, body) == ("/api/token/refresh/", {"refresh": Studio.PERSONAL_TOKEN}):
            return self._reply(200, [json.dumps({"access": self.server.access}).encode()])
        self._reply(401)

    def do_GET(self):
        self.server.requests.append(self.path)
        allowed = (f"Token {Studio.LEGACY_TOKEN}", f"Bearer {self.server.access}")
        found = self.server.files.get(self.path)
        if self.headers["Authorization"] not in allowed:
            return self._reply(401)
        if isinstance(found, str):
            return self._reply(302, location=found)
        self._reply(200 if found else 404, [found] if isinstance(found, bytes) else found or [])

    def _reply(self, status, chunks=(), location=None):
        self.send_response(status)
        if location:
            self.send_header("Location", location)
        self.end_headers()
        with suppress(ConnectionError):
            for at, chunk in enumerate(chunks):
                time.sleep(0.05 if at else 0)
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass
