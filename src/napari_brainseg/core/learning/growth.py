"""Region growing on FLAIR, as features: unlike shading, a faint tumour is one solid region."""

import numpy as np

from napari_brainseg.core.anatomy.working_grid import STEP_MM, WorkingGrid
from napari_brainseg.core.arrays import Image, Index, Mask
from napari_brainseg.core.filters.bias import fit_shading
from napari_brainseg.core.ndimage.morphology import bounding_box, dilate, opening, touching
from napari_brainseg.core.ndimage.neighbourhoods import enclosed_by
from napari_brainseg.core.ndimage.smoothing import gaussian, mean_within

# Lengths are in mm. The values were set by hand and must not change: see `known_features`.
_MARGINS = (18.0, 9.0)  # kept out of the healthy tissue, in each round
_REACH = 40.0  # of one round
_NECK = 3.0
_MIRROR_WEIGHT = 0.8
# The edge's excess is this base plus this share of the lesion's. Experts include faint oedema.
_EDGE_BASE, _EDGE_SHARE = 0.7, 0.25


def growth_maps(grid: WorkingGrid, flair: Image, abnormal: Image) -> dict[str, Image | Mask]:
    """Grow the most one-sided of what the first pass found, with the shading fitted around it.

    All arrays are on the working grid, and `abnormal` is a probability. The ``excess`` is over
    healthy tissue here and opposite, and ``level`` is its ratio to the excess at the edge.
    """
    spacing = grid.spacing
    mass = gaussian(np.square(abnormal), 7, spacing)
    mass -= _MIRROR_WEIGHT * grid.mirrored(mass)
    region = seeds = (mass > mass.max() / 2) & (abnormal > 0.5)
    for margin in _MARGINS:
        healthy = grid.brain & ~dilate(region, margin, spacing)
        if not seeds.any() or healthy.sum() < grid.brain.sum() / 10:
            return {}
        even = (flair - _shading(flair, grid.sample(healthy))) * grid.brain
        usual = mean_within(even.clip(-1, 2.5), healthy, 5, spacing, eps=0.05)
        excess = gaussian(even, STEP_MM / 2, spacing) - _MIRROR_WEIGHT * grid.mirrored(usual)
        level = _EDGE_BASE + _EDGE_SHARE * max(float(np.median(excess[region])), 0)
        box = bounding_box(region, _REACH, spacing)
        above = (excess[box] > level) & grid.brain[box]
        # The opening stops leaks along the cortex; two dilations then restore thin parts.
        grown = touching(opening(above, _NECK, spacing), seeds[box])
        for _ in range(2):
            grown = dilate(grown, STEP_MM, spacing) & above
        region = np.zeros_like(seeds)
        region[box] = grown if grown.any() else seeds[box]
    return {
        "excess": excess,
        "level": (excess / level).clip(-1, 3),
        "region": region,
        "region 3": gaussian(region, 3, spacing),
        "enclosed": enclosed_by(region),
    }


def _shading(image: Image, flat: Index) -> Image:
    values = image.take(flat)
    shading, terms = fit_shading(values, np.unravel_index(flat, image.shape), image.shape, (2, 2))
    return shading.field(terms, image.shape) + np.median(values - terms @ shading.design)
