"""Describe's further pages: regions with maps, radiomics, and the template with an atlas."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from qtpy.QtWidgets import QLayout, QWidget

import napari_brainseg as bs
from napari_brainseg.api.result import result_layer
from napari_brainseg.api.scan import Scan, scan_layers
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.options import options_of
from napari_brainseg.files.scans.maps import with_maps
from napari_brainseg.layers.adding import LayerData, add
from napari_brainseg.plugin import reader
from napari_brainseg.plugin.default_layers import map_name
from napari_brainseg.plugin.inputs import ScanCache, Sources
from napari_brainseg.plugin.widgets.choosers import CheckList
from napari_brainseg.plugin.widgets.controls import (
    AMBER,
    Form,
    Text,
    TextField,
    browse,
    button,
    caption,
    collapsible,
    row,
)
from napari_brainseg.plugin.widgets.export import Saver, suggested_path
from napari_brainseg.plugin.widgets.forms import OptionsForm
from napari_brainseg.plugin.widgets.panel import Panel
from napari_brainseg.plugin.widgets.table import MetricsTable
from napari_brainseg.plugin.workspace.opening import add_in_template

_USUAL_MAPS = ("adc", "fa", "md", "cbv", "rcbv", "cbf", "rcbf", "ktrans", "pet", "suv")


class Subject(NamedTuple):
    """The labels to describe and their scan. `options` give the labels' kind and numbering."""

    labels: Any
    sources: Sources
    maps: Sources
    options: dict[str, Any]
    scans: ScanCache

    @property
    def layers(self) -> list[Any]:
        return [self.labels, *self.sources.values(), *self.maps.values()]

    def scan(self, *, maps: bool = False) -> Scan:
        if self.labels is None:
            raise InputError("No labels are chosen. Run Segment first, or open a mask.")
        scan = self.scans.read(self.sources).scan
        return with_maps(scan, self.maps) if maps and self.maps else scan


class Page:
    """The `parts` of a page, with a `table` that it fills in its panel's background."""

    parts: list[QWidget | QLayout]

    def __init__(self, panel: Panel, subject: Callable[[], Subject], table: MetricsTable) -> None:
        self._panel, self._subject, self.table = panel, subject, table
        self.doubts = Text(accent=AMBER)

    def compute(self, subject: Subject, scan: Scan) -> Any:
        raise NotImplementedError

    def run(self) -> None:
        subject = self._subject()

        def work() -> tuple[Any, Scan]:
            return self.compute(subject, scan := subject.scan(maps=True)), scan

        def done(found: tuple[Any, Scan]) -> None:
            self.table.show_rows(found[0])
            self.doubts.say(found[1].doubts)

        self._panel.start(subject.layers, work, done)

    def clear(self) -> None:
        self.table.clear()
        self.doubts.say("")


class RegionsPage(Page):
    """Each label's size, intensities and texture, and its values in the ticked maps."""

    def __init__(self, panel: Panel, subject: Callable[[], Subject]) -> None:
        super().__init__(panel, subject, MetricsTable("regions.csv"))
        self.maps = CheckList("Tick the images to measure in each region.", most_rows=3)
        self.add = browse("Add a map…", "Open a map, such as ADC or CBV.", self.open_map, "*")
        self._offered: list[Any] = []
        self.parts = [row(self.maps, self.add), self.doubts, self.table]

    @property
    def chosen(self) -> Sources:
        """The ticked layers, by the names that they have in the table."""
        chosen: dict[str, Any] = {}
        for layer in self.maps.ticked:
            name = map_name(layer, _USUAL_MAPS)
            chosen[f"{name}_{len(chosen) + 1}" if name in chosen else name] = layer
        return chosen

    def refresh(self, ticked: Any = None) -> bool:
        """List the visit's images that are no contrast, and return whether the ticks changed."""
        layers, before = self._panel.visit.other_images, self.maps.ticked
        usual = [x for x in layers if map_name(x, _USUAL_MAPS) in _USUAL_MAPS]
        new = [each for each in usual if each not in self._offered]
        self.maps.blockSignals(True)
        self.maps.offer([(each.name, each) for each in layers], [*before, *new, ticked])
        self.maps.blockSignals(False)
        self.maps.setVisible(bool(layers))
        self._offered = layers
        return self.maps.ticked != before

    def open_map(self, path: str) -> None:
        panel, visit = self._panel, self._panel.visit

        def work() -> LayerData:
            layers = reader.layers_in([path])
            if [each.kind for each in layers] != ["image"]:
                raise InputError(f"{path} is not one image. Choose the file of one map.")
            return layers[0].with_keywords(visible=False)

        def done(new: LayerData) -> None:
            active = panel.viewer.layers.selection.active
            with panel.workspace.adding_to(visit):
                layer = add(panel.viewer, new)
            panel.viewer.layers.selection.active = active
            self.refresh(ticked=layer)
            self.run()

        if visit.images:
            panel.workspace.choose_images(visit, visit.images)  # The map is not to become its scan.
            panel.start(visit.images.values(), work, done)

    def compute(self, subject: Subject, scan: Scan) -> Any:
        frame = bs.measure(subject.labels, scan, **subject.options).drop(columns="label")
        if (frame["region"] == "whole").any():  # For a tumour, the two rows are the same.
            frame = frame[frame["region"] != "foreground"].reset_index(drop=True)
        first = [
            x for x in frame if x in ("region", "volume_ml") or x.partition("_")[2] in scan.maps
        ]
        return frame[[*first, *frame.columns.drop(first)]]


class RadiomicsPage(Page):
    def __init__(self, panel: Panel, subject: Callable[[], Subject]) -> None:
        super().__init__(panel, subject, MetricsTable("radiomics.csv", turned=True))
        self.settings = OptionsForm(options_of(bs.radiomics))
        self.button = button("Compute", "Each contrast takes some seconds.", self.run)
        self.settings.changed.connect(self.clear)
        self.parts = [
            caption("Shape, intensity and texture for each region and contrast, as IBSI defines."),
            collapsible("Settings", self.settings),
            self.button,
            self.doubts,
            self.table,
        ]

    def run(self) -> None:
        self._values = self.settings.values()
        super().run()

    def compute(self, subject: Subject, scan: Scan) -> Any:
        return bs.radiomics(subject.labels, scan, **subject.options, **self._values)


class TemplatePage(Page):
    """The outline in ICBM152's space, its transform, and the regions of a user's atlas."""

    def __init__(self, panel: Panel, subject: Callable[[], Subject]) -> None:
        super().__init__(panel, subject, MetricsTable("atlas.csv"))
        self.saver = Saver()
        self.show = self.saver.add(
            "Show in the template", "Add the scan and labels in ICBM152 to the list.", self._show
        )
        self.save = self.saver.add("Save transform…", "For ANTs or ITK.", self._save)
        self.atlas = TextField("None", "An image of labels in ICBM152, or a folder of masks.")
        self.atlas.returnPressed.connect(self.run)
        choices = (
            browse("File…", "Choose an atlas in ICBM152.", self.take_atlas, "*"),
            browse("Folder…", "Choose a folder with a mask for each region.", self.take_atlas),
        )
        self.parts = [
            caption("The template is the standard brain ICBM152, in MNI space."),
            self.saver,
            Form(("Your atlas", row(self.atlas, *choices))),
            caption("An atlas, such as tracts, gives each lesion's overlap and distance."),
            self.doubts,
            self.table,
        ]

    def take_atlas(self, path: str) -> None:
        self.atlas.setText(path)
        self.run()

    def run(self) -> None:
        self._atlas = self.atlas.value
        self.clear()
        if self._atlas:
            super().run()

    def clear(self) -> None:
        super().clear()
        self.saver.message.say("")

    def compute(self, subject: Subject, scan: Scan) -> Any:
        asked = {"atlas": self._atlas, "by_region": True, **subject.options}
        return bs.describe(subject.labels, scan, **asked)

    def _show(self) -> None:
        from napari_brainseg.api.to_template import template_scan

        panel, subject, visit = self._panel, self._subject(), self._panel.visit
        role, title = visit.role or "", f"{visit.label} in ICBM152"

        def work() -> list[LayerData]:
            moved = bs.to_template(subject.labels, scan := subject.scan())
            if not isinstance(moved, bs.Result):
                raise InputError(f"{subject.labels.name!r} holds no labels. Choose an outline.")
            shown = role if role in scan.images else next(iter(scan.images))
            image = moved.transform.apply(Scan({shown: scan.images[shown]}, scan.grid, visit.label))
            assert isinstance(image, Scan)
            template, own = (scan_layers(each)[0] for each in (template_scan(), image))
            labels = result_layer(moved).with_keywords(name=f"{subject.labels.name} ICBM152")
            return [own.with_keywords(visible=False), template, labels]

        def done(layers: list[LayerData]) -> None:
            add_in_template(panel.workspace, title, layers)
            if panel.tabs:
                panel.tabs.bring_forward("Edit")  # It has the doubts, and Save.
            if edit := panel.editor.edit:
                edit.seek_lesion = True

        panel.start(subject.layers, work, done)

    def _save(self) -> None:
        subject = self._subject()

        def write(path: Path) -> None:
            bs.to_template(subject.labels, subject.scan()).transform.save(path, overwrite=True)

        name = f"{self._panel.visit.label} to ICBM152.nii.gz"
        self.saver.save(suggested_path(self._panel.visit.lead, name), [".nii.gz"], write)
