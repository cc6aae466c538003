"""The state of a training run on disk, so that Ctrl-C or a kill costs seconds."""

import hashlib
import shutil
from pathlib import Path

import torch
from pydantic import BaseModel
from safetensors.torch import load_file, save
from torch import nn

from fewlabel_models.atomic import PARTIAL, remove, staged

_RUN_PREFIX = "run-"


class Position(BaseModel):
    """How far a run has come. `losses` has one entry per step, for the latest steps."""

    step: int = 0
    seconds: float = 0
    first_loss: float | None = None
    losses: list[float] = []


def run_folder(checkpoints: Path, *identity: object) -> Path:
    """The folder of the run that `identity` describes. What other runs left behind is deleted."""
    name = _RUN_PREFIX + hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    for other in checkpoints.glob(_RUN_PREFIX + "[0-9a-f]" * 16):
        if other.name != name:
            shutil.rmtree(other)
    (checkpoints / name).mkdir(parents=True, exist_ok=True)
    for draft in (checkpoints / name).glob(f"{PARTIAL}*"):
        remove(draft)
    return checkpoints / name


class Checkpoint:
    """Weights, the optimizer's moments and the position, in one file that is replaced whole."""

    def __init__(self, folder: Path, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self._path = folder / "checkpoint.safetensors"
        self._model, self._optimizer = model, optimizer

    def save(self, position: Position) -> None:
        tensors = {f"model/{name}": value for name, value in self._model.state_dict().items()}
        for index, moments in self._optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": value for name, value in moments.items()}
        tensors["position/"] = torch.tensor(
            list(position.model_dump_json().encode()), dtype=torch.uint8
        )
        # Copies, because the format refuses tied weights.
        copies = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
        with staged(self._path) as draft:
            draft.write_bytes(save(copies))

    def restore(self) -> Position:
        """Load the saved state, if there is one."""
        if not self._path.exists():
            return Position()
        tensors = load_file(self._path)
        position = Position.model_validate_json(tensors.pop("position/").numpy().tobytes())
        weights, optimizer = {}, self._optimizer.state_dict()
        for key, value in tensors.items():
            owner, name = key.split("/", 1)
            if owner == "model":
                weights[name] = value
            else:
                index, moment = name.split("/")
                optimizer["state"].setdefault(int(index), {})[moment] = value.clone()
        self._model.load_state_dict(weights)
        self._optimizer.load_state_dict(optimizer)
        return position
