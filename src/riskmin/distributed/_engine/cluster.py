"""What Dask has been set up to run on: the current client, or else its local scheduler."""

import contextlib
import copy
import functools
import importlib
import pickle
from collections.abc import Iterator
from typing import Any

import cloudpickle
import dask
from dask.base import get_scheduler
from dask.delayed import Delayed, delayed
from dask.utils import parse_bytes
from distributed import Client
from distributed.system import MEMORY_LIMIT

from riskmin import __version__
from riskmin._runtime.blas import single_threaded_blas
from riskmin._runtime.cores import on_one_core, usable_cores
from riskmin._runtime.monitor import reporting_to
from riskmin._runtime.warnings import muted
from riskmin.distributed._engine.allocator import reusing_memory
from riskmin.distributed._engine.waiting import gather, no_workers_timeout

# The share of a machine's memory that gathered rows may take, and that cached blocks may.
_MEMORY_SHARE = 0.25


class Cluster:
    """The scheduler and the memory that one fit may use."""

    #: Whether other fits run beside this one, so that this process has no cores to spare.
    is_shared = False

    def __init__(self, memory_limit: float | str | None = None, time_limit: float | None = None) -> None:
        self._scheduler = get_scheduler()
        owner = getattr(self._scheduler, "__self__", None)
        self.client: Client | None = owner if isinstance(owner, Client) else None
        workers = []
        if self.client:
            workers = list(self.client.scheduler_info(n_workers=-1)["workers"].values())
            _check_versions(self.client)
        self._timeout = no_workers_timeout(has_workers=bool(workers), time_limit=time_limit)
        self.n_threads = sum(worker["nthreads"] for worker in workers) or usable_cores()

        memories = [worker["memory_limit"] or MEMORY_LIMIT for worker in workers]
        #: The bytes of data that are worth keeping on the workers, rather than reading again.
        self.cache_limit = _MEMORY_SHARE * sum(memories)
        #: The bytes that gathered rows may take on one machine, with the work on them.
        self.memory_limit = _MEMORY_SHARE * min([MEMORY_LIMIT, *memories])
        if memory_limit is not None:
            self.memory_limit = _parse_memory_limit(memory_limit)

    def shared_by(self, n_fits: int) -> "Cluster":
        """Return the share of each of so many fits that run at once."""
        share = copy.copy(self)
        share.cache_limit = self.cache_limit / n_fits
        share.is_shared = n_fits > 1
        return share

    def compute(self, *tasks: Any) -> tuple[Any, ...]:
        if self.client is None:
            return dask.compute(*tasks, scheduler=self._scheduler, optimize_graph=False)
        submit = functools.partial(self.client.get, sync=False)
        return self.gather(dask.compute(*tasks, scheduler=submit, optimize_graph=False))

    def gather(self, futures: Any) -> Any:
        """Return the futures' results, unless the scheduler is without workers for too long."""
        return gather(self.client, futures, self._timeout)

    def persist(self, *tasks: Any) -> tuple[Any, ...]:
        return dask.persist(*tasks, scheduler=self._scheduler, optimize_graph=False)


def _check_versions(client: Client) -> None:
    def installed_version() -> str | None:  # A local function is pickled whole, so a worker with no riskmin can run it.
        try:
            return importlib.import_module("riskmin").__version__
        except ImportError:
            return None

    for address, version in client.run(installed_version, on_error="ignore").items():
        if version != __version__:
            has = "has no riskmin" if version is None else f"has riskmin {version}"
            raise ValueError(f"The worker at {address} {has}. Install riskmin {__version__} on every worker.")


def _parse_memory_limit(limit: float | str) -> float:
    with contextlib.suppress(ValueError, TypeError, AttributeError, OverflowError):
        nbytes = parse_bytes(limit)
        if nbytes > 0:
            return nbytes
    raise ValueError(f'memory_limit must be a number of bytes above 0, or text such as "2GB", not {limit!r}.')


def broadcast(value: Any) -> Delayed:
    """Wrap an argument of many tasks. It travels once to each worker, and each task loads a copy of its own."""
    return delayed(cloudpickle.dumps(value))


def load_broadcast(payload: bytes) -> Any:
    return pickle.loads(payload)


def allow_large_graphs() -> contextlib.AbstractContextManager[Any]:
    """Silence Dask's advice to scatter large arguments. Scattered data is lost with its worker, and a graph is not."""
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"})


@contextlib.contextmanager
def task_context(*, is_muted: bool = True) -> Iterator[None]:
    """The setting of every task: one core, since Dask has a thread for each already, and no progress bar.

    A fit's tasks are also muted, since it is for the caller to give each warning once.
    """
    with (
        on_one_core(),
        reusing_memory(),
        single_threaded_blas,
        muted() if is_muted else contextlib.nullcontext(),
        reporting_to(None),
    ):
        yield
