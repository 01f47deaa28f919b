"""Whether two registered visits show one brain, judged by its folds and not by any header."""

import numpy as np

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.longitudinal.common_space import CommonSpace
from napari_brainseg.core.ndimage.morphology import erode

_STEP_MM = 2.0
# Set on real scans. With a shared contrast, 6 pairs of one patient had 0.29 to 0.45, and 106 pairs
# of two patients 0.04 to 0.16. With none, 3 of 47 and 19 of 20 such pairs were refused. Generated
# heads share the template's folds, and may pass for one patient.
_WITH_SHARED_CONTRAST, _WITH_NONE = 0.21, 0.14
_RIM_MM = 4.0
_FEWEST_VOXELS = 2000


def least_similarity(space: CommonSpace) -> float:
    """The `similarity` that two visits of one patient reach."""
    return _WITH_SHARED_CONTRAST if space.contrasts else _WITH_NONE


def similarity(space: CommonSpace) -> float:
    """How far the edges in two brains run the same way: 0 by chance, and 1 if all do.

    It is the mean squared cosine between the images' gradients, so any two contrasts will do.
    """
    space = space.coarser(_STEP_MM)
    inside = erode(space.brain, _RIM_MM, space.spacing)
    if np.count_nonzero(inside) < _FEWEST_VOXELS:
        return 0.0
    first, second = (_directions(images[0], inside) for images in space.images)
    agreement = np.mean(np.square((first * second).sum(axis=0)))
    # Thick slices turn all gradients into their plane, which makes unrelated ones agree more.
    chance = np.sum((first @ first.T) * (second @ second.T)) / first.shape[1] ** 2
    return float((agreement - chance) / max(1 - chance, 1e-6))


def _directions(image: Image, inside: Mask) -> Image:
    gradient = np.array(np.gradient(image))[:, inside].astype(float)
    return gradient / np.maximum(np.linalg.norm(gradient, axis=0), 1e-30)
