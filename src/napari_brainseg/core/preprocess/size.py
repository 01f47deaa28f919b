"""The size of the voxels of an image that states none."""

import numpy as np

from napari_brainseg.core.arrays import Image, Spacing
from napari_brainseg.core.preprocess.silhouette import on_dark_background, silhouette_of
from napari_brainseg.core.smoothing import resample

HEAD_LENGTH_MM = 190.0
_HEAD_WIDTH_MM = 150.0
_STACK_HEIGHT_MM = 145.0
_WORKING_SIZE = {2: 128, 3: 64}
# Slices are thick if they are too few to span a head and differ more than rows do.
_TOO_FEW = 0.6
_ROUGHER = 1.15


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
    shape = np.minimum(image.shape, _WORKING_SIZE[image.ndim])
    solid = silhouette_of(resample(image, shape.tolist())).solid
    extents = np.array([_extent(np.moveaxis(solid, axis, 0)) for axis in range(image.ndim)])
    extents = extents * image.shape / shape
    # The longest axis may run down a neck, and then the next one measures the head.
    *_, second, longest = np.sort(extents)
    step = HEAD_LENGTH_MM / longest
    if image.ndim == 3:
        step = max(step, min(_HEAD_WIDTH_MM / extents.min(), HEAD_LENGTH_MM / second))
    spacing = np.full(image.ndim, step)
    across = int(extents.argmin())
    if image.ndim == 3 and extents[across] < _TOO_FEW * second:
        spacing[:] = HEAD_LENGTH_MM / longest
        if _is_rough(image, across):
            spacing[across] = _STACK_HEIGHT_MM / extents[across]
    return tuple(spacing.tolist())


def _extent(solid: np.ndarray) -> int:
    """The number of planes along the first axis that hold more than a speck."""
    areas = solid.reshape(len(solid), -1).sum(axis=1)
    return max(1, int(np.count_nonzero(areas > 0.05 * areas.max())))


def _is_rough(image: Image, across: int) -> bool:
    if min(image.shape) < 2:
        return False
    change = [np.abs(np.diff(image, axis=axis)).mean() for axis in range(3)]
    return bool(change.pop(across) > _ROUGHER * max(change))
