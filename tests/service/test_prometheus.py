"""The files in deploy/, against a real Prometheus."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests import samples
from tests.servers import eventually, free_port, serving

DEPLOY = Path(__file__).parents[2] / "deploy"

pytestmark = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="Needs Prometheus"
)


def promtool(*arguments, text=None):
    ran = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@contextmanager
def prometheus(folder, target, key):
    """Runs the shipped files with their minutes cut to seconds. Yields a query function."""
    (folder / "key").write_text(key)
    config = (DEPLOY / "prometheus/prometheus.yml").read_text().replace("15s", "1s")
    config = config.replace("/run/secrets/fewlabel_key", "key").replace("fewlabel:3000", target)
    (folder / "prometheus.yml").write_text(config)
    rules = (DEPLOY / "prometheus/alerts.yml").read_text()
    (folder / "alerts.yml").write_text(re.sub(r"\b(\d+)m\b", r"\1s", rules))
    address = f"127.0.0.1:{free_port()}"
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command += [f"--web.listen-address={address}", "--log.level=error"]

    def query(expression):
        with suppress(httpx.TransportError):
            url = f"http://{address}/api/v1/query"
            reply = httpx.get(url, params={"query": expression}, trust_env=False)
            assert reply.status_code in (200, 503), reply.text
            found = reply.json()["data"]["result"] if reply.status_code == 200 else []
            return [each for each in found if each["value"][1] != "NaN"]

    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield query
        finally:
            process.kill()


def test_the_alert_rules_pass_their_own_tests():
    promtool("test", "rules", DEPLOY / "prometheus/alerts_test.yml")


def test_an_alert_fires_on_shifted_traffic_and_every_panel_has_data(text_project, tmp_path):
    firing = 'ALERTS{alertname="FewlabelDrift", alertstate="firing"}'
    with serving(project=text_project, workers=2, api_key="full", inference_key="read") as server:
        server.headers.update({"Authorization": "Bearer full", "Connection": "close"})
        target = server.url.removeprefix("http://")
        with prometheus(tmp_path, target, "read") as query:
            server.call("/labels", labels=[{"id": "t20", "label": "login"}])
            server.call("/refit")
            server.call("/predict", inputs=[text for text, _ in samples.tickets(500, seed=3)])
            eventually(lambda: query("fewlabel_window_ready == 1"))
            assert not query(
                'ALERTS{alertname!="FewlabelMetricsAbsent"}'
            )  # Pending until a scrape.

            server.call("/predict", inputs=samples.recipes(250))
            eventually(lambda: query(firing))

            panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
            for each in (each for panel in panels for each in panel.get("targets", [])):
                expression = each["expr"].replace("$__rate_interval", "2m")
                assert query(expression.replace("$instance", target)), each["expr"]
        promtool("check", "metrics", text=server.get("/metrics").text)
