"""Running a candidate version on a share of the traffic, after the replies have gone out."""

import random
from collections import deque
from collections.abc import Sequence

from fewlabel_learning.versions.served import Model, ServedModel
from fewlabel_models.answers import Label
from fewlabel_models.modalities.inputs import WireInput
from fewlabel_models.runtime.classified import Classified

_HELD = 256
_LONGEST_INPUT = 2**19


class Shadowing:
    """Of one task in one worker. Under load the oldest inputs give way, and requests never wait."""

    def __init__(self) -> None:
        self._share = 0.0
        self._candidate: Model | None = None
        self._held: deque[tuple[WireInput, Label]] = deque(maxlen=_HELD)

    def offer(
        self, inputs: Sequence[WireInput], parts: list[Classified], names: Sequence[str]
    ) -> None:
        if self._share:
            answers = (label for each in parts for label in each.labels(names))
            for each, label in zip(inputs, answers, strict=True):
                if random.random() < self._share and len(each) <= _LONGEST_INPUT:
                    self._held.append((each, label))

    def catch_up(self, served: ServedModel) -> None:
        """Call it again and again, off the event loop."""
        if (shadow := served.registry.shadow()) is None:
            self._share, self._candidate = 0, None
            return self._held.clear()
        if self._candidate is None or self._candidate.bundle.version != shadow.version:
            self._held.clear()
            self._candidate = served.current().other(shadow.version)
        self._share = shadow.share
        if held := [self._held.popleft() for _ in range(len(self._held))]:
            bundle = self._candidate.with_todays_classes().bundle
            vectors = bundle.encoder.embed([bundle.encoder.modality.from_wire(e) for e, _ in held])
            own = bundle.classify(vectors).labels(bundle.manifest.classes)
            differed = sum(label != theirs for (_, theirs), label in zip(held, own, strict=True))
            served.registry.count_shadow(shadow.version, len(held), differed)
