"""Rao's two thresholds."""

import numpy as np

from napari_brainseg.core.arrays import Image, Labels, Mask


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
