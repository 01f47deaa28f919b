"""The widgets in a real viewer: start-up, opening, overhead, and how long the window stalls.

With no display, the viewers run under xvfb-run.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.harness import Table, main, timed

PLUGIN = "napari-brainseg"
WIDGETS = ("Segment", "Edit", "Preprocess", "Cluster", "Evaluate")
TICK_MS = 10
REVIEWED = 5


def in_viewer_process(function: Callable[..., Any], *arguments: str) -> Any:
    """Call a function of this module in a new process with a display and default preferences."""
    has_display = sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY")))
    display = [] if has_display else ["xvfb-run", "-a", "-s", "-screen 0 1366x768x24"]
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer")
        code = (
            f"import pathlib, pickle; from benchmarks.widgets import {function.__name__} as call; "
            f"pathlib.Path({str(answer)!r}).write_bytes(pickle.dumps(call(*{arguments!r})))"
        )
        environment = os.environ | {"NAPARI_CONFIG": "", "BRAINSEG_DATA": folder}
        subprocess.run([*display, sys.executable, "-c", code], check=True, env=environment)
        return pickle.loads(answer.read_bytes())


def small_viewer() -> Any:
    import napari
    from qtpy.QtWidgets import QApplication

    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    QApplication.processEvents()
    return viewer


def opening(name: str) -> dict[str, Any]:
    """One widget's first opening in a new napari, imports included."""
    from npe2 import PluginManifest
    from qtpy.QtWidgets import QApplication

    viewer = small_viewer()
    loaded = [module for module in sys.modules if module.startswith("napari_brainseg")]
    manifest = timed(partial(PluginManifest.from_distribution, PLUGIN), repeats=1).first

    def dock() -> None:
        viewer.window.add_plugin_dock_widget(PLUGIN, name)
        QApplication.processEvents()

    seconds = timed(dock, repeats=1).first
    viewer.close()
    return {
        "widget": name,
        "first opening, s": seconds,
        "our modules loaded by napari's start-up": len(loaded),
        "reading the manifest, s": manifest,
    }


class Click(NamedTuple):
    """Wall and CPU seconds until the result shows, and the longest gap between timer ticks."""

    seconds: float
    cpu: float
    stall: float


def clicked(widget: Any, act: Callable[[], Any] | None = None) -> Click:
    """Click Run, or do something else that starts a run."""
    from qtpy.QtCore import QEventLoop, QTimer

    loop, ticks, cpu = QEventLoop(), [time.perf_counter()], time.process_time()
    ran, ended = [], []

    def tick() -> None:
        ticks.append(time.perf_counter())
        if widget.runner.busy:
            ran.append(True)
        elif not ended and (ran or act is None):
            ended.extend([ticks[-1] - ticks[0], time.process_time() - cpu])
        elif ended and not widget.busy:
            loop.quit()

    timer = QTimer(interval=TICK_MS)
    timer.timeout.connect(tick)
    timer.start()
    (act or widget.runner.button.click)()
    loop.exec()
    timer.stop()
    if error := widget.runner.error.text():
        raise RuntimeError(error)
    return Click(*ended, max(b - a for a, b in pairwise(ticks)))


def compared(job: str, widget: Any, direct: Callable[[], Any], repeats: int) -> dict[str, Any]:
    """A first click, which adds a layer, and the best later one, against the best bare call.

    Later clicks update the layer. Neither they nor the calls reuse a scan's registration.
    """
    first, clicks, calls, cpus = clicked(widget), [], [], []
    for _ in range(repeats):
        widget.scans.clear()
        clicks.append(clicked(widget))
        start = time.process_time()
        calls.append(timed(direct, repeats=1).first)
        cpus.append(time.process_time() - start)
    again, bare = min(click.seconds for click in clicks), min(calls)
    return {
        "job": job,
        "Python, s": bare,
        "widget, s": again,
        "overhead, s": again - bare,
        "overhead, %": 100 * (again / bare - 1),
        "CPU overhead, %": 100 * (min(click.cpu for click in clicks) / min(cpus) - 1),
        "longest stall, s": max(click.stall for click in clicks),
        "first click, s": first.seconds,
        "its longest stall, s": first.stall,
    }


def waited(widget: Any, act: Callable[[], Any], shown: Callable[[], bool]) -> Click:
    """Act, and wait until the outcome is `shown` and drawn, and then until all is quiet."""
    from qtpy.QtCore import QEventLoop, QTimer

    loop, ticks, cpu, ended = QEventLoop(), [time.perf_counter()], time.process_time(), []

    def tick() -> None:
        if not ended and shown():
            widget.window().repaint()
            ended.extend([time.perf_counter() - ticks[0], time.process_time() - cpu])
        elif ended and not widget.busy:
            loop.quit()
        ticks.append(time.perf_counter())

    timer = QTimer(interval=TICK_MS)
    timer.timeout.connect(tick)
    timer.start()
    act()
    tick()
    loop.exec()
    timer.stop()
    if error := widget.runner.error.text() or widget.editor.message:
        raise RuntimeError(error)
    return Click(*ended, max(b - a for a, b in pairwise(ticks)))


def after_strokes(segment: Any) -> dict[str, Any]:
    """The median of three guided strokes, each from its end until the outline is drawn."""
    import numpy as np

    from napari_brainseg.plugin.editing.brushes import REMOVE

    editor = segment.editor
    editor.open(segment.export.layer)
    editor.take(REMOVE)
    waited(segment, editor.display.go_to_lesion, lambda: True)
    middle = np.array(editor.display.crosshair, float)

    def stroke(offset: int) -> None:
        editor.press(middle + np.eye(len(middle))[-2] * offset, editor.display.axis)
        editor.release()

    clicks = sorted(
        waited(segment, partial(stroke, offset), lambda: not editor.queue)
        for offset in (-15, 0, 15)
    )
    return {
        "job": "Editor: a guided stroke",
        "widget, s": clicks[1].seconds,
        "longest stall, s": max(click.stall for click in clicks),
    }


def review_steps() -> list[dict[str, Any]]:
    """Review's step to the next case, beside SimpleITK and napari alone on the same files.

    A case is four 1 mm contrasts and their labels. Each figure is a median, and ends when drawn.
    """
    import SimpleITK as sitk
    from qtpy.QtWidgets import QApplication

    import napari_brainseg as bs
    from napari_brainseg.plugin.launch import dock_widgets

    with tempfile.TemporaryDirectory() as folder:
        cases, out = Path(folder, "cases"), Path(folder, "out")
        (cases / "p0").mkdir(parents=True)
        scan = bs.sample().scan
        for series, name in enumerate(scan.images, 1):
            bs.read(scan, series=series).save(cases / "p0" / f"{name}.nii.gz")
        for number in range(1, REVIEWED):
            shutil.copytree(cases / "p0", cases / f"p{number}")
        bs.batch(cases, out, workers=1, progress=False)
        viewer = small_viewer()
        review = (widgets := dock_widgets(viewer, "Review"))["Review"]
        waited(review, partial(review.open_folder, out), lambda: review.edit is not None)

        def step(act: Callable[[], Any]) -> Click:
            last = review.edit
            return waited(review, act, lambda: review.edit not in (None, last))

        def corrected() -> Click:
            waited(review, review.editor.delete_lesion, lambda: True)
            return step(review.accept)

        steps = {
            "Accept": [step(review.accept) for _ in range(REVIEWED - 2)],
            "Accept after a correction": [corrected()],
            "Go back, to a case that was not read ahead": [step(review.back.click)],
        }
        viewer.layers.clear()

        def plainly(name: str) -> None:
            for path in [*(cases / name).iterdir(), out / name / "labels.nii.gz"]:
                image = sitk.ReadImage(path)
                add = viewer.add_labels if path.name.startswith("labels") else viewer.add_image
                add(sitk.GetArrayFromImage(image), scale=image.GetSpacing()[::-1])
            QApplication.processEvents()
            window.repaint()

        window, plain = review.window(), []
        viewer.window.remove_dock_widget(widgets)
        for number in range(REVIEWED):
            plain.append(timed(partial(plainly, f"p{number}"), repeats=1).first)
            viewer.layers.clear()
        viewer.close()
    return [
        {
            "step": name,
            "Review, s": (seconds := median(click.seconds for click in clicks)),
            "SimpleITK and napari, s": median(plain),
            "times as fast": median(plain) / seconds,
            "longest stall, s": max(click.stall for click in clicks),
        }
        for name, clicks in steps.items()
    ]


def adding(viewer: Any, labels: Any) -> float:
    """Seconds for which napari itself holds the window when any plugin adds a layer."""
    return timed(partial(viewer.add_labels, labels.data, units="mm"), repeats=1).first


def jobs(size: str) -> list[dict[str, Any]]:
    """Every method, filter and pipeline on a slice, or each widget's defaults on a volume."""
    import numpy as np

    import napari_brainseg as bs
    from napari_brainseg.core.cluster import METHODS
    from napari_brainseg.core.filters import FILTERS
    from napari_brainseg.core.pipelines import PIPELINES
    from napari_brainseg.grid import Grid
    from napari_brainseg.plugin.launch import dock_widgets

    scan, truth = bs.sample()
    every = size == "slice"
    if every:
        index = np.count_nonzero(truth.labels, axis=(0, 1)).argmax()
        images = {name: image[:, ::-1, index].T for name, image in scan.images.items()}
        labels = truth.labels[:, ::-1, index].T
        grid = Grid(labels.shape, sized=True)
        scan, truth = bs.Scan(images, grid), replace(truth, labels=labels, grid=grid)
    viewer = small_viewer()
    layers = dict(zip(scan.images, scan.add_to(viewer), strict=True))
    true = truth.add_to(viewer)
    true.name, true.visible = "truth", False
    widgets = dock_widgets(viewer)
    titles = "Segment", "Preprocess", "Cluster", "Evaluate"
    segment, preprocess, cluster, evaluate = (widgets[title] for title in titles)
    flair, kept = layers["flair"], list(viewer.layers)
    rows = []

    def measure(job: str, widget: Any, direct: Callable[[], Any]) -> None:
        widgets.bring_forward(job.split(":")[0])
        rows.append(compared(job, widget, direct, repeats=1 if every else 5))

    def tidy() -> None:
        for layer in [layer for layer in viewer.layers if layer not in kept]:
            viewer.layers.remove(layer)

    for name in FILTERS if every else ["gaussian"]:
        preprocess.filter.setCurrentText(name)
        measure(f"Preprocess: {name}", preprocess, partial(bs.preprocess, flair, denoise=name))
        tidy()
    for name in METHODS if every else ["fcm"]:
        cluster.method.setCurrentText(name)
        # Strokes are what this method learns its classes from.
        strokes = viewer.add_labels(true.data, units="mm") if name == "semi-mrimoo" else None
        cluster.strokes.choose(strokes)
        measure(f"Cluster: {name}", cluster, partial(bs.cluster, flair, name, strokes=strokes))
        tidy()
    for name in reversed(list(PIPELINES)) if every else ["tumour"]:
        tidy()
        segment.pipeline.setCurrentText(name)
        measure(f"Segment: {name}", segment, lambda name=name: bs.segment(bs.read(**layers), name))
    measure("Evaluate", evaluate, partial(bs.evaluate, segment.export.layer, true))
    widgets.bring_forward("Segment")
    rows.append(after_strokes(segment))
    rows.append(
        {"job": "napari alone, adding labels", "its longest stall, s": adding(viewer, true)}
    )
    viewer.close()
    return rows


def tables(data: Path | None) -> Iterator[Table]:
    yield Table("Opening a widget", [in_viewer_process(opening, name) for name in WIDGETS])
    yield Table("Widgets on a 1 mm volume", in_viewer_process(jobs, "volume"))
    yield Table("Review's step to the next case", in_viewer_process(review_steps))
    yield Table("Widgets on a slice", in_viewer_process(jobs, "slice"))


if __name__ == "__main__":
    main(tables)
