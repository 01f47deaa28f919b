"""Comparing the hemispheres: the mirror image, and the fast bounding box (Saha et al. 2012)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Mask

_BINS = 16
_LEAST_SHARE = 0.05  # of the voxels, on either side of a cut; set by hand


def fast_bounding_box(
    image: Image, *, mask: Mask, axis: int = 1, least_drop: float = 0.02
) -> tuple[slice, ...] | None:
    """The box in which the two hemispheres' histograms differ, on the brighter side.

    The head must be upright. A tumour that is symmetric about the midline is missed.

    Parameters
    ----------
    image : (M, N[, P]) ndarray
    mask : (M, N[, P]) ndarray of bool
        The brain, whose centroid sets the midline.
    axis : int
        The left-right axis.
    least_drop : float
        The least difference, in Bhattacharyya coefficient, that counts along every axis.

    Returns
    -------
    box : tuple of slice, or None
        None if the hemispheres are alike.

    References
    ----------
    Rao, Parikh, Parikh and Nemade (2016). Implementation of Clustering Techniques For Brain
    Tumor Detection. IRJET, 517–521.

    Examples
    --------
    >>> import numpy as np
    >>> brain = np.pad(np.ones((100, 100), bool), 5)
    >>> image = np.random.default_rng(0).normal(100, 5, brain.shape) * brain
    >>> image[30:50, 70:90] += 60
    >>> bs.regions.fast_bounding_box(image, mask=brain)
    (slice(30, 50, None), slice(70, 90, None))
    """
    mask = np.asarray(mask, dtype=bool)
    across = _across(mask, axis)
    near = np.nonzero(mask & mirrored(mask, mask, axis))
    near = tuple(place[2 * near[axis] < across] for place in near)
    values = np.array([image[near], mirrored(image, mask, axis)[near]], dtype=float)
    if not values.size or not np.ptp(values):
        return None
    bins = np.minimum(_BINS * (values - values.min()) / np.ptp(values), _BINS - 1).astype(int)

    box, within = [], np.ones(values.shape[1], bool)
    for place in near:
        start, stop, drop = _extent(place, bins)
        if drop < least_drop:
            return None
        box.append(slice(start, stop))
        within &= (start <= place) & (place < stop)
    if np.sum(values[1] - values[0], where=within) > 0:
        side = box[axis]
        box[axis] = slice(across + 1 - side.stop, across + 1 - side.start)
    return tuple(box)


def mirror_axis(mask: Mask) -> int:
    """The axis across which a brain's outline is most nearly symmetric."""
    return max(range(mask.ndim), key=lambda axis: np.sum(mask & mirrored(mask, mask, axis)))


def mirrored(image: NDArray[Any], mask: Mask, axis: int) -> NDArray[Any]:
    """The image reflected across `axis` about the mask's centroid, and 0 where it has no source."""
    source = _across(mask, axis) - np.arange(mask.shape[axis])
    reflected = image.take(source, axis=axis, mode="clip")
    np.moveaxis(reflected, axis, 0)[(source < 0) | (source >= len(source))] = 0
    return reflected


def _across(mask: Mask, axis: int) -> int:
    """A voxel's index plus that of its mirror image."""
    sizes = mask.sum(axis=tuple(other for other in range(mask.ndim) if other != axis))
    return round(2 * (sizes @ np.arange(len(sizes))) / max(sizes.sum(), 1))


def _extent(place: NDArray[np.intp], bins: NDArray[np.intp]) -> tuple[int, int, float]:
    """The cuts along one axis between which the likeness score drops most, and that drop."""
    size = int(place.max()) + 1
    counts = [np.bincount(place * _BINS + side, minlength=size * _BINS) for side in bins]
    before = np.reshape(counts, (2, size, _BINS)).cumsum(axis=1)
    after = before[:, -1:] - before
    share = before[0].sum(axis=1) / len(place)
    cuts = np.flatnonzero((share >= _LEAST_SHARE) & (share <= 1 - _LEAST_SHARE))
    if not cuts.size:
        return 0, size, 0.0
    score = _bhattacharyya(before[:, cuts]) - _bhattacharyya(after[:, cuts])
    drops = np.triu(score[:, None] - score)
    first, last = np.unravel_index(drops.argmax(), drops.shape)
    # What reaches the first or the last cut may go on beyond it.
    start = int(cuts[first]) + 1 if first else 0
    stop = int(cuts[last]) + 1 if last < len(cuts) - 1 else size
    return start, stop, float(drops.max())


def _bhattacharyya(counts: NDArray[np.intp]) -> Image:
    return np.sqrt(counts[0] * counts[1].astype(float)).sum(axis=1) / counts[0].sum(axis=1)
