"""How many cores this process may really use."""

from joblib import cpu_count


def usable_cores() -> int:
    """The smaller of CPU affinity and the container's quota."""
    return int(cpu_count())
