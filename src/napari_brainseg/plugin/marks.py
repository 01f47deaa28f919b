"""Letters at the canvas's edges that say which side of the patient is which."""

from typing import Any

from napari.components.overlays import TextOverlay

from napari_brainseg.layers.viewing import sides
from napari_brainseg.plugin.guessing import is_image

POSITIONS = {"brainseg_left": "middle_left", "brainseg_right": "middle_right"}
_COLOUR = "#ffb000"
_CHANGES = {
    *("order", "ndisplay", "orientation"),
    *("inserted", "removed", "reordered", "visible", "scale", "rotate", "affine"),
}


class SideMarks:
    """Keeps the letters true to the topmost visible image, and blank if it does not say."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._events = (
            viewer.dims.events.order,
            viewer.dims.events.ndisplay,
            viewer.scene.camera.events.orientation,
            viewer.layers.events,
        )
        for emitter in self._events:
            emitter.connect(self._on_event)
        self.update()

    def close(self) -> None:
        for emitter in self._events:
            emitter.disconnect(self._on_event)
        self._show(None)

    def update(self) -> None:
        images = [layer for layer in self._viewer.layers if is_image(layer) and layer.visible]
        ready = images and images[-1].ndim <= self._viewer.dims.ndim
        self._show(sides(self._viewer, images[-1]) if ready else None)

    def _on_event(self, event: Any) -> None:
        if event.type in _CHANGES:
            self.update()

    def _show(self, letters: tuple[str, str] | None) -> None:
        overlays = self._viewer.canvas.overlays
        for (name, position), letter in zip(POSITIONS.items(), letters or ("", ""), strict=True):
            if letter and name not in overlays:
                overlays[name] = TextOverlay(position=position, color=_COLOUR, font_size=16)
            if name in overlays:
                overlays[name].update({"text": letter, "visible": bool(letter)})
