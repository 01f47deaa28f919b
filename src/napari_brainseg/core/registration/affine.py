"""Affine registration of the template to a head or a bare brain, in any orientation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import scipy
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.histogram import constant_background, peak
from napari_brainseg.core.ndimage.smoothing import along_axes, gaussian, resample
from napari_brainseg.core.progress import announce
from napari_brainseg.core.registration.gauss_newton import (
    CENTRE,
    TYPICAL_SIZE,
    Target,
    fit_pose,
    outline_correlation,
    outline_points,
    tissue_correlation,
    tissue_points,
)
from napari_brainseg.core.registration.silhouette import shows_skull, silhouette_of
from napari_brainseg.core.registration.transforms import is_upright

GOOD_SCORE = 1.0  # A wrong pose seldom reaches it.
SCORE_MARGIN = 0.1  # A smaller gain does not overrule the header or the first guess.
_SURE_BRAIN_FIT = 0.25  # Above it, a bare brain is not also tried as a whole head.
_HEAD_SCORE, _HEAD_FIT, _TEXTURED_OUTLINE, _TEXTURED_FIT = 0.8, 0.4, 0.4, 0.3  # for `is_head`
_WORKING_MM, _LARGEST_SIDE = 3.0, 128
_BRIGHTEST = 1.15  # times the brain's level, so that neither fat nor a tumour dominates the fit
_FAT, _DIMMED_FAT = 1.25, 0.3  # In a whole head, what is brighter still is made dark, like bone.
_COARSE, _FINE = (4.0, 5), (2.0, 3)  # blur in mm, and stride in template voxels
_BULK_MM, _BULK_LEVEL = 30.0, 0.8  # The cranium is where this blur is near its maximum.
# The best coarse poses are refined, unless they score this much less or are this near another.
_CANDIDATES, _SCORE_RANGE, _SAME_POSE_MM = 3, 0.4, 2
_POSE_TO_MM = (70, 70, 70, 1)  # turns a change of pose into mm at the brain's surface
_USUAL_OUTLINE = 0.9
_PITCHES = ([0], [-25], [25])  # degrees
_BACK_TO_FRONT = np.diag([-1.0, -1.0, 1.0])
# A brain's detail: its scale, its least strength, and the correlation of its sign with a neighbour.
_DETAIL_MM, _FAINTEST_DETAIL, _LEAST_SHARED, _ALL_SHARED = 5.0, 0.008, 0.15, 0.97


@dataclass(frozen=True, eq=False)
class Registration:
    """Where the template lies in an image.

    Attributes
    ----------
    to_template : (4, 4) ndarray
        Voxel index to template mm.
    fit : float
        The correlation between the image and the template's tissues inside the brain.
    score : float
        What decides between two registrations of one image: `fit`, with that at the edge.
    outline : float
        The correlation between the silhouettes of the image and the template.
    textured : bool
        Whether the inside has folds and ventricles, or at least is neither uniform nor mere noise.
    distortion : float
        The template's greatest stretch over its least.
    turned : bool
        Whether the head does not lie as its header says.
    """

    to_template: Image
    fit: float
    score: float
    outline: float
    textured: bool
    distortion: float
    turned: bool = False

    @property
    def is_head(self) -> bool:
        """Whether the image has a brain's pattern, or a brain's texture in a head's shape."""
        # A large tumour spoils the pattern, and a tight field of view the shape.
        if self.score > _HEAD_SCORE and self.fit > _HEAD_FIT:
            return True
        return self.textured and (self.outline > _TEXTURED_OUTLINE or self.fit > _TEXTURED_FIT)


class _Targets(NamedTuple):
    coarse: Target
    fine: Target


class _PoseSearch:
    """One image, made ready for fits from many starting poses."""

    def __init__(self, image: Image, spacing: Spacing, bright_fluid: bool) -> None:
        field = np.multiply(image.shape, spacing)
        shape = np.clip(np.round(field / _WORKING_MM), 2, _LARGEST_SIDE).astype(int)
        steps = field / shape
        small = np.ascontiguousarray(resample(image, shape.tolist()))
        outline = silhouette_of(small)
        masked = constant_background(image) is not None
        self.skull = not masked or shows_skull(small, outline, tuple(steps))
        self.rim_may_be_fluid = self.skull and masked and bright_fluid
        # The thickest part is the cranium, however much neck is in view.
        bulk = _broad_blur(outline.solid, steps)
        core = np.clip(bulk - _BULK_LEVEL * bulk.max(), 0, None)
        self.middle = (np.array(ndi.center_of_mass(core)) - (shape - 1) / 2) * steps
        level = max(peak(small[core > 0])[0], (outline.air + outline.tissue) / 2)
        self.textured = _is_textured(image, small, core > 0, field, level - outline.air)
        if self.skull:
            # Bone and fat are thin, and would blur into something like brain.
            small = resample(image, np.minimum(2 * shape, image.shape).tolist())
        small = (small - outline.air) / (level - outline.air)
        to_index = np.column_stack([np.diag(1 / steps), (shape - 1) / 2])
        self.outline = Target(gaussian(outline.solid, 5.0, tuple(steps)), to_index)

        def targets(ceiling: Image | float) -> _Targets:
            capped = resample(np.clip(small, 0, ceiling), shape.tolist())
            return _Targets(
                *(Target(gaussian(capped, mm, tuple(steps)), to_index) for mm in (3.5, 1.5))
            )

        self.with_fat = self.without_fat = targets(_BRIGHTEST)
        if self.skull and not bright_fluid:
            self.without_fat = targets(
                np.clip(_BRIGHTEST - 2 * (small - _FAT), _DIMMED_FAT, _BRIGHTEST)
            )
        self.to_mm = np.diag([*spacing, 1.0])
        self.to_mm[:3, 3] = (np.array(spacing) - field) / 2

    def coarse_fit(self, turn: Image, skull: bool) -> tuple[float, Image]:
        announce("Registering the template")
        pose: Image = np.eye(4)
        pose[:3, :3] = turn * TYPICAL_SIZE
        pose[:3, 3] = self.middle + turn[:, 2] * (10 if skull else 0)
        # A cranium is so round that its outline does not determine its pitch.
        pose = fit_pose(self.outline, outline_points(skull=skull), pose, 6, fix_pitch=skull)
        model = tissue_points(*_COARSE, skull=skull)
        pose = fit_pose(self.without_fat.coarse, model, pose, 10)
        return sum(tissue_correlation(self.without_fat.coarse, model, pose)), pose

    def fine_fit(self, pose: Image, skull: bool) -> Registration:
        announce("Registering the template")
        model = tissue_points(*_FINE, skull=skull)
        pose = fit_pose(self.without_fat.coarse, tissue_points(*_COARSE, skull=skull), pose, 15)
        pose = fit_pose(self.without_fat.fine, model, pose, 8)
        without_fat = sum(tissue_correlation(self.without_fat.fine, model, pose))
        # Dimming fat also dims a tumour or a bright cortex, which the last steps must see.
        pose = fit_pose(self.with_fat.fine, model, pose, 12)
        whole, within = tissue_correlation(self.with_fat.fine, model, pose)
        to_template = np.linalg.solve(pose, self.to_mm)
        to_template[:3, 3] += CENTRE
        outline = max(
            outline_correlation(self.outline, outline_points(skull=each), pose)
            for each in {skull, False}
        )
        score = (whole + within + without_fat - max(_USUAL_OUTLINE - outline, 0)) / 2
        distortion = float(np.linalg.cond(pose[:3, :3]))
        return Registration(to_template, within, score, outline, self.textured, distortion)

    def best(self, turns: Sequence[Image]) -> Registration:
        found = self._best(turns, self.skull)
        if self.rim_may_be_fluid:
            # On T2, the fluid around a bare brain may have passed for its scalp.
            bare = self._best(turns, False)
            return bare if bare.score > found.score + SCORE_MARGIN else found
        if self.skull or found.fit > _SURE_BRAIN_FIT:
            return found
        # A head with a faint skull may have passed for a large bare brain.
        with_skull = self._best(turns, True)
        return with_skull if with_skull.fit > found.fit + SCORE_MARGIN else found

    def _best(self, turns: Sequence[Image], skull: bool) -> Registration:
        rough = sorted((self.coarse_fit(turn, skull) for turn in turns), key=lambda each: -each[0])
        candidates: list[Image] = []
        for score, pose in rough[:_CANDIDATES]:
            gaps = (np.abs((pose - other)[:3] * _POSE_TO_MM).max() for other in candidates)
            if score > rough[0][0] - _SCORE_RANGE and all(gap >= _SAME_POSE_MM for gap in gaps):
                candidates.append(pose)
        return max((self.fine_fit(pose, skull) for pose in candidates), key=attrgetter("score"))


def _is_textured(image: Image, small: Image, inside: Mask, field: Image, level: float) -> bool:
    """Whether there is detail some millimetres wide, correlated between neighbouring voxels."""
    # Enlarging would make noise look like detail.
    shape = np.minimum(small.shape, image.shape).tolist()
    if list(small.shape) != shape:
        small, inside = resample(image, shape), resample(inside, shape) > 0
    detail = (small - gaussian(small, _DETAIL_MM, tuple(field / shape))) * inside
    # Signs are robust to one strong edge, as of a ball within a ball.
    signs = np.sign(detail)
    pairs = [
        (signs * np.roll(signs, 1, axis))[inside & np.roll(inside, 1, axis)] for axis in range(3)
    ]
    shared = [each.mean() if each.size else 0 for each in pairs]
    # Slices may correlate far less than rows do, but only copies of one slice do so fully.
    is_brain = np.median(shared) > _LEAST_SHARED and max(shared) < _ALL_SHARED
    return bool(is_brain and np.median(np.abs(detail[inside])) > _FAINTEST_DETAIL * level)


def _broad_blur(solid: Mask, steps: Image) -> Image:
    """A blur that takes all beyond the field of view to be empty."""
    places = [np.arange(size) * step for size, step in zip(solid.shape, steps, strict=True)]
    kernels = [np.exp(-0.5 * ((mm[:, None] - mm) / _BULK_MM) ** 2) for mm in places]
    return along_axes(solid, [kernel.astype(np.float32) for kernel in kernels])


def register_template(
    image: Image, spacing: Spacing, *, oriented: bool, bright_fluid: bool
) -> Registration:
    """Fit the template, searching more widely for as long as the score is poor.

    Parameters
    ----------
    image : (M, N, P) ndarray
        A head or a bare brain in any contrast, on a dark background.
    spacing : tuple of float
        Voxel size in mm.
    oriented : bool
        Whether the axes are said to run to the right, front and top.
    bright_fluid : bool
        Whether CSF is as bright as fat, as on T2.
    """
    rotation, search = scipy.spatial.transform.Rotation, _PoseSearch(image, spacing, bright_fluid)
    # The 24 rotations of a cube. The template is symmetric, so mirror images add nothing.
    turns = list(rotation.create_group("O").as_matrix().round())
    pitches = list(rotation.from_euler("x", _PITCHES, degrees=True).as_matrix())
    stated = None
    if oriented:
        stated = search.best(pitches)
        # A bare brain is so nearly an ellipsoid that it can score well back to front.
        backwards = not search.skull and search.coarse_fit(_BACK_TO_FRONT, False)[0] > stated.score
        if stated.score >= GOOD_SCORE + SCORE_MARGIN and not backwards:
            return stated
    found = search.best(turns)
    # A large tumour spoils every pose's score, but a head that fits its outline is not pitched.
    header_fits = stated and (stated.score >= GOOD_SCORE or stated.outline > _USUAL_OUTLINE)
    if found.score < GOOD_SCORE and search.textured and not header_fits:
        pitched = [turn @ pitch for turn in turns for pitch in pitches[1:]]
        found = max(found, search.best(pitched), key=attrgetter("score"))
    if stated and found.score < stated.score + SCORE_MARGIN:
        return stated
    return replace(found, turned=oriented and not is_upright(found.to_template, spacing))
