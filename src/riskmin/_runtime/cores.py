"""How many threads a fit may use."""

import contextlib
import functools
import math
import os
import time
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
# The files that hold a quota and its period, in versions 2 and 1 of Linux's control groups.
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])

_has_one_core = ContextVar("has_one_core", default=False)


def usable_cores() -> int:
    """The cores that this process may use, by its affinity and CPU quota, capped as OpenMP's and joblib's are.

    joblib counts them in the same way, but takes longer to import than a small fit takes.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for name in ("OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT"):
        cap = os.environ.get(name, "").partition(",")[0].strip()
        if cap.isdecimal() and int(cap) > 0:
            cores = min(cores, int(cap))
    return min(cores, _cpu_quota(_CGROUP, int(time.monotonic())) or cores)


@functools.lru_cache(maxsize=1)
def _cpu_quota(cgroup: Path, second: int) -> int | None:
    """A container's quota in cores. It is read once a second, as that takes a third as long as predicting one row."""
    for names in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in names).split())
            if quota > 0 and period > 0:
                return math.ceil(quota / period)
    return None


@contextlib.contextmanager
def on_one_core() -> Iterator[None]:
    """Overrule `n_jobs` in this thread, which is one of many that another scheduler runs."""
    token = _has_one_core.set(True)
    try:
        yield
    finally:
        _has_one_core.reset(token)


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for. None and -1 mean every usable core, -2 all but one, and so on."""
    if _has_one_core.get():
        return 1
    if n_jobs is None:
        return usable_cores()
    return int(n_jobs) if n_jobs > 0 else max(usable_cores() + 1 + int(n_jobs), 1)
