"""From scans and results to layers that lie exactly on their input."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.grid import Grid
from napari_brainseg.files.names import contrast_from_name
from napari_brainseg.layers.copying import checksum, copy_of
from napari_brainseg.layers.placement import (
    TRANSFORM_KEYS,
    coincide,
    keywords_of,
    placement_of,
    shown,
    to_viewer,
)
from napari_brainseg.layers.reading import grid_of
from napari_brainseg.layers.windows import first_window

if TYPE_CHECKING:
    from napari_brainseg.api.result import Result
    from napari_brainseg.api.scan import Scan

LABEL_OPACITY = 0.4
_UNNAMED_LABEL_COLOUR = "#cc79a7"


class LayerData(NamedTuple):
    """What napari needs to make a layer."""

    data: NDArray[Any]
    keywords: dict[str, Any]
    kind: Literal["image", "labels"]

    def with_keywords(self, **keywords: Any) -> "LayerData":
        return self._replace(keywords=self.keywords | keywords)

    def with_checksum(self) -> "LayerData":
        """Note the voxels' checksum in the metadata, so that the main thread need not take it."""
        metadata = self.keywords["metadata"] | {"checksum": checksum(self.data)}
        return self.with_keywords(metadata=metadata)


@cache
def warm_up() -> None:
    """Make a first layer, with which napari loads SciPy and its units. Any thread may do so."""
    from napari.layers import Image

    Image(np.zeros((2, 2, 2), np.float32), units="mm")


def add(viewer: Any, layer: LayerData) -> Any:
    """Add one layer to a viewer, and return it."""
    from napari.layers import Layer

    viewer.add_layer(made := Layer.create(*layer))
    return made


def remove(viewer: Any, layers: Iterable[Any]) -> None:
    """Remove those layers that are in a viewer, at the cost of one garbage collection by napari."""
    if present := [layer for layer in layers if layer in viewer.layers]:
        with viewer.layers.batched_update():
            for layer in present:
                viewer.layers.remove(layer)


def refill(layer: Any, new: LayerData) -> None:
    """Put other voxels into a layer of the same kind and axes, which is far quicker than adding.

    Only what differs is set, since napari redraws the layer for each. Its name and style stay.
    """
    old, metadata = dict(layer.metadata), new.keywords["metadata"]
    now, wanted = placement_of(grid_of(layer)), placement_of(metadata["grid"])
    layer.metadata = old | metadata
    renamed = any(old.get(key) != metadata.get(key) for key in ("names", "colours"))
    keys = ["colormap", "features"] * renamed
    if not coincide(now, wanted) or now["units"] != wanted.get("units", now["units"]):
        keys += [key for key in TRANSFORM_KEYS if not np.array_equal(now[key], wanted.get(key, ()))]
    if new.kind == "labels" and layer.features.shape[1] > 2:
        keys.append("features")  # They hold measures of the old voxels.
    if layer.data.shape != new.data.shape:
        keys.append("translate")  # Only a move makes napari measure a hidden layer again.
    layer.data = new.data
    for key in filter(new.keywords.__contains__, dict.fromkeys(keys)):
        setattr(layer, key, new.keywords[key])
    if new.kind == "image":
        layer.contrast_limits_range = layer.contrast_limits = new.keywords["contrast_limits"]
    else:
        # This empties the undo history, whose steps belong to the old voxels.
        mode, layer.editable = layer.mode, False
        layer.editable, layer.mode = True, mode


def image_layer(image: NDArray[Any], grid: Grid, name: str, **metadata: Any) -> LayerData:
    """A copy of an array on `grid` as an Image layer."""
    data = copy_of(to_viewer(grid, image))
    contrast = metadata.get("contrast") or contrast_from_name(name)
    keywords = {"rgb": False, "contrast_limits": first_window(data, contrast)}
    return LayerData(data, _keywords(grid, name, metadata) | keywords, "image")


def labels_layer(labels: NDArray[Any], grid: Grid, name: str, **metadata: Any) -> LayerData:
    """A copy of an array on `grid` as a Labels layer, which may then be painted."""
    data = np.array(to_viewer(grid, labels), order="C")
    return LayerData(data, _keywords(grid, name, metadata) | {"opacity": LABEL_OPACITY}, "labels")


def with_legend(
    layer: LayerData, names: Mapping[int, str], colours: Mapping[int, str]
) -> LayerData:
    """Give each label its colour, and the name that napari shows under the pointer."""
    features = {"index": [0, *names], "region": ["background", *names.values()]}
    return with_colours(layer, colours).with_keywords(features=features)


def with_colours(layer: LayerData, colours: Mapping[int, str]) -> LayerData:
    import pandas  # noqa: F401
    from napari.utils.colormaps import DirectLabelColormap

    colormap: dict[Any, Any] = {None: _UNNAMED_LABEL_COLOUR, 0: "transparent", **colours}
    # For its first Labels layer napari loads pandas, and with numba compiles the colour map.
    # The widgets call this off the main thread, so the window does not wait for either.
    DirectLabelColormap(color_dict=colormap).map(np.zeros((2, 2), layer.data.dtype))
    return layer.with_keywords(colormap=colormap)


def _keywords(grid: Grid, name: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {**keywords_of(grid), "name": name, "metadata": {"grid": shown(grid), **metadata}}


def record_of(made: "Scan | Result") -> dict[str, Any]:
    """The metadata that says how something was made."""
    return {
        "history": list(made.history),
        "notes": list(made.notes),
        "paths": [str(path) for path in made.paths],
    }
