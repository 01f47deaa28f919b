"""The editor: which layer is being corrected, and on which scan."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, ClassVar

from napari.utils.notifications import show_error
from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal
from qtpy.QtWidgets import QWidget

from napari_brainseg.core.errors import InputError
from napari_brainseg.layers.reading import grid_of
from napari_brainseg.plugin.default_layers import guess_scan, has_voxels, lies_beside
from napari_brainseg.plugin.editing import backups
from napari_brainseg.plugin.editing.brushes import DRAWING, LOOK, Tool
from napari_brainseg.plugin.editing.contrasts import aligned_layers, fit_onto
from napari_brainseg.plugin.editing.edited_layer import Change, EditedLayer, is_editable
from napari_brainseg.plugin.editing.lesions import Measures
from napari_brainseg.plugin.editing.own_scan import is_covered, other_scans, place_above_images
from napari_brainseg.plugin.inputs import Sources
from napari_brainseg.plugin.widgets.canvas import in_view
from napari_brainseg.plugin.widgets.controls import delay
from napari_brainseg.plugin.widgets.editor.actions import actions_of
from napari_brainseg.plugin.widgets.editor.display import Display
from napari_brainseg.plugin.widgets.editor.keys import Keys, StatusHelp
from napari_brainseg.plugin.widgets.editor.lesion_list import LesionList
from napari_brainseg.plugin.widgets.editor.store import EditStore
from napari_brainseg.plugin.widgets.editor.tools import Tools
from napari_brainseg.plugin.widgets.label_watcher import SETTLE_MS, voxel_events
from napari_brainseg.plugin.widgets.links import Links, when_destroyed
from napari_brainseg.plugin.widgets.runner import Background

# A case that is accepted at a glance is not worth studying.
_STUDY_AFTER_MS = 400


class Editor(QObject):
    """Corrects the Labels layer that was last selected or shown. Each viewer has one.

    Panels `join` it, and most show its `controls`. While none has, it leaves the viewer alone.

    Attributes
    ----------
    edit : EditedLayer, optional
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
        self._served = self._unheeded = 0
        self.viewer = viewer
        self.edit: EditedLayer | None = None
        self.message = ""
        when_destroyed(self, self.abandon)
        self.store = EditStore(self, viewer)
        self.display, self.tools, self.lesions = Display(self), Tools(self), LesionList(self)
        self.actions = actions_of(self)
        self._panels: dict[int, QWidget] = {}
        self._keys = Keys(self.actions.values())
        self._help = StatusHelp(viewer, self.actions.values())
        self._links, self._layer_links = Links(self), Links(self)
        self._settling = delay(self, SETTLE_MS, self.notice)
        self._resting = delay(self, _STUDY_AFTER_MS, self._study)
        self._reader = Background(self)
        for source in (self._reader, self.store):
            source.failed.connect(self.say)
        # The controls may be out of view by then, or have turned to other labels.
        self.store.failed.connect(show_error)
        self.store.changed.connect(self.changed)
        self.store.closing.connect(self.tools.finish)

    @property
    def busy(self) -> bool:
        return any(timer.isActive() for timer in self.findChildren(QTimer))

    @property
    def on_screen(self) -> bool:
        """Whether its controls can be seen, as they cannot on a tab behind another."""
        return any(hasattr(each, "controls") and in_view(each) for each in self._panels.values())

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
            self._links.add([layers.events], self._guard_brush)
            self._links.add([layers.selection.events.active], self._on_selection)
            self.display.attach()
            self.store.find_backups()
            self._open_topmost()

    def leave(self, panel_id: int) -> None:
        if self._panels.pop(panel_id, None) is not None and not self._panels:
            self.open(None)
            self.display.detach()
            self._links.clear()
            self.store.back_up()
            if any(edit.unsaved for edit in self.store.edits.values()):
                self._links.add([self.viewer.layers.events.removing], self._before_removal)

    def _lose(self, panel_id: int) -> None:
        self._served -= 1
        if self._of_viewer.get(hash(self.viewer)) is self:
            self.leave(panel_id)
            if not (self._served or self.display.overlay):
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
            window.installEventFilter(self.store)
        self._bind_keys()
        self.lesions.measure()
        self._prepare()

    def open(
        self, layer: Any, edit: EditedLayer | None = None, measures: Measures | None = None
    ) -> None:
        """Turn to a layer, or to none. A new `edit` of it replaces any that there is."""
        self.tools.finish()
        if self.edit and self.edit.notice():  # A last stroke of napari's may not have settled.
            self.store.back_up_soon()
        known = None if layer is None else self.store.edits.get(layer.unique_id)
        if known and (edit or known.replaced):
            self.store.release(known)
            known = None
        if layer is not None:
            edit = edit or known or self._edit_of(layer)
            self.store.edits[layer.unique_id] = edit
            edit.notice()
            if known and edit is known:
                edit.keep_only(list(self.viewer.layers))
                if not edit.sources:
                    edit.use(self._scan_for(layer))
        self._reader.cancel()
        self._resting.stop()
        self._settling.stop()
        self.edit, self.message = edit, ""
        self.lesions.reset(measures)
        self._layer_links.clear()
        if edit:
            self._layer_links.add(voxel_events(edit.layer), self._on_voxels)
            looks = edit.layer.events.mode, edit.layer.events.selected_label
            self._layer_links.add(looks, self._on_mode)
            named = edit.legend.names
            if (
                self.tools.current.action == "paint"
                and named
                and self.tools.current.value not in (0, *named)
            ):
                self.tools.current = Tool("paint", min(named))
            self.tools.share_part()
        self._follow_images()
        self.lesions.measure()
        self._prepare()
        self.changed.emit()

    @contextmanager
    def not_following(self) -> Iterator[None]:
        """Do not turn to the labels that are added or shown meanwhile: the caller will `open`."""
        self._unheeded += 1
        try:
            yield
        finally:
            self._unheeded -= 1

    @property
    def _following(self) -> bool:
        return not self._unheeded

    def show_scan(self, *, raising: bool = False) -> bool:
        """Show the labels over their own scan, and hide other scans and their labels.

        With `raising`, labels that lie under an image are also moved above it. That must not be
        asked while the layer list changes. True if the labels or their scan were out of view.
        """
        if (edit := self.edit) is None or self.viewer.canvas.grid.enabled:
            return False
        layers, own = list(self.viewer.layers), self._images_of(edit.layer)
        others = other_scans(layers, edit.layer, own)
        covered = is_covered(layers, others)
        with self.not_following():
            if covered and own and not any(each.visible for each in edit.images.values()):
                next(iter(edit.images.values())).visible = True
            for layer in filter(lambda each: each.visible, others):
                layer.visible = False
            for layer in filter(is_editable, layers if others else ()):
                if layer.visible and any(each in others for each in self._images_of(layer)[:1]):
                    layer.visible = False
            if covered and not edit.layer.visible:
                edit.layer.visible = True
            if (above := place_above_images(layers, edit.layer) if raising else None) is not None:
                self.viewer.layers.move(layers.index(edit.layer), above)
        if covered:
            self.display.bring_into_view()
            if not own:
                self.say(f"The scan of {edit.layer.name!r} is not open. Open it, or choose it.")
        return covered or above is not None

    def _images_of(self, labels: Any) -> list[Any]:
        """The open layers of the scan that some labels lie on, the lead first."""
        layers, edit = list(self.viewer.layers), self.store.edits.get(labels.unique_id)
        held = [*edit.sources.values(), *edit.images.values()] if edit else []
        if edit is None or edit is not self.edit:
            held = held or list(guess_scan(layers, labels).values())
        return [each for each in held if each in layers]

    def _is_over_another_scan(self, labels: Any) -> bool:
        layers = list(self.viewer.layers)
        return is_covered(layers, other_scans(layers, labels, self._images_of(labels)))

    def _guard_brush(self, event: Any) -> None:
        """Taking one of napari's tools shows the scan, and covering the scan puts the tool down."""
        if event.type not in ("mode", "paint", "visible", "inserted", "reordered", "active"):
            return
        layers = self.viewer.layers
        active = next((each for each in layers if each == layers.selection.active), None)
        if not (self._following and active and is_editable(active) and active.mode in DRAWING):
            return
        if event.type in ("mode", "paint"):
            if self.edit is None or active != self.edit.layer:
                self.open(active)
                self._settling.start()
            if not active.visible:
                active.visible = True
            if event.type == "mode":
                self.show_scan(raising=True)
        elif not self.viewer.canvas.grid.enabled and (
            place_above_images(list(layers), active) or self._is_over_another_scan(active)
        ):
            active.mode = "pan_zoom"

    def stop_studying(self) -> None:
        """Leave the processor to other work, as when the labels are about to go."""
        self._resting.stop()
        if self.edit and self.edit.prepared:
            self._reader.cancel()

    def use_scan(self, sources: Sources) -> None:
        """Guide the strokes by other images."""
        if (edit := self.edit) and sources != edit.sources:
            self.tools.finish()
            edit.use(sources)
            self._follow_images()
            self._prepare()
            self.changed.emit()

    def _edit_of(self, layer: Any) -> EditedLayer:
        sources = guess_scan(self.viewer.layers, layer)
        fits = sources and fit_onto(layer, next(iter(sources.values())))
        return EditedLayer(layer, sources if fits else {})

    def _scan_for(self, layer: Any) -> Sources:
        """The scan for labels that are being edited already, and so must keep their voxels."""
        found = guess_scan(self.viewer.layers, layer)
        shapes = [grid_of(each).shape for each in found.values()]
        return found if grid_of(layer).shape in shapes else {}

    def _follow_images(self) -> None:
        self._bind_keys()
        self.display.follow()
        self.tools.limit(self.tools.band is not None)

    def _bind_keys(self) -> None:
        """The keys are the editor's only while its controls can be seen."""
        if self.edit is None or not self.on_screen:
            self._keys.bind([])
            self._help.show([])
            return
        # The selected layer's own keys come before the viewer's, so they are replaced too.
        selected = [x for x in self.viewer.layers.selection if x.mode == "pan_zoom"]
        layers = [self.edit.layer, *filter(has_voxels, selected)]
        self._keys.bind([self.viewer, *layers])
        self._help.show(layers)

    def _open_topmost(self) -> None:
        layers = [each for each in self.viewer.layers if is_editable(each) and each.visible]
        self.open(layers[-1] if layers else None)

    def _on_selection(self, event: Any) -> None:
        layer = event.value
        # A hidden mask is opened too if it is another patient's, as `show_scan` hides those.
        heeded = self._following and is_editable(layer) and layer in self.viewer.layers
        if heeded and (layer.visible or self._is_over_another_scan(layer)):
            if not self.edit or layer != self.edit.layer:
                self.open(layer)
            self.show_scan()
            self._guard_brush(event)
        self._bind_keys()

    def _on_visibility(self, event: Any) -> None:
        """Save writes what is on screen, so the editor goes to the labels that are."""
        if not (self._following and event.type == "visible"):
            return
        if not is_editable(layer := event.sources[0]):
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
        if any(each not in layers for each in (*edit.sources.values(), *edit.images.values())):
            self.tools.finish()
            edit.keep_only(layers)
            self._follow_images()
            self._prepare()
            self.changed.emit()
        elif event.type == "inserted" and not is_editable(event.value):
            if edit.sources and (edit.result or edit.write):
                return
            # The scan may be opened after its mask, one contrast at a time.
            found = guess_scan(layers, edit.layer)
            beside = [
                any(lies_beside(edit.layer, x) for x in each.values())
                for each in (edit.sources, found)
            ]
            better = found.items() > edit.sources.items() or beside == [False, True]
            if better and not (edit.touched or edit.result or edit.sources):
                self.open(edit.layer, self._edit_of(edit.layer))
            elif better:
                self.message = ""
                self.use_scan(found)

    def _before_removal(self, event: Any) -> None:
        if edit := self.store.edits.get(self.viewer.layers[event.index].unique_id):
            if edit is self.edit:
                self.open(None)
            self.store.release(edit)

    def _prepare(self) -> None:
        """Read the scan, show its contrasts as they were aligned, and recall earlier hand work."""
        if (edit := self.edit) is None or not self.on_screen:
            return
        self.display.show_panes()
        if edit.prepared:
            self._resting.start()
            return
        recall, sources = backups.recalling(edit), edit.sources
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
        def work(edit: EditedLayer) -> None:
            with suppress(InputError):  # A guided stroke will say so, and others need no scan.
                edit.study()

        if self.edit and self.edit.sources:
            self._reader.start(partial(work, self.edit), lambda _: None)

    def _on_voxels(self, event: Any) -> None:
        self._settling.start()

    def _on_mode(self, event: Any) -> None:
        if self.edit and self.edit.layer.mode != "pan_zoom":
            self.tools.current = LOOK
        self._bind_keys()
        self.changed.emit()

    def notice(self) -> None:
        """Follow what napari's tools, an undo or a script did to the layer."""
        if (edit := self.edit) is None or self.tools.stroke:
            return
        if edit.replaced:
            self.open(edit.layer)
        elif edit.notice() or self.lesions.outdated:
            self.after_change()

    def after_change(self) -> None:
        self.store.back_up_soon()
        self.lesions.measure()
        self.changed.emit()

    def edit_in_view(self) -> EditedLayer | None:
        """The edit, up to date and in view, so that nothing changes unseen."""
        if self.edit:
            if not self.edit.layer.visible:
                self.edit.layer.visible = True
            self.show_scan()
            self.notice()
        return self.edit

    def apply(self, change: Change) -> None:
        if edit := self.edit_in_view():
            edit.apply(change)
            self.after_change()

    def save(self, *, elsewhere: bool = False) -> None:
        """Save, once the strokes that are under way are made."""
        edit, self.message = self.edit, ""

        def write(_: bool) -> None:
            if edit and edit in self.store.edits.values():
                self.store.save(edit, next(iter(self._panels.values()), None), elsewhere=elsewhere)

        self.tools.when_finished(write)
