"""The intensities to show as black and as white when an image is first seen."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.ndimage.morphology import depth_of

_MOST_VOXELS = 100_000
# A few very bright voxels would otherwise leave the brain dark. Not tuned.
_WHITE_PERCENTILE = 99.9
# Black, and the least and greatest white, as multiples of the brain's median. Set by eye on
# gliomas and whole heads: fluid stays dark grey on T1, and there is room for what is bright.
_WINDOWS = {
    "t1": (0.3, 1.45, 1.7),
    "t1ce": (0.3, 1.7, 2.5),
    "flair": (0.3, 1.8, 2.8),
    "t2": (0.15, 2.4, 3.4),
    "pd": (0.4, 1.55, 1.8),
}
_AIR = 0.08  # of the usual window; what is darker is outside the head
_SCALP = 0.25  # of the head's greatest depth; what is shallower may be fat or marrow


def first_window(image: NDArray[Any], contrast: str | None = None) -> tuple[float, float]:
    """Black and white for an (M, N[, P]) image.

    A known `contrast` is windowed on the inside of the head, so that neither air nor the scalp's
    fat takes up the greys. Anything else is shown from its least value to nearly its greatest.
    """
    stride = int(np.ceil((image.size / _MOST_VOXELS) ** (1 / image.ndim)))
    steps = (stride if size > 4 * stride else 1 for size in image.shape)
    some = np.squeeze(image[*(slice(None, None, step) for step in steps)]).astype(np.float64)
    finite = some[np.isfinite(some)]
    if finite.size == 0:
        return 0.0, 1.0
    least, white = finite.min(), np.percentile(finite, _WHITE_PERCENTILE, method="higher")
    if white == least:
        return float(least), float(max(finite.max(), least + 1))
    if contrast not in _WINDOWS or some.ndim < 2:
        return float(least), float(white)
    inside = _inside_head(some, least + _AIR * (white - least)) - least
    dark, *whites = np.median(inside) * np.array(_WINDOWS[contrast])
    # A lesion brighter than the contrast's usual white keeps its detail.
    bright = np.clip(np.percentile(inside, _WHITE_PERCENTILE), *whites)
    return float(least + dark), float(least + bright)


def _inside_head(image: NDArray[Any], air: float) -> NDArray[Any]:
    """The values above `air` that lie well below the scalp."""
    lit = np.isfinite(image) & (image > air)
    head = np.ones_like(lit)
    for axis in range(lit.ndim):  # The skull and fluid are dark, but have head on every side.
        back = np.flip(np.logical_or.accumulate(np.flip(lit, axis), axis), axis)
        head &= np.logical_or.accumulate(lit, axis) & back
    # A head is about as large along every axis, whatever its slices' thickness.
    depth = depth_of(head, tuple(1 / size for size in lit.shape))
    deep = lit & (depth > _SCALP * depth.max())
    return image[deep if deep.any() else lit]
