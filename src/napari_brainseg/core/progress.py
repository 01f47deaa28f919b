"""Progress reports from long work, which are also where it can be cancelled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def announce(stage: str) -> None:
    """Say what is being done now. Long loops repeat it, so that they can be cancelled."""
    if listener := _listener.get():
        listener(stage)


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    """Pass this thread's announcements to `listener`, which may raise to stop the work."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def within(whole: str) -> Iterator[None]:
    """Announce a block's stages as parts of `whole`, such as "Case 2 of 5"."""
    outer = _listener.get()
    announce(whole)
    with listening(lambda stage: outer(f"{whole}: {stage}") if outer else None):
        yield
