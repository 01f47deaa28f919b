"""Noticing when the user has finished changing a Labels layer."""

from collections.abc import Hashable
from typing import Any

from napari.layers import Labels
from qtpy.QtCore import QObject, Signal

from napari_brainseg.layers.copying import checksum
from napari_brainseg.plugin.widgets.controls import delay
from napari_brainseg.plugin.widgets.links import Links

SETTLE_MS = 60


def voxel_events(layer: Any) -> list[Any]:
    """The events after which a Labels layer's voxels may have changed."""
    # An undo announces itself only as a redraw, as does every move to another slice.
    return [layer.events.paint, layer.events.data, layer.events.set_data]


class LabelWatcher(QObject):
    """Says `edited` after each stroke, fill, undo or assignment that changed the voxels."""

    edited = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._checksums: dict[Any, Hashable] = {}
        self._links = Links(self)
        self._timer = delay(self, SETTLE_MS, self._compare)

    def watch(self, *layers: Any) -> None:
        """Start afresh on the Labels among these layers."""
        self._links.clear()
        self._timer.stop()
        self._checksums = {x: checksum(x.data) for x in layers if isinstance(x, Labels)}
        for layer in self._checksums:
            self._links.add(voxel_events(layer), self._on_event)

    def _on_event(self, event: Any) -> None:
        self._timer.start()

    def _compare(self) -> None:
        if (now := {x: checksum(x.data) for x in self._checksums}) != self._checksums:
            self._checksums = now
            self.edited.emit()
