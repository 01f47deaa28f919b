"""The editor's strokes and commands in a real viewer, and the first window of each contrast."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

from benchmarks.harness import Table, main
from benchmarks.widgets import PLUGIN, in_viewer_process, small_viewer, watched

REPEATS = 5
STROKE_VOXELS = 20


def edits() -> list[dict[str, Any]]:
    """On the 1 mm sample. Each figure is a median, from the mouse's release or the key."""
    import numpy as np

    import napari_brainseg as bs
    from napari_brainseg.plugin.editing.brushes import REMOVE, Tool

    viewer, (scan, truth) = small_viewer(), bs.sample()
    scan.add_to(viewer)
    truth.add_to(viewer)
    panel = viewer.window.add_plugin_dock_widget(PLUGIN, "Edit")[1]
    editor, tools = panel.editor, panel.editor.tools
    watched(lambda: None, panel)
    watched(editor.display.go_to_lesion, panel)
    middle = np.array(editor.display.crosshair, float)
    turns = np.linspace(0, 2 * np.pi, STROKE_VOXELS)
    loop = middle + 10 * np.stack([0 * turns, np.sin(turns), np.cos(turns)], axis=1)
    line = middle + np.outer(np.arange(STROKE_VOXELS), (0, 0, 1))

    def stroke(tool: Tool, points: Any, width: int = 4, *, ball: bool = False) -> Any:
        tools.take(tool)
        tools.resize(width)
        tools.ball = ball
        tools.press(points[0], 0)
        for point in points[1:]:
            tools.drag(point)
        return tools.release

    def command(text: str) -> Any:
        editor.display.point_at(middle)
        editor.tools.edit_in_view().layer.selected_label = 2
        return editor.actions[text].call

    editor.commands.length_mm = 2
    jobs = {
        "Brush, 4 mm": partial(stroke, Tool("paint", 2), line),
        "Ball, 20 mm": partial(stroke, Tool("paint", 2), line, 20, ball=True),
        "Lasso": partial(stroke, Tool("lasso", 2), loop),
        "Guided stroke": partial(stroke, REMOVE, np.add(line, (0, 12, 0))),
        **{text: partial(command, text) for text in ("Relabel", "Grow", "Shrink", "Smooth")},
    }
    rows = []
    for job, prepare in jobs.items():
        clicks = []
        for _ in range(REPEATS):
            release = prepare()
            watched(lambda: None)
            clicks.append(watched(release, panel, lambda: not tools.queue))
            watched(tools.undo, panel)
        seconds, cpu = (median(each[at] for each in clicks) for at in (0, 1))
        rows.append({"edit": job, "until it is drawn, s": seconds, "CPU, s": cpu})
    viewer.close()
    return rows


def windows(data: Path) -> Iterator[dict[str, Any]]:
    """The share of an expert's tumour that is shown as plain white."""
    import nibabel as nib

    from napari_brainseg.layers.windows import first_window

    cases = sorted([*data.glob("glioma/*"), *data.glob("africa/*")])
    for contrast in ("flair", "t2", "t1", "t1ce"):
        shares = []
        for case in cases:
            image, truth = (nib.load(case / f"{x}.nii.gz").get_fdata() for x in (contrast, "truth"))
            whites = (first_window(image, known)[1] for known in (contrast, None))
            shares.append([100 * (image[truth > 0] > white).mean() for white in whites])
        own, plain = map(mean, zip(*shares, strict=True))
        yield {"contrast": contrast, "cases": len(cases), "white, %": own, "if unknown, %": plain}


def tables(data: Path | None) -> Iterator[Table]:
    yield Table("The editor on a 1 mm volume", in_viewer_process(edits))
    if data:
        yield Table("The first window", list(windows(data)))


if __name__ == "__main__":
    main(tables)
