"""What a truth shows, and examples drawn from it for semi-supervised methods."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels, Mask, Seed
from napari_brainseg.core.evaluate.overlap import select, values_in
from napari_brainseg.core.evaluate.regions import numbering, regions_of
from napari_brainseg.core.head import Kind

# As a share of the bright voxels. The largest tumours fill about a quarter of the brain.
_LEAST_OF_A_BRAIN = 0.35


def likely_kind(truth: Labels, image: NDArray[Any]) -> Kind | None:
    """Tissue or tumour, if the size and values of a truth of the image's shape fit one."""
    values = set(values_in(truth))
    if np.count_nonzero(truth) > _LEAST_OF_A_BRAIN * np.count_nonzero(image > np.nanmean(image)):
        return "tissue" if values >= {1, 2, 3} else None
    fits = len(values) == 1 or values <= {1, 2, 3} or values <= {1, 2, 4}
    return "tumour" if values and fits else None


def classes_in(truth: Labels, kind: Kind | None, stated: Mapping[int, str]) -> Labels:
    """In the truth's shape, the classes that score a clustering, from 1. A tumour is one class."""
    regions = regions_of(kind, numbering(kind, values_in(truth), stated, "truth"))
    _, *groups = regions.values()
    classes = np.zeros(truth.shape, np.uint16)
    for number, values in enumerate(groups[:1] if kind == "tumour" else groups, 1):
        classes[select(truth, values)] = number
    return classes


def revealed(classes: Labels, share: float, *, mask: Mask | None = None, rng: Seed = 0) -> Labels:
    """A random share of each class's voxels, as strokes.

    Parameters
    ----------
    classes : (M, N[, P]) ndarray of int
        Numbered from 1. If there is only one, the rest of the mask is the second.
    share : float
        From 0 to 1. Every class gives at least one voxel.
    mask : (M, N[, P]) ndarray of bool, optional
        The voxels to draw from.
    rng : int or Generator

    Returns
    -------
    strokes : (M, N[, P]) ndarray of int
        0 where the class stays unknown.
    """
    if classes.max() < 2:
        classes = classes + 1
    if mask is not None:
        classes = classes * mask
    generator, strokes = np.random.default_rng(rng), np.zeros(classes.shape, classes.dtype)
    for value in values_in(classes):
        voxels = np.flatnonzero(classes == value)
        strokes.put(generator.choice(voxels, ceil(share * len(voxels)), replace=False), value)
    return strokes
