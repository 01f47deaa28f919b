"""Taking a result out of the viewer: as a file, a script or a recipe."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Labels
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QApplication, QPushButton, QWidget

from napari_brainseg.files.names import stem
from napari_brainseg.files.writing import FORMAT_NAMES, IMAGE_ENDINGS, LABEL_ENDINGS, LEGEND_TABLES
from napari_brainseg.layers.reading import grid_of, layer_paths
from napari_brainseg.plugin import scripts, writer
from napari_brainseg.plugin.api_calls import CompletedCall
from napari_brainseg.plugin.default_layers import opened_from
from napari_brainseg.plugin.outputs import OutputLayers
from napari_brainseg.plugin.widgets.controls import Text, ask_where_to_save, button, row, stack
from napari_brainseg.plugin.widgets.runner import Background


class Saver(QWidget):
    """A row of buttons that write in the background, and say what became of it."""

    def __init__(self) -> None:
        super().__init__()
        self.message = Text()
        self._buttons = row()
        self._background = Background(self, stoppable=False)
        self._background.failed.connect(self.message.say)
        self._background.busy_changed.connect(self.setDisabled)
        stack(self, self._buttons, self.message)

    def add(self, text: str, tip: str, clicked: Callable[[], None]) -> QPushButton:
        self._buttons.addWidget(added := button(text, tip, clicked))
        return added

    def save(self, suggestion: Path, endings: Iterable[str], write: Callable[[Path], Any]) -> None:
        """Ask for a path, and `write` to it."""
        if path := ask_where_to_save(self, suggestion, endings):
            self.message.say("Saving…")
            self._background.start(
                partial(write, path), lambda _: self.message.say(f"Saved {path}")
            )

    def copy(self, compose: Callable[[], str], said: str) -> None:
        """Put the text from `compose` on the clipboard."""

        def done(text: str) -> None:
            if clipboard := QApplication.clipboard():
                clipboard.setText(text)
                self.message.say(said)

        self._background.start(compose, done)


def suggested_path(layer: Any, name: str) -> Path:
    """A file among those of the patient that `layer` shows, or else in the working folder."""
    files = layer_paths(layer) if layer else []
    origin = (layer and opened_from(layer)) or (Path(files[0]) if files else Path.cwd())
    return (origin if origin.is_dir() else origin.parent) / re.sub(r"[^\w.+-]+", "_", name)


def layer_endings(layer: Any, layers: list[Any]) -> list[str]:
    """The endings that a layer can be saved with beside `layers`, the most fitting first."""
    is_labels, grid = isinstance(layer, Labels), grid_of(layer)
    # A JPEG's or PNG's user expects a picture back, and only TIFF holds fractions.
    picture = layer.ndim == 2 and not grid.sized
    first = (".png" if is_labels else ".tif") if picture else ".nii.gz"
    known = (*LABEL_ENDINGS, *LEGEND_TABLES) if is_labels else IMAGE_ENDINGS
    unfit = [".png"] * (grid.slice_shape is None)
    if is_labels and not writer.has_dicom(grid, layers):
        unfit += [".dcm", ".rtstruct.dcm"]
    return list(dict.fromkeys([first, *(x for x in FORMAT_NAMES if x in known and x not in unfit)]))


class Export(Saver):
    """Save, Copy as script and Save recipe, for the last run. Hidden until there is one."""

    lost = Signal()

    def __init__(self, outputs: OutputLayers) -> None:
        super().__init__()
        self.save_layer = self.add("Save…", "Save the layer on the scan's own grid.", self._save)
        self.copy_script = self.add("Copy as script", "Python that makes it again.", self._script)
        self.save_recipe = self.add("Save recipe…", "The steps, for --recipe.", self._recipe)
        self._outputs = outputs
        self.completed: Any = None
        self.layer: Any = None
        self.hide()

    def offer(self, completed: CompletedCall | None, layer: Any = None) -> None:
        """Show the buttons for a layer. One that no run here made can only be saved."""
        self.completed, self.layer = completed, layer
        self.message.say("")
        self.setVisible(layer is not None)
        for each in (self.copy_script, self.save_recipe):
            each.setEnabled(completed is not None)

    def refresh(self, layers: list[Any]) -> None:
        """Hide, and say `lost`, if the layer is no longer among `layers`."""
        if self.layer is not None and self.layer not in layers:
            self.offer(None)
            self.lost.emit()

    def _save(self) -> None:
        data, state, kind = self.layer.as_layer_data_tuple()
        is_labels = kind == "labels"
        name = stem(self.layer.name) + (" labels" if is_labels else "")
        layers = list(self._outputs.viewer.layers)
        endings = layer_endings(self.layer, layers)
        lead = self.completed.call.lead if self.completed else self.layer
        suggestion = suggested_path(lead, name + endings[0])
        self.save(suggestion, endings, lambda path: writer.save(path, data, state, kind, layers))

    def _script(self) -> None:
        painted = self.layer.data.copy() if self._outputs.is_edited(self.layer) else None
        said = "Copied the script." if painted is None else "Copied the script, with your painting."
        self.copy(partial(scripts.script_of, self.completed, painted), said)

    def _recipe(self) -> None:
        completed = self.completed
        suggestion = suggested_path(completed.call.lead, "recipe.json")
        self.save(suggestion, [".json"], lambda path: scripts.save_recipe(completed, path))
