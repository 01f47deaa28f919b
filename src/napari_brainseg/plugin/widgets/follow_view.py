"""A change's visits side by side, in napari's grid, whose panes share the camera and sliders."""

from collections import deque
from collections.abc import Iterator
from math import ceil, sqrt
from typing import TYPE_CHECKING, Any

from napari.layers import Layer

from napari_brainseg.api.result import result_layer
from napari_brainseg.layers.adding import LayerData, image_layer, refill, remove
from napari_brainseg.plugin.default_layers import AID

if TYPE_CHECKING:
    from napari_brainseg.api.change import Change

_SETTINGS = ("enabled", "stride", "shape")


def panes_of(change: "Change") -> list[LayerData]:
    """An image and then its labels for each visit and for the change, all on the last grid."""
    from napari_brainseg.api.change import change_layer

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
    """Shows panes in place of the viewer's layers, and puts all back as it was.

    The panes' layers are hidden and used again, since napari is slow to add or remove one.
    `show` and `hide` change little at each step. Either may be left unfinished for the other.
    """

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self.layers: list[Any] = []
        self._hidden: list[Any] = []
        self._grid: dict[str, Any] = {}
        self._selected: Any = None

    @property
    def in_view(self) -> bool:
        """Whether `hide` has anything to do."""
        return bool(self._grid or self._hidden) or any(each.visible for each in self.layers)

    def show(self, panes: list[LayerData]) -> Iterator[None]:
        layers, grid = self._viewer.layers, self._viewer.canvas.grid
        if not self._grid:
            self._grid = {name: getattr(grid, name) for name in _SETTINGS}
            self._selected = layers.selection.active
        for layer in list(layers):
            if layer.visible and layer not in self.layers:
                self._hidden.append(layer)
                layer.visible = False
                yield
        remove(self._viewer, self.layers[len(panes) :])
        del self.layers[len(panes) :]
        for at, pane in enumerate(panes):
            self._place(at, pane)
            yield
        layers.selection.active = self.layers[-1]
        # napari builds the grid anew whenever its shape changes, so that is fixed while it fills.
        columns = ceil(sqrt(count := len(panes) // 2))
        grid.stride, grid.shape = 2, (ceil(count / columns), columns)
        self.layers[0].visible = True
        yield
        grid.enabled = True
        self._viewer.fit_to_view(layers=self.layers[-1:])
        for layer in self.layers[1:]:
            yield
            layer.visible = True
        yield
        grid.shape = (-1, -1)

    def _place(self, at: int, pane: LayerData) -> None:
        """The grid pairs layers off from the bottom of the list."""
        layers = self._viewer.layers
        layer: Any = next(iter(self.layers[at:]), None)
        contour = (keywords := dict(pane.keywords)).pop("contour", 0)
        if layer not in layers:
            layer = Layer.create(pane.data, keywords | {"visible": False}, pane.kind)
            if pane.kind == "labels":
                layer.name_overlay.visible = True
            self.layers[at : at + 1] = [layer]
            layers.insert(at, layer)
        elif layer.data is not pane.data or layer.name != keywords["name"]:
            refill(layer, pane)
            for key in keywords.keys() & {"name", "opacity", "colormap", "features"}:
                setattr(layer, key, keywords[key])
        if pane.kind == "labels":
            layer.editable = False
            if layer.contour != contour:
                layer.contour = contour
        if layers.index(layer) != at:
            layers.move(layers.index(layer), at)

    def hide(self) -> Iterator[None]:
        layers, grid = self._viewer.layers, self._viewer.canvas.grid
        # Each pane keeps its image until the grid is gone, so that the grid keeps its shape.
        for layer in self.layers[1::2]:
            if layer.visible:
                layer.visible = False
                yield
        for name, value in self._grid.items():
            setattr(grid, name, value)
        self._grid = {}
        for layer in self.layers:
            if layer.visible:
                layer.visible = False
        yield
        while self._hidden:
            self._hidden.pop(0).visible = True
            yield
        selected, self._selected = self._selected, None
        if selected in layers and layers.selection.active in self.layers:
            layers.selection.active = selected

    def close(self) -> None:
        """Put all back at once, and remove the panes."""
        deque(self.hide(), 0)
        remove(self._viewer, self.layers)
        self.layers = []
