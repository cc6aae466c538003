"""A worker's memory, in a process of its own since the settings last."""

import platform
import subprocess
import sys

import pytest

KEPT_MEGABYTES = """
import threading, numpy as np, psutil
from fewlabel_service.tuning import tune_worker

def work():
    for _ in range(3):
        np.ones(24 * 2**20, np.uint8)
    worked.wait()
    measured.wait()

tune_worker()
worked, measured, before = threading.Barrier(9), threading.Event(), psutil.Process().memory_info()
for _ in range(8):
    threading.Thread(target=work).start()
worked.wait()
print((psutil.Process().memory_info().rss - before.rss) / 2**20)
measured.set()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other allocators need no tuning.")
def test_idle_threads_keep_none_of_the_large_arrays_they_freed():
    assert float(subprocess.check_output([sys.executable, "-c", KEPT_MEGABYTES])) < 24
