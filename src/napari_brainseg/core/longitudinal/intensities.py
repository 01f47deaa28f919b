"""Putting two visits' images on one scale, and telling change from noise.

`images` are one contrast at both visits, (2, M, N, P). `stable` is the (M, N, P) tissue that is
taken not to have changed, by which they are compared. `spacing` is in mm.
"""

import numpy as np
from scipy.special import ive

from napari_brainseg.core.arrays import Image, Index, Mask, Spacing
from napari_brainseg.core.ndimage.histogram import MAD_TO_SIGMA, cauchy_weights
from napari_brainseg.core.ndimage.smoothing import along_axes, gaussian, resample

_QUANTILES = (0.03, 0.15, 0.5, 0.85, 0.95)  # at which histograms are matched
_BIAS_MM, _BIAS_VOXEL_MM = 16.0, 6.0
_SAMPLES = 20000
_MOST_BLUR = 4.0  # a variance in voxels
_LEAST_NOISE, _LEAST_LOCAL_NOISE = 0.05, 0.1  # of the tissues' spread
_BLUR_MM = 1.0
_LEAST_MISMATCH_MM = 0.35  # the error of registration that is always allowed for
_LOCAL_MM = 5.0  # the sigma of the neighbourhood in `local_significance`
_SAMPLING_ERROR = 0.05  # of a lesion's brightness


def matched(images: Image, stable: Mask, spacing: Spacing) -> Image:
    """The images with one bias field, sharpness and histogram. Neither visit is the standard.

    The median becomes 0, and most tissue lies within ±1.
    """
    index = _subsample(stable)
    images = _match_bias(_match_histograms(images, index), stable, index, spacing)
    return _match_histograms(_match_sharpness(images, index), index)


def _subsample(mask: Mask) -> Index:
    index = np.flatnonzero(mask)
    return index[:: 1 + len(index) // _SAMPLES]


def _darkest(image: Image) -> float:
    return float(np.quantile(image[::3, ::3, ::3], 0.01))


def _match_histograms(images: Image, index: Index) -> Image:
    knots = np.array([np.quantile(image.take(index), _QUANTILES) for image in images], float)
    spreads = np.maximum(knots[:, 3] - knots[:, 1], 1e-3 * np.ptp(knots, axis=1) + 1e-30) / 2
    target = np.mean((knots - knots[:, [2]]) / spreads[:, None], axis=0)
    mapped = np.empty_like(images)
    for image, own, out in zip(images, knots, mapped, strict=True):
        slope = np.float32(np.ptp(target) / (np.ptp(own) + 1e-30))
        beyond = image - image.clip(*own[[0, -1]].astype(np.float32))
        out[:] = np.interp(image, own, target) + slope * beyond
    return mapped


def _match_bias(images: Image, stable: Mask, index: Index, spacing: Spacing) -> Image:
    """The bias field is a smooth gain on the signal above that of air."""
    coarse = np.ceil(np.multiply(stable.shape, spacing) / _BIAS_VOXEL_MM).astype(int).tolist()
    mean, difference = images.mean(axis=0), images[1] - images[0]
    signal, gain = mean - np.float32(_darkest(mean)), np.zeros_like(mean)
    for _ in range(2):
        residuals = difference - gain * signal
        weights = stable * signal * _robust_weights(residuals, index)
        top, bottom = (
            gaussian(resample(weights * each, coarse), _BIAS_MM, (_BIAS_VOXEL_MM,) * 3)
            for each in (residuals, signal)
        )
        gain += resample(top / (bottom + 1e-3 * bottom.max() + 1e-30), stable.shape)
    half = gain * signal / 2
    return np.array([images[0] + half, images[1] - half])


def _robust_weights(residuals: Image, index: Index) -> Image:
    return cauchy_weights(residuals, 4 * np.median(np.abs(residuals.take(index))) + 1e-6)


def _match_sharpness(images: Image, index: Index) -> Image:
    """Blur the sharper along each axis. A blur adds a multiple of the second derivative."""
    first, second = (np.ascontiguousarray(gaussian(image, 0.7, (1, 1, 1))) for image in images)
    mean, strides = (first + second) / 2, np.cumprod((1, *first.shape[:0:-1]))[::-1]
    sums = [mean.take(index + n, mode="clip") + mean.take(index - n, mode="clip") for n in strides]
    terms = np.array([*(sums - 2 * mean.take(index)), mean.take(index), np.ones(len(index))])
    difference = residuals = (second - first).take(index)
    for _ in range(2):
        weights = np.sqrt(_robust_weights(residuals, np.arange(len(index))))
        rates = np.linalg.lstsq((terms * weights).T, difference * weights)[0]
        residuals = difference - rates @ terms
    return np.array([_blurred(images[0], 2 * rates[:3]), _blurred(images[1], -2 * rates[:3])])


def _blurred(image: Image, variances: Image) -> Image:
    """The discrete Gaussian, whose variance is exact even where it is far less than a voxel's."""
    matrices = []
    for size, variance in zip(image.shape, variances.clip(0, _MOST_BLUR), strict=True):
        places = np.arange(size)
        kernel = ive(places, variance).round(5)[np.abs(places - places[:, None])]
        matrices.append((kernel / kernel.sum(axis=1, keepdims=True)).astype(np.float32))
    return along_axes(image, matrices)


def significance(images: Image, stable: Mask, spacing: Spacing) -> Image:
    """The second of two matched images less the first, in standard deviations.

    The noise is taken to grow with the gradient that both show, at a rate fitted to this pair.
    """
    first, second = (gaussian(image, _BLUR_MM, spacing) for image in images)
    difference, index = second - first, _subsample(stable)
    squares = [np.square(np.gradient(each)).sum(axis=0) for each in (first, second)]
    edges = gaussian(np.minimum(squares[0], squares[1]), _BLUR_MM, spacing)
    steepness, sizes = edges.take(index), np.abs(difference.take(index)) * MAD_TO_SIGMA
    low, high = np.quantile(steepness, (0.5, 0.9))
    flat, steep = (np.median(sizes[each]) ** 2 for each in (steepness <= low, steepness >= high))
    slope = max(steep - flat, 0) / max(np.median(steepness[steepness >= high]), 1e-12)
    slope = max(slope, (_LEAST_MISMATCH_MM / spacing[0]) ** 2)
    return difference / np.sqrt(np.float32(flat + _LEAST_NOISE**2) + np.float32(slope) * edges)


def above_surroundings(image: Image, weights: Image | Mask, spacing: Spacing) -> Image:
    """An image less its weighted mean nearby."""
    total, weight = (gaussian(x, _LOCAL_MM, spacing) for x in (image * weights, weights))
    return image - total / (weight + 0.05)


def local_significance(
    images: Image, tissue: Mask, healthy: Mask, spacing: Spacing, coarseness: float = 1
) -> Image:
    """As `significance`, within `tissue` and against the `healthy` part of it nearby.

    Two scanners' contrast differs from place to place, by more than a faint new lesion does.
    `coarseness` multiplies the errors of sampling, which grow with the slices' thickness.
    """
    difference, index = images[1] - images[0], _subsample(healthy)
    weights = healthy * _robust_weights(difference, index)
    difference = gaussian(
        above_surroundings(difference, weights, spacing) * tissue, _BLUR_MM, spacing
    )
    noise = MAD_TO_SIGMA * np.median(np.abs(difference.take(index)))
    # Two grids sample a lesion that both show differently, by a share of its brightness.
    lasting = gaussian(np.maximum(images.min(axis=0), 0), _BLUR_MM, spacing) * _SAMPLING_ERROR
    noise = np.float32(max(noise, coarseness * _LEAST_LOCAL_NOISE))
    return difference * tissue / np.hypot(noise, np.float32(coarseness) * lasting)
