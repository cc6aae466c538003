"""HTTP load from `wrk`, which takes far less of the shared cores than a Python client would."""

import json
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_SCRIPT = Path(__file__).with_name("requests.lua")


@dataclass(frozen=True)
class Load:
    requests: int
    seconds: float
    failed: int
    median_ms: float
    p99_ms: float
    max_ms: float

    @property
    def per_second(self) -> float:
        return self.requests / self.seconds


def load(url: str, bodies: Iterable[object], *, clients: int, count: int) -> Load:
    """`count` requests. Each client sends its next as soon as its last is answered."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(json.dumps(body) + "\n" for body in bodies)
        file.flush()
        options = ["-t1", f"-c{clients}", "-d300s", "--timeout", "120s", "-s", str(_SCRIPT)]
        command = ["wrk", *options, url, "--", file.name, str(count)]
        printed = subprocess.check_output(command, text=True)
    result = Load(**json.loads(printed.splitlines()[-1]))
    if result.failed or result.requests < count:
        raise RuntimeError(f"Of {count} requests to {url}, not all succeeded: {result}.")
    return result
