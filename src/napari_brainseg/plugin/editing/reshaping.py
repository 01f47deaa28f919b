"""Growing, shrinking and smoothing some of the labels by millimetres.

Each function takes (M, N[, P]) `labels`, a mask of the `chosen` voxels, a length and the voxels'
`spacing` in one unit, and gives new labels. Lengths are between voxels' centres.
"""

from collections.abc import Callable, Collection
from typing import TypeAlias

import numpy as np
import scipy

from napari_brainseg.core.arrays import Labels, Mask, Spacing
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.ndimage.morphology import bounding_box

# The last argument is the values, beside the background, that the chosen voxels may trade with.
Reshaping: TypeAlias = Callable[[Labels, Mask, float, Spacing, Collection[int]], Labels]

_ROUNDING = 1.001  # A header's 1 mm is often 1.00001.


def grow(
    labels: Labels, chosen: Mask, length: float, spacing: Spacing, others: Collection[int]
) -> Labels:
    """Each voxel within `length` of the chosen ones takes the label of the nearest."""
    box = _around(chosen, length, spacing)
    distance, nearest = _nearest(labels[box], chosen[box], spacing)
    gained = (distance <= length * _ROUNDING) & np.isin(labels[box], [0, *others])
    grown = labels.copy()
    grown[box][gained] = nearest[gained]
    return grown


def shrink(
    labels: Labels, chosen: Mask, length: float, spacing: Spacing, others: Collection[int]
) -> Labels:
    """The chosen voxels within `length` of any other go to what lies nearest to them."""
    box, shrunk = _around(chosen, 0, spacing), labels.copy()
    if not chosen[box].all():  # The image's edge is no border.
        distance, nearest = _nearest(labels[box], ~chosen[box], spacing)
        lost = chosen[box] & (distance <= length * _ROUNDING)
        shrunk[box][lost] = np.where(np.isin(nearest[lost], list(others)), nearest[lost], 0)
    return shrunk


def smooth(
    labels: Labels, chosen: Mask, length: float, spacing: Spacing, others: Collection[int]
) -> Labels:
    """Even out bumps and dents of about `length`. Each connected piece keeps its volume."""
    outer, smoothed = _around(chosen, length, spacing), labels.copy()
    pieces, _ = pieces_of(chosen[outer])
    reach = np.ceil(length / np.array(spacing)).astype(int) + 1
    for number, sides in enumerate(scipy.ndimage.find_objects(pieces), 1):
        box = tuple(
            slice(max(x.start - by, 0), x.stop + by) for x, by in zip(sides, reach, strict=True)
        )
        own, view = pieces[box] == number, smoothed[outer][box]
        if own.all():
            continue
        # Blurring alone would shrink a piece, so it keeps as many of the densest voxels as it had.
        density = scipy.ndimage.gaussian_filter(own.astype(np.float32), length / np.array(spacing))
        density[~own & ~np.isin(view, [0, *others])] = -1
        kept = np.zeros_like(own)
        kept.flat[np.argpartition(-density.ravel(), own.sum() - 1)[: own.sum()]] = True
        inner, beside = (_nearest(view, each, spacing)[1] for each in (own, ~own))
        view[kept] = inner[kept]
        view[own & ~kept] = np.where(np.isin(beside, list(others)), beside, 0)[own & ~kept]
    return smoothed


def _around(mask: Mask, length: float, spacing: Spacing) -> tuple[slice, ...]:
    return bounding_box(mask, length + max(spacing), spacing)


def _nearest(labels: Labels, among: Mask, spacing: Spacing) -> tuple[np.ndarray, Labels]:
    """For each voxel, the distance to the nearest one of a mask, and that one's label."""
    distance, at = scipy.ndimage.distance_transform_edt(~among, spacing, return_indices=True)
    return distance, labels[*at]
