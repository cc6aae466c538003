"""The parts that replies share: answers, counts, and fast JSON."""

from typing import Any

import orjson
from pydantic import BaseModel
from starlette.responses import Response

from fewlabel_store.items.catalog import Item


def answer_view(item: Item) -> dict[str, Any]:
    """An item that is `answered` with no `label` is "none of these"."""
    return {"answered": item.answer is not None, "label": item.answer and item.answer.label}


class Count(BaseModel):
    count: int


def json_response(content: object, status: int = 200) -> Response:
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, status, media_type="application/json")
