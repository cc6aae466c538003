"""Behind a real nginx, with its default settings and with the usual additions."""

import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import httpx
import pytest

import fewlabel
from tests import samples
from tests.browsing import browser, expect, fill_in, key_of, saved, shown  # noqa: F401
from tests.servers import eventually, free_port, serving

NGINX = shutil.which("nginx")
needs_nginx = pytest.mark.skipif(NGINX is None, reason="There is no nginx on PATH")


@contextmanager
def nginx(folder, server, options="", listen=""):
    port, temporary = free_port(), ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    places = "".join(f"{name}_temp_path {folder};" for name in temporary)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; "
        f"{places} server {{ listen 127.0.0.1:{port} {listen}; {options} "
        f"location /labels/ {{ proxy_pass {server.url}/; }} }} }}"
    )
    command = [NGINX, "-c", folder / "nginx.conf", "-e", folder / "log"]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: (folder / "pid").exists() or process.poll())
            yield f"127.0.0.1:{port}/labels/"
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def keyless(text_template, tmp_path_factory):
    project = shutil.copytree(text_template, tmp_path_factory.mktemp("proxied") / "project")
    with serving(project=project, body_seconds=2, max_seconds=0.5) as server:
        yield server


@needs_nginx
def test_a_server_with_no_key_is_closed_to_a_proxy(keyless, tmp_path):
    with nginx(tmp_path, keyless) as address:
        refused = httpx.get(f"http://{address}status", trust_env=False)
    assert (refused.status_code, "through a proxy" in refused.text) == (403, True)
    assert keyless.get("/status", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 403


@needs_nginx
def test_the_page_and_the_client_work_over_tls_under_a_path(
    browser,  # noqa: F811
    text_project,
    tmp_path,
    monkeypatch,
):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *request, *names], check=True, capture_output=True)
    (tmp_path / "users").write_text("gate:{PLAIN}keeper\n")
    tls = f"ssl_certificate {certificate}; ssl_certificate_key {key};"
    login = f"auth_basic team; auth_basic_user_file {tmp_path}/users;"
    with serving(project=text_project, api_key="secret") as server:
        with nginx(tmp_path, server, tls, "ssl") as address:
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
            monkeypatch.setenv("ALL_PROXY", "socks://127.0.0.1:9")
            with fewlabel.Client(f"https://{address}", "secret") as client:
                bulky = {"note": "x" * 10_000}
                assert client.update({f"t{n}": bulky for n in range(300, 600)}) == 300
                assert client.delete([f"t{n}" for n in range(300, 600)]) == 300
                assert client.release([f"t{n % 9}" + " " * 1000 for n in range(3000)]) == 0
        with nginx(tmp_path, server, tls + login, "ssl") as address:
            credentials = {"username": "gate", "password": "keeper"}
            with browser.new_context(
                ignore_https_errors=True, http_credentials=credentials
            ) as context:
                (page := context.new_page()).goto(f"https://{address}")
                fill_in(page, "API key", "secret")
                fill_in(page, "Your name", "ann")
                shown(page)
                page.keyboard.press(key_of(page, "login"))
                saved(page)
                expect(page.locator("#progress")).to_contain_text("13 of 300")
                (cookie,) = context.cookies()
    assert (cookie["path"], cookie["secure"], "secret" in cookie["value"]) == (
        "/labels",
        True,
        False,
    )


def test_senders_who_stall_keep_nobody_out_and_are_dropped(keyless):
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"
    with ExitStack() as opened:
        address = ("127.0.0.1", keyless.base_url.port)
        stalled = [opened.enter_context(socket.create_connection(address, 30)) for _ in range(300)]
        for each in stalled:
            each.sendall(head)
        keyless.call("/predict", inputs=["my refund"])
        assert {each.recv(12) for each in stalled} == {b"HTTP/1.1 408"}


def test_too_much_work_is_refused_early(keyless):
    texts = [" ".join(samples.WORDS * 100)] * 400
    refused = keyless.post("/predict", json={"inputs": texts})
    assert (refused.status_code, "would take about" in refused.text) == (413, True)
    assert keyless.post("/predict", json={"inputs": [[[]] * 2_500_000]}).status_code == 413
    assert (
        keyless.get("/v1/models").json()["data"][0]["id"]
        == keyless.get("/model").json()["encoder_version"]
    )
