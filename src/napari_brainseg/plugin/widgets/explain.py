"""The Explain widget: a pipeline's stages or a clustering's workings, two side by side."""

from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtWidgets import QTabWidget, QWidget

import napari_brainseg as bs
from napari_brainseg.api.preparation import SEED
from napari_brainseg.api.result import result_layer
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.options import options_of
from napari_brainseg.core.pipelines import PIPELINES
from napari_brainseg.layers.viewing import Slider, largest_slices, show_core_index
from napari_brainseg.measures.sizes import has_diameter
from napari_brainseg.plugin.api_calls import ApiCall
from napari_brainseg.plugin.default_layers import has_voxels
from napari_brainseg.plugin.optional_layers import aid_layer
from napari_brainseg.plugin.walkthrough import RESULT, Walkthrough
from napari_brainseg.plugin.widgets.canvas import canvas_of, in_view
from napari_brainseg.plugin.widgets.choosers import ContrastChooser, LayerChooser
from napari_brainseg.plugin.widgets.controls import (
    AMBER,
    TOGGLE_STYLE,
    Dropdown,
    Form,
    Text,
    button,
    caption,
    checkbox,
    collapsible,
    stack,
)
from napari_brainseg.plugin.widgets.forms import ClusterCount, Pages
from napari_brainseg.plugin.widgets.panel import Panel
from napari_brainseg.plugin.widgets.walkthrough_view import Board

NOTHING = "(nothing)"


class Side(QWidget):
    """What one side runs. The owner lays out its `choice` apart from its options."""

    def __init__(self, default: str, *, optional: bool = False) -> None:
        super().__init__()
        self.choice = Dropdown([NOTHING] * optional + [*PIPELINES], "A pipeline or a clustering.")
        self.choice.insertSeparator(self.choice.count())
        self.choice.addItems(list(METHODS))
        self.choice.setMaxVisibleItems(self.choice.count())
        self.summary = caption()
        self.n_clusters = ClusterCount()
        self.options = Pages()
        self._count = Form(("Clusters", self.n_clusters))
        column = stack(self, self.summary, self._count, self.options)
        column.setContentsMargins(4, 4, 4, 4)
        column.setSpacing(3)
        column.addStretch()
        self.choice.setCurrentText(default)
        self.choice.currentIndexChanged.connect(self._follow)
        self._follow()

    def asked(self) -> tuple[str, dict[str, Any]]:
        """The API's function and its options."""
        name, values = self.choice.currentText(), self.options.form.values()
        if name in PIPELINES:
            return "segment", {"pipeline": name, **values}
        return "cluster", {"method": name, "n_clusters": self.n_clusters.value, **values}

    def title(self) -> str:
        """The choice, with the options that differ from its defaults."""
        changed = {"n_clusters": self.n_clusters.value} if self._clusters else {}
        values = self.options.form.values()
        changed |= {name: x for name, x in values.items() if x != self._declared[name].default}
        said = [self.choice.currentText()]
        for name, value in changed.items():
            words = "k" if name == "n_clusters" else name.replace("_", " ")
            said += [] if value is None else [words if value is True else f"{words} = {value}"]
        return ", ".join(said)

    def _follow(self) -> None:
        name = self.choice.currentText()
        self._clusters = name in METHODS
        table = METHODS if self._clusters else PIPELINES
        self._declared = {} if name == NOTHING else {**table.options(name), SEED.name: SEED}
        if self._clusters:
            # The scalp would take clusters that are meant for the tissues.
            within = replace(options_of(bs.cluster)["within"], default="brain")
            self._declared = {"within": within, **self._declared}
        self.summary.setText("" if name == NOTHING else table.summary(name))
        self._count.setVisible(self._clusters)
        self.options.show_form(name, self._declared)


class ExplainWidget(Panel):
    """Step through a pipeline or a clustering on your own picture, beside another."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.sides = Side("cluster-contour"), Side("tumour", optional=True)
        self.contrasts = ContrastChooser(self.workspace)
        self.mask_chooser = LayerChooser(has_voxels, "The brain. By default it is found.")
        self.strokes = LayerChooser(has_voxels, "Examples for a clustering, one label to a class.")
        self.slice_only = checkbox("This slice only", "Run on the slice in view.")
        self.in_front = button("Pictures", "Show the stages, or the canvas beneath.", self._place)
        self.in_front.setCheckable(True)
        self.in_front.setStyleSheet(TOGGLE_STYLE)
        self.doubts = Text(accent=AMBER)
        self.options = QTabWidget()
        self.board = Board(self.viewer)
        self._panes: tuple[bool, bool] | None = None

        for at, title in enumerate(("Left", "Right")):
            self.options.addTab(self.sides[at], f"{title} options")
            self.sides[at].choice.activated.connect(partial(self._show_options, at))
            self.board.columns[at].plots.picked.connect(partial(self._take_solution, at))
            self.board.columns[at].keep.clicked.connect(partial(self._add_layer, at))
        self.runner.buttons.addWidget(self.in_front)
        inputs = Form(("Mask", self.mask_chooser), ("Strokes", self.strokes))
        self.lay_out(
            Form(("Left", self.sides[0].choice), ("Right", self.sides[1].choice)),
            self.slice_only,
            self.runner,
            self.options,
            collapsible("Scans, mask and strokes", self.contrasts, inputs),
            self.doubts,
            self.board,
        )
        self._forget()

    @property
    def busy(self) -> bool:
        return super().busy or self.board.busy

    def attach(self) -> None:
        dims = self.viewer.dims.events
        self.links.add([dims.point, dims.order], self._follow_slider)
        for column in self.board.columns:
            self.links.add([self.viewer.events.theme], column.plots.redraw)

    def detach(self) -> None:
        self._forget()
        self.board.setParent(self.content)

    def refresh(self, layers: list[Any]) -> None:
        for chooser in (self.mask_chooser, self.strokes):
            chooser.refresh(layers)
        self.contrasts.refresh()
        self.slice_only.setVisible(self.visit.lead is not None and self.visit.lead.ndim > 2)
        shown = self.board.columns[0].shown
        if shown and shown.completed.call.lead not in layers:
            self._forget()

    def forget_patient(self) -> None:
        self.mask_chooser.reset()
        self.strokes.reset()
        self._forget()

    def on_visibility_change(self) -> None:
        super().on_visibility_change()
        self._place()

    def run(self) -> None:
        sliced = self.slice_only.isChecked() and self.viewer.dims.ndim > 2
        slider, calls = Slider.of(self.viewer) if sliced else None, {}
        for at, side in enumerate(self.sides):
            if side.choice.currentText() != NOTHING:
                step, options = side.asked()
                inputs = {"mask": self.mask_chooser.layer}
                inputs |= {"strokes": self.strokes.layer} if step == "cluster" else {}
                calls[at] = (
                    side.title(),
                    ApiCall(step, dict(self.visit.images), options, inputs, slider),
                )
        self._start(calls, alone=True)

    def _start(self, calls: dict[int, tuple[str, ApiCall]], *, alone: bool) -> None:
        """Run each side's call. If they stand `alone`, any other side is emptied."""
        scans, truth = self.visit.scans, self.visit.truth

        def work() -> dict[int, Walkthrough | None]:
            made: dict[int, Walkthrough | None] = {0: None, 1: None} if alone else {}
            for at, (title, call) in calls.items():
                made[at] = Walkthrough.of(title, call.execute(scans), truth)
            return made

        layers = [layer for _, call in calls.values() for layer in call.layers]
        self.start([*layers, truth], work, self._show)

    def _show(self, made: dict[int, Walkthrough | None]) -> None:
        first = self.board.columns[0].shown is None
        for at, walkthrough in made.items():
            self.board.offer(at, walkthrough)
        shown = [column.shown for column in self.board.columns if column.shown]
        results = [each.completed.output for each in shown]
        doubts = {each.title: " ".join(each.completed.output.doubts) for each in shown}
        self.doubts.say(f"{title}: {said}" for title, said in doubts.items() if said)
        for result in (each for each in results if first and has_diameter(each.kind)):
            if voxel := largest_slices(result.grid.to_core(result.labels)):
                show_core_index(self.viewer, result.grid, voxel)
                break
        self.in_front.setEnabled(True)
        self.in_front.setChecked(True)
        self._place()

    def _take_solution(self, at: int, solution: int) -> None:
        if shown := self.board.columns[at].shown:
            self._start(
                {at: (shown.title, shown.completed.call.with_options(solution=solution))},
                alone=False,
            )

    def _add_layer(self, at: int, *_: object) -> None:
        column = self.board.columns[at]
        assert column.shown is not None
        step, result = (
            column.shown.steps[column.stage.currentIndex()],
            column.shown.completed.output,
        )
        name, inputs = f"{column.shown.title}: {step.name}", column.shown.completed.call.layers

        def work() -> Any:
            if step.name == RESULT:
                return result_layer(result).with_keywords(name=name)
            return aid_layer(result, step.build(), name)

        def done(layer: Any) -> None:
            self.outputs.place((inputs[0].unique_id, name), layer, inputs=inputs)
            self.in_front.setChecked(False)
            self._place()

        self.start(inputs, work, done)

    def _show_options(self, at: int, *_: object) -> None:
        self.options.setCurrentIndex(at)

    def _follow_slider(self, _: Any = None) -> None:
        if self.board.isVisible():
            self.board.redraw()

    def _place(self, *_: object) -> None:
        """The pictures cover the canvas while this tab is in view. With none, they stay here."""
        wanted = self.in_front.isChecked() and in_view(self)
        if wanted and (canvas := canvas_of(self)) and self.board.parent() is not canvas:
            self.board.cover(canvas)
        self._make_room(wanted)
        self.board.setVisible(wanted)
        self.board.raise_()
        self._follow_slider()

    def _make_room(self, wanted: bool) -> None:
        """The editor's panes take a third of the canvas, so they give way for as long."""
        display, before = self.editor.display, self._panes
        if wanted == (before is not None):
            return
        self._panes = (display.planes, display.contrasts) if wanted else None
        display.planes, display.contrasts = before or (False, False)
        self.editor.state.changed.emit()

    def _forget(self) -> None:
        for at in range(len(self.sides)):
            self.board.offer(at, None)
        self.doubts.say("")
        self.in_front.setChecked(False)
        self.in_front.setEnabled(False)
        self._place()
