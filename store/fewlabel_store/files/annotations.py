"""Label Studio's annotations and file addresses, which its exports and its webhook share."""

from typing import Any
from urllib.parse import parse_qs

from pydantic import BaseModel

TASK_NUMBER = "label_studio_task"
"""The metadata that keeps a task's number, which means nothing outside its Label Studio."""


class Annotation(BaseModel):
    result: list[dict[str, Any]] | None = None
    was_cancelled: bool | None = None
    completed_by: int | str | dict[str, Any] | None = None
    parent_prediction: int | None = None
    lead_time: float | None = None

    @property
    def user(self) -> dict[str, Any]:
        """The annotator's `id` and, if Label Studio sent it, `email`."""
        who = self.completed_by
        return who if isinstance(who, dict) else {"id": who}

    @property
    def was_made(self) -> bool:
        """Not if it was cancelled, or is a prediction that was copied in bulk, unseen."""
        return not self.was_cancelled and (
            self.parent_prediction is None or self.lead_time is not None
        )

    def answers(self) -> dict[str, Any]:
        """The `choice` of each Choices control, by its name."""
        if not self.was_made:
            return {}
        values = {str(each.get("from_name")): each.get("value") for each in self.result or []}
        return {
            control: choice(value)
            for control, value in values.items()
            if isinstance(value, dict) and "choices" in value
        }


def choice(value: Any) -> Any:
    """The one choice made, or None. Several stay a list."""
    choices = value.get("choices", value) if isinstance(value, dict) else value
    if isinstance(choices, list) and len(choices) <= 1:
        return choices[0] if choices else None
    return choices


def queried_file(query: str) -> str:
    """The file that an address names in its query, as local storage and proxied uploads do."""
    fields = parse_qs(query)
    return (fields.get("d") or fields.get("filepath") or [""])[0]
