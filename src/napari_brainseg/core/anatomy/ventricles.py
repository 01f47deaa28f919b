"""A head's own lateral ventricles, which age and a mass move far from the atlas's."""

import numpy as np
from skimage.segmentation import watershed

from napari_brainseg.core.anatomy.fluid import (
    BOX_TO_TEMPLATE,
    MM,
    SHAPE,
    Fluid,
    X,
    Y,
    Z,
    usual_ventricles,
)
from napari_brainseg.core.anatomy.midline_shift import Midline
from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.ndimage.morphology import dilate, erode, touching
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.registration.template import template

_MOSTLY_FLUID, _PURE_FLUID = 0.55, 0.75  # of `Fluid.share`
_POOL_MM = 3.0  # the radius of the narrowest body of fluid that seeds a ventricle
# The third ventricle and the cisterns, whose walls can be too thin to see.
_BETWEEN_THALAMI = (np.abs(X)[:, None, None] < 20) & (Z < 12) & (Y[:, None] < 5)
_REACH_MM, _MARGIN_MM = 14.0, 5.0  # beyond the seeds: of ventricles, and to the nearest sulci
_LEAST_MM3 = 1000  # Less counts as not found.
_CISTERN = 0.3  # the template's share of fluid that seeds a sulcus or cistern
_FADING_MM = 35.0  # the sigma over which a midline shift falls off to the side


def find_ventricles(fluid: Fluid, midline: Midline) -> Mask | None:
    """The lateral ventricles, in the shape of `fluid`'s 1 mm box. None if the scan shows none.

    A watershed divides the fluid between seeds in the atlas's ventricles and seeds in the
    template's sulci and cisterns.
    """
    if fluid.contrast == "pd":  # Fluid is as bright as grey matter.
        return None
    moved = midline.actual(Y[:, None], Z) * np.exp(-0.5 * (X[:, None, None] / _FADING_MM) ** 2)
    source = np.clip(np.rint(X[:, None, None] - moved - X[0]), 0, len(X) - 1).astype(int)
    in_atlas = np.take_along_axis(usual_ventricles(), source, 0)
    spaces = np.take_along_axis(template().warped("csf", BOX_TO_TEMPLATE, SHAPE), source, 0)

    inner = erode(in_atlas, 1.0, spacing=MM)
    # Enlarged ventricles reach to where the template has sulci, but a wall still parts them.
    pools = erode(fluid.share > _PURE_FLUID, _POOL_MM, spacing=MM)
    inner |= touching(pools & ~_BETWEEN_THALAMI, inner)
    is_fluid = (fluid.share > _MOSTLY_FLUID) & dilate(in_atlas | inner, _REACH_MM, spacing=MM)
    markers = np.zeros(SHAPE, np.int8)
    markers[(spaces > _CISTERN) & ~dilate(in_atlas | inner, _MARGIN_MM, spacing=MM)] = 2
    markers[inner] = 1
    elevation = -gaussian(fluid.share, 1.5, MM)
    found = watershed(elevation, markers * is_fluid, mask=is_fluid) == 1
    if found.sum() < _LEAST_MM3:
        return None
    # A horn that is too thin to show any fluid is still there.
    return found | (in_atlas & ~dilate(found, _MARGIN_MM, spacing=MM))
