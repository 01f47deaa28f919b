"""A change's visits side by side, in napari's grid, whose panes share the camera and sliders."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from napari.layers import Layer

from napari_brainseg.layers.adding import LayerData, image_layer, remove
from napari_brainseg.plugin.default_layers import AID
from napari_brainseg.result import result_layer

if TYPE_CHECKING:
    from napari_brainseg.measures.change import Change

_SETTINGS = ("enabled", "stride", "shape")


def panes_of(change: "Change") -> list[LayerData]:
    """An image and then its labels for each visit and for the change, all on the last grid."""
    from napari_brainseg.measures.change import change_layer

    layers, contrast = [], change.contrast
    for at, visit in enumerate(change.followed):
        scan, result = change.aligned(at, contrast if contrast in visit.scan.images else None)
        (image,) = scan.images.values()
        layers.append(image_layer(image, scan.grid, f"visit {at + 1} image"))
        layers.append(
            result_layer(result).with_keywords(name=f"Visit {at + 1}", contour=1, opacity=1)
        )
    limits = layers[-2].keywords["contrast_limits"]
    layers[::2] = [layer.with_keywords(contrast_limits=limits) for layer in layers[::2]]
    layers.append(layers[-2].with_keywords(name="change image"))
    layers.append(change_layer(change).with_keywords(name="Change", opacity=0.7))
    # They are resampled copies, which no widget may take for a scan or its labels.
    return [
        x.with_keywords(metadata={"grid": x.keywords["metadata"]["grid"], AID: "preview"})
        for x in layers
    ]


class SideBySide:
    """Shows panes in place of the viewer's layers, and puts all back as it was."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self.layers: list[Any] = []
        self._hidden: list[Any] = []
        self._grid: dict[str, Any] = {}

    def show(self, panes: list[LayerData]) -> Iterator[None]:
        """Add the layers one at a time."""
        self.hide()
        layers, grid = self._viewer.layers, self._viewer.canvas.grid
        shown = self.layers
        self._grid = {name: getattr(grid, name) for name in _SETTINGS}
        self._hidden = [layer for layer in layers if layer.visible]
        for layer in self._hidden:
            layer.visible = False
        yield
        # The grid pairs layers off from the bottom of the list.
        for at, (data, keywords, kind) in enumerate(panes):
            if self.layers is not shown:  # They were hidden again meanwhile.
                return
            contour = (keywords := dict(keywords)).pop("contour", 0)
            self.layers.append(layer := Layer.create(data, keywords, kind))
            if kind == "labels":
                layer.contour, layer.editable = contour, False
                layer.name_overlay.visible = True
            layers.insert(at, layer)
            yield
        if self.layers is shown:
            grid.stride, grid.shape = 2, (-1, -1)
            grid.enabled = True
            self._viewer.fit_to_view(layers=shown[-1:])

    def hide(self) -> None:
        grid = self._viewer.canvas.grid
        shown, self.layers = self.layers, []
        for name, value in self._grid.items():
            setattr(grid, name, value)
        remove(self._viewer, shown)
        for layer in self._hidden:
            layer.visible = True
        self._hidden, self._grid = [], {}
