"""Commands that end in a running server."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fewlabel.cli.console import ConsoleProgress, say, show
from fewlabel.cli.options import DEFAULT_PROJECT, AsJson, BundleFolder, ProjectFolder

_LOOPBACK = "127.0.0.1"

Host = Annotated[
    str, Option(envvar="FEWLABEL_HOST", help="Any address but loopback needs an API key.")
]
Port = Annotated[int, Option(envvar="FEWLABEL_PORT", min=0, max=65535)]


def serve(
    project: ProjectFolder = DEFAULT_PROJECT,
    bundle: BundleFolder = None,
    host: Host = _LOOPBACK,
    port: Port = 3000,
    workers: Annotated[int | None, Option(min=1, help="One for each core by default.")] = None,
    as_json: AsJson = False,
) -> None:
    """Serve the model, the label queue and the labeling page."""
    from fewlabel_service.launcher import listen, serve, url_of
    from fewlabel_service.settings import ServiceSettings

    given: dict[str, Any] = {"project": project, "bundle": bundle, "workers": workers}
    settings = ServiceSettings(**{k: v for k, v in given.items() if v is not None})
    with listen(host, port) as listener:
        if as_json:
            show({"url": url_of(listener)}, "", as_json)
        serve(settings, listener, say)


def demo(
    project: ProjectFolder = Path("fewlabel-demo"),
    port: Port = 3000,
    then_serve: Annotated[bool, Option("--serve/--no-serve")] = True,
    as_json: AsJson = False,
) -> None:
    """Train on built-in digits, spend 50 labels, and serve the result."""
    from fewlabel.demo import run_demo
    from fewlabel_service import launcher
    from fewlabel_service.settings import ServiceSettings

    if then_serve:
        launcher.listen(_LOOPBACK, port).close()  # Find a busy port now, not after training.
    result = run_demo(project, ConsoleProgress())
    scores = (
        f"\nAccuracy on {result.held_out} held-out digits, from {result.labels} labels:\n"
        f"  fewlabel                     {result.accuracy:.1%}\n"
        f"  random labels, on pixels     {result.baseline_accuracy:.1%}\n"
    )
    if not then_serve:
        return show(vars(result), scores, as_json)
    with launcher.listen(_LOOPBACK, port) as listener:
        url = launcher.url_of(listener)
        invitation = (
            f"Label more at {url}, or ask about this handwritten {result.example_label}:\n"
            f"  curl -s {url}/predict -H 'Content-Type: application/json' "
            f"""-d '{{"top_k": 3, "inputs": ["{result.example}"]}}'\n"""
        )
        show(vars(result) | {"url": url}, f"{scores}\n{invitation}", as_json)
        launcher.serve(ServiceSettings(project=project, bundle=None), listener, say)
