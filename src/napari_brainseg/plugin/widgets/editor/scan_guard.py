"""Showing the edited labels over their own scan while several patients or visits are open."""

from collections.abc import Hashable, Mapping
from typing import Any

from napari_brainseg.plugin.default_layers import guess_scan
from napari_brainseg.plugin.editing.edited_layer import EditedLayer, is_editable
from napari_brainseg.plugin.editing.own_scan import is_covered, other_scans, place_above_images
from napari_brainseg.plugin.widgets.editor.display import Display
from napari_brainseg.plugin.widgets.editor.state import EditorState


class ScanGuard:
    """`edits` are the viewer's, by their layers' `unique_id`."""

    def __init__(
        self, state: EditorState, display: Display, edits: Mapping[Hashable, EditedLayer]
    ) -> None:
        self._state, self._display, self._edits = state, display, edits

    def show_scan(self, *, raising: bool = False) -> bool:
        """Show the labels over their own scan, and hide other scans and their labels.

        With `raising`, labels that lie under an image are also moved above it. That must not be
        asked while the layer list changes. True if the labels or their scan were out of view.
        """
        if (edit := self._state.edit) is None or self._state.viewer.canvas.grid.enabled:
            return False
        layers, own = list(self._state.viewer.layers), self._images_of(edit.layer)
        others = other_scans(layers, edit.layer, own)
        covered = is_covered(layers, others)
        with self._state.not_following():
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
                self._state.viewer.layers.move(layers.index(edit.layer), above)
        if covered:
            self._display.bring_into_view()
            if not own:
                self._state.say(
                    f"The scan of {edit.layer.name!r} is not open. Open it, or choose it."
                )
        return covered or above is not None

    def _images_of(self, labels: Any) -> list[Any]:
        """The open layers of the scan that some labels lie on, the lead first."""
        layers, edit = list(self._state.viewer.layers), self._edits.get(labels.unique_id)
        held = [*edit.sources.values(), *edit.images.values()] if edit else []
        if edit is None or edit is not self._state.edit:
            held = held or list(guess_scan(layers, labels).values())
        return [each for each in held if each in layers]

    def is_over_another_scan(self, labels: Any) -> bool:
        layers = list(self._state.viewer.layers)
        return is_covered(layers, other_scans(layers, labels, self._images_of(labels)))
