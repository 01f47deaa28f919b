"""Opening unsaved work again, with its scan."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from napari_brainseg.files.legend import Legend
from napari_brainseg.grid import Grid
from napari_brainseg.layers.adding import add, labels_layer, with_legend
from napari_brainseg.layers.reading import grid_of
from napari_brainseg.plugin import reader
from napari_brainseg.plugin.default_layers import files_of, guess_image, is_image, scan_led_by
from napari_brainseg.plugin.editing.backups import Backup
from napari_brainseg.plugin.editing.edited_layer import Change, EditedLayer
from napari_brainseg.plugin.widgets.editor.editor import Editor


def recover(editor: Editor, backup: Backup) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    """Work that reads a backup, and what then shows it as one change that can be undone."""
    viewer, about = editor.viewer, backup.about

    def lead() -> Any:
        images = [each for each in viewer.layers if is_image(each)]
        return guess_image(x for x in images if backup.lies_on(files_of(x), grid_of(x).shape))

    paths = [] if lead() else [each for each in about["open"] if Path(each).exists()]

    def work() -> Any:
        return *backup.load(), [x for x in reader.layers_in(paths) if x.kind == "image"]

    def done(read: Any) -> Iterator[None]:
        labels, hand, images = read
        for image in images:
            add(viewer, image)
            yield
        names = {int(value): name for value, name in about["names"].items()}
        legend, edit = Legend.of(about["kind"], names), editor.edit
        same = edit and backup.is_on_scan_of(edit) and edit.legend.names == legend.names
        if not same or (edit and edit.unsaved):
            grid = grid_of(image) if (image := lead()) else Grid(labels.shape)
            layer = labels_layer(np.zeros_like(labels), grid, about["name"], **vars(legend))
            layer = with_legend(layer, names, legend.colours) if names else layer
            # A guess by the layer's name could take another patient's "flair".
            sources, added = scan_led_by(image, viewer.layers) if image else {}, add(viewer, layer)
            editor.open(added, EditedLayer(added, sources))
        if edit := editor.edit:
            by_hand = np.unravel_index(hand, labels.shape)
            change = Change.between(edit.snapshot(), labels, by_hand)
            editor.apply(change)
            if len(places := by_hand[0]):
                editor.display.point_at([at[len(places) // 2] for at in by_hand])
            editor.store.back_up()
            editor.store.drop(backup)

    return work, done
