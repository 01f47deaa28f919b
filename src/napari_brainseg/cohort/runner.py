"""Running a cohort's tasks on Dask, for a batch, a comparison or a follow-up."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from napari_brainseg import __version__
from napari_brainseg.cohort import workers as dask_workers
from napari_brainseg.cohort.progress import progress_bar
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import announce

T = TypeVar("T")


class CohortRunner:
    """Where tasks run. The arguments are those of `batch`."""

    def __init__(self, workers: Any = None, scheduler: Any = None, progress: bool = True) -> None:
        self.local_count = dask_workers.local_count(workers, scheduler)
        self.scheduler, self._progress = scheduler, progress
        self._joined: dask_workers.Workers | None = None

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Join any scheduler. Enter this first, so that a wrong address changes no file."""
        remote = self.scheduler is not None
        with dask_workers.joined(self.scheduler) if remote else nullcontext() as self._joined:
            yield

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
            nullcontext(self._joined) if self._joined else cluster as pool,
            progress_bar(total, count, shown=self._progress) as bar,
        ):

            def watch(threads: int) -> None:
                announce(f"{finished} of {total} done" if threads else "Waiting for workers")
                bar.show_workers(threads)

            checked_work = partial(_on_worker, work, __version__, folder)
            tasks = (waiting.popleft() for _ in range(count))
            for task, error in pool.run(checked_work, tasks, watch=watch):
                on_end(task, error)
                finished += 1
                bar.advance(failed=error is not None)


def _on_worker(work: Callable[[T], None], version: str, folder: Path, task: T) -> None:
    if version != __version__:
        raise InputError(
            f"A worker has napari-brainseg {__version__}, not {version}. "
            "Install the same version everywhere."
        )
    if not folder.is_dir():
        raise InputError(f"A worker cannot see {folder}. Use a file system that they all share.")
    work(task)
