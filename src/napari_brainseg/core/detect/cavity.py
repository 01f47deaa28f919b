"""A resection cavity: a thick pool of CSF, on one side only, that is no ventricle."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from napari_brainseg.core.anatomy.working_grid import WorkingGrid
from napari_brainseg.core.arrays import Box, Image, Mask, Spacing
from napari_brainseg.core.detect.specks import without_specks
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.evaluate.regions import CAVITY_NAME, CAVITY_VALUE
from napari_brainseg.core.head import Segmentation
from napari_brainseg.core.learning.normalising import Normalised, unclipped
from napari_brainseg.core.ndimage.morphology import dilate, opening, touching
from napari_brainseg.core.ndimage.smoothing import gaussian

# Lengths are in mm, and likeness to CSF runs from 0 for white matter to 1. All were set by hand,
# so that next to none of 99 untreated gliomas, in any of their contrasts, has a cavity.
_VENTRICLE_DEPTH, _VENTRICLE_REACH, _PUREST_PERCENT = 20, 4.5, 4
_FLUID, _EDGE = 0.7, 0.5
_RADIUS, _SHELL = 4.5, 6.0
_LEAST_ML = 2.0
_MIRROR_FLUID, _MIRROR_BRAIN = 0.35, 0.8  # The same place on the other side must be tissue.
_OPEN_SHARE = 0.04  # of the shell around a pool that reaches the brain's surface
_LINED_SHARE = 0.3  # of the shell around a pool that lies in a tumour
_PURE_FLUID, _UNIFORM = 0.93, 0.09  # the median and spread that are needed without FLAIR

_NOTE = "Label 4 marks a likely resection cavity. A cyst or an old infarct can look the same."
_ALONE = "No tumour was found at the cavity. Check it, and look for any that is left."
_MOSTLY_CAVITY = "The outline is mostly the wall of the cavity. Check that it is tumour."


@dataclass(frozen=True, eq=False)
class Cavities:
    """Within a `box` of the head's grid: the `cavity`, and the `ventricles` beside it."""

    box: Box
    cavity: Mask
    ventricles: Mask


def find_cavities(
    images: Mapping[str, Image],
    grid: WorkingGrid,
    contrasts: Mapping[str, Normalised],
    tumour: Mask,
) -> Cavities | None:
    """The cavities in a volume, if it has any.

    Parameters
    ----------
    images : mapping of str to (M, N, P) ndarray
    grid : WorkingGrid
    contrasts : mapping of str to Normalised
        The same images on the working grid.
    tumour : ndarray of bool
        What the detector found, on the working grid.
    """
    spacing = grid.spacing
    expected = (grid.place["csf"] > 0.5) & (grid.place["depth"] > _VENTRICLE_DEPTH)
    expected = dilate(expected, _VENTRICLE_REACH, spacing) & grid.brain
    levels = _fluid_levels(contrasts, expected & ~tumour)
    if not levels:
        return None
    likeness = _likeness({name: contrasts[name].image for name in levels}, levels)
    fluid = opening((likeness > _FLUID) & grid.brain, _RADIUS, spacing)
    usual = expected | grid.mirrored(dilate(fluid, _RADIUS, spacing))
    pools = [
        pool
        for pool in _pools(fluid & ~usual, grid)
        if _is_cavity(pool, likeness, grid, tumour, levels)
    ]
    if not pools:
        return None
    pooled = np.logical_or.reduce(pools)
    near = dilate(pooled, _SHELL, spacing)
    ventricles = expected & ~dilate(pooled, _RADIUS / 2, spacing)
    window = grid.window(near | tumour)
    scaled = {name: contrasts[name].within(window, images[name]) for name in levels}
    is_fluid = gaussian(_likeness(scaled, levels), 0.7, window.spacing) > _EDGE
    is_fluid &= window.cut(grid.fine_brain) > 0.5
    pooled, near, ventricles = (window.upsample(each) > 0.5 for each in (pooled, near, ventricles))
    # The opening keeps sulci out.
    cavity = touching(opening(is_fluid & near & ~ventricles, _RADIUS / 2, window.spacing), pooled)
    cavity, ventricles = (window.restored(each) > 0.5 for each in (cavity, is_fluid & ventricles))
    return Cavities(window.box, cavity, ventricles)


def with_cavities(found: Segmentation, cavities: Cavities, spacing: Spacing) -> Segmentation:
    """A tumour's result, in which the cavities have their own label and no fluid is tumour."""
    labels, box, fluid = found.labels.copy(), cavities.box, cavities.cavity | cavities.ventricles
    part, before = labels[box], np.count_nonzero(labels)
    part *= without_specks(((part > 0) & ~fluid).astype(np.uint8), None, spacing) > 0
    left = np.count_nonzero(labels)
    part[cavities.cavity] = CAVITY_VALUE

    def probabilities() -> Image:
        assert found.probabilities is not None
        whole = found.probabilities()
        whole[0][box][fluid] = 0
        return whole

    # The confidence is of the outline as it was, and holds only if most of that is left.
    doubts = (_ALONE,) if not left else (_MOSTLY_CAVITY,) * bool(left < before / 2)
    return replace(
        found,
        labels=labels,
        names={**found.names, CAVITY_VALUE: CAVITY_NAME},
        probabilities=probabilities,
        notes=(*found.notes, _NOTE),
        doubts=(*found.doubts, *doubts),
    )


def _fluid_levels(contrasts: Mapping[str, Normalised], ventricles: Mask) -> dict[str, float]:
    """CSF's value in each contrast that shows the whole brain, and CSF apart from tissue."""
    levels = {}
    for name, contrast in contrasts.items() if ventricles.any() else ():
        sign = 1 if name == "t2" else -1
        level = np.percentile(sign * unclipped(contrast.image[ventricles]), 100 - _PUREST_PERCENT)
        if contrast.covered is None and level > 1:
            levels[name] = sign * float(level)
    return levels


def _likeness(scaled: Mapping[str, Image], levels: Mapping[str, float]) -> Image:
    """How like CSF each voxel is, in the contrast in which it is least so."""
    return np.min([unclipped(image) / levels[name] for name, image in scaled.items()], axis=0)


def _pools(fluid: Mask, grid: WorkingGrid) -> Iterator[Mask]:
    pieces = pieces_of(opening(fluid, _RADIUS, grid.spacing))[0]
    volumes = np.bincount(pieces.ravel())[1:] * np.prod(grid.spacing) / 1000
    return (pieces == number + 1 for number in np.flatnonzero(volumes > _LEAST_ML))


def _is_cavity(
    pool: Mask, likeness: Image, grid: WorkingGrid, tumour: Mask, levels: Mapping[str, float]
) -> bool:
    if grid.mirrored(likeness)[pool].mean() > _MIRROR_FLUID:
        return False
    if grid.mirrored(grid.brain)[pool].mean() < _MIRROR_BRAIN:
        return False
    shell = dilate(pool, _SHELL, grid.spacing) & ~pool
    is_open = 1 - grid.brain[shell].mean() > _OPEN_SHARE
    if "flair" in levels:
        # FLAIR darkens neither necrosis nor oedema. It can darken a cyst, if it is all there is.
        return bool(is_open or (len(levels) > 1 and tumour[shell].mean() > _LINED_SHARE))
    inner = likeness[pool]
    return bool(is_open and np.median(inner) > _PURE_FLUID and inner.std() < _UNIFORM)
