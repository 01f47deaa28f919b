"""Starting or joining a Dask cluster, and submitting tasks to it."""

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

from napari_brainseg.core.errors import InputError, cause_of
from napari_brainseg.core.options import Option

T = TypeVar("T")

LOOPBACK = "127.0.0.1"
_COMMAND = "napari_brainseg.cohort.worker_command"
_WORKER_BYTES = 2e9  # twice what four contrasts at 1 mm need
_BACKLOG = 64  # tasks beyond the running ones: the queue on which an adaptive cluster grows
_POLL_SECONDS = 1
_MOST_STARTS = 5
_WORKERS = Option("The number of local workers.", least=1, most=1024, name="workers", kind=int)
_PATIENCE_SECONDS = 30
_LOST = "The scheduler stopped or restarted. Run the same command again to do what is missing."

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
# By default Dask makes the C library hand every freed array back to the system, which nearly
# doubles a case's time.
_TUNING = {
    "DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON": repr({"MALLOC_TRIM_THRESHOLD_": None}),
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
}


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
        raise InputError("Workers are for a local cluster. Give either workers or a scheduler.")
    return workers_that_fit() if workers is None else _WORKERS.check(workers)


def cause_of_failure(error: BaseException) -> str:
    """Why a task that `Workers.run` gave back failed."""
    if isinstance(error, KilledWorker):
        return "Every worker that ran this case died, perhaps for lack of memory."
    return cause_of(error)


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
        _scheduler(security) as cluster,
        Client(cluster, security=security, set_as_default=False) as client,
        _worker_command(cluster.scheduler_address, security, count, Path(scratch)) as check,
    ):
        yield Workers(client, check)


def _scheduler(security: Security) -> LocalCluster:
    # Dask opens an HTTP port even with no dashboard, and TLS does not guard it.
    with dask.config.set({"distributed.scheduler.http.routes": []}):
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


@contextmanager
def _worker_command(
    address: str, security: Security, count: int, scratch: Path
) -> Iterator[Callable[[], None]]:
    """Run `dask worker`, which restarts any of its processes that dies.

    LocalCluster's own workers would import the user's script again, and so need it to have a
    ``__main__`` guard.
    """
    command = [sys.executable, "-P", "-m", _COMMAND, str(os.getpid()), str(scratch), address]
    command += [f"--nworkers={count}", f"--worker-class={_COMMAND}.Worker"]
    command += [f"--host={LOOPBACK}", f"--dashboard-address={LOOPBACK}:0", "--no-dashboard"]
    # Dask cannot spill a running case's arrays, so a limit could only pause or kill a sound case.
    command += ["--nthreads=1", "--memory-limit=0", f"--local-directory={scratch}"]
    command += [f"--death-timeout={4 * _PATIENCE_SECONDS}"]
    log = scratch / "workers.log"
    environment = _TUNING | os.environ | _ONE_THREAD | _keys_for_workers(security)
    starts: list[subprocess.Popen[bytes]] = []

    def keep_running() -> None:
        """The command itself ends if a worker dies while it is still starting."""
        if starts and starts[-1].poll() is None:
            return
        if len(starts) == _MOST_STARTS:
            said = log.read_text(errors="replace")[-2000:]
            raise RuntimeError(f"The local workers keep stopping. Their log ends:\n{said}")
        with log.open("wb") as output:
            streams: dict[str, Any] = {
                "stdin": subprocess.DEVNULL,
                "stdout": output,
                "stderr": output,
            }
            starts.append(subprocess.Popen(command, env=environment, **streams))

    keep_running()
    try:
        yield keep_running
    finally:
        starts[-1].terminate()
        with suppress(subprocess.TimeoutExpired):
            starts[-1].wait(_PATIENCE_SECONDS)
        starts[-1].kill()
