"""Process-wide settings that keep a worker quick to answer and its memory level."""

import ctypes
import gc
import sys

from threadpoolctl import threadpool_limits

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.
_MEGABYTE = 2**20


def tune_worker() -> None:
    """Call once the model is loaded."""
    threadpool_limits(1)  # There is a worker for each core already.
    # Neither a thread's Python code nor a full collection may hold up a request for long.
    sys.setswitchinterval(0.0002)
    gc.freeze()
    # Left alone, glibc keeps freed arrays of up to 32 MB in a heap for each thread that ever ran a
    # refit or the queue. From 4 MB on numpy asks for huge pages, so fresh ones cost little.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 4 * _MEGABYTE)
        mallopt(_M_TRIM_THRESHOLD, 16 * _MEGABYTE)
