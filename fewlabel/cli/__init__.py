"""The command line. Commands import what they need when run, so that `--help` is instant."""

import io
import os
import sys

import typer

from fewlabel.cli import (
    batch,
    classes,
    data,
    imports,
    models,
    running,
    scoring,
    tasks,
    teaching,
    training,
)
from fewlabel.cli.console import fail
from fewlabel_models.errors import FewlabelError

app = typer.Typer(
    help="A served classifier from a pile of unlabeled texts, images or sounds and few labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    running.demo,
    data.add,
    training.train,
    teaching.topics,
    teaching.teach,
    running.serve,
    batch.predict,
    batch.embed,
    data.status,
    data.export,
    data.delete,
    data.backup,
    data.move_to_postgres,
    scoring.evaluate,
    scoring.report,
    scoring.simulate,
):
    app.command()(command)
app.add_typer(imports.imports, name="imports")
app.add_typer(tasks.tasks, name="tasks")
app.add_typer(classes.classes, name="classes")
app.add_typer(teaching.sources, name="sources")
app.add_typer(models.models, name="models")


@app.callback()
def _keep_the_demo_on_sqlite(context: typer.Context) -> None:
    if context.invoked_subcommand == "demo":  # Its server's workers read the environment too.
        os.environ.pop("FEWLABEL_DATABASE_URL", None)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack a class name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="fewlabel")
    except FewlabelError as error:
        fail(error.code, str(error))
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        fail("os_error", f"{where}{error.strerror or error}. Check the path and the disk.")
    except ValueError as error:
        pydantic = sys.modules.get("pydantic")
        if pydantic is None or not isinstance(error, pydantic.ValidationError):
            raise
        first = error.errors()[0]
        fail("invalid_input", f"{' '.join(map(str, first['loc']))}: {first['msg']}.")
