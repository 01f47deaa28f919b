"""Opening napari with the widgets docked."""

from collections import deque
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari

from napari_brainseg.layers.adding import LayerData
from napari_brainseg.plugin import reader
from napari_brainseg.plugin.workspace import opening

if TYPE_CHECKING:
    from napari_brainseg.api.result import Result
    from napari_brainseg.api.scan import Scan
    from napari_brainseg.plugin.widgets.workspace_panel import WorkspacePanel

_WIDTH, _HEIGHT, _TITLE_BAR = 1366, 768, 32


def view(
    paths: Sequence[str | PathLike[str]] = (),
    *,
    scan: "Scan | None" = None,
    result: "Result | None" = None,
    cohort: str | PathLike[str] | None = None,
) -> None:
    """Open napari with the widgets docked, and return when it is closed.

    Parameters
    ----------
    paths : sequence of path
        Scans, labels, patients or a cohort. With nothing at all to show, the sample is opened.
    scan : Scan, optional
    result : Result, optional
    cohort : path, optional
        The output folder of a batch, to step through.
    """
    # Read first, so that a bad file gives its message and no window.
    found = opening.find(paths)
    if not (paths or scan or result or cohort):
        found.layers = [LayerData(*layer) for layer in reader.sample_layers()]
    viewer = napari.Viewer(title="Brain Segmentation")
    _make_room(viewer)
    panel = dock_widgets(viewer)
    if scan is not None:
        scan.add_to(viewer)
    found.batch = found.batch if cohort is None else Path(cohort)
    deque(panel.navigator.add(found), 0)
    if result is not None:
        panel["Segment"].present(result)
    napari.run()


def _make_room(viewer: Any) -> None:
    """napari's usual window leaves little canvas between its own docks and ours."""
    from qtpy.QtGui import QGuiApplication

    if screen := QGuiApplication.primaryScreen():
        room, (width, height) = screen.availableSize(), viewer.window.geometry()[2:]
        wanted = min(_WIDTH, room.width()), min(_HEIGHT, room.height() - _TITLE_BAR)
        viewer.window.resize(max(width, wanted[0]), max(height, wanted[1]))


def dock_widgets(viewer: Any, first: str = "Segment") -> "WorkspacePanel":
    """Dock the panel, with the tab `first` in front. The result gives each tab by its title."""
    from napari_brainseg.plugin.widgets.workspace_panel import WorkspacePanel

    panel = WorkspacePanel.docked_in(viewer)
    panel.bring_forward(first)
    return panel
