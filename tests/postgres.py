"""A throw-away PostgreSQL cluster on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.servers import eventually, free_port

PASSWORD = "zq-password"


def binaries():
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class Cluster:
    def __init__(self, folder):
        self.port, self._folder, self._numbers = free_port(), folder, itertools.count()
        self._options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            self._options["user"] = "nobody"
            shutil.chown(folder, "nobody")
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        access = ["--username=ann", "--pwfile=password", "--auth=password"]
        command = [binaries() / "initdb", "data", "--no-sync", "--no-locale", "-EUTF8", *access]
        subprocess.run(command, check=True, **self._options)

    def url(self, name):
        return f"postgresql://ann:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def run(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        """The URL of an empty schema, which is far quicker to make and remove than a database."""
        self.run(f"CREATE SCHEMA {(name := f's{next(self._numbers)}')}")
        return self.url(f"postgres?options=-csearch_path%3D{name}")

    def start(self):
        """Commits are asynchronous unless fewlabel says otherwise, so a crash would show it."""
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "synchronous_commit": "off",
        }
        command = [binaries() / "postgres", "-Ddata", *(f"--{k}={v}" for k, v in settings.items())]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, stderr=log, **self._options)
        eventually(self._answers)

    def stop(self):
        """As in a crash: no checkpoint, and recovery at the next start."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(60)

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Connections stay open, new ones are accepted, and nothing is ever answered."""
        leader = psutil.Process(self._process.pid)
        leader.suspend()
        family = leader.children()
        try:
            _signal(family, signal.SIGSTOP)
            yield
        finally:
            _signal([*family, leader], signal.SIGCONT)

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
            return True


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@contextmanager
def running_cluster():
    with tempfile.TemporaryDirectory(prefix="fewlabel-postgres-") as folder:
        cluster = Cluster(Path(folder))
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()
