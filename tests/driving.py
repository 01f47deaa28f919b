"""Using the widgets as a person does."""

import os
import sys
import time

import nibabel as nib
import numpy as np
import pytest
from napari.layers import Labels
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QKeySequence, QMouseEvent, QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget

HAS_DISPLAY = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
needs_display = pytest.mark.skipif(not HAS_DISPLAY, reason="A real viewer needs a display or Xvfb.")

PLUGIN = "napari-brainseg"
# Axes in another order, one reversed, and a little oblique.
AFFINE = nib.affines.from_matvec(
    nib.eulerangles.euler2mat(0.1, 0, 0.15) @ [[0, -2, 0], [0, 0, 3], [1.5, 0, 0]], (30, -20, 10)
)


def slabs(shape=(9, 12, 10)):
    """Three noisy slabs of 100, 200 and 300 along the second axis, and their labels."""
    labels = np.broadcast_to((np.arange(shape[1]) * 3 // shape[1] + 1)[:, None], shape)
    noise = np.random.default_rng(0).normal(0, 5, shape)
    return (100 * labels + noise).astype(np.float32), labels.astype(np.uint8)


def write_nifti(path, array, affine=AFFINE):
    path.parent.mkdir(exist_ok=True)
    nib.save(nib.Nifti1Image(array, affine), path)
    return path


def settle(qtbot, widget):
    qtbot.waitUntil(lambda: not widget.busy, timeout=300_000)


def click(qtbot, widget, button=None):
    """Click Run or another button, wait, and fail on any error that the widget shows."""
    (button or widget.runner.button).click()
    settle(qtbot, widget)
    assert not (error := widget.runner.error.text()), error


def click_point(qtbot, widget, plots, number):
    """Click where a plot says that one of its points is."""
    place = QPointF(*plots.clickable[number]).toPoint()
    QTest.mouseClick(plots.picture, Qt.MouseButton.LeftButton, pos=place)
    settle(qtbot, widget)


def choose(dropdown, text):
    assert dropdown.findText(text) >= 0
    dropdown.setCurrentText(text)


def pick(button, text):
    """Choose an entry of a button's menu."""
    button.menu().aboutToShow.emit()
    (entry,) = (each for each in button.menu().actions() if each.text().startswith(text))
    assert entry.isEnabled()
    entry.trigger()


def entries(dropdown):
    return [dropdown.itemText(at) for at in range(dropdown.count())]


def labels_in(viewer):
    return [layer for layer in viewer.layers if isinstance(layer, Labels)]


class Hands:
    """A real mouse and keyboard on a real viewer. Places are voxels of the edited layer."""

    def __init__(self, panel):
        QApplication.processEvents()  # A tab from napari's menu is in its panel at the next turn.
        self.panel, self.editor, self.viewer = panel, panel.editor, panel.viewer
        self.window = panel.window()
        self.canvas = self.window.centralWidget().findChild(QOpenGLWidget)

    def settle(self):
        deadline = time.monotonic() + 300
        QApplication.processEvents()
        while (self.panel.tabs or self.panel).busy:
            assert time.monotonic() < deadline
            QApplication.processEvents()
            time.sleep(0.01)

    def press(self, *keys, settle=True):
        for key in keys:
            combination = QKeySequence(key)[0]
            QTest.keyClick(self.canvas, combination.key(), combination.keyboardModifiers())
            if settle:
                self.settle()

    def click(self, button):
        assert not button.visibleRegion().isEmpty()
        QTest.mouseClick(button, Qt.MouseButton.LeftButton)
        self.settle()

    def click_row(self, view, row):
        place = view.visualRect(view.model().index(row, 0)).center()
        QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=place)
        self.settle()

    def place_of(self, voxel, pane=None):
        """On the canvas, this goes by napari's camera alone."""
        if pane is not None:
            return pane.frame().place_of(voxel).toPoint()
        camera = self.viewer.scene.camera
        world = np.take(self.editor.edit.layer.data_to_world(voxel), self.viewer.dims.displayed)
        down, across = (world - camera.center[-2:]) * camera.zoom
        return QPointF(across + self.canvas.width() / 2, down + self.canvas.height() / 2).toPoint()

    def drag(self, *voxels, button="Left", held="No", pane=None, settle=True):
        target = pane or self.canvas
        places = [self.place_of(voxel, pane) for voxel in voxels]
        how = (
            getattr(Qt.MouseButton, f"{button}Button"),
            getattr(Qt.KeyboardModifier, f"{held}Modifier"),
        )
        QTest.mousePress(target, *how, places[0])
        for place in places[1:]:
            where = QPointF(place), QPointF(target.mapToGlobal(place))
            move = QMouseEvent(QEvent.Type.MouseMove, *where, Qt.MouseButton.NoButton, *how)
            QApplication.sendEvent(target, move)
        QTest.mouseRelease(target, *how, places[-1])
        if settle:
            self.settle()

    def wheel(self, notches, held="No", pane=None):
        target = pane or self.canvas
        centre, modifier = (
            QPointF(target.rect().center()),
            getattr(Qt.KeyboardModifier, f"{held}Modifier"),
        )
        turn = QPoint(), QPoint(0, 120 * notches), Qt.MouseButton.NoButton, modifier
        event = QWheelEvent(centre, centre, *turn, Qt.ScrollPhase.NoScrollPhase, False)
        QApplication.sendEvent(target, event)
        self.settle()
