"""The processes that train one model together, and what passes between them.

Every rank draws the same batch and the same views, runs the network on its own part, and gathers
the others' outputs. Each then computes the loss of the whole batch, so any number of ranks takes
the steps that one process would.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from fewlabel_models.errors import Unavailable
from fewlabel_training.cluster.joined_norm import joined_norms

_WAIT_FOR_ORDERS = timedelta(days=30)


class Ranks:
    """One process, with nobody to talk to. `Group` is the same for several."""

    rank = 0
    count = 1

    def share(self, network: Callable[[Tensor], Tensor], batch: Tensor) -> Tensor:
        """`network(batch)`, of shape (rows, width), with gradients. Needs a row for each rank."""
        return network(batch)

    def joined_statistics(self, model: nn.Module) -> AbstractContextManager[None]:
        """While inside, the batch norms of `model` go by the rows of all ranks."""
        return nullcontext()

    def average_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        """After `backward`: leave every rank with the gradients of the whole batch."""

    def agree(self, *numbers: float) -> Sequence[float]:
        """Rank 0's numbers, so that all ranks decide alike."""
        return numbers

    def everywhere(self, fact: bool) -> bool:
        return fact

    def order(self, order: Any = None) -> Any:
        """Rank 0's `order`. The others wait here for as long as it takes."""
        return order


ALONE = Ranks()


class Group(Ranks):
    """The ranks of torch's default process group, whose tensors live on `device`."""

    def __init__(self, device: torch.device) -> None:
        self.rank, self.count = distributed.get_rank(), distributed.get_world_size()
        self._device = device
        self._orders = distributed.new_group(backend="gloo", timeout=_WAIT_FOR_ORDERS)

    def share(self, network: Callable[[Tensor], Tensor], batch: Tensor) -> Tensor:
        start, end = (len(batch) * rank // self.count for rank in (self.rank, self.rank + 1))
        # A sum of zero-padded parts is a gather that allows parts of unequal length.
        return _Total.apply(
            functional.pad(network(batch[start:end]), (0, 0, start, len(batch) - end))
        )

    def joined_statistics(self, model: nn.Module) -> AbstractContextManager[None]:
        return joined_norms(model, _total)

    def average_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        gradients = [each.grad for each in parameters if each.grad is not None]
        mean = _total(torch.cat([each.flatten() for each in gradients])) / self.count
        parts = mean.split([each.numel() for each in gradients])
        for gradient, part in zip(gradients, parts, strict=True):
            gradient.copy_(part.view(gradient.shape))

    def agree(self, *numbers: float) -> Sequence[float]:
        agreed = torch.tensor(numbers, dtype=torch.float64, device=self._device)
        with _reaching_the_others():
            distributed.broadcast(agreed, 0)
        return agreed.tolist()

    def everywhere(self, fact: bool) -> bool:
        return _total(torch.tensor([int(fact)], device=self._device)).item() == self.count

    def order(self, order: Any = None) -> Any:
        box = [order]
        with _reaching_the_others():
            distributed.broadcast_object_list(box, 0, self._orders)
        return box[0]


class _Total(torch.autograd.Function):
    """The sum over ranks. Every rank's loss depends on it, so its gradient is summed too."""

    @staticmethod
    def forward(context: Any, part: Tensor) -> Tensor:
        return _total(part)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _total(gradient)


def _total(part: Tensor) -> Tensor:
    total = part.clone(memory_format=torch.contiguous_format)
    with _reaching_the_others():
        distributed.all_reduce(total)
    return total


@contextmanager
def _reaching_the_others() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # gloo raises nothing narrower.
        raise Unavailable(
            "Another rank stopped or cannot be reached. Check its output, then run the same "
            "command again: training resumes from its checkpoint."
        ) from error
