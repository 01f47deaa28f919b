"""A smooth, invertible map between the 1 mm ICBM152 grid and a scan's voxels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Box, Image, Labels
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.ndimage.smoothing import along_axes
from napari_brainseg.core.registration.sampling import in_bounds, sample_linear, sample_nearest
from napari_brainseg.core.registration.transforms import (
    Matrix,
    cropping,
    rescaling,
    transform_points,
    voxel_size,
)

# The grid of the template's 1 mm maps.
SHAPE, AFFINE = (197, 233, 189), from_matvec(np.eye(3), [-98.0, -134.0, -72.0])
# The part of it that is fitted: the brain and a margin, in a multiple of 8 voxels.
BOX = np.s_[18:178, 21:213, 0:160]
BOX_SHAPE = tuple(side.stop - side.start for side in BOX)
_SLAB = 16  # planes that are resampled at once, to save memory
# An inverse is found by steps of this share of the error, which converge below a stretch of 5.
_RELAXATION, _TOLERANCE_MM, _MOST_STEPS = 0.4, 0.05, 100


def box_affine(shape: tuple[int, ...]) -> Matrix:
    """From the indices of a grid of `shape` over `BOX` to template mm."""
    return AFFINE @ cropping(BOX) @ rescaling(BOX_SHAPE, shape)


def jacobians(shifts: Image) -> Image:
    """The ratio of volumes in each cell between (3, M, N, P) control points, as (M-1, N-1, P-1)."""
    step = BOX_SHAPE[0] / shifts.shape[1]
    means = [
        (np.eye(n - 1, n) + np.eye(n - 1, n, 1)).astype(np.float32) / 2 for n in shifts.shape[1:]
    ]
    edges = []
    for axis in range(3):
        across = [None if other == axis else mean for other, mean in enumerate(means)]
        edge = np.array([along_axes(np.diff(each, axis=axis), across) for each in shifts]) / step
        edge[axis] += 1
        edges.append(edge)
    return np.sum(edges[0] * np.cross(edges[1], edges[2], axis=0), axis=0)


@dataclass(frozen=True, eq=False)
class Deformation:
    """A point of the template is shifted, and then taken to the scan by the inverse of `affine`.

    Attributes
    ----------
    shifts : (3, M, N, P) ndarray
        In template mm, at control points over `BOX`. They are interpolated linearly, and repeated
        beyond its edge.
    affine : (4, 4) ndarray
        The scan's voxel indices to template mm, as the affine registration has it.
    """

    shifts: Image
    affine: Matrix

    @property
    def control_affine(self) -> Matrix:
        """From the control points' indices to template mm."""
        return box_affine(self.shifts.shape[1:])

    def _at(self, field: Image, points: Image) -> Image:
        return sample_linear(field, transform_points(np.linalg.inv(self.control_affine), points))

    def to_scan(self, points: Image) -> Image:
        """The scan's (3, n) voxel indices at (3, n) points in template mm."""
        return transform_points(np.linalg.inv(self.affine), points + self._at(self.shifts, points))

    def to_template(self, voxels: Image, *, exact: bool = False) -> Image:
        """The (3, n) template mm of the scan's (3, n) voxel indices.

        Unless it is `exact`, the inverse is interpolated between the control points.
        """
        shifted = transform_points(self.affine, voxels)
        points = shifted + self._at(self._inverse, shifted)
        return self._solved(shifted, points) if exact else points

    @cached_property
    def _control_points(self) -> Image:
        index = np.indices(self.shifts.shape[1:], np.float32).reshape(3, -1)
        return transform_points(self.control_affine, index)

    @cached_property
    def _inverse(self) -> Image:
        points = self._control_points
        solved = self._solved(points, points - self.shifts.reshape(3, -1))
        return (solved - points).reshape(self.shifts.shape)

    def _solved(self, targets: Image, points: Image) -> Image:
        """Move `points` in place until their shifts take them to `targets`."""
        left = np.arange(points.shape[1])
        for _ in range(_MOST_STEPS):
            now = points[:, left]
            error = targets[:, left] - now - self._at(self.shifts, now)
            points[:, left] += _RELAXATION * error
            if not (left := left[np.abs(error).max(axis=0) > _TOLERANCE_MM]).size:
                break
        return points

    def image_in_template(self, image: NDArray[Any]) -> Image:
        """An (M, N, P) image on the template's grid, interpolated linearly, and 0 out of view."""
        out = np.zeros(SHAPE, np.float32)
        self._fill(out, np.ascontiguousarray(image, np.float32), tuple(map(slice, (0,) * 3, SHAPE)))
        return out

    def labels_in_template(self, labels: Labels) -> Labels:
        """(M, N, P) labels on the template's grid, by nearest neighbour."""
        out = np.zeros(SHAPE, labels.dtype)
        if labels.any():
            self._fill(out, labels, self._reach(labels), nearest=True)
        return out

    def _reach(self, labels: Labels) -> Box:
        """A box of the template's grid that holds all the labels."""
        box = bounding_box(labels != 0)
        sides = [np.linspace(side.start - 0.5, side.stop - 0.5, 24) for side in box]
        points = self.to_template(np.reshape(np.meshgrid(*sides), (3, -1)))
        index = transform_points(np.linalg.inv(AFFINE), points)
        margin = 2 * voxel_size(self.control_affine)[0]
        ends = np.clip([index.min(axis=1) - margin, index.max(axis=1) + margin], 0, SHAPE)
        return tuple(map(slice, *ends.astype(int).tolist()))

    def _fill(
        self, out: NDArray[Any], source: NDArray[Any], box: Box, *, nearest: bool = False
    ) -> None:
        to_control = np.linalg.solve(self.control_affine, AFFINE)
        to_scan = np.linalg.solve(self.affine, AFFINE)
        for start in range(box[0].start, box[0].stop if out[box].size else 0, _SLAB):
            slab = (slice(start, min(start + _SLAB, box[0].stop)), *box[1:])
            index, weights = np.mgrid[slab].astype(np.float32), []
            # Interpolating along the axes is many times faster than doing so point by point.
            for axis, (side, size) in enumerate(zip(slab, self.shifts.shape[1:], strict=True)):
                at = to_control[axis, axis] * np.r_[side] + to_control[axis, 3]
                apart = np.abs(at.clip(0, size - 1)[:, None] - np.arange(size))
                weights.append((1 - apart).clip(0).astype(np.float32))
            index += np.array([along_axes(each, weights) for each in self.shifts])
            points = transform_points(to_scan, index.reshape(3, -1))
            values = (sample_nearest if nearest else sample_linear)(source, points)
            out[slab] = (values * in_bounds(points, source.shape)).reshape(index.shape[1:])
