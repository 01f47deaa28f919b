"""Labelled pictures for the slice network: single slices, and cuts through volumes."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.anatomy.brain import brain_of
from napari_brainseg.core.anatomy.slice_outline import head_outline
from napari_brainseg.core.anatomy.slice_square import Square
from napari_brainseg.core.anatomy.slice_view import lead_on_dark
from napari_brainseg.core.arrays import Image, Labels, Mask
from napari_brainseg.core.detect.slice_network import AIR_PERCENTILE
from napari_brainseg.core.head import Head
from training.cases import CORE, ENHANCING, OEDEMA, OTHER, PLAQUE, Source
from training.slices.synthesis import other_contrasts

SIDE = 224
AXIAL = 2
_THICKEST_MM = 3.5  # Cuts across thicker slices look like no real picture.
_SMALLEST_TUMOUR_MM2 = 100
_CLEAR_MM = 6  # A cut this far from any tumour counts as free of it.
_SMALLEST_BRAIN = 0.3  # of the largest cut's area
_REMAPPED = 0.3  # the share of cuts that are also given in other contrasts
_CUTS = {AXIAL: 12, 0: 4, 1: 4}  # of each sort, with and without tumour


@dataclass(frozen=True, eq=False)
class Picture:
    """`planes` is (4, SIDE, SIDE), from 0 to 255: image, tumour, enhancing tumour and brain.

    A single slice has no `axis` and no brain.
    """

    planes: NDArray[np.uint8]
    set: str
    patient: str
    contrast: str
    axis: int | None
    has_tumour: bool


def pictures_of(source: Source, head: Head, truth: Labels) -> list[Picture]:
    """A case's one slice, or cuts with and without tumour through its volume."""
    if truth.ndim == 2:
        return list(_framed(source, head, truth, np.zeros(truth.shape, bool), None))
    rng = np.random.default_rng(zlib.crc32(source.key.encode()))
    brain, pictures = brain_of(head), []
    for axis in range(3):
        spacing = tuple(np.delete(head.spacing, axis).tolist())
        if max(spacing) > _THICKEST_MM:
            continue
        for index in _chosen_cuts(truth, brain, head.spacing, axis, rng):
            images = {name: image.take(index, axis) for name, image in head.images.items()}
            cuts = truth.take(index, axis), brain.take(index, axis)
            pictures += _framed(source, Head(images, spacing), *cuts, axis)
            if len(images) == 1 and cuts[1].any() and rng.random() < _REMAPPED:
                plaques = cuts[0] == PLAQUE
                for name, made in other_contrasts(images, cuts[1], plaques, rng):
                    pictures += _framed(source, Head({name: made}, spacing), *cuts, axis)
    return pictures


def _chosen_cuts(
    truth: Labels, brain: Mask, spacing: tuple[float, ...], axis: int, rng: np.random.Generator
) -> list[int]:
    others = tuple(np.delete(range(3), axis))
    tumour = (
        np.isin(truth, (CORE, OEDEMA, ENHANCING)).sum(others) * np.prod(spacing) / spacing[axis]
    )
    diseased = (tumour > 0) | (truth == OTHER).any(others)
    near = np.convolve(diseased, np.ones(2 * round(_CLEAR_MM / spacing[axis]) + 1), "same") > 0
    area = brain.sum(others)
    sorts = tumour >= _SMALLEST_TUMOUR_MM2, ~near & (area > _SMALLEST_BRAIN * area.max())
    return [i for sort in sorts for i in rng.permutation(np.flatnonzero(sort))[: _CUTS[axis]]]


def _framed(
    source: Source, head: Head, truth: Labels, brain: Mask, axis: int | None
) -> Iterator[Picture]:
    """A picture for each contrast. In T1ce, experts outline a tumour without its oedema."""
    inside = head_outline(lead_on_dark(head), head.spacing).inside | brain
    if not inside.any():
        return
    square = Square.around(inside, head.spacing, SIDE)
    whole = np.isin(truth, (CORE, OEDEMA, ENHANCING))
    for contrast, image in head.images.items():
        tumour = whole & (truth != OEDEMA) if contrast == "t1ce" else whole
        area = tumour.sum() * np.prod(head.spacing)
        if axis is not None and whole.any() and area < _SMALLEST_TUMOUR_MM2:
            continue
        dark: Image = lead_on_dark(Head({contrast: image}, head.spacing))
        masks = (square.take(mask) for mask in (tumour, truth == ENHANCING, brain))
        planes = np.stack([square.take_scaled(dark, np.percentile(dark, AIR_PERCENTILE)), *masks])
        planes = np.rint(255 * planes.clip(0, 1)).astype(np.uint8)
        yield Picture(planes, source.set, source.patient, contrast, axis, bool(whole.any()))
