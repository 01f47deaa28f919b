"""What painted values mean, and how painted voxels group into strokes and loops."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Box, Labels, Mask, Spacing
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.ndimage.morphology import bounding_box, dilate, fill_holes

ADD, REMOVE = 1, 2
NAMED = 10  # A stroke of NAMED + k stands for the label k.
_JOINED_MM = 3.0  # Marks within twice this are one stroke. Set by hand.


def indices_of(mask: Mask, box: Box) -> Labels:
    """The (n, ndim) indices, in the whole image, of a mask of `box`."""
    return np.argwhere(mask) + [side.start for side in box]


def length_of(points: Labels, spacing: Spacing) -> float:
    """The extent of a stroke's (n, ndim) voxels, in mm."""
    return float(np.linalg.norm((np.ptp(points, axis=0) + 1) * spacing))


def check_strokes(strokes: Labels) -> None:
    """Refuse painted values that have no meaning."""
    values = np.unique(strokes[bounding_box(strokes, 0, (1.0,) * strokes.ndim)])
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
