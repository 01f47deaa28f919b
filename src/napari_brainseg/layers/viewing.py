"""Which plane and slice the viewer shows, and where the patient's sides are on it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.grid import Grid
from napari_brainseg.layers.placement import layer_indices, matrix_of, placement_of
from napari_brainseg.layers.reading import grid_of

# The order of the viewer's axes that shows each plane of an oriented layer upright.
PLANES = {"Axial": (0, 1, 2), "Coronal": (1, 0, 2), "Sagittal": (2, 0, 1)}
_OPPOSITE = dict(zip("RLAPSI", "LRPAIS", strict=True))


def show_plane(viewer: Any, plane: str, layer: Any = None) -> None:
    """Turn to the axial, coronal or sagittal plane, and fit one layer or all into the view."""
    leading = viewer.dims.ndim - 3
    if leading >= 0:
        viewer.dims.ndisplay = 2
        viewer.dims.order = (*range(leading), *(leading + axis for axis in PLANES[plane]))
        fit_into_view(viewer, layer)


def fit_into_view(viewer: Any, layer: Any) -> None:
    """Zoom to one layer. napari can do so only if it has all the viewer's axes."""
    whole = layer is not None and layer.ndim == viewer.dims.ndim
    viewer.fit_to_view(layers=[layer] if whole else None)


class Slider(NamedTuple):
    """Which of the viewer's last three axes runs through the screen, and the point shown."""

    axis: int
    point: tuple[float, ...]

    @classmethod
    def of(cls, viewer: Any) -> "Slider":
        leading = viewer.dims.ndim - 3
        axis = next(axis - leading for axis in viewer.dims.order if axis >= leading)
        return cls(axis, tuple(viewer.dims.point[-3:]))

    def index_in(self, grid: Grid) -> int:
        """The nearest slice of the layer that shows a volume on `grid`."""
        placement = placement_of(grid)
        voxel = np.linalg.solve(matrix_of(placement), (*self.point, 1))
        return int(np.clip(round(voxel[self.axis]), 0, placement["shape"][self.axis] - 1))


def largest_slices(labels: NDArray[Any]) -> tuple[int, ...] | None:
    """Along each axis, the slice that holds the most labelled voxels. None if there are none."""
    inside = labels != 0
    if labels.ndim != 3 or not inside.any():
        return None
    by_row = inside.sum(axis=2, dtype=np.int32)
    areas = by_row.sum(axis=1), by_row.sum(axis=0), inside.sum(axis=(0, 1), dtype=np.int32)
    return tuple(int(area.argmax()) for area in areas)


def show_largest_slice(viewer: Any, layer: Any) -> None:
    """Move every slider to the slice where a Labels layer is largest."""
    if (voxel := largest_slices(np.asarray(layer.data))) is not None:
        show_voxel(viewer, layer, voxel)


def show_voxel(viewer: Any, layer: Any, voxel: tuple[int, ...]) -> None:
    """Move the sliders to one voxel of a layer."""
    viewer.dims.set_point(range(-layer.ndim, 0), layer.data_to_world(voxel))


def show_core_index(viewer: Any, grid: Grid, index: Any) -> None:
    """Move the sliders to a point of a volume, which is given along the core's axes."""
    point = matrix_of(placement_of(grid)) @ [*layer_indices(grid, index), 1]
    viewer.dims.set_point(range(-3, 0), point[:3])


def voxel_shown(viewer: Any, layer: Any) -> tuple[int, ...]:
    """The voxel of a layer that is nearest to the point where the sliders meet."""
    voxel = np.round(layer.world_to_data(viewer.dims.point[-layer.ndim :]))
    return tuple(np.clip(voxel, 0, np.subtract(layer.data.shape, 1)).astype(int).tolist())


def axes_shown(viewer: Any, layer: Any) -> tuple[int, int] | None:
    """A layer's axes down and across the canvas, if the canvas shows one flat slice of it."""
    axes = [axis - (viewer.dims.ndim - layer.ndim) for axis in viewer.dims.displayed]
    return (axes[0], axes[1]) if len(axes) == 2 and min(axes) >= 0 else None


def magnification(
    viewer: Any, layer: Any, box: NDArray[Any], size: tuple[int, int] | None = None
) -> float:
    """How far the view is zoomed in: 1 if the box between two corners of a layer just fits.

    `size` is the canvas's height and width, by default as they are now.
    """
    if (axes := axes_shown(viewer, layer)) is None:
        return 1
    extent = np.abs((box[1] - box[0]) * layer.scale)[list(axes)]
    pixels = np.maximum(size or viewer.canvas.size, 1)
    return float(viewer.scene.camera.zoom * np.max(extent / pixels))


def sides(viewer: Any, layer: Any) -> tuple[str, str] | None:
    """The patient's directions at the canvas's left and right edges, such as ``("R", "L")``.

    None if the layer does not say, or if the view is 3D.
    """
    if viewer.dims.ndisplay != 2 or layer.ndim > 3 or not (grid := grid_of(layer)).oriented:
        return None
    across = viewer.dims.displayed[-1] - (viewer.dims.ndim - layer.ndim)
    if across < 0:
        return None
    step = layer.world_to_data(np.eye(layer.ndim)[across]) - layer.world_to_data([0] * layer.ndim)
    axis = int(np.abs(step * grid.spacing).argmax())
    rightwards = (step[axis] > 0) == (viewer.scene.camera.orientation2d[1] == "right")
    return ends_of(grid, axis, rising=rightwards)


def ends_of(grid: Grid, axis: int, *, rising: bool) -> tuple[str, str]:
    """The patient's directions at an axis's two ends, in the order of its index if `rising`."""
    from nibabel.orientations import aff2axcodes

    last = aff2axcodes(grid.affine)[axis]
    first, last = grid.marked(_OPPOSITE[last]), grid.marked(last)
    return (first, last) if rising else (last, first)
