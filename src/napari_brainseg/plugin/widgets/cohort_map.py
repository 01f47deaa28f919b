"""A cohort's map of where its lesions lie."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtWidgets import QWidget

import napari_brainseg as bs
from napari_brainseg.layers.adding import LayerData
from napari_brainseg.layers.viewing import show_voxel
from napari_brainseg.plugin.widgets.controls import AMBER, Dropdown, Form, Text, TextField, stack
from napari_brainseg.plugin.widgets.export import Saver
from napari_brainseg.plugin.widgets.table import MetricsTable
from napari_brainseg.plugin.workspace.model import Workspace
from napari_brainseg.plugin.workspace.opening import add_in_template

if TYPE_CHECKING:
    from napari_brainseg.cohort.maps.result import LesionMap

_ALL, _NOTHING = "all that is labelled", "nothing"


class CohortMap(QWidget):
    """`start` runs work under the panel's Cancel button, once any correction is saved."""

    def __init__(
        self, workspace: Workspace, start: Callable[..., None], workers: Callable[[], int | None]
    ) -> None:
        super().__init__()
        self._workspace, self._start, self._workers = workspace, start, workers
        self._folder = Path()
        self._made: LesionMap | None = None
        self.region = Dropdown([_ALL], "The region to count.")
        self.by = Dropdown([_NOTHING], "A column with groups or a score, to test each voxel by.")
        self.visit = TextField("Each subject's first", "The visit that stands for each subject.")
        self.saver = Saver()
        self.draw = self.saver.add("Draw the map", "Add it to the list and the report.", self._draw)
        self.save = self.saver.add("Save map…", "Save it as NIfTI, with any test.", self._save)
        self.summary, self.notes = Text(), Text(accent=AMBER)
        self.clusters = MetricsTable("clusters.csv")
        self._visit_row = Form(("Visit", self.visit))
        choices = Form(("Region", self.region), ("Compare by", self.by))
        parts = self.saver, self.summary, self.notes, self.clusters
        stack(self, choices, self._visit_row, *parts).setSpacing(3)
        self._tell(None)

    def offer(
        self, folder: Path, regions: Sequence[str], columns: Sequence[str], *, has_visits: bool
    ) -> None:
        if folder != self._folder:
            self._tell(None)
        self._folder = self.clusters.folder = folder
        self._visit_row.setVisible(has_visits)
        for dropdown, entries in (self.region, [_ALL, *regions]), (self.by, [_NOTHING, *columns]):
            chosen = dropdown.currentText()
            dropdown.clear()
            dropdown.addItems(entries)
            dropdown.setCurrentText(chosen)

    def _draw(self) -> None:
        by, region = self.by.stated, self.region.stated
        asked: dict[str, Any] = {"region": region, "visit": self.visit.value}
        draw = partial(
            bs.lesion_map, self._folder, by, workers=self._workers(), progress=False, **asked
        )

        def done(found: tuple["LesionMap", list[LayerData]]) -> None:
            made, layers = found
            add_in_template(self._workspace, f"Map of {self._folder.name}", layers)
            share = self._workspace.layers[1]
            peak = np.unravel_index(share.data.argmax(), share.data.shape)
            show_voxel(self._workspace.viewer, share, tuple(map(int, peak)))
            self._tell(made)

        self._tell(None)
        self._start(lambda: (made := draw(), made.layers()), done)

    def _tell(self, made: "LesionMap | None") -> None:
        self._made = made
        self.save.setEnabled(made is not None)
        self.saver.message.say("")
        self.summary.say(made.summary if made else "")
        self.notes.say(made.notes if made else "")
        self.clusters.show_rows(made.clusters if made else None)
        self.clusters.setVisible(not (made is None or made.clusters is None or made.clusters.empty))

    def _save(self) -> None:
        if self._made:
            save = partial(self._made.save, overwrite=True)
            self.saver.save(self._folder / "lesion_map.nii.gz", [".nii.gz", ".nii"], save)
