"""Archives and compressed files, unpacked into a temporary folder that goes with the process."""

import atexit
import bz2
import gzip
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any

from fewlabel_models.errors import InvalidInput, TooLarge

MAX_BYTES = 8 << 30
MAX_FILES = 500_000
MAX_RATIO, ALWAYS_ALLOWED = 200, 256 << 20

_COMPRESSED: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    ValueError,
)
_UTF8_NAME = 0x800


def is_archive(path: Path) -> bool:
    return path.suffix.lower() in (".zip", ".tar", ".tgz", *_COMPRESSED) and path.is_file()


def unpacked(path: Path) -> tuple[Path, Path]:
    """The folder that it was unpacked to, and the one file or folder in it that holds the rest."""
    inner = folder = _unpack(path.resolve(), path.stat().st_mtime_ns)
    while inner.is_dir():
        held = [e for e in inner.iterdir() if not e.name.startswith(".") and e.name != "__MACOSX"]
        if len(held) != 1:
            break
        inner = held[0]
    return folder, inner


@lru_cache
def _unpack(path: Path, _changed: int) -> Path:
    scratch = tempfile.mkdtemp(prefix="fewlabel-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    (folder := Path(scratch, path.name)).mkdir()
    left = limit = min(MAX_BYTES, max(ALWAYS_ALLOWED, MAX_RATIO * path.stat().st_size))
    too_large = TooLarge(
        f"{path} unpacks to more than {limit >> 20:,} MB or {MAX_FILES:,} files, which is the "
        "limit for its size. If you trust it, unpack it yourself and give the result."
    )
    try:
        for count, (name, member) in enumerate(_members(path), 1):
            (target := folder / _inside(name, path)).parent.mkdir(parents=True, exist_ok=True)
            with member, target.open("wb") as file:
                while left >= 0 and (block := member.read(1 << 20)):
                    left -= file.write(block)
            if left < 0 or count > MAX_FILES:
                raise too_large
    except (*_DAMAGE, RuntimeError) as error:  # The last is a password, or an unknown method.
        raise InvalidInput(f"Cannot unpack {path}: {error}. Unpack it yourself.") from None
    return folder


def _members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Plain files alone: links and devices are left out."""
    if (suffix := path.suffix.lower()) == ".zip":
        with zipfile.ZipFile(path) as archive:
            for each in archive.infolist():
                if not each.is_dir() and each.external_attr >> 28 != 0o12:
                    yield _zip_name(each), archive.open(each)
    elif suffix in (".tar", ".tgz") or path.stem.lower().endswith(".tar"):
        with tarfile.open(path) as tar:
            for entry in tar:
                if entry.isfile() and (member := tar.extractfile(entry)):
                    yield entry.name, member
    else:
        yield path.stem, _COMPRESSED[suffix](path)


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux write names in UTF-8 without saying so."""
    try:
        return (
            entry.filename
            if entry.flag_bits & _UTF8_NAME
            else entry.filename.encode("cp437").decode()
        )
    except UnicodeError:
        return entry.filename


def _inside(name: str, archive: Path) -> PurePosixPath:
    path = PurePosixPath(name.replace("\\", "/"))
    if PureWindowsPath(name).anchor or ".." in path.parts:
        raise InvalidInput(
            f"{archive} holds {name!r:.100}, which lies outside it. Nothing was read."
        )
    return path
