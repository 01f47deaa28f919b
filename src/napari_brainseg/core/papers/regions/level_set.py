"""Morphological Chan-Vese contours (Márquez-Neila, Baumela and Álvarez 2014).

scikit-image's version alternates its smoothing through a global, so its answer depends on earlier
calls and on other threads. This one keeps no state.
"""

import itertools
from functools import cache, reduce

import numpy as np

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.progress import announce

# An axis that is more than this many times coarser than the finest is taken slice by slice.
_THICK = 2


def level_set(
    image: Image,
    region: Mask,
    *,
    spacing: Spacing,
    mask: Mask | None = None,
    reach: float = 10.0,
    iterations: int = 20,
) -> Mask:
    """Move a smooth outline to where the intensity varies least inside and outside it.

    Parameters
    ----------
    image : (M, N[, P]) ndarray
    region : (M, N[, P]) ndarray of bool
        The starting outline's inside.
    spacing : tuple of float
        Voxel size in mm. The outline neither moves nor is smoothed across thick slices.
    mask : (M, N[, P]) ndarray of bool, optional
        The brain. The rest takes its median intensity, and is never part of the result.
    reach : float
        The margin in mm around the region's box within which the outline moves.
    iterations : int
        The outline moves by at most one voxel in each.

    Returns
    -------
    region : (M, N[, P]) ndarray of bool

    References
    ----------
    Rao, Parikh, Parikh and Nemade (2016). Implementation of Clustering Techniques For Brain
    Tumor Detection. IRJET, 517–521.

    Examples
    --------
    >>> import numpy as np
    >>> square = np.pad(np.ones((12, 12), bool), 14)
    >>> image = np.random.default_rng(0).normal(100 + 100 * square, 1)
    >>> seed = np.pad(np.ones((8, 8), bool), 16)
    >>> found = bs.regions.level_set(image, seed, spacing=(1, 1))
    >>> bool((found == square).mean() > 0.98)
    True
    """
    region = np.asarray(region, dtype=bool)
    brain = np.ones_like(region) if mask is None else np.asarray(mask, dtype=bool)
    box = bounding_box(region, reach, spacing)
    crop = np.where(brain[box], image[box], np.median(image[brain]))
    axes = [axis for axis, step in enumerate(spacing) if step <= _THICK * min(spacing)]
    if len(axes) < 2:
        axes = sorted(np.argsort(spacing)[:2].tolist())
    inside = region[box]
    for iteration in range(iterations):
        if inside.all() or not inside.any():
            break
        announce("Moving the level set")
        inner, outer = crop.mean(where=inside), crop.mean(where=~inside)
        near = _neighbours(inside, axes)
        faces = [offset for offset in near if np.abs(offset).sum() == 1]
        edge = reduce(np.logical_or, (near[face] != near[tuple(-np.array(face))] for face in faces))
        inside = np.where(edge, np.abs(crop - inner) < np.abs(crop - outer), inside)
        # The smoothing's two halves alternate their order, so that it neither grows nor shrinks.
        if iteration % 2:
            inside = ~_flat_parts(~_flat_parts(inside, axes), axes)
        else:
            inside = _flat_parts(~_flat_parts(~inside, axes), axes)
    moved = np.zeros_like(region)
    moved[box] = inside & brain[box]
    return moved


def _neighbours(mask: Mask, axes: list[int]) -> dict[tuple[int, ...], Mask]:
    """The mask shifted by each offset of up to one voxel along `axes`."""
    padded = np.pad(mask, 1, "edge")
    views = {}
    for offset in itertools.product((-1, 0, 1), repeat=len(axes)):
        shifts = dict(zip(axes, offset, strict=True))
        starts = [1 + shifts.get(axis, 0) for axis in range(mask.ndim)]
        views[offset] = padded[tuple(map(slice, starts, np.add(starts, mask.shape)))]
    return views


def _flat_parts(mask: Mask, axes: list[int]) -> Mask:
    """The voxels through which a small line, or in 3D a small plane, lies within the mask."""
    near = _neighbours(mask, axes)
    fits = (reduce(np.logical_and, map(near.__getitem__, flat)) for flat in _flats(len(axes)))
    return reduce(np.logical_or, fits)


@cache
def _flats(ndim: int) -> list[list[tuple[int, ...]]]:
    """The offsets of the 4 lines of a 3×3 window, or the 9 planes of a 3×3×3 one."""
    offsets = list(itertools.product((-1, 0, 1), repeat=ndim))
    normals = [each for each in offsets if each > (0,) * ndim and np.count_nonzero(each) <= 2]
    return [[each for each in offsets if np.dot(each, normal) == 0] for normal in normals]
