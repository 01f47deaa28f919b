"""Correction of the bias field: the smooth shading that a scanner's coils cause."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.polynomial.legendre import legvander

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.histogram import no_signal, peak
from napari_brainseg.core.ndimage.smoothing import along_axes, resample
from napari_brainseg.core.progress import announce

_WORKING_MM = 3.0
_FEWEST_PER_AXIS = 24  # voxels of the working grid
_DEGREE = 2
_ROUNDS = 8
_INSIDE = 0.99  # the share of brain in a voxel that is used
_WEIGHT_WIDTH = 1.5  # of the histogram's peak; voxels further from the mode count for less
_RIDGE = 1e-4  # the penalty on a coefficient, times its term's squared degree
_LARGEST_LOG_GAIN = np.log(3.0)


class BiasField:
    """Smooth fields over a mask: polynomials, fitted at some of its voxels.

    Parameters
    ----------
    index : tuple of ndarray
        The sampled voxels' indices along each axis.
    shape : tuple of int
        The grid that they lie on.
    degree : int
    """

    def __init__(self, index: tuple[np.ndarray, ...], shape: tuple[int, ...], degree: int) -> None:
        self._degree = degree
        self._ends = [
            (at.min() / size, (at.max() + 1) / size) for at, size in zip(index, shape, strict=True)
        ]
        powers = product(range(degree + 1), repeat=len(shape))
        self._powers = np.array([each for each in powers if sum(each) <= degree]).T
        self.design = np.ones((self._powers.shape[1], len(index[0])), np.float32)
        for basis, at, power in zip(self._bases(shape), index, self._powers, strict=True):
            self.design *= basis.T[power][:, at]

    def _bases(self, shape: tuple[int, ...]) -> list[Image]:
        # Beyond the samples a polynomial grows without bound, so it is held constant there.
        places = [
            np.interp((np.arange(size) + 0.5) / size, ends, (-1, 1))
            for size, ends in zip(shape, self._ends, strict=True)
        ]
        return [legvander(place, self._degree).astype(np.float32) for place in places]

    def fit(self, values: Image, weights: Image, degree: int) -> Image:
        """The coefficients of the field of at most `degree` nearest to the samples' `values`."""
        terms, used = self._powers.sum(axis=0) <= degree, np.flatnonzero(weights)
        design = self.design[np.ix_(terms, used)]
        weighted = design * weights[used].astype(np.float32)
        roughness = _RIDGE * weights.sum() * self._powers[:, terms].sum(axis=0) ** 2 + 1e-6
        coefficients = np.zeros(len(terms), np.float32)
        normal = weighted @ design.T + np.diag(roughness)
        coefficients[terms] = np.linalg.solve(normal, weighted @ values[used])
        return coefficients

    def field(self, coefficients: Image, shape: tuple[int, ...]) -> Image:
        """The field over the same field of view, on a grid of any `shape`."""
        table = np.zeros((self._degree + 1,) * len(shape), np.float32)
        table[*self._powers] = coefficients
        return along_axes(table, self._bases(shape))


def remove_bias_field(image: Image, log_field: Image, zero: float) -> Image:
    """Divide the signal above `zero` by a field, given as its logarithm, which is overwritten."""
    gain = np.exp(
        -np.clip(log_field, -_LARGEST_LOG_GAIN, _LARGEST_LOG_GAIN, out=log_field), out=log_field
    )
    return image * gain if zero == 0 else (image - np.float32(zero)) * gain + np.float32(zero)


def correct_bias(image: Image, *, mask: Mask, spacing: Spacing) -> Image:
    """Flatten an image's shading, keeping the level of its commonest tissue.

    A polynomial is fitted to the log intensity. Voxels count by their nearness to the histogram's
    mode, so neither a tumour nor the ventricles bend it.

    Parameters
    ----------
    image : (M, N[, P]) ndarray
        One finite MRI contrast. Not modified.
    mask : (M, N[, P]) ndarray of bool
        The brain. Only its voxels shape the field, but the whole image is corrected.
    spacing : tuple of float
        Voxel size in mm.

    Returns
    -------
    corrected : (M, N[, P]) ndarray of float32
    """
    announce("Correcting the bias field")
    image = np.asarray(image, dtype=np.float32)
    wanted = np.maximum(np.round(np.multiply(image.shape, spacing) / _WORKING_MM), _FEWEST_PER_AXIS)
    shape = tuple(np.minimum(wanted, image.shape).astype(int).tolist())
    small, inside = resample(image, shape), resample(mask, shape) > _INSIDE
    if not inside.any():
        return image.copy()
    zero = no_signal(small[inside])
    index = np.nonzero(inside & (small > zero))
    if not index[0].size:
        return image.copy()
    field = np.empty_like(image)  # in the image's memory order, which makes the product quick
    shading, coefficients = fit_bias_field(np.log(small[index] - zero), index, shape)
    field[...] = shading.field(coefficients, image.shape)
    return remove_bias_field(image, field, zero)


def fit_bias_field(
    logs: Image,
    index: tuple[np.ndarray, ...],
    shape: tuple[int, ...],
    degrees: Sequence[int] = (_DEGREE,) * _ROUNDS,
) -> tuple[BiasField, Image]:
    """The field that best brings (n,) log intensities, at `index` in `shape`, to their mode.

    Each of the `degrees` is one round of fitting. Returns the basis and its coefficients.
    """
    shading = BiasField(index, shape, _DEGREE)
    coefficients = np.zeros(len(shading.design), np.float32)
    for degree in degrees:
        flat = logs - coefficients @ shading.design
        mode, width = peak(flat)
        weights = np.exp(-0.5 * ((flat - mode) / (_WEIGHT_WIDTH * max(width, 1e-3))) ** 2)
        coefficients = shading.fit(logs - mode, weights, degree)
        coefficients[0] -= np.average(coefficients @ shading.design, weights=weights)
    return shading, coefficients
