"""The grid of about 2 mm on which a brain is searched, and each voxel's position in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.anatomy.slice_midline import find_symmetry_axis
from napari_brainseg.core.anatomy.slice_view import MM, crop_of, lead_on_dark
from napari_brainseg.core.arrays import Box, Image, Index, Mask, Spacing
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.histogram import peak
from napari_brainseg.core.ndimage.morphology import bounding_box, depth_of
from napari_brainseg.core.ndimage.smoothing import along_axes, resample, resampling_matrix
from napari_brainseg.core.registration.template import template
from napari_brainseg.core.registration.transforms import cropping, rescaling, voxel_size

STEP_MM = 2.2
_FINEST_MM = 0.95  # Finer voxels are merged in a `Window`.
_LARGE_REGION = 15_000  # voxels: more than a slice has, and an eighth of a brain
_CORTEX_MM = 14.0  # In a slice, white matter is expected below this depth.


@dataclass(frozen=True, eq=False)
class WorkingGrid:
    """The box around the brain, in square or cubic voxels along the head's own axes.

    A volume's lengths are in the template's millimetres, so that neither the size of the head nor
    a wrong voxel size changes the answer.

    Attributes
    ----------
    box : tuple of slice
        Where the grid lies on the head's own, fine grid.
    fine_brain : ndarray of bool
        The brain on the head's grid.
    fine_spacing : tuple of float
    share : ndarray
        How much of each voxel is brain.
    place : dict of str to ndarray
        ``white`` and ``csf``, the shares that are expected; ``depth`` below the brain's surface
        and ``aside`` from the midline, in mm; and for a slice how symmetric and broad it is.
    opposite : ndarray of int
        The flat index of each voxel's mirror image.
    """

    box: Box
    fine_brain: Mask
    fine_spacing: Spacing
    share: Image
    place: dict[str, Image]
    opposite: NDArray[np.int32]

    @cached_property
    def brain(self) -> Mask:
        return self.share >= min(0.5, self.share.max())

    @property
    def spacing(self) -> Spacing:
        extent = np.multiply(self.fine_brain[self.box].shape, self.fine_spacing)
        return tuple((extent / self.share.shape).tolist())

    def sample(self, region: Mask) -> Index:
        """The flat index of a region's voxels or, in a large one, of those on a fixed lattice.

        With every nth voxel instead, one voxel more in the region would change the whole sample.
        """
        if np.count_nonzero(region) < _LARGE_REGION:
            return np.flatnonzero(region)
        lattice = np.zeros(region.shape, bool)
        lattice[tuple(slice(size // 2 % 2, None, 2) for size in region.shape)] = True
        return np.flatnonzero(region & lattice)

    def mirrored(self, image: NDArray[Any]) -> NDArray[Any]:
        """What lies at the same place in the other hemisphere."""
        return image.take(self.opposite)

    def index_of(self, points: NDArray[np.integer]) -> NDArray[np.intp]:
        """The flat index here of (n, ndim) voxels of the head's grid, or of the nearest."""
        start, stop = np.transpose([(side.start, side.stop) for side in self.box])
        own = ((points - start + 0.5) / (stop - start) * self.share.shape).astype(int)
        return np.asarray(np.ravel_multi_index(tuple(own.T), self.share.shape, mode="clip"))

    def downsample(self, image: NDArray[Any]) -> Image:
        """An image of the head's grid, averaged over the brain in each voxel."""
        total = resample(image[self.box] * self.fine_brain[self.box], self.share.shape)
        return np.ascontiguousarray(total) / np.maximum(self.share, 0.01)

    def upsample(self, image: NDArray[Any]) -> Image:
        """An image of this grid on the head's, and 0 outside the brain."""
        whole = np.zeros(self.fine_brain.shape, np.float32)
        whole[self.box] = resample(image, whole[self.box].shape) * self.fine_brain[self.box]
        return whole

    def window(self, region: Mask, margin: float = 0) -> "Window":
        """The part of the head's grid that holds a region of this one and `margin` mm more."""
        box, shape, matrices = [], [], []
        around = bounding_box(region, margin, self.spacing)
        if not region.any():  # There is nothing to draw, so one voxel will do.
            around = tuple(slice(size // 2, size // 2 + 1) for size in region.shape)
        sides = zip(self.box, around, region.shape, self.fine_spacing, strict=True)
        for whole, part, size, step in sides:
            length = whole.stop - whole.start
            start, stop = part.start * length // size, -(-part.stop * length // size)
            count = -(-(stop - start) // max(1, round(_FINEST_MM / step)))
            box.append(slice(whole.start + start, whole.start + stop))
            shape.append(count)
            matrix = resampling_matrix(size, length)[start:stop]
            matrices.append(resampling_matrix(stop - start, count) @ matrix)
        spacing = np.multiply(self.fine_brain[*box].shape, self.fine_spacing) / shape
        return Window(self.fine_brain.shape, tuple(box), tuple(spacing.tolist()), matrices)


@dataclass(frozen=True, eq=False)
class Window:
    """A box of the head's grid, with its own voxels unless those are far under 1 mm."""

    head_shape: tuple[int, ...]
    box: Box
    spacing: Spacing
    matrices: Sequence[Image]

    def cut(self, image: NDArray[Any]) -> Image:
        """An image of the head's grid, within the window."""
        return self.fitted(image[self.box])

    def fitted(self, part: NDArray[Any]) -> Image:
        """An image of `box`, in the window's voxels."""
        return np.ascontiguousarray(resample(part, [len(matrix) for matrix in self.matrices]))

    def upsample(self, image: NDArray[Any]) -> Image:
        """An image of the working grid, within the window."""
        return along_axes(image, self.matrices)

    def nearest(self) -> NDArray[np.intp]:
        """The flat index on the working grid of each of the window's voxels."""
        sizes = tuple(matrix.shape[1] for matrix in self.matrices)
        index = np.arange(np.prod(sizes)).reshape(sizes)
        return index[np.ix_(*(matrix.argmax(axis=1) for matrix in self.matrices))]

    def restored(self, image: NDArray[Any]) -> Image:
        """An image of the window, in the head's voxels within `box`."""
        return resample(image, [side.stop - side.start for side in self.box])


def volume_grid(brain: Mask, to_template: Image) -> WorkingGrid:
    """The working grid of a volume whose voxel indices `to_template` takes to template mm."""
    fine_spacing = voxel_size(to_template)
    box, share = _around(brain, fine_spacing)
    to_template = to_template @ cropping(box) @ rescaling(brain[box].shape, share.shape)
    model = template()
    to_maps = np.linalg.solve(model.affine, to_template)
    index = _flat_index(to_maps, share.shape, model.maps["white"].shape)
    place = {name: model.maps[name].take(index) for name in ("white", "csf", "depth")}
    place["aside"] = np.abs(_linear(to_template[0], share.shape))
    mirror = np.linalg.solve(to_template, np.diag([-1, 1, 1, 1]) @ to_template)
    opposite = _flat_index(mirror, share.shape, share.shape)
    return WorkingGrid(box, brain, fine_spacing, share, place, opposite)


def slice_grid(head: Head, brain: Mask) -> WorkingGrid:
    """The working grid of a slice. With no template, white matter is taken to lie deep."""
    view, lead = crop_of(head, brain), lead_on_dark(head)
    cover, image = view.take(brain), view.take(lead - lead.min())
    inside = cover >= min(0.5, cover.max())
    midline = find_symmetry_axis(image / (peak(image[inside])[0] or 1), inside)
    steps = np.divide(view.shape, brain[view.box].shape) * MM
    box, share = _around(brain, tuple(steps.tolist()))
    # Each working pixel's centre in the view's pixels, in which the midline is given.
    scale = np.divide(brain[box].shape, share.shape) * steps
    origin = [side.start - first.start for side, first in zip(box, view.box, strict=True)] * steps
    right = np.append(midline.normal * scale, midline.normal @ (origin + scale / 2 - 0.5))
    right[2] -= midline.offset
    mirror = np.eye(3)
    mirror[:2] -= 2 * np.outer(midline.normal / scale, right)
    depth = depth_of(share > 0.5, tuple(scale))
    place = {
        "white": np.minimum(depth / _CORTEX_MM, 1),
        "csf": np.zeros_like(depth),
        "depth": depth,
        "aside": np.abs(_linear(right, share.shape)),
        "symmetry": np.full_like(depth, midline.agreement),
        "breadth": np.full_like(depth, depth.max()),
    }
    opposite = _flat_index(mirror, share.shape, share.shape)
    return WorkingGrid(box, brain, tuple(steps.tolist()), share, place, opposite)


def _around(brain: Mask, spacing: Spacing) -> tuple[Box, Image]:
    box = bounding_box(brain, STEP_MM, spacing)
    shape = np.maximum(np.rint(np.multiply(brain[box].shape, spacing) / STEP_MM), 1)
    return box, np.ascontiguousarray(resample(brain[box], shape.astype(int).tolist()))


def _linear(row: Image, shape: tuple[int, ...]) -> Image:
    """One row of an affine, applied to every voxel's index."""
    *slopes, total = row.astype(np.float32)
    for slope, index in zip(slopes, np.indices(shape, np.float32, sparse=True), strict=True):
        total = total + slope * index
    return total


def _flat_index(affine: Image, shape: tuple[int, ...], other: tuple[int, ...]) -> NDArray[np.int32]:
    """For each voxel of `shape`, the nearest in `other` to where the affine takes it.

    One index serves several maps: 5 ms a scan, where `ndi.affine_transform` takes 21.
    """
    flat = np.zeros(shape, np.int32)
    for row, size in zip(affine, other, strict=False):
        flat *= size
        flat += np.rint(_linear(row, shape)).clip(0, size - 1).astype(np.int32)
    return flat
