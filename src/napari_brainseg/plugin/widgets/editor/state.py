"""What all parts of the editor share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_brainseg.plugin.editing.edited_layer import EditedLayer
from napari_brainseg.plugin.widgets.canvas import in_view


class EditorState(QObject):
    """`changed` asks the controls and views to refresh. `edited` follows a change of voxels.

    Attributes
    ----------
    edit : EditedLayer, optional
        The labels that are being edited.
    message : str
        What last went wrong.
    panels : dict of int to QWidget
        The open panels, by `id`.
    """

    changed = Signal()
    edited = Signal()

    def __init__(self, parent: QObject, viewer: Any) -> None:
        super().__init__(parent)
        self.viewer = viewer
        self.edit: EditedLayer | None = None
        self.message = ""
        self.panels: dict[int, QWidget] = {}
        self._pauses = 0

    @property
    def on_screen(self) -> bool:
        """Whether the controls can be seen, which they cannot on a tab behind another."""
        return any(hasattr(each, "controls") and in_view(each) for each in self.panels.values())

    def say(self, message: str) -> None:
        self.message = message
        self.changed.emit()

    @property
    def following(self) -> bool:
        """Whether the editor opens the labels that are selected or shown."""
        return not self._pauses

    @contextmanager
    def not_following(self) -> Iterator[None]:
        """Ignore the labels that are added or shown meanwhile, as the caller will open its own."""
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
