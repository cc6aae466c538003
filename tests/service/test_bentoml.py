"""BentoML's own client, against `fewlabel serve` and against a built bento."""

import asyncio
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import bentoml
import numpy as np
import pytest

from tests import samples
from tests.servers import free_port, running, serving

ROOT = Path(__file__).parents[2]
KEYS = {"api_key": "full-secret", "inference_key": "read-secret"}
TEXTS = ["refund late parcel", "my password"]


def served_bento(project, home):
    """Builds the bento, which must hold every package, and serves it."""
    settings = KEYS | {"project": project, "workers": 1}
    variables = {f"FEWLABEL_{name.upper()}": str(value) for name, value in settings.items()}
    variables |= {"BENTOML_HOME": str(home), "PYTHONPATH": ""}
    command = [sys.executable, "-m", "bentoml"]
    subprocess.run([*command, "build", ROOT], env=os.environ | variables, check=True)
    (source,) = home.glob("bentos/fewlabel/*/src")
    for package in ROOT.glob("*/fewlabel_*/__init__.py"):
        assert (source / package.relative_to(ROOT)).exists()
    port = free_port()
    address = ["--host", "127.0.0.1", "--port", port]
    return running([*command, "serve", "fewlabel:latest", *address], port, variables)


@pytest.fixture(scope="module", params=["fewlabel serve", "bentoml serve"])
def server(request, text_template, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    project = shutil.copytree(text_template, folder / "project")
    built = request.param == "bentoml serve"
    with served_bento(project, folder) if built else serving(project=project, **KEYS) as started:
        started.auth = ("", KEYS["api_key"])
        yield started


@pytest.mark.parametrize("key", KEYS.values())
def test_the_client_gets_what_a_post_gets(server, key):
    with bentoml.SyncHTTPClient(server.url, token=key) as client:
        for options in ({}, {"top_k": 1}):
            expected = server.call("/predict", inputs=TEXTS, **options)
            assert client.predict(inputs=TEXTS, **options) == expected
        for encoding in ("float", "base64"):
            expected = server.call("/embed", inputs=TEXTS, encoding=encoding)
            assert client.embed(TEXTS, encoding=encoding) == expected


def test_the_async_client_does_too(server):
    async def ask():
        async with bentoml.AsyncHTTPClient(server.url, token=KEYS["api_key"]) as client:
            return await client.predict(inputs=TEXTS)

    assert asyncio.run(ask()) == server.call("/predict", inputs=TEXTS)


def test_the_client_leases_items(server):
    with bentoml.SyncHTTPClient(server.url, token=KEYS["api_key"]) as client:
        items = client.next_to_label(count=3, annotator="ada")["items"]
        assert len(client.next_to_label()["items"]) == 10
    assert {"id", "text", "metadata", "purpose", "reason", "suggestions", "none"} == set(items[0])
    assert server.call("/release", annotator="ada") == {"count": 3}


def test_the_client_needs_a_key_that_allows_the_call(server):
    with pytest.raises(bentoml.exceptions.BentoMLException, match="schema"):
        bentoml.SyncHTTPClient(server.url, token="wrong")
    with (
        bentoml.SyncHTTPClient(server.url, token=KEYS["inference_key"]) as client,
        pytest.raises(bentoml.exceptions.BentoMLException, match="allows only predict"),
    ):
        client.next_to_label()


@pytest.mark.parametrize(
    ("fields", "status"),
    [({"inputs": ["zq-private", " "]}, 400), ({"inputs": ["zq-private"], "top_k": 0}, 422)],
)
def test_an_error_has_our_status_and_message_and_is_not_logged(server, fields, status):
    with (
        bentoml.SyncHTTPClient(server.url, token=KEYS["api_key"]) as client,
        pytest.raises(bentoml.exceptions.BentoMLException) as raised,
    ):
        client.predict(**fields)
    assert raised.value.error_code == status
    assert json.loads(raised.value.message) == server.post("/predict", json=fields).json()
    assert "zq-private" not in server.log()


def test_bentomls_own_parsers_pages_and_metrics_are_not_reached(server):
    for kind in ("application/vnd.bentoml+pickle", "application/x-www-form-urlencoded"):
        content = pickle.dumps({"inputs": TEXTS})
        reply = server.post("/predict", content=content, headers={"content-type": kind})
        assert reply.json()["error"]["code"] == "unsupported_media_type"
    assert server.get("/static_content/index.css").status_code == 404
    assert "swagger" not in server.get("/").text.lower()
    assert server.get("/docs.json").json()["info"]["title"] == "fewlabel"
    assert 'requests_total{route="/predict",status="415"} 2.0' in server.get("/metrics").text


def test_the_client_sends_images_as_base64(image_project):
    inputs = [samples.b64(samples.picture("green", 999))]
    with serving(project=image_project) as server, bentoml.SyncHTTPClient(server.url) as client:
        assert client.predict(inputs=inputs) == server.call("/predict", inputs=inputs)
        assert server.get(client.next_to_label(count=1)["items"][0]["url"]).status_code == 200


def test_vectors_go_through_the_client_and_through_the_service_object(cli, tmp_path):
    vectors = np.random.default_rng(0).normal(np.eye(4)[np.arange(60) % 2], 0.1).tolist()
    rows = [{"vector": each, "label": "ab"[at % 2]} for at, each in enumerate(vectors)]
    data, project = tmp_path / "in.jsonl", tmp_path / "project"
    data.write_text("\n".join(map(json.dumps, rows)))
    assert cli("add", data, "--project", project).code == 0
    assert cli("train", "--project", project).code == 0
    with serving(project=project) as server, bentoml.SyncHTTPClient(server.url) as client:
        expected = server.call("/predict", inputs=vectors[:2])
        assert client.predict(inputs=vectors[:2]) == expected
    assert [each["label"] for each in expected["predictions"]] == ["a", "b"]
    program = (
        "import asyncio; from fewlabel_service.service import Fewlabel; service = Fewlabel();"
        f"reply = asyncio.run(service.predict(inputs={vectors[:2]}));"
        "print(reply.model_dump_json(exclude_unset=True)); service.stop()"
    )
    variables = os.environ | {"FEWLABEL_PROJECT": str(project)}
    assert json.loads(subprocess.check_output([sys.executable, "-c", program], env=variables)) == (
        expected
    )
