"""Real `fewlabel serve` processes on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx
import psutil

# Root may write anywhere, unless it gives that up.
OBEYING_PERMISSIONS = ("setpriv", "--bounding-set=-dac_override") * (os.geteuid() == 0)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return trial.getsockname()[1]


def eventually(condition, seconds=60):
    """Wait for a true value from `condition`, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.05)
    return value


class Server(httpx.Client):
    """An HTTP client that also knows its server's `url`, `process` and `log()`."""

    def __init__(self, port, process, log_file):
        self.url, self.process, self._log_file = f"http://127.0.0.1:{port}", process, log_file
        super().__init__(base_url=self.url, timeout=120, trust_env=False)

    def log(self):
        return os.pread(self._log_file.fileno(), 1 << 20, 0).decode()

    def call(self, route, **body):
        """POST, expect success and return the JSON."""
        reply = self.post(route, json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def workers(self):
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                found += [child] * ("spawn_main" in " ".join(child.cmdline()))
        return found

    @contextmanager
    def limited(self, resource, limit):
        """Hold the running workers to one of the `RLIMIT_*` limits."""
        before = {worker: worker.rlimit(resource) for worker in self.workers()}
        assert before
        for worker, (_, hard) in before.items():
            worker.rlimit(resource, (limit, hard))
        try:
            yield
        finally:
            for worker, limits in before.items():
                worker.rlimit(resource, limits)

    def is_ready(self):
        try:
            return self.get("/livez").status_code == 200
        except httpx.TransportError:
            return False


@contextmanager
def serving(*arguments, workers=1, port=None, under=(), **settings):
    """`under` is a command to run it through. Other keywords become FEWLABEL_* variables."""
    port = port or free_port()
    command = [sys.executable, "-m", "fewlabel", "serve", "--port", port, "--workers", workers]
    variables = {f"FEWLABEL_{name.upper()}": str(value) for name, value in settings.items()}
    with running([*under, *command, *arguments], port, variables) as server:
        yield server


@contextmanager
def running(command, port, variables):
    """A server that `command` starts on `port`, once it is ready."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [str(part) for part in command],
            env=os.environ | variables,
            stdout=log,
            stderr=log,
        )
        try:
            with Server(port, process, log) as server:
                eventually(lambda: process.poll() is not None or server.is_ready(), 180)
                assert process.poll() is None, server.log()
                yield server
        finally:
            process.terminate()
            try:
                process.wait(40)
            finally:
                process.kill()


@contextmanager
def capped(server, megabytes=1024, seconds=20):
    """Requests must be answered in time, by a worker that can claim only so much more memory."""
    usual, used = server.timeout, max(each.memory_info().data for each in server.workers())
    server.timeout = seconds
    try:
        with server.limited(psutil.RLIMIT_DATA, used + megabytes * 2**20):
            yield
    finally:
        server.timeout = usual
