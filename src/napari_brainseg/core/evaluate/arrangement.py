"""Whether labels lie, and look in the scan, as the numbering that was assumed for them demands.

Each function gives the evidence against that numbering as a clause, or None. The limits leave a
margin to the 45 expert outlines of BraTS and BraTS-Africa on which they were measured.
"""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.core.head import Kind
from napari_brainseg.core.ndimage.morphology import bounding_box

_PARTS: dict[Kind | None, tuple[str, ...]] = {
    "tumour": ("necrotic", "oedema", "enhancing"),
    "tissue": ("csf", "grey", "white"),
}
# The experts' oedema borders on the outside with 51% or more of its surface, and makes up 56% or
# more of the tumour's.
_ENCLOSED = 0.4
# In T1ce, their enhancing part is at least 1.08 times as bright as their core, and 0.93 times as
# bright as their oedema. Fluid is about half as bright as the brain, in FLAIR too.
_DARKER_THAN = {"necrotic": 0.95, "oedema": 0.8, "surroundings": 0.7}
_LEAST_GREY_SHARE = 0.5  # of the smaller of CSF and white matter; not tuned
_FEWEST_VOXELS = 20  # for a median or a Dice to mean something
_SAME_PART = 0.5  # Dice; above it, a part can match no other one


def _by_part(labels: Labels, meanings: Mapping[int, str], parts: tuple[str, ...]) -> Labels:
    """Each voxel's place in `parts`, from 1, and 0 for any other."""
    numbered = np.zeros(labels.shape, np.uint8)
    for number, part in enumerate(parts, 1):
        numbered[select(labels, [value for value in meanings if meanings[value] == part])] = number
    return numbered


def _table(first: Labels, second: Labels) -> NDArray[np.intp]:
    """How many voxels have each pair of numbers from 0 to 3."""
    return np.bincount((4 * first + second).ravel(), minlength=16).reshape(4, 4)


def contradiction(
    labels: Labels,
    kind: Kind | None,
    meanings: Mapping[int, str],
    images: Mapping[str, NDArray[Any]],
) -> str | None:
    """What is impossible about a tumour's parts or the tissues, if the values have these meanings.

    Parameters
    ----------
    labels : (M, N[, P]) ndarray of int
    kind : str or None
    meanings : mapping of int to str
        The part that each value is taken for.
    images : mapping of str to (M, N[, P]) ndarray
        The scan by contrast, which may be empty.
    """
    if not {*_PARTS.get(kind, ())} & {*meanings.values()} or not labels.any():
        return None
    box = bounding_box(labels != 0, 2, (1.0,) * labels.ndim)
    parts = _by_part(labels[box], meanings, _PARTS[kind])
    along = (np.moveaxis(parts, axis, 0) for axis in range(parts.ndim))
    faces = sum((_table(each[1:], each[:-1]) for each in along), np.zeros((4, 4), np.intp))
    faces = faces + faces.T
    np.fill_diagonal(faces, 0)
    outside = faces[0]
    if kind == "tissue":
        # Only the spinal cord brings white matter to the surface.
        if outside[3] > outside[1] + outside[2] and faces[2].any():
            return "white matter would lie around grey matter"
        sizes = np.bincount(parts.ravel(), minlength=4)
        if max(meanings) > 3 and 0 < sizes[2] < _LEAST_GREY_SHARE * min(sizes[1], sizes[3]):
            return "there would be far less grey matter than either CSF or white matter"
        return None
    if outside[2] < _ENCLOSED * min(faces[2].sum(), outside.sum()):
        around = "necrosis" if outside[1] > outside[3] else "enhancing tumour"
        return f"{around} would lie around oedema"
    return _too_dark(parts, box, images)


def _too_dark(
    parts: Labels, box: tuple[slice, ...], images: Mapping[str, NDArray[Any]]
) -> str | None:
    contrast = next((name for name in ("t1ce", "flair") if name in images), None)
    if contrast is None:
        return None
    # Black is below 0 in a scan that has been standardised.
    image = images[contrast][box] - min(float(np.nanmin(images[contrast])), 0.0)
    medians = {
        part: float(np.median(values))
        for number, part in enumerate(("surroundings", *_PARTS["tumour"]))
        if len(values := image[(parts == number) & np.isfinite(image)]) >= _FEWEST_VOXELS
    }
    for other in _DARKER_THAN if contrast == "t1ce" else ["surroundings"]:
        if medians.get("enhancing", np.inf) < _DARKER_THAN[other] * medians.get(other, 0):
            name = "necrosis" if other == "necrotic" else other
            scan = "T1ce" if contrast == "t1ce" else "FLAIR"
            return f"the enhancing tumour would be darker in the {scan} than the {name}"
    return None


def swapped(
    labels: Labels,
    truth: Labels,
    kind: Kind | None,
    meanings: Mapping[int, str],
    true_meanings: Mapping[int, str],
) -> str | None:
    """The parts that change places between (M, N[, P]) labels and truth, if all match that way."""
    if kind not in _PARTS:
        return None
    names = _PARTS[kind]
    table = _table(_by_part(labels, meanings, names), _by_part(truth, true_meanings, names))
    ours, theirs = table.sum(axis=1)[1:], table.sum(axis=0)[1:]
    if min(*ours, *theirs) < _FEWEST_VOXELS:
        return None
    dice = 2 * table[1:, 1:] / np.add.outer(ours, theirs)
    for order in list(permutations(range(3)))[1:]:
        if dice[range(3), order].min() > _SAME_PART:
            moved = next(part for part, other in enumerate(order) if part != other)
            return f"the labels' {names[moved]} part would be the truth's {names[order[moved]]}"
    return None
