"""What has stayed, come and gone, on the later of two visits' grids."""

import numpy as np

from napari_brainseg.core.arrays import Labels, Mask, Spacing
from napari_brainseg.core.longitudinal.pair import Pair
from napari_brainseg.core.longitudinal.spots import PLAQUE_WIDTH_MM
from napari_brainseg.core.longitudinal.tracks import touched
from napari_brainseg.core.ndimage.morphology import dilate
from napari_brainseg.core.registration.sampling import (
    in_bounds,
    nearest_index,
    sample_nearest,
    voxels_in,
)

_BOTH, _GAINED, _LOST = 1, 2, 3
_REACH_MM = 4.0  # around the earlier outline's place, where voxels are compared
_LEAST_MOVE = 0.4  # of the pair's voxel; tissue that moved less is unchanged


def change_map(
    before: Mask, after: Mask, spacing: Spacing, pair: Pair, *, masses: bool, literal: bool
) -> Labels:
    """In the shape of `after`, with `spacing` in mm: 1 in both, 2 only after, 3 only before.

    Two grids sample an edge differently. So unless the outlines are taken as `literal`, they
    differ only where the images do, or where the tissue around a mass has moved.
    """
    # A mass's flow is its growth, which is to be shown. Any other flow is a scanner's distortion.
    placing = pair.rigid() if masses else pair
    near = np.zeros(after.shape, bool)
    near[nearest_index(placing.across(0, voxels_in(before))[0], near.shape)] = True
    near = dilate(near, max(_REACH_MM, *spacing), spacing) | after
    points, now = voxels_in(near), after[near]
    places, same = placing.across(1, points)
    seen, (middle, half) = in_bounds(places, before.shape), pair.halfway(1, points)
    then = sample_nearest(before, places)
    if masses:
        same &= 2 * np.linalg.norm(half, axis=0) < _LEAST_MOVE
    elif not literal:  # A plaque grows brighter as well as wider.
        then &= ~sample_nearest(pair.spots[1], middle)
    then = np.where(seen & (literal | ~same), then, now)
    labels = np.zeros(after.shape, np.uint8)
    labels[near] = np.select([then & now, now, then], [_BOTH, _GAINED, _LOST])
    return labels


def extended_plaques(before: Mask, lesions: Labels, spacing: Spacing, pair: Pair) -> frozenset[int]:
    """The later visit's `lesions` where the difference shows a plaque beyond the old outline.

    A confluent lesion can gain a whole plaque and little volume, as its other parts shrink.
    `lesions` are (M, N, P) ids on a grid whose `spacing` is in mm.
    """
    points = voxels_in(lesions > 0)
    brighter = sample_nearest(pair.spots[1], pair.halfway(1, points)[0])
    gained = brighter & ~touched(before, pair.across(1, points)[0])
    volumes = np.bincount(lesions[lesions > 0], gained) * np.prod(spacing)
    return frozenset(np.flatnonzero(volumes >= np.pi / 6 * PLAQUE_WIDTH_MM**3).tolist())
