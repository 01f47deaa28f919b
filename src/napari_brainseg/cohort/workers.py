"""Starting or joining a Dask cluster, and submitting tasks to it.

A local cluster listens on 127.0.0.1 only, admits only connections with a TLS key made for the run,
and ends with its driver. A case that keeps killing its workers gets a last try alone.
"""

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
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import dask.config
import psutil
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, LocalCluster, Security
from distributed.system import MEMORY_LIMIT
from distributed.utils import silence_logging_cmgr

from napari_brainseg.cohort import worker_command
from napari_brainseg.cohort.worker_command import LOOPBACK
from napari_brainseg.core.errors import InputError, cause_of
from napari_brainseg.core.options import Option

T = TypeVar("T")

_WORKER_BYTES = 2e9  # twice what four contrasts at 1 mm need
_BACKLOG = 64  # tasks beyond the running ones: the queue on which an adaptive cluster grows
_POLL_SECONDS = 1
_MOST_STARTS = 5  # failed starts in a row before giving up
_WORKERS = Option("The number of local workers.", least=1, most=1024, name="workers", kind=int)
_STOP_SECONDS = 30
_LOST = "The scheduler stopped or restarted. Run the same command again to do what is missing."

# The cores are shared out between cases, so no case gets a second thread.
_ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
    ),
    "1",
)
# These keep the C library from handing each freed array back to the system, and Dask from
# interrupting a case many times a second to watch it.
_TUNING = {
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
}
# By default Dask keeps the last thousand batches of messages on each connection, with their tasks.
_SHORT_LOGS = {"distributed.admin.low-level-log-length": 10}


def workers_that_fit() -> int:
    """One worker per core, as far as the free memory allows."""
    free = min(MEMORY_LIMIT, psutil.virtual_memory().available)
    return max(1, min(CPU_COUNT, int(free // _WORKER_BYTES)))


@dataclass
class Workers:
    """A cluster's client, and a check that revives its workers, or raises if it cannot."""

    client: Client
    check: Callable[[], None] = lambda: None

    def run(
        self, task: Callable[[T], Any], items: Iterable[T], *, watch: Callable[[int], None]
    ) -> Iterator[tuple[T, BaseException | None]]:
        """Run `task` on each item, and yield each as it ends, with its exception if it had one.

        `watch` is told the number of the workers' threads at least once a second.
        """
        killed = []
        for item, error in self._run(task, items, watch, alone=False):
            if isinstance(error, KilledWorker):
                killed.append(item)
            else:
                yield item, error
        # Dask also fails the tasks that only waited on a dying worker, and a case that ran out
        # of memory beside others may fit by itself.
        yield from self._run(task, killed, watch, alone=True)

    def _run(
        self,
        task: Callable[[T], Any],
        items: Iterable[T],
        watch: Callable[[int], None],
        *,
        alone: bool,
    ) -> Iterator[tuple[T, BaseException | None]]:
        waiting, running, ended = iter(items), dict[Future, T](), SimpleQueue[Future]()
        while True:
            watch(threads := self._threads())
            room = (1 if alone else 2 * threads + _BACKLOG) - len(running)
            for item in islice(waiting, max(room, 0)):
                # Wrapped, or Dask would take the item's fields apart in search of tasks.
                future = self.client.submit(_Call(task, item), pure=False)
                future.add_done_callback(ended.put)
                running[future] = item
            if not running:
                return
            try:
                future = ended.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            if future.cancelled():
                raise InputError(_LOST)
            yield running.pop(future), future.exception() if future.status == "error" else None
            future.release()

    def _threads(self) -> int:
        self.check()
        with suppress(OSError):
            if self.client.status == "running":
                return sum(self.client.nthreads().values())
        raise InputError(_LOST)


@dataclass
class _Call:
    task: Callable[[Any], Any]
    item: Any
    __name__ = "case"

    def __call__(self) -> None:
        self.task(self.item)


def local_count(workers: Any, scheduler: Any) -> int:
    """The size of the local cluster, from a user's `workers` and `scheduler`."""
    if workers is not None and scheduler is not None:
        raise InputError("A scheduler has its own workers. Give either workers or a scheduler.")
    return workers_that_fit() if workers is None else _WORKERS.check(workers)


def cause_of_failure(error: BaseException) -> str:
    """Why a task that `Workers.run` gave back failed."""
    if isinstance(error, KilledWorker):
        return "Every worker that ran this case died, perhaps for lack of memory."
    return cause_of(error)


@contextmanager
def connected(address: Any) -> Iterator[Workers]:
    """The workers of a scheduler's address or a cluster object, which is left running."""
    try:
        with dask.config.set(_SHORT_LOGS):
            client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler` and give "
            "the address that it prints, or leave the scheduler out to work on this computer."
        ) from error
    # A client that loses its scheduler logs tracebacks, where one message says it all.
    with silence_logging_cmgr(logging.CRITICAL), client:
        yield Workers(client)


@contextmanager
def local(count: int) -> Iterator[Workers]:
    """A new cluster of `count` single-threaded workers, to which only this run can connect.

    Other accounts can reach a port on loopback, so each connection must show this run's own key.
    """
    security = Security.temporary()
    with (
        tempfile.TemporaryDirectory(prefix="brainseg-", ignore_cleanup_errors=True) as scratch,
        dask.config.set(_SHORT_LOGS),
        _scheduler(security) as cluster,
        Client(cluster, security=security, set_as_default=False) as client,
        _processes(cluster.scheduler_address, security, count, Path(scratch)) as check,
    ):
        yield Workers(client, check)


def _scheduler(security: Security) -> LocalCluster:
    # Dask opens an HTTP port even with no dashboard, and TLS does not guard it.
    no_pages: dict[str, Any] = {"distributed.scheduler.http.routes": []}
    with dask.config.set(no_pages | {"distributed.admin.tick.interval": "500ms"}):
        cluster = LocalCluster(
            n_workers=0,
            host=LOOPBACK,
            protocol="tls",
            security=security,
            scheduler_port=0,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
    cluster.scheduler.loop.add_callback(cluster.scheduler.http_server.stop)
    return cluster


def _keys_for_workers(security: Security) -> dict[str, str]:
    """As environment variables, which other accounts cannot read as they can a command line."""
    keys = security.get_tls_config_for_role("worker")
    return {
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": keys["ca_file"],
        "DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT": keys["cert"],
        "DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY": keys["key"],
    }


class _Process:
    """One worker, which is started again whenever it has died."""

    def __init__(self, command: list[str], environment: dict[str, str], files: Path) -> None:
        self._log, self._admitted = files.with_suffix(".log"), files.with_suffix(".admitted")
        self._command, self._environment = [*command, str(self._admitted)], environment
        self._failed_starts = 0
        self.running = self._start()

    def _start(self) -> subprocess.Popen[bytes]:
        self._admitted.unlink(missing_ok=True)
        with self._log.open("wb") as log:
            return subprocess.Popen(
                self._command,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def revive(self) -> None:
        if self.running.poll() is None:
            return
        self._failed_starts = 0 if self._admitted.exists() else self._failed_starts + 1
        if self._failed_starts >= _MOST_STARTS:
            said = self._log.read_text(errors="replace")[-2000:]
            raise RuntimeError(f"The local workers keep stopping. Their log ends:\n{said}")
        self.running = self._start()


@contextmanager
def _processes(
    address: str, security: Security, count: int, scratch: Path
) -> Iterator[Callable[[], None]]:
    """Run the workers, and give a check that replaces those that have died.

    LocalCluster's own workers would import the user's script again, and so need it to have a
    ``__main__`` guard. `dask worker` starts its workers only once it has loaded Dask itself.
    """
    command = [sys.executable, "-P", "-m", worker_command.__name__]
    command += [str(os.getpid()), address, str(scratch)]
    environment = _TUNING | os.environ | _ONE_THREAD | _keys_for_workers(security)
    processes: list[_Process] = []

    def check() -> None:
        for each in processes:
            each.revive()

    try:
        processes.extend(_Process(command, environment, scratch / str(n)) for n in range(count))
        yield check
    finally:
        for each in processes:
            each.running.terminate()
        for each in processes:
            with suppress(subprocess.TimeoutExpired):
                each.running.wait(_STOP_SECONDS)
            each.running.kill()
