"""Whole journeys in a real window of a laptop's size, with a real mouse and keyboard."""

import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from cohorts import InProcess, give_confidence, load, patients
from driving import PLUGIN, Hands, labels_in, needs_display, write_nifti
from qtpy.QtGui import QOpenGLContext
from qtpy.QtWidgets import QApplication, QFileDialog, QMessageBox, QPushButton

import napari_brainseg as bs
from napari_brainseg.plugin.editing.brushes import ADD, ERASE, LOOK
from napari_brainseg.plugin.launch import dock_widgets

pytestmark = needs_display
ANSWER = QMessageBox.StandardButton


@pytest.fixture(scope="module")
def head():
    return bs.sample(spacing=3).scan


@pytest.fixture
def patient(head, tmp_path):
    for name in ("flair", "t1ce"):
        write_nifti(tmp_path / f"anna/{name}.nii", head.images[name], head.grid.affine)
    return tmp_path / "anna"


@pytest.fixture
def proposed(monkeypatch):
    """Agree to each name that a Save dialog proposes."""
    names = []

    def agree(parent, title, name, pattern):
        names.append(Path(name))
        return name, ""

    monkeypatch.setattr(QFileDialog, "getSaveFileName", agree)
    return names


def on_screen(layer):
    return np.flip(layer.data).T


@pytest.mark.slow
def test_outline_correct_save_close_reopen_and_go_on(window, patient, proposed, monkeypatch):
    viewer = window()
    viewer.open(patient, plugin=PLUGIN)
    segment = viewer.window.add_plugin_dock_widget(PLUGIN, "Segment")[1]
    hands, display = Hands(segment), segment.editor.display
    hands.settle()
    hands.click(segment.runner.button)
    (layer,) = labels_in(viewer)
    middle, steps = np.array(display.crosshair), [layer.data.copy()]
    assert layer.data[*middle]

    # The wheel pages, and a click in any plane moves the others.
    zoom, (coronal, sagittal) = viewer.scene.camera.zoom, segment.editor.panes.panes.values()
    hands.wheel(-2)
    hands.wheel(1, pane=sagittal)
    assert (viewer.dims.current_step, viewer.scene.camera.zoom) == (
        (*np.add(middle, (2, 0, -1)),),
        zoom,
    )
    hands.wheel(1, "Control")
    assert viewer.scene.camera.zoom > zoom
    hands.drag(middle, pane=coronal)
    hands.drag(np.add(middle, (0, 3, 1)))
    assert viewer.dims.current_step == (*np.add(middle, (0, 3, 1)),)
    hands.press("H", "C")
    assert [each.visible for each in viewer.layers] == [True, False, False]
    hands.press("H", "C", "S")
    assert list(segment.editor.panes.panes) == [((1, 2), "t1ce")]
    hands.press("S", "D")
    assert (viewer.dims.ndisplay, len(segment.editor.panes.panes)) == (3, 3)
    hands.press("D")
    assert viewer.dims.current_step == (*np.add(middle, (0, 3, 1)),)

    # A guided stroke, a plain one in another plane and one of napari's share one history.
    edge = np.array([middle[0], np.flatnonzero(layer.data[middle[0], :, middle[2]])[-1], middle[2]])
    hands.press("G")
    hands.drag(edge - (0, 0, 2), np.add(edge, (0, 0, 2)), button="Right")
    assert not layer.data[*edge]
    steps.append(layer.data.copy())
    hands.press("3")
    far = np.add(display.crosshair, (0, 0, 20))
    hands.drag(far, np.add(far, (3, 0, 0)), pane=next(iter(segment.editor.panes.panes.values())))
    assert (layer.data[far[0] : far[0] + 4, far[1], far[2]] == 3).all()
    steps.append(layer.data.copy())
    hands.press("P")
    hands.drag((display.crosshair[0], 12, 30))
    assert len(segment.controls.lesions.rows) >= 3
    for step in reversed(steps):
        assert not np.array_equal(layer.data, step)
        hands.press("Ctrl+Z")
        np.testing.assert_array_equal(layer.data, step)
    hands.press("Ctrl+Shift+Z", "Ctrl+Shift+Z", "Ctrl+S")
    assert [path.parent for path in proposed] == [patient]
    np.testing.assert_array_equal(nib.load(proposed[0]).dataobj, np.flip(steps[-1]).T)

    hands.press("0")
    hands.drag((display.crosshair[0], *middle[1:]))
    answers = [ANSWER.Save, ANSWER.Cancel]
    monkeypatch.setattr(QMessageBox, "question", lambda *_: answers.pop())
    assert not hands.window.close()
    assert hands.window.close()
    closed, hand = layer.data.copy(), segment.editor.edit.by_hand
    assert (len(proposed), answers) == (1, [])
    viewer.close()

    viewer = window()
    hands = Hands(dock_widgets(viewer)["Segment"])
    hands.panel.tabs.open([patient])
    hands.settle()
    (layer,) = labels_in(viewer)
    np.testing.assert_array_equal(layer.data, closed)
    np.testing.assert_array_equal(hands.editor.edit.by_hand, hand)
    hands.editor.display.point_at(edge)
    hands.press("G")
    hands.drag(np.add(edge, (0, 2, -3)), np.add(edge, (0, 2, 3)))
    assert layer.data[*np.add(edge, (0, 2, 0))]
    assert not layer.data[*edge]
    np.testing.assert_array_equal(layer.data[..., far[2] - 2 :], closed[..., far[2] - 2 :])
    hands.press("Ctrl+S")
    assert proposed[1:] == proposed[:1]
    np.testing.assert_array_equal(nib.load(proposed[0]).dataobj, on_screen(layer))


@pytest.mark.slow
def test_a_review_by_keys(window, tmp_path, monkeypatch, quick_review):
    InProcess().install(monkeypatch)
    give_confidence(monkeypatch, {"p0": 0.9, "p1": 0.4, "p2": 0.7, "p3": 0.95})
    bs.batch(patients(tmp_path / "in", 4), out := tmp_path / "out", method="kmeans", n_clusters=3)
    viewer = window()
    review = dock_widgets(viewer, "Review")["Review"]
    review.reviewer.setText("Ada")
    review.open_folder(out)
    hands, camera = Hands(review), viewer.scene.camera
    hands.settle()
    assert (review.shown.labels.name, review.editor.tools.current) == ("p1 clusters", LOOK)
    for _ in range(2):  # The head just fits, whether or not the other planes take room.
        assert review.editor.display.zoomed == pytest.approx(1, abs=0.02)
        hands.press("O")
    assert review.editor.display.zoomed == pytest.approx(1, abs=0.02)
    hands.press("W", "0", "]")
    hands.wheel(3, "Control")
    view, layers = (viewer.dims.order, pytest.approx(camera.zoom)), list(viewer.layers)
    hands.press("A")
    assert (review.shown.labels.name, list(viewer.layers)) == ("p2 clusters", layers)
    assert (viewer.dims.order, camera.zoom) == view
    assert (review.editor.tools.current, review.editor.tools.size_mm) == (ERASE, 5)
    hands.drag(review.editor.display.crosshair)
    left = np.count_nonzero(review.shown.labels.data)
    hands.press("A", "R")
    assert np.count_nonzero(load(out / "p2/labels.nii.gz")) == left < review.shown.labels.data.sum()
    listed = [f"{each.status[0]} {each.title}" for each in review.cases]
    assert listed == ["✓ p1", "✎ p2", "✗ p0", "○ p3"]
    table = pd.read_csv(out / "metrics.csv", keep_default_na=False).drop_duplicates("case")
    assert list(table["review"]) == ["rejected", "accepted", "corrected", "unseen"]
    assert list(table["reviewer"]) == ["Ada", "Ada", "Ada", ""]
    assert "(A)" in review.accept_button.toolTip()


def test_a_review_signs_and_loses_nothing_by_accident(window, tmp_path, monkeypatch, quick_review):
    InProcess().install(monkeypatch)
    bs.batch(patients(tmp_path / "in", 2), out := tmp_path / "out", method="kmeans", n_clusters=3)
    review = dock_widgets(window(), "Review")["Review"]
    review.editor.tools.take(ADD)  # Left over from other work.
    review.open_folder(out)
    hands, file = Hands(review), out / "p0/labels.nii.gz"
    hands.settle()
    automatic = file.read_bytes()
    hands.drag(review.editor.display.crosshair)
    hands.press("N", "Shift+N")
    assert (file.read_bytes(), (out / "p0/review.json").exists()) == (automatic, False)

    hands.press("0")
    hands.drag(review.editor.display.crosshair)
    hands.press("N", "Shift+N")
    changed, outcome = file.read_bytes(), review.review.outcomes[0]
    assert changed != automatic
    assert (outcome.review, outcome.reviewer) == ("unseen", "")
    review.automatic_button.click()
    hands.settle()
    hands.press("A")
    assert (file.read_bytes(), review.review.outcomes[0].review) == (automatic, "accepted")
    assert [each.read_bytes() for each in out.glob("p0/edited-*")] == [changed]


@pytest.mark.slow
def test_every_tab_fits_a_laptop_screen(window, qtbot, quick_review):
    viewer, contexts = window(), []
    viewer.open_sample(PLUGIN, "head", spacing=3)
    widgets = dock_widgets(viewer)
    hands = Hands(widgets["Segment"])
    hands.settle()
    for title in widgets:
        hands.click(tab := widgets.tabs[title])
        hands.panel = widget = widgets[title]
        qtbot.waitUntil(widget.isVisible)
        if widget.runner.button.text() == "Run" and title in ("Segment", "Describe", "Evaluate"):
            hands.click(widget.runner.button)
            assert not widget.runner.error.text()
        assert (hands.window.width(), hands.window.height()) == (1366, 768), title
        assert tab.width() >= tab.fontMetrics().horizontalAdvance(title) + 4
        assert widget.content.width() <= widget.width() <= 400, title
        assert not widget.runner.button.visibleRegion().isEmpty(), title
    assert {*map(str, viewer.keymap)} == {"PageUp", "PageDown"}
    assert widgets["Evaluate"].table.frame.shape[0] > 1
    assert widgets["Describe"].table.frame["side"][0] == "right"

    segment = hands.panel = widgets.bring_forward("Segment")
    hands.settle()
    assert segment.editor.edit.layer is segment.export.layer
    for button in filter(QPushButton.isVisible, segment.controls.findChildren(QPushButton)):
        assert button.visibleRegion().boundingRect() == button.rect(), button.text()
        assert button.toolTip().endswith(")") or button.menu()

    outline = segment.export.layer.data.copy()
    hands.press("J", "Delete")
    assert segment.export.layer.data.sum() < outline.sum() / 2
    hands.press("Ctrl+Z")
    np.testing.assert_array_equal(segment.export.layer.data, outline)

    panes, zoomed = segment.editor.panes, segment.editor.display.zoomed
    hands.window.resize(1600, 1000)
    qtbot.waitUntil(lambda: widgets.width() > 430 and panes.height() > 300)
    assert segment.editor.display.zoomed == pytest.approx(zoomed)

    # As when Qt has just composed the window.
    hands.canvas.doneCurrent()
    viewer.layers.events.removed.connect(
        lambda: contexts.append(QOpenGLContext.currentContext()), position="first"
    )
    viewer.layers.remove(segment.export.layer)
    assert contexts == [hands.canvas.context()]
    assert hands.canvas.updatesEnabled()

    viewer.window.remove_dock_widget(widgets)
    QApplication.processEvents()
    assert not any(each.keymap for each in (viewer, *viewer.layers))


CRASH = """
import os, sys
from napari.components import ViewerModel
from qtpy.QtWidgets import QApplication
import napari_brainseg as bs
from napari_brainseg.plugin.widgets.edit import EditWidget

application, viewer = QApplication([]), ViewerModel()
bs.read(sys.argv[1]).add_to(viewer)
widget = EditWidget(viewer)
widget.new.click()
while widget.busy:
    application.processEvents()
viewer.layers[-1].paint((20, 30, 30), 3)
while widget.busy:
    application.processEvents()
os._exit(9)
"""


def test_unsaved_work_survives_a_crash(window, patient, proposed, data_folder, quick_review):
    assert subprocess.run([sys.executable, "-c", CRASH, patient]).returncode == 9
    viewer = window()
    hands = Hands(segment := dock_widgets(viewer)["Segment"])
    hands.settle()
    hands.click(segment.controls.recover)
    (layer,) = labels_in(viewer)
    assert layer.data[20, 30, 30] == 3
    assert segment.editor.edit.sources.keys() == {"flair", "t1ce"}
    hands.press("Ctrl+S")
    assert proposed[0].parent == patient
    np.testing.assert_array_equal(nib.load(proposed[0]).dataobj, on_screen(layer))
    assert not list(data_folder.glob("unsaved/*"))
    assert not segment.controls.recover.isVisible()
