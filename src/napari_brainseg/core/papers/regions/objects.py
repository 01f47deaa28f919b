"""Simaiya's steps on the objects of a mask."""

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Mask, Spacing
from napari_brainseg.core.evaluate.lesions import ball_radius
from napari_brainseg.core.ndimage.morphology import depth_of, fill_holes


def count_objects(mask: Mask, *, spacing: Spacing) -> tuple[int, Mask]:
    """Count a mask's objects, and find the one that would be the last to erode away.

    Parameters
    ----------
    mask : (M, N[, P]) ndarray of bool
    spacing : tuple of float
        Voxel size in mm.

    Returns
    -------
    count : int
        The number of face-connected objects.
    thickest : (M, N[, P]) ndarray of bool
        That object, whole.

    References
    ----------
    Simaiya, Lilhore, Prasad and Verma (2021). MRI Brain Tumour Detection & Image Segmentation
    by Hybrid Hierarchical K-means clustering with FCM based Machine Learning Model.

    Examples
    --------
    >>> import numpy as np
    >>> mask = np.zeros((9, 9), bool)
    >>> mask[0], mask[4:7, 4:7] = True, True
    >>> count, thickest = bs.regions.count_objects(mask, spacing=(1, 1))
    >>> count, bool(thickest[5, 5])
    (2, True)
    """
    objects, count = ndi.label(mask)
    if count < 2:
        return count, objects > 0
    return count, objects == objects.flat[depth_of(objects > 0, spacing).argmax()]


def away_from_skull(
    mask: Mask, brain: Mask, *, spacing: Spacing, least_depth: float = 0.05
) -> Mask:
    """Drop the objects that lie along the brain's surface: the skull-distance test.

    Parameters
    ----------
    mask, brain : (M, N[, P]) ndarray of bool
    spacing : tuple of float
        Voxel size in mm.
    least_depth : float
        The least median depth, as a share of the radius of a disc or ball of the brain's size.

    Returns
    -------
    deep : (M, N[, P]) ndarray of bool

    References
    ----------
    Simaiya, Lilhore, Prasad and Verma (2021). MRI Brain Tumour Detection & Image Segmentation
    by Hybrid Hierarchical K-means clustering with FCM based Machine Learning Model.

    Examples
    --------
    >>> import numpy as np
    >>> brain = np.pad(np.ones((80, 80), bool), 2)
    >>> mask = np.zeros_like(brain)
    >>> mask[2, 20:60], mask[40:44, 40:44] = True, True
    >>> int(bs.regions.away_from_skull(mask, brain, spacing=(1, 1)).sum())
    16
    """
    objects, count = ndi.label(mask)
    if not count:
        return objects > 0
    filled = fill_holes(np.asarray(brain, dtype=bool))
    radius = ball_radius(int(np.count_nonzero(filled)), spacing)
    inside = objects > 0
    depths = ndi.median(depth_of(filled, spacing)[inside], objects[inside], range(1, count + 1))
    return np.append(False, np.asarray(depths) >= least_depth * radius)[objects]


def boundary(mask: Mask) -> Mask:
    """The voxels of a mask that share a face with the background.

    Examples
    --------
    >>> import numpy as np
    >>> int(bs.regions.boundary(np.pad(np.ones((4, 4), bool), 1)).sum())
    12
    """
    return np.asarray(mask, dtype=bool) & ~ndi.binary_erosion(mask, border_value=1)
