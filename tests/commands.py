"""Commands in processes of their own, forked from one that has imported torch already."""

import ctypes
import multiprocessing
import os
import resource
import sys
import tempfile
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

_FORKS = multiprocessing.get_context("forkserver")
_SLOW_IMPORTS = [
    "fewlabel.cli",
    "fewlabel_training.builder",
    "fewlabel_learning.evaluation.report.page",
    "fewlabel_training.train",
    "transformers.models.bert.modeling_bert",
    "torch.onnx",
    "torch._dynamo",
]


def prepare(**environment):
    """Start the process that commands are forked from. Libraries read `environment` on import."""
    _FORKS.set_forkserver_preload(_SLOW_IMPORTS)
    with mock.patch.dict(os.environ, environment):
        forkserver.ensure_running()


class Command:
    """`fewlabel ARGUMENTS`, with no privileges, and with no file growing past `file_bytes`."""

    def __init__(self, *arguments, file_bytes=None):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        self._log.touch()
        given = ([str(each) for each in arguments], self._log, file_bytes)
        self.process = _FORKS.Process(target=_run, args=given, daemon=True)
        self.process.start()

    def output(self):
        return self._log.read_text()

    def wait(self):
        self.process.join(180)
        self.process.kill()
        return self.process.exitcode

    def error(self):
        """The plain message that the command must end with."""
        assert self.wait() == 1, self.output()
        assert "Traceback" not in self.output(), self.output()
        assert self.output().splitlines()[-1].startswith("Error: "), self.output()
        return self.output().splitlines()[-1]

    def succeeds(self):
        assert self.wait() == 0, self.output()


def _run(arguments, log, file_bytes):
    from fewlabel.cli import main

    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    _drop_capabilities()
    if file_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    sys.argv = ["fewlabel", *arguments]
    main()


def _drop_capabilities():
    """So that root, too, obeys the permissions of files."""
    version_3, this_process = 0x20080522, 0
    header, none = (ctypes.c_uint32 * 2)(version_3, this_process), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, none) == 0
