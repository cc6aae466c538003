"""Files on their way in from the page. They come in small parts, so that any proxy passes them."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from fewlabel_models.errors import InvalidInput, NotFound, TooLarge
from fewlabel_store.project import Project

_DEEPEST = 20
_SIZE_FILE = "received"
_LEAST_BYTES = 4096  # What a file takes on disk.


def folder_of(project: Project, upload: str) -> Path:
    return project.transfers / f"upload-{upload}"


def store(
    project: Project, upload: str, parts: Iterable[tuple[str, int, bytes]], limit: int
) -> None:
    """A part is a path, an offset and the bytes from there on. A repeat changes nothing."""
    home = folder_of(project, upload)
    with project.lock("upload"):
        sizes = {
            each: int(each.read_text() or 0) for each in project.transfers.glob(f"*/{_SIZE_FILE}")
        }
        own = sizes.pop(home / _SIZE_FILE, 0)
        (home / "files").mkdir(parents=True, exist_ok=True)
        try:
            for name, offset, data in parts:
                file = home / "files" / _inside(name)
                held = file.stat().st_size if file.is_file() else -_LEAST_BYTES
                if offset > max(0, held):
                    raise InvalidInput(f"A part of {name!r:.100} is missing. Send the file again.")
                if sum(sizes.values()) + own + (more := max(0, offset + len(data) - held)) > limit:
                    raise TooLarge(
                        f"Uploads may hold {limit >> 20:,} MB in all. Send less at a time. "
                        "FEWLABEL_MAX_UPLOAD_MB sets the limit."
                    )
                _write(file, offset, data)
                own += more
        finally:
            (home / _SIZE_FILE).write_text(str(own))
            os.utime(home)


def path_of(project: Project, upload: str) -> Path:
    """The one file or folder that was sent, or else the folder around several."""
    files = folder_of(project, upload) / "files"
    if not (sent := list(files.glob("*"))):
        raise NotFound("That file is no longer here. Choose it again.")
    return sent[0] if len(sent) == 1 else files


def _inside(name: str) -> PurePosixPath:
    path = PurePosixPath(name.replace("\\", "/"))
    outside = path.is_absolute() or ".." in path.parts or (os.name == "nt" and ":" in name)
    if (
        outside
        or not 0 < len(path.parts) <= _DEEPEST
        or len(max(path.parts, key=len).encode()) > 255
    ):
        raise InvalidInput(f"{name!r:.100} is no usable name for a file. Rename it.")
    return path


def _write(file: Path, offset: int, data: bytes) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("r+b" if file.exists() else "wb") as opened:
            opened.seek(offset)
            opened.write(data)
    except (FileExistsError, IsADirectoryError, NotADirectoryError):
        raise InvalidInput(f"A file and a folder are both named {file.name!r}.") from None
