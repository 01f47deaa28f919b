"""The Preprocess widget: one step at a time, with a preview."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.filters import FILTERS
from napari_brainseg.layers.adding import LayerData
from napari_brainseg.layers.viewing import Slider
from napari_brainseg.plugin.default_layers import (
    AID,
    as_channels,
    guess_image,
    has_voxels,
    is_image,
)
from napari_brainseg.plugin.inputs import ScanCache
from napari_brainseg.plugin.runs import Made, Run
from napari_brainseg.plugin.steps import ALIGN, DENOISE, STEPS
from napari_brainseg.plugin.widgets.choosers import LayerChooser
from napari_brainseg.plugin.widgets.controls import Dropdown, Form, Text, caption, checkbox, delay
from napari_brainseg.plugin.widgets.export import Export
from napari_brainseg.plugin.widgets.forms import Pages, Picker
from napari_brainseg.plugin.widgets.panel import Panel
from napari_brainseg.plugin.widgets.runner import Background
from napari_brainseg.scan import scan_layers

_PREVIEW = ("preview",)
_SETTLE_MS = 40


class PreprocessWidget(Panel):
    """Clean a scan, or align it to another."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.image = LayerChooser(is_image, "The image.", guess=guess_image, optional=False)
        self.step = Dropdown()
        for name, step in STEPS.items():
            self.step.addItem(step.title, name)
        self.step.setCurrentIndex(list(STEPS).index(DENOISE))
        self.summary = caption()
        self.values = Pages()
        self.filter = Picker(FILTERS, "gaussian")
        self.target = LayerChooser(is_image, "The image whose grid the result takes.")
        self.mask_chooser = LayerChooser(
            has_voxels, "Trusted as the brain. Filters stay inside it."
        )
        self.preview = checkbox(
            "Preview on this slice",
            "It uses this slice alone, so a volume's result may differ a little.",
        )
        self.export = Export(self.outputs)
        self.notes = Text("font-style: italic;")
        self._filter_row = Form(("Filter", self.filter))
        self._target_row = Form(("Align to", self.target))
        self._mask_row = Form(("Brain mask", self.mask_chooser))
        self._previewing = Background(self)
        self._previewed: Hashable = None
        self._settle = delay(self, _SETTLE_MS, self._update_preview)

        self._previewing.failed.connect(self._preview_failed)
        self.step.currentIndexChanged.connect(self._follow_step)
        for part in (self.image, self.mask_chooser, self.values, self.filter.options):
            part.changed.connect(self._ask_preview)
        self.preview.toggled.connect(self._ask_preview)
        self.lay_out(
            Form(("Image", self.image), ("Step", self.step)),
            self.summary,
            self.values,
            self._filter_row,
            self.filter.summary,
            self.filter.options,
            self._target_row,
            self._mask_row,
            self.preview,
            self.runner,
            self.export,
            self.notes,
        )
        self._follow_step()

    def attach(self) -> None:
        events = self.viewer.dims.events
        self.links.add([events.point, events.order], self._ask_preview)

    def detach(self) -> None:
        self.preview.setChecked(False)
        self._update_preview()

    def refresh(self, layers: list[Any]) -> None:
        for part in (self.image, self.target, self.mask_chooser, self.export):
            part.refresh(layers)

    def forget_patient(self) -> None:
        self.mask_chooser.reset()
        self.target.reset()

    def run(self) -> None:
        self.preview.setChecked(False)
        run, name = self._asked(), self.step.currentData()
        word = self.filter.currentText() if name == DENOISE else STEPS[name].done

        def done(found: tuple[Made, list[LayerData]]) -> None:
            made, layers = found
            for number, new in reversed(list(enumerate(layers))):
                key = (run.lead.unique_id, word, number)
                layer = self.outputs.place(key, new, inputs=run.layers)
            self.export.offer(made, layer)
            self.notes.say(made.output.notes)

        self.start(run.layers, partial(_processed, run, self.scans, word), done)

    def _asked(self) -> Run:
        name = self.step.currentData()
        sources = as_channels([self.image.layer])
        if name == ALIGN:
            return Run(ALIGN, sources, inputs={"to": self.target.layer})
        options = self.values.form.values() or {name: True}
        if name == DENOISE:
            options = {name: self.filter.currentText(), **self.filter.values()}
        return Run("preprocess", sources, options, {"mask": self.mask_chooser.layer})

    def _follow_step(self) -> None:
        name = self.step.currentData()
        self.summary.setText(STEPS[name].help)
        self.summary.setVisible(name != DENOISE)
        self.values.turn_to(name, STEPS[name].options)
        for part in (self._filter_row, self.filter.summary, self.filter.options):
            part.setVisible(name == DENOISE)
        self._target_row.setVisible(name == ALIGN)
        self._mask_row.setVisible(name != ALIGN)
        self.preview.setVisible(name != ALIGN)

    def _ask_preview(self, _: Any = None) -> None:
        if self.preview.isChecked() or self._previewed is not None:
            self._settle.start()

    def _update_preview(self) -> None:
        self._settle.stop()
        run = self._asked()
        if not self.preview.isChecked() or run.step == ALIGN or not run.sources:
            self._previewed = None
            self._previewing.cancel()
            self.outputs.remove(_PREVIEW)
            return
        if run.lead.ndim >= 3:
            run = replace(run, slider=Slider.of(self.viewer))
        # Showing a preview moves the sliders' range, which must not ask for the same one again.
        asked = (*run.layers, *run.options.items(), run.slider)
        if asked != self._previewed:
            self._previewed = asked
            self._previewing.start(partial(_processed, run, self.scans, ""), self._show_preview)

    def _show_preview(self, found: tuple[Made, list[LayerData]]) -> None:
        made, (layer, *_) = found
        layer.keywords["metadata"][AID] = "preview"
        if "normalise" not in made.run.options:
            layer = layer.with_keywords(contrast_limits=tuple(made.run.lead.contrast_limits))
        self.runner.error.say("")
        self.outputs.place(_PREVIEW, layer.with_keywords(name="preview"))

    def _preview_failed(self, message: str) -> None:
        self.outputs.remove(_PREVIEW)
        self.runner.error.say(f"No preview of this slice. {message}")


def _processed(run: Run, scans: ScanCache, word: str) -> tuple[Made, list[LayerData]]:
    if run.step == ALIGN and run.inputs["to"] in (None, *run.sources.values()):
        raise InputError("There is nothing to align to. Choose another image under “Align to”.")
    made = run.execute(scans)
    return made, scan_layers(replace(made.output, name=f"{run.lead.name} {word}"))
