"""What a stroke does to lesions as wholes."""

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Box, Labels, Mask, Spacing
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.ndimage.morphology import bounding_box, touching
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.papers.regions.objects import ball_radius
from napari_brainseg.core.refine.strokes import REMOVE, length_of

_CRUMB = 0.05  # of a change, or of a lesion
_HEART, _BODY = 0.88, 0.7  # of the smoothed lesion's peak
_LARGE_MM, _BULK = 8.0, 0.5


def _marked(points: Labels, box: Box, shape: tuple[int, ...]) -> tuple[Labels, ...]:
    """The index in a box of those (n, ndim) voxels that lie in it."""
    own = points - [side.start for side in box]
    return tuple(own[((own >= 0) & (own < shape)).all(axis=1)].T)


def joined_to(mask: Mask, box: Box, points: Labels) -> Mask:
    """The (n, ndim) voxels, and the pieces of a box's `mask` that they touch."""
    marked, mask = _marked(points, box, mask.shape), mask.copy()
    mask[marked] = True
    pieces, count = pieces_of(mask)
    return np.isin(np.arange(count + 1), pieces[marked]).take(pieces)


def with_crumbs(changed: Mask, before: Mask) -> Mask:
    """What is `changed` of a mask, with the specks that it would cut off and leave."""
    rest, _ = ndi.label(before & ~changed)
    crumb = np.bincount(rest.ravel()) < _CRUMB * np.count_nonzero(changed)
    for axis in range(rest.ndim):
        crumb[rest.take([0, -1], axis)] = False
    crumb[0] = False
    return touching(changed | crumb.take(rest), changed) if crumb.any() else changed


def missing_lesions(automatic: Labels, labels: Labels, points: Labels) -> tuple[Box, Mask]:
    """The `automatic` lesions under a stroke, of which the labels hold next to nothing."""
    if not automatic[*points.T].any():
        return (slice(0, 0),) * labels.ndim, np.zeros((0,) * labels.ndim, bool)
    box = bounding_box(automatic, 0, (1.0,) * labels.ndim)
    found, labelled = automatic[box] != 0, labels[box] != 0
    pieces, count = pieces_of(found)
    sizes, held = (np.bincount(pieces[each], minlength=count + 1) for each in (found, labelled))
    marked = np.isin(np.arange(count + 1), pieces[_marked(points, box, pieces.shape)])
    return box, (marked & (held < _CRUMB * sizes)).take(pieces) & ~labelled


def struck_out(
    labels: Labels, points: Labels, spacing: Spacing, held: Mask | None, strokes: Labels
) -> tuple[Box, Mask]:
    """The lesions that a stroke crosses out, by passing through their middle.

    A large lesion that is most of the labels needs a stroke as long as its radius, since a dab
    there means a hole. One with two middles, or with hand work in it, is never crossed out.
    """
    box = bounding_box(labels, 0, spacing)
    pieces, _ = pieces_of(labels[box] != 0)
    gone, total = np.zeros(pieces.shape, bool), np.count_nonzero(pieces)
    own = points - [side.start for side in box]
    numbers = pieces[*own.T]
    for number in np.unique(numbers):
        lesion, marks = pieces == number, own[numbers == number]
        size = int(np.count_nonzero(lesion))
        radius = ball_radius(size, spacing)
        if radius > _LARGE_MM and size > _BULK * total and length_of(marks, spacing) < radius:
            continue
        if held is not None and (lesion & held[box] & (strokes[box] != REMOVE)).any():
            continue
        around = bounding_box(lesion, 0, spacing)
        bulk = gaussian(lesion[around], radius / 2, spacing, "constant")
        peak = bulk[lesion[around]].max()
        if bulk[_marked(marks, around, bulk.shape)].max() >= _HEART * peak:
            gone |= lesion & (ndi.label(bulk > _BODY * peak)[1] == 1)
    return box, gone
