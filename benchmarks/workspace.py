"""The panel in a real viewer: a step between visits, and memory over many patients.

A stroke's time is in `benchmarks.editor`.
"""

import gc
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness import Table, main
from benchmarks.widgets import in_viewer_process, small_viewer, watched

VISITS, PATIENTS = 3, 50
COUNTED_AFTER = 1, 5, 10, 20, 30, 40, 50


def write_visit(folder: Path, spacing: float) -> None:
    """The sample's four contrasts and its outline."""
    import napari_brainseg as bs

    scan, truth = bs.sample(spacing=spacing)
    folder.mkdir(parents=True)
    for name in scan.images:
        scan.to_nibabel(name).to_filename(folder / f"{name}.nii")
    truth.save(folder / "seg.nii")


def link(visit: Path, copy: Path) -> Path:
    copy.mkdir(parents=True)
    for file in visit.iterdir():
        os.link(file, copy / file.name)
    return copy


def switches(folder: str) -> list[dict[str, Any]]:
    """Between three 1 mm visits that are loaded, from the click until the window is drawn."""
    from napari_brainseg.plugin.launch import dock_widgets

    write_visit(source := Path(folder, "1 mm"), 1)
    for number in range(VISITS):
        link(source, Path(folder, "patient", f"week{number}"))
    panel = dock_widgets(viewer := small_viewer())
    navigator, rows = panel.navigator, []
    watched(partial(panel.open, [Path(folder, "patient")]), navigator)
    there_and_back = [navigator.forward] * (VISITS - 1) + [navigator.back] * (VISITS - 1)
    for title in ("Edit", "Describe", "Follow"):
        tab = panel.bring_forward(title)
        watched(tab.run if title == "Follow" else lambda: None, tab)
        watched(partial(navigator.workspace.take, navigator.workspace.visits[0]), tab)
        clicks = []
        for arrow in there_and_back * 3:
            clicks.append(watched(arrow.click, navigator, lambda: True))
            watched(lambda: None, tab)
        loaded = clicks[len(there_and_back) :]
        rows.append(
            {
                "tab in front": title,
                "steps": len(loaded),
                "median, s": median(each.seconds for each in loaded),
                "longest, s": max(each.seconds for each in loaded),
                "median CPU, s": median(each.cpu for each in loaded),
            }
        )
    viewer.layers.clear()
    viewer.close()
    return rows


def memory(folder: str) -> list[dict[str, Any]]:
    """Each patient has four 2 mm contrasts and an outline, and is closed once the editor has it."""
    import psutil
    from napari.layers import Layer
    from qtpy.QtCore import QEvent
    from qtpy.QtWidgets import QApplication

    from napari_brainseg.plugin.launch import dock_widgets

    write_visit(source := Path(folder, "2 mm"), 2)
    panel = dock_widgets(viewer := small_viewer())
    navigator, rows = panel.navigator, []
    for number in range(1, PATIENTS + 1):
        watched(partial(panel.open, [link(source, Path(folder, f"p{number}"))]), navigator)
        if navigator.editor.edit is None:
            raise RuntimeError("The patient's outline did not reach the editor.")
        watched(navigator.close_button.click, navigator)
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        if number in COUNTED_AFTER:
            gc.collect()
            kinds = [type(each) for each in gc.get_objects()]
            rows.append(
                {
                    "patients closed": number,
                    "resident, MB": psutil.Process().memory_info().rss / 1e6,
                    "Python objects": len(kinds),
                    "layers alive": sum(issubclass(each, Layer) for each in kinds),
                    "widgets alive": len(QApplication.allWidgets()),
                }
            )
    viewer.close()
    return rows


def tables(data: Path | None) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        yield Table("A step to another visit", in_viewer_process(switches, folder))
        yield Table("Patients opened and closed", in_viewer_process(memory, folder))


if __name__ == "__main__":
    main(tables)
