"""Changing the number of voxels while the field of view stays the same."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Spacing
from napari_brainseg.core.ndimage.smoothing import resample


def resample_to(image: NDArray[Any], shape: Sequence[int], *, labels: bool = False) -> NDArray[Any]:
    """Resize an image or labels.

    Parameters
    ----------
    image : (M, N[, P]) ndarray
    shape : sequence of int
        The new shape. Shape times spacing stays constant.
    labels : bool
        Take the nearest voxel, so that no new value appears and the type is kept. Otherwise
        voxels are averaged when shrinking and interpolated linearly when enlarging.

    Returns
    -------
    resized : ndarray of `shape`
    """
    if not labels:
        return resample(image, shape)
    sides = zip(image.shape, shape, strict=True)
    return image[np.ix_(*((2 * np.arange(new) + 1) * old // (2 * new) for old, new in sides))]


def in_plane_axes(spacing: Spacing) -> tuple[int, int]:
    """Of (3,) voxel sizes in mm, the two axes of a slice: the finest, or else the first two."""
    first, second = sorted(np.argsort(np.round(spacing, 2), kind="stable")[:2].tolist())
    return first, second
