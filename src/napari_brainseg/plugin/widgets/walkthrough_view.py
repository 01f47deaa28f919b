"""One or two walkthroughs side by side, laid over the canvas."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QEvent, QRect, QSize, Qt, QTimer, Signal
from qtpy.QtGui import QColor, QImage, QPainter
from qtpy.QtWidgets import QFrame, QGridLayout, QSizePolicy, QWidget

from napari_brainseg.layers.viewing import Slider
from napari_brainseg.plugin.walkthrough import Walkthrough
from napari_brainseg.plugin.widgets.controls import RED, Dropdown, Text, button, delay, row
from napari_brainseg.plugin.widgets.plots import PlotView
from napari_brainseg.plugin.widgets.runner import Background

_SETTLE_MS = 80
_LEAST = QSize(120, 120)
_CAPTION_LINES = 4
_PLOT_HEIGHT = 220
_NOTCH = 120


class StepPicture(QWidget):
    """RGB pixels, as large as fits, on black."""

    resized = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.image = QImage()
        self.setMinimumSize(_LEAST)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_pixels(self, pixels: NDArray[np.uint8]) -> None:
        (height, width, _), stored = pixels.shape, pixels.tobytes()
        self.image = QImage(stored, width, height, 3 * width, QImage.Format.Format_RGB888).copy()
        self.update()

    def resizeEvent(self, event: Any) -> None:
        self.resized.emit()

    def paintEvent(self, event: Any) -> None:
        painter, place = QPainter(self), QRect()
        painter.fillRect(self.rect(), QColor("black"))
        place.setSize(self.image.size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio))
        place.moveCenter(self.rect().center())
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(place, self.image)
        painter.end()


class StepColumn(QWidget):
    """The buttons that step through one walkthrough. The board lays out all its `parts`."""

    stepped = Signal(str)

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self.shown: Walkthrough | None = None
        self.title = Text("font-weight: bold;")
        self.picture = StepPicture()
        self.back = button("◀", "The stage before.", partial(self._step, -1))
        self.stage = Dropdown(tip="The stage in view.")
        self.forward = button("▶", "The next stage.", partial(self._step, 1))
        self.keep = button("Add as layer", "Put this stage's image in the viewer.", lambda: None)
        self.caption = Text()
        self.caption.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.error = Text(accent=RED)
        self.plots = PlotView(viewer, _PLOT_HEIGHT)
        self.parts = self.title, self.picture, self, self.caption, self.error, self.plots
        self.setLayout(row(self.back, self.stage, self.forward, self.keep))
        for arrow in (self.back, self.forward):
            arrow.setFixedWidth(32)
        # The picture keeps its size from one stage to the next.
        self.caption.setMinimumHeight(_CAPTION_LINES * self.fontMetrics().lineSpacing())

        self._background = Background(self)
        self._background.failed.connect(self.error.say)
        self._resized = delay(self, _SETTLE_MS, self.redraw)
        self.picture.resized.connect(self._resized.start)
        self.stage.currentIndexChanged.connect(self._on_stage)
        self.offer(None)

    def offer(self, walkthrough: Walkthrough | None) -> None:
        """Stay at the stage and plot of the same name, or else go to the result."""
        before, self.shown = self.stage.currentData(), walkthrough
        for part in self.parts:
            part.setVisible(walkthrough is not None and part is not self.error)
        self.picture.image = QImage()
        self.stage.blockSignals(True)
        self.stage.clear()
        steps = walkthrough.steps if walkthrough else []
        for number, step in enumerate(steps, 1):
            self.stage.addItem(f"{number}/{len(steps)}  {step.name}", step.name)
        self.stage.setCurrentIndex(len(steps) - 1)
        self.go_to(before)
        self.stage.blockSignals(False)
        self.title.say(walkthrough.title if walkthrough else "")
        self.plots.offer(walkthrough.plots if walkthrough else {}, self.plots.front)
        self.redraw()

    def go_to(self, name: str | None) -> None:
        """Show the stage of this name, if there is one."""
        if (at := self.stage.findData(name)) >= 0:
            self.stage.setCurrentIndex(at)

    def redraw(self) -> None:
        if self.shown is None:
            self._background.cancel()
            return
        at, steps = self.stage.currentIndex(), self.shown.steps
        self.back.setEnabled(at > 0)
        self.forward.setEnabled(at < len(steps) - 1)
        self.caption.say(steps[at].caption)
        self.error.say("")
        plane = self.shown.plane(Slider.of(self._viewer) if self._viewer.dims.ndim > 2 else None)
        size = round(min(self.picture.width(), self.picture.height()) * self.devicePixelRatioF())
        work = partial(self.shown.picture, steps[at], plane, size)
        self._background.start(work, self.picture.show_pixels)

    def _step(self, by: int, *_: object) -> None:
        self.stage.setCurrentIndex(self.stage.currentIndex() + by)

    def _on_stage(self) -> None:
        self.redraw()
        self.stepped.emit(self.stage.currentData())


class Board(QFrame):
    """Two columns, which step together wherever both have a stage of the same name."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer, self._wheel = viewer, 0
        self.columns = StepColumn(viewer), StepColumn(viewer)
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(6, 4, 6, 4)
        self._grid.setVerticalSpacing(3)
        self._grid.setRowStretch(1, 1)
        for across, column in enumerate(self.columns):
            column.stepped.connect(self.columns[1 - across].go_to)
            for down, part in enumerate(column.parts):
                self._grid.addWidget(part, down, across)
            self._grid.setAlignment(column.plots, Qt.AlignmentFlag.AlignBottom)
        # Nothing may reach the canvas beneath, where a brush could be in hand.
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.setCursor(Qt.CursorShape.ArrowCursor)

    @property
    def busy(self) -> bool:
        """Whether a picture or plot is still being drawn."""
        return any(timer.isActive() for timer in self.findChildren(QTimer))

    def offer(self, at: int, walkthrough: Walkthrough | None) -> None:
        self.columns[at].offer(walkthrough)
        self._grid.setColumnStretch(at, int(walkthrough is not None))

    def redraw(self, _: Any = None) -> None:
        for column in self.columns:
            column.redraw()

    def cover(self, canvas: QWidget) -> None:
        """Lie over the canvas, and keep to its size."""
        self.setParent(canvas)
        self.setGeometry(canvas.rect())
        canvas.installEventFilter(self)

    def eventFilter(self, target: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.resize(event.size())
        return False

    def wheelEvent(self, event: Any) -> None:
        """Page through a volume, as on the canvas."""
        dims, self._wheel = self._viewer.dims, self._wheel + event.angleDelta().y()
        notches = int(self._wheel / _NOTCH)
        self._wheel -= notches * _NOTCH
        for axis in dims.not_displayed[-1:]:
            dims.set_current_step(axis, dims.current_step[axis] - notches)
