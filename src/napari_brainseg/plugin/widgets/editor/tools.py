"""The chosen tool, and the changes that its strokes make."""

from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import QObject

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.legend import Legend, display_name
from napari_brainseg.layers.viewing import axes_shown
from napari_brainseg.plugin.editing.brushes import (
    BORDER,
    LOOK,
    BrushStroke,
    IntensityRange,
    Tool,
    Voxels,
)
from napari_brainseg.plugin.editing.edited_layer import EditedLayer, LabelChange, voxels_of
from napari_brainseg.plugin.editing.naming import colour_in, offered
from napari_brainseg.plugin.tasks import explain
from napari_brainseg.plugin.widgets.controls import delay
from napari_brainseg.plugin.widgets.editor.display import Display
from napari_brainseg.plugin.widgets.editor.lesion_list import LesionList
from napari_brainseg.plugin.widgets.editor.scan_guard import ScanGuard
from napari_brainseg.plugin.widgets.editor.state import EditorState
from napari_brainseg.plugin.widgets.runner import Background

BRUSH_MM = 1, 40
# The intensity range starts at these percentiles of the labelled voxels. Not tuned.
_RANGE_PERCENTILES = 2, 99.5


class Queued(NamedTuple):
    """A change that takes a while. `begin` gives its work, once the earlier ones are made."""

    begin: Callable[[], Callable[[], LabelChange]]
    stroke: BrushStroke | None = None


class Tools(QObject):
    """A plain brush paints at once. Guided strokes and fills are worked out in the background.

    Attributes
    ----------
    current : Tool
    stroke : BrushStroke, optional
        The drag that is under way.
    queue : deque of Queued
    band : IntensityRange, optional
    over : int, optional
        The only value that plain tools change.
    ball : bool
        Whether the plain brush reaches through the slices.
    """

    def __init__(
        self,
        state: EditorState,
        display: Display,
        lesions: LesionList,
        guard: ScanGuard,
        sync: Callable[[], None],
    ) -> None:
        """`sync` brings the editor up to date with the layer's voxels."""
        super().__init__(state)
        self._state, self._display, self._lesions = state, display, lesions
        self._guard, self._sync = guard, sync
        self.current, self.size_mm, self.panning = LOOK, 4, False
        self.stroke: BrushStroke | None = None
        self.queue: deque[Queued] = deque()
        self.band: IntensityRange | None = None
        self.over: int | None = None
        self.ball = False
        self._covered: Mask = np.zeros(0, bool)
        self._history = ExitStack()
        self._waiting: deque[Callable[[bool], object]] = deque()
        self._failed = False
        self._idle = delay(self, 0, self._call_waiting)
        self._refiner = Background(self)
        self._refiner.failed.connect(self._skip)

    @property
    def has_pointer(self) -> bool:
        """Whether a drag is the editor's, and not that of a tool of napari's."""
        active = self._state.viewer.layers.selection.active
        free = active is None or active.mode == "pan_zoom"
        return self._state.edit is not None and free and not self.panning and self._state.on_screen

    @property
    def offer(self) -> Legend:
        """The name and colour of each value that can be painted, as napari now draws it."""
        edit, measures = self._state.edit, self._lesions.measures
        if edit is None:
            return Legend()
        values = measures.values if measures else []
        legend = offered(edit.legend, values)
        drawn = {*values, *edit.legend.names} or {1}
        colours = {value: colour_in(edit.layer, value) for value in drawn}
        return replace(legend, colours={**legend.colours, **colours})

    @property
    def brushes(self) -> dict[int, str]:
        """A short name for each value that can be painted."""
        edit, measures = self._state.edit, self._lesions.measures
        names = offered(edit.legend, measures.values if measures else []).names if edit else {}
        return {value: display_name(name) for value, name in names.items()}

    @property
    def label(self) -> int:
        """The value that the plain brush, the lasso and napari's own tools paint."""
        edit, values = self._state.edit, list(self.brushes) or [1]
        return int(
            edit.layer.selected_label if edit and edit.layer.selected_label in values else values[0]
        )

    def take(self, tool: Tool) -> None:
        """Choose a tool, in place of any of napari's."""
        self.current, self._state.message = tool, ""
        if edit := self._state.edit:
            self._state.viewer.layers.selection.active = edit.layer
            edit.layer.mode = "pan_zoom"
            self._display.focus()
            if tool.plain and tool.value:
                edit.layer.selected_label = tool.value  # For napari's brush, fill and polygon.
            if tool.draws:
                self._guard.show_scan(raising=True)
        self._state.changed.emit()

    def fit_to(self, edit: EditedLayer) -> None:
        """Keep a plain brush to a value that the labels name, and give napari's tools the same."""
        self.over = None
        if self.current.plain and self.current.value:
            if edit.legend.names and self.current.value not in (names := self.brushes):
                self.current = self.current._replace(value=min(names))
            edit.layer.selected_label = self.current.value

    def take_brush(self, number: int) -> None:
        """The plain brush at this place in the row, from 1."""
        if number <= len(values := list(self.brushes)):
            self.take_label(values[number - 1])

    def take_label(self, value: int) -> None:
        """Paint with a label: by the lasso if that is in hand, and otherwise by the brush."""
        self.take(Tool("lasso" if self.current.action == "lasso" else "paint", value))

    def paint_over(self, value: int | None) -> None:
        """Let plain tools change only this label, where 0 is the background, or else any."""
        self.over = value
        self._state.changed.emit()

    def toggle_ball(self) -> None:
        self.ball = not self.ball
        self._state.changed.emit()

    def resize(self, size_mm: int) -> None:
        self.size_mm = int(np.clip(size_mm, *BRUSH_MM))
        if edit := self._state.edit:  # The same keys size napari's brush, which counts voxels.
            edit.layer.brush_size = max(
                round(self.size_mm * edit.millimetre / min(edit.spacing)), 1
            )
        self._state.changed.emit()

    def limit(self, limited: bool) -> None:
        """Keep plain brushes to a range of the shown contrast: at first, that of the labels."""
        image, edit, self.band = self._display.image, self._state.edit, None
        if limited and edit and image is not None:
            labels, pixels, value = edit.snapshot(), np.asarray(image.data), self.current.value
            inside = pixels[labels == value if value else labels != 0]
            inside = inside[np.isfinite(inside)]
            black, white = image.contrast_limits
            brighter = (black + white) / 2, white
            low, high = np.percentile(inside, _RANGE_PERCENTILES) if inside.size else brighter
            self.band = IntensityRange(pixels, float(low), float(high), self._display.title)
        self._state.changed.emit()

    def set_band(self, ends: tuple[float, float]) -> None:
        if self.band:
            self.band = self.band._replace(low=ends[0], high=ends[1])
            self._state.changed.emit()

    def press(self, point: Image, axis: int | None, *, opposite: bool = False) -> None:
        """Start a stroke at a point of the layer, in the slice across `axis`."""
        self.release()
        if self._guard.show_scan(raising=True):  # The stroke was aimed at another scan.
            self._state.say(self._state.message or "These labels were out of view. Draw again.")
            return
        if (edit := self.edit_in_view()) is None:
            return
        tool = self.current.opposite if opposite else self.current
        if tool == BORDER:
            voxel = np.clip(np.round(point), 0, np.subtract(edit.grid.shape, 1)).astype(int)
            tool = Tool("border", int(edit.layer.data[*voxel]))
            if not tool.value:
                self._state.say(
                    "Start inside the part that is to grow, and drag across its border."
                )
                return
        if tool.plain:
            edit.name_cavity(tool.value)
            self._covered = np.zeros(edit.grid.shape, bool)
            self._history.enter_context(edit.layer.block_history())
        radius = self.size_mm * edit.millimetre / 2
        self.stroke = BrushStroke(tool, axis, radius, ball=self.ball and tool.action == "paint")
        self.drag(point)

    def drag(self, point: Image) -> None:
        if self.stroke and self._state.edit:
            self.stroke.points.append(point)
            if self.stroke.tool.action == "paint":
                self._paint(self._state.edit, self.stroke)
            self._display.redraw()

    def _paint(self, edit: EditedLayer, stroke: BrushStroke) -> None:
        voxels = self._under(stroke, -2)
        self._covered[voxels] = True
        edit.layer.data_setitem(voxels, stroke.tool.value)

    def release(self) -> None:
        """End the stroke. A plain one is already in the layer, and a guided one is queued."""
        stroke, edit, self.stroke = self.stroke, self._state.edit, None
        if stroke and edit and stroke.tool.action == "lasso":
            self._paint(edit, stroke)
        self._history.close()
        if stroke is None or edit is None:
            return
        covered, self._covered = self._covered, np.zeros(0, bool)
        voxels = voxels_of(covered) if stroke.tool.plain else self._under(stroke)
        if not len(voxels[0]):
            self._display.redraw()
            return
        self._state.message = ""
        if stroke.tool.plain:
            edit.record_painted(edit.setting(voxels, stroke.tool.value), plain=True)
            self._state.edited.emit()
        else:
            self.enqueue(Queued(partial(edit.refining, stroke), stroke))
        # The other planes then cut through the stroke.
        self._display.point_at(stroke.points[len(stroke.points) // 2])

    def edit_in_view(self) -> EditedLayer | None:
        """The edit, up to date and in view, so that nothing changes unseen."""
        if edit := self._state.edit:
            if not edit.layer.visible:
                edit.layer.visible = True
            self._guard.show_scan()
            self._sync()
        return self._state.edit

    def apply(self, change: LabelChange) -> None:
        """Make a change as one step of the layer's undo history."""
        if edit := self.edit_in_view():
            edit.apply(change)
            self._state.edited.emit()

    def _under(self, stroke: BrushStroke, first: int = 0) -> Voxels:
        """The voxels that a stroke covers, and that a plain one may also paint on."""
        edit = self._state.edit
        assert edit is not None
        voxels = stroke.voxels(edit.grid.shape, edit.spacing, first=first)
        allowed = np.ones(len(voxels[0]), bool)
        if stroke.tool.plain and self.band:
            allowed &= self.band.holds(voxels)
        # Nothing could be erased from the background alone.
        if stroke.tool.plain and self.over is not None and (self.over or stroke.tool.value):
            allowed &= edit.snapshot()[voxels] == self.over
        return tuple(at[allowed] for at in voxels)

    def enqueue(self, queued: Queued) -> None:
        self._failed &= bool(self.queue)
        self.queue.append(queued)
        if len(self.queue) == 1:
            self._advance()

    def _advance(self) -> None:
        if self.queue:
            self._refiner.start(self.queue[0].begin(), self._apply_next)
        elif self._waiting:
            self._idle.start()
        self._state.changed.emit()

    def _apply_next(self, change: LabelChange) -> None:
        self.queue.popleft()
        self.apply(change)
        self._advance()

    def _skip(self, message: str) -> None:
        if self.queue:
            self.queue.popleft()
        self._state.message = message
        self._failed = True
        self._advance()

    def finish(self) -> bool:
        """Make every change that is under way now. False if one failed."""
        self.release()
        self._refiner.cancel()
        made = True
        while self.queue:
            try:
                self.apply(self.queue.popleft().begin()())
            except Exception as error:
                made, self._failed = False, True
                self._state.say(explain(error))
        if self._waiting:
            self._idle.start()
        return made

    def when_finished(self, then: Callable[[bool], object]) -> None:
        """Call `then` with what `finish` would give, without making the window wait for it."""
        self.release()
        if self.queue:
            self._waiting.append(then)
        else:
            then(True)

    def _call_waiting(self) -> None:
        while self._waiting and not self.queue:
            self._waiting.popleft()(not self._failed)

    def fill_between(self) -> None:
        """Join the slices of the canvas's plane that were painted with one brush."""
        edit = self.edit_in_view()
        if edit and edit.layer.ndim == 3 and (axes := axes_shown(self._state.viewer, edit.layer)):
            value = self.current.value if self.current.plain else None
            try:
                work = edit.filling(3 - sum(axes), value, self.band)
            except InputError as error:
                self._state.say(str(error))
            else:
                self._state.message = ""
                self.enqueue(Queued(lambda: work))

    def undo(self) -> None:
        self.release()
        if self.queue:
            self.queue.pop()
            if not self.queue:
                self._refiner.cancel()
                self._idle.start()
            self._state.changed.emit()
        elif edit := self.edit_in_view():
            edit.undo()
            self._sync()
            self._state.edited.emit()

    def redo(self) -> None:
        self.finish()
        if edit := self.edit_in_view():
            edit.redo()
            self._sync()
            self._state.edited.emit()
