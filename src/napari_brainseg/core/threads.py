"""Using several cores, with results that are the same on any number of them."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import numpy  # noqa: F401  # The controller sees only the libraries that are loaded.
from threadpoolctl import ThreadpoolController

_MOST_THREADS = 4  # one for each contrast
T = TypeVar("T")
R = TypeVar("R")

_controller = cache(ThreadpoolController)
_lock, _limit = threading.Lock(), ExitStack()
_users: list[None] = []
# How many pieces of work, the current one included, already share the cores.
_sharers = ContextVar("sharers", default=1)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Run a block, or a decorated function, with one BLAS thread.

    A matrix product rounds differently when it is shared between threads, and registration
    magnifies that into other labels. The limit is the whole process's, so it is lifted only when
    the last of several threads leaves.
    """
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _limit.close()


def usable_threads() -> int:
    """How many threads the caller may keep busy, its own included."""
    # A batch's workers, Dask's nannies and job schedulers ask for fewer in this way.
    asked = os.environ.get("OMP_NUM_THREADS", "")
    cores = 1 if asked == "1" else _usable_cores()
    if asked.isdecimal() and int(asked):
        cores = min(cores, int(asked))
    return min(max(cores // _sharers.get(), 1), _MOST_THREADS)


@cache
def _usable_cores() -> int:
    """Those that the process's affinity and its cgroup's quota allow, as for a batch's workers."""
    from joblib import cpu_count  # Dask's takes twice as long to import.

    return int(cpu_count())


def _spare_threads() -> int:
    return usable_threads() - 1


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Do a few independent pieces of array work at once. NumPy releases the interpreter's lock.

    The first is done on the caller's thread, which alone reports progress and can be cancelled.
    """
    items = list(items)
    if len(items) < 2 or not _spare_threads():
        return [work(each) for each in items]
    sharers = _sharers.get() * min(len(items), _spare_threads() + 1)

    def run(at: int) -> R:
        token = _sharers.set(sharers)
        try:
            return work(items[at])
        finally:
            _sharers.reset(token)

    with ThreadPoolExecutor(_spare_threads()) as pool:
        futures = {at: pool.submit(run, at) for at in range(1, len(items))}
        try:
            done = {0: run(0)}
            # The caller takes over, from the end, what the pool has not begun.
            done |= {at: run(at) for at in reversed(futures) if futures[at].cancel()}
            return [done[at] if at in done else futures[at].result() for at in range(len(items))]
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def meanwhile(work: Callable[[], R]) -> Iterator[Callable[[], R]]:
    """Begin `work` on a spare core, if there is one. The block gets a function for its value."""
    if not _spare_threads():
        yield work
        return
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(work).result
