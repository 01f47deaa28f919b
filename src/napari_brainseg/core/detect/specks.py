"""Removing specks from an automatic outline, by their size and the evidence for them."""

import numpy as np

from napari_brainseg.core.arrays import Image, Labels, Mask, Spacing
from napari_brainseg.core.detect.rules import CURRENT, Rules
from napari_brainseg.core.evaluate.lesions import volume_in_voxels
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.ndimage.morphology import bounding_box, dilate


def drop_small_pieces(labels: Labels, voxels: float) -> None:
    """Erase, in place, each connected piece of (M, N[, P]) labels that has fewer `voxels`."""
    part = labels[bounding_box(labels > 0)]
    pieces = pieces_of(part > 0)[0]
    part *= (np.bincount(pieces.ravel()) >= voxels)[pieces]


def without_specks(
    nesting: Labels, enhancing: Image | None, spacing: Spacing, rules: Rules = CURRENT
) -> Labels:
    """Drop each small piece of a region, unless it is evidently real.

    A small metastasis stays because much of it enhances, and a nodule within oedema because its
    enhancement is certain.

    Parameters
    ----------
    nesting : (M, N[, P]) ndarray of uint8
        How many of the nested regions (whole, core, enhancing) hold each voxel.
    enhancing : (M, N[, P]) ndarray, optional
        The probability of enhancing tumour.
    spacing : tuple of float
        The voxel size in mm.

    Returns
    -------
    (M, N[, P]) ndarray of uint8
        A dropped piece becomes part of the region around it.
    """
    nesting, tumour = nesting.copy(), nesting > 0
    lesions = pieces_of(tumour)[0][tumour]
    lesion_sizes = np.bincount(lesions, minlength=1)[lesions]
    large = volume_in_voxels(rules.evident_mm3, nesting.shape, spacing)
    least = rules.least_voxels(nesting.shape, spacing)
    levels = nesting[tumour]
    # A piece is kept if it has an evident voxel. All voxels of a kept piece become evident.
    evident: Mask = np.zeros(len(levels), bool)
    if enhancing is not None:
        evident = (enhancing[tumour] > rules.certain_enhancement) & (levels == 3)
    masses = np.zeros(nesting.shape, bool)
    masses[tumour] = lesion_sizes >= large / rules.share_of_largest
    fringe = dilate(masses, rules.fringe_mm, spacing)[tumour]
    beside_a_mass = (np.bincount(lesions, fringe) > 0)[lesions]
    for level in range(int(levels.max(initial=0)), 0, -1):
        pieces = pieces_of(nesting >= level)[0][tumour] if level > 1 else lesions
        sizes = np.bincount(pieces)[pieces]
        share = rules.share_of_lesion if level > 1 else rules.share_of_largest
        enough = share * (lesion_sizes if level > 1 else sizes.max())
        has_evidence = (np.bincount(pieces, evident) > 0)[pieces]
        if level == 1:
            has_evidence &= ~beside_a_mass
        evident = has_evidence | (sizes >= np.minimum(enough, large))
        evident &= (sizes >= least) & (pieces > 0)
        levels[(pieces > 0) & ~evident] = level - 1
    nesting[tumour] = levels
    return nesting
