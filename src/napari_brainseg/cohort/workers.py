"""Starting or joining a Dask cluster, and keeping it fed."""

import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import psutil
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, wait
from distributed.system import MEMORY_LIMIT

from napari_brainseg.core.errors import InputError

T = TypeVar("T")

LOOPBACK = "127.0.0.1"
_WORKER_BYTES = 2e9  # twice what four contrasts at 1 mm need
_BACKLOG = 64  # tasks beyond the running ones: the queue on which an adaptive cluster grows
_POLL_SECONDS = 1
_PATIENCE_SECONDS = 30

# The cores are shared out between cases, so no case gets a second thread.
_ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    ),
    "1",
)


def workers_that_fit() -> int:
    """One worker per core, as far as the free memory allows."""
    free = min(MEMORY_LIMIT, psutil.virtual_memory().available)
    return max(1, min(CPU_COUNT, int(free // _WORKER_BYTES)))


@dataclass
class Workers:
    """A cluster's client, and a check that raises if the cluster can never answer."""

    client: Client
    check: Callable[[], None] = lambda: None

    def run(
        self, task: Callable[[T], Any], items: Iterable[T], *, idle: Callable[[int], None]
    ) -> Iterator[tuple[T, BaseException | None]]:
        """Run `task` on each item, and yield each as it ends, with its exception if it had one.

        While nothing ends, `idle` is told the number of workers' threads about once a second.
        """
        killed = []
        for item, error in self._run(task, items, idle, alone=False):
            if isinstance(error, KilledWorker):
                killed.append(item)
            else:
                yield item, error
        # Dask also blames the tasks that only waited on a dying worker, and a case that ran out
        # of memory beside others may fit by itself.
        yield from self._run(task, killed, idle, alone=True)

    def _run(
        self,
        task: Callable[[T], Any],
        items: Iterable[T],
        idle: Callable[[int], None],
        *,
        alone: bool,
    ) -> Iterator[tuple[T, BaseException | None]]:
        waiting, running = iter(items), dict[Any, T]()
        while True:
            self.check()
            if self.client.status != "running":
                raise InputError(
                    "The connection to the scheduler was lost. "
                    "Run the same command again to do the cases that are missing."
                )
            threads = sum(self.client.nthreads().values())
            room = (1 if alone else 2 * threads + _BACKLOG) - len(running)
            for item in islice(waiting, max(room, 0)):
                # Wrapped, or Dask would take the item's fields apart in search of tasks.
                running[self.client.submit(_Call(task, item), pure=False)] = item
            if not running:
                return
            with suppress(TimeoutError):
                wait(list(running), timeout=_POLL_SECONDS, return_when="FIRST_COMPLETED")
            idle(threads)
            for future in [future for future in running if future.status in ("finished", "error")]:
                yield running.pop(future), future.exception()


@dataclass
class _Call:
    task: Callable[[Any], Any]
    item: Any
    __name__ = "case"

    def __call__(self) -> None:
        self.task(self.item)


@contextmanager
def joined(address: Any) -> Iterator[Workers]:
    """The workers of a scheduler's address or a cluster object, which is left running."""
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler` and give "
            "the address that it prints, or leave the scheduler out to work on this computer."
        ) from error
    with client:
        yield Workers(client)


@contextmanager
def local(count: int) -> Iterator[Workers]:
    """A new cluster of `count` single-threaded workers that listens on loopback only."""
    with (
        tempfile.TemporaryDirectory(prefix="brainseg-", ignore_cleanup_errors=True) as scratch,
        LocalCluster(
            n_workers=0,
            host=LOOPBACK,
            scheduler_port=0,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
        _worker_command(cluster.scheduler_address, count, Path(scratch)) as check,
    ):
        yield Workers(client, check)


@contextmanager
def _worker_command(address: str, count: int, scratch: Path) -> Iterator[Callable[[], None]]:
    """Run `dask worker`, which restarts any of its processes that dies.

    LocalCluster's own workers would import the user's script again, and so need it to have a
    ``__main__`` guard.
    """
    command = [sys.executable, "-P", "-m", "dask", "worker", address, f"--nworkers={count}"]
    command += [f"--host={LOOPBACK}", f"--dashboard-address={LOOPBACK}:0", "--no-dashboard"]
    # Dask cannot spill a running case's arrays, so a limit could only pause or kill a sound case.
    command += ["--nthreads=1", "--memory-limit=0", f"--local-directory={scratch}"]
    command += [f"--death-timeout={4 * _PATIENCE_SECONDS}"]
    log = scratch / "workers.log"

    def check() -> None:
        if process.poll() is not None:
            said = log.read_text(errors="replace")[-2000:]
            raise RuntimeError(f"The local workers have stopped. Their log ends:\n{said}")

    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | _ONE_THREAD,
        )
    try:
        yield check
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_PATIENCE_SECONDS)
        process.kill()
