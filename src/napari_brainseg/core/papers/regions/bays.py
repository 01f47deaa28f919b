"""Filling the hollows that a bright outline nearly encloses."""

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Mask, Spacing
from napari_brainseg.core.ndimage.morphology import fill_holes
from napari_brainseg.core.ndimage.resampling import in_plane_axes

# A shallow dent has half of its border on the region, and a half disc 0.61.
LEAST_ENCLOSED = 0.57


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
        objects, _ = ndi.label(planes[index])
        for number, sides in enumerate(ndi.find_objects(objects), 1):
            box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in sides)
            planes[index][box] |= _with_bays(objects[box] == number, insides[index][box])
    return filled


def _with_bays(part: Mask, inside: Mask) -> Mask:
    from skimage.morphology import convex_hull_image

    hull = convex_hull_image(part)
    bays, count = ndi.label(hull & inside & ~part)
    enclosed, exposed = (
        np.bincount(bays[ndi.binary_dilation(beside)], minlength=count + 1)
        for beside in (part, inside & ~hull)
    )
    deep = enclosed >= LEAST_ENCLOSED * (enclosed + exposed)
    deep[0] = False
    return fill_holes(part | deep[bays]) & inside
