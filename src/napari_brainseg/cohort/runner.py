"""Running a cohort's tasks on Dask, for a batch, a comparison or a follow-up."""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from rich import progress
from rich.console import Console

from napari_brainseg import __version__
from napari_brainseg.cohort import workers as dask_workers
from napari_brainseg.cohort.manifest import check_writable, locked
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import announce

T = TypeVar("T")
_RATE_SECONDS = 1800  # Rich's own 30 s may hold no finished case at all.
_REDRAW_SECONDS = 0.5


class CohortRunner:
    """Where tasks run. The arguments are those of `batch`."""

    def __init__(self, workers: Any = None, scheduler: Any = None, progress: bool = True) -> None:
        self.local_count = dask_workers.local_count(workers, scheduler)
        self._scheduler, self._progress = scheduler, progress
        self._joined: dask_workers.Workers | None = None

    @contextmanager
    def working_in(self, output: Path | None) -> Iterator[Path]:
        """Create and lock the folder for the workers' results, or with None a temporary one.

        Any scheduler is joined first, so that a wrong address changes no file.
        """
        if output is None and self._scheduler is not None:
            raise InputError(
                "A scheduler's workers need a folder that they share. "
                "Give an output or, for a comparison, a report."
            )
        with ExitStack() as stack:
            if self._scheduler is not None and self._joined is None:
                self._joined = stack.enter_context(dask_workers.connected(self._scheduler))
                stack.callback(setattr, self, "_joined", None)
            folder = output or Path(stack.enter_context(TemporaryDirectory(prefix="brainseg-")))
            check_writable(folder)
            folder.mkdir(parents=True, exist_ok=True)
            with locked(folder):
                yield folder

    def run(
        self,
        work: Callable[[T], None],
        waiting: deque[T],
        folder: Path,
        on_end: Callable[[T, BaseException | None], None],
        *,
        finished: int = 0,
    ) -> None:
        """Call `work` on a worker for each task, and `on_end` here with any exception it raised.

        `waiting` is emptied as the tasks are sent, to free their memory. The workers write their
        results into `folder`. `finished` counts the tasks of earlier calls, for the progress bar.
        """
        if not (count := len(waiting)):
            return
        total = finished + count
        cluster = dask_workers.local(min(self.local_count, count))
        with (
            _deferring_interrupts() as raise_if_interrupted,
            nullcontext(self._joined) if self._joined else cluster as pool,
            progress_bar(total, count, shown=self._progress) as bar,
        ):

            def watch(threads: int) -> None:
                raise_if_interrupted()
                announce(f"{finished} of {total} done" if threads else "Waiting for workers")
                bar.show_workers(threads)

            checked_work = partial(_on_worker, work, __version__, folder)
            tasks = (waiting.popleft() for _ in range(count))
            for task, error in pool.run(checked_work, tasks, watch=watch):
                on_end(task, error)
                finished += 1
                bar.advance(failed=error is not None)


@contextmanager
def _deferring_interrupts() -> Iterator[Callable[[], None]]:
    """Hold Ctrl-C until the given check is called. A second Ctrl-C acts at once.

    Raised inside Dask, it can be lost in a garbage collector's callback or become another error.
    """
    held = []
    numbers = [
        number
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) is signal.default_int_handler
        and threading.current_thread() is threading.main_thread()
    ]

    def hold(number: int, _: object) -> None:
        held.append(number)
        signal.signal(number, signal.default_int_handler)

    def check() -> None:
        if held:
            raise KeyboardInterrupt

    try:
        for number in numbers:
            signal.signal(number, hold)
        yield check
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)
    check()


def _on_worker(work: Callable[[T], None], version: str, folder: Path, task: T) -> None:
    if version != __version__:
        raise InputError(
            f"A worker has napari-brainseg {__version__}, not {version}. "
            "Install the same version everywhere."
        )
    if not folder.is_dir():
        raise InputError(f"A worker cannot see {folder}. Use a file system that they all share.")
    work(task)


class Bar:
    """Cases done, cases failed, workers and time remaining."""

    def __init__(
        self, display: progress.Progress, total: int, waiting: int, *, in_notebook: bool = False
    ) -> None:
        self._display, self._failed = display, 0
        self._task = display.add_task("", total=total, completed=total - waiting, failed="")
        self._cell, self._drawn = None, 0.0
        if in_notebook:
            from IPython.display import display as show

            self._cell = show(display.make_tasks_table(display.tasks), display_id=True)

    def redraw(self, *, least_seconds: float = 0) -> None:
        """Replace the bar in a notebook's cell. In a terminal, Rich does that by itself."""
        if self._cell is not None and time.monotonic() - self._drawn >= least_seconds:
            self._cell.update(self._display.make_tasks_table(self._display.tasks))
            self._drawn = time.monotonic()

    def show_workers(self, count: int) -> None:
        said = {0: "Waiting for workers", 1: "1 worker"}.get(count, f"{count} workers")
        self._display.update(self._task, description=said)
        self.redraw(least_seconds=_REDRAW_SECONDS)

    def advance(self, *, failed: bool) -> None:
        self._failed += failed
        said = f"{self._failed} failed" if self._failed else ""
        self._display.update(self._task, advance=1, failed=said)
        self.redraw(least_seconds=_REDRAW_SECONDS)


@contextmanager
def progress_bar(total: int, waiting: int, *, shown: bool) -> Iterator[Bar]:
    """A bar on standard error for `total` cases, of which `waiting` are still to do."""
    console = Console(stderr=True)
    with progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        "elapsed,",
        progress.TimeRemainingColumn(),
        "remaining",
        "[red]{task.fields[failed]}",
        console=console,
        speed_estimate_period=_RATE_SECONDS,
        refresh_per_second=1 / _REDRAW_SECONDS,
        # In a notebook, Rich's own live display needs ipywidgets.
        disable=not shown or console.is_jupyter,
    ) as display:
        bar = Bar(display, total, waiting, in_notebook=shown and console.is_jupyter)
        yield bar
        bar.redraw()
