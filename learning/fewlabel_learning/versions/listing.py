"""The stored versions, as `fewlabel models list` shows them."""

from fewlabel_learning.fitting.provenance import Provenance
from fewlabel_learning.versions.registry import Registry
from fewlabel_models.replies import Version, Versions


def listing(registry: Registry) -> Versions:
    state, rows = registry.serving(), []
    for name, manifest in registry.manifests().items():
        provenance = Provenance.of(manifest)
        rows.append(
            Version(
                version=name,
                served=name == state.current,
                trigger=provenance.trigger,
                created_at=manifest.created_at.isoformat(timespec="seconds"),
                encoder_version=manifest.encoder_version,
                classes=len(manifest.classes),
                training_labels=provenance.training_labels,
                validation_labels=provenance.validation_labels,
                validation_accuracy=provenance.validation_accuracy,
            )
        )
    now = {"model_version": state.current, "held": state.held, "reason": state.reason}
    return Versions(**now, shadow=registry.shadow(), versions=rows)
