"""One immutable model version: all it takes to predict and embed, and no item's content."""

import copy
import hashlib
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel_models.answers import task_key
from fewlabel_models.atomic import staged
from fewlabel_models.cascade.gate import Cascade
from fewlabel_models.cascade.student import STUDENT_FILE, read_student
from fewlabel_models.chunks import batches
from fewlabel_models.drift.reference import Reference
from fewlabel_models.errors import Conflict, NotFound
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.heads.linear import LinearHead
from fewlabel_models.modalities.inputs import Input, Kind
from fewlabel_models.modalities.preprocessing import Prepared
from fewlabel_models.runtime.classified import Classified
from fewlabel_models.runtime.encoder import GRAPH_FILE, Encoder
from fewlabel_models.runtime.head_file import read_head, write_head
from fewlabel_models.runtime.manifest import MANIFEST_FILE, Manifest, damaged, read_manifest
from fewlabel_models.tags.head import TagHead

HEAD_FILE = "head.onnx"
REFERENCE_FILE = "drift.npz"


@dataclass(frozen=True)
class Bundle:
    """The head reads `encoder`. `embedder` gives the vectors that users see, and may be the same.

    `names` has the class of each of the head's columns. `manifest.classes` lists each once.
    """

    folder: Path
    manifest: Manifest
    encoder: Encoder
    embedder: Encoder
    head: LinearHead | TagHead | None
    reference: Reference | None
    names: list[str]
    cascade: Cascade | None = None

    @classmethod
    def load(cls, folder: Path, *, reuse: Iterable[Encoder] = (), threads: int = 1) -> "Bundle":
        """Check every file and open it. `reuse` saves loading the encoders that are the same."""
        manifest = read_manifest(folder)
        present = _files(folder)
        for name, expected in manifest.checksums.items():
            if name not in present:
                raise damaged(folder, f"{name} is missing")
            if _checksum(present[name]) != expected:
                raise damaged(folder, f"{name} does not match its checksum")
        loaded = {each.spec.version: each for each in reuse}
        for version, place in manifest.encoder_places.items():
            if version not in loaded:
                loaded[version] = Encoder.load(folder / place, threads=threads).prefer_gpu()
        encoders = [loaded[version] for version in manifest.encoder_places]
        try:
            head = read_head(folder / HEAD_FILE) if manifest.classes else None
            listed = REFERENCE_FILE in manifest.checksums
            reference = Reference.read(folder / REFERENCE_FILE) if listed else None
            cascade = None
            if manifest.cascade and isinstance(head, LinearHead):
                own = folder if (folder / GRAPH_FILE).exists() else encoders[0].folder
                student = read_student(folder / STUDENT_FILE, encoders[0], own)
                cascade = Cascade(student, head, manifest.cascade)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise damaged(folder, error) from error
        names = manifest.classes  # An exported bundle repeats the name of merged classes.
        bundle = cls(folder, manifest, encoders[0], encoders[-1], head, reference, names, cascade)
        return bundle.renamed(names)

    def renamed(self, names: Sequence[str]) -> "Bundle":
        """This model with a new name for each of `manifest.classes`. Namesakes become one class."""
        new = dict(zip(self.manifest.classes, names, strict=True))
        columns = [new[name] for name in self.names]
        classes, head, reference = list(dict.fromkeys(names)), self.head, self.reference
        if head is None or not head.tells_apart(columns):  # It would always be sure.
            classes, columns, head, reference = [], [], None, None
        elif reference and len(classes) < len(names):
            answers = _positions([*names, None])[: len(reference.class_counts)]
            counts = np.bincount(answers, reference.class_counts)
            reference = replace(reference, class_counts=counts)
        manifest = self.manifest.model_copy(update={"classes": classes})
        return replace(self, manifest=manifest, head=head, reference=reference, names=columns)

    @cached_property
    def thresholds(self) -> np.ndarray:
        """One for each class. Classes that were merged keep the strictest of theirs."""
        thresholds = np.zeros(len(self.manifest.classes))
        stored = self.manifest.class_thresholds or self.manifest.threshold
        np.maximum.at(thresholds, _positions(self.names), stored)
        return thresholds

    @property
    def version(self) -> str:
        return self.manifest.model_version

    @property
    def kind(self) -> Kind:
        return self.encoder.spec.kind

    def require_head(self) -> LinearHead | TagHead:
        if self.head is None:
            raise Conflict(
                "There is no classifier yet: it needs two different answers. Label items of a "
                'second class or as "none of these", then refit or run `fewlabel train`. '
                f"This is the task {self.manifest.task!r}; `task` or --task names another."
            )
        return self.head

    def as_served(self, inputs: Sequence[Input], vectors: np.ndarray) -> np.ndarray:
        """What `read_for` gives, from the encoder's `vectors` for those `inputs`."""
        if self.cascade is None:
            return vectors
        guess, prepare = self.cascade.student.guess, self.encoder.prepare
        guesses = [guess(list(map(prepare, some))) for some in batches(inputs, 64)]
        return self.cascade.instead(np.vstack([vectors[:0], *guesses]), vectors)

    @property
    def reader(self) -> Encoder:
        """The encoder, but with the student's vectors for the inputs that it takes."""
        reader: Any = copy.copy(self.encoder)
        reader.run = lambda prepared: read_for([self], prepared)[0][0]
        return reader

    def classify(self, vectors: np.ndarray) -> Classified:
        head = self.require_head()
        merged = _positions(self.names) if len(self.names) > len(self.manifest.classes) else None
        plain = unit(vectors) if self.cascade else vectors  # A student's is scaled.
        located = self.reference.territory.locate(plain) if self.reference else None
        # Row by row, since a product of whole matrices rounds differently for each batch size.
        return head.classify(vectors[:, None], self.thresholds, located, merged)


def read_for(
    bundles: Sequence[Bundle], prepared: Sequence[Prepared]
) -> tuple[list[np.ndarray], int]:
    """The vectors for each bundle's head, and how many of `prepared` their one encoder ran on."""
    encoder = bundles[0].encoder
    cascades = [each.cascade for each in bundles if each.cascade]
    guesses = {student: student.guess(prepared) for student in {e.student for e in cascades}}
    guessed = [each.answers(guesses[each.student]) for each in cascades]
    if not guessed:
        return [encoder.run(prepared)] * len(bundles), len(prepared)
    spared = np.all([taken for taken, _ in guessed], axis=0) & (len(guessed) == len(bundles))
    full, needed = np.zeros_like(guessed[0][1]), np.flatnonzero(~spared).tolist()
    if needed:
        full[needed] = encoder.run([prepared[at] for at in needed])
    mixed = (np.where(taken[:, None], scaled, full) for taken, scaled in guessed)
    return [next(mixed) if each.cascade else full for each in bundles], len(needed)


def load_tasks(folder: Path, *, threads: int = 1) -> list[Bundle]:
    """The bundle in `folder`, then those of the further tasks that it holds."""
    bundles = [Bundle.load(folder, threads=threads)]
    for name in bundles[0].manifest.further_tasks:
        loaded = [encoder for each in bundles for encoder in (each.encoder, each.embedder)]
        bundles.append(Bundle.load(folder / Path(name).name, reuse=loaded, threads=threads))
    return bundles


def of_task(bundles: Sequence[Bundle], name: str | None) -> Bundle:
    """The first, unless one is named."""
    for each in bundles:
        if name is None or task_key(each.manifest.task) == task_key(name):
            return each
    held = ", ".join(repr(each.manifest.task) for each in bundles)
    raise NotFound(f"The bundle has no task named {name!r:.60}. It has {held}.")


def _positions(names: Sequence[str | None]) -> list[int]:
    """Where each name stands among the distinct ones."""
    found: dict[str | None, int] = {}
    return [found.setdefault(name, len(found)) for name in names]


def write_bundle(
    folder: Path,
    manifest: Manifest,
    encoder_files: Mapping[str, list[Path]],
    head: LinearHead | TagHead | None,
    reference: Reference | None,
    student: Path | None = None,
) -> None:
    """`encoder_files` go by version. They become hard links if possible, so versions share them."""
    with staged(folder) as draft:
        for version, place in manifest.encoder_places.items():
            (draft / place).mkdir(parents=True)
            for path in encoder_files[version]:
                _link(path, draft / place / path.name)
        if student and manifest.cascade:
            _link(student, draft / STUDENT_FILE)
        if head is not None:
            write_head(head, draft / HEAD_FILE)
        if reference is not None:
            reference.write(draft / REFERENCE_FILE)
        checksums = {name: _checksum(path) for name, path in _files(draft).items()}
        complete = manifest.model_copy(update={"checksums": checksums})
        (draft / MANIFEST_FILE).write_text(complete.model_dump_json(indent=2), encoding="utf-8")


def _link(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def _files(folder: Path) -> dict[str, Path]:
    found = sorted([*folder.iterdir(), *folder.glob("embedder/*")])
    return {path.relative_to(folder).as_posix(): path for path in found if path.is_file()}


_LARGE = 1 << 22
_known_checksums: dict[tuple[int, ...], str] = {}


def _checksum(path: Path) -> str:
    """SHA-256. A large file is read once, however many versions link to it."""
    facts = path.stat()
    identity = (facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns)
    if identity in _known_checksums:
        return _known_checksums[identity]
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if facts.st_size > _LARGE:
        _known_checksums[identity] = digest
    return digest
