"""Rao's two thresholds, and growing a seed by likeness of intensity or down the gradient."""

import numpy as np
import scipy

from napari_brainseg.core.arrays import Image, Labels, Mask, Spacing
from napari_brainseg.core.filters.edges import deriche_gradient
from napari_brainseg.core.ndimage.morphology import bounding_box, dilate, erode, touching
from napari_brainseg.core.progress import announce

_GRADIENT_MARGIN_MM = 5.0


def direct_threshold(image: Image, *, mask: Mask | None = None, level: float = 180 / 255) -> Mask:
    """The voxels above a fixed share of the intensity range: Rao's baseline.

    Parameters
    ----------
    image : (M, N[, P]) ndarray
    mask : (M, N[, P]) ndarray of bool, optional
        Only these voxels set the range, and only they can be kept.
    level : float
        0 is the lowest intensity and 1 the highest.

    Returns
    -------
    bright : (M, N[, P]) ndarray of bool

    References
    ----------
    Rao, Parikh, Parikh and Nemade (2016). Implementation of Clustering Techniques For Brain
    Tumor Detection. IRJET, 517–521.

    Examples
    --------
    >>> import numpy as np
    >>> bs.regions.direct_threshold(np.array([[0.0, 60, 80, 100]])).tolist()
    [[False, False, True, True]]
    """
    inside = np.ones(image.shape, bool) if mask is None else np.asarray(mask, dtype=bool)
    if not inside.any():
        return inside.copy()
    values = image[inside]
    low, high = float(values.min()), float(values.max())
    return inside & (image > low + level * (high - low))


def upper_half(labels: Labels, centres: Image) -> Mask:
    """The clusters whose centre is above the midpoint of the lowest and the highest.

    Parameters
    ----------
    labels : (M, N[, P]) ndarray of int
        Clusters numbered from 1, and 0 outside.
    centres : (k,) or (k, D) array_like
        Of several channels, the first counts.

    Returns
    -------
    bright : (M, N[, P]) ndarray of bool

    References
    ----------
    Rao, Parikh, Parikh and Nemade (2016). Implementation of Clustering Techniques For Brain
    Tumor Detection. IRJET, 517–521.

    Examples
    --------
    >>> import numpy as np
    >>> bs.regions.upper_half(np.array([[0, 1, 2, 3]]), np.array([10.0, 40, 100])).tolist()
    [[False, False, False, True]]
    """
    levels = np.reshape(centres, (len(centres), -1))[:, 0]
    return np.append(False, levels > (levels.min() + levels.max()) / 2)[labels]


def grow_region(
    image: Image,
    seed: Mask,
    *,
    spacing: Spacing,
    mask: Mask | None = None,
    reach: float = 10.0,
    tolerance: float = 2.5,
) -> Mask:
    """Spread from a seed through connected voxels of like intensity.

    Parameters
    ----------
    image : (M, N[, P]) ndarray
    seed : (M, N[, P]) ndarray of bool
        Always kept.
    spacing : tuple of float
        Voxel size in mm.
    mask : (M, N[, P]) ndarray of bool, optional
        The voxels that may be added.
    reach : float
        The furthest from the seed to go, in mm.
    tolerance : float
        The furthest from the seed's mean intensity to go, in its standard deviations.

    Returns
    -------
    region : (M, N[, P]) ndarray of bool

    References
    ----------
    Rao, Parikh, Parikh and Nemade (2016). Implementation of Clustering Techniques For Brain
    Tumor Detection. IRJET, 517–521.

    Examples
    --------
    >>> import numpy as np
    >>> square = np.pad(np.ones((12, 12), bool), 14)
    >>> image = np.random.default_rng(0).normal(100 + 100 * square, 1)
    >>> seed = np.pad(np.ones((8, 8), bool), 16)
    >>> found = bs.regions.grow_region(image, seed, spacing=(1, 1), tolerance=5)
    >>> bool((found == square).mean() > 0.98)
    True
    """
    seed = np.asarray(seed, dtype=bool)
    if not seed.any():
        return seed.copy()
    values = image[seed]
    alike = np.abs(image - values.mean()) <= tolerance * values.std()
    return touching(seed | (alike & _near(seed, reach, spacing, mask)), seed)


def grow_by_gradient(
    image: Image,
    seed: Mask,
    *,
    spacing: Spacing,
    mask: Mask | None = None,
    reach: float = 10.0,
    erosion: float = 2.0,
    alpha: float = 1.0,
) -> Mask:
    """Flood from a seed and from its surroundings, in order of rising gradient, until they meet.

    Parameters
    ----------
    image, seed, spacing, reach
        As in `grow_region`.
    mask : (M, N[, P]) ndarray of bool, optional
        The voxels that may be added. All others are background.
    erosion : float
        How far, in mm, the outline may retreat. An object too thin for that is kept whole.
    alpha : float
        The sharpness of the Deriche gradient, per mm.

    Returns
    -------
    region : (M, N[, P]) ndarray of bool

    References
    ----------
    A survey of K means Clustering with modified gradient magnitude region growing technique for
    lesion segmentation (no author or year).

    Examples
    --------
    >>> import numpy as np
    >>> square = np.pad(np.ones((12, 12), bool), 14)
    >>> image = np.random.default_rng(0).normal(100 + 100 * square, 1)
    >>> seed = np.pad(np.ones((8, 8), bool), 16)
    >>> found = bs.regions.grow_by_gradient(image, seed, spacing=(1, 1))
    >>> bool((found == square).mean() > 0.98)
    True
    """
    from skimage.segmentation import watershed

    announce("Growing by gradient")
    seed = np.asarray(seed, dtype=bool)
    region = np.zeros_like(seed)
    if seed.any():
        box = bounding_box(seed, reach + _GRADIENT_MARGIN_MM, spacing)
        core = erode(seed[box], erosion, spacing)
        core |= seed[box] & ~touching(seed[box], core)
        possible = (seed | _near(seed, reach, spacing, mask))[box]
        markers = np.where(core, 1, 2 * ~possible)
        # Only the markers' rims take part, which keeps the flood's queue short.
        contested = scipy.ndimage.binary_dilation(markers == 0)
        gradient = deriche_gradient(image[box], spacing=spacing, alpha=alpha)
        region[box] = core | (watershed(gradient, markers, mask=contested) == 1)
    return region


def _near(seed: Mask, reach: float, spacing: Spacing, mask: Mask | None) -> Mask:
    near = dilate(seed, reach, spacing)
    return near if mask is None else near & np.asarray(mask, dtype=bool)
