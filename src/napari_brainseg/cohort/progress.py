"""The progress bar."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

_RATE_SECONDS = 1800  # Rich's own 30 s may hold no finished case at all.


class Bar:
    """Cases done, cases failed, workers and time remaining."""

    def __init__(self, display: progress.Progress, total: int, waiting: int) -> None:
        self._display, self._failed = display, 0
        self._task = display.add_task("", total=total, completed=total - waiting, failed="")

    def show_workers(self, count: int) -> None:
        said = {0: "Waiting for workers", 1: "1 worker"}.get(count, f"{count} workers")
        self._display.update(self._task, description=said)

    def advance(self, *, failed: bool) -> None:
        self._failed += failed
        said = f"{self._failed} failed" if self._failed else ""
        self._display.update(self._task, advance=1, failed=said)


@contextmanager
def progress_bar(total: int, waiting: int, *, shown: bool) -> Iterator[Bar]:
    """A bar on standard error for `total` cases, of which `waiting` are still to do."""
    with progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        "elapsed,",
        progress.TimeRemainingColumn(),
        "remaining",
        "[red]{task.fields[failed]}",
        console=Console(stderr=True),
        speed_estimate_period=_RATE_SECONDS,
        refresh_per_second=2,
        disable=not shown,
    ) as display:
        yield Bar(display, total, waiting)
