"""From scans and results to layers that lie exactly on their input."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.names import contrast_from_name
from napari_brainseg.grid import Grid
from napari_brainseg.layers.copying import copy_of
from napari_brainseg.layers.placement import keywords_of, shown, to_viewer

if TYPE_CHECKING:
    from napari_brainseg.result import Result
    from napari_brainseg.scan import Scan

LABEL_OPACITY = 0.5
# A few very bright voxels would otherwise leave the brain dark.
_WHITE_PERCENTILE = 99.9
_VOXELS_FOR_CONTRAST = 100_000
_UNNAMED_LABEL_COLOUR = "#cc79a7"


class LayerData(NamedTuple):
    """What napari needs to make a layer."""

    data: NDArray[Any]
    keywords: dict[str, Any]
    kind: Literal["image", "labels"]

    def with_keywords(self, **keywords: Any) -> "LayerData":
        return self._replace(keywords=self.keywords | keywords)


def add(viewer: Any, layer: LayerData) -> Any:
    """Add one layer to a viewer, and return it."""
    return getattr(viewer, f"add_{layer.kind}")(layer.data, **layer.keywords)


def add_scan(viewer: Any, scan: "Scan") -> list[Any]:
    """Add an Image layer for each contrast, the first on top, and return them in their order."""
    return [add(viewer, layer) for layer in reversed(scan_layers(scan))][::-1]


def add_result(viewer: Any, result: "Result") -> Any:
    """Add a result's labels, and return the layer."""
    return add(viewer, result_layer(result))


def scan_layers(scan: "Scan") -> list[LayerData]:
    """One grey image for each contrast, which its name states where it is known."""
    layers = []
    for key, image in scan.images.items():
        contrast = key if key in CONTRASTS else None
        said = len(scan.images) == 1 and contrast in (None, contrast_from_name(scan.name))
        name = scan.name if said else f"{scan.name} {key}"
        # Where the name says it, renaming the layer must be able to unsay it.
        unsaid = None if contrast == contrast_from_name(name) else contrast
        layers.append(image_layer(image, scan.grid, name, contrast=unsaid, **record_of(scan)))
    return layers


def result_layer(result: "Result") -> LayerData:
    """A result's labels, named and coloured by their meaning."""
    from napari_brainseg.colours import label_colours

    layer = labels_layer(
        result.labels,
        result.grid,
        f"{result.name} {result.kind}",
        kind=result.kind,
        names=dict(result.names),
        **record_of(result),
    )
    return with_legend(layer, result.names, label_colours(result.kind, result.names))


def image_layer(image: NDArray[Any], grid: Grid, name: str, **metadata: Any) -> LayerData:
    """A copy of an array on `grid` as an Image layer."""
    data = copy_of(to_viewer(grid, image))
    keywords = {"rgb": False, "contrast_limits": _contrast_limits(data)}
    return LayerData(data, _keywords(grid, name, metadata) | keywords, "image")


def labels_layer(labels: NDArray[Any], grid: Grid, name: str, **metadata: Any) -> LayerData:
    """A copy of an array on `grid` as a Labels layer, which may then be painted."""
    data = np.array(to_viewer(grid, labels), order="C")
    return LayerData(data, _keywords(grid, name, metadata) | {"opacity": LABEL_OPACITY}, "labels")


def with_legend(
    layer: LayerData, names: Mapping[int, str], colours: Mapping[int, str]
) -> LayerData:
    """Give each label its colour, and the name that napari shows under the pointer."""
    return layer.with_keywords(
        colormap={None: _UNNAMED_LABEL_COLOUR, 0: "transparent", **colours},
        features={"index": [0, *names], "region": ["background", *names.values()]},
    )


def _keywords(grid: Grid, name: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {**keywords_of(grid), "name": name, "metadata": {"grid": shown(grid), **metadata}}


def record_of(made: "Scan | Result") -> dict[str, Any]:
    """The metadata that says how something was made."""
    return {
        "history": list(made.history),
        "notes": list(made.notes),
        "paths": [str(path) for path in made.paths],
    }


def _contrast_limits(image: NDArray[Any]) -> tuple[float, float]:
    stride = int(np.ceil((image.size / _VOXELS_FOR_CONTRAST) ** (1 / image.ndim)))
    some = image[(slice(None, None, stride),) * image.ndim].astype(np.float64)
    some = some[np.isfinite(some)]
    if some.size == 0:
        return 0.0, 1.0
    black, white = some.min(), np.percentile(some, _WHITE_PERCENTILE, method="higher")
    if white == black:
        white = max(some.max(), black + 1)
    return float(black), float(white)
