"""Regenerate the pictures in docs/images from generated heads.

xvfb-run -a -s "-screen 0 1366x768x24" python docs/make_screenshots.py
"""

import os
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
from napari.settings import get_settings
from PIL import Image
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

from napari_brainseg.api.sample import sample_of
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head
from napari_brainseg.plugin.launch import dock_widgets

PLUGIN = "napari-brainseg"
IMAGES = Path(__file__).parent / "images"
WINDOW = 1366, 768
CENTRES = (30, 10, 25), (-32, -20, 22), (26, 0, 22), (34, -14, 24), (-28, 4, 26)


def settle(widget) -> None:
    while widget.busy or widget.tabs.busy:
        QApplication.processEvents()
        time.sleep(0.05)
    if error := widget.runner.error.text():
        raise RuntimeError(error)


def click(widget, button=None) -> None:
    (button or widget.runner.button).click()
    settle(widget)


def shoot(viewer, widget, name: str) -> None:
    settle(widget)
    for _ in range(10):
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        time.sleep(0.03)
    settle(widget)
    picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    # A palette keeps the files small, and this way of choosing one keeps the labels' colours.
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(
        IMAGES / f"{name}.png", optimize=True
    )


def save_head(folder: Path, **options) -> None:
    scan = sample_of(generate_head(spacing=2, contrasts=["flair", "t1ce"], **options)).scan
    folder.mkdir(parents=True)
    for name in scan.images:
        scan.to_nibabel(name).to_filename(folder / f"{name}.nii")


def main(scratch: Path) -> None:
    os.environ["BRAINSEG_DATA"] = str(scratch)
    get_settings(None)  # Neither read nor change the user's own preferences.
    viewer = napari.Viewer(title="Brain Segmentation")
    viewer.window.resize(*WINDOW)
    viewer.open_sample(PLUGIN, "head")
    widgets = dock_widgets(viewer)

    bring_forward = widgets.bring_forward

    segment = bring_forward("Segment")
    click(segment)
    shoot(viewer, segment, "segment")

    editor, outline = segment.editor, segment.export.layer
    for name in ("Side by side", "Edge"):
        click(segment, segment.controls.buttons[name])
    editor.display.go_to_lesion(0, 1.6)
    shoot(viewer, segment, "contrasts")
    for name in ("Side by side", "Edge", "Add"):
        click(segment, segment.controls.buttons[name])
    index = editor.display.crosshair[0]
    rows, columns = np.nonzero(outline.data[index])
    tip = np.array([index, rows.min() + 5, np.median(columns[rows == rows.min()])])
    editor.tools.press(tip - (0, 0, 5), 0, opposite=True)
    editor.tools.drag(tip - (0, -1, -5))
    shoot(viewer, segment, "correct")
    editor.tools.undo()
    click(segment, segment.controls.buttons["3 planes"])
    editor.display.go_to_lesion(0, 1)

    evaluate = bring_forward("Evaluate")
    click(evaluate)
    outline.visible = False
    shoot(viewer, evaluate, "evaluate")
    viewer.layers.remove(f"{outline.name} agreement")

    outline.visible, viewer.layers.selection.active = True, outline
    describe = bring_forward("Describe")
    shoot(viewer, describe, "describe")
    viewer.layers.remove(outline)

    preprocess = bring_forward("Preprocess")
    preprocess.step.setCurrentText("Remove the skull")
    click(preprocess)
    cluster = bring_forward("Cluster")
    cluster.image.setCurrentText(preprocess.export.layer.name)
    cluster.n_clusters.number.setValue(4)
    click(cluster)
    shoot(viewer, cluster, "cluster")

    viewer.layers.clear()
    viewer.open_sample(PLUGIN, "head", spacing=2)
    explain = bring_forward("Explain")
    for side, method in zip(explain.sides, ("fcm", "mcmoclust"), strict=True):
        side.choice.setCurrentText(method)
    explain.slice_only.setChecked(True)
    click(explain)
    explain.board.columns[1].plots.tabs.setCurrentIndex(1)
    shoot(viewer, explain, "explain")

    viewer.layers.clear()
    editor.display.toggle_planes()
    for week, radius in (0, 17), (12, 11), (24, 15):
        save_head(scratch / "p01" / f"week{week}", tumours=[Tumour(radius=radius)])
    widgets.open([scratch / "p01"])
    settle(follow := bring_forward("Follow"))
    click(follow)
    shoot(viewer, follow, "follow")

    click(follow, widgets.navigator.close_button)
    for number, centre in enumerate(CENTRES, 1):
        save_head(scratch / "cases" / f"head-{number}", tumours=[Tumour(centre)], rng=number)
    cohort = bring_forward("Cohort")
    cohort.take_cases(str(scratch / "cases"))
    cohort.workers.setValue(1)
    click(cohort)
    click(cohort, cohort.results.map.draw)
    shoot(viewer, cohort, "cohort")

    click(cohort, widgets.navigator.close_button)
    click(cohort, cohort.results.review)
    review = widgets["Review"]
    review.reviewer.setText("me")
    for verdict in (review.accept_button, review.reject_button):
        settle(review)
        click(review, verdict)
    shoot(viewer, review, "review")
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
