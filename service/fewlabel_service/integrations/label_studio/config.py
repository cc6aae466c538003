"""The question that a Label Studio project asks, read from its labeling XML."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from fewlabel_models.answers import Label, TaskKind, task_key
from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import Kind, checked_text, modality_of
from fewlabel_store.files.annotations import Annotation
from fewlabel_store.files.sources.records import label_text

_VARIABLE = re.compile(r"\$(\w+(?:\.\w+)*)")
_UNNAMED = "$undefined$"  # The key of a file or a line of text that was imported on its own.


@dataclass(frozen=True)
class Question:
    """A Choices tag, and the `value` of each tag that it is about.

    `choices` maps what an annotation stores (the alias, if there is one) to the text shown.
    It is empty when each task brings its own.
    """

    name: str
    to_name: str
    templates: list[str]
    choices: dict[str, str]

    def shown(self, data: Mapping[str, Any]) -> str:
        """A task's text, or its image's address. Several texts are joined, one a line."""
        parts = [_filled(template, data) for template in self.templates]
        if text := "\n".join(part for part in parts if part.strip()):
            return checked_text(text)
        raise InvalidInput(f"The task has nothing under {', '.join(self.templates):.200}.")

    def answer(self, annotation: Annotation, kind: TaskKind) -> Label:
        """The annotation's one choice, or its tags. None if it holds no such answer."""
        picked = annotation.answers().get(self.name)
        names = map(label_text, picked if isinstance(picked, list) else [picked])
        shown = [self.choices.get(name, name) for name in names if name]
        if kind == "tags":
            return shown if annotation.was_made else None
        return shown[0] if len(shown) == 1 else None

    def result(self, choices: list[str]) -> dict[str, Any]:
        names = {"from_name": self.name, "to_name": self.to_name}
        return names | {"type": "choices", "value": {"choices": choices}}


def find_questions(
    xml: str, kind: Kind, tasks: Sequence[str], classes: Iterable[str]
) -> dict[str, Question]:
    """By task, the Choices tag about a `kind` that has the task's name.

    Failing that, the first task gets the tag that lists most of its `classes`. If other tasks have
    theirs, it must list one.
    """
    questions, known = _questions(xml, kind), {name.casefold() for name in classes}
    by_key = {task_key(each.name): each for each in questions}
    found = {name: by_key[task_key(name)] for name in tasks if task_key(name) in by_key}

    def listed(question: Question) -> int:
        return sum(value.casefold() in known for value in question.choices.values())

    best = max((each for each in questions if each not in found.values()), key=listed, default=None)
    if best and (not found or listed(best) > (listed(found[tasks[0]]) if tasks[0] in found else 0)):
        return {tasks[0]: best} | {name: found[name] for name in found if name != tasks[0]}
    return found


def _questions(xml: str, kind: Kind) -> list[Question]:
    try:
        tags = list(ElementTree.fromstring(xml).iter())
    except (ElementTree.ParseError, ValueError) as error:
        raise InvalidInput(f"The labeling config is not XML: {error}.") from None
    shown = {
        tag.get("name"): tag.get("value", "")
        for tag in tags
        if tag.tag.lower().removeprefix("hyper") == kind  # Text, HyperText, Image.
        and (modality_of(kind).is_file or _attribute(tag, "valuetype") != "url")
    }
    questions = []
    for tag in tags:
        targets = [name.strip() for name in _attribute(tag, "toname").split(",")]
        whole = _attribute(tag, "perregion") != "true" and _attribute(tag, "peritem") != "true"
        if tag.tag.lower() == "choices" and whole and all(name in shown for name in targets):
            listed = [each for each in tag.iter() if each.tag.lower() == "choice"]
            values = [(each.get("alias"), each.get("value", "")) for each in listed]
            choices = {alias or value: value for alias, value in values if value.strip()}
            templates = [shown[name] for name in targets]
            questions.append(Question(tag.get("name", ""), ",".join(targets), templates, choices))
    if not questions:
        raise InvalidInput(
            f"The labeling config asks no question about a whole {kind}. Give it a Choices tag "
            "whose toName is a Text tag for a text model, or an Image tag for an image model."
        )
    return questions


def _attribute(tag: ElementTree.Element, name: str) -> str:
    """Label Studio ignores the case of attribute names."""
    return next((value for key, value in tag.items() if key.lower() == name), "")


def _filled(template: str, data: Mapping[str, Any]) -> str:
    def cell(path: str) -> str:
        value: Any = data
        for step in [path] if path in data else path.split("."):
            value = value.get(step) if isinstance(value, Mapping) else None
        if value is None:
            value = data.get(_UNNAMED)
        if isinstance(value, list | dict):
            raise InvalidInput(f"The task holds several values under {path!r:.100}. Give one.")
        return value if isinstance(value, str) else label_text(value) or ""

    if template.startswith("$") and template[1:] in data:  # A column name may hold spaces.
        return cell(template[1:])
    return _VARIABLE.sub(lambda variable: cell(variable[1]), template)
