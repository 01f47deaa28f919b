"""Opening unsaved work again, with its scan."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Layer

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import Grid
from napari_brainseg.layers.adding import LayerData, add, labels_layer, with_legend
from napari_brainseg.layers.placement import shown
from napari_brainseg.layers.reading import grid_of
from napari_brainseg.plugin import reader
from napari_brainseg.plugin.default_layers import SCAN, is_image, scan_led_by
from napari_brainseg.plugin.editing.backups import Backup
from napari_brainseg.plugin.editing.edited_layer import EditedLayer, LabelChange
from napari_brainseg.plugin.widgets.editor.editor import Editor
from napari_brainseg.plugin.workspace.visit import Visit


def recover(editor: Editor, backup: Backup) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    """Work that reads a backup, and what then shows it as one change that can be undone."""
    viewer, workspace, about = editor.viewer, editor.workspace, backup.about

    def lead() -> Any:
        return next((x for x in list(viewer.layers)[::-1] if is_image(x) and backup.is_on(x)), None)

    paths = [] if lead() else [each for each in about["open"] if Path(each).exists()]

    def work() -> Any:
        return *backup.load(), _images_at(paths)

    def done(read: Any) -> Iterator[None]:
        labels, hand, images = read
        # What now lies at the scan's path may be another patient's.
        if any(backup.is_on(Layer.create(*each)) for each in images[::-1]):
            for image in images:
                add(viewer, image)
                yield
        legend, edit, image = backup.legend, editor.edit, lead()
        editor.tools.finish()
        editor.sync()
        same = edit and backup.is_on_scan_of(edit) and edit.legend == legend
        if edit is None or not same or edit.unsaved:
            grid = grid_of(image) if image else _own_grid(backup, edit if same else None)
            layer = labels_layer(np.zeros_like(labels), grid, about["name"], **vars(legend))
            layer = with_legend(layer, legend.names, legend.colours) if legend.names else layer
            if (visit := workspace.visit_of(image)) is None:
                workspace.list_visits([visit := Visit()])
            with editor.state.not_following(), workspace.adding_to(visit):
                added = add(viewer, layer)
            edit = EditedLayer(added, scan_led_by(image, visit.layers) if image else {})
            if not image:
                edit.scan_files, edit.scan_openings = about["scan"], about["open"]
                edit.scan_digest = added.metadata[SCAN] = about.get("digest", "")
        editor.open(edit.layer, None if edit is editor.edit else edit)
        by_hand = np.unravel_index(hand, labels.shape)
        editor.tools.apply(LabelChange.between(edit.snapshot(), labels, by_hand))
        if len(places := by_hand[0]):
            editor.display.point_at([at[len(places) // 2] for at in by_hand])
        editor.store.take_over(backup, edit)
        if about["open"] and not edit.sources:
            fate = "is not the scan that these labels were drawn on" if paths else "is gone"
            editor.state.say(
                f"{(paths or about['open'])[0]} {fate}. Open their scan to see them on it."
            )
        elif backup.may_be_on_another_scan:
            editor.state.say(
                f"{about['scan'][0]} changed after this work. Check that it is their scan."
            )

    return work, done


def _images_at(paths: list[str]) -> list[LayerData]:
    try:
        return [each for each in reader.layers_in(paths) if each.kind == "image"]
    except InputError:  # The labels are recovered without their scan, and the editor says so.
        return []


def _own_grid(backup: Backup, sibling: EditedLayer | None) -> Grid:
    """The labels' grid in the viewer, where their scan is not there to give it."""
    if grid := backup.grid or (sibling and sibling.grid):
        return shown(grid)
    if backup.about["open"] or Path(backup.about["scan"][0]).is_absolute():
        raise InputError(
            f"This work needs {backup.about['scan'][0]}, to know where its voxels lie. Open that "
            "file, wherever it now is, and click Recover again."
        )
    return Grid(tuple(backup.about["shape"]))
