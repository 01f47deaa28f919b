"""Where a grid's voxels lie in the viewer.

napari does not reslice, so a file is shown on its own axes, turned to the nearest anatomical
orientation: top to bottom, front to back, right to left. With napari's default camera all three
planes are then upright, and the patient's right is on the left, as radiologists read them.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.grid import Grid

AXIS_LABELS = ("S–I", "A–P", "R–L")
# Takes a position along those axes to the patient's right, front and top.
VIEWER_TO_PATIENT = np.array([[0, 0, -1, 0], [0, -1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 1]], float)
TRANSFORM_KEYS = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")
_TOLERANCE = 1e-3  # In mm: above the rounding of a float32 header, and far below any voxel.


def to_viewer(grid: Grid, array: NDArray[Any]) -> NDArray[Any]:
    """View an array on `grid` with the axes of the layer that shows it."""
    if grid.placement is not None:
        return array
    return _reversed(grid, grid.to_core(array))


def from_viewer(grid: Grid, array: NDArray[Any]) -> NDArray[Any]:
    """Undo `to_viewer`."""
    if grid.placement is not None:
        return array
    return grid.from_core(_reversed(grid, array))


def _reversed(grid: Grid, array: NDArray[Any]) -> NDArray[Any]:
    """Swap between the core's axes and the viewer's. Its own inverse."""
    return np.flip(array).T if grid.oriented and array.ndim == 3 else array


def shown(grid: Grid) -> Grid:
    """The grid of the layer that shows `grid`, with that layer's transform as its placement."""
    if grid.placement is not None:
        return replace(grid, placement=_refitted(grid.placement, grid.shape))
    shape, affine = _turned(grid)
    ndim = len(shape)
    scale = np.linalg.norm(affine[:3, :ndim], axis=0)
    # Measured along the grid's own axes, so that a crop of an oblique scan still lies on it.
    translate = np.linalg.lstsq(affine[:3, :ndim] / scale, affine[:3, 3])[0]
    placement = {"shape": shape, "scale": tuple(scale), "translate": tuple(translate)}
    if grid.sized:
        placement["units"] = ("millimeter",) * ndim
    if grid.oriented and ndim == 3:
        placement["axis_labels"] = AXIS_LABELS
    stored = (grid, partial(from_viewer, grid))
    return Grid(
        shape,
        affine,
        grid.sized,
        grid.oriented,
        placement=placement,
        stored=stored,
        cropped=grid.cropped,
        sides_disputed=grid.sides_disputed,
    )


def stored_grid(grid: Grid) -> Grid | None:
    """The grid of the file that a layer shows, unless the layer has been given another size."""
    if grid.stored is None or not np.allclose(shown(grid.stored[0]).affine, grid.affine):
        return None
    return grid.stored[0]


def _turned(grid: Grid) -> tuple[tuple[int, ...], NDArray[np.float64]]:
    """The shape and affine that `to_viewer` gives, found by turning each voxel's own index."""
    indices = [
        to_viewer(grid, np.broadcast_to(index, grid.shape))
        for index in np.indices(grid.shape, sparse=True)
    ]
    shape = indices[0].shape
    turn = np.eye(4)
    turn[:3, :3] = 0
    for row, index in enumerate(indices):
        corner = index[(slice(2),) * len(shape)]
        turn[row, : len(shape)] = [np.diff(corner, axis=axis).sum() for axis in range(len(shape))]
        turn[row, 3] = corner.flat[0]
    turn[:3, :3] = np.sign(turn[:3, :3])
    # An axis of one voxel has no step to follow, and takes whichever place is left.
    turn[np.flatnonzero(~turn[:3, :3].any(axis=1)), np.flatnonzero(~turn[:3, :3].any(axis=0))] = 1
    return shape, grid.affine @ turn


def _refitted(placement: Mapping[str, Any], shape: tuple[int, ...]) -> Mapping[str, Any]:
    """A placement that spreads `shape` voxels over the same field of view."""
    if placement["shape"] == shape:
        return placement
    ndim = len(shape)
    ratio = np.divide(placement["shape"], shape)
    inner = matrix_of({**placement, "affine": None})[:ndim, :ndim]
    return {
        **placement,
        "shape": shape,
        "scale": tuple(placement["scale"] * ratio),
        "translate": tuple(placement["translate"] + inner @ (ratio - 1) / 2),
    }


def sliced(grid: Grid, axis: int, index: int) -> Grid:
    """The grid of one slice of the layer that shows `grid`. It keeps three axes."""
    grid = shown(grid)
    shape = (*grid.shape[:axis], 1, *grid.shape[axis + 1 :])
    step = np.eye(4)
    step[axis, 3] = index
    corner = (matrix_of({**placement_of(grid), "affine": None}) @ step)[:3, 3]
    placement = {**placement_of(grid), "shape": shape, "translate": tuple(corner)}
    return Grid(shape, grid.affine @ step, grid.sized, grid.oriented, placement=placement)


def layer_indices(grid: Grid, points: Any) -> NDArray[np.float64]:
    """(..., 3) indices along the core's axes, as those of the layer that shows `grid`."""
    matrix = np.linalg.solve(shown(grid).affine, grid.core_affine)
    # Rounding keeps a line on its slice.
    return (points @ matrix[:3, :3].T + matrix[:3, 3])[..., : len(grid.shape)].round(6)


def placement_of(grid: Grid) -> Mapping[str, Any]:
    """The shape and transform of the layer that shows `grid`."""
    return shown(grid).placement or {}


def keywords_of(grid: Grid) -> dict[str, Any]:
    """The napari keywords that put a layer on `grid`."""
    placement = placement_of(grid)
    return {key: placement[key] for key in TRANSFORM_KEYS if key in placement}


def matrix_of(placement: Mapping[str, Any]) -> NDArray[np.float64]:
    """A layer's whole transform from voxel index to the viewer's world."""
    from napari.utils.transforms import CompositeAffine

    inner = CompositeAffine(
        placement["scale"],
        placement["translate"],
        rotate=placement.get("rotate"),
        shear=placement.get("shear"),
        ndim=len(placement["scale"]),
    ).affine_matrix
    return inner if placement.get("affine") is None else placement["affine"] @ inner


def coincide(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether two placements put the same voxels in the same places."""
    return first["shape"] == second["shape"] and np.allclose(
        matrix_of(first), matrix_of(second), rtol=0, atol=_TOLERANCE
    )
