"""The access rules, on every route in the route table."""

import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest
from starlette.requests import HTTPConnection

from fewlabel_learning.versions.registry import Registry
from fewlabel_service import launcher
from fewlabel_service.api.access import refusal
from fewlabel_service.api.app import ROUTERS
from fewlabel_service.settings import ServiceSettings
from fewlabel_store.project import STORE_FILE, Project
from tests import samples
from tests.servers import serving

ROUTES = [
    (method, route.path)
    for router in ROUTERS
    for route in router.routes
    for method in route.methods
    if route.path not in ("/", "/sign-in") and not route.path.startswith("/static/")
] + [("GET", "/docs.json"), ("GET", "/schema.json")]
INFERENCE = {
    "/predict",
    "/embed",
    "/v1/embeddings",
    "/v1/models",
    "/model",
    "/metrics",
    "/schema.json",
}


@pytest.fixture(scope="module")
def keyed(text_template, tmp_path_factory):
    project = shutil.copytree(text_template, tmp_path_factory.mktemp("served") / "project")
    with serving(project=project, api_key="full-secret", inference_key="read-secret") as server:
        server.project = project
        yield server


@pytest.fixture(scope="module")
def unkeyed(text_template, tmp_path_factory):
    """Serves a copy of the bundle alone."""
    bundle = tmp_path_factory.mktemp("alone") / "bundle"
    shutil.copytree(Registry(Project(text_template)).folder(), bundle)
    with serving("--bundle", bundle) as server:
        yield server


def statuses(server, **headers):
    return {
        (method, path): server.request(method, path, headers=headers).status_code
        for method, path in ROUTES
    }


@pytest.mark.parametrize("authorization", ["", "Bearer wrong", "Bearer full-secre", "Basic ???"])
def test_with_a_key_every_route_needs_it(keyed, authorization):
    assert set(statuses(keyed, authorization=authorization).values()) == {401}
    assert keyed.get("/readyz").status_code == keyed.get("/livez").status_code == 200


def test_the_key_opens_every_route_for_any_host_and_is_never_logged(keyed):
    found = statuses(keyed, authorization="Bearer full-secret", host="fewlabel.example")
    assert not {401, 403, 500} & set(found.values())
    assert "secret" not in keyed.log()


def test_the_inference_key_opens_only_inference(keyed):
    found = statuses(keyed, authorization="Bearer read-secret")
    assert {path for (_, path), status in found.items() if status != 403} == INFERENCE
    query = {"inputs": ["late"]}  # Without one, a search would list the items.
    assert keyed.post("/search", json=query, auth=("", "read-secret")).status_code == 200


def contents(project):
    with closing(sqlite3.connect(project / STORE_FILE)) as database:
        rows = list(database.iterdump())
    files = (path for path in project.rglob("*") if path.is_file())
    changing = (STORE_FILE, "locks")
    return rows, {
        path: path.read_bytes()
        for path in files
        if not path.relative_to(project).parts[0].startswith(changing)
    }


def test_the_inference_key_writes_nothing(keyed):
    keyed.post("/refit", auth=("", "full-secret")).raise_for_status()
    before, strange = contents(keyed.project), samples.recipes(50)
    for route, body in [
        ("/predict", {"inputs": strange}),
        ("/embed", {"inputs": strange}),
        ("/v1/embeddings", {"input": strange}),
        ("/search", {"inputs": strange, "label": "billing"}),
        ("/search", {"ids": ["t1", "t599"], "metadata": {"channel": "web"}}),
    ]:
        keyed.post(route, json=body, auth=("", "read-secret")).raise_for_status()
    for route in ("/model", "/metrics"):
        keyed.get(route, auth=("", "read-secret")).raise_for_status()
    unknown = {"ids": ["t1"], "label": "new"}
    assert keyed.post("/search", json=unknown, auth=("", "read-secret")).status_code == 404
    assert contents(keyed.project) == before


def test_no_route_logs_what_a_request_holds(keyed):
    private = "zq-private"
    config = '<View><Text name="t" value="$text"/><Choices name="c" toName="t"/></View>'
    tasks = [{"data": {"text": text}} for text in (private, [private], f"{private}\0")]
    result = [{"from_name": "c", "value": {"choices": [[private]]}}]
    event = {"action": "ANNOTATION_CREATED", "project": {"label_config": config}, "task": tasks[0]}
    bodies = [
        private,
        {private: private},
        {"inputs": [private, f"{private}\0"]},
        {"items": [{"input": private, "id": "t1"}]},
        {"ids": [private], "annotator": private},
        {"labels": [{"id": private, "label": private}]},
        {"name": private, "into": private},
        {"tasks": tasks, "label_config": config},
        event | {"annotation": {"id": 1, "result": result}},
    ]
    for method, path in [*ROUTES, ("GET", f"/{private}")]:
        for body in bodies if method == "POST" else [None]:
            query, key = {"id": private}, ("", "full-secret")
            assert keyed.request(method, path, json=body, params=query, auth=key).status_code < 500
        keyed.request(method, path, auth=("", private))
    assert "Label Studio" in keyed.log()
    assert private not in keyed.log()
    assert "secret" not in keyed.log()


def test_the_key_may_be_a_basic_password_or_a_same_origin_cookie(keyed):
    assert httpx.post(f"{keyed.url}/sign-in", json={"key": "read-secret"}).status_code == 401
    signed_in = httpx.post(f"{keyed.url}/sign-in", json={"key": "full-secret"})
    cookie = {"cookie": signed_in.headers["set-cookie"].partition(";")[0]}
    assert keyed.get("/status", auth=("anyone", "full-secret")).status_code == 200
    assert keyed.get("/status", headers=cookie | {"origin": keyed.url}).status_code == 200
    assert (
        keyed.post("/refit", headers=cookie | {"origin": "http://127.0.0.1:1"}).status_code == 401
    )


@pytest.mark.parametrize(
    "headers",
    [{"host": "other.example"}, {"host": "127.0.0.1.example"}, {"origin": "http://other.example"}],
)
def test_with_no_key_a_foreign_host_or_origin_is_refused(unkeyed, headers):
    assert set(statuses(unkeyed, **headers).values()) == {403}


def test_with_no_key_a_peer_on_another_machine_is_refused():
    scope = {"type": "http", "path": "/status", "headers": [(b"host", b"localhost")]}
    keyless = SimpleNamespace(settings=ServiceSettings())
    assert refusal(HTTPConnection(scope | {"client": ("::1", 9)}), keyless) is None
    remote = HTTPConnection(scope | {"client": ("192.0.2.1", 9)})
    assert refusal(remote, keyless).status_code == 403


def test_with_no_key_authorization_is_ignored_and_forms_are_refused(unkeyed):
    body, anything = {"inputs": ["late"]}, {"authorization": "Bearer anything"}
    assert unkeyed.post("/predict", json=body, headers=anything).status_code == 200
    assert unkeyed.post("/predict", data=body).status_code == 415


def test_a_bundle_alone_predicts_and_says_what_else_needs_a_project(unkeyed):
    assert unkeyed.call("/predict", inputs=["refund tax"])["predictions"][0]["label"] == "billing"
    reply = unkeyed.post("/next-to-label", json={})
    assert (reply.status_code, "--project" in reply.text) == (409, True)
    assert not re.search(r"(src|href)=.https?://", unkeyed.get("/").text)


def test_another_address_gets_a_generated_key_that_is_kept_and_shown_once(text_project):
    settings, first, second = ServiceSettings(project=text_project), [], []
    assert launcher.api_key(settings, "127.0.0.1", first.append) is None
    key = launcher.api_key(settings, "192.0.2.1", first.append)
    assert launcher.api_key(settings, "192.0.2.1", second.append) == key
    assert len(key) >= 32
    assert (key in " ".join(first), key in " ".join(second)) == (True, False)
    assert (text_project / "api-key").stat().st_mode & 0o077 == 0


def test_the_service_imports_no_torch_and_turns_telemetry_off():
    check = (
        "import sys, os, fewlabel_service.service;"
        "from bentoml._internal.utils.analytics.usage_stats import do_not_track;"
        "print('torch' in sys.modules, do_not_track(), os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    ran = subprocess.run([sys.executable, "-c", check], env={}, capture_output=True, text=True)
    assert ran.stdout.split() == ["False", "True", "1"], ran.stderr
