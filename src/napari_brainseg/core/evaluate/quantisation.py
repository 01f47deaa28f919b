"""How much of an image is lost when each voxel takes its cluster's mean."""

from math import inf, log10

import numpy as np

from napari_brainseg.core.arrays import Image, Labels

PEAK = 255


def mse(values: Image, clusters: Labels) -> float:
    """The mean squared difference between (n,) values and the means of their clusters."""
    clusters = clusters.astype(np.intp)
    means = np.bincount(clusters, values) / np.maximum(np.bincount(clusters), 1)
    return float(np.mean((values - means[clusters]) ** 2))


def psnr(error: float) -> float:
    """The peak signal-to-noise ratio in dB, from the `mse` of values that span 0 to 255."""
    return 10 * log10(PEAK**2 / error) if error else inf
