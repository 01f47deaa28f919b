"""What counts as one lesion. Every count, list and table of lesions comes from here."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels, Mask, Spacing
from napari_brainseg.core.evaluate.label_names import BACKGROUND, part_named
from napari_brainseg.core.evaluate.overlap import pieces_of, select
from napari_brainseg.core.evaluate.regions import NO_REGION, set_apart
from napari_brainseg.core.head import Kind
from napari_brainseg.core.ndimage.morphology import bounding_box, dilate, voxel_radii

# Just under the 3 mm that the McDonald criteria ask of a plaque: a ball 2.7 mm across.
SPECK_MM3 = 10.0
# BraTS 2023 leaves out a glioma's pieces under 50 mm³. Here that applies only beside a large one.
_TUMOUR_SPECK_MM3, _LARGE_TUMOUR_MM3 = 50.0, 10_000.0
# BraTS 2023 joins a glioma's pieces by dilating each three times. Smaller masses, and masses of
# like size, stay apart here, since they may be separate metastases.
_FRAGMENT_GAP_MM, _FRAGMENT_SHARE, _MASS_MM3 = 6.0, 0.5, 1000.0


@dataclass(frozen=True, eq=False)
class Lesions:
    """A mask's lesions and specks.

    Attributes
    ----------
    ids : (M, N[, P]) ndarray of int
        The lesions from 1 for the largest to `count`, then the specks. 0 is background.
    count : int
    sizes : (n,) ndarray of int
        The voxels of each lesion and speck, from id 1.
    """

    ids: Labels
    count: int
    sizes: NDArray[np.intp]

    def without_specks(self) -> Labels:
        """`ids`, with 0 for the specks."""
        return self.ids if self.count == len(self.sizes) else self.ids * (self.ids <= self.count)


def volume_in_voxels(volume: float, shape: tuple[int, ...], spacing: Spacing) -> float:
    """The voxels in so many mm³ or, in a single slice, in a disc as wide as a ball of that size."""
    steps = [step for step, size in zip(spacing, shape, strict=True) if size > 1]
    extent = volume if len(steps) == 3 else np.pi * (3 * volume / (4 * np.pi)) ** (2 / 3)
    return float(extent / np.prod(steps))


def ball_radius(voxels: int, spacing: Spacing) -> float:
    """The radius in mm of the disc or ball that holds so many voxels."""
    unit_ball = np.pi if len(spacing) == 2 else 4 * np.pi / 3
    return float((voxels * np.prod(spacing) / unit_ball) ** (1 / len(spacing)))


def find_lesions(
    mask: Mask, spacing: Spacing, *, tumour: bool = False, enhancing: Mask | None = None
) -> Lesions:
    """Tell a mask's lesions from each other, and from specks.

    A lesion is a connected piece; touching corners are enough. One under 0.01 mL, or of one voxel,
    is a speck.

    Parameters
    ----------
    mask : (M, N[, P]) ndarray of bool
    spacing : tuple of float
        The voxel size in mm.
    tumour : bool
        If so, a piece within 6 mm of a mass at least twice its size is part of that lesion. And
        beside a tumour of 10 mL or more, a piece under 0.05 mL is a speck unless it enhances.
    enhancing : (M, N[, P]) ndarray of bool, optional
        The tumour's enhancing part, if the labels tell it apart.
    """
    box = bounding_box(mask)
    inside = mask[box]
    pieces, count = pieces_of(inside)
    members = pieces[inside]
    sizes = np.bincount(members, minlength=1)
    parents: Labels = np.arange(count + 1)
    if tumour and count > 1:
        parents = _parent_pieces(
            pieces, sizes, volume_in_voxels(_MASS_MM3, mask.shape, spacing), spacing
        )
        members = parents[members]
        sizes = np.bincount(members, minlength=count + 1)

    counted = sizes >= max(volume_in_voxels(SPECK_MM3, mask.shape, spacing), 2)
    if tumour and sizes.max() >= volume_in_voxels(_LARGE_TUMOUR_MM3, mask.shape, spacing):
        evident = sizes >= volume_in_voxels(_TUMOUR_SPECK_MM3, mask.shape, spacing)
        if enhancing is not None:
            evident[members[enhancing[box][inside]]] = True
        counted &= evident

    order = np.lexsort((-sizes, ~counted))[: np.count_nonzero(sizes)]
    ranks = np.zeros(count + 1, pieces.dtype)
    ranks[order] = np.arange(1, len(order) + 1)
    ids = np.zeros(mask.shape, pieces.dtype)
    ids[box] = ranks[parents][pieces]
    return Lesions(ids, int(counted.sum()), sizes[order])


def lesions_of(
    labels: Labels, spacing: Spacing, kind: Kind | None, names: Mapping[int, str]
) -> Lesions:
    """`find_lesions` for (M, N[, P]) labels of a `kind`, with `spacing` in mm and value `names`."""
    parts = {value: part_named(name) for value, name in names.items() if kind != "taught"}
    parts |= dict.fromkeys(set_apart(kind, names), BACKGROUND)
    enhancing = [value for value in parts if parts[value] == "enhancing"]
    inside = labels != 0
    if left_out := [value for value in parts if parts[value] in NO_REGION]:
        inside &= ~select(labels, left_out)
    part = select(labels, enhancing) if enhancing else None
    return find_lesions(inside, spacing, tumour=kind == "tumour", enhancing=part)


def _parent_pieces(
    pieces: Labels, sizes: NDArray[np.intp], mass: float, spacing: Spacing
) -> Labels:
    """For each piece, the piece that it is a fragment of, or else itself."""
    parents = np.arange(len(sizes))
    boxes, reaches = scipy.ndimage.find_objects(pieces), voxel_radii(_FRAGMENT_GAP_MM, spacing)
    for piece in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= mass)]:
        sides = zip(boxes[piece - 1], reaches, strict=True)
        around = pieces[*(slice(max(side.start - by, 0), side.stop + by) for side, by in sides)]
        own = around == piece
        near = np.unique(around[dilate(own, _FRAGMENT_GAP_MM, spacing) & ~own & (around > 0)])
        fragments = near[(sizes[near] <= _FRAGMENT_SHARE * sizes[piece]) & (parents[near] == near)]
        parents[fragments] = parents[piece]
    return parents
