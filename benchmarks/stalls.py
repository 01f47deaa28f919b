"""The window's longest stall in each action, beside napari's own for the same change of layers.

Each journey starts a new napari, so that first clicks are first. The scans are 1 mm volumes.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import Table, main
from benchmarks.widgets import in_viewer_process, small_viewer, watched, write_batch


class Journey:
    """A new viewer, and a row for each action that is done in it."""

    def __init__(self) -> None:
        self.viewer = small_viewer()
        self.rows: list[dict[str, Any]] = []
        self.widgets: Any = None
        self.widget: Any = None

    def do(
        self, action: str, act: Callable[[], Any], shown: Callable[[], bool] | None = None
    ) -> None:
        click = watched(act, self.widget, shown)
        self.rows.append(
            {
                "action": action,
                "longest stall, s": click.stall,
                "less garbage collection, s": click.net_stall,
            }
        )

    def dock(self, title: str) -> Any:
        from napari_brainseg.plugin.launch import dock_widgets

        self.widgets = dock_widgets(self.viewer, title)
        self.widget = self.widgets[title]
        watched(lambda: None, self.widget)
        return self.widget

    def tab(self, title: str) -> Any:
        tab, before = self.widgets.tabs[title], self.widget
        self.do(f"{title}: first click on its tab", tab.click, lambda: not before.isVisible())
        self.widget = self.widgets[title]
        return self.widget

    def run(self, title: str) -> None:
        self.do(f"{title}: first Run", self.widget.runner.button.click)
        self.do(f"{title}: Run again", self.widget.runner.button.click)

    def end(self) -> list[dict[str, Any]]:
        for edit in self.widgets["Edit"].editor.store.edits.values() if self.widgets else ():
            edit.saved = edit.state  # Otherwise closing asks whether to save.
        self.viewer.close()
        return self.rows


def napari_alone(folder: str) -> list[dict[str, Any]]:
    """The same voxels, with none of the plugin loaded."""
    import nibabel as nib
    import numpy as np
    from qtpy.QtWidgets import QWidget

    files = [*Path(folder, "cases/p0").iterdir(), Path(folder, "out/p0/labels.nii.gz")]
    *images, labels = (np.flip(np.asarray(nib.load(file).dataobj)).T for file in files)
    labels = labels.copy()
    journey = Journey()
    viewer, do = journey.viewer, journey.do
    for number, image in enumerate(images, 1):
        do(f"Add image {number}", partial(viewer.add_image, image, units="mm"))
    for number in (1, 2):
        do(f"Add labels {number}", partial(viewer.add_labels, labels, units="mm"))
    do("Remove a layer", viewer.layers.pop)
    layer = viewer.layers[-1]
    do("Dock an empty widget", partial(viewer.window.add_dock_widget, QWidget()))
    do("Go to another slice", partial(viewer.dims.set_current_step, 0, 70))
    do("Give a layer other voxels", partial(setattr, layer, "data", labels.copy()))
    do("Move a layer", partial(setattr, layer, "translate", (1, 1, 1)))
    do("Turn to another plane", partial(setattr, viewer.dims, "order", (1, 0, 2)))
    for image in viewer.layers[:-1]:
        image.visible, image.depiction = image is viewer.layers[0], "plane"
    for view in ("First 3D view", "Second 3D view"):
        do(view, partial(setattr, viewer.dims, "ndisplay", 3))
        do("Back to 2D", partial(setattr, viewer.dims, "ndisplay", 2))
    lines = partial(viewer.add_shapes, shape_type="path", text="{n}", features={"n": [1]})
    for number in (1, 2):
        do(f"Add lines {number}", partial(lines, [[(70, 9, 9), (70, 50, 50)]], units="mm"))
    viewer.canvas.grid.stride = 3
    do("Show a grid of three", partial(setattr, viewer.canvas.grid, "enabled", True))
    do("Leave the grid", partial(setattr, viewer.canvas.grid, "enabled", False))
    return journey.end()


def one_patient(folder: str) -> list[dict[str, Any]]:
    import numpy as np

    journey = Journey()
    segment, do = journey.dock("Segment"), journey.do
    editor, tools = segment.editor, segment.editor.tools
    do("Segment: open four files", partial(segment.tabs.open, [str(Path(folder, "cases/p0"))]))
    journey.run("Segment")

    def press(*texts: str) -> None:
        for text in texts:
            do(f"Editor: {text}", editor.actions[text].call)

    def stroke(offset: int = 0) -> None:
        middle = np.add(editor.display.crosshair, (offset, 0.0, 0))
        tools.press(middle, 0)
        tools.drag(np.add(middle, (0, 3, 9)))
        tools.release()

    press("Remove")
    do("Editor: a guided stroke", stroke)
    press("Undo", "Redo", "Label 2")
    for offset in (4, 4):
        do("Editor: a plain stroke", partial(stroke, offset))
    press("Fill between", "Range", "Range", "Next", "Delete", "Undo")
    press("Hide", "Hide", "Edge", "Edge", "Contrast", "Side by side", "Side by side")
    press("3 planes", "3 planes", "Plane", "Plane", "Plane", "3D", "3D", "3D", "3D", "Add")
    do("Editor: another slice", partial(editor.display.page, 0, 1))
    editor.edit.path = Path(folder, "saved.nii.gz")
    do("Editor: a guided stroke, and Save at once", lambda: (stroke(), editor.save()))
    editor.edit.path.unlink()
    for box in (segment.probability, segment.stages):
        do(f"Segment: add {box.text()}", box.click)
        do(f"Segment: remove {box.text()}", box.click)
    describe = journey.tab("Describe")
    journey.run("Describe")
    do("Describe: hide the lines", describe.lines.click)
    evaluate = journey.tab("Evaluate")
    journey.run("Evaluate")
    evaluate.truth.choose(segment.export.completed.output.add_to(journey.viewer))
    evaluate.labels.choose(segment.export.layer)
    journey.run("Evaluate with a truth")
    preprocess = journey.tab("Preprocess")
    do("Preprocess: preview", preprocess.preview.click)
    do("Preprocess: preview another slice", partial(editor.display.page, 0, 1))
    journey.run("Preprocess")
    cluster = journey.tab("Cluster")
    journey.run("Cluster")
    do("Cluster: lift a cluster", partial(cluster.extract_cluster, 1))
    do("Cluster: Paint", cluster.paint.click)
    do("Edit: New outline", journey.tab("Edit").new.click)
    return journey.end()


def two_visits(folder: str) -> list[dict[str, Any]]:
    journey = Journey()
    segment = journey.dock("Segment")
    for case in ("p0", "p1"):
        files = [str(Path(folder, "cases", case, f"{x}.nii.gz")) for x in ("flair", "t1ce")]
        watched(partial(segment.tabs.open, files), segment)
    follow = journey.tab("Follow")
    journey.run("Follow")
    journey.do("Follow: leave Side by side", follow.side_by_side.click)
    journey.do("Follow: Side by side", follow.side_by_side.click)
    return journey.end()


def a_cohort(folder: str) -> list[dict[str, Any]]:
    journey, out = Journey(), Path(folder, "out")
    journey.dock("Segment")
    review = journey.tab("Review")
    journey.do("Review: open a batch", partial(review.open_folder, out))
    journey.do("Review: Accept", review.accept)
    for text, act in {"Accept": review.accept, "next case": review.forward.click}.items():
        watched(review.editor.actions["Delete"].call, review)
        journey.do(f"Review: {text} after a correction", act)
    journey.tab("Teach").cases.setText(str(out))
    journey.do("Teach: first Teach", journey.widget.runner.button.click)
    with tempfile.TemporaryDirectory() as cases:
        shutil.copytree(Path(folder, "cases/p0"), Path(cases, "p0"))
        shutil.copy(out / "p0/labels.nii.gz", Path(cases, "p0/truth.nii.gz"))
        compare = journey.tab("Compare")
        compare.cases.setText(cases)
        compare.seeds.setValue(1)
        journey.do("Compare: first Compare", compare.runner.button.click)
    return journey.end()


def tables(data: Path | None) -> Iterator[Table]:
    journeys = {
        "napari alone": napari_alone,
        "one patient": one_patient,
        "two visits": two_visits,
        "a cohort": a_cohort,
    }
    with tempfile.TemporaryDirectory() as folder:
        write_batch(folder)
        for title, journey in journeys.items():
            yield Table(f"Stalls: {title}", in_viewer_process(journey, folder))


if __name__ == "__main__":
    main(tables)
