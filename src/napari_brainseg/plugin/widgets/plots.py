"""Plots in the viewer's theme."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from napari.utils.theme import get_theme
from qtpy.QtCore import Signal
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QSizePolicy, QTabBar, QWidget

from napari_brainseg.plugin.figures import DrawPlot, Rendered, render
from napari_brainseg.plugin.widgets.controls import KEYBOARD_ONLY, caption, delay, stack
from napari_brainseg.plugin.widgets.runner import Background

_HEIGHT = 200
_LEAST_WIDTH = 280
_SETTLE_MS = 150
_CLICK_REACH = 12  # pixels


class PlotView(QWidget):
    """A tab for each plot. The one in view is drawn in the background."""

    picked = Signal(int)  # Which of the plot's `clickable` points was clicked.

    def __init__(self, viewer: Any, height: int = _HEIGHT) -> None:
        super().__init__()
        self._viewer, self._height = viewer, height
        self.clickable = np.empty((0, 2))
        self._plots: dict[str, DrawPlot] = {}
        self._drawn_width = 0
        self.tabs = QTabBar()
        self.tabs.setDrawBase(False)
        self.tabs.setAutoHide(True)
        self.tabs.setFocusPolicy(KEYBOARD_ONLY)
        self.picture = caption()
        self.picture.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.picture.setFixedHeight(height)
        stack(self, self.tabs, self.picture).setSpacing(0)
        self._background = Background(self)
        self._background.failed.connect(self.picture.setText)
        self._resized = delay(self, _SETTLE_MS, self._fit)
        self.tabs.currentChanged.connect(self.redraw)
        self.hide()

    @property
    def plots(self) -> Mapping[str, DrawPlot]:
        return self._plots

    @property
    def front(self) -> str:
        """The title of the plot in view."""
        return self.tabs.tabText(self.tabs.currentIndex())

    def offer(self, plots: Mapping[str, DrawPlot], front: str = "") -> None:
        """Replace the plots, and bring the one named `front` or else the first into view."""
        self._plots = dict(plots)
        self.tabs.blockSignals(True)
        while self.tabs.count():
            self.tabs.removeTab(0)
        for title in plots:
            self.tabs.addTab(title)
        self.tabs.setCurrentIndex(list(plots).index(front) if front in plots else 0)
        self.tabs.blockSignals(False)
        self.setVisible(bool(plots))
        self.redraw()

    def redraw(self, _: Any = None) -> None:
        self.picture.clear()
        self.clickable = np.empty((0, 2))
        if not self._plots:
            self._background.cancel()
            return
        plot = list(self._plots.values())[self.tabs.currentIndex()]
        self._drawn_width, _ = size = self._width(), self._height
        colour = get_theme(self._viewer.theme).text.as_hex()
        work = partial(render, plot, size, colour, self.devicePixelRatioF())
        self._background.start(work, self._show)

    def resizeEvent(self, event: Any) -> None:
        self._resized.start()

    def mousePressEvent(self, event: Any) -> None:
        place = self.picture.mapFrom(self, event.position().toPoint())
        distances = np.hypot(*(self.clickable - (place.x(), place.y())).T)
        if distances.min(initial=np.inf) <= _CLICK_REACH:
            self.picked.emit(int(distances.argmin()))

    def _width(self) -> int:
        return max(self.width(), _LEAST_WIDTH)

    def _fit(self) -> None:
        if self._width() != self._drawn_width:
            self.redraw()

    def _show(self, rendered: Rendered) -> None:
        pixels, self.clickable = rendered
        height, width, _ = pixels.shape
        stored = pixels.tobytes()
        image = QImage(stored, width, height, QImage.Format.Format_RGBA8888).copy()
        image.setDevicePixelRatio(self.devicePixelRatioF())
        self.picture.setPixmap(QPixmap.fromImage(image))
