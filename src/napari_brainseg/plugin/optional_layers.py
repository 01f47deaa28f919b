"""The optional layers that go with a result."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.api.result import Result
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.progress import announce
from napari_brainseg.layers.adding import (
    LayerData,
    image_layer,
    labels_layer,
    record_of,
    with_legend,
)
from napari_brainseg.layers.placement import shown
from napari_brainseg.plugin.default_layers import AID
from napari_brainseg.render.colours import label_colours


def probability_layers(result: Result) -> Iterator[tuple[str, LayerData]]:
    """One map for each label, or one in all. Only a lone map starts visible."""
    announce("Mapping the probabilities")
    if (maps := result.probabilities) is None:
        return
    word = "membership" if result.kind == "clusters" else "probability"
    titles = [word] if len(maps) == 1 else [f"{name} {word}" for name in result.names.values()]
    for title, probability in zip(titles, maps, strict=True):
        layer = aid_layer(result, probability, title)
        looks = {"colormap": "inferno", "contrast_limits": (0, 1), "blending": "additive"}
        yield title, layer.with_keywords(visible=len(maps) == 1, **looks)


def stage_layers(result: Result) -> Iterator[tuple[str, LayerData]]:
    """A pipeline's intermediate images in their order, hidden."""
    for number, name in enumerate(result.stages, 1):
        announce(f"Drawing the stage {name}")
        title = f"stage {number}: {name}"
        yield title, aid_layer(result, result.stages[name], title).with_keywords(visible=False)


def aid_layer(result: Result, array: NDArray[np.generic], title: str) -> LayerData:
    """An image on a result's grid that no widget takes for a scan or an outline."""
    build = image_layer if array.dtype.kind == "f" else labels_layer
    return build(array, result.grid, title, **{AID: title}, **record_of(result)).with_checksum()


def cluster_mask(clusters: Result, number: int) -> LayerData:
    """One cluster as a mask of its own, in the cluster's colour."""
    names = {1: f"cluster {number}"}
    layer = labels_layer(
        (clusters.labels == number).view(np.uint8),
        clusters.grid,
        f"{clusters.name} cluster {number}",
        cluster=number,
        **record_of(clusters),
    )
    return with_legend(layer, names, {1: label_colours("clusters", [number])[number]})


def strokes_layer(grid: Grid, name: str) -> LayerData:
    """An empty layer to paint strokes on."""
    grid = shown(grid)
    layer = labels_layer(
        np.zeros(grid.shape, np.uint8), grid, f"{name} strokes", **{AID: "strokes"}
    )
    return layer.with_keywords(opacity=0.9)
