"""A widget's own layers: a rerun updates them, unless the user has changed them."""

from collections.abc import Collection, Hashable
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from napari.layers import Image, Layer

from napari_brainseg.layers.adding import LayerData, refill, remove
from napari_brainseg.layers.copying import checksum
from napari_brainseg.plugin.editing.brushes import DRAWING

Key: TypeAlias = tuple[Hashable, ...]


class _Placed(NamedTuple):
    key: Key
    checksum: Hashable
    name: str


class OutputLayers:
    """The layers that one widget has added to a viewer, each under a key."""

    def __init__(self, viewer: Any) -> None:
        self.viewer = viewer
        self._placed: WeakKeyDictionary[Any, _Placed] = WeakKeyDictionary()

    @property
    def keys(self) -> list[Key]:
        return [self._placed[layer].key for layer in self.viewer.layers if layer in self._placed]

    def get(self, key: Key) -> Any:
        """The layer last placed under `key`, if it is still in the viewer."""
        own = (layer for layer in self.viewer.layers if layer in self._placed)
        return next((layer for layer in own if self._placed[layer].key == key), None)

    def is_edited(self, layer: Any) -> bool:
        """Whether the voxels differ from those that were placed, by brush or by script."""
        return checksum(layer.data) != self._placed[layer].checksum

    def place(
        self, key: Key, new: LayerData, *, inputs: Collection[Any] = (), instead_of: Any = None
    ) -> Any:
        """Update the layer under `key`, or add one. A layer being painted stays selected.

        A layer that was edited, or is among the `inputs` of this run, is kept, and hidden.
        So is `instead_of`, if it is another layer.
        """
        layer = self.get(key)
        if layer is not None and (layer in inputs or self.is_edited(layer)):
            del self._placed[layer]
            layer.visible = False
            layer = None
        if layer is not None and layer.ndim != new.data.ndim:
            self.viewer.layers.remove(layer)
            layer = None
        if layer is None:
            layer = self._add(new)
            name = layer.name
        else:
            self._update(layer, new)
            name = self._placed[layer].name
            if layer.name == name:  # The user has not renamed it.
                layer.name = new.keywords["name"]
                name = layer.name
        voxels = new.keywords["metadata"].get("checksum") or checksum(layer.data)
        self._placed[layer] = _Placed(key, voxels, name)
        if instead_of not in (None, layer):
            instead_of.visible = False
        return layer

    def remove(self, *keys: Key) -> None:
        """Remove the layers under these keys, unless they were edited."""
        layers = [layer for layer in map(self.get, keys) if layer is not None]
        remove(self.viewer, [layer for layer in layers if not self.is_edited(layer)])

    def hide(self, key: Key) -> None:
        """Hide a layer that may be wanted again: napari is slow to remove one."""
        if (layer := self.get(key)) is not None and layer.visible:
            layer.visible = False

    def _add(self, new: LayerData) -> Any:
        layers = self.viewer.layers
        active = layers.selection.active
        painting = getattr(active, "mode", None) in DRAWING
        if new.kind == "image":
            at = self._above_images()
        else:
            at = layers.index(active) if painting else len(layers)
        layers.insert(at, layer := Layer.create(*new))
        if painting and active.visible:
            layers.selection.active = active
        return layer

    def _above_images(self) -> int:
        """Where an image is in view and covers no labels."""
        layers = enumerate(self.viewer.layers, 1)
        return max((above for above, layer in layers if isinstance(layer, Image)), default=0)

    def _update(self, layer: Any, new: LayerData) -> None:
        refill(layer, new)
        if new.kind == "image":
            self.viewer.layers.move(self.viewer.layers.index(layer), self._above_images())
        # Where the first visibility is stated, the user's later choice stands.
        if not layer.visible and "visible" not in new.keywords:
            layer.visible = True
