"""Every route and every command that has no peer: the first call, and the median of later ones.

python -m benchmarks.speed.survey DATA --work WORK
"""

import base64
import io
import shutil
import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from benchmarks.speed import synthetic
from benchmarks.speed.pools import SIZES, serving_copy, timed
from benchmarks.speed.projects import Bench, run
from fewlabel import Client
from tests.servers import Server

PAGES = ("/", "/readyz", "/model", "/status", "/classes", "/metrics", "/drift", "/docs.json")
REPORTS = ("/overview", "/review", "/map", "/report")


def show(title: str, work: Callable[[], object], times: int = 6) -> None:
    first, *later = (1000 * seconds for seconds in timed(work, times))
    print(f"  {title:42} {first:9.1f} ms", f"{median(later):9.1f} ms" if later else "", flush=True)


def inference(server: Server, inputs: dict[str, object]) -> None:
    for size, each in inputs.items():
        for route in ("/predict", "/embed", "/search"):
            show(
                f"{route}, {size}", lambda route=route, each=each: server.call(route, inputs=[each])
            )
    show("/v1/embeddings", lambda: server.call("/v1/embeddings", input=[each]))
    with Client(server.url) as client:
        given = base64.b64decode(each) if server.get("/model").json()["kind"] == "image" else each
        show("Client.predict", lambda: client.predict([given]))


def project_routes(server: Server, new: object) -> None:
    for route in (*PAGES, *REPORTS):
        show(route, lambda route=route: server.get(route).raise_for_status(), times=3)
    show("/next-to-label", lambda: server.call("/next-to-label", count=20))
    ids = [item["id"] for item in server.call("/next-to-label", count=18, purpose="train")["items"]]
    label, numbers = server.get("/model").json()["classes"][0], count()
    show("/search by id", lambda: server.call("/search", ids=ids[:1]))
    show("/search by label", lambda: server.call("/search", ids=ids[:1], label=label))
    show("/skip", lambda: server.call("/skip", ids=[ids.pop()]))
    show("/release", lambda: server.call("/release"))
    show("/items", lambda: server.call("/items", items=[{"input": new, "id": f"n{next(numbers)}"}]))
    show("/labels", lambda: server.call("/labels", labels=[{"id": ids.pop(), "label": label}]))
    show("/undo", lambda: server.call("/undo"))
    show("/refit", lambda: server.call("/refit"), times=1)
    show("/items/delete", lambda: server.call("/items/delete", ids=[ids.pop()]))
    show("/classes/rename", lambda: server.call("/classes/rename", name=label, to="other"), times=1)


def commands(project: Path, source: Path, labeled: Path) -> None:
    with tempfile.TemporaryDirectory(dir=project.parent) as scratch:
        folder = Path(scratch)
        for words in (
            ["status"],
            ["classes", "list"],
            ["models", "list"],
            ["models", "export", folder / "bundle"],
            ["predict", source, "-o", folder / "predicted.csv"],
            ["embed", source, "-o", folder / "embedded.npy"],
            ["evaluate", labeled],
            ["export", "-o", folder / "all.parquet"],
            ["report"],
            ["backup", folder / "backup"],
            ["train"],
        ):
            title = " ".join(word for word in words if isinstance(word, str) and word != "-o")
            show(
                f"fewlabel {title}", lambda words=words: run(*words, "--project", project), times=1
            )


def survey(project: Path, inputs: dict[str, object], source: Path, labeled: Path) -> None:
    print(f"{project.name}: the first call, then the median of later ones")
    with serving_copy(project) as (server, copy):
        del server.headers["Connection"]
        inference(server, inputs)
        project_routes(server, next(iter(inputs.values())))
        commands(copy, source, labeled)


def photo(path: Path, megapixels: float) -> str:
    image = Image.open(path)
    scale = (megapixels * 1e6 / image.width / image.height) ** 0.5
    resized = image.resize((round(image.width * scale), round(image.height * scale)))
    resized.save(file := io.BytesIO(), "JPEG", quality=90)
    return base64.b64encode(file.getvalue()).decode()


def main() -> None:
    bench = Bench.from_arguments(__doc__, ["texts", "images", *map(str, SIZES)])
    if "texts" in bench.only:
        news, test = bench.split("agnews", "test").inputs, bench.path("banking77", "test")
        texts = {"short": "Where is my card?", "70,000 characters": " ".join(news)[:70_000]}
        survey(bench.project("banking77"), texts, test, test)
    if "images" in bench.only:
        scene, few = bench.data / "photos/orientation-1.jpg", bench.work / "speed/few-images"
        for path in sorted(bench.path("cifar10", "test").glob("*/*"))[::10]:
            (few / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, few / path.parent.name)
        images = {"32 px": base64.b64encode(path.read_bytes()).decode()}
        images |= {f"{size} megapixels": photo(scene, size) for size in (2, 12)}
        survey(bench.project("cifar10"), images, few, few)
    for size in (size for size in SIZES if str(size) in bench.only):
        project, queries = bench.vector_project(size)[0], synthetic.draw(10_000, seed=5)[0]
        np.save(source := bench.work / "speed/queries.npy", queries)
        survey(project, {"a vector": queries[0].tolist()}, source, project.with_suffix(".jsonl"))


if __name__ == "__main__":
    main()
