"""Two visits compared: where each point of one lies in the other, and what has changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.longitudinal.common_space import WATER_BRIGHT, CommonSpace, resized
from napari_brainseg.core.longitudinal.intensities import matched, significance
from napari_brainseg.core.longitudinal.spots import nodules_in, only_in_one, plaques_in
from napari_brainseg.core.ndimage.morphology import bounding_box, dilate, touching
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.registration.optical_flow import flow_between, warp_halfway
from napari_brainseg.core.registration.sampling import (
    sample_linear,
    sample_nearest,
)
from napari_brainseg.core.registration.transforms import (
    Matrix,
    transform_points,
)
from napari_brainseg.core.threads import in_parallel

# The voxels' width in mm in which each kind of lesion is compared.
MASS_MM, PLAQUE_MM = 2.0, 1.2

_SURE, _POSSIBLE = 5.0, 3.0  # hysteresis thresholds of change, in standard deviations
_LEAST_NEIGHBOURS = 0.3  # the local share of voxels that must be sure too
_COARSE_MM = 4.0
# Each flow's window in voxels, and its number of steps. The last is found in finer voxels.
_DISTORTION, _MASS_EFFECT, _GROWTH = (7.0, 4), (4.5, 6), (3.0, 3)
_RIM_MM, _AROUND_MM = 4.0, 8.0  # Flows are fitted this far beyond the brain, and the lesions.


@dataclass(frozen=True, eq=False)
class Pair:
    """All arrays are on the grid halfway between two visits. A `side` is 0 or 1, for either.

    Attributes
    ----------
    to_visits : (2, 4, 4) ndarray
        From this grid's indices to each visit's.
    flow : (3, M, N, P) ndarray
        As in `registration.optical_flow`.
    changed : (M, N, P) ndarray of bool
        Where the visits differ even after the flow, or cannot be compared.
    spots : (2, M, N, P) ndarray of bool
        The lesion tissue that the difference shows in each visit.
    enhancing : bool
        Whether the spots took up contrast agent.
    distinct : (2, M, N, P) ndarray, optional
        Within each visit's outline: 1 where the other visit shows nothing like it, 0 where it
        does, and NaN beyond its view. None unless masses were compared.
    resected : bool
        Whether a tumour was resected between the visits.
    """

    to_visits: Matrix
    flow: Image
    changed: Mask
    spots: Mask
    enhancing: bool = False
    distinct: Image | None = None
    resected: bool = False

    def halfway(self, side: int, points: Image) -> tuple[Image, Image]:
        """Where a visit's points lie on this grid, and half their flow towards the other visit."""
        here = middle = transform_points(np.linalg.inv(self.to_visits[side]), points)
        share = np.float32(0.5 - side)
        for _ in range(2):
            middle = here + share * sample_nearest(self.flow, middle)
        half = share * sample_linear(self.flow, middle)
        return here + half, half

    def across(self, side: int, points: Image) -> tuple[Image, Mask]:
        """Where a visit's points lie in the other, and which of them look the same there."""
        middle, half = self.halfway(side, points)
        return transform_points(self.to_visits[1 - side], middle + half), ~sample_nearest(
            self.changed, middle
        )

    def in_visit(self, side: int, middle: Image) -> Image:
        """Where points of this grid lie in a visit."""
        half = np.float32(side - 0.5) * sample_linear(self.flow, middle)
        return transform_points(self.to_visits[side], middle + half)

    def rigid(self) -> "Pair":
        """The pair without its flow."""
        return replace(self, flow=np.zeros_like(self.flow))


def compare_visits(
    space: CommonSpace, outlines: Sequence[Mask], *, masses: bool, search: bool
) -> Pair:
    """Match two visits' tissue and intensities, and find what is left over.

    Parameters
    ----------
    space : CommonSpace
    outlines : two ndarrays of bool
        Each visit's lesions, on its own grid.
    masses : bool
        Whether the lesions push tissue aside. If not, the flow only undoes a scanner's distortion.
    search : bool
        Whether lesions are known to be bright, so that the difference can show new ones.
    """
    lesions, spacing = space.placed(outlines), space.spacing
    stable, either = space.brain & (lesions[0] == lesions[1]), lesions[0] | lesions[1]
    spots, coarse = np.zeros_like(lesions), space.coarser(_COARSE_MM)
    coarse_stable = resized(stable, coarse.seen.shape) > 0.5
    if not (space.contrasts and coarse_stable.any() and stable.any()):
        no_flow = np.zeros((3, *stable.shape), np.float32)
        return Pair(space.to_visits, no_flow, np.ones_like(stable), spots)

    small = _matched(coarse.images, coarse_stable, coarse)
    flow = flow_between(small, _inside(coarse), *(_MASS_EFFECT if masses else _DISTORTION))
    zooms = np.divide(stable.shape, coarse.seen.shape).astype(np.float32)
    flow = resized(flow, stable.shape) * zooms[:, None, None, None]
    # Intensities are matched again once the tissue is, or growth would pass for a change of scale.
    images = _matched(warp_halfway(space.images, flow), stable, space)
    distinct = None
    if masses and either.any():
        box: Any = (..., *bounding_box(either, _AROUND_MM, spacing))
        rest = flow_between(images[box], _inside(space)[box], *_GROWTH)
        images[box] = warp_halfway(images[box], rest)
        flow[box] += rest
        distinct = np.ones(lesions.shape, np.float32)
        distinct[box] = only_in_one(images[box])
        distinct[:, ~space.seen] = np.nan

    bright_on = ("t1ce", *WATER_BRIGHT) if masses else WATER_BRIGHT
    shown = next((name for name in bright_on if search and name in space.contrasts), None)
    if shown:
        both = images[:, space.contrasts.index(shown)]
        find = nodules_in if masses else plaques_in
        spots = find(both, lesions, space.brain, spacing, space.thickness)
    changed = spots[0] | spots[1]
    if masses or not shown:
        scores = [significance(each, stable, spacing) for each in images.swapaxes(0, 1)]
        largest = np.abs(scores).max(axis=0)
        # A voxel or two differ wherever a grid has sampled a thin rim or a vessel in another way.
        sure = gaussian(largest > _SURE, space.step, spacing) > _LEAST_NEIGHBOURS
        changed |= touching(largest > _POSSIBLE, sure)
    changed = dilate(changed, space.step, spacing) | ~space.seen
    return Pair(space.to_visits, flow, changed, spots, shown == "t1ce", distinct)


def _inside(space: CommonSpace) -> Mask:
    return dilate(space.brain, _RIM_MM, space.spacing) & space.seen


def _matched(images: Image, stable: Mask, space: CommonSpace) -> Image:
    match = partial(matched, stable=stable, spacing=space.spacing)
    return np.stack(in_parallel(match, images.swapaxes(0, 1)), axis=1)
