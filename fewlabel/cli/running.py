"""Commands that end in a running server."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fewlabel.cli.console import ConsoleProgress, say, show
from fewlabel.cli.options import DEFAULT_PROJECT, AsJson, BundleFolder, ProjectFolder

Host = Annotated[
    str, Option(envvar="FEWLABEL_HOST", help="Any address but loopback needs an API key.")
]
Port = Annotated[int, Option(envvar="FEWLABEL_PORT", min=0, max=65535)]


def serve(
    project: ProjectFolder = DEFAULT_PROJECT,
    bundle: BundleFolder = None,
    host: Host = "127.0.0.1",
    port: Port = 3000,
    workers: Annotated[int | None, Option(min=1, help="One for each core by default.")] = None,
) -> None:
    """Serve the model, the label queue and the labeling page."""
    from fewlabel_service.launcher import serve
    from fewlabel_service.settings import ServiceSettings

    given: dict[str, Any] = {"project": project, "bundle": bundle, "workers": workers}
    serve(ServiceSettings(**{k: v for k, v in given.items() if v is not None}), host, port, say)


def demo(
    project: ProjectFolder = Path("fewlabel-demo"),
    port: Port = 3000,
    then_serve: Annotated[bool, Option("--serve/--no-serve")] = True,
    as_json: AsJson = False,
) -> None:
    """Train on built-in digits, spend 50 labels, and serve the result."""
    from fewlabel.demo import LABELS, run_demo
    from fewlabel_service.launcher import bindable

    port = bindable("127.0.0.1", port) if then_serve else port
    result = run_demo(project, ConsoleProgress())
    lines = [
        f"\nAccuracy on {result.held_out} held-out digits, from {LABELS} labels:",
        f"  fewlabel                     {result.accuracy:.1%}",
        f"  random labels, on pixels     {result.baseline_accuracy:.1%}",
    ]
    if then_serve:
        lines += [
            f"\nLabel more at http://127.0.0.1:{port}, or ask about this {result.example_label}:",
            f"  curl -s http://127.0.0.1:{port}/predict -H 'Content-Type: application/json' "
            f"""-d '{{"top_k": 3, "inputs": ["{result.example}"]}}'\n""",
        ]
    show(vars(result), "\n".join(lines), as_json)
    if then_serve:
        serve(project, port=port)
