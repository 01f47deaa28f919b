"""Putting intensities on a common scale."""

import numpy as np

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.errors import InputError

_RANGE_PERCENTILES = (0.5, 99.9)


def zscore(image: Image, *, mask: Mask | None = None) -> Image:
    """Scale intensities to zero mean and unit variance.

    Parameters
    ----------
    image : (M, N[, P]) ndarray
        One contrast, finite inside `mask`.
    mask : (M, N[, P]) ndarray of bool, optional
        Only these voxels set the scale.

    Returns
    -------
    scaled : (M, N[, P]) ndarray of float32
        Z-scores inside `mask`, 0 elsewhere.
    """
    values = _varying(image, mask).astype(np.float64)
    return _scaled(image, mask, values.mean(), values.std())


def rescale(image: Image, *, mask: Mask | None = None) -> Image:
    """Map the 0.5th and 99.9th percentiles to 0 and 1, without clipping.

    The parameters and the result are as in `zscore`.
    """
    low, high = intensity_range(_varying(image, mask))
    return _scaled(image, mask, low, high - low)


def intensity_range(image: Image, *, mask: Mask | None = None) -> tuple[float, float]:
    """The 0.5th and 99.9th percentiles, or the extremes if those coincide."""
    values = image if mask is None else image[np.asarray(mask, dtype=bool)]
    low, high = np.percentile(values, _RANGE_PERCENTILES).tolist()
    return (low, high) if low < high else (float(values.min()), float(values.max()))


def _varying(image: Image, mask: Mask | None) -> Image:
    values = image.ravel() if mask is None else image[np.asarray(mask, dtype=bool)]
    if values.size == 0 or values.min() == values.max():
        raise InputError(
            f"Cannot normalise: there is no intensity variation in the {values.size} masked "
            "voxels. Choose a mask that covers the brain in this image."
        )
    return values


def _scaled(image: Image, mask: Mask | None, origin: float, unit: float) -> Image:
    scaled = (image.astype(np.float32) - float(origin)) / float(unit)
    # 0 is also an ordinary value, so later steps need the mask, not `scaled != 0`.
    return scaled if mask is None else np.where(mask, scaled, np.float32(0))
