"""Labels from any source, with their kind and the units of their sizes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels
from napari_brainseg.core.evaluate.regions import kind_named, numbering
from napari_brainseg.core.head import Kind
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.files.legend import parts_named
from napari_brainseg.files.scans.labels import labels_on, open_labels
from napari_brainseg.grid import Grid

IGNORE = "ignore"  # nnU-Net's name for the voxels that nobody judged


def numbering_in(names: Mapping[int, str], kind: Kind | None) -> dict[int, str]:
    """The part that each value's name stands for, if they are all parts of this `kind`."""
    parts = parts_named(names)
    return parts if kind_named(parts) == kind else {}


def box_around(*labels: Labels) -> tuple[slice, ...]:
    """The box that holds every non-zero voxel of some label images."""
    used = labels[0] != 0
    for each in labels[1:]:
        used |= each != 0
    return bounding_box(used, 0, (1.0,) * used.ndim)


@dataclass(frozen=True, eq=False)
class Labelling:
    """Labels on a grid, and what is known of their meaning."""

    labels: Labels
    grid: Grid
    kind: Kind | None
    names: Mapping[int, str]

    @classmethod
    def of(cls, source: Any, spacing: Sequence[float] | None = None) -> "Labelling":
        labels, grid, legend = open_labels(source)
        grid = grid if spacing is None else grid.with_spacing(spacing)
        return cls(labels, grid, legend.kind, legend.names)

    @classmethod
    def on(cls, source: Any, grid: Grid, role: str = "label image") -> "Labelling":
        """With the axes of a scan's grid, and their own voxel size if that has none."""
        opened = open_labels(source, role, like=grid)
        placed, legend = labels_on(source, grid, role, opened), opened.legend
        return cls(placed, grid.sized_like(opened.grid), legend.kind, legend.names)

    def meanings(self, kind: Kind | None, values: Collection[int]) -> dict[int, str]:
        """What the values that are present mean when the labels are read as `kind`."""
        stated = self.names if kind == "taught" else numbering_in(self.names, kind)
        if kind == self.kind == "tumour" and self.names:
            # A new value that the user paints on our outline belongs to the whole, and to no part.
            parts = numbering(kind, self.names.keys(), stated, "labels")
            return {value: parts.get(value, "painted") for value in sorted({*values, *parts})}
        named = self.names.keys() if kind == self.kind != "clusters" else set()
        return numbering(kind, {*values, *named}, stated, "labels")

    def flat(self, array: NDArray[Any]) -> NDArray[Any]:
        """An array on the grid, as a picture if it is a volume of one slice."""
        return self.grid.to_core(array) if self.grid.slice_shape else array

    @property
    def steps(self) -> Image:
        """Each `flat` axis's step in the world, as a row."""
        grid = self.grid
        return np.diag(grid.core_spacing) if grid.slice_shape else grid.affine[:3, :3].T

    @property
    def unit(self) -> str:
        """The unit of length."""
        return "mm" if self.grid.sized else "px"

    def extent(self, voxels: int) -> dict[str, float]:
        """The volume, or a slice's area, of so many voxels, keyed by its column's name."""
        grid, sizes = self.grid, {}
        if not grid.sized:
            return {"area_px" if grid.slice_shape else "volume_px": voxels}
        if len(grid.shape) == 3:
            sizes["volume_ml"] = voxels * abs(float(np.linalg.det(grid.affine[:3, :3]))) / 1000
        if grid.slice_shape:
            sizes["area_mm2"] = voxels * float(np.prod(grid.core_spacing))
        return sizes
