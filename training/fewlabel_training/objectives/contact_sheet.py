"""Sample views beside their originals, so that a user can see whether they keep the label."""

import base64
import io

import torch
from PIL import Image
from pydantic import BaseModel
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from fewlabel_models.modalities.preprocessing import PADDING
from fewlabel_training.loop.randomness import Randomness
from fewlabel_training.objectives.views import Views

_ITEMS = 8
_IMAGE_VIEWS = 9
_TEXT_VIEWS = 2
_CELL_PIXELS = 64


class ContactSheet(BaseModel, frozen=True):
    """Each row is an original and then its views: `image` as a PNG data URL, `texts` as strings.

    Both hold the content of items, so they belong in a project's report and never in a bundle.
    Vectors have neither.
    """

    views: tuple[str, ...]
    image: str | None = None
    texts: list[list[str]] = []


def contact_sheet(
    views: Views, sample: Tensor, tokenizer: Tokenizer | None, seed: int
) -> ContactSheet:
    names, originals, random = tuple(views.names), sample[:_ITEMS], Randomness(seed)
    if sample.ndim == 4:
        columns = [originals] + [views(originals, random) for _ in range(_IMAGE_VIEWS)]
        return ContactSheet(views=names, image=_picture(torch.stack(columns, dim=1)))
    if tokenizer is None:
        return ContactSheet(views=names)
    columns = [originals] + [views(originals, random) for _ in range(_TEXT_VIEWS)]
    texts = [
        [tokenizer.decode(ids[ids != PADDING].tolist()).strip() for ids in row]
        for row in torch.stack(columns, dim=1)
    ]
    return ContactSheet(views=names, texts=texts)


def _picture(cells: Tensor) -> str:
    """(rows, columns, channels, height, width) from 0 to 1, as one image with white gutters."""
    rows, columns = cells.shape[:2]
    scaled = functional.interpolate(
        cells.flatten(0, 1), scale_factor=_CELL_PIXELS / max(cells.shape[3:]), mode="nearest-exact"
    )
    framed = functional.pad(scaled, (2, 2, 2, 2), value=1).unflatten(0, (rows, columns))
    sheet = framed.permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1).squeeze(2)
    file = io.BytesIO()
    Image.fromarray((sheet.clamp(0, 1) * 255).round().byte().numpy()).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
