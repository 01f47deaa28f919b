"""The Edit widget: correct any mask, or draw one from nothing."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtWidgets import QFileDialog

from napari_brainseg.api.result import Result, result_layer
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.layers.adding import LayerData, add, warm_up
from napari_brainseg.layers.reading import grid_of, layer_paths
from napari_brainseg.layers.viewing import show_largest_slice
from napari_brainseg.plugin import reader
from napari_brainseg.plugin.editing.brushes import ADD
from napari_brainseg.plugin.editing.edited_layer import EditedLayer
from napari_brainseg.plugin.widgets.choosers import ContrastChooser
from napari_brainseg.plugin.widgets.controls import button, collapsible
from napari_brainseg.plugin.widgets.panel import EditingPanel


class EditWidget(EditingPanel):
    """Check and correct labels from any source."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Open a mask…")
        self.runner.button.setToolTip("Open any file as labels, whatever its name.")
        self.contrasts = ContrastChooser(self.workspace)
        self.new = button("New outline", "Start from empty labels on this scan.", self._start_empty)
        self.runner.buttons.insertWidget(1, self.new)
        self.contrasts.picked.connect(lambda: self.editor.use_scan(self.visit.images))
        self.lay_out(self.runner, collapsible("Scans", self.contrasts), self.controls)

    def refresh(self, layers: list[Any]) -> None:
        super().refresh(layers)
        self.contrasts.refresh()
        self.new.setEnabled(self.visit.lead is not None)

    def run(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open a mask")[0]:
            self.open(path)

    def open(self, path: str) -> None:
        def work() -> LayerData:
            warm_up()
            return reader.mask_in(path)

        def done(layer: LayerData) -> Iterator[None]:
            added = add(self.viewer, layer)
            yield
            show_largest_slice(self.viewer, added)

        self.start([], work, done)

    def _start_empty(self) -> None:
        sources, lead = dict(self.visit.images), self.visit.lead
        grid = grid_of(lead)
        names = TUMOUR_PARTS if "t1ce" in sources and len(sources) > 1 else {1: "tumour"}
        empty = Result(np.zeros(grid.shape, np.uint8), grid, "tumour", names, self.visit.label)
        empty = replace(empty, paths=tuple(map(Path, layer_paths(lead))))

        def done(new: LayerData) -> Iterator[None]:
            with self.editor.state.not_following():
                layer = add(self.viewer, new)
            yield
            if layer in self.viewer.layers:
                edit = EditedLayer(layer, sources)
                edit.saved = new.keywords["metadata"]["checksum"]  # It could be painted meanwhile.
                self.editor.open(layer, edit)
                self.editor.tools.take(ADD)

        self.start(sources.values(), partial(result_layer, empty), done)
