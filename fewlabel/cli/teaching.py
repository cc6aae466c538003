"""Commands for starting from nothing: topics, a teacher, and the sources of machine labels."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from fewlabel.cli.console import ConsoleProgress, show, table
from fewlabel.cli.options import (
    DEFAULT_PROJECT,
    AsJson,
    ProjectFolder,
    TaskName,
    open_registry,
    open_served,
)
from fewlabel_models.errors import InvalidInput

if TYPE_CHECKING:
    from fewlabel_models.replies import Agreement

sources = typer.Typer(help="List and withdraw sources of machine labels.", no_args_is_help=True)

_URL = Option(help="A server that speaks OpenAI's chat completions, such as http://HOST/v1.")
_MODEL = Option(help="The model's name there.")
KeyVariable = Annotated[str, Option(help="The environment variable that holds its API key.")]


def teach(
    url: Annotated[str, _URL],
    model: Annotated[str, _MODEL],
    budget: Annotated[
        int, Option(min=1, help="Items to ask it about, earlier runs included.")
    ] = 300,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show a prompt and count tokens. Sends nothing.")
    ] = False,
    source: Annotated[str | None, Option(help="Its labels' source. The model by default.")] = None,
    concurrency: Annotated[int, Option(min=1, max=64, help="Requests at once.")] = 4,
    timeout: Annotated[float, Option(min=0.01, help="Seconds for one reply.")] = 120,
    retries: Annotated[int, Option(min=0, help="For each request.")] = 5,
    key_variable: KeyVariable = "OPENAI_API_KEY",
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Have a language model label the items most worth it. This sends items to --url."""
    from fewlabel.teaching import lessons

    served = open_served(project, task)
    if dry_run:
        plan = lessons.rehearse(served, source or model, budget)
        shown = "\n\n".join(f"[{each['role']}]\n{each['content']}" for each in plan.prompt)
        summary = f"{plan.requests} requests would send about {plan.tokens:,} tokens to {url}."
        return show(asdict(plan), f"{shown}\n\n{summary} Nothing was sent.", as_json)
    from fewlabel.teaching.chat import Chat

    with Chat(url, model, key_variable, timeout=timeout, retries=retries) as chat:
        done = lessons.teach(served, chat, source or model, budget, concurrency, ConsoleProgress())
    text = (
        f"Asked about {done.asked} items, and {done.earlier} in earlier runs: {done.labeled} "
        f"model-labelled, {done.unusable} with no usable reply, {done.failed} failed. "
        f"{done.tokens:,} tokens. Model {done.model_version} is current."
    )
    show(asdict(done), text, as_json)


def topics(
    of: Annotated[
        Literal["pool", "none", "traffic"],
        Option(help="The pool, the items that no class fits, or captured traffic."),
    ] = "pool",
    count: Annotated[int | None, Option(min=1, max=500, help="Found by default.")] = None,
    url: Annotated[str | None, _URL] = None,
    model: Annotated[str | None, _MODEL] = None,
    key_variable: KeyVariable = "OPENAI_API_KEY",
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Group alike items. With --url and --model, examples are sent there to name each group."""
    from fewlabel_learning.discovery.topics import find_topics

    if bool(url) != bool(model):
        raise InvalidInput("A teacher needs both --url and --model.")
    served = open_served(project, task)
    found = find_topics(served.current(), of, count)
    if url and model:
        from fewlabel.teaching.chat import Chat
        from fewlabel.teaching.naming import named

        with Chat(url, model, key_variable) as chat:
            found = named(served.project, found, chat, ConsoleProgress())
    rows = (
        (each.id, each.size, each.name, " ".join((first.text or first.id).split())[:70])
        for each in found.topics
        for first in each.examples[:1]
    )
    advice = "Make a class of one with `fewlabel classes add NAME --topic ID`."
    text = f"{table(['Id', 'Items', 'Name', 'Typical item'], rows)}\n{advice}"
    show(found.model_dump(), text, as_json)


@sources.command("list")
def list_sources(
    project: ProjectFolder = DEFAULT_PROJECT, task: TaskName = None, as_json: AsJson = False
) -> None:
    """Show each machine that gave labels, and how often people agree with it."""
    from fewlabel_learning.evaluation.sources import machine_sources

    def shown(agreed: "Agreement | None") -> str:
        return f"{agreed.share:.0%} of {agreed.items}" if agreed else "-"

    found = machine_sources(open_registry(project, task))
    rows = ((e.name, e.labels, e.used, shown(e.audited), shown(e.checked)) for e in found)
    text = table(["Source", "Labels", "Used", "Right in the audit", "Right elsewhere"], rows)
    show({"sources": [each.model_dump() for each in found]}, text, as_json)


@sources.command()
def withdraw(
    name: str,
    project: ProjectFolder = DEFAULT_PROJECT,
    task: TaskName = None,
    as_json: AsJson = False,
) -> None:
    """Remove all of a machine's labels, and refit without them."""
    from fewlabel_learning.versions.refits import refit
    from fewlabel_store.labels import machines

    served = open_served(project, task)
    count = machines.withdraw(served.task, name)
    if served.registry.serving().current:
        refit(served)
    show({"withdrawn": count}, f"Withdrew {count} labels.", as_json)
