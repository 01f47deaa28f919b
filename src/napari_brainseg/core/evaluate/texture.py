"""The 22 texture features of Kumar et al. (2025), after Haralick (1973) and Soh (1999)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage as ndi
from scipy.special import entr

from napari_brainseg.core.arrays import Image, Labels, Mask

LEVELS = 8
# The share that is clipped at each end of a region's range: the usual 1st and 99th percentiles.
_CLIPPED = 0.01
FEATURES = (
    "mean",
    "std",
    "median",
    "autocorrelation",
    "cluster_prominence",
    "cluster_shade",
    "contrast",
    "correlation",
    "difference_entropy",
    "difference_variance",
    "dissimilarity",
    "energy",
    "entropy",
    "homogeneity",
    "information_correlation_1",
    "information_correlation_2",
    "inverse_difference",
    "maximum_probability",
    "sum_average",
    "sum_entropy",
    "sum_of_squares",
    "sum_variance",
)


def unit_range(image: NDArray[Any], mask: Mask) -> Image:
    """Map an (M, N[, P]) image's range in `mask` to 0 to 1. The rest, or a flat one, is 0."""
    values = image[mask].astype(np.float32)
    scaled = np.zeros(image.shape, dtype=np.float32)
    if values.size and (span := np.ptp(values)):
        scaled[mask] = (values - values.min()) / span
    return scaled


def robust_unit_range(image: NDArray[Any], mask: Mask) -> Image:
    """As `unit_range`, but from the 1st to the 99th percentile, so that no outlier sets the scale.

    The ranks are rounded inwards, which clips at least one voxel at each end of a small region.
    """
    values = image[mask]
    if values.size > 3:  # Fewer would leave no range.
        low = np.quantile(values, _CLIPPED, method="higher")
        high = np.quantile(values, 1 - _CLIPPED, method="lower")
        image = np.clip(image, low, high)
    return unit_range(image, mask)


def texture_features(image: Image, mask: Mask) -> dict[str, float]:
    """The 22 features of one region.

    Parameters
    ----------
    image : (M, N[, P]) ndarray
        From 0 to 1, as `robust_unit_range` gives it.
    mask : (M, N[, P]) ndarray of bool

    Returns
    -------
    dict of str to float
        NaN where the region has too few voxels, or no two that touch.
    """
    values = image[mask]
    first: list[Any] = [np.nan] * 3
    if values.size:
        spread = values.std(ddof=1, dtype=float) if values.size > 1 else np.nan
        first = [values.mean(dtype=float), spread, np.median(values)]
    second = glcm_features(cooccurrence(image, mask.view(np.uint8), 1))[0]
    return dict(zip(FEATURES, map(float, (*first, *second)), strict=True))


def tile_features(image: Image, mask: Mask, tiles: Labels) -> Image:
    """The (n, 22) features of the tiles numbered 1 to n, each taken within `mask`."""
    count, tiles = int(tiles.max()), tiles * mask
    tile, values = tiles[tiles > 0].astype(np.intp) - 1, image[tiles > 0].astype(float)
    sizes = np.bincount(tile, minlength=count)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.bincount(tile, values, count) / sizes
        std = np.sqrt(np.bincount(tile, (values - mean[tile]) ** 2, count) / (sizes - 1))
    median = np.full(count, np.nan)
    if values.size:
        median[sizes > 0] = ndi.median(values, tile, np.flatnonzero(sizes))
    second = glcm_features(cooccurrence(image, tiles, count))
    return np.column_stack([mean, np.where(sizes > 1, std, np.nan), median, second])


def cooccurrence(image: Image, tiles: Labels, count: int) -> NDArray[Any]:
    """The (count, LEVELS, LEVELS) symmetric counts of face neighbours within each tile."""
    level = np.clip(image * LEVELS, 0, LEVELS - 1).astype(np.uint8)
    counts = np.zeros((count + 1) * LEVELS**2, dtype=np.int64)
    for axis in range(image.ndim):
        here, there = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        paired = (tiles[here] == tiles[there]) & (tiles[here] > 0)
        cell = (level[here] * LEVELS + level[there])[paired]
        counts += np.bincount(tiles[here][paired] * np.intp(LEVELS**2) + cell, None, len(counts))
    one_way = counts.reshape(-1, LEVELS, LEVELS)[1:]
    return one_way + one_way.transpose(0, 2, 1)


def glcm_features(counts: NDArray[Any]) -> Image:
    """The last 19 of `FEATURES` for each of a stack of symmetric co-occurrence matrices."""
    levels = counts.shape[-1]
    i, j = np.indices((levels, levels)).reshape(2, -1) + 1
    cells = counts.reshape(-1, levels**2)
    total = cells.sum(axis=1, keepdims=True)
    p = cells / np.where(total, total, np.nan)

    def expect(value: NDArray[Any]) -> Image:
        return (p * value).sum(axis=1)

    def entropy_of(value: NDArray[Any]) -> Image:
        return entr(p @ (value[:, None] == np.unique(value))).sum(axis=1)

    mean, gap = expect(i)[:, None], np.abs(i - j)
    variance, centred_sum = expect((i - mean) ** 2), i + j - 2 * mean
    entropy, marginal = entr(p).sum(axis=1), entropy_of(i)
    shared = np.maximum(2 * marginal - entropy, 0)
    flat = variance == 0
    features = {
        "autocorrelation": expect(i * j),
        "cluster_prominence": expect(np.square(centred_sum**2)),
        "cluster_shade": expect(centred_sum**2 * centred_sum),
        "contrast": expect(gap**2),
        "correlation": (expect((i - mean) * (j - mean)) + flat) / (variance + flat),
        "difference_entropy": entropy_of(gap),
        "difference_variance": expect((gap - expect(gap)[:, None]) ** 2),
        "dissimilarity": expect(gap),
        "energy": expect(p),
        "entropy": entropy,
        "homogeneity": expect(1 / (1 + gap**2)),
        "information_correlation_1": -shared / (marginal + flat),
        "information_correlation_2": np.sqrt(1 - np.exp(-2 * shared)),
        "inverse_difference": expect(1 / (1 + gap)),
        "maximum_probability": p.max(axis=1),
        "sum_average": expect(i + j),
        "sum_entropy": entropy_of(i + j),
        "sum_of_squares": variance,
        "sum_variance": expect(centred_sum**2),
    }
    return np.column_stack([features[name] for name in FEATURES[3:]])
