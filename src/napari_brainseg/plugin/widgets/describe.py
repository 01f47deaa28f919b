"""The Describe widget: the lesion table, its lines as layers, and the report."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import napari_brainseg as bs
from napari_brainseg.core.doubts import doubts_in
from napari_brainseg.core.errors import InputError
from napari_brainseg.layers.adding import remove
from napari_brainseg.layers.placement import layer_indices
from napari_brainseg.layers.viewing import PLANES, show_core_index, show_plane
from napari_brainseg.plugin import default_layers
from napari_brainseg.plugin.widgets.canvas import in_view
from napari_brainseg.plugin.widgets.choosers import LayerChooser
from napari_brainseg.plugin.widgets.controls import (
    AMBER,
    HEADLINE,
    ITALIC,
    Dropdown,
    Form,
    Text,
    TextField,
    checkbox,
    collapsible,
)
from napari_brainseg.plugin.widgets.export import Saver, suggested_path
from napari_brainseg.plugin.widgets.label_watcher import LabelWatcher
from napari_brainseg.plugin.widgets.panel import Panel
from napari_brainseg.plugin.widgets.runner import Background
from napari_brainseg.plugin.widgets.table import MetricsTable

if TYPE_CHECKING:
    from napari_brainseg.api.scan import Scan
    from napari_brainseg.measures.lesions import Description

_FIRST_COLUMNS = ["lesion", "side", "lobe"]


class DescribeWidget(Panel):
    """Say where each lesion is and how it measures, and save that as a page or a picture."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.labels = LayerChooser(
            default_layers.has_voxels,
            "The outline.",
            guess=lambda _: self.visit.outline,
            optional=False,
        )
        self.kind = Dropdown(["auto", "tumour", "lesions"], "How to read the labels.")
        self.numbering = TextField(
            "BraTS, or as the labels",
            "Another numbering: decathlon, or 1=oedema,2=core,3=enhancing",
        )
        self.corrected = checkbox(
            "A person drew or corrected these labels",
            "The report then says so. Painting on a result here is noticed without this.",
        )
        self.lines = checkbox("Show diameters and midline", "Add them as layers.")
        self.lines.setChecked(True)
        self.headline = Text(HEADLINE)
        self.summary, self.doubts = Text(), Text(accent=AMBER)
        self.notes = Text(ITALIC)
        self.saver = Saver()
        self.save_report = self.saver.add("Save report…", "One page, to print.", self._report)
        self.save_picture = self.saver.add("Save picture…", "A PNG for a slide.", self._picture)
        self.show_midline = self.saver.add("Midline", "Go to its slice.", self._go_to_midline)
        self.table = MetricsTable("lesions.csv")
        self.table.view.setToolTip("Click a lesion to go to it.")
        self._described: Description | None = None
        self._outdated = False
        self._lines: list[Any] = []
        self._drawn: list[Any] = []
        self._watcher = LabelWatcher(self)
        self._drawing = Background(self)

        self._drawing.failed.connect(self.runner.error.say)
        self._watcher.edited.connect(self._outdate)
        self.labels.changed.connect(self._forget)
        self.lines.toggled.connect(self._follow_lines)
        self.table.row_clicked.connect(self._go_to_lesion)
        options = Form(("Kind", self.kind), ("Numbering", self.numbering))
        self.lay_out(
            Form(("Labels", self.labels)),
            collapsible("Options", options, self.corrected),
            self.lines,
            self.runner,
            self.headline,
            self.summary,
            self.doubts,
            self.saver,
            self.table,
            self.notes,
            stretch=self.table,
        )
        self._forget()

    def refresh(self, layers: list[Any]) -> None:
        self.labels.refresh(layers)

    def forget_patient(self) -> None:
        """A table that was shown goes on to the next visit."""
        self._outdated |= self._described is not None or self.runner.busy
        self.labels.reset()
        self._forget()
        self._appearing.start()

    def on_visibility_change(self) -> None:
        super().on_visibility_change()
        if self._outdated and in_view(self) and self.visit.outline and self.visit.images:
            self.run()

    def detach(self) -> None:
        self._watcher.watch()

    def _asked(self) -> tuple[Any, Mapping[str, Any], dict[str, Any]]:
        kind = self.kind.currentText() if self.kind.currentIndex() else None
        options = {"kind": kind, "numbering": self.numbering.value}
        return self.labels.layer, dict(self.visit.images), options

    def _scan(self, labels: Any, sources: Mapping[str, Any]) -> "Scan":
        if labels is None:
            raise InputError("No labels are chosen. Run Segment first, or open a mask.")
        return (self.workspace.visit_of(labels) or self).scans.read(sources).scan

    def run(self) -> None:
        labels, sources, options = self._asked()
        self._outdated = False

        def work() -> tuple["Description", list[Any]]:
            from napari_brainseg.api.describe import description_of
            from napari_brainseg.plugin.lesion_layers import line_layers

            described = description_of(labels, self._scan(labels, sources), **options)
            # With numba, napari compiles for seconds when it makes its first Shapes layer.
            return described, line_layers(described, labels.name)

        self._forget()
        self._watcher.watch(labels)
        self.start([labels, *sources.values()], work, self._show)

    def _show(self, found: tuple["Description", list[Any]]) -> Iterator[None]:
        from napari_brainseg.measures.lesion_words import lesion_in_words, patient_in_words

        described, self._lines = found
        self._described = described
        headline, *rest = patient_in_words(described)
        self.headline.say(headline)
        self.summary.say([*(f"{lesion_in_words(row)}." for row in described.rows[:1]), *rest])
        self.doubts.say(doubts := doubts_in(described.notes))
        self.notes.say(note for note in described.notes if note not in doubts)
        frame = described.table()
        self.table.show_rows(frame[[*_FIRST_COLUMNS, *frame.columns.drop(_FIRST_COLUMNS)]])
        self.show_midline.setEnabled(described.shift is not None)
        yield
        if described.rows:
            self._go_to(1)
        self._follow_lines()

    def _draw(self) -> Iterator[None]:
        """Show the lines, in the last run's layers where they fit: napari is slow to remove one."""
        from napari_brainseg.plugin.lesion_layers import take_lines

        layers, old = self.viewer.layers, self._drawn
        for layer in [each for each in old if each in layers]:
            self.workspace.hand_over(layer, self.visit)
        if self._lines is not old:
            self._lines = self._drawn = [
                next((each for each in old if each in layers and take_lines(each, new)), new)
                for new in self._lines
            ]
            remove(self.viewer, [each for each in old if each not in self._drawn])
        for layer in self._drawn:
            yield
            layer.visible = True
            if layer not in layers:
                active = layers.selection.active
                layers.append(layer)
                layers.selection.active = active

    def _follow_lines(self) -> None:
        self._drawing.cancel()
        if self.lines.isChecked() and self._described:
            self._drawing.spread(self._draw())
        else:
            for layer in self._drawn:
                layer.visible = False

    def _forget(self) -> None:
        self.runner.cancel()
        self._watcher.watch()
        self._described, self._lines = None, []
        for text in (self.headline, self.summary, self.doubts, self.notes):
            text.say("")
        self.table.clear()
        self.show_midline.setEnabled(False)
        # The layer list may be in the middle of a change, so these go at the next drawing.
        self._follow_lines()

    def _outdate(self) -> None:
        self._forget()
        self.summary.say("The labels have changed. Run it again.")

    def _go_to_lesion(self, row: int) -> None:
        self._go_to(int(self.table.frame["lesion"].iloc[row]))

    def _go_to(self, lesion: int) -> None:
        from napari_brainseg.plugin.lesion_layers import centre_of

        if self._described:
            self._show_point(centre_of(self._described, lesion))

    def _go_to_midline(self) -> None:
        if self._described and (shift := self._described.shift):
            self._show_point(shift.line[1])

    def _show_point(self, index: Any) -> None:
        """Move the sliders to a core index, in the plane that holds the lines."""
        if self._described is None or len((grid := self._described.grid).shape) < 3:
            return
        start, end = layer_indices(grid, np.array([np.zeros(3), np.eye(3)[self._described.axial]]))
        across, dims = int(np.abs(end - start).argmax()), self.viewer.dims
        if dims.ndisplay == 2 and dims.order[-3] != dims.ndim - 3 + across:
            show_plane(self.viewer, list(PLANES)[across], self.labels.layer)
        show_core_index(self.viewer, grid, index)

    def _report(self) -> None:
        self._save("report.html")

    def _picture(self) -> None:
        self._save("slide.png")

    def _save(self, name: str) -> None:
        labels, sources, options = self._asked()
        write = partial(bs.write_report, corrected=self.corrected.isChecked(), overwrite=True)
        lead = self.visit.lead
        self.saver.save(
            Path(name) if lead is None else suggested_path(lead, name),
            [Path(name).suffix],
            lambda path: write(labels, self._scan(labels, sources), path, **options),
        )
