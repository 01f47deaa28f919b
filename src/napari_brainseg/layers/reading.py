"""From a layer to an array on a grid."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import Grid
from napari_brainseg.files.legend import Legend
from napari_brainseg.layers import placement as placing
from napari_brainseg.layers.copying import copy_of

# The metadata key of the `Legend` of a layer that another program made.
LEGEND = "brainseg legend"


class LayerImage(NamedTuple):
    """A copy of a layer's voxels, with all that the layer knows about them."""

    array: NDArray[Any]
    grid: Grid
    name: str
    contrast: str | None
    notes: tuple[str, ...]
    history: tuple[dict[str, Any], ...]
    paths: tuple[Path, ...]
    legend: Legend | None


def is_layer(source: Any) -> bool:
    """Whether `source` is a napari layer, told without importing napari."""
    return hasattr(source, "as_layer_data_tuple")


def from_layer(layer: Any, like: Grid | None = None) -> LayerImage:
    """Copy an Image or Labels layer at full resolution.

    Parameters
    ----------
    layer : napari.layers.Image or napari.layers.Labels
    like : Grid, optional
        A layer that was made for this grid in the viewer shares its place in the world.

    Returns
    -------
    LayerImage
        The array has the layer's shape. The grid leaves out a colour axis, and any axes before
        the last three.
    """
    data, state, kind = layer.as_layer_data_tuple()
    if kind not in ("image", "labels"):
        raise InputError(
            f"{layer.name!r} is a {kind} layer, which has no voxels. "
            "Choose an Image or Labels layer, or convert this one to labels."
        )
    image = from_layer_data(data, state, neighbours=[like] if like else [])
    opened = [Path(layer.source.path).resolve()] if layer.source.path else []
    # Labels that were opened to be corrected may be saved over their own file.
    if kind == "labels" and image.legend is None:
        image = image._replace(legend=Legend())
    return image._replace(paths=image.paths or tuple(opened if kind == "image" else ()))


def from_layer_data(
    data: Any, state: Mapping[str, Any], neighbours: Iterable[Grid] = ()
) -> LayerImage:
    """As `from_layer`, from the data and keywords that napari hands to a writer."""
    # np.asarray of multiscale data would give its coarsest level.
    array = copy_of(data[0] if state.get("multiscale") else data)
    known = record_in(state["metadata"])
    return LayerImage(
        array,
        _grid(_placement(array.shape, state), grid_in(known), neighbours),
        state["name"],
        known.get("contrast"),
        tuple(known.get("notes", ())),
        tuple(known.get("history", ())),
        tuple(map(Path, known.get("paths", ()))),
        legend_in(state["metadata"]),
    )


def legend_in(metadata: Mapping[str, Any]) -> Legend | None:
    """What a layer's values mean, if this package made the layer and knew, or named them."""
    if "names" not in (known := record_in(metadata)):
        return metadata.get(LEGEND)
    return Legend.of(
        known.get("kind"), known["names"], known.get("colours"), known.get("doubts", ())
    )


def grid_in(metadata: Mapping[str, Any]) -> Grid | None:
    """The grid that this package left in a layer's metadata, if it made the layer."""
    grid = metadata.get("grid")
    return grid if isinstance(grid, Grid) else None


def record_in(metadata: Mapping[str, Any]) -> Mapping[str, Any]:
    """A layer's metadata if this package made the layer. Others may use its keys differently."""
    return metadata if grid_in(metadata) else {}


def history_of(layer: Any) -> list[dict[str, Any]]:
    """The steps by which this package made a layer."""
    return list(record_in(layer.metadata).get("history", ()))


def layer_paths(layer: Any) -> list[str]:
    """The scan files that this package read or made a layer from."""
    return list(record_in(layer.metadata).get("paths", ()))


def grid_of(layer: Any) -> Grid:
    """The grid that `from_layer` would give, without touching the voxels."""
    state = {key: getattr(layer, key) for key in placing.TRANSFORM_KEYS}
    state["affine"] = layer.affine.affine_matrix
    placement = _placement(tuple(layer.data.shape), state)
    return _grid(placement, grid_in(layer.metadata), ())


def grids_in(layers: Iterable[Any]) -> list[Grid]:
    """The grids of those layers that this package made, from the top of the list down."""
    return [grid_of(layer) for layer in reversed(list(layers)) if grid_in(layer.metadata)]


def _placement(shape: tuple[int, ...], state: Mapping[str, Any]) -> dict[str, Any]:
    """A layer's transform over its last three axes at most."""
    ndim = len(state["scale"])
    placement = {key: tuple(state[key][-3:]) for key in ("scale", "translate", "axis_labels")}
    first = max(ndim - 3, 0)
    return placement | {
        "shape": tuple(map(int, shape[first:ndim])),
        "units": tuple(map(str, state["units"][-3:])),
        "rotate": np.array(state["rotate"])[first:, first:],
        "shear": np.array(state["shear"]) if ndim <= 3 else None,
        "affine": np.array(state["affine"])[first:, first:],
    }


def _grid(placement: Mapping[str, Any], own: Grid | None, neighbours: Iterable[Grid]) -> Grid:
    drawn = _drawn_grid(placement)
    if own is None or own.shape != drawn.shape:
        under = _made_for(drawn, [placing.shown(grid) for grid in neighbours])
        return drawn if under is None else replace(under, placement=placement)
    if placing.coincide(placing.placement_of(own), placement):
        return replace(own, placement=placement)
    if not (own.oriented or own.stored):
        return drawn
    # Moving a file's layer does not move the patient, but a new scale does state a new voxel size.
    stretch = np.ones(4)
    stretch[: len(own.shape)] = np.divide(drawn.spacing, own.spacing)
    return replace(own, affine=own.affine * stretch, sized=drawn.sized, placement=placement)


def _made_for(drawn: Grid, grids: list[Grid]) -> Grid | None:
    """The grid that a layer lies on exactly, or else that of a file which it was computed from.

    A script's ``add_labels(image.data > 100)`` often copies no transform, or only the scale.
    """
    placement = placing.placement_of(drawn)
    lying_under = [
        grid for grid in grids if placing.coincide(placing.placement_of(grid), placement)
    ]
    scale = np.abs(placement["scale"])
    only_scaled = np.allclose(placing.matrix_of(placement), np.diag([*scale, 1]))
    alike = [
        grid
        for grid in grids
        if only_scaled
        and grid.stored
        and grid.shape == drawn.shape
        and (not drawn.sized or np.allclose(grid.spacing, scale))
    ]
    return next(iter(lying_under or alike), None)


def _drawn_grid(placement: Mapping[str, Any]) -> Grid:
    """The grid that a layer's transform alone describes."""
    ndim = len(placement["shape"])
    matrix = placing.matrix_of(placement)
    lengths = [_millimetres(unit) for unit in placement["units"]]
    affine = np.eye(4)
    affine[:ndim, [*range(ndim), 3]] = matrix[:ndim] * [[each or 1] for each in lengths]
    scaled = not np.allclose(np.linalg.norm(matrix[:ndim, :ndim], axis=0), 1)
    oriented = placement["axis_labels"] == placing.AXIS_LABELS
    return Grid(
        placement["shape"],
        placing.VIEWER_TO_PATIENT @ affine if oriented else affine,
        sized=scaled or all(lengths),
        oriented=oriented,
        placement=placement,
    )


@cache
def _millimetres(unit: str) -> float | None:
    """The length of one unit, or None if it is no length, as a pixel is not."""
    import pint

    one = pint.get_application_registry().Quantity(1.0, unit)
    return one.m_as("mm") if one.check("[length]") else None
