"""One text server and one image server for all the clients, each behind an API key."""

import shutil

import pytest

from tests.servers import serving
from tests.studio import Studio


def _served(template, tmp_path_factory, **settings):
    project = shutil.copytree(template, tmp_path_factory.mktemp("served") / "project")
    with serving(project=project, api_key="key", inference_key="limited", **settings) as server:
        server.project = project
        server.auth = ("anyone", "key")
        yield server


@pytest.fixture(scope="package")
def texts(text_template, tmp_path_factory):
    yield from _served(text_template, tmp_path_factory, max_inputs=50, max_body_mb=1)


@pytest.fixture(scope="package")
def studio():
    with Studio() as running:
        yield running


@pytest.fixture(scope="package")
def images(image_template, tmp_path_factory, studio):
    settings = {"label_studio_url": studio.url, "label_studio_token": Studio.PERSONAL_TOKEN}
    yield from _served(image_template, tmp_path_factory, **settings)
