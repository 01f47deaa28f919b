"""Showing the edited labels over their own scan while several patients or visits are open."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from napari.layers import Image

from napari_brainseg.plugin.default_layers import (
    contrast_of,
    files_of,
    guess_scan,
    is_image,
    is_named_after,
    is_of_another_scan,
    lies_beside,
    scan_led_by,
)
from napari_brainseg.plugin.editing.edited_layer import EditedLayer, is_editable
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
        others = _other_scans(layers, edit.layer, own)
        covered = _is_covered(layers, others)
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
            if (above := _place_above_images(layers, edit.layer) if raising else None) is not None:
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
        return _is_covered(layers, _other_scans(layers, labels, self._images_of(labels)))

    def is_hidden(self, labels: Any) -> bool:
        """Whether labels lie under an image or over another scan. In a grid, they never do."""
        viewer = self._state.viewer
        under = _place_above_images(list(viewer.layers), labels) is not None
        return not viewer.canvas.grid.enabled and (under or self.is_over_another_scan(labels))


def _hides(layer: Any) -> bool:
    return isinstance(layer, Image) and layer.visible and layer.blending != "additive"


def _other_scans(layers: Sequence[Any], labels: Any, own: Sequence[Any]) -> list[Any]:
    """The images that belong with neither the labels nor the layers of their `own` scan."""
    images = [each for each in layers if isinstance(each, Image) and each not in own]
    if not (own and images):
        return [each for each in images if is_of_another_scan(labels, each)]
    files, contrasts = {file for each in own for file in files_of(each)}, set(map(contrast_of, own))
    patient = scan_led_by(own[0], filter(is_image, layers))
    family = [*own, *(each for role, each in patient.items() if role not in contrasts)]
    # A map such as ADC, in the folder of a patient whose scans are named as contrasts.
    alone = not any(contrast_of(x) and lies_beside(x, own[0]) for x in images if x not in family)

    def belongs(image: Any) -> bool:
        is_map = alone and contrast_of(own[0]) and lies_beside(image, own[0])
        made = any(is_named_after(image, each) for each in (labels, *family))
        return bool(image in family or is_map or made or files.intersection(files_of(image)))

    return [each for each in images if not belongs(each)]


def _is_covered(layers: Sequence[Any], others: Sequence[Any]) -> bool:
    """Whether the image that is in view is one of the `others`."""
    return any(each in others for each in list(filter(_hides, layers))[-1:])


def _place_above_images(layers: Sequence[Any], labels: Any) -> int | None:
    """Where in the list to move labels that an image hides. None if none does."""
    above = 1 + max((at for at, each in enumerate(layers) if _hides(each)), default=-1)
    return above if above > layers.index(labels) else None
