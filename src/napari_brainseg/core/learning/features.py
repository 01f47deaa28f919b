"""The detector's features of each voxel. None has a direction, and lengths are in mm.

Their constants were set by hand and must not change: see `known_features`.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from operator import or_
from typing import Any, TypeAlias

import numpy as np
from scipy.special import logit

from napari_brainseg.core.anatomy.working_grid import STEP_MM, WorkingGrid
from napari_brainseg.core.arrays import Image, Index, Mask
from napari_brainseg.core.filters.bias import fit_bias_field
from napari_brainseg.core.learning.normalising import Normalised
from napari_brainseg.core.ndimage.morphology import bounding_box, dilate, opening, touching
from napari_brainseg.core.ndimage.neighbourhoods import enclosed_by, maximum_filter, minimum_filter
from napari_brainseg.core.ndimage.smoothing import gaussian, mean_within
from napari_brainseg.core.threads import in_parallel

# Each is one value for each voxel, or one for the whole scan. A missing feature counts as 0.
Features: TypeAlias = dict[str, Image | float]

_RAY_VOXELS = 16
_PRESENT = 0.1  # the least peak probability of a region that gets features
# These are for `growth_maps`.
_MARGINS = (18.0, 9.0)  # kept out of the healthy tissue, in each round
_REACH = 40.0  # of one round
_NECK = 3.0
_MIRROR_WEIGHT = 0.8
# The edge's excess is this base plus this share of the lesion's. Experts include faint oedema.
_EDGE_BASE, _EDGE_SHARE = 0.7, 0.25
_HEALTHY_ONE_IN = 10  # At least one voxel in so many must be healthy, to fit the shading to.


def rows_of(features: Features, rows: Index) -> Features:
    """The features of some of the voxels."""
    return {n: v.take(rows) if isinstance(v, np.ndarray) else v for n, v in features.items()}


def log_odds(probability: Any) -> Any:
    """The log odds, kept finite."""
    return logit(np.clip(probability, 1e-3, 1 - 1e-3))


def _averager(
    weights: Image | Mask, sigma: float, grid: WorkingGrid, index: Index
) -> Callable[[Image], Image]:
    """Local weighted means at `index`, which tend to the overall mean where weights are scarce."""
    scarce = 0.002
    local = gaussian(weights, sigma, grid.spacing).take(index) + scarce
    total = float(weights.sum()) + 1e-3

    def mean(image: Image) -> Image:
        weighted = image * weights
        overall = scarce * float(weighted.sum()) / total
        return (gaussian(weighted, sigma, grid.spacing).take(index) + overall) / local

    return mean


def appearance(grid: WorkingGrid, contrasts: Mapping[str, Normalised], index: Index) -> Features:
    """The place and surroundings of the voxels at the flat `index`, and of their mirror images."""
    opposite = grid.opposite.take(index)

    def smooth(image: Image | Mask, sigma: float) -> Image:
        return gaussian(image, sigma, grid.spacing)

    features: Features = {name: each.take(index) for name, each in grid.place.items()}
    features |= {f"{name} 5": smooth(grid.place[name], 5).take(index) for name in ("white", "csf")}
    features["thickness"] = float(np.log(max(grid.fine_spacing)))
    features["brain 2"] = smooth(grid.brain, 2).take(index)
    inside = smooth(grid.brain, 8)
    features["brain 8"] = inside.take(index)

    def of_contrast(name: str) -> Features:
        contrast = contrasts[name]
        image = contrast.image
        shown = inside if contrast.covered is None else smooth(contrast.covered, 8)
        low, high, near = minimum_filter(image), maximum_filter(image), smooth(image, 2)
        # An opening removes bright sheets and tubes, and a closing dark ones.
        opened, closed = maximum_filter(low), minimum_filter(high)
        paired = {
            "4": smooth(image, 4),
            "8": smooth(image, 8) / (shown + 0.05),
            "opened 4": smooth(opened, 4),
            "closed 4": smooth(closed, 4),
        }
        single = {"0": image, "2": near, "low": low, "high": high}
        single |= {"opened": opened, "closed": closed}
        own: Features = {key: each.take(index) for key, each in (single | paired).items()}
        own |= {f"mirror {key}": each.take(opposite) for key, each in paired.items()}
        own["mirror shown"] = shown.take(opposite)
        own["given"] = 1.0
        return _where_covered(name, own, contrast, index)

    return reduce(or_, in_parallel(of_contrast, contrasts), features)


def context(
    grid: WorkingGrid, contrasts: Mapping[str, Normalised], regions: Image, index: Index
) -> Features:
    """Features of an earlier pass's (R, ...) probabilities around the voxels at the flat `index`,
    and of each voxel's intensity against the lesion and the healthy tissue near it.
    """
    whole = regions[0]

    def of_region(number: int) -> Features:
        region = regions[number]
        if region.max() < _PRESENT and number:
            return {}
        own: Features = {"odds": np.log1p(region.take(index) * np.float32(50))}
        own["0"] = region.take(index)
        for sigma in (2, 4, 8):
            around = gaussian(region, sigma, grid.spacing)
            own[str(sigma)] = np.sqrt(around.take(index))
        own["most"] = float(around.max() ** 0.5)
        if number == 0:
            own["mirror 8"] = np.sqrt(around.take(grid.opposite.take(index)))
            sure = np.square(around)
            own["symmetry"] = float(
                np.minimum(sure, grid.mirrored(sure)).sum() / (sure.sum() + 1e-6)
            )
            own["volume"] = float(np.log1p(np.square(region).sum()))
        if number in (0, len(regions) - 1):
            own["enclosed"] = enclosed_by(region > 0.5, _RAY_VOXELS).take(index)
        return {f"region {number} {key}": value for key, value in own.items()}

    weights = {"healthy": (np.square(1 - whole) * grid.brain, 9), "lesion": (np.square(whole), 7)}
    if len(regions) > 1 and regions[-1].max() >= _PRESENT:
        weights["part"] = np.square(regions[-1]), 7
    averagers = in_parallel(lambda each: _averager(*each, grid, index), weights.values())
    means = dict(zip(weights, averagers, strict=True))

    def of_contrast(name: str) -> Features:
        image = contrasts[name].image
        own: Features = {key: mean(image) for key, mean in means.items() if key != "healthy"}
        # Clipping keeps fluid out of the healthy level.
        own["healthy"] = means["healthy"](image.clip(-2, 2))
        own["relative"] = relative(image.take(index), own["healthy"], own["lesion"])
        return _where_covered(name, own, contrasts[name], index)

    parts = in_parallel(of_region, range(len(regions))) + in_parallel(of_contrast, contrasts)
    return reduce(or_, parts)


def relative(value: Any, healthy: Any, lesion: Any) -> Image:
    """An intensity on a scale from 0 for the healthy tissue nearby to 1 for the lesion."""
    gap = lesion - healthy
    return np.clip((value - healthy) * gap / (gap * gap + 0.1), -1, 2)


def _where_covered(name: str, features: Features, contrast: Normalised, index: Index) -> Features:
    """A contrast's features under its name. Where it shows nothing, it is as if not given."""
    if contrast.covered is None:
        return {f"{name} {key}": value for key, value in features.items()}
    covered = contrast.covered.take(index).astype(np.float32)
    return {f"{name} {key}": value * covered for key, value in features.items()}


def growth_maps(grid: WorkingGrid, flair: Image, abnormal: Image) -> dict[str, Image | Mask]:
    """Grow the most one-sided of what the first pass found, with the shading fitted around it.

    Unlike shading, a faint tumour is one solid region in FLAIR, which these features show.
    All arrays are on the working grid, and `abnormal` is a probability. The ``excess`` is over
    healthy tissue here and opposite, and ``level`` is its ratio to the excess at the edge.
    """
    spacing = grid.spacing
    mass = gaussian(np.square(abnormal), 7, spacing)
    mass -= _MIRROR_WEIGHT * grid.mirrored(mass)
    region = seeds = (mass > mass.max() / 2) & (abnormal > 0.5)
    for margin in _MARGINS:
        healthy = grid.brain & ~dilate(region, margin, spacing)
        if not seeds.any() or healthy.sum() < grid.brain.sum() / _HEALTHY_ONE_IN:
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
    shading, terms = fit_bias_field(
        values, np.unravel_index(flat, image.shape), image.shape, (2, 2)
    )
    return shading.field(terms, image.shape) + np.median(values - terms @ shading.design)
