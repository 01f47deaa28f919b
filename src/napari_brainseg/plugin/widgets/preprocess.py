"""The Preprocess widget: one step at a time, with a preview."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

from napari_brainseg.api.scan import scan_layers
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.filters import FILTERS
from napari_brainseg.layers.adding import LayerData
from napari_brainseg.layers.viewing import Slider
from napari_brainseg.plugin.api_calls import ApiCall, CompletedCall
from napari_brainseg.plugin.default_layers import (
    AID,
    as_channels,
    guess_image,
    has_voxels,
    is_image,
)
from napari_brainseg.plugin.inputs import ScanCache
from napari_brainseg.plugin.preprocessing_steps import ALIGN, DENOISE, STEPS
from napari_brainseg.plugin.widgets.choosers import LayerChooser
from napari_brainseg.plugin.widgets.controls import (
    ITALIC,
    Dropdown,
    Form,
    Text,
    caption,
    checkbox,
    delay,
)
from napari_brainseg.plugin.widgets.export import Export
from napari_brainseg.plugin.widgets.forms import Pages, Picker
from napari_brainseg.plugin.widgets.panel import Panel
from napari_brainseg.plugin.widgets.runner import Background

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
        self.mask_chooser = LayerChooser(has_voxels, "A brain mask. Filters stay inside it.")
        self.preview = checkbox(
            "Preview on this slice",
            "It uses this slice alone, so a volume's result may differ a little.",
        )
        self.export = Export(self.outputs)
        self.notes = Text(ITALIC)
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

    @property
    def _preview_key(self) -> tuple[str, int]:
        return "preview", id(self.workspace.in_hand)

    def attach(self) -> None:
        events = self.viewer.dims.events
        self.links.add([events.point, events.order], self._ask_preview)

    def detach(self) -> None:
        self.preview.setChecked(False)
        self._update_preview()
        self.outputs.remove(*(key for key in self.outputs.keys if key[0] == "preview"))

    def refresh(self, layers: list[Any]) -> None:
        for part in (self.image, self.mask_chooser, self.export):
            part.refresh(layers)
        self.target.refresh(self.viewer.layers)  # It may be another visit's.

    def forget_patient(self) -> None:
        for chooser in (self.image, self.mask_chooser, self.target):
            chooser.reset()
        self.preview.setChecked(False)

    def run(self) -> None:
        self.preview.setChecked(False)
        call, name = self._asked(), self.step.currentData()
        word = self.filter.currentText() if name == DENOISE else STEPS[name].done

        def done(found: tuple[CompletedCall, list[LayerData]]) -> None:
            completed, layers = found
            for number, new in reversed(list(enumerate(layers))):
                key = (call.lead.unique_id, word, number)
                layer = self.outputs.place(key, new, inputs=call.layers)
            self.export.offer(completed, layer)
            self.notes.say(completed.output.notes)

        self.start(call.layers, partial(_processed, call, self.scans, word), done)

    def _asked(self) -> ApiCall:
        name = self.step.currentData()
        sources = as_channels([self.image.layer])
        if name == ALIGN:
            return ApiCall(ALIGN, sources, inputs={"to": self.target.layer})
        options = self.values.form.values() or {name: True}
        if name == DENOISE:
            options = {name: self.filter.currentText(), **self.filter.values()}
        return ApiCall("preprocess", sources, options, {"mask": self.mask_chooser.layer})

    def _follow_step(self) -> None:
        name = self.step.currentData()
        self.summary.setText(STEPS[name].help)
        self.summary.setVisible(name != DENOISE)
        self.values.show_form(name, STEPS[name].options)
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
        call = self._asked()
        if not self.preview.isChecked() or call.step == ALIGN or not call.sources:
            self._previewed = None
            self._previewing.cancel()
            self.outputs.hide(self._preview_key)
            return
        if call.lead.ndim >= 3:
            call = replace(call, slider=Slider.of(self.viewer))
        # Showing a preview moves the sliders' range, which must not ask for the same one again.
        asked = (*call.layers, *call.options.items(), call.slider)
        if asked != self._previewed:
            self._previewed = asked
            self._previewing.start(partial(_processed, call, self.scans, ""), self._show_preview)

    def _show_preview(self, found: tuple[CompletedCall, list[LayerData]]) -> None:
        completed, (layer, *_) = found
        layer.keywords["metadata"][AID] = "preview"
        if "normalise" not in completed.call.options:
            layer = layer.with_keywords(contrast_limits=tuple(completed.call.lead.contrast_limits))
        self.runner.error.say("")
        self.outputs.place(self._preview_key, layer.with_keywords(name="preview"))

    def _preview_failed(self, message: str) -> None:
        self.outputs.hide(self._preview_key)
        self.runner.error.say(f"No preview of this slice. {message}")


def _processed(call: ApiCall, scans: ScanCache, word: str) -> tuple[CompletedCall, list[LayerData]]:
    if call.step == ALIGN and call.inputs["to"] in (None, *call.sources.values()):
        raise InputError("There is nothing to align to. Choose another image under “Align to”.")
    completed = call.execute(scans)
    layers = scan_layers(replace(completed.output, name=f"{call.lead.name} {word}"))
    return completed, [layer.with_checksum() for layer in layers]
