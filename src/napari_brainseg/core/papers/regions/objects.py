"""Steps on the objects of a mask: Simaiya's, and filling the hollows in an outline."""

import numpy as np
import scipy

from napari_brainseg.core.arrays import Mask, Spacing
from napari_brainseg.core.evaluate.lesions import ball_radius
from napari_brainseg.core.ndimage.morphology import depth_of, fill_holes
from napari_brainseg.core.ndimage.resampling import in_plane_axes

# A shallow dent has half of its border on the region, and a half disc 0.61.
LEAST_ENCLOSED = 0.57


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
    objects, count = scipy.ndimage.label(mask)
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
    objects, count = scipy.ndimage.label(mask)
    if not count:
        return objects > 0
    filled = fill_holes(np.asarray(brain, dtype=bool))
    radius = ball_radius(int(np.count_nonzero(filled)), spacing)
    inside = objects > 0
    depths = scipy.ndimage.median(
        depth_of(filled, spacing)[inside], objects[inside], range(1, count + 1)
    )
    return np.append(False, np.asarray(depths) >= least_depth * radius)[objects]


def boundary(mask: Mask) -> Mask:
    """The voxels of a mask that share a face with the background.

    Examples
    --------
    >>> import numpy as np
    >>> int(bs.regions.boundary(np.pad(np.ones((4, 4), bool), 1)).sum())
    12
    """
    return np.asarray(mask, dtype=bool) & ~scipy.ndimage.binary_erosion(mask, border_value=1)


def fill_bays(region: Mask, *, mask: Mask, spacing: Spacing) -> Mask:
    """Add each part of an object's convex hull whose border lies mostly on the object.

    A tumour's necrosis, cyst or cavity is dark, and its bright rim seldom closes around it.

    Parameters
    ----------
    region : (M, N[, P]) ndarray of bool
        A volume is filled slice by slice.
    mask : (M, N[, P]) ndarray of bool
        The brain. Its edge counts neither as enclosing nor as open.
    spacing : tuple of float

    Returns
    -------
    filled : (M, N[, P]) ndarray of bool
    """
    filled, axes = region.copy(), in_plane_axes(spacing)
    planes, insides = (np.moveaxis(each, axes, (-2, -1)) for each in (filled, mask))
    for index in map(tuple, np.argwhere(planes.any(axis=(-2, -1)))):
        objects, _ = scipy.ndimage.label(planes[index])
        for number, sides in enumerate(scipy.ndimage.find_objects(objects), 1):
            box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in sides)
            planes[index][box] |= _with_bays(objects[box] == number, insides[index][box])
    return filled


def _with_bays(part: Mask, inside: Mask) -> Mask:
    from skimage.morphology import convex_hull_image

    hull = convex_hull_image(part)
    bays, count = scipy.ndimage.label(hull & inside & ~part)
    enclosed, exposed = (
        np.bincount(bays[scipy.ndimage.binary_dilation(beside)], minlength=count + 1)
        for beside in (part, inside & ~hull)
    )
    deep = enclosed >= LEAST_ENCLOSED * (enclosed + exposed)
    deep[0] = False
    return fill_holes(part | deep[bays]) & inside
