"""Noticing when the user has finished changing a Labels layer."""

from collections.abc import Hashable
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from napari_brainseg.layers.copying import checksum

_SETTLE_MS = 60


class EditWatcher(QObject):
    """Says `edited` after each stroke, fill, undo or assignment that changed the voxels."""

    edited = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.layer: Any = None
        self._seen: Hashable = None
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._timer.timeout.connect(self._compare)

    def watch(self, layer: Any) -> None:
        """Start afresh on a layer, or on none."""
        for emitter in self._emitters():
            emitter.disconnect(self._on_event)
        self._timer.stop()
        self.layer, self._seen = layer, None if layer is None else checksum(layer.data)
        for emitter in self._emitters():
            emitter.connect(self._on_event)

    def _emitters(self) -> list[Any]:
        # An undo announces itself only as a redraw, as does every move to another slice.
        events = getattr(self.layer, "events", None)
        return [getattr(events, name) for name in ("paint", "set_data") if hasattr(events, name)]

    def _on_event(self, event: Any) -> None:
        self._timer.start()

    def _compare(self) -> None:
        if (now := checksum(self.layer.data)) != self._seen:
            self._seen = now
            self.edited.emit()
