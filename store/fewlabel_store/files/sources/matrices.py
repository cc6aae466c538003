"""A NumPy .npy matrix, one vector a row."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.vector import checked_vector
from fewlabel_store.files.sources.records import Record, Rejected, Source


def open_matrix(path: Path) -> Source:
    try:
        matrix = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError):
        raise InvalidInput(
            f"{path} is not a complete .npy file of numbers (pickled objects are never loaded). "
            "Write it with numpy.save(path, array.astype('float32'))."
        ) from None
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or not matrix.shape[1]:
        raise InvalidInput(
            f"{path} holds {matrix.dtype} values of shape {matrix.shape}; it must be a matrix of "
            "real numbers, one item a row. Reshape it to (items, dimensions)."
        )

    def read() -> Iterator[Record | Rejected]:
        for number, row in enumerate(matrix, 1):
            try:
                yield Record(f"row {number}", checked_vector(row))
            except InvalidInput as error:
                yield Rejected(f"row {number}", str(error))

    return Source("vector", read, total=len(matrix))
