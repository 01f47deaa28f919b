"""The Segment widget: from the scans to an outline, its volume, and corrections."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import napari_brainseg as bs
from napari_brainseg.api.result import Result, result_layer
from napari_brainseg.core.pipelines import PIPELINES
from napari_brainseg.layers.adding import LayerData
from napari_brainseg.layers.viewing import show_largest_slice
from napari_brainseg.plugin.api_calls import ApiCall, CompletedCall
from napari_brainseg.plugin.default_layers import has_voxels
from napari_brainseg.plugin.editing.edited_layer import EditedLayer
from napari_brainseg.plugin.editing.lesions import LabelMeasures, measures_of
from napari_brainseg.plugin.optional_layers import probability_layers, stage_layers
from napari_brainseg.plugin.widgets.choosers import ContrastChooser, LayerChooser
from napari_brainseg.plugin.widgets.controls import (
    AMBER,
    ITALIC,
    Form,
    Text,
    TextField,
    browse,
    collapsible,
    row,
)
from napari_brainseg.plugin.widgets.export import Export
from napari_brainseg.plugin.widgets.forms import Picker, shared_options
from napari_brainseg.plugin.widgets.optional import OptionalLayers
from napari_brainseg.plugin.widgets.panel import EditingPanel


class _SegmentOutput(NamedTuple):
    completed: CompletedCall
    layer: LayerData
    measures: LabelMeasures


def _title_of(call: ApiCall) -> str:
    return call.options.get("pipeline") or Path(call.options["model"]).stem


class SegmentWidget(EditingPanel):
    """Outline a tumour, the tissues or lesions."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.outputs = self.workspace.outlines
        self.contrasts = ContrastChooser(self.workspace)
        self.pipeline = Picker(PIPELINES, "tumour")
        self.model = TextField(
            "The built-in one", "A taught model's file, which takes the pipeline's place."
        )
        self.model.setClearButtonEnabled(True)
        self.choose_model = browse(
            "Choose…", "Choose a taught model's file.", self.model.setText, "*.model;;*"
        )
        self.mask_chooser = LayerChooser(has_voxels, "A brain mask. By default it is found.")
        self.strokes = LayerChooser(has_voxels, "1 marks lesion, and 2 marks not lesion.")
        self.shared = shared_options(bs.segment)
        self.warnings, self.notes = Text(accent=AMBER), Text(ITALIC)
        self.export = Export(self.outputs)
        self.export.save_layer.hide()  # The editor has the one Save.
        self.probability = OptionalLayers(
            "Probability", "Add a layer of how sure it is.", probability_layers, self, self.export
        )
        self.stages = OptionalLayers(
            "Stages", "Add a hidden layer for each stage's image.", stage_layers, self, self.export
        )

        self.export.lost.connect(self._forget)
        self.model.textChanged.connect(self._follow_model)
        inputs = Form(("Brain mask", self.mask_chooser), ("Strokes", self.strokes))
        self.setup = collapsible(
            "Scans and pipeline",
            self.contrasts,
            Form(("Pipeline", self.pipeline), ("Model", row(self.model, self.choose_model))),
            self.pipeline.summary,
            collapsible("Options", self.pipeline.options, inputs, self.shared),
            Form(("Also add", row(self.probability, self.stages))),
        )
        self.setup.expand(False)
        self.lay_out(
            self.setup,
            self.runner,
            self.warnings,
            self.controls,
            self.export,
            self.notes,
        )

    def detach(self) -> None:
        self._forget()

    def refresh(self, layers: list[Any]) -> None:
        super().refresh(layers)
        for part in (self.mask_chooser, self.strokes, self.export):
            part.refresh(layers)
        self.contrasts.refresh()

    def run(self) -> None:
        options = {"pipeline": self.pipeline.currentText(), **self.pipeline.values()}
        if model := self.model.value:
            options = {"model": model}
        inputs = {"mask": self.mask_chooser.layer, "strokes": self.strokes.layer}
        call = ApiCall("segment", dict(self.visit.images), options | self.shared.values(), inputs)
        scans, name = self.visit.scans, f"{self.visit.label} {_title_of(call)}"

        def work() -> _SegmentOutput:
            completed = call.execute(scans)
            layer = result_layer(completed.output).with_keywords(name=name)
            return _SegmentOutput(completed, layer, measures_of(completed.output))

        self.start(call.layers, work, self._show)

    def present(self, result: Result) -> None:
        """Show a result that was made elsewhere, ready to be corrected and saved."""
        with self.editor.state.not_following():
            layer = result.add_to(self.viewer)
        show_largest_slice(self.viewer, layer)
        for step in result.history[-1:]:
            self.pipeline.setCurrentText(step["options"].get("pipeline", ""))
        self.editor.open(layer, EditedLayer(layer, self.visit.images, result=result))
        self._report(result)

    def _follow_model(self, path: str) -> None:
        for part in (self.pipeline, self.pipeline.summary, self.pipeline.options):
            part.setEnabled(not path.strip())

    def _show(self, outline: _SegmentOutput) -> Iterator[None]:
        completed, call, editor = outline.completed, outline.completed.call, self.editor
        key = (call.lead.unique_id, _title_of(call))
        editor.tools.finish()
        before, shown = self.outputs.get(key), self.export.layer
        # An earlier outline of the visit would show through.
        if shown is None and editor.edit and editor.edit.layer not in call.layers:
            shown = editor.edit.layer
        with editor.state.not_following():
            layer = self.outputs.place(key, outline.layer, inputs=call.layers, instead_of=shown)
        self.warnings.say("")
        if before not in (None, layer) and before in self.viewer.layers:
            self.warnings.say(f"{before.name!r} is kept, hidden. The new one lacks its edits.")
        self.export.offer(completed, layer)
        # The model as it was read, whatever becomes of its file.
        model = completed.output.history[-1]["options"].get("model")
        edit = EditedLayer(
            layer, call.sources, scan=completed.scan, result=completed.output, model=model
        )
        editor.open(layer, edit, outline.measures)
        self._report(completed.output)
        if layer is not before:
            yield
        if before is None:
            editor.display.go_to_lesion(0, 1)
        elif outline.measures.lesions:
            editor.display.go_to_lesion()
        self.probability.refresh()
        self.stages.refresh()

    def _report(self, result: Result) -> None:
        self.notes.say(note for note in result.notes if note not in result.doubts)
        self.setup.collapse(False)

    def forget_patient(self) -> None:
        self.mask_chooser.reset()
        self.strokes.reset()
        self.shared.fields["insist"].value = False
        self._forget()
        if self.visit.edited is None:
            self.setup.expand(False)
        else:
            self.setup.collapse(False)  # The editor needs the room.

    def _forget(self) -> None:
        self.export.offer(None)
        self.warnings.say("")
        self.notes.say("")
