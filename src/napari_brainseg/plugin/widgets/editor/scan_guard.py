"""Keeping the edited labels in view, over their own scan."""

from collections.abc import Sequence
from typing import Any

from napari.layers import Image

from napari_brainseg.plugin.widgets.editor.state import EditorState
from napari_brainseg.plugin.workspace.model import Workspace


class ScanGuard:
    def __init__(self, state: EditorState, workspace: Workspace) -> None:
        self._state, self._workspace = state, workspace

    def show_scan(self, *, raising: bool = False) -> bool:
        """Take the labels' visit in hand. True if the labels or their scan were out of view.

        With `raising`, labels that lie under an image are also moved above it. That must not be
        asked while the layer list changes.
        """
        if (edit := self._state.edit) is None or self._state.viewer.canvas.grid.enabled:
            return False
        layers, visit = self._state.viewer.layers, self._workspace.visit_of(edit.layer)
        elsewhere = visit is not self._workspace.in_hand
        with self._state.not_following():
            self._workspace.take(visit)
            above = _place_above_images(list(layers), edit.layer) if raising else None
            if above is not None:
                layers.move(layers.index(edit.layer), above)
        return elsewhere or above is not None

    def is_hidden(self, labels: Any) -> bool:
        """Whether labels lie under an image or over another scan. In a grid, they never do."""
        viewer, workspace = self._state.viewer, self._workspace
        under = _place_above_images(list(viewer.layers), labels) is not None
        elsewhere = workspace.visit_of(labels) is not workspace.in_hand
        return not viewer.canvas.grid.enabled and (under or elsewhere)


def _hides(layer: Any) -> bool:
    return isinstance(layer, Image) and layer.visible and layer.blending != "additive"


def _place_above_images(layers: Sequence[Any], labels: Any) -> int | None:
    """Where in the list to move labels that an image hides. None if none does."""
    above = 1 + max((at for at, each in enumerate(layers) if _hides(each)), default=-1)
    return above if above > layers.index(labels) else None
