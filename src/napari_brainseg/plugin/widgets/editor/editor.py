"""The editor: which layer is being corrected, and on which scan."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from napari.utils.notifications import show_error
from qtpy.QtCore import QCoreApplication, QObject, QTimer
from qtpy.QtWidgets import QWidget

from napari_brainseg.core.errors import InputError
from napari_brainseg.layers.reading import grid_of
from napari_brainseg.plugin.default_layers import has_voxels, opened_from
from napari_brainseg.plugin.editing import backups
from napari_brainseg.plugin.editing.brushes import DRAWING, LOOK
from napari_brainseg.plugin.editing.contrasts import aligned_layers, fit_onto
from napari_brainseg.plugin.editing.edited_layer import EditedLayer, is_editable
from napari_brainseg.plugin.editing.lesions import LabelMeasures
from napari_brainseg.plugin.inputs import Sources
from napari_brainseg.plugin.widgets.canvas import canvas_of
from napari_brainseg.plugin.widgets.controls import delay
from napari_brainseg.plugin.widgets.editor.actions import actions_of
from napari_brainseg.plugin.widgets.editor.commands import Commands
from napari_brainseg.plugin.widgets.editor.display import Display
from napari_brainseg.plugin.widgets.editor.keys import Keys, StatusHelp
from napari_brainseg.plugin.widgets.editor.lesion_list import LesionList
from napari_brainseg.plugin.widgets.editor.panes import Panes
from napari_brainseg.plugin.widgets.editor.scan_guard import ScanGuard
from napari_brainseg.plugin.widgets.editor.slice_view import CanvasOverlay
from napari_brainseg.plugin.widgets.editor.state import EditorState
from napari_brainseg.plugin.widgets.editor.store import EditStore
from napari_brainseg.plugin.widgets.editor.tools import Tools
from napari_brainseg.plugin.widgets.editor.view_3d import View3D
from napari_brainseg.plugin.widgets.label_watcher import SETTLE_MS, voxel_events
from napari_brainseg.plugin.widgets.links import Links, when_destroyed
from napari_brainseg.plugin.widgets.runner import Background
from napari_brainseg.plugin.workspace.model import Workspace

# Guided strokes are prepared only after this long, as a case may be accepted at once.
_PRECOMPUTE_AFTER_MS = 400


class Editor(QObject):
    """Corrects the labels of the visit in hand that were last selected or shown. One per viewer.

    Every open panel has joined it, and some show its controls. With none, it does nothing.
    """

    _of_viewer: ClassVar[dict[int, "Editor"]] = {}

    @classmethod
    def of(cls, viewer: Any, panel: QWidget) -> "Editor":
        """The viewer's editor, which lasts as long as its window does or else as its panels do."""
        # A viewer's hash is its identity, and is the same through napari's proxies.
        editor = cls._of_viewer.get(hash(viewer)) or cls(viewer)
        cls._of_viewer[hash(viewer)] = editor
        editor._panel_count += 1
        when_destroyed(panel, partial(editor._on_panel_destroyed, id(panel)))
        return editor

    def __init__(self, viewer: Any) -> None:
        super().__init__(QCoreApplication.instance())
        self._panel_count = 0
        self.viewer = viewer
        self.workspace = Workspace(viewer)
        self.state = state = EditorState(self, viewer)
        when_destroyed(self, self.disconnect_all)
        self.store = EditStore(self, viewer)
        self.lesions = LesionList(state)
        self.display = Display(state, self.lesions)
        self.guard = ScanGuard(state, self.workspace)
        self.tools = Tools(state, self.display, self.lesions, self.guard, self.sync)
        self.commands = Commands(state, self.display, self.lesions, self.tools)
        self.view_3d = View3D(state, self.display, self.tools)
        self.actions = actions_of(
            state, self.display, self.view_3d, self.tools, self.commands, self.save
        )
        self._work: str | None = None
        self.overlay: CanvasOverlay | None = None
        self.panes: Panes | None = None
        self._keys = Keys(self.actions.values())
        self._help = StatusHelp(viewer, self.actions.values())
        self._links, self._layer_links = Links(self), Links(self)
        self._sync_timer = delay(self, SETTLE_MS, self.sync)
        self._precompute_timer = delay(self, _PRECOMPUTE_AFTER_MS, self._precompute)
        self._reader = Background(self)
        for source in (self._reader, self.store):
            source.failed.connect(self.state.say)
        # The controls may be out of view by then, or show other labels.
        self.store.failed.connect(show_error)
        self.store.changed.connect(self.state.changed)
        state.edited.connect(self._after_change)
        self.store.closing.connect(self.tools.finish)

    @property
    def busy(self) -> bool:
        return any(timer.isActive() for timer in self.findChildren(QTimer))

    @property
    def edit(self) -> EditedLayer | None:
        return self.state.edit

    def join(self, panel: QWidget) -> None:
        first = not self.state.panels
        self.state.panels[id(panel)] = panel
        if first:
            layers = self.viewer.layers
            self._links.clear()
            self.workspace.catch_up()
            for emitter, method in self.workspace.links:
                self._links.add([emitter], method)
            self._links.add([self.workspace.events.leaving], self._before_visit)
            self._links.add([self.workspace.events.taken], self._on_visit)
            self._links.add([self.workspace.events.changed], self._on_layers)
            self._links.add([layers.events.removing], self._before_removal)
            self._links.add([layers.events], self._on_visibility)
            self._links.add([layers.events], self._guard_brush)
            self._links.add([layers.selection.events.active], self._on_selection)
            self.display.attach()
            if self.overlay:
                self.overlay.set_active(True)
            self.store.find_backups()
            self._open_topmost()

    def leave(self, panel_id: int) -> None:
        if self.state.panels.pop(panel_id, None) is not None and not self.state.panels:
            self.open(None)
            self.display.detach()
            if self.overlay:
                self.overlay.set_active(False)
            self._links.clear()
            self.store.back_up()
            if any(edit.unsaved for edit in self.store.edits.values()):
                self._links.add([self.viewer.layers.events.removing], self._before_removal)

    def _on_panel_destroyed(self, panel_id: int) -> None:
        self._panel_count -= 1
        if self._of_viewer.get(hash(self.viewer)) is self:
            # With no canvas found, Qt may be deleting one that the side letters would draw on.
            if self.display.canvas is None:
                self.display.disconnect_all()
            self.leave(panel_id)
            if not (self._panel_count or self.display.canvas):
                self.disconnect_all()
                self.deleteLater()

    def disconnect_all(self) -> None:
        """Disconnect from everything, since Qt is deleting the window."""
        self.state.panels.clear()
        self._links.clear()
        self._layer_links.clear()
        self.display.disconnect_all()
        self.state.edit = self.overlay = None
        if self._of_viewer.get(hash(self.viewer)) is self:
            del self._of_viewer[hash(self.viewer)]

    def update_panel(self, panel: QWidget) -> None:
        """Update the keys and views for a panel that was shown or hidden, and find its window."""
        if id(panel) not in self.state.panels:
            return
        if self.display.canvas is None and (canvas := canvas_of(panel)):
            self.display.canvas = canvas
            when_destroyed(canvas, self.disconnect_all)
            # Unsaved work is guarded for as long as the window lasts.
            self.setParent(canvas.window())
            canvas.window().installEventFilter(self.store)
        # Until the controls are first shown, the mouse and the canvas stay napari's own.
        if self.overlay is None and self.display.canvas and self.state.on_screen:
            self.overlay = CanvasOverlay(self.state, self.display, self.tools)
            self.panes = Panes(self.state, self.display, self.tools)
        self._bind_keys()
        self.lesions.measure()
        self._prepare()
        self.state.changed.emit()

    def open(
        self, layer: Any, edit: EditedLayer | None = None, measures: LabelMeasures | None = None
    ) -> None:
        """Edit a layer, or none. A new `edit` of it replaces any that there is."""
        self.tools.finish()
        if self.edit and self.edit.sync():  # A last stroke of napari's may not be synced yet.
            self.store.back_up_soon()
        known = None if layer is None else self.store.edits.get(layer.unique_id)
        if known and (edit or known.replaced):
            self.store.release(known)
            known = None
        if layer is not None:
            if visit := self.workspace.visit_of(layer):
                visit.edited = layer
                with self.state.not_following():
                    self.workspace.take(visit)
            edit = edit or known or self._edit_of(layer)
            self.store.edits[layer.unique_id] = edit
            edit.sync()
            if known and edit is known:
                edit.keep_only(list(self.viewer.layers))
                if not edit.sources:
                    edit.use(self._scan_for(layer))
        self._reader.cancel()
        self._precompute_timer.stop()
        self._sync_timer.stop()
        self.state.edit, self.state.message = edit, ""
        self.lesions.reset(measures)
        self._layer_links.clear()
        if edit:
            self._layer_links.add(voxel_events(edit.layer), self._on_voxels)
            tool_events = edit.layer.events.mode, edit.layer.events.selected_label
            self._layer_links.add(tool_events, self._on_mode)
            self.tools.fit_to(edit)
        self.lesions.measure()
        self._on_scan_change()

    def keep(self, edit: EditedLayer) -> None:
        """Hold the edit of another visit's layer until that is opened, in place of any before."""
        if known := self.store.edits.get(edit.layer.unique_id):
            self.store.release(known)
        self.store.edits[edit.layer.unique_id] = edit

    def _guard_brush(self, event: Any) -> None:
        """Choosing a napari tool shows the labels' scan, and covering the scan ends painting."""
        if event.type not in ("mode", "paint", "visible", "inserted", "reordered", "active"):
            return
        layers = self.viewer.layers
        active = next((each for each in layers if each == layers.selection.active), None)
        if not (self._following and active and is_editable(active) and active.mode in DRAWING):
            return
        if event.type in ("mode", "paint"):
            if self.edit is None or active != self.edit.layer:
                self.open(active)
                self._sync_timer.start()
            if not active.visible:
                active.visible = True
            if event.type == "mode":
                self.guard.show_scan(raising=True)
        elif self.guard.is_hidden(active):
            active.mode = "pan_zoom"

    def stop_precomputing(self) -> None:
        """Leave the processor to other work, as when the labels are about to go."""
        self._precompute_timer.stop()
        if self.edit and self.edit.prepared:
            self._reader.cancel()

    def use_scan(self, sources: Sources) -> None:
        """Guide the strokes by other images."""
        if (edit := self.edit) and sources != edit.sources:
            self.tools.finish()
            edit.use(sources)
            self._on_scan_change()

    def _edit_of(self, layer: Any) -> EditedLayer:
        sources = self._images_under(layer)
        fits = sources and fit_onto(layer, next(iter(sources.values())))
        edit = EditedLayer(layer, sources if fits else {})
        edit.seek_lesion = bool(opened_from(layer)) and not self.workspace.kept_place
        return edit

    def _scan_for(self, layer: Any) -> Sources:
        """The scan for labels that are being edited already, and so must keep their voxels."""
        found = self._images_under(layer)
        shapes = [grid_of(each).shape for each in found.values()]
        return found if grid_of(layer).shape in shapes else {}

    def _images_under(self, layer: Any) -> Sources:
        visit = self.workspace.visit_of(layer)
        return dict(visit.images) if visit else {}

    def _on_scan_change(self) -> None:
        self._follow_images()
        self._prepare()

    def _follow_images(self) -> None:
        self._bind_keys()
        self.display.follow()
        self.tools.limit(self.tools.band is not None)  # This also refreshes the controls.

    def _bind_keys(self) -> None:
        """The keys are the editor's only while its controls can be seen."""
        if self.edit is None or not self.state.on_screen:
            self._keys.bind([])
            self._help.show([])
            return
        # The selected layer's own keys come before the viewer's, so they are replaced too.
        selected = [x for x in self.viewer.layers.selection if x.mode == "pan_zoom"]
        layers = [self.edit.layer, *filter(has_voxels, selected)]
        self._keys.bind([self.viewer, *layers])
        self._help.show(layers)

    @property
    def _following(self) -> bool:
        return self.state.following and not self.workspace.switching

    def _open_topmost(self) -> None:
        """Open the visit's labels that were last edited, or else its topmost that are shown."""
        visit = self.workspace.in_hand
        layers = [each for each in self.workspace.layers if is_editable(each) and each.visible]
        last = visit.edited if visit and visit.edited in self.viewer.layers else None
        self.open(last if last and (last.visible or not layers) else next(reversed(layers), None))

    def _before_visit(self, event: Any) -> None:
        self.tools.finish()

    def _on_visit(self, event: Any) -> None:
        # With the last patient's tool, a first click would be a correction. A review keeps it.
        visit = self.workspace.in_hand
        if (work := (visit.cohort or visit.patient) if visit else None) != self._work:
            self._work, self.tools.current = work, LOOK
        if self.state.following:
            self._open_topmost()

    def _on_selection(self, event: Any) -> None:
        layer = event.value
        wanted = self._following and is_editable(layer) and layer in self.workspace.layers
        if wanted and layer.visible:
            if not self.edit or layer != self.edit.layer:
                self.open(layer)
            self._guard_brush(event)
        self._bind_keys()

    def _on_visibility(self, event: Any) -> None:
        """Save writes what is on screen, so the editor goes to the labels that are."""
        if not (self._following and event.type == "visible"):
            return
        if not is_editable(layer := event.sources[0]) or layer not in self.workspace.layers:
            return
        own = self.edit is not None and layer is self.edit.layer
        others = [each for each in self.workspace.layers if is_editable(each) and each.visible]
        if layer.visible and not own:
            self.open(layer)
        elif own and others and not (layer.visible or self.display.hiding):
            self.open(others[-1])

    def _on_layers(self, event: Any) -> None:
        layers, edit = list(self.viewer.layers), self.edit
        if edit is None:
            if self._following and any(
                x.visible for x in filter(is_editable, self.workspace.layers)
            ):
                self._open_topmost()
        elif any(each not in layers for each in (*edit.sources.values(), *edit.images.values())):
            self.tools.finish()
            edit.keep_only(layers)
            self._on_scan_change()
        elif self._following and not (
            edit.replaced or (edit.sources and (edit.result or edit.write))
        ):
            # The scan may be opened after its mask, one contrast at a time.
            if not (edit.touched or edit.result or edit.sources):
                if (new := self._edit_of(edit.layer)).sources:
                    self.open(edit.layer, new)
            elif found := self._scan_for(edit.layer):
                self.use_scan(found)

    def _before_removal(self, event: Any) -> None:
        if edit := self.store.edits.get(self.viewer.layers[event.index].unique_id):
            if edit is self.edit:
                self.open(None)
            self.store.release(edit)

    def _prepare(self) -> None:
        """Read the scan, show its contrasts as they were aligned, and load earlier hand work."""
        if (edit := self.edit) is None or not self.state.on_screen:
            return
        if edit.prepared:
            self._precompute_timer.start()
            return
        load_hand_work, sources = backups.loading_hand_work(edit), edit.sources
        # A cohort's case is shown from its scan, and so is aligned already.
        unaligned = sources and not edit.write

        def work() -> Any:
            return load_hand_work(), aligned_layers(edit.read_scan(), sources) if unaligned else {}

        def done(found: Any) -> Iterator[None]:
            edit.add_hand_work(*found[0])
            for role, layer in found[1].items():
                self.display.show_aligned(edit, role, layer)
                yield
            edit.prepared = True
            if found[1]:
                self._follow_images()
            self._precompute_timer.start()

        self._reader.start(work, done)

    def _precompute(self) -> None:
        def work(edit: EditedLayer) -> None:
            with suppress(InputError):  # A guided stroke will say so, and others need no scan.
                edit.precompute()

        if self.edit and self.edit.sources:
            self._reader.start(partial(work, self.edit), lambda _: None)

    def _on_voxels(self, event: Any) -> None:
        self._sync_timer.start()

    def _on_mode(self, event: Any) -> None:
        if self.edit and self.edit.layer.mode in DRAWING:
            self.edit.name_cavity(self.edit.layer.selected_label)
        if self.edit and self.edit.layer.mode != "pan_zoom":
            self.tools.current = LOOK
        self._bind_keys()
        self.state.changed.emit()

    def sync(self) -> None:
        """Follow what napari's tools, an undo or a script did to the layer."""
        if (edit := self.edit) is None or self.tools.stroke:
            return
        if edit.replaced:
            self.open(edit.layer)
        elif edit.sync() or self.lesions.outdated:
            self._after_change()

    def _after_change(self) -> None:
        self.store.back_up_soon()
        self.lesions.measure()
        self.state.changed.emit()

    def save(self, ending: str = "") -> None:
        """Save, once the strokes that are under way are made. With an `ending`, it asks where."""
        edit, self.state.message = self.edit, ""

        def write(_: bool) -> None:
            if edit and edit in self.store.edits.values():
                self.store.save(edit, next(iter(self.state.panels.values()), None), ending)

        self.tools.when_finished(write)
