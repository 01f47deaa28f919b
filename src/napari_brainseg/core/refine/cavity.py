"""Strokes on labels that hold a resection cavity."""

from collections.abc import Callable, Sequence

import numpy as np

from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.core.refine.strokes import NAMED, REMOVE


def correct_beside_cavity(
    correct: Callable[[Labels, Labels, Mask | None], Labels],
    labels: Labels,
    strokes: Labels,
    keep: Mask | None,
    values: Sequence[int],
) -> Labels:
    """Correct a resection cavity, which has these `values`, and the lesion as separate objects."""
    drawn_as_cavity = select(strokes, [NAMED + value for value in values])
    if drawn_as_cavity.any():
        labels = correct(labels, strokes * drawn_as_cavity, keep)
        strokes = strokes * ~drawn_as_cavity
    cavity, removing = select(labels, values), strokes == REMOVE
    lesion = correct(labels * ~cavity, strokes, keep)
    if (cavity & removing).any():
        cavity &= drawn_as_cavity | (correct(labels * cavity, strokes * removing, keep) != 0)
    return np.where(cavity & (strokes == 0), labels, lesion)
