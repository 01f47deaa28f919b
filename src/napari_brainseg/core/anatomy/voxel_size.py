"""The size of the voxels of an image that states none."""

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.anatomy.slice_outline import head_outline
from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.smoothing import resample
from napari_brainseg.core.registration.silhouette import (
    on_dark_background,
    shows_skull,
    silhouette_of,
)

# A typical adult head's length and width, and the height that a stack of its slices covers.
_HEAD_MM, _HEAD_WIDTH_MM, _STACK_HEIGHT_MM = 190.0, 150.0, 145.0
_BRAIN_SHARE = 0.85  # of a head's length
_WORKING_SIZE = 64
# Slices are thick if they are too few to span a head and differ more than rows do.
_TOO_FEW = 0.6
_ROUGHER = 1.15
_SPECK = 0.05  # of the largest plane's area


def estimate_spacing(image: Image) -> Spacing:
    """Estimate the voxel size in mm from the size of an adult head.

    Parameters
    ----------
    image : (M, N[, P]) ndarray
        A finite image of a head or brain.

    Returns
    -------
    spacing : tuple of float
        The same along every axis, except across a stack of thick slices.
    """
    image = on_dark_background(np.asarray(image, dtype=np.float32))
    if image.ndim == 2:
        solid = head_outline(image, (1.0, 1.0)).inside
        return (_HEAD_MM / int(_extents(solid if solid.any() else ~solid).max()),) * 2
    small = resample(image, np.minimum(image.shape, _WORKING_SIZE).tolist())
    outline, shrinking = silhouette_of(small), np.divide(image.shape, small.shape)
    extents = _extents(outline.solid) * shrinking
    shortest, second, longest = np.sort(extents)
    spacing = np.full(3, _HEAD_MM / longest)
    if shortest >= _TOO_FEW * second:
        # The longest axis may run down a neck, and then the other two measure the head.
        spacing[:] = max(spacing[0], min(_HEAD_WIDTH_MM / shortest, _HEAD_MM / second))
    elif _is_rough(image, across := int(extents.argmin())):
        spacing[across] = _STACK_HEIGHT_MM / shortest
    bare = not shows_skull(small, outline, tuple(spacing * shrinking))
    return tuple((spacing * (_BRAIN_SHARE if bare else 1)).tolist())


def _extents(solid: Mask) -> NDArray[np.intp]:
    """The number of planes along each axis that hold more than a speck."""
    areas = (
        np.moveaxis(solid, axis, 0).reshape(size, -1).sum(axis=1)
        for axis, size in enumerate(solid.shape)
    )
    return np.array([max(1, np.count_nonzero(each > _SPECK * each.max())) for each in areas])


def _is_rough(image: Image, across: int) -> bool:
    if min(image.shape) < 2:
        return False
    change = [np.abs(np.diff(image, axis=axis)).mean() for axis in range(3)]
    return bool(change.pop(across) > _ROUGHER * max(change))
