"""The Describe widget: the lesion table and its lines, the report, and further tables."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import napari_brainseg as bs
from napari_brainseg.core.doubts import doubts_in
from napari_brainseg.layers.placement import layer_indices
from napari_brainseg.layers.viewing import PLANES, show_core_index, show_plane
from napari_brainseg.plugin import default_layers
from napari_brainseg.plugin.editing.lines import Line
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
    tabbed,
)
from napari_brainseg.plugin.widgets.describe_lines import LineOverlay, centre_of, lines_on
from napari_brainseg.plugin.widgets.describe_pages import (
    RadiomicsPage,
    RegionsPage,
    Subject,
    TemplatePage,
)
from napari_brainseg.plugin.widgets.export import Saver, suggested_path
from napari_brainseg.plugin.widgets.label_watcher import LabelWatcher
from napari_brainseg.plugin.widgets.panel import Panel
from napari_brainseg.plugin.widgets.table import MetricsTable

if TYPE_CHECKING:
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
            "automatic",
            "Another numbering: decathlon, or 1=oedema,2=core,3=enhancing",
        )
        self.corrected = checkbox(
            "A person drew or corrected these labels",
            "The report then says so. Painting on a result here is noticed without this.",
        )
        self.lines = checkbox("Show diameters and midline", "Each is drawn in its own slice.")
        self.lines.setChecked(True)
        self.headline = Text(HEADLINE)
        self.summary, self.doubts = Text(), Text(accent=AMBER)
        self.notes = Text(ITALIC)
        self.saver = Saver()
        self.save_report = self.saver.add("Save report…", "One page, to print.", self._report)
        self.save_picture = self.saver.add("Save picture…", "A PNG for a slide.", self._picture)
        self.show_midline = self.saver.add("Midline", "Go to its slice.", self._go_to_midline)
        self.table = MetricsTable("lesions.csv", left_out=["doubts"])
        self.table.view.setToolTip("Click a lesion to go to it.")
        self.regions = RegionsPage(self, self._subject)
        self.radiomics = RadiomicsPage(self, self._subject)
        self.template = TemplatePage(self, self._subject)
        self._pages = self.regions, self.radiomics, self.template
        self.results = tabbed(
            {
                "Lesions": [self.headline, self.summary, self.doubts, self.saver, self.table],
                "Regions": self.regions.parts,
                "Radiomics": self.radiomics.parts,
                "Template": self.template.parts,
                "Notes": [self.notes],
            }
        )
        self.drawn: dict[str, list[Line]] = {}
        self._described: Description | None = None
        self._outdated = True
        self._overlay: LineOverlay | None = None
        self._watcher = LabelWatcher(self)

        self._watcher.edited.connect(self._forget)
        self.labels.changed.connect(self._forget)
        self.lines.toggled.connect(self._draw)
        self.table.row_clicked.connect(self._go_to_lesion)
        self.results.currentChanged.connect(self._fill_page)
        self.regions.maps.itemChanged.connect(self._on_maps)
        options = Form(("Kind", self.kind), ("Numbering", self.numbering))
        self.runner.buttons.insertWidget(0, self.labels, 2)
        self.runner.buttons.setStretch(1, 1)
        self.lay_out(
            collapsible("Options", options, self.corrected, self.lines),
            self.runner,
            self.results,
            stretch=self.results,
        )
        self._forget()

    def refresh(self, layers: list[Any]) -> None:
        self.labels.refresh(layers, self.visit.label)
        if self.regions.refresh():
            self._on_maps()

    def forget_patient(self) -> None:
        self.labels.reset()
        self._forget()

    def on_visibility_change(self) -> None:
        """It describes the visit's outline unasked, whenever that is new and it is in view."""
        super().on_visibility_change()
        self._draw()
        ready = self.visit.outline and self.visit.images and not self.visit.in_template
        if self._outdated and ready and self._open and in_view(self) and not self.runner.busy:
            self._describe(moving=not self.workspace.kept_place)

    def detach(self) -> None:
        self._forget()

    def _subject(self) -> Subject:
        kind = self.kind.stated
        options = {"kind": kind, "numbering": self.numbering.value}
        visit, labels = self.visit, self.labels.layer
        self._watcher.watch(labels)
        return Subject(labels, dict(visit.images), self.regions.chosen, options, visit.scans)

    def run(self) -> None:
        self._describe(moving=True)

    def _describe(self, *, moving: bool) -> None:
        def work() -> tuple["Description", dict[str, list[Line]]]:
            from napari_brainseg.api.describe import description_of

            described = description_of(subject.labels, subject.scan(), **subject.options)
            return described, lines_on(subject.labels, described)

        self._forget()
        self._outdated, subject = False, self._subject()
        self.start(subject.layers, work, partial(self._show, moving))

    def _show(self, moving: bool, found: tuple["Description", dict[str, list[Line]]]) -> None:
        from napari_brainseg.measures.lesion_words import lesion_in_words, patient_in_words

        described, self.drawn = found
        self._described = described
        headline, *rest = patient_in_words(described)
        self.headline.say(headline)
        self.summary.say([*(f"{lesion_in_words(row)}." for row in described.rows[:1]), *rest])
        self.doubts.say(doubts := doubts_in(described.notes))
        notes = [note for note in described.notes if note not in doubts]
        self.notes.say(notes)
        self.results.setTabVisible(self.results.count() - 1, bool(notes))
        self.table.show_rows(described.table(), first=_FIRST_COLUMNS)
        self.show_midline.setEnabled(described.shift is not None)
        if described.rows and moving:
            self._go_to(1)
        self._draw()
        self._fill_page()

    def _fill_page(self) -> None:
        """Radiomics is slow, and waits to be asked for."""
        page = {1: self.regions, 3: self.template}.get(self.results.currentIndex())
        if page and self._described and page.table.model.frame is None:
            page.run()
        elif not (self._described or self.runner.busy):  # Another page's work took its place.
            self._outdated = True
            self._appearing.start()

    def _on_maps(self) -> None:
        if self._described:
            self.runner.cancel()
        self.regions.clear()
        self.radiomics.clear()
        self._fill_page()

    def _draw(self) -> None:
        shown = self.lines.isChecked() and self._open and in_view(self)
        if self._overlay is None and shown and self.drawn and self.editor.display.canvas:
            self._overlay = LineOverlay(self.editor.display)
        if self._overlay and self.editor.display.canvas:
            self._overlay.draw(self.labels.layer, self.drawn if shown else {})

    def _forget(self) -> None:
        self.runner.cancel()
        self._watcher.watch()
        self._described, self.drawn, self._outdated = None, {}, True
        for text in (self.headline, self.summary, self.doubts, self.notes, self.saver.message):
            text.say("")
        self.table.clear()
        for page in self._pages:
            page.clear()
        for table in (self.table, *(page.table for page in self._pages)):
            table.folder = suggested_path(self.visit.lead, "table").parent
        self.show_midline.setEnabled(False)
        self.results.setTabVisible(self.results.count() - 1, False)
        self._draw()
        self._appearing.start()

    def _go_to_lesion(self, row: int) -> None:
        self._go_to(int(self.table.frame["lesion"].iloc[row]))

    def _go_to(self, lesion: int) -> None:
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
        subject = self._subject()
        write = partial(bs.write_report, corrected=self.corrected.isChecked(), overwrite=True)
        self.saver.save(
            suggested_path(self.visit.lead, name),
            [Path(name).suffix],
            lambda path: write(subject.labels, subject.scan(), path, **subject.options),
        )
