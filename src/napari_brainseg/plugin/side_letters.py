"""Letters at the canvas's edges that say which side of the patient is which."""

from typing import Any

from napari.components.overlays import TextOverlay

from napari_brainseg.layers.viewing import sides
from napari_brainseg.plugin.default_layers import is_image

_POSITIONS = {"brainseg_left": "middle_left", "brainseg_right": "middle_right"}
_COLOUR = "#ffb000"
_CHANGES = {
    *("order", "ndisplay", "orientation"),
    *("inserted", "removed", "reordered", "visible", "scale", "rotate", "affine"),
}


class SideLetters:
    """Letters for the topmost visible image, or none if it does not say how it lies.

    Its owner connects `emitters` to `follow`.
    """

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self.emitters = (
            viewer.dims.events.order,
            viewer.dims.events.ndisplay,
            viewer.scene.camera.events.orientation,
            viewer.layers.events,
        )

    def hide(self) -> None:
        self._show(None)

    def update(self) -> None:
        images = [layer for layer in self._viewer.layers if is_image(layer) and layer.visible]
        ready = images and images[-1].ndim <= self._viewer.dims.ndim
        self._show(sides(self._viewer, images[-1]) if ready else None)

    def follow(self, event: Any) -> None:
        if event.type in _CHANGES:
            self.update()

    def _show(self, letters: tuple[str, str] | None) -> None:
        overlays = self._viewer.canvas.overlays
        for (name, position), letter in zip(_POSITIONS.items(), letters or ("", ""), strict=True):
            if letter and name not in overlays:
                overlays[name] = TextOverlay(position=position, color=_COLOUR, font_size=16)
            if name in overlays:
                overlays[name].update({"text": letter, "visible": bool(letter)})
