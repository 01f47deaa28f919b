"""Running a cohort's tasks on Dask, for a batch, a comparison or a follow-up."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from napari_brainseg import __version__
from napari_brainseg.cohort import workers as dask_workers
from napari_brainseg.cohort.lock import check_writable, locked
from napari_brainseg.cohort.progress import progress_bar
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import announce

T = TypeVar("T")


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
                self._joined = stack.enter_context(dask_workers.joined(self._scheduler))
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
