"""What the template says about a volume: its brain, its midline and where its tissues should be.

The template is fitted to the head's silhouette, and then to its intensities as a weighted sum of
tissues, so the contrast need not be known. Without an orientation, all 24 right-angled poses are
tried. A scan with little but one constant value outside the brain counts as stripped, so one with a
noisy background is treated as a whole head.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_brainseg.core.anatomy.plausibility import (
    DOUBTFUL_HEAD_SCORE,
    LEAST_HEAD_SCORE,
    head_score,
)
from napari_brainseg.core.anatomy.voxel_size import estimate_spacing
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.histogram import constant_background
from napari_brainseg.core.ndimage.morphology import fill_holes
from napari_brainseg.core.registration.affine import (
    GOOD_SCORE,
    SCORE_MARGIN,
    Registration,
    register_template,
)
from napari_brainseg.core.registration.silhouette import on_dark_background
from napari_brainseg.core.registration.template import template
from napari_brainseg.core.registration.transforms import is_upright, voxel_size
from napari_brainseg.core.threads import meanwhile

NO_HEAD = "The volume does not look like a head: no brain could be matched to it."
_POOR_SCORE = 0.8
_WRONG_SIZE = np.log(1.4)  # Beyond this ratio the estimated voxel size is tried too.
_SPARSE_MM = 5.0  # the step at which an image is checked for a skull
_SKULL_MM = 8.0  # Signal this far outside the brain is skull or scalp.
_GAP = 0.05  # of the head: how much more of it a contrast may lack than the most complete
_LEFTOVERS = 0.1  # of a stripped scan's voxels may lie that far out


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The template, registered to one head.

    Attributes
    ----------
    brain : (M, N, P) ndarray of bool
    stripped : bool
        Whether the skull was already gone.
    to_template : (4, 4) ndarray
        Voxel index to template mm, where x = 0 is the midline. Left and right may be swapped
        if the head's orientation is unknown.
    fit : float
        The correlation between the image and the template's tissues inside the brain: about 0.8
        for a healthy T1, and as low as 0.2 for a FLAIR with a large tumour.
    headlike : bool
        False if the match is so weak that the volume is most likely no head.
    notes, doubts : tuple of str
        As in `Segmentation`.
    """

    brain: Mask
    stripped: bool
    to_template: Image
    fit: float
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    headlike: bool = True

    @property
    def upright(self) -> bool:
        """Whether the template's axes run as the head's do, so that the header's sides hold."""
        return is_upright(self.to_template, voxel_size(self.to_template))


def mask_key(mask: Mask | None) -> bytes | None:
    """A hashable form of an (M, N[, P]) mask, for `Head.remember`."""
    return None if mask is None else np.packbits(mask).tobytes()


def anatomy_of(head: Head, mask: Mask | None = None) -> Anatomy:
    """Register the template to a volume and find its brain, once per head and (M, N, P) mask."""
    return head.remember(("anatomy", mask_key(mask)), lambda: _find(head, mask))


def _find(head: Head, mask: Mask | None) -> Anatomy:
    contrast = most_complete(head.images)
    stored, bright_fluid = head.images[contrast], contrast == "t2"
    image = on_dark_background(stored)
    registered = partial(
        head.remember, "registration", lambda: _registered(image, head, bright_fluid)
    )
    if mask is not None:
        found, doubts = registered()
        if found.score < GOOD_SCORE and (image[~mask] > image.min()).any():
            bare = _registered(np.where(mask, image, image.min()), head, bright_fluid)
            found, doubts = bare if bare[0].fit > found.fit else (found, doubts)
        return Anatomy(mask, _is_stripped(stored, found), found.to_template, found.fit, (), doubts)
    with meanwhile(partial(_own_outline, stored)) as own_outline:
        found, doubts = registered()
        brain = own_outline() if _is_stripped(stored, found) else None
    if not found.is_head:
        raise InputError(f"{NO_HEAD} Check that it is the right file, or give a brain mask.")
    score = head_score(image, head.spacing, found)
    headlike = score > LEAST_HEAD_SCORE
    if score < DOUBTFUL_HEAD_SCORE:
        doubts += ("The volume may not be a head. Check it." if headlike else NO_HEAD,)
    if brain is not None:
        notes = ("The scan is already skull-stripped, so its own outline was kept.",)
        return Anatomy(brain, True, found.to_template, found.fit, notes, doubts, headlike)
    from napari_brainseg.core.anatomy.skull_stripping import strip_skull

    brain = strip_skull(image, found.to_template, bright_fluid=bright_fluid)
    return Anatomy(brain, False, found.to_template, found.fit, (), doubts, headlike)


def _own_outline(image: Image) -> Mask | None:
    """All that a constant background surrounds, which is the brain if the skull is gone."""
    background = constant_background(image)
    return None if background is None else fill_holes(image != background)


def most_complete(images: Mapping[str, Image]) -> str:
    """The first contrast that is blank in little of what the others show."""
    if len(images) == 1:
        return next(iter(images))
    sparse = {name: image[::4, ::4, ::4].copy("K") for name, image in images.items()}
    shown = np.logical_or.reduce([each > each.mean() for each in sparse.values()])
    blank = {
        name: np.sum(shown & ((each == 0) | (each == each.min()))) for name, each in sparse.items()
    }
    allowed = min(blank.values()) + _GAP * shown.sum()
    return next(name for name, count in blank.items() if count <= allowed)


def _registered(
    image: Image, head: Head, bright_fluid: bool
) -> tuple[Registration, tuple[str, ...]]:
    """The best registration, and the reasons to check it."""
    attempt = partial(register_template, image, oriented=head.oriented, bright_fluid=bright_fluid)
    found, doubts = attempt(head.spacing), []
    if found.score < GOOD_SCORE:
        spacing = estimate_spacing(image)
        if np.abs(np.log(np.divide(spacing, head.spacing))).max() > _WRONG_SIZE:
            resized = attempt(spacing)
            if resized.score > found.score + SCORE_MARGIN:
                found = resized
                doubts.append("The voxel size does not suit an adult head. Check it.")
    if found.turned:
        doubts.append(
            "The header's orientation does not fit the head, so it was found from the image. "
            "Left and right may be swapped."
        )
    if found.score < _POOR_SCORE:
        doubts.append("The brain template fits this scan poorly. Check the brain's outline.")
    return found, tuple(doubts)


def _is_stripped(image: Image, found: Registration) -> bool:
    """Whether next to nothing but a constant lies well outside the registered brain."""
    background = constant_background(image)
    if background is None:
        return False
    strides = np.maximum(np.round(_SPARSE_MM / np.array(voxel_size(found.to_template))), 1)
    content = image[tuple(slice(None, None, int(each)) for each in strides)] != background
    depth = template().warped("depth", found.to_template @ np.diag([*strides, 1]), content.shape)
    return bool(np.sum(depth[content] < -_SKULL_MM) < _LEFTOVERS * content.sum())
