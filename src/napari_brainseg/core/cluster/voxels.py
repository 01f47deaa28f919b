"""The trip from images to a matrix of points, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Mask


def to_points(images: Sequence[NDArray[Any]], mask: Mask | None) -> NDArray[Any]:
    """The voxels in `mask`, or else all, as (n, D) with each channel contiguous."""
    channels = [image.ravel() if mask is None else image[mask] for image in images]
    return channels[0][:, None] if len(channels) == 1 else np.stack(channels).T


def to_image(values: NDArray[Any], mask: Mask | None, shape: tuple[int, ...]) -> NDArray[Any]:
    """One value per point put back in its place, with 0 outside `mask`."""
    if mask is None:
        return values.reshape(shape)
    image = np.zeros(shape, values.dtype)
    image[mask] = values
    return image
