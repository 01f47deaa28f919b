"""The chosen tool, and the changes that its strokes make."""

from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from qtpy.QtCore import QObject

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.legend import placeholder_name, plain_name
from napari_brainseg.layers.viewing import axes_shown
from napari_brainseg.plugin.editing.brushes import BORDER, LOOK, BrushStroke, IntensityRange, Tool
from napari_brainseg.plugin.editing.edited_layer import EditedLayer, LabelChange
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
    def brushes(self) -> dict[int, str]:
        """A short name for each value that can be painted."""
        edit, measures = self._state.edit, self._lesions.measures
        if edit is None:
            return {}
        names = {value: plain_name(name) for value, name in edit.legend.names.items()}
        values = sorted({*names, *(measures.values if measures else ())} or {1})
        return {value: names.get(value, placeholder_name(value)) for value in values}

    def take(self, tool: Tool) -> None:
        """Choose a tool, in place of any of napari's."""
        self.current, self._state.message = tool, ""
        if edit := self._state.edit:
            self._state.viewer.layers.selection.active = edit.layer
            edit.layer.mode = "pan_zoom"
            self._display.focus()
            if tool.action == "paint" and tool.value:
                edit.layer.selected_label = tool.value  # For napari's brush, fill and polygon.
            if tool != LOOK:
                self._guard.show_scan(raising=True)
        self._state.changed.emit()

    def fit_to(self, edit: EditedLayer) -> None:
        """Keep a plain brush to a value that the labels name, and give napari's tools the same."""
        if self.current.action == "paint" and self.current.value:
            if (names := edit.legend.names) and self.current.value not in names:
                self.current = Tool("paint", min(names))
            edit.layer.selected_label = self.current.value

    def take_brush(self, number: int) -> None:
        """The plain brush at this place in the row, from 1."""
        if number <= len(values := list(self.brushes)):
            self.take(Tool("paint", values[number - 1]))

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
        if (edit := self._edit_in_view()) is None:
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
        if tool.action == "paint":
            self._history.enter_context(edit.layer.block_history())
        self.stroke = BrushStroke(tool, axis, self.size_mm * edit.millimetre / 2)
        self.drag(point)

    def drag(self, point: Image) -> None:
        if self.stroke and self._state.edit:
            self.stroke.points.append(point)
            if self.stroke.tool.action == "paint":
                self._state.edit.layer.data_setitem(
                    self._under(self.stroke, -2), self.stroke.tool.value
                )
            self._display.redraw()

    def release(self) -> None:
        """End the stroke. A plain one is already in the layer, and a guided one is queued."""
        stroke, edit, self.stroke = self.stroke, self._state.edit, None
        self._history.close()
        if stroke is None or edit is None or not len((voxels := self._under(stroke))[0]):
            return
        self._state.message = ""
        if stroke.tool.action == "paint":
            edit.record_painted(edit.setting(voxels, stroke.tool.value), plain=True)
            self._state.edited.emit()
        else:
            self._enqueue(Queued(partial(edit.refining, stroke), stroke))
        # The other planes then cut through the stroke.
        self._display.point_at(stroke.points[len(stroke.points) // 2])

    def _edit_in_view(self) -> EditedLayer | None:
        """The edit, up to date and in view, so that nothing changes unseen."""
        if edit := self._state.edit:
            if not edit.layer.visible:
                edit.layer.visible = True
            self._guard.show_scan()
            self._sync()
        return self._state.edit

    def apply(self, change: LabelChange) -> None:
        """Make a change as one step of the layer's undo history."""
        if edit := self._edit_in_view():
            edit.apply(change)
            self._state.edited.emit()

    def delete_lesion(self) -> None:
        self.finish()
        if (edit := self._edit_in_view()) is None:
            return
        if (voxels := self._lesions.voxels_of_current(edit)) is None:
            self._state.say("Click a lesion first, in the list or in the image.")
        else:
            self._state.message = ""
            self.apply(edit.setting(voxels, 0))

    def _under(self, stroke: BrushStroke, first: int = 0) -> Any:
        assert self._state.edit is not None
        voxels = stroke.voxels(self._state.edit.grid.shape, self._state.edit.spacing, first=first)
        if self.band is None or stroke.tool.action != "paint":
            return voxels
        allowed = self.band.holds(voxels)
        return tuple(at[allowed] for at in voxels)

    def _enqueue(self, queued: Queued) -> None:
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
        edit = self._edit_in_view()
        if edit and edit.layer.ndim == 3 and (axes := axes_shown(self._state.viewer, edit.layer)):
            value = self.current.value if self.current.action == "paint" else None
            try:
                work = edit.filling(3 - sum(axes), value, self.band)
            except InputError as error:
                self._state.say(str(error))
            else:
                self._state.message = ""
                self._enqueue(Queued(lambda: work))

    def undo(self) -> None:
        self.release()
        if self.queue:
            self.queue.pop()
            if not self.queue:
                self._refiner.cancel()
                self._idle.start()
            self._state.changed.emit()
        elif edit := self._edit_in_view():
            edit.layer.undo()
            self._sync()

    def redo(self) -> None:
        self.finish()
        if edit := self._edit_in_view():
            edit.layer.redo()
            self._sync()
