"""Distances between and across masks.

`spacing` is the voxel size along each axis or, for a sheared grid, a matrix whose rows are the
axes' steps in the world.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from math import ceil, floor, nan
from operator import itemgetter
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.memory_order import MemoryOrder
from napari_brainseg.core.ndimage.morphology import bounding_box

# Neighbours within this many voxels are looked up directly, and a tree finds the rest.
_REACH = 3
_CELL = 3
_FEW_PAIRS = 200_000
_ROUNDING = 1e-5  # of a header's sizes, which must not push a neighbour out of a tolerance


def _steps(spacing: ArrayLike) -> Image:
    steps = np.asarray(spacing, dtype=float)
    return np.diag(steps) if steps.ndim == 1 else steps


@dataclass(frozen=True, eq=False)
class Surfaces:
    """Two masks and their surfaces, cut to one box with an empty margin.

    Attributes
    ----------
    masks, maps : list of two ndarray of bool
        The masks, and their surfaces.
    voxels : list of two ndarray of int
        The surfaces as flat indices.
    steps : ndarray
        Each axis's step in the world, as a row.
    neighbours : list of (float, list of int)
        The offsets in a small ball as flat shifts, grouped by their length, nearest first.
    """

    masks: list[Mask]
    maps: list[Mask]
    voxels: list[NDArray[Any]]
    steps: Image
    neighbours: list[tuple[float, list[int]]]

    @classmethod
    def of(cls, found: Mask, truth: Mask, *, spacing: ArrayLike) -> "Surfaces":
        """The surfaces of two masks of one shape."""
        box = bounding_box(found | truth)
        axes = MemoryOrder(found).axes
        steps = _steps(spacing)[axes]
        masks = [_padded(mask[box].transpose(axes)) for mask in (found, truth)]
        maps = [_surface_within(mask) for mask in masks]
        voxels = [np.flatnonzero(each) for each in maps]
        return cls(masks, maps, voxels, steps, _neighbours(maps[0], steps))

    @property
    def shortest_side(self) -> float:
        """That of a voxel."""
        return float(np.linalg.norm(self.steps, axis=1).min())

    @cached_property
    def hd95(self) -> float:
        """The 95th-percentile Hausdorff distance, as MedPy defines it.

        A surface voxel has a face on the background or on the image's edge. Each one's distance to
        the other mask's surface is taken, and both directions are pooled. It is 0 if both masks
        are empty, and NaN if just one is.
        """
        ours, theirs = map(len, self.voxels)
        if not ours or not theirs:
            return nan if ours or theirs else 0.0
        # Only the two distances on either side of the percentile are needed, not every one.
        position = 0.95 * (ours + theirs - 1)
        ranks = np.array([floor(position), ceil(position)])
        search = _from_all_pairs if ours * theirs <= _FEW_PAIRS else _from_neighbours
        below, above = search(self, ranks)
        return float(below + (above - below) * (position - ranks[0]))

    def dice(self, tolerance: float) -> float:
        """The share of each surface within `tolerance` of the other, averaged over the two.

        It is 1 if both are empty, and 0 if just one is.
        """
        if not all(map(len, self.voxels)):
            return float(not any(map(len, self.voxels)))
        reach, shares = tolerance * (1 + _ROUNDING), []
        for side, own in enumerate(self.voxels):
            if reach < self.neighbours[-1][0]:
                far = own
                for shifts in (shifts for length, shifts in self.neighbours if length <= reach):
                    far = _untouched(far, self.maps[1 - side], shifts)
            else:
                tree = _tree(self.points(self.voxels[1 - side]))
                far = own[np.isinf(tree.query(self.points(own), distance_upper_bound=reach)[0])]
            shares.append(1 - len(far) / len(own))
        return sum(shares) / 2

    def points(self, voxels: NDArray[Any]) -> Image:
        """Flat indices as places in the world."""
        return _indices(voxels, self.maps[0].shape) @ self.steps

    @contextmanager
    def only(self, voxels: list[NDArray[Any]]) -> Iterator["Surfaces"]:
        """A part of each surface, such as one lesion's, to measure within the block."""
        if list(map(len, voxels)) == list(map(len, self.voxels)):
            yield self
            return
        for blank, own in zip(self._blanks, voxels, strict=True):
            blank.put(own, True)
        try:
            yield replace(self, maps=self._blanks, voxels=voxels)
        finally:
            for blank, own in zip(self._blanks, voxels, strict=True):
                blank.put(own, False)

    @cached_property
    def _blanks(self) -> list[Mask]:
        return [np.zeros(each.shape, bool) for each in self.maps]


def _from_all_pairs(surfaces: Surfaces, ranks: NDArray[Any]) -> list[float]:
    """The surface distances of given ranks, for outlines as short as a slice's."""
    squares = scipy.spatial.distance.cdist(*map(surfaces.points, surfaces.voxels), "sqeuclidean")
    nearest = np.concatenate([squares.min(axis=0), squares.min(axis=1)])
    return np.sqrt(np.sort(nearest)[ranks]).tolist()


def _from_neighbours(surfaces: Surfaces, ranks: NDArray[Any]) -> list[float]:
    """The same, by looking ever further around each voxel until the ranks are reached."""
    voxels, maps = surfaces.voxels, surfaces.maps
    pending, lengths, tally, count = voxels, [], [], sum(map(len, voxels))
    for length, shifts in surfaces.neighbours:
        sides = zip(pending, maps[::-1], strict=True)
        pending = [_untouched(own, other, shifts) for own, other in sides]
        lengths.append(length)
        tally.append(settled := count - sum(map(len, pending)))
        if settled > ranks[-1]:
            break
    near = [lengths[np.searchsorted(tally, rank, "right")] for rank in ranks[ranks < settled]]
    if len(near) == len(ranks):
        return near
    far = ranks[len(near) :] - settled
    return near + _from_trees(pending, voxels[::-1], maps[0].shape, surfaces.steps, far)


def _untouched(voxels: NDArray[Any], surface: Mask, shifts: list[int]) -> NDArray[Any]:
    """The voxels from which none of the rising `shifts` reaches the surface."""
    # Shifting a view of the map costs nothing, unlike shifting every index.
    flat, starts = surface.ravel(), voxels + shifts[0]
    touched = flat.take(starts)
    for shift in shifts[1:]:
        touched |= flat[shift - shifts[0] :].take(starts)
    return voxels[~touched]


def _indices(voxels: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    return np.array(np.unravel_index(voxels, shape)).T


def _padded(mask: Mask) -> Mask:
    """A copy with a margin that makes a shift of the flat array a shift in space."""
    padded = np.zeros(np.add(mask.shape, 2 * _REACH), dtype=bool)
    padded[(slice(_REACH, -_REACH),) * mask.ndim] = mask
    return padded


def _surface_within(padded: Mask) -> Mask:
    flat = padded.ravel()
    inner = flat.copy()
    for stride in padded.strides:
        inner[stride:] &= flat[:-stride]
        inner[:-stride] &= flat[stride:]
    inner ^= flat
    return inner.reshape(padded.shape)


def _tree(points: Image) -> Any:
    return scipy.spatial.KDTree(points, leafsize=32, compact_nodes=False, balanced_tree=False)


def _neighbours(surface: Mask, steps: Image) -> list[tuple[float, list[int]]]:
    """As `Surfaces.neighbours`."""
    offsets = np.argwhere(np.ones((2 * _REACH + 1,) * surface.ndim)) - _REACH
    lengths = np.linalg.norm(offsets @ steps, axis=1)
    # No offset beyond the margin is shorter than this.
    near = lengths <= _REACH * np.linalg.svd(steps, compute_uv=False).min()
    shifts = offsets[near] @ surface.strides
    pairs = sorted(zip(lengths[near].tolist(), shifts.tolist(), strict=True))
    return [(length, [each[1] for each in own]) for length, own in groupby(pairs, itemgetter(0))]


def _from_trees(
    sources: list[NDArray[Any]],
    targets: list[NDArray[Any]],
    shape: tuple[int, ...],
    steps: Image,
    ranks: NDArray[Any],
) -> list[float]:
    """The distances of given ranks among those from each source voxel to its nearest target.

    One voxel per cell is measured, which bounds the others' distances. Only those that may lie at
    the ranks are then measured too.
    """
    sides = []
    for source, target in zip(sources, targets, strict=True):
        index, goals = _indices(source, shape), _indices(target, shape)
        tree = _tree(goals @ steps)
        cells = np.ravel_multi_index(tuple(index.T // _CELL), shape)
        _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
        points = index @ steps
        distance, nearest = tree.query(points[first])
        least = distance[cell] - np.linalg.norm(points - points[first][cell], axis=1)
        most = np.linalg.norm(points - tree.data[nearest][cell], axis=1)
        sides.append((tree, points, least - 1e-9, most + 1e-9))
    low = np.partition(np.concatenate([side[2] for side in sides]), ranks[0])[ranks[0]]
    high = np.partition(np.concatenate([side[3] for side in sides]), ranks[-1])[ranks[-1]]
    for tree, points, least, most in sides:
        undecided = (most >= low) & (least <= high)
        most[undecided] = tree.query(points[undecided])[0]
    return np.sort(np.concatenate([side[3] for side in sides]))[ranks].tolist()


def longest_diameter(mask: Mask, *, spacing: ArrayLike) -> float:
    """The greatest distance between the faces of an (M, N[, P]) mask's voxels.

    It is in the units of `spacing`, so a row of ten 1 mm voxels measures 10 mm.
    """
    # A corner of the hull is first or last in its line of voxels along every axis.
    surface = _surface_within(_padded(mask))
    index = _indices(np.flatnonzero(surface), surface.shape).T - _REACH
    if not index.size:
        return 0.0
    ends = np.zeros((mask.ndim, 2, index.shape[1]), bool)
    for axis, size in enumerate(mask.shape):
        line = tuple(np.delete(index, axis, axis=0))
        first, from_end = mask.argmax(axis)[line], np.flip(mask, axis).argmax(axis)[line]
        ends[axis] = index[axis] == [first, size - 1 - from_end]
    axes, sides, voxels = np.nonzero(ends & ends.any(axis=1).all(axis=0))
    faces = index.T[voxels] + np.eye(mask.ndim)[axes] * (sides[:, None] - 0.5)
    corners = faces[scipy.spatial.ConvexHull(faces).vertices]
    return float(scipy.spatial.distance.pdist(corners @ _steps(spacing)).max())


def longest_axial_diameter(mask: Mask, *, spacing: Spacing) -> float:
    """The `longest_diameter` within any one (M, N) slice of an (M, N, P) mask."""
    slices = np.moveaxis(mask, 2, 0)
    return max(longest_diameter(each, spacing=spacing[:2]) for each in slices)
