"""Landmarks on an image's scale of intensity."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image

MAD_TO_SIGMA = 1.4826
_BINS = 256
_ENOUGH_VALUES = 200_000  # for a percentile
_HALF_HEIGHT_WIDTHS = 2.355  # a Gaussian's full width at half height, in standard deviations
_CONSTANT_SHARE = 0.25  # of the image's border
# Gaussian noise stays within 20 times the lower quartile of its size, which is over 6 sigma.
_NOISE_CEILING = 20
_FAINT = 0.02  # of the head's level. A scanner's noise reaches several times this.
_NEGATIVE_PERCENT = 5  # An image with more negative values was centred.
_SUMMIT = 0.9  # of the highest density; the mode is the centroid of what lies above


def peak(values: NDArray[Any]) -> tuple[float, float]:
    """The mode of some intensities and the width of its peak.

    ``(image - mode) / width`` is a z-score that a tumour, CSF or fat hardly moves.

    Parameters
    ----------
    values : ndarray
        Finite intensities, at least one.

    Returns
    -------
    mode : float
    width : float
        The standard deviation of a Gaussian as wide at half height. Always positive.
    """
    values = np.ravel(values)
    low, lower, upper, high = np.percentile(_subsample(values), [0.5, 25, 75, 99.5]).tolist()
    if lower == upper:
        return lower, float(values.std()) or 1.0
    spread = upper - lower
    low, high = max(low, lower - 3 * spread), min(high, upper + 3 * spread)
    low, high = low - spread / 2, high + spread / 2
    counts, edges = np.histogram(values - np.float64(low), _BINS, (0, high - low))
    step = (high - low) / _BINS
    # Stored intensities are often whole numbers, so the blur must span the empty bins.
    gap = np.median(np.diff(edges[:-1][counts > 0]))
    blur = max(spread * max(0.06, 0.7 * values.size**-0.2), min(float(gap), spread / 2))
    density = scipy.ndimage.gaussian_filter1d(counts.astype(float), blur / step, mode="constant")
    summit = np.clip(density - _SUMMIT * density.max(), 0, None) * _run_around_top(density, _SUMMIT)
    mode = low + step * (np.average(np.arange(_BINS), weights=summit) + 0.5)
    half = _run_around_top(density, 0.5).sum() * step / _HALF_HEIGHT_WIDTHS
    return float(mode), float(np.sqrt(max(half**2 - blur**2, blur**2 / 4)))


def _run_around_top(density: Image, share: float) -> NDArray[np.bool_]:
    runs, _ = scipy.ndimage.label(density >= share * density.max())
    return runs == runs[density.argmax()]


def _subsample(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: 1 + values.size // _ENOUGH_VALUES]


def _border(image: Image) -> Image:
    return np.concatenate([np.moveaxis(image, n, 0)[[0, -1]].ravel() for n in range(image.ndim)])


def constant_background(image: Image) -> float | None:
    """The one value that fills the space around an (M, N[, P]) head, if there is one."""
    values, counts = np.unique(_border(image), return_counts=True)
    return float(values[counts.argmax()]) if counts.max() > _CONSTANT_SHARE * counts.sum() else None


def without_faint_noise(image: Image) -> Image:
    """An (M, N[, P]) image whose background is 0, if it held only noise fainter than a scanner's.

    Resampling and conversions leave such noise, which would hide that the skull is gone.
    """
    noise = float(np.percentile(np.abs(_border(image)), 100 * _CONSTANT_SHARE))
    if not noise:
        return image
    sample = np.abs(image[(slice(None, None, 4),) * image.ndim])
    ceiling = _NOISE_CEILING * noise
    if ceiling > _FAINT * sample[sample >= sample.mean()].mean():
        return image
    return image * (np.abs(image) > ceiling)


def no_signal(values: NDArray[Any]) -> float:
    """The intensity that stands for no signal: 0, unless the brain's `values` were centred."""
    lowest, low = np.percentile(_subsample(np.ravel(values)), [0.1, _NEGATIVE_PERCENT])
    return float(lowest) if low < 0 else 0.0


def median_and_spread(values: Image) -> tuple[float, float]:
    """The median, and the standard deviation that the MAD implies. The latter is positive."""
    median = float(np.median(values))
    return median, MAD_TO_SIGMA * float(np.median(np.abs(values - median))) or 1.0


def cauchy_weights(residuals: Image, scale: Any) -> Image:
    """Weights for robust least squares: 1 for no residual, and a half for one of size `scale`."""
    return 1 / (1 + np.square(residuals / scale))
