"""Which MRI contrast an image shows, judged from how its tissues rank in brightness."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Spacing
from napari_brainseg.core.ndimage.morphology import depth_of
from napari_brainseg.core.ndimage.smoothing import gaussian, mean_within, resample
from napari_brainseg.core.registration.silhouette import (
    on_dark_background,
    shows_skull,
    silhouette_of,
)

_MM = (1.0, 1.0)
_LARGEST_SIDE = 320
_SCALP_AND_SKULL_MM, _RIM_MM = 18, 5  # left out of a whole head, and of a bare brain
_FEWEST_PIXELS = 400
_SLICES = 12
_TISSUE = (0.6, 1.35)  # the range of grey and white matter, as shares of the brain's median
# The decision's thresholds on `_Statistics`.
_T1_WHITE, _FLUID_WEIGHT = 0.49, 0.15
_ENHANCED_VESSELS, _FAINT_VESSELS, _ENHANCED_SPECKS = 4.2, 3.4, 0.42
_FLAIR_FLUID, _T2_SPECKS = 0.08, 0.25
_SAME_THICKNESS = 1.5  # Axes whose spacing is within this factor of the coarsest are sliced too.
_FAINTEST_DETAIL = 1e-4  # of the brain's level; less is a drawing with flat tissues


class _Statistics(NamedTuple):
    """What one slice shows. None depends on the scale of intensity.

    Attributes
    ----------
    bright_fluid : float
        The skew of fine detail: positive if sulci are bright.
    bright_white : float
        The share of tissue that is darker than its most uniform part, which is white matter.
    specks : float
        How far the brightest thin structures stand out, as a share of the brain's level.
    vessels : float
        The same, as a multiple of ordinary fine detail.
    """

    bright_fluid: float
    bright_white: float
    specks: float
    vessels: float


def judge_contrast(image: Image, spacing: Spacing) -> str:
    """Name the contrast of a slice or volume of a head, with or without its skull.

    Parameters
    ----------
    image : (M, N[, P]) ndarray
        Finite.
    spacing : tuple of float
        Voxel size in mm.

    Returns
    -------
    contrast : {"flair", "t2", "t1ce", "t1", "pd"}
        ``flair`` if the image gives no clue.
    """
    image = on_dark_background(np.asarray(image, dtype=np.float32))
    seen = [stats for each in _slices(image, spacing) if (stats := _statistics(*each))]
    if not seen:
        return "flair"
    stats = _Statistics(*np.median(seen, axis=0))
    # Dark sulci alone make FLAIR's white matter look a little brighter than the rest.
    if stats.bright_white + _FLUID_WEIGHT * stats.bright_fluid > _T1_WHITE:
        least = _FAINT_VESSELS if stats.specks > _ENHANCED_SPECKS else _ENHANCED_VESSELS
        return "t1ce" if stats.vessels > least else "t1"
    if stats.bright_fluid < _FLAIR_FLUID:
        return "flair"
    return "t2" if stats.specks > _T2_SPECKS else "pd"


def _slices(image: Image, spacing: Spacing) -> Iterator[tuple[Image, Spacing]]:
    """The image, or slices through the middle of a volume in its sharpest planes."""
    if image.ndim == 2:
        yield image, spacing
        return
    bright = image > image.mean()
    axes = [axis for axis in range(3) if spacing[axis] > max(spacing) / _SAME_THICKNESS]
    for axis in axes:
        areas = np.cumsum(bright.sum(axis=tuple({0, 1, 2} - {axis})))
        shares = np.linspace(0.25, 0.75, _SLICES // len(axes))
        for index in np.unique(np.searchsorted(areas, shares * areas[-1])):
            yield np.moveaxis(image, axis, 0)[index], (*spacing[:axis], *spacing[axis + 1 :])


def _statistics(image: Image, spacing: Spacing) -> _Statistics | None:
    shape = np.clip(np.round(np.multiply(image.shape, spacing)), 2, _LARGEST_SIDE)
    image = resample(image, shape.astype(int).tolist())
    outline = silhouette_of(image)
    depth = depth_of(outline.solid, _MM)
    brain = depth > (_SCALP_AND_SKULL_MM if shows_skull(image, outline, _MM) else _RIM_MM)
    image = gaussian(image - outline.air, 0.6, _MM)
    if brain.sum() < _FEWEST_PIXELS or (level := np.median(image[brain])) <= 0:
        return None
    image /= level
    tissue = brain & (image > _TISSUE[0]) & (image < _TISSUE[1])
    low, middle, high = np.percentile(
        (image - mean_within(image, brain, 4, _MM))[brain], [5, 50, 95]
    )
    ordinary, specks = np.percentile((image - ndi.grey_opening(image, 5))[brain], [90, 99.7])
    if not tissue.any() or ordinary < _FAINTEST_DETAIL or low == high:
        return None
    flat = image[tissue] / mean_within(image, tissue, 12, _MM)[tissue]
    roughness = gaussian(np.hypot(*np.gradient(image)), 2, _MM)[tissue]
    white = np.median(flat[roughness <= np.percentile(roughness, 25)])
    skew = (high + low - 2 * middle) / (high - low)
    return _Statistics(skew, float(np.mean(flat < white)), specks, specks / ordinary)
