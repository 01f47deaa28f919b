"""The editor: which layer is being corrected, with which tool, and what a stroke does to it."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from napari.utils.notifications import show_error
from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal
from qtpy.QtWidgets import QWidget

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.errors import InputError
from napari_brainseg.layers.viewing import axes_shown, voxel_shown
from napari_brainseg.plugin.default_layers import guess_scan, has_voxels, lies_beside
from napari_brainseg.plugin.editing import recovery
from napari_brainseg.plugin.editing.brushes import BORDER, LOOK, Band, Stroke, Tool
from napari_brainseg.plugin.editing.contrasts import aligned_layers, fit_onto
from napari_brainseg.plugin.editing.edit import Change, Edit, brushes_of, is_editable
from napari_brainseg.plugin.editing.lesions import Measures, measures_of
from napari_brainseg.plugin.inputs import Sources
from napari_brainseg.plugin.tasks import explain
from napari_brainseg.plugin.widgets.canvas import in_view
from napari_brainseg.plugin.widgets.controls import delay
from napari_brainseg.plugin.widgets.editor.actions import actions_of
from napari_brainseg.plugin.widgets.editor.display import Display
from napari_brainseg.plugin.widgets.editor.keeper import Keeper
from napari_brainseg.plugin.widgets.editor.keys import Keys
from napari_brainseg.plugin.widgets.links import Links, when_destroyed
from napari_brainseg.plugin.widgets.runner import Background

_SETTLE_MS = 60
# A case that is accepted at a glance is not worth studying.
_STUDY_AFTER_MS = 400
_HELP = "wheel: slices; Ctrl+wheel: zoom; Shift+click: crosshair; middle button or Space: pan"
BRUSH_MM = 1, 40


class Queued(NamedTuple):
    """A change that takes a while. `begin` gives its work, once the earlier ones are made."""

    begin: Callable[[], Callable[[], Change]]
    stroke: Stroke | None = None


class Editor(QObject):
    """Corrects the Labels layer that was last selected or shown. Each viewer has one.

    Panels `join` it and show its controls. While none does, it leaves the viewer alone.

    Attributes
    ----------
    edit : Edit, optional
    stroke : Stroke, optional
        The drag that is under way.
    queue : deque of Queued
    measures : Measures, optional
        None until the layer has first been measured.
    band : Band, optional
    message : str
        What last went wrong.
    """

    changed = Signal()
    _of_viewer: ClassVar[dict[int, "Editor"]] = {}

    @classmethod
    def serving(cls, viewer: Any, panel: QWidget) -> "Editor":
        """The viewer's editor, which lasts as long as its window does or else as its panels do."""
        # A viewer's hash is its identity, and is the same through napari's proxies.
        editor = cls._of_viewer.get(hash(viewer)) or cls(viewer)
        cls._of_viewer[hash(viewer)] = editor
        editor._served += 1
        when_destroyed(panel, partial(editor._lose, id(panel)))
        return editor

    def __init__(self, viewer: Any) -> None:
        super().__init__(QCoreApplication.instance())
        self._served = 0
        self.viewer = viewer
        self.edit: Edit | None = None
        self.tool, self.size_mm, self.panning = LOOK, 4, False
        self.stroke: Stroke | None = None
        self.queue: deque[Queued] = deque()
        self.measures: Measures | None = None
        self.band: Band | None = None
        self.message = ""
        when_destroyed(self, self.abandon)
        self.keeper = Keeper(self, viewer)
        self.display = Display(self)
        self.actions = actions_of(self)
        self._panels: dict[int, QWidget] = {}
        self._measured: Any = None
        self._history = ExitStack()
        self._keys = Keys(self.actions.values())
        self._links, self._layer_links = Links(self), Links(self)
        self._settling = delay(self, _SETTLE_MS, self._notice)
        self._resting = delay(self, _STUDY_AFTER_MS, self._study)
        self._refiner, self._measurer, self._reader = (Background(self) for _ in range(3))
        self._refiner.failed.connect(self._skip)
        for source in (self._measurer, self._reader, self.keeper):
            source.failed.connect(self.say)
        # The controls may be out of view by then, or have turned to other labels.
        self.keeper.failed.connect(show_error)
        self.keeper.changed.connect(self.changed)
        self.keeper.closing.connect(self.finish)

    @property
    def busy(self) -> bool:
        return any(timer.isActive() for timer in self.findChildren(QTimer))

    @property
    def on_screen(self) -> bool:
        """Whether its controls can be seen, as they cannot on a tab behind another."""
        return any(map(in_view, self._panels.values()))

    @property
    def has_pointer(self) -> bool:
        """Whether a drag is the editor's, and not that of a tool of napari's."""
        active = self.viewer.layers.selection.active
        free = active is None or active.mode == "pan_zoom"
        return self.edit is not None and free and not self.panning and self.on_screen

    @property
    def brushes(self) -> dict[int, str]:
        present = self.measures.values if self.measures else []
        return dict(brushes_of(self.edit, present)) if self.edit else {}

    def say(self, message: str) -> None:
        self.message = message
        self.changed.emit()

    def join(self, panel: QWidget) -> None:
        first = not self._panels
        self._panels[id(panel)] = panel
        if first:
            layers = self.viewer.layers
            self._links.clear()
            self._links.add([layers.events.removing], self._before_removal)
            self._links.add([layers.events.inserted, layers.events.removed], self._on_layers)
            self._links.add([layers.events], self._on_visibility)
            self._links.add([layers.selection.events.active], self._on_selection)
            self.display.attach()
            self.keeper.find_backups()
            self._open_topmost()

    def leave(self, panel_id: int) -> None:
        if self._panels.pop(panel_id, None) is not None and not self._panels:
            self.open(None)
            self.display.detach()
            self._links.clear()
            self.keeper.back_up()
            if any(edit.unsaved for edit in self.keeper.edits.values()):
                self._links.add([self.viewer.layers.events.removing], self._before_removal)

    def _lose(self, panel_id: int) -> None:
        self._served -= 1
        if self._of_viewer.get(hash(self.viewer)) is self:
            self.leave(panel_id)
            if not (self._served or self.display.marks):
                self.abandon()
                self.deleteLater()

    def abandon(self) -> None:
        """Touch nothing more, as when Qt is deleting the window piece by piece."""
        self._panels.clear()
        self._links.clear()
        self._layer_links.clear()
        self.edit = None
        if self._of_viewer.get(hash(self.viewer)) is self:
            del self._of_viewer[hash(self.viewer)]

    def notice_panel(self, panel: QWidget) -> None:
        """Follow a panel into view or out of it, and find its window."""
        if id(panel) not in self._panels:
            return
        if window := self.display.find_canvas(panel):
            # Unsaved work is guarded for as long as the window lasts.
            self.setParent(window)
            window.installEventFilter(self.keeper)
        self._bind_keys()
        self._measure()
        self._prepare()

    def open(self, layer: Any, edit: Edit | None = None, measures: Measures | None = None) -> None:
        """Turn to a layer, or to none. A new `edit` of it replaces any that there is."""
        self.finish()
        known = None if layer is None else self.keeper.edits.get(layer.unique_id)
        if known and (edit or known.replaced):
            self.keeper.release(known)
            known = None
        if layer is not None:
            edit = edit or known or self._edit_of(layer)
            self.keeper.edits[layer.unique_id] = edit
            edit.notice()
        for background in (self._measurer, self._reader):
            background.cancel()
        self._resting.stop()
        self._settling.stop()
        self.edit, self.measures, self.message = edit, measures, ""
        self._measured = edit.state if edit and measures else None
        self._layer_links.clear()
        if edit:
            events = edit.layer.events
            # An undo announces itself only as a redraw, as does every move to another slice.
            self._layer_links.add([events.paint, events.data, events.set_data], self._on_voxels)
            self._layer_links.add([events.mode], self._on_mode)
            self._on_mode()
            named = edit.legend.names
            if self.tool.action == "paint" and named and self.tool.value not in (0, *named):
                self.tool = Tool("paint", min(named))
        self._follow_images()
        self._measure()
        self._prepare()
        self.changed.emit()

    def use_scan(self, sources: Sources) -> None:
        """Guide the strokes by other images."""
        if (edit := self.edit) and sources != edit.sources:
            self.finish()
            edit.use(sources)
            self._follow_images()
            self._prepare()
            self.changed.emit()

    def _edit_of(self, layer: Any) -> Edit:
        sources = guess_scan(self.viewer.layers, layer)
        fits = sources and fit_onto(layer, next(iter(sources.values())))
        return Edit(layer, sources if fits else {})

    def _follow_images(self) -> None:
        self._bind_keys()
        self.display.follow()
        self.limit(self.band is not None)

    def _bind_keys(self) -> None:
        """The keys are the editor's only while its controls can be seen."""
        if self.edit is None or not self.on_screen:
            self._keys.bind([])
            return
        # The selected layer's own keys come before the viewer's, so they are replaced too.
        selected = [x for x in self.viewer.layers.selection if x.mode == "pan_zoom"]
        self._keys.bind([self.viewer, self.edit.layer, *filter(has_voxels, selected)])

    def _open_topmost(self) -> None:
        layers = [each for each in self.viewer.layers if is_editable(each) and each.visible]
        self.open(layers[-1] if layers else None)

    def _on_selection(self, event: Any) -> None:
        layer = event.value
        if is_editable(layer) and layer.visible and (not self.edit or layer != self.edit.layer):
            self.open(layer)
        self._bind_keys()

    def _on_visibility(self, event: Any) -> None:
        """Save writes what is on screen, so the editor goes to the labels that are."""
        if event.type != "visible" or not is_editable(layer := event.sources[0]):
            return
        own = self.edit is not None and layer is self.edit.layer
        others = [each for each in self.viewer.layers if is_editable(each) and each.visible]
        if layer.visible and not own:
            self.open(layer)
        elif own and others and not (layer.visible or self.display.peeking):
            self.open(others[-1])

    def _on_layers(self, event: Any) -> None:
        layers, edit = list(self.viewer.layers), self.edit
        if edit is None:
            if event.type == "removed":
                self._open_topmost()
            return
        held = [*edit.sources.values(), *edit.images.values()]
        if any(layer not in layers for layer in held):
            self.use_scan({role: x for role, x in edit.sources.items() if x in layers})
            edit.images = {k: x if x in layers else edit.sources[k] for k, x in edit.images.items()}
            self._follow_images()
        elif event.type == "inserted" and not (edit.result or is_editable(event.value)):
            # The scan may be opened after its mask, one contrast at a time.
            found = guess_scan(layers, edit.layer)
            beside = [
                any(lies_beside(edit.layer, x) for x in each.values())
                for each in (edit.sources, found)
            ]
            better = found.items() > edit.sources.items() or beside == [False, True]
            if better and not edit.unsaved and not edit.sources:
                self.open(edit.layer, self._edit_of(edit.layer))
            elif better:
                self.use_scan(found)

    def _before_removal(self, event: Any) -> None:
        if edit := self.keeper.edits.get(self.viewer.layers[event.index].unique_id):
            if edit is self.edit:
                self.open(None)
            self.keeper.release(edit)

    def _prepare(self) -> None:
        """Read the scan, show its contrasts as they were aligned, and recall earlier hand work."""
        if (edit := self.edit) is None or not self.on_screen:
            return
        self.display.show_panes()
        if edit.prepared:
            self._resting.start()
            return
        recall, sources = recovery.recalling(edit), edit.sources
        # A cohort's case is shown from its scan, and so is aligned already.
        unaligned = sources and not edit.write

        def work() -> Any:
            return recall(), aligned_layers(edit.read_scan(), sources) if unaligned else {}

        def done(found: Any) -> Iterator[None]:
            edit.add_hand_work(*found[0])
            for role, layer in found[1].items():
                self.display.show_aligned(edit, role, layer)
                yield
            edit.prepared = True
            if found[1]:
                self._follow_images()
            self._resting.start()

        self._reader.start(work, done)

    def _study(self) -> None:
        def work(edit: Edit) -> None:
            with suppress(InputError):  # A guided stroke will say so, and others need no scan.
                edit.study()

        if self.edit and self.edit.sources:
            self._reader.start(partial(work, self.edit), lambda _: None)

    def _on_voxels(self, event: Any) -> None:
        self._settling.start()

    def _on_mode(self, event: Any = None) -> None:
        if self.edit and self.edit.layer.mode == "pan_zoom":
            self.edit.layer.help = _HELP  # napari's own names keys that are now the editor's.
        elif event:
            self.tool = LOOK
            self.changed.emit()

    def _notice(self) -> None:
        if (edit := self.edit) is None or self.stroke:
            return
        if edit.replaced:
            self.open(edit.layer)
        elif edit.notice() or (edit.state != self._measured and not self._measurer.busy):
            self._after_change()

    def _after_change(self) -> None:
        self.keeper.back_up_soon()
        self._measure()
        self.changed.emit()

    def _measure(self) -> None:
        if (edit := self.edit) is None:
            return
        self._measurer.cancel()
        if (state := edit.state) == self._measured or not self.on_screen:
            return

        def done(measures: Measures) -> None:
            self.measures, self._measured = measures, state
            self.changed.emit()

        self._measurer.start(partial(measures_of, edit.as_result(edit.snapshot())), done)

    def take(self, tool: Tool) -> None:
        """Put a tool in the user's hand, in place of any of napari's."""
        if self.edit:
            self.viewer.layers.selection.active = self.edit.layer
            self.edit.layer.mode = "pan_zoom"
            self.display.focus()
        self.tool = tool
        self.say("")

    def take_brush(self, number: int) -> None:
        """The plain brush at this place in the row, from 1."""
        if number <= len(values := list(self.brushes)):
            self.take(Tool("paint", values[number - 1]))

    def resize(self, size_mm: int) -> None:
        self.size_mm = int(np.clip(size_mm, *BRUSH_MM))
        self.changed.emit()

    def limit(self, limited: bool) -> None:
        """Keep plain brushes to a range of the shown contrast: at first, that of the labels."""
        image, edit, self.band = self.display.image, self.edit, None
        if limited and edit and image is not None:
            labels, pixels = edit.snapshot(), np.asarray(image.data)
            inside = pixels[labels == self.tool.value] if self.tool.value else pixels[labels != 0]
            inside = inside[np.isfinite(inside)]
            low, high = image.contrast_limits
            ends = np.percentile(inside, [2, 99.5]) if inside.size else ((low + high) / 2, high)
            self.band = Band(pixels, float(ends[0]), float(ends[1]), self.display.title)
        self.changed.emit()

    def set_band(self, ends: tuple[float, float]) -> None:
        if self.band:
            self.band = self.band._replace(low=ends[0], high=ends[1])
            self.changed.emit()

    def press(self, point: Image, axis: int | None, *, opposite: bool = False) -> None:
        """Start a stroke at a point of the layer, in the slice across `axis`."""
        self.release()
        if (edit := self._shown()) is None:
            return
        tool = self.tool.opposite if opposite else self.tool
        if tool == BORDER:
            voxel = np.clip(np.round(point), 0, np.subtract(edit.grid.shape, 1)).astype(int)
            tool = Tool("border", int(edit.layer.data[*voxel]))
            if not tool.value:
                self.say("Start inside the part that is to grow, and drag across its border.")
                return
        if tool.action == "paint":
            self._history.enter_context(edit.layer.block_history())
        self.stroke = Stroke(tool, axis, self.size_mm * edit.millimetre / 2)
        self.drag(point)

    def drag(self, point: Image) -> None:
        if self.stroke and self.edit:
            self.stroke.points.append(point)
            if self.stroke.tool.action == "paint":
                self.edit.layer.data_setitem(self._under(self.stroke, -2), self.stroke.tool.value)
            self.display.redraw()

    def release(self) -> None:
        """End the stroke. A plain one is already in the layer, and a guided one is queued."""
        stroke, edit, self.stroke = self.stroke, self.edit, None
        self._history.close()
        if stroke is None or edit is None or not len((voxels := self._under(stroke))[0]):
            return
        self.message = ""
        if stroke.tool.action == "paint":
            edit.settle(edit.setting(voxels, stroke.tool.value), plain=True)
            self._after_change()
        else:
            self._enqueue(Queued(partial(edit.refining, stroke), stroke))
        # The other planes then cut through the stroke.
        self.display.point_at(stroke.points[len(stroke.points) // 2])

    def _under(self, stroke: Stroke, first: int = 0) -> Any:
        assert self.edit is not None
        voxels = stroke.voxels(self.edit.grid.shape, self.edit.spacing, first=first)
        if self.band is None or stroke.tool.action != "paint":
            return voxels
        allowed = self.band.holds(voxels)
        return tuple(at[allowed] for at in voxels)

    def _shown(self) -> Edit | None:
        """The edit, up to date and in view, so that nothing changes unseen."""
        if self.edit:
            if not self.edit.layer.visible:
                self.edit.layer.visible = True
            self._notice()
        return self.edit

    def _enqueue(self, queued: Queued) -> None:
        self.queue.append(queued)
        if len(self.queue) == 1:
            self._advance()

    def _advance(self) -> None:
        if self.queue:
            self._refiner.start(self.queue[0].begin(), self._apply_next)
        self.changed.emit()

    def _apply_next(self, change: Change) -> None:
        self.queue.popleft()
        self.apply(change)
        self._advance()

    def _skip(self, message: str) -> None:
        if self.queue:
            self.queue.popleft()
        self.message = message
        self._advance()

    def apply(self, change: Change) -> None:
        if edit := self._shown():
            edit.apply(change)
            self._after_change()

    def finish(self) -> bool:
        """Make every change that is under way now, as before saving. False if one failed."""
        self.release()
        self._refiner.cancel()
        made = True
        while self.queue:
            try:
                self.apply(self.queue.popleft().begin()())
            except Exception as error:
                made = False
                self.say(explain(error))
        return made

    def fill_between(self) -> None:
        """Join the slices of the canvas's plane that were painted with one brush."""
        edit = self._shown()
        if edit and edit.layer.ndim == 3 and (axes := axes_shown(self.viewer, edit.layer)):
            value = self.tool.value if self.tool.action == "paint" else None
            try:
                work = edit.filling(3 - sum(axes), value, self.band)
            except InputError as error:
                self.say(str(error))
            else:
                self.message = ""
                self._enqueue(Queued(lambda: work))

    def undo(self) -> None:
        self.release()
        if self.queue:
            self.queue.pop()
            if not self.queue:
                self._refiner.cancel()
            self.changed.emit()
        elif edit := self._shown():
            edit.layer.undo()
            self._notice()

    def redo(self) -> None:
        self.finish()
        if edit := self._shown():
            edit.layer.redo()
            self._notice()

    @property
    def lesion(self) -> int | None:
        """The place in the list of the lesion under the crosshair."""
        if not (self.edit and self.measures):
            return None
        voxel = voxel_shown(self.viewer, self.edit.layer)
        return next(
            (at for at, each in enumerate(self.measures.lesions) if each.holds(voxel)), None
        )

    def next_lesion(self) -> None:
        self.display.go_to_lesion(0 if self.lesion is None else self.lesion + 1)

    def delete_lesion(self) -> None:
        """Delete the row of the list that holds the crosshair."""
        self.finish()
        if (edit := self._shown()) is None:
            return
        if self._measured != edit.state:
            self.measures, self._measured = measures_of(edit.as_result(edit.snapshot())), edit.state
        if self.measures is None or (index := self.lesion) is None:
            self.say("Click a lesion first, in the list or in the image.")
            return
        self.message = ""
        self.apply(edit.setting(self.measures.lesions[index].voxels, 0))

    def save(self, *, elsewhere: bool = False) -> None:
        self.message = ""
        self.finish()
        if self.edit:
            self.keeper.save(
                self.edit, next(iter(self._panels.values()), None), elsewhere=elsewhere
            )
