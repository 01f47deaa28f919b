"""Using the widgets as a person does."""

import os
import sys

import nibabel as nib
import numpy as np
import pytest
from napari.layers import Labels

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


def choose(dropdown, text):
    assert dropdown.findText(text) >= 0
    dropdown.setCurrentText(text)


def entries(dropdown):
    return [dropdown.itemText(at) for at in range(dropdown.count())]


def labels_in(viewer):
    return [layer for layer in viewer.layers if isinstance(layer, Labels)]
