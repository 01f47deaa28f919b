"""The cranial cavity: the brain and the fluid around it, out to the skull's inner table.

The brain's surface moves out to where the image turns darker than CSF. Where CSF is as dark as
bone, the cavity follows the brain: on generated T1s with 2 and 5 mm of fluid, it is 2% and 4% too
small.
"""

from typing import NamedTuple

import numpy as np

from napari_brainseg.core.anatomy.skull_surface import depth_below, template_surface
from napari_brainseg.core.anatomy.volume import Anatomy
from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.morphology import (
    closing,
    dilate,
    fill_holes,
    opening,
    touching,
)
from napari_brainseg.core.ndimage.smoothing import gaussian, resample
from napari_brainseg.core.progress import announce
from napari_brainseg.core.registration.pyramid import coarse_shape
from napari_brainseg.core.registration.sampling import sample_world
from napari_brainseg.core.registration.transforms import rescaling, voxel_size

# Lengths are in the template's mm, and intensities are shares of grey matter's.
_WORKING_MM = 2.0
_SULCUS_MM, _CISTERN_MM = 8.0, 25.0  # radii of the balls that bridge them
_NECK_MM = 4.0  # Fluid beyond a narrower opening is in the ear or along a nerve.
# On T1, marrow can be as bright as fluid, so the surface moves far only to dark bone.
_TO_VALLEY_MM, _TO_BONE_MM = 3.0, 7.0
_SEARCH = np.arange(-18, 15, dtype=np.float32)  # from the template's surface
_LAYER = np.arange(-2, _TO_BONE_MM + 0.1, 0.5, dtype=np.float32)  # from the mask's edge
_SCALP = np.arange(4, 25, 2, dtype=np.float32)  # from the mask's edge
_LEAST_SCALP = 0.5
_BONE = 0.75  # of the darker of fluid and grey matter
_RISE = 0.05  # A profile that rises this much has passed a valley.


class Cavity(NamedTuple):
    """All the `space` within the skull, and the `fluid` in it that lies outside the brain mask."""

    space: Mask
    fluid: Mask


def cranial_cavity(image: Image, fluid: float, anatomy: Anatomy) -> Cavity | None:
    """The brain mask, grown to the inner table. None if there is no skull to stop at.

    Parameters
    ----------
    image : (M, N, P) ndarray
        A head without its bias field, with no signal at 0 and grey matter at 1.
    fluid : float
        The intensity of CSF.
    anatomy : Anatomy
    """
    announce("Finding the skull's inner table")
    surface, to_template = template_surface(), anatomy.to_template
    shape = coarse_shape(image.shape, voxel_size(to_template), _WORKING_MM)
    from_coarse = to_template @ rescaling(image.shape, shape)
    steps, bone = voxel_size(from_coarse), _BONE * min(fluid, 1)

    brain = resample(anatomy.brain, shape)
    envelope = np.maximum(brain, closing(brain > 0.5, _SULCUS_MM, steps))
    inside = np.minimum.accumulate(
        sample_world(envelope, from_coarse, surface.rays(_SEARCH)), axis=1
    )
    starts = (_SEARCH[0] - 0.5 + inside.sum(axis=1))[:, None]
    if (
        np.median(sample_world(image, to_template, surface.rays(starts + _SCALP)).max(axis=1))
        < _LEAST_SCALP
    ):
        return None

    profiles = np.minimum(sample_world(image, to_template, surface.rays(starts + _LAYER)), 1)
    gaps = _distances_to_bone(surface.averaging @ profiles, bone)
    gaps = np.minimum(gaps, surface.averaging @ gaps + 1)
    depth = depth_below(starts[:, 0] + gaps, from_coarse, shape)
    share = np.maximum(envelope, np.clip(0.5 + depth / (2 * _WORKING_MM), 0, 1))

    coarse, halfway = resample(image, shape), (fluid + 1) / 2
    is_fluid = coarse > halfway if fluid > 1 else (coarse > bone) & (coarse < halfway)
    cisterns = _cisterns(is_fluid, brain > 0.5, share > 0.5, steps)
    share = np.maximum(share, gaussian(cisterns | (share > 0.5), _WORKING_MM, steps))

    space = anatomy.brain | ((resample(share, image.shape) > 0.5) & (image > bone))
    space = fill_holes(anatomy.brain | (gaussian(space, 1.0, voxel_size(to_template)) > 0.5))
    # Dura and venous sinuses are brighter than dark fluid. Bright fluid is dimmed by bone instead.
    return Cavity(space, space & ~anatomy.brain & (fluid > 1 or image < halfway))


def _distances_to_bone(profiles: Image, bone: float) -> Image:
    """Where each profile gets as dark as bone or, failing that, the floor of its first valley."""
    rising = profiles - np.minimum.accumulate(profiles, axis=1) > _RISE
    valley = np.where(np.logical_or.accumulate(rising, axis=1), np.inf, profiles)
    first = np.maximum(valley, bone).argmin(axis=1)
    furthest = np.where(valley.min(axis=1) < bone, _TO_BONE_MM, _TO_VALLEY_MM)
    return np.clip(_LAYER[first] - 0.25, 0, furthest)


def _cisterns(is_fluid: Mask, brain: Mask, cavity: Mask, steps: Spacing) -> Mask:
    """Broad pools of fluid in the brain's hollows, as around the brainstem."""
    pools = is_fluid & dilate(closing(brain, _CISTERN_MM, steps), _TO_VALLEY_MM, steps)
    pools &= touching(opening(pools | cavity, _NECK_MM, steps), brain)
    return opening(pools, _WORKING_MM, steps)
