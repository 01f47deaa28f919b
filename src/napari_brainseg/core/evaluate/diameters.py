"""Two perpendicular diameters that stay inside a mask, as a reader draws them on a slice.

Lines end on voxels' faces, so they can be up to a voxel longer than a smooth shape's.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial.distance import pdist
from skimage.morphology import remove_small_holes

from napari_brainseg.core.arrays import Image, Mask

# The outline is where the interpolated mask is a half: through the faces of its outer voxels.
_EDGE = 0.5 - 1e-6
_PINHOLE_VOXELS = 4  # A hole this small is filled. Set by hand.
_MOST_POINTS = 600  # of a slice's outline, whose pairs are tried as lines; set by hand
_LINES_AT_ONCE = 4096
_TIE = 1e-6
_PROBES_PER_VOXEL = 4  # along a line as long as the slice, so that no gap of a voxel is missed


class Diameters(NamedTuple):
    """Two lengths, and the (2, 2, ndim) voxel indices of each line's two ends."""

    long: float
    perpendicular: float
    ends: Image


def diameters(mask: Mask, *, steps: Image, width: float = 0) -> Diameters | None:
    """The longest line inside any one slice, and the longest that crosses it at right angles.

    Parameters
    ----------
    mask : (M, N, P) ndarray of bool
        The slices lie across the last axis.
    steps : (2, K) ndarray
        The step in the world along each of the first two axes.
    width : float
        A slice whose perpendicular is this long goes before any whose is not, so that a nodule
        is not passed over for a longer, thin rim.

    Returns
    -------
    Diameters or None
        None if the mask is empty. Of equally long lines, that with the longest perpendicular.
    """
    # The same lengths and angles in two dimensions.
    steps = np.linalg.cholesky(steps @ steps.T)
    best: Diameters | None = None

    def rank(found: Diameters) -> tuple[bool, float, float]:
        return found.perpendicular >= width, round(found.long, 4), found.perpendicular

    for index in np.argsort(-mask.sum(axis=(0, 1)), kind="stable")[: mask.any(axis=(0, 1)).sum()]:
        solid = remove_small_holes(np.pad(mask[..., index], 2), max_size=_PINHOLE_VOXELS)
        solid[[0, -1]] = solid[:, [0, -1]] = False
        field = solid.astype(np.float64)
        to_beat = best.long - _TIE if best and best.perpendicular >= width else 0
        for line in _longest_lines(field, steps, to_beat):
            ends = np.array([line, _longest_across(field, line, steps)])
            long, across = np.linalg.norm((ends[:, 1] - ends[:, 0]) @ steps, axis=1).tolist()
            found = Diameters(long, across, np.insert(ends - 2, 2, index, axis=2))
            best = max(best or found, found, key=rank)
    return best


def _values(field: Image, points: Image) -> Image:
    return ndi.map_coordinates(field, np.moveaxis(points, -1, 0), order=1)


def _longest_lines(field: Image, steps: Image, least: float) -> Image:
    """The (n, 2, 2) ends of the longest lines inside a slice, unless shorter than `least`."""
    faces = [np.argwhere(np.diff(field, axis=axis)) + np.eye(2)[axis] / 2 for axis in (0, 1)]
    points = np.vstack(faces)
    points = points[:: -(-len(points) // _MOST_POINTS)]
    lengths = pdist(points @ steps)
    order = np.flatnonzero(lengths >= least)
    order = order[np.argsort(-lengths[order])]
    pairs = np.transpose(np.triu_indices(len(points), 1))
    found, longest = [np.empty((0, 2, 2))], 0.0
    for start in range(0, len(order), _LINES_AT_ONCE):
        tried = order[start : start + _LINES_AT_ONCE]
        if lengths[tried[0]] < longest - _TIE:
            break
        # Halving the gaps between the points that are tested drops most lines at once.
        parts = 2
        while len(tried) and parts < _PROBES_PER_VOXEL * max(field.shape):
            first, last = np.moveaxis(points[pairs[tried]], 1, 0)
            along = first + np.arange(1, parts, 2)[:, None, None] / parts * (last - first)
            tried = tried[(_values(field, along) >= _EDGE).all(axis=0)]
            parts *= 2
            if parts == 16 and len(tried) and _is_inside(field, points[pairs[tried[0]]]):
                tried = tried[lengths[tried] >= lengths[tried[0]] - _TIE]
        longest = max(longest, lengths[tried].max(initial=0))
        found.append(points[pairs[tried[lengths[tried] >= longest - _TIE]]])
    return np.concatenate(found)


def _is_inside(field: Image, line: Image) -> bool:
    parts = 2 ** int(np.ceil(np.log2(4 * max(field.shape))))
    return bool((_values(field, np.linspace(line[0], line[1], parts + 1)) >= _EDGE).all())


def _longest_across(field: Image, line: Image, steps: Image) -> Image:
    """The (2, 2) ends of the longest line inside a slice that crosses `line` at right angles."""
    along = (line[1] - line[0]) @ steps
    across = np.linalg.solve(steps.T, [-along[1], along[0]])
    across /= 2 * np.linalg.norm(across)
    feet = np.linspace(line[0], line[1], 2 * int(np.linalg.norm(line[1] - line[0])) + 3)
    counts, rows = np.arange(2 * int(np.hypot(*field.shape))), np.arange(len(feet))
    ends = []
    for step in (-across, across):
        values = _values(field, feet[:, None] + counts[:, None] * step)
        out = np.maximum((values < _EDGE).argmax(axis=1), 1)
        last, first = values[rows, out - 1], values[rows, out]
        reach = out - 1 + np.clip((last - 0.5) / np.maximum(last - first, _TIE), 0, 1)
        ends.append(feet + reach[:, None] * step)
    lines = np.array(ends)
    # Near an end of a rim's chord, the perpendicular runs on along the rim. So it counts there
    # only if the four ends span nothing but the mask.
    share = np.linspace(0, 1, 17)[:, None, None, None, None]
    sides = share * lines[:, None] + (1 - share) * line[:, None]
    solid = (_values(field, sides) > 0).all(axis=(0, 1, 2))
    central = np.abs(np.linspace(-1, 1, len(feet))) <= 0.5
    return lines[:, (np.linalg.norm(ends[1] - ends[0], axis=1) * (solid | central)).argmax()]
