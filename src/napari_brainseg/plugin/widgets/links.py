"""Connections to napari's events, which must not outlive the widget that they call."""

from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakMethod

from qtpy.QtCore import QObject


class Links:
    """Connects methods to emitters, until `clear` is called or Qt deletes the `owner`."""

    def __init__(self, owner: QObject) -> None:
        self._pairs: list[tuple[Any, WeakMethod[Any]]] = []
        owner.destroyed.connect(lambda: self.clear())

    def add(self, emitters: Iterable[Any], method: Callable[..., Any]) -> None:
        for emitter in emitters:
            emitter.connect(method)
            self._pairs.append((emitter, WeakMethod(method)))

    def clear(self) -> None:
        while self._pairs:
            emitter, weak = self._pairs.pop()
            if method := weak():
                emitter.disconnect(method)
