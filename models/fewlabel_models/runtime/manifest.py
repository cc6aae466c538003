"""A bundle's table of contents."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fewlabel_models.answers import FIRST_TASK, TaskKind
from fewlabel_models.errors import FewlabelError, InvalidInput, NotFound

FORMAT_VERSION = 2
MANIFEST_FILE = "manifest.json"


class Gate(BaseModel, frozen=True):
    """The student takes an input whose guess is this long, and leads the next answer by this much.

    `scale` makes it as sure as the full model is. It takes about `share` of the pool.
    """

    lead: float
    length: float
    scale: float
    share: float


class Manifest(BaseModel, frozen=True):
    """`classes` names the head's columns, and is empty while there is no head.

    `encoder_version` is the encoder that embeds. The head may read another.
    """

    format_version: int = FORMAT_VERSION
    model_version: str
    task: str = FIRST_TASK
    task_kind: TaskKind = "class"
    encoder_version: str
    head_encoder_version: str | None = None
    created_at: datetime
    classes: list[str]
    threshold: float
    class_thresholds: list[float] = []  # One for each column, in the place of `threshold`.
    vector_columns: list[str] = []  # The table columns that a vector model reads, in order.
    further_tasks: list[str] = []  # Folders in an exported bundle, each with a bundle of its own.
    cascade: Gate | None = None
    provenance: dict[str, Any]
    checksums: dict[str, str] = {}

    @property
    def encoder_places(self) -> dict[str, str]:
        """The folder of each encoder within the bundle, by version. The head's is the first."""
        places = {self.head_encoder_version or self.encoder_version: "."}
        places.setdefault(self.encoder_version, "embedder")
        return places


def damaged(folder: Path, cause: object) -> FewlabelError:
    return FewlabelError(
        f"The model bundle in {folder} is damaged: {cause}. Copy it again, "
        "or run `fewlabel models rollback` or `fewlabel train`."
    )


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST_FILE).is_file():
        raise NotFound(
            f"{folder} is not a model bundle: it has no {MANIFEST_FILE}. "
            "Make one with `fewlabel models export DIR`."
        )
    try:
        fields = json.loads((folder / MANIFEST_FILE).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise InvalidInput(
                f"The bundle in {folder} has format {fields['format_version']}; this fewlabel "
                f"reads up to {FORMAT_VERSION}. Upgrade fewlabel."
            )
        return Manifest.model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(folder, f"{MANIFEST_FILE} cannot be read") from error
