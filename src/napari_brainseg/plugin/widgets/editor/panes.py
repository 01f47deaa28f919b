"""The other planes and contrasts, in a dock under the canvas.

They are drawn straight from the layers' arrays. A second napari canvas would need copies of the
layers, and so a second undo history.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import skimage
from numpy.typing import NDArray
from qtpy.QtCore import QEvent, QSize, Qt, Signal
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_brainseg.layers.viewing import axes_shown, ends_of
from napari_brainseg.plugin.editing.contrasts import contrast_title
from napari_brainseg.plugin.widgets.canvas import DockSizer, window_of
from napari_brainseg.plugin.widgets.controls import row
from napari_brainseg.plugin.widgets.editor.display import Display
from napari_brainseg.plugin.widgets.editor.marks import MARK, SliceFrame, fitted_frame, windowed
from napari_brainseg.plugin.widgets.editor.slice_view import MOUSE_EVENTS, SliceView
from napari_brainseg.plugin.widgets.editor.state import EditorState
from napari_brainseg.plugin.widgets.editor.tools import Tools

# A pane's axes down and across, and its contrast.
_PaneKey: TypeAlias = tuple[tuple[int, int], str | None]

_PLANES = (1, 2), (0, 2), (0, 1)
_HEIGHT_SHARE = 0.32  # Of the window's height.
_CORNERS = {
    Qt.Corner.BottomLeftCorner: Qt.DockWidgetArea.LeftDockWidgetArea,
    Qt.Corner.BottomRightCorner: Qt.DockWidgetArea.RightDockWidgetArea,
}
_LEAST = QSize(60, 60)


class Pane(SliceView):
    """One slice through the crosshair, of one contrast or else of the one on the canvas."""

    def __init__(
        self,
        state: EditorState,
        display: Display,
        tools: Tools,
        axes: tuple[int, int],
        role: str | None,
    ) -> None:
        super().__init__(state, display, tools)
        self.axes, self.role = axes, role
        self.setMouseTracking(True)
        self.setMinimumSize(_LEAST)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    @property
    def image(self) -> Any:
        return self.display.images.get(self.role) if self.role else self.display.image

    def frame(self) -> SliceFrame | None:
        """It shows the head, and zooms about the crosshair."""
        edit = self.state.edit
        if edit is None or max(self.axes) >= edit.layer.ndim:
            return None
        display, voxel = self.display, self.display.crosshair
        if self._held:
            return self._held._replace(voxel=voxel)
        return fitted_frame(self, edit.layer, self.axes, voxel, display.head, display.zoomed)

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), QColor("black"))
        if (frame := self.frame()) and (edit := self.state.edit):
            if (image := self.image) is not None:
                frame.draw(painter, windowed(frame.cut(image.data), image), smooth=True)
            if edit.layer.visible:
                frame.draw(painter, _coloured(frame.cut(edit.layer.data), edit.layer))
            self.draw_marks(
                painter, frame, contrast_title(self.role, image) if self.role and image else ""
            )
            if self.role:
                self.draw_reading(painter, frame)
            if edit.grid.oriented:
                letters = ends_of(edit.grid, frame.columns, rising=frame.screen.m11() > 0)
                painter.setPen(MARK)
                flags = Qt.AlignmentFlag
                for letter, side in zip(letters, (flags.AlignLeft, flags.AlignRight), strict=True):
                    painter.drawText(
                        self.rect().adjusted(6, 0, -6, 0), side | flags.AlignVCenter, letter
                    )
        painter.end()

    def event(self, event: Any) -> bool:
        if event.type() in MOUSE_EVENTS:
            if event.type() == QEvent.Type.MouseButtonPress:
                self.display.focus()
            self.handle(event, self)
            return True
        if event.type() == QEvent.Type.Wheel and (frame := self.frame()):
            self.turn_wheel(event, frame.axis)
            return True
        return super().event(event)


def _coloured(labels: NDArray[Any], layer: Any) -> NDArray[np.uint8]:
    drawn = labels != 0
    if layer.contour:
        drawn &= skimage.segmentation.find_boundaries(labels, mode="inner")
    values, index = np.unique(labels[drawn], return_inverse=True)
    colours = np.reshape([layer.get_color(value) for value in values], (-1, 4))
    picture = np.zeros((*labels.shape, 4), np.uint8)
    picture[drawn] = (255 * colours * (1, 1, 1, layer.opacity)).astype(np.uint8)[index]
    return picture


class PaneRow(QWidget):
    """A row of views in a dock under the canvas. `closed` says that the user closed the dock."""

    closed = Signal()

    def __init__(self, display: Display, title: str) -> None:
        super().__init__()
        self._display, self._title = display, title
        self._corners: dict[Qt.Corner, Qt.DockWidgetArea] = {}
        self._sized = False
        self._sizer = DockSizer(self, Qt.Orientation.Vertical, lambda x: x.height() * _HEIGHT_SHARE)
        self._row = row()
        self._row.setSpacing(2)
        self.setLayout(self._row)

    def replace(self, old: Iterable[QWidget], new: Iterable[QWidget]) -> None:
        for pane in old:
            self._row.removeWidget(pane)
            pane.hide()
            pane.deleteLater()
        for pane in new:
            self._row.addWidget(pane)

    def dock(self, *, shown: bool) -> None:
        display = self._display
        if display.canvas is None or (window := window_of(display.canvas)) is None:
            return
        # The docks at the sides keep their full height, and only the canvas gives way.
        for corner, area in _CORNERS.items():
            self._corners.setdefault(corner, window.corner(corner))
            window.setCorner(corner, area if shown else self._corners[corner])
        if shown and self.parentWidget() is None:
            display.viewer.window.add_dock_widget(
                self, name=self._title, area="bottom", add_vertical_stretch=False
            )
        dock: Any = self.parentWidget()
        if dock is not None:
            dock.setVisible(shown)
            if shown and not self._sized:
                self._sizer.fit()
                self._sized = True
            # The canvas takes its new size now, before anything is brought into view.
            window.layout().activate()  # type: ignore[union-attr]

    def event(self, event: Any) -> bool:
        # napari closes a dock by taking its widget away from its parent.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._sized = False
            self.closed.emit()
        return super().event(event)


class Panes(PaneRow):
    """The other planes or contrasts. It docks itself while it has any to show."""

    def __init__(self, state: EditorState, display: Display, tools: Tools) -> None:
        super().__init__(display, "Views")
        self._state, self._tools = state, tools
        self.panes: dict[_PaneKey, Pane] = {}
        state.changed.connect(self.arrange)
        self.closed.connect(self._on_closing)

    def _wanted(self) -> list[_PaneKey]:
        display, edit = self._display, self._state.edit
        if edit and display.side_by_side:
            axes = axes_shown(self._state.viewer, edit.layer) or _PLANES[0]
            return [(axes, role) for role in display.images if role != display.role]
        if display.three_planes:
            return [(axes, None) for axis, axes in enumerate(_PLANES) if axis != display.axis]
        return []

    def arrange(self) -> None:
        if (views := self._wanted()) == list(self.panes):
            return
        new = {view: Pane(self._state, self._display, self._tools, *view) for view in views}
        self.replace(self.panes.values(), new.values())
        self.panes = new
        self.dock(shown=bool(views))

    def _on_closing(self) -> None:
        self._display.planes = self._display.contrasts = False
        self._state.changed.emit()
