"""The stored versions, as `fewlabel models list` shows them."""

from dataclasses import dataclass

from fewlabel_learning.fitting.provenance import Provenance
from fewlabel_learning.versions.registry import Registry


@dataclass(frozen=True)
class Listed:
    version: str
    served: bool
    trigger: str
    created_at: str
    encoder_version: str
    classes: int
    training_labels: int
    validation_labels: int
    validation_accuracy: float | None


def listing(registry: Registry) -> list[Listed]:
    current, rows = registry.serving().current, []
    for name, manifest in registry.manifests().items():
        provenance = Provenance.of(manifest)
        rows.append(
            Listed(
                name,
                name == current,
                provenance.trigger,
                manifest.created_at.isoformat(timespec="seconds"),
                manifest.encoder_version,
                len(manifest.classes),
                provenance.training_labels,
                provenance.validation_labels,
                provenance.validation_accuracy,
            )
        )
    return rows
