"""Files that are inputs, such as images, and folders of them whose subfolders name the classes."""

import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fewlabel_models.answers import Answer
from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_models.modalities.inputs import Input, Kind, checked_text, modality_of
from fewlabel_models.modalities.modality import FileModality, file_modalities
from fewlabel_store.files.sources import documents
from fewlabel_store.files.sources.records import ReadOptions, Record, Rejected, Source, label_text

MAX_FILE_BYTES = 256 << 20

_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval"}
_NO_CLASS = {"unlabeled", "unlabelled"}


@dataclass(frozen=True)
class Listing:
    """Paths relative to the folder, sorted, with / between the parts."""

    files: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def open_file(path: Path) -> Source | None:
    """None unless the file is one input."""
    for modality in file_modalities():
        if path.suffix.lower() in modality.suffixes:
            read = partial(_records, partial(read_file, modality), path.parent, [path.name], False)
            return Source(modality.kind, read, total=1)
    return None


def open_folder(root: Path, options: ReadOptions, listing: Listing, kind: Kind) -> Source:
    notes = _check_nesting(root, listing.files) if options.labels else []
    reader: Callable[[Path], Input] = partial(documents.read_document, encoding=options.encoding)
    if isinstance(modality := modality_of(kind), FileModality):
        reader = partial(read_file, modality)
    read = partial(_records, reader, root, listing.files, options.labels)
    return Source(kind, read, len(listing.files), listing.skipped, notes)


def contents_of(root: Path, options: ReadOptions) -> tuple[Kind, Listing]:
    """Its files of the kind asked for, else of the commonest. Texts may be others' captions."""
    suffixes = {each.kind: each.suffixes for each in file_modalities()}
    suffixes["text"] = documents.SUFFIXES
    every = list_files(root, [each for kind in suffixes.values() for each in kind], options.exclude)
    found = {
        k: [e for e in every.files if e.lower().endswith(ends)] for k, ends in suffixes.items()
    }
    sizes = {k: len(files) / (3 if k == "text" else 1) for k, files in found.items()}
    kind = (
        options.kind
        if options.kind and sizes.get(options.kind)
        else max(sizes, key=sizes.__getitem__)
    )
    others = set(every.files).difference(found[kind])
    return kind, Listing(found[kind], sorted(others.union(every.skipped)))


def list_files(root: Path, suffixes: Sequence[str], exclude: Sequence[Path]) -> Listing:
    """Walks `root`, following links. Skipped folders end in a slash."""
    listing = Listing()

    def walk(folder: Path, prefix: str, barred: frozenset[Path]) -> None:
        barred |= {folder.resolve()}  # A link back up would never end.
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        if prefix and not entries:
            listing.skipped.append(prefix)
        for entry in entries:
            name = prefix + entry.name
            hidden = entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS
            path = Path(entry)
            if not entry.is_dir():
                wanted = not hidden and path.suffix.lower() in suffixes
                (listing.files if wanted else listing.skipped).append(name)
            elif hidden or path.resolve() in barred or not os.access(path, os.R_OK | os.X_OK):
                listing.skipped.append(name + "/")
            else:
                walk(path, name + "/", barred)

    walk(root, "", frozenset(path.resolve() for path in exclude))
    return listing


def read_file(modality: FileModality, path: Path) -> bytes:
    """A file's bytes, once they are known to decode."""
    try:
        if not path.is_file():
            raise InvalidInput(f"There is no file at {path}.")
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise TooLarge(
                f"The file is {size >> 20} MB; the limit is {MAX_FILE_BYTES >> 20}. Shrink it."
            )
        return modality.checked(path.read_bytes())
    except OSError as error:
        raise InvalidInput(f"Cannot read the file: {error.strerror}.") from None


def _records(
    read: Callable[[Path], Input], root: Path, paths: Sequence[str], labels: bool
) -> Iterator[Record | Rejected]:
    for path in paths:
        # macOS writes accents apart from their letters; an id must not depend on that.
        name = unicodedata.normalize("NFC", path)
        try:
            checked_text(name)
        except InvalidInput:
            shown = os.fsencode(path).decode(errors="backslashreplace")
            yield Rejected(shown, "The file's name is not valid UTF-8. Rename it.")
            continue
        try:
            answer = Answer.of(label) if labels and (label := class_of(name)) else None
            yield Record(name, read(root / path), id=name, answer=answer, path=name)
        except (InvalidInput, TooLarge) as error:
            yield Rejected(name, str(error))


def class_of(path: str) -> str | None:
    folder, slash, _ = path.partition("/")
    return label_text(folder) if slash and folder.casefold() not in _NO_CLASS else None


def _check_nesting(root: Path, images: Sequence[str]) -> list[str]:
    """Refuses subfolders that are plainly not classes, and notes a layout that may surprise."""
    folders = sorted({tuple(path.split("/")[:-1]) for path in images if _top(path)})
    tops = sorted({parts[0] for parts in folders})
    direct = {parts[0] for parts in folders if len(parts) == 1}
    splits = [top for top in tops if top.casefold() in _SPLITS]
    # "train" beside "bus" and "car" is a class.
    if len(splits) > 1 or (splits and (splits == tops or splits[0] not in direct)):
        raise InvalidInput(
            f"The subfolders {', '.join(splits)} of {root} look like splits, not classes. Add "
            f"each on its own, such as {root / splits[-1]}, with --split for a test or validation "
            "set. If they are classes, list the images in a table with path and label columns."
        )
    if len(tops) == 1 and not direct and len({parts[1] for parts in folders}) > 1:
        raise InvalidInput(
            f"Every subfolder of images is inside {root / tops[0]}, which would be the only "
            "class. Add that folder instead, so that its subfolders name the classes."
        )
    if deep := next((parts for parts in folders if len(parts) > 1), None):
        return [f"The first subfolder names the class, so {'/'.join(deep)} is labeled {deep[0]!r}."]
    if len(tops) == 1:
        return [
            f"The only class is {tops[0]!r}. If that is no class, add {root / tops[0]} instead."
        ]
    return []


def _top(path: str) -> bool:
    return "/" in path and path.partition("/")[0].casefold() not in _NO_CLASS
