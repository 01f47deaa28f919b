"""The Cluster widget: any method on any layers, with its plots."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from napari.layers import Labels

import napari_brainseg as bs
from napari_brainseg.api.result import result_layer
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.layers.adding import LayerData, add
from napari_brainseg.layers.reading import grid_of
from napari_brainseg.layers.viewing import Slider
from napari_brainseg.plugin import figures, optional_layers
from napari_brainseg.plugin.api_calls import ApiCall, CompletedCall
from napari_brainseg.plugin.default_layers import (
    AID,
    as_channels,
    guess_image,
    has_voxels,
    is_image,
)
from napari_brainseg.plugin.inputs import result_from_layer
from napari_brainseg.plugin.widgets.choosers import CheckList, LayerChooser
from napari_brainseg.plugin.widgets.cluster_buttons import ClusterButtons
from napari_brainseg.plugin.widgets.controls import (
    ITALIC,
    Form,
    Text,
    button,
    checkbox,
    collapsible,
    row,
)
from napari_brainseg.plugin.widgets.export import Export
from napari_brainseg.plugin.widgets.forms import ClusterCount, Picker, shared_options
from napari_brainseg.plugin.widgets.optional import OptionalLayers
from napari_brainseg.plugin.widgets.panel import Panel
from napari_brainseg.plugin.widgets.plots import PlotView

# Of the image's width: about 5 mm on a head.
_BRUSH_SHARE = 1 / 48
_SWEEP = "Sweep over k"

_Clustered: TypeAlias = tuple[CompletedCall, LayerData, dict[str, figures.DrawPlot]]


class ClusterWidget(Panel):
    """Cluster voxels by intensity."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.image = LayerChooser(is_image, "The image.", guess=guess_image, optional=False)
        self.channels = CheckList("Tick further images to cluster them as channels.", most_rows=3)
        self.mask_chooser = LayerChooser(
            has_voxels, "By default, all but the background is clustered."
        )
        self.strokes = LayerChooser(has_voxels, "Examples, painted with one label for each class.")
        self.method = Picker(METHODS, "fcm")
        self.n_clusters = ClusterCount()
        self.shared = shared_options(bs.cluster)
        self.slice_only = checkbox("This slice only", "Cluster the slice in view.")
        self.paint = button("Paint", "Paint examples, one label for each class.", self._paint)
        self.sweep = button(_SWEEP, "Plot how well each number of clusters fits.", self._sweep)
        self.legend = ClusterButtons()
        self.plots = PlotView(self.viewer)
        self.export = Export(self.outputs)
        self.memberships = OptionalLayers(
            "Memberships",
            "Add a layer for each soft cluster.",
            optional_layers.probability_layers,
            self,
            self.export,
        )
        self.notes = Text(ITALIC)

        self.runner.buttons.insertWidget(1, self.sweep)
        self.export.lost.connect(self._forget)
        self.image.changed.connect(self._follow_image)
        self.plots.picked.connect(self._take_solution)
        self.legend.chosen.connect(self.extract_cluster)
        self.lay_out(
            Form(
                ("Image", self.image),
                ("Also use", self.channels),
                ("Mask", self.mask_chooser),
                ("Strokes", row(self.strokes, self.paint)),
                ("Method", self.method),
                ("Clusters", self.n_clusters),
            ),
            self.method.summary,
            collapsible("Options", self.method.options, self.shared),
            row(self.slice_only, self.memberships),
            self.runner,
            self.legend,
            self.plots,
            self.export,
            self.notes,
        )

    def attach(self) -> None:
        self.links.add([self.viewer.events.theme], self.plots.redraw)
        self.viewer.mouse_drag_callbacks.append(self._on_press)

    def detach(self) -> None:
        self.viewer.mouse_drag_callbacks.remove(self._on_press)
        self._forget()

    def refresh(self, layers: list[Any]) -> None:
        for part in (self.image, self.mask_chooser, self.strokes, self.export):
            part.refresh(layers)
        self._follow_image()

    def forget_patient(self) -> None:
        self.mask_chooser.reset()
        self.strokes.reset()
        self.channels.untick()
        self.image.reset()
        self._forget()

    def run(self) -> None:
        self._cluster(self._asked("cluster", n_clusters=self.n_clusters.value))

    def _take_solution(self, solution: int) -> None:
        self._cluster(self.export.completed.call.with_options(solution=solution))

    def _cluster(self, call: ApiCall) -> None:
        scans = self.scans

        def work() -> _Clustered:
            completed = call.execute(scans)
            name = f"{completed.scan.name} {call.options['method']}"
            layer = result_layer(completed.output).with_keywords(name=name)
            return completed, layer, figures.cluster_plots(completed.scan, completed.output)

        self.start(call.layers, work, self._show)

    def extract_cluster(self, number: int) -> None:
        """Add one cluster as a mask, and leave the clusters selected for the next click."""
        clusters, key = self.export.layer, (self.export.layer.unique_id, "mask", number)

        def done(mask: LayerData) -> None:
            self.outputs.place(key, mask.with_keywords(opacity=1), inputs=[self.mask_chooser.layer])
            self.viewer.layers.selection.active = clusters

        self.start(
            [clusters],
            lambda: optional_layers.cluster_mask(result_from_layer(clusters), number),
            done,
        )

    def _asked(self, step: str, **options: Any) -> ApiCall:
        sources = as_channels([self.image.layer, *self.channels.ticked])
        options |= {"method": self.method.currentText(), **self.method.values()}
        inputs = {"mask": self.mask_chooser.layer, "strokes": self.strokes.layer}
        sliced = self.slice_only.isChecked() and self.viewer.dims.ndim >= 3
        slider = Slider.of(self.viewer) if sliced else None
        return ApiCall(step, sources, options | self.shared.values(), inputs, slider)

    def _show(self, found: _Clustered) -> Iterator[None]:
        completed, new, plots = found
        call = completed.call
        key = (call.lead.unique_id, call.options["method"], completed.cut is None)
        layer = self.outputs.place(key, new, inputs=call.layers, instead_of=self.export.layer)
        yield
        self.export.offer(completed, layer)
        self.legend.offer(completed.output.names)
        self.notes.say(completed.output.notes)
        self.plots.offer(plots, self.plots.front)
        self.memberships.refresh()

    def _sweep(self) -> None:
        # Strokes would fix the number of clusters.
        call = replace(self._asked("sweep"), inputs={"mask": self.mask_chooser.layer})

        def done(completed: CompletedCall) -> None:
            self.plots.offer(
                {**self.plots.plots, _SWEEP: figures.sweep_plot(completed.output)}, _SWEEP
            )

        self.start(call.layers, partial(call.execute, self.scans), done)

    def _paint(self) -> None:
        image, strokes = self.image.layer, self.strokes.layer
        if not isinstance(strokes, Labels):
            strokes = add(self.viewer, optional_layers.strokes_layer(grid_of(image), image.name))
            strokes.brush_size = max(1, round(max(strokes.data.shape) * _BRUSH_SHARE))
        strokes.visible = True
        self.viewer.layers.selection.active = strokes
        strokes.mode = "paint"
        self.strokes.choose(strokes)

    def _follow_image(self) -> None:
        image = self.image.layer
        others = [each for each in self.workspace.layers if is_image(each) and each is not image]
        self.channels.offer((each.name, each) for each in others[::-1] if AID not in each.metadata)
        self.paint.setEnabled(image is not None)
        self.slice_only.setEnabled(image is not None and image.ndim >= 3)

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        """A click on the selected clusters adds that one as a mask. A drag still pans."""
        layer = self.export.layer
        if layer is None or layer != viewer.layers.selection.active or event.button != 1:
            return
        yield
        clicked = event.type == "mouse_release" and viewer.dims.ndisplay == 2
        idle = layer.mode == "pan_zoom" and layer.visible and not self.runner.busy
        if clicked and idle and (number := layer.get_value(event.position, world=True)):
            self.extract_cluster(int(number))

    def _forget(self) -> None:
        self.export.offer(None)
        self.legend.offer({})
        self.plots.offer({})
        self.notes.say("")
