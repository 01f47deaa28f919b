"""What painted values mean, how they group into strokes, and their effect on whole lesions."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Box, Labels, Mask, Spacing
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.lesions import ball_radius
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.ndimage.morphology import bounding_box, dilate, fill_holes, touching
from napari_brainseg.core.ndimage.smoothing import gaussian

ADD, REMOVE = 1, 2
NAMED = 10  # A stroke of NAMED + k stands for the label k.
_JOINED_MM = 3.0  # Marks within twice this are one stroke. Set by hand.
# These values were set by hand.
_FRAGMENT_SHARE = 0.05  # of a change, or of a lesion
_CENTRE_LEVEL, _BODY_LEVEL = 0.88, 0.7  # of the smoothed lesion's peak
_LARGE_MM, _MAIN_SHARE = 8.0, 0.5  # the main lesion's least radius, and share of all labels


def indices_of(mask: Mask, box: Box) -> Labels:
    """The (n, ndim) indices, in the whole image, of a mask of `box`."""
    return np.argwhere(mask) + [side.start for side in box]


def length_of(points: Labels, spacing: Spacing) -> float:
    """The extent of a stroke's (n, ndim) voxels, in mm."""
    return float(np.linalg.norm((np.ptp(points, axis=0) + 1) * spacing))


def check_strokes(strokes: Labels) -> None:
    """Refuse (M, N[, P]) strokes with values that have no meaning."""
    values = np.unique(strokes[bounding_box(strokes)])
    if len(unknown := values[(values < 0) | (values > REMOVE) & (values <= NAMED)]):
        raise InputError(
            f"The strokes hold the values {unknown.tolist()[:9]}. Paint 1 for lesion, 2 for not "
            f"lesion or {NAMED} + k for the label k, and leave the rest 0."
        )


def split_strokes(strokes: Labels, spacing: Spacing) -> Iterator[tuple[int, Labels]]:
    """Each stroke's value and (n, ndim) voxels. Those that remove come first."""
    box = bounding_box(strokes, _JOINED_MM, spacing)
    own = strokes[box]
    for value in sorted(np.unique(own[own != 0]).tolist(), key=lambda each: each != REMOVE):
        painted = own == value
        numbers = pieces_of(dilate(painted, _JOINED_MM, spacing))[0][painted]
        points = indices_of(painted, box)
        for number in np.unique(numbers):
            yield value, points[numbers == number]


def loops_of(strokes: Labels) -> list[Mask]:
    """In a slice, each area that a closed stroke of 2 fences in and that holds a stroke of 1."""
    fence = strokes == REMOVE
    areas, _ = ndi.label(fill_holes(fence) & ~fence)
    return [fill_holes(areas == area) for area in np.unique(areas[strokes == ADD]) if area]


def loop_around(strokes: Labels, points: Labels) -> tuple[Box, Mask] | None:
    """The slice of a volume in which a loop surrounds a stroke, and what the loop holds."""
    for axis in np.flatnonzero(np.ptp(points, axis=0) == 0) if strokes.ndim == 3 else ():
        box, at = [slice(0, size) for size in strokes.shape], int(points[0, axis])
        box[axis] = slice(at, at + 1)
        for loop in loops_of(strokes[*box].squeeze(axis)):
            if loop[*np.delete(points[0], axis)]:
                return tuple(box), np.expand_dims(loop, axis)
    return None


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


def with_fragments(changed: Mask, before: Mask) -> Mask:
    """What is `changed` of a mask, with the specks that it would cut off and leave."""
    rest, _ = ndi.label(before & ~changed)
    fragment = np.bincount(rest.ravel()) < _FRAGMENT_SHARE * np.count_nonzero(changed)
    for axis in range(rest.ndim):
        fragment[rest.take([0, -1], axis)] = False
    fragment[0] = False
    return touching(changed | fragment.take(rest), changed) if fragment.any() else changed


def missing_lesions(automatic: Labels, labels: Labels, points: Labels) -> tuple[Box, Mask]:
    """The `automatic` lesions under a stroke, of which the labels hold next to nothing."""
    if not automatic[*points.T].any():
        return (slice(0, 0),) * labels.ndim, np.zeros((0,) * labels.ndim, bool)
    box = bounding_box(automatic)
    found, labelled = automatic[box] != 0, labels[box] != 0
    pieces, count = pieces_of(found)
    sizes, covered = (np.bincount(pieces[each], minlength=count + 1) for each in (found, labelled))
    marked = np.isin(np.arange(count + 1), pieces[_marked(points, box, pieces.shape)])
    return box, (marked & (covered < _FRAGMENT_SHARE * sizes)).take(pieces) & ~labelled


def crossed_out(
    labels: Labels, points: Labels, spacing: Spacing, protected: Mask | None, strokes: Labels
) -> tuple[Box, Mask]:
    """The lesions that a stroke deletes, by passing through their centre.

    The main lesion needs a stroke as long as its radius, since a short one there cuts a hole.
    A lesion with two centres, or with protected voxels, is never deleted.
    """
    box = bounding_box(labels)
    pieces, _ = pieces_of(labels[box] != 0)
    removed, total = np.zeros(pieces.shape, bool), np.count_nonzero(pieces)
    own = points - [side.start for side in box]
    numbers = pieces[*own.T]
    for number in np.unique(numbers):
        lesion, marks = pieces == number, own[numbers == number]
        size = int(np.count_nonzero(lesion))
        radius = ball_radius(size, spacing)
        if radius > _LARGE_MM and size > _MAIN_SHARE * total and length_of(marks, spacing) < radius:
            continue
        if protected is not None and (lesion & protected[box] & (strokes[box] != REMOVE)).any():
            continue
        around = bounding_box(lesion)
        smooth = gaussian(lesion[around], radius / 2, spacing, "constant")
        peak = smooth[lesion[around]].max()
        if smooth[_marked(marks, around, smooth.shape)].max() >= _CENTRE_LEVEL * peak:
            removed |= lesion & (ndi.label(smooth > _BODY_LEVEL * peak)[1] == 1)
    return box, removed
