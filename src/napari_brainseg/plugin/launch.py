"""Opening napari with the widgets docked."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari

from napari_brainseg.layers.adding import LayerData, add
from napari_brainseg.plugin import reader

if TYPE_CHECKING:
    from napari_brainseg.api.result import Result
    from napari_brainseg.api.scan import Scan
    from napari_brainseg.plugin.widgets.switcher import Switcher

PLUGIN = "napari-brainseg"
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
        Scans and labels to open. With nothing at all to show, the sample is opened.
    scan : Scan, optional
    result : Result, optional
    cohort : path, optional
        The output folder of a batch, to step through.
    """
    # Read first, so that a bad file gives its message and no window.
    layers = reader.layers_in(paths)
    if not (layers or scan or result or cohort):
        layers = [LayerData(*layer) for layer in reader.sample_layers()]
    viewer = napari.Viewer(title="Brain Segmentation")
    _make_room(viewer)
    for layer in layers:
        add(viewer, layer)
    if scan is not None:
        scan.add_to(viewer)
    widgets = dock_widgets(viewer, "Segment" if cohort is None else "Review")
    if notes := reader.notes_of(layers):
        widgets["Segment"].warnings.say(notes)
    if result is not None:
        widgets["Segment"].present(result)
    if cohort is not None:
        widgets["Review"].open_folder(cohort)
    napari.run()


def _make_room(viewer: Any) -> None:
    """napari's usual window leaves little canvas between its own docks and ours."""
    from qtpy.QtGui import QGuiApplication

    if screen := QGuiApplication.primaryScreen():
        room, (width, height) = screen.availableSize(), viewer.window.geometry()[2:]
        wanted = min(_WIDTH, room.width()), min(_HEIGHT, room.height() - _TITLE_BAR)
        viewer.window.resize(max(width, wanted[0]), max(height, wanted[1]))


def dock_widgets(viewer: Any, first: str = "Segment") -> "Switcher":
    """Dock every widget as a tab, with `first` in front. The result gives each by its title."""
    from npe2 import PluginManifest

    from napari_brainseg.plugin.widgets.switcher import Switcher

    offered = PluginManifest.from_file(Path(__file__).parents[1] / "napari.yaml").contributions
    commands = {command.id: command for command in offered.commands or ()}
    classes = {}
    for widget in offered.widgets or ():
        command = commands[widget.command]
        classes[widget.display_name.split()[0]] = command.title, command.python_name or ""
    switcher = Switcher(viewer, classes)
    switcher.bring_forward(first)
    viewer.window.add_dock_widget(switcher, name="Brain Segmentation", add_vertical_stretch=False)
    return switcher
