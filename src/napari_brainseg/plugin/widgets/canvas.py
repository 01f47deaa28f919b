"""A viewer's window and canvas as Qt widgets, and precautions when layers come and go."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QEvent, QObject, QPoint, Qt
from qtpy.QtWidgets import QMainWindow, QOpenGLWidget, QWidget

from napari_brainseg.plugin.widgets.controls import delay


def window_of(widget: QWidget) -> QMainWindow | None:
    """The main window that a widget is docked in, even while its dock floats."""
    while parent := widget.parentWidget():
        widget = parent
    return widget if isinstance(widget, QMainWindow) else None


def canvas_of(widget: QWidget) -> Any:
    """The canvas in the middle of that window, or None."""
    centre = window.centralWidget() if (window := window_of(widget)) else None
    return centre.findChild(QOpenGLWidget) if centre else None


def in_view(widget: QWidget) -> bool:
    """Whether a widget is in front in its window, or would be if that were shown."""
    window: Any = widget.window()
    if not window.isVisible():
        return widget.isVisibleTo(window) or widget is window
    # Qt does not hide a dock whose tab is behind another, but moves it out of the window.
    return widget.isVisible() and window.rect().contains(widget.mapTo(window, QPoint(1, 1)))


def select_canvas(widget: QWidget) -> None:
    """Make the OpenGL context of the canvas in `widget`'s viewer the current one.

    napari frees a removed layer's buffers in whichever context is current. If that is the one in
    which Qt composes the window, a later draw can crash the process.
    """
    if canvas := canvas_of(widget):
        canvas.makeCurrent()


def postpone_drawing(widget: QWidget) -> None:
    """Give the window a turn between adding a layer and drawing it, since both are slow."""
    if canvas := canvas_of(widget):
        canvas.setUpdatesEnabled(False)
        timer = delay(canvas, 1, partial(canvas.setUpdatesEnabled, True))
        timer.timeout.connect(timer.deleteLater)
        timer.start()


class DockSizer(QObject):
    """Gives a widget's dock the length that suits its window, and again when that is resized."""

    def __init__(
        self, widget: QWidget, way: Qt.Orientation, length_in: Callable[[QMainWindow], float]
    ) -> None:
        super().__init__(widget)
        self._way, self._length_in = way, length_in
        self._soon = delay(self, 0, self.fit)

    def fit(self) -> None:
        widget: Any = self.parent()
        if window := window_of(widget):
            window.installEventFilter(self)
            window.resizeDocks([widget.parentWidget()], [round(self._length_in(window))], self._way)

    def eventFilter(self, window: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._soon.start()
        return False
