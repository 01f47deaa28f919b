"""Plots in the viewer's theme."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from napari.utils.theme import get_theme
from numpy.typing import NDArray
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QSizePolicy, QTabBar, QWidget

from napari_brainseg.plugin.figures import DrawPlot, render
from napari_brainseg.plugin.widgets.controls import caption, delay, stack
from napari_brainseg.plugin.widgets.runner import Background

_HEIGHT = 200
_LEAST_WIDTH = 280
_SETTLE_MS = 150


class PlotView(QWidget):
    """A tab for each plot. The one in view is drawn in the background."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self._plots: dict[str, DrawPlot] = {}
        self._drawn_width = 0
        self.tabs = QTabBar()
        self.tabs.setDrawBase(False)
        self.tabs.setAutoHide(True)
        self.picture = caption()
        self.picture.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.picture.setFixedHeight(_HEIGHT)
        stack(self, self.tabs, self.picture).setSpacing(0)
        self._background = Background(self)
        self._background.failed.connect(self.picture.setText)
        self._resized = delay(self, _SETTLE_MS, self._fit)
        self.tabs.currentChanged.connect(self.redraw)
        self.hide()

    @property
    def plots(self) -> Mapping[str, DrawPlot]:
        return self._plots

    def offer(self, plots: Mapping[str, DrawPlot], front: str = "") -> None:
        """Replace the plots, and bring the one named `front` or else the first into view."""
        self._plots = dict(plots)
        self.tabs.blockSignals(True)
        while self.tabs.count():
            self.tabs.removeTab(0)
        for title in plots:
            self.tabs.addTab(title)
        self.tabs.setCurrentIndex(list(plots).index(front) if front else 0)
        self.tabs.blockSignals(False)
        self.setVisible(bool(plots))
        self.redraw()

    def redraw(self, _: Any = None) -> None:
        self.picture.clear()
        if not self._plots:
            self._background.cancel()
            return
        plot = list(self._plots.values())[self.tabs.currentIndex()]
        self._drawn_width = self._width()
        colour = get_theme(self._viewer.theme).text.as_hex()
        work = partial(render, plot, (self._drawn_width, _HEIGHT), colour, self.devicePixelRatioF())
        self._background.start(work, self._show)

    def resizeEvent(self, event: Any) -> None:
        self._resized.start()

    def _width(self) -> int:
        return max(self.width(), _LEAST_WIDTH)

    def _fit(self) -> None:
        if self._width() != self._drawn_width:
            self.redraw()

    def _show(self, pixels: NDArray[Any]) -> None:
        height, width, _ = pixels.shape
        stored = pixels.tobytes()
        image = QImage(stored, width, height, QImage.Format.Format_RGBA8888).copy()
        image.setDevicePixelRatio(self.devicePixelRatioF())
        self.picture.setPixmap(QPixmap.fromImage(image))
