"""Work on another thread, which reports its stage and can be cancelled."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import listening


class _Cancelled(BaseException):
    """Not an Exception, so that no handler on the way swallows it."""


class CancellableTask:
    """One call of `work`. It calls nothing back, so it may outlive the widget that started it.

    Attributes
    ----------
    stage : str
        What the work last announced.
    future : concurrent.futures.Future
    """

    def __init__(self, work: Callable[[], Any], executor: Executor) -> None:
        self.stage = ""
        self._cancelled = False
        self.future = executor.submit(self._run, work)

    def cancel(self) -> None:
        """Stop the work at its next announcement."""
        self._cancelled = True

    def _run(self, work: Callable[[], Any]) -> Any:
        self._set_stage("")
        with listening(self._set_stage):
            return work()

    def _set_stage(self, stage: str) -> None:
        if self._cancelled:
            raise _Cancelled
        self.stage = stage


def explain(error: Exception) -> str:
    """What to tell the user. A fault that is not in the input is also logged in full."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Close other layers, or resample the scan first."
    logging.getLogger("napari_brainseg").error("A run failed", exc_info=error)
    return f"This failed unexpectedly, with {type(error).__name__}: {error}"
