"""The parts that replies share: items as they are shown, counts, and fast JSON."""

from typing import Any
from urllib.parse import urlencode

import orjson
from pydantic import BaseModel
from starlette.responses import Response

from fewlabel_models.modalities.inputs import Kind, modality_of
from fewlabel_store.items.catalog import Item


def view(item: Item, kind: Kind) -> dict[str, Any]:
    content = {} if item.text is None else {"text": item.text}
    if modality_of(kind).is_file:
        content = {"url": f"/items/image?{urlencode({'id': item.id})}"}
    return {"id": item.id, **content, "metadata": item.metadata}


def answer_view(item: Item) -> dict[str, Any]:
    """An item that is `answered` with no `label` is "none of these"."""
    return {"answered": item.answer is not None, "label": item.answer and item.answer.label}


class Count(BaseModel):
    count: int


def json_response(content: object, status: int = 200) -> Response:
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, status, media_type="application/json")
