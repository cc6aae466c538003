"""Copying served versions out of a project, as one bundle."""

import shutil
from pathlib import Path

from fewlabel_learning.versions.registry import Registry
from fewlabel_models.atomic import require_free, staged
from fewlabel_models.cascade.student import STUDENT_FILE
from fewlabel_models.runtime.bundle import Bundle, write_bundle
from fewlabel_models.runtime.manifest import MANIFEST_FILE, Manifest
from fewlabel_store.labels import tasks


def export_bundle(
    registry: Registry, target: Path, version: str | None = None, *, every_task: bool = False
) -> str:
    """With `every_task`, the others' served versions go in subfolders, and no encoder twice."""
    require_free(target)
    project, bundle = registry.project, registry.bundle(version)
    others = [
        Registry(project, each) for each in tasks.every(project) if each.id != registry.task.id
    ]
    others = [each for each in others if every_task and each.serving().current]
    with staged(target.resolve()) as draft:
        shutil.copytree(bundle.folder, draft)
        held, folders = set(bundle.manifest.encoder_places), []
        for other in others:
            own = other.bundle()
            files = {
                each.spec.version: [] if each.spec.version in held else each.files
                for each in (own.encoder, own.embedder)
            }
            folders.append(f"task-{other.task.id}")
            stored = Bundle.load(own.folder, reuse=(own.encoder, own.embedder))
            write_bundle(
                draft / folders[-1],
                _of_today(own, other),
                files,
                stored.head,
                stored.reference,
                own.folder / STUDENT_FILE,
            )
            held |= files.keys()
        manifest = _of_today(bundle, registry).model_copy(update={"further_tasks": folders})
        (draft / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    return bundle.version


def _of_today(bundle: Bundle, registry: Registry) -> Manifest:
    return bundle.manifest.model_copy(update={"classes": bundle.names, "task": registry.task.name})
