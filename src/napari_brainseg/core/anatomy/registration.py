"""Affine registration of the template to a head or a bare brain, in any orientation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.anatomy.gauss_newton import (
    CENTRE,
    TYPICAL_SIZE,
    Target,
    agreement,
    outline_probe,
    overlap,
    refine,
    tissue_probe,
)
from napari_brainseg.core.anatomy.silhouette import shows_skull, silhouette_of
from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.histogram import constant_background, peak
from napari_brainseg.core.ndimage.smoothing import along_axes, gaussian, resample
from napari_brainseg.core.progress import announce

CONVINCING = 1.0  # a rank that a wrong pose seldom reaches
_UNMISTAKABLE_BRAIN = 0.25
BENEFIT_OF_DOUBT = 0.1
_WORKING_MM = 3.0
_LARGEST_SIDE = 128
_BRIGHTEST = 1.15  # times the brain's level, so that neither fat nor a tumour leads the fit
_FAT, _DIMMED_FAT = 1.25, 0.3  # In a whole head, what is brighter still is made dark, like bone.
_COARSE, _FINE = (4.0, 5), (2.0, 3)  # blur in mm, and stride in template voxels
_BULK_MM = 30.0
_FINALISTS, _OUT_OF_THE_RUNNING = 3, 0.4
_LEVERS = (70, 70, 70, 1)  # turn a change of pose into mm at the brain's surface
_USUAL_OUTLINE = 0.9
_BACK_TO_FRONT = np.diag([-1.0, -1.0, 1.0])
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
    rank : float
        What decides between two registrations of one image: `fit`, and the edge's fit too.
    outline : float
        The correlation between the silhouettes of the image and the template.
    textured : bool
        Whether the inside has folds and ventricles, or at least is neither even nor mere noise.
    distortion : float
        The template's greatest stretch over its least.
    turned : bool
        Whether the head does not lie as its header says.
    """

    to_template: Image
    fit: float
    rank: float
    outline: float
    textured: bool
    distortion: float
    turned: bool = False

    @property
    def is_head(self) -> bool:
        """Whether the image has a brain's pattern, or a brain's texture in a head's shape."""
        # A large tumour spoils the pattern, and a tight field of view the shape.
        if self.rank > 0.8 and self.fit > 0.4:
            return True
        return self.textured and (self.outline > 0.4 or self.fit > 0.3)


class _Targets(NamedTuple):
    coarse: Target
    fine: Target


class _Search:
    """One image, made ready for fits from many starting poses."""

    def __init__(self, image: Image, spacing: Spacing, bright_fluid: bool) -> None:
        field = np.multiply(image.shape, spacing)
        shape = np.clip(np.round(field / _WORKING_MM), 2, _LARGEST_SIDE).astype(int)
        steps = field / shape
        small = np.ascontiguousarray(resample(image, shape.tolist()))
        outline = silhouette_of(small)
        self.skull = constant_background(image) is None or shows_skull(small, outline, tuple(steps))
        # The thickest part is the cranium, however much neck is in view.
        bulk = _broad_blur(outline.solid, steps)
        core = np.clip(bulk - 0.8 * bulk.max(), 0, None)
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

        self.plain = self.lean = targets(_BRIGHTEST)
        if self.skull and not bright_fluid:
            self.lean = targets(np.clip(_BRIGHTEST - 2 * (small - _FAT), _DIMMED_FAT, _BRIGHTEST))
        self.to_mm = np.diag([*spacing, 1.0])
        self.to_mm[:3, 3] = (np.array(spacing) - field) / 2

    def roughly(self, turn: Image, skull: bool) -> tuple[float, Image]:
        announce("Registering the template")
        pose: Image = np.eye(4)
        pose[:3, :3] = turn * TYPICAL_SIZE
        pose[:3, 3] = self.middle + turn[:, 2] * (10 if skull else 0)
        # A cranium is so round that its outline cannot tell how far it nods.
        pose = refine(self.outline, outline_probe(skull=skull), pose, 6, steady_pitch=skull)
        probe = tissue_probe(*_COARSE, skull=skull)
        pose = refine(self.lean.coarse, probe, pose, 10)
        return sum(agreement(self.lean.coarse, probe, pose)), pose

    def finely(self, pose: Image, skull: bool) -> Registration:
        announce("Registering the template")
        probe = tissue_probe(*_FINE, skull=skull)
        pose = refine(self.lean.coarse, tissue_probe(*_COARSE, skull=skull), pose, 15)
        pose = refine(self.lean.fine, probe, pose, 8)
        lean = sum(agreement(self.lean.fine, probe, pose))
        # Dimming fat also dims a tumour or a bright cortex, which the last steps must see.
        pose = refine(self.plain.fine, probe, pose, 12)
        whole, within = agreement(self.plain.fine, probe, pose)
        to_template = np.linalg.solve(pose, self.to_mm)
        to_template[:3, 3] += CENTRE
        outline = max(
            overlap(self.outline, outline_probe(skull=each), pose) for each in {skull, False}
        )
        rank = (whole + within + lean - max(_USUAL_OUTLINE - outline, 0)) / 2
        distortion = float(np.linalg.cond(pose[:3, :3]))
        return Registration(to_template, within, rank, outline, self.textured, distortion)

    def best(self, turns: Sequence[Image]) -> Registration:
        found = self._best(turns, self.skull)
        if self.skull or found.fit > _UNMISTAKABLE_BRAIN:
            return found
        # A head with a faint skull may have passed for a large bare brain.
        with_skull = self._best(turns, True)
        return with_skull if with_skull.fit > found.fit + BENEFIT_OF_DOUBT else found

    def _best(self, turns: Sequence[Image], skull: bool) -> Registration:
        rough = sorted((self.roughly(turn, skull) for turn in turns), key=lambda each: -each[0])
        finalists: list[Image] = []
        for score, pose in rough[:_FINALISTS]:
            repeated = any(np.abs((pose - other)[:3] * _LEVERS).max() < 2 for other in finalists)
            if score > rough[0][0] - _OUT_OF_THE_RUNNING and not repeated:
                finalists.append(pose)
        return max((self.finely(pose, skull) for pose in finalists), key=_rank)


def _is_textured(image: Image, small: Image, inside: Mask, field: Image, level: float) -> bool:
    """Whether there is detail some millimetres wide that neighbouring voxels share."""
    # Enlarging would make noise look like detail.
    shape = np.minimum(small.shape, image.shape).tolist()
    if list(small.shape) != shape:
        small, inside = resample(image, shape), resample(inside, shape) > 0
    detail = (small - gaussian(small, _DETAIL_MM, tuple(field / shape))) * inside
    # Signs are not swayed by one strong edge, as of a ball within a ball.
    signs = np.sign(detail)
    pairs = [
        (signs * np.roll(signs, 1, axis))[inside & np.roll(inside, 1, axis)] for axis in range(3)
    ]
    shared = [each.mean() if each.size else 0 for each in pairs]
    # Slices may share far less than rows do, but only a stack of one picture shares all.
    is_brain = np.median(shared) > _LEAST_SHARED and max(shared) < _ALL_SHARED
    return bool(is_brain and np.median(np.abs(detail[inside])) > _FAINTEST_DETAIL * level)


def _broad_blur(solid: Mask, steps: Image) -> Image:
    """A blur that takes all beyond the field of view to be empty."""
    places = [np.arange(size) * step for size, step in zip(solid.shape, steps, strict=True)]
    kernels = [np.exp(-0.5 * ((mm[:, None] - mm) / _BULK_MM) ** 2) for mm in places]
    return along_axes(solid, [kernel.astype(np.float32) for kernel in kernels])


def _pitched(degrees: float) -> Image:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])


def _right_angled_turns() -> list[Image]:
    """The 24 rotations of a cube. The template is symmetric, so mirror images add nothing."""
    turns = (
        np.eye(3)[list(order)] * signs
        for order in permutations(range(3))
        for signs in product((1, -1), repeat=3)
    )
    return [turn for turn in turns if np.linalg.det(turn) > 0]


def register(image: Image, spacing: Spacing, *, oriented: bool, bright_fluid: bool) -> Registration:
    """Fit the template, searching more widely for as long as the fit is unconvincing.

    Parameters
    ----------
    image : (M, N, P) ndarray
        A head or a bare brain in any contrast, on a dark background.
    spacing : tuple of float
    oriented : bool
        Whether the axes are said to run to the right, front and top.
    bright_fluid : bool
        Whether CSF is as bright as fat, as on T2.
    """
    search, turns = _Search(image, spacing, bright_fluid), _right_angled_turns()
    nods = [_pitched(degrees) for degrees in (0, -25, 25)]
    stated = None
    if oriented:
        stated = search.best(nods)
        # A bare brain is so like an egg that it can convince when it lies back to front.
        backwards = not search.skull and search.roughly(_BACK_TO_FRONT, False)[0] > stated.rank
        if stated.rank >= CONVINCING + BENEFIT_OF_DOUBT and not backwards:
            return stated
    found = search.best(turns)
    # A large tumour spoils every pose's rank, but a head that fits its outline is not nodding.
    lies_right = stated and (stated.rank >= CONVINCING or stated.outline > _USUAL_OUTLINE)
    if found.rank < CONVINCING and search.textured and not lies_right:
        nodding = [turn @ nod for turn in turns for nod in nods[1:]]
        found = max(found, search.best(nodding), key=_rank)
    if stated and found.rank < stated.rank + BENEFIT_OF_DOUBT:
        return stated
    upright = np.abs(found.to_template[:3, :3] / spacing).argmax(axis=1).tolist() == [0, 1, 2]
    upright &= bool((np.diag(found.to_template) > 0).all())
    return replace(found, turned=oriented and not upright)


def _rank(registration: Registration) -> float:
    return registration.rank
