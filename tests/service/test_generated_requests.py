"""Requests generated from the server's own OpenAPI document never get a 5xx."""

import subprocess
import sys

import pytest

from tests.servers import serving


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(text_project, tmp_path):
    with serving(project=text_project) as server:
        options = "--checks not_a_server_error --phases coverage,fuzzing --max-examples 3 --seed 1"
        without_jobs = "--exclude-path", "/jobs"  # It would download backbones, and train.
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/docs.json"]
        ran = subprocess.run(
            [*command, *options.split(), *without_jobs, "--request-timeout", "120", "--no-color"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr + server.log()
        assert 'route="/next-to-label",status="200"' in server.get("/metrics").text
        assert "Unexpected" not in server.log()
