"""Which voxels of images are clustered, and their conversion to a matrix of points and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.ndimage.histogram import constant_background
from napari_brainseg.core.ndimage.morphology import fill_holes


def to_points(images: Sequence[NDArray[Any]], mask: Mask | None) -> NDArray[Any]:
    """The voxels in `mask`, or else all, as (n, D) with each channel contiguous."""
    channels = [image.ravel() if mask is None else image[mask] for image in images]
    return channels[0][:, None] if len(channels) == 1 else np.stack(channels).T


def to_image(values: NDArray[Any], mask: Mask | None, shape: tuple[int, ...]) -> NDArray[Any]:
    """The (n,) values of the points as an image of `shape`, with 0 outside `mask`."""
    if mask is None:
        return values.reshape(shape)
    image = np.zeros(shape, values.dtype)
    image[mask] = values
    return image


def foreground(images: Sequence[NDArray[Any]]) -> Mask | None:
    """In (M, N[, P]) images, all but the constant region around the head. None if there is none.

    Enclosed voxels of the same value, such as black ventricles, are part of the head.
    """
    values = [_surrounding_value(image) for image in images]
    if any(value is None for value in values):
        return None
    head = images[0] != values[0]
    for image, value in zip(images[1:], values[1:], strict=True):
        head |= image != value
    # A volume of one slice is a picture, in which holes are enclosed.
    return fill_holes(head.squeeze()).reshape(head.shape) if head.any() else None


def _surrounding_value(image: NDArray[Any]) -> Any:
    """The constant background, if it reaches every side."""
    image = image.squeeze()
    if image.ndim < 2 or (value := constant_background(image)) is None:
        return None
    sides = (np.moveaxis(image, axis, 0)[end] for axis in range(image.ndim) for end in (0, -1))
    return image.dtype.type(value) if all((side == value).any() for side in sides) else None
