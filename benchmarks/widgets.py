"""The widgets in a real viewer: opening, overhead, and Review's step to the next case.

With no display, the viewers run under xvfb-run.
"""

import gc
import inspect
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
TICK_MS = 10
IDLE_TICKS = 3
REVIEWED = 7


def in_viewer_process(function: Callable[..., Any], *arguments: str) -> Any:
    """Call a benchmark's function in a new process with a display and default preferences."""
    has_display = sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY")))
    display = [] if has_display else ["xvfb-run", "-a", "-s", "-screen 0 1366x768x24"]
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer")
        module = f"benchmarks.{Path(inspect.getfile(function)).stem}"
        code = (
            f"import pathlib, pickle; from {module} import {function.__name__} as call; "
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

    viewer = small_viewer()
    loaded = [module for module in sys.modules if module.startswith("napari_brainseg")]
    manifest = timed(partial(PluginManifest.from_distribution, PLUGIN), repeats=1).first

    click = watched(partial(viewer.window.add_plugin_dock_widget, PLUGIN, name))
    viewer.close()
    return {
        "widget": name,
        "first opening, s": click.stall,
        "less garbage collection, s": click.net_stall,
        "our modules loaded by napari's start-up": len(loaded),
        "reading the manifest, s": manifest,
    }


class Click(NamedTuple):
    """Wall and CPU seconds until the outcome is drawn, and the longest gap between timer ticks.

    `net_stall` leaves out the time that Python's garbage collector took.
    """

    seconds: float
    cpu: float
    stall: float
    net_stall: float


def watched(
    act: Callable[[], Any], widget: Any = None, shown: Callable[[], bool] | None = None
) -> Click:
    """Act, and wait until the widget is idle. The clock stops once the outcome is `shown`."""
    from qtpy.QtCore import QEventLoop, QTimer
    from qtpy.QtWidgets import QApplication

    loop, cpu, ended = QEventLoop(), time.process_time(), []
    ticks, collections, idle = [time.perf_counter()], [], 0

    def on_collection(phase: str, _: Any) -> None:
        if phase == "start":
            collections.append([time.perf_counter()] * 2)
        elif collections:
            collections[-1][1] = time.perf_counter()

    def tick() -> None:
        nonlocal idle
        if not ended and (shown is None or shown()):
            for window in QApplication.topLevelWidgets() if shown else ():
                window.repaint()
            ended.extend([time.perf_counter() - ticks[0], time.process_time() - cpu])
        ticks.append(time.perf_counter())
        idle = idle + 1 if ended and not (widget and (widget.runner.busy or widget.busy)) else 0
        if idle > IDLE_TICKS:
            loop.quit()

    timer = QTimer(interval=TICK_MS)
    timer.timeout.connect(tick)
    gc.callbacks.append(on_collection)
    timer.start()
    act()
    tick()
    loop.exec()
    timer.stop()
    gc.callbacks.remove(on_collection)
    if widget and (error := widget.runner.error.text()):
        raise RuntimeError(error)
    if widget and widget.editor.state.message:
        raise RuntimeError(widget.editor.state.message)
    net = (
        b - a - sum(max(min(b, stop) - max(a, start), 0) for start, stop in collections)
        for a, b in pairwise(ticks)
    )
    return Click(*ended, max(b - a for a, b in pairwise(ticks)), max(net))


def clicked(widget: Any) -> Click:
    return watched(widget.runner.button.click, widget, lambda: not widget.runner.busy)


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


def after_strokes(segment: Any) -> dict[str, Any]:
    """The median of three guided strokes, each from its end until the outline is drawn."""
    import numpy as np

    from napari_brainseg.plugin.editing.brushes import REMOVE

    editor = segment.editor
    editor.open(segment.export.layer)
    editor.tools.take(REMOVE)
    watched(editor.display.go_to_lesion, segment)
    middle = np.array(editor.display.crosshair, float)

    def stroke(offset: int) -> None:
        editor.tools.press(middle + np.eye(len(middle))[-2] * offset, editor.display.axis)
        editor.tools.release()

    clicks = sorted(
        watched(partial(stroke, offset), segment, lambda: not editor.tools.queue)
        for offset in (-15, 0, 15)
    )
    return {
        "job": "Editor: a guided stroke",
        "widget, s": clicks[1].seconds,
        "longest stall, s": max(click.stall for click in clicks),
    }


def write_batch(folder: str) -> None:
    """Copies of the sample in `folder`/cases, and their batch in `folder`/out."""
    import napari_brainseg as bs

    cases, scan = Path(folder, "cases"), bs.sample().scan
    (cases / "p0").mkdir(parents=True)
    for series, name in enumerate(scan.images, 1):
        bs.read(scan, series=series).save(cases / "p0" / f"{name}.nii.gz")
    for number in range(1, REVIEWED):
        shutil.copytree(cases / "p0", cases / f"p{number}")
    bs.batch(cases, Path(folder, "out"), workers=1, progress=False)


def review_steps(folder: str) -> list[dict[str, Any]]:
    """Review's step to another case, beside SimpleITK and napari alone on the same files.

    A case is four 1 mm contrasts and their labels. Each figure is a median, and ends when drawn.
    """
    import SimpleITK as sitk
    from qtpy.QtCore import QEventLoop, QTimer
    from qtpy.QtWidgets import QApplication

    from napari_brainseg.plugin.launch import dock_widgets

    cases, out = Path(folder, "cases"), Path(folder, "out")
    viewer = small_viewer()
    review = (widgets := dock_widgets(viewer, "Review"))["Review"]
    watched(partial(review.open_folder, out), review)

    def step(act: Callable[[], Any]) -> Click:
        """Look at the case for a second, and then act."""
        last, look = review.shown.edit, QEventLoop()
        QTimer.singleShot(1000, look.quit)
        look.exec()
        return watched(act, None, lambda: review.shown.edit not in (None, last))

    def corrected() -> Click:
        watched(review.editor.actions["Delete"].call)
        return step(review.accept)

    steps = {
        "Accept": [step(review.accept) for _ in range(3)],
        "Accept after a correction": [corrected() for _ in range(3)],
        "Jump to a case that was not read ahead": [
            step(partial(review.go_to, row)) for row in (0, 4, 2)
        ],
    }
    watched(viewer.layers.clear, review)

    def plainly(name: str) -> None:
        for path in [*(cases / name).iterdir(), out / name / "labels.nii.gz"]:
            image = sitk.ReadImage(path)
            add = viewer.add_labels if path.name.startswith("labels") else viewer.add_image
            add(sitk.GetArrayFromImage(image), scale=image.GetSpacing()[::-1])
        QApplication.processEvents()
        window.repaint()

    window, plain = review.window(), []
    viewer.window.remove_dock_widget(widgets)
    for number in range(5):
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
            "less garbage collection, s": max(click.net_stall for click in clicks),
        }
        for name, clicks in steps.items()
    ]


def jobs(size: str) -> list[dict[str, Any]]:
    """Every method, filter and pipeline on a slice, or each widget's defaults on a volume."""
    import numpy as np

    import napari_brainseg as bs
    from napari_brainseg.core.cluster import METHODS
    from napari_brainseg.core.filters import FILTERS
    from napari_brainseg.core.grid import Grid
    from napari_brainseg.core.pipelines import PIPELINES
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
    viewer.close()
    return rows


def tables(data: Path | None) -> Iterator[Table]:
    from npe2 import PluginManifest

    names = [
        each.display_name for each in PluginManifest.from_distribution(PLUGIN).contributions.widgets
    ]
    yield Table("Opening a widget", [in_viewer_process(opening, name) for name in names])
    yield Table("Widgets on a 1 mm volume", in_viewer_process(jobs, "volume"))
    with tempfile.TemporaryDirectory() as folder:
        write_batch(folder)
        yield Table("Review's step to the next case", in_viewer_process(review_steps, folder))
    yield Table("Widgets on a slice", in_viewer_process(jobs, "slice"))


if __name__ == "__main__":
    main(tables)
