"""Connections to napari's events, which must not outlive the widget that they call."""

from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakMethod

from qtpy.QtCore import QObject

_waiting: set[Callable[..., None]] = set()


def when_destroyed(owner: QObject, call: Callable[[], object]) -> None:
    """Call something when Qt deletes `owner`. Whatever it holds lives until then.

    The slot is kept alive here, since one that is collected along with its owner crashes Qt.
    """

    def once(*_: object) -> None:
        _waiting.discard(once)
        call()

    _waiting.add(once)
    owner.destroyed.connect(once)


class Links:
    """Connects methods to emitters, until `clear` is called or Qt deletes the `owner`."""

    def __init__(self, owner: QObject) -> None:
        self._pairs: list[tuple[Any, WeakMethod[Any]]] = []
        when_destroyed(owner, self.clear)

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def add(self, emitters: Iterable[Any], method: Callable[..., Any]) -> None:
        for emitter in emitters:
            emitter.connect(method)
            self._pairs.append((emitter, WeakMethod(method)))

    def clear(self) -> None:
        while self._pairs:
            emitter, weak = self._pairs.pop()
            if method := weak():
                emitter.disconnect(method)
