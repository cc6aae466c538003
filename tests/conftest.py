"""Projects trained once on tiny real models. Each test gets its own copy."""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass

import pillow_heif
import pytest
from huggingface_hub import constants

from fewlabel.cli import main
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_store.database.pairing import URL_VARIABLE
from fewlabel_store.files.sources.records import ReadOptions
from fewlabel_store.items.file_import import add_path
from fewlabel_store.project import STORE_FILE, Project
from fewlabel_training.train import train
from tests import samples

# The product only reads HEIF. The tests write it too.
pillow_heif.register_heif_opener()

_EXPORTS = tempfile.TemporaryDirectory()  # In the place of the developer's cache of exports.
os.environ["HF_ASSETS_CACHE"] = constants.HF_ASSETS_CACHE = _EXPORTS.name
os.environ.pop(URL_VARIABLE, None)  # No test touches the developer's own database.


def trained(folder, data, backbone):
    add_path(folder, data, ReadOptions())
    project = Project(folder)
    train(project, TrainSettings(backbone=str(backbone)))
    project.close()
    return folder


def held_open(folder):
    """SQLite removes its journal with the last connection, which could be amid a test's copy."""
    with closing(sqlite3.connect(folder / STORE_FILE)) as database:
        database.execute("select count(*) from items").fetchall()
        yield folder


@pytest.fixture(scope="session")
def tiny_text_backbone(tmp_path_factory):
    from tests.tiny_backbones import text_backbone

    return text_backbone(tmp_path_factory.mktemp("text-backbone"), samples.WORDS)


@pytest.fixture(scope="session")
def text_template(tmp_path_factory, tiny_text_backbone):
    """600 tickets, t0 to t599, on three topics; the first 12 are labeled. Never change it."""
    folder = tmp_path_factory.mktemp("text")
    data = samples.ticket_csv(folder / "tickets.csv", 600, labeled=12)
    yield from held_open(trained(folder / "project", data, tiny_text_backbone))


@pytest.fixture(scope="session")
def image_template(tmp_path_factory):
    """120 pictures in three colours; the first 9 are labeled. Never change it."""
    from tests.tiny_backbones import image_backbone

    folder = tmp_path_factory.mktemp("image")
    data = samples.picture_folder(folder / "pictures", 120, labeled=9)
    yield from held_open(trained(folder / "project", data, image_backbone(folder / "backbone")))


@pytest.fixture
def text_project(text_template, tmp_path):
    return shutil.copytree(text_template, tmp_path / "text-project")


@pytest.fixture
def image_project(image_template, tmp_path):
    return shutil.copytree(image_template, tmp_path / "image-project")


@pytest.fixture(scope="session")
def cluster():
    from tests import postgres

    if not postgres.binaries():
        pytest.skip("PostgreSQL is not installed.")
    with postgres.running_cluster() as running:
        yield running


@pytest.fixture
def postgres_url(cluster, monkeypatch):
    """An empty database, which FEWLABEL_DATABASE_URL names."""
    monkeypatch.setenv(URL_VARIABLE, url := cluster.new_database())
    return url


@pytest.fixture(params=["sqlite", "postgres"])
def either_database(request):
    """Runs a test twice. The project that it creates is in SQLite, then in PostgreSQL."""
    if request.param == "postgres":
        request.getfixturevalue("postgres_url")
    return request.param


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run the command line in this process, from a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fewlabel", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code or 0, *capsys.readouterr())

    return run
