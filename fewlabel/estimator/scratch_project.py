"""A project in a temporary folder, which goes when nothing refers to it any more."""

import io
import shutil
import tarfile
import tempfile
import weakref
from pathlib import Path

from fewlabel_learning.backup import back_up
from fewlabel_learning.versions.served import ServedModel
from fewlabel_store.project import Project


class ScratchProject:
    """It is pickled as an archive of its folder."""

    def __init__(self, archive: bytes | None = None) -> None:
        folder = Path(tempfile.mkdtemp(prefix="fewlabel-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        if archive:
            with tarfile.open(fileobj=io.BytesIO(archive)) as packed:
                packed.extractall(folder, filter="data")
        self.project = Project(folder, create=True, sqlite_only=True)
        self.served = ServedModel(self.project)
        weakref.finalize(self, self.project.close)

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        archive = io.BytesIO()
        with tempfile.TemporaryDirectory(prefix="fewlabel-") as scratch:
            back_up(self.project, copy := Path(scratch, "copy"))
            with tarfile.open(fileobj=archive, mode="w") as packed:
                packed.add(copy, ".")
        return ScratchProject, (archive.getvalue(),)
