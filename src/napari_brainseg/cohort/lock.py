"""One writer at a time for an output folder."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from napari_brainseg.cohort.cases import LOCK
from napari_brainseg.core.errors import InputError


class Busy(InputError):
    """Another batch or review is writing to the folder."""


@contextmanager
def locked(output: Path, *, timeout: float = 0) -> Iterator[None]:
    """Lock the folder within `timeout` seconds, or raise `Busy`. A killed process frees it."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(output / LOCK, timeout=timeout))
        except Timeout:
            raise Busy(
                f"Another batch or review is writing to {output}. "
                "Wait for it to end, or choose another folder."
            ) from None
        except OSError as error:
            raise InputError(
                f"{output / LOCK} could not be locked: {error.strerror}. Check its permissions."
            ) from error
        yield


def check_writable(output: Path) -> None:
    """Refuse a place where no folder can be written."""
    nearest = next(each for each in (output, *output.parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that may be written. Choose another output.")
