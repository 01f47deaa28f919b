"""Comparing the visit before a resection with the one after it."""

from dataclasses import replace

import numpy as np

from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.longitudinal.common_space import CommonSpace
from napari_brainseg.core.longitudinal.outline import Outline
from napari_brainseg.core.longitudinal.pair import Pair
from napari_brainseg.core.longitudinal.registered import Registered
from napari_brainseg.core.longitudinal.visit import VisitScan
from napari_brainseg.core.ndimage.morphology import dilate, opening, touching
from napari_brainseg.core.registration.sampling import sample_nearest, voxels_in
from napari_brainseg.core.registration.transforms import transform_points

# Of the cavity or the tumour, whichever is smaller, and of the cavity. Set by hand, not tuned.
_LEAST_OVERLAP, _LEAST_CHANGED = 0.25, 0.25
_WALL_MM = 4.0  # around the cavity, where tissue has shifted; not tuned
# A pool of CSF is a cavity if enough of it lies where the tumour's core was. A ventricle that has
# opened again lies mostly elsewhere. All were set by hand.
_FLUID = 0.5  # of the brain's median on FLAIR, which darkens neither necrosis nor oedema
_POOL_RADIUS_MM, _LEAST_POOL_MM3, _LEAST_IN_CORE = 4.0, 2000.0, 0.6


def _fluid_level(visit: VisitScan) -> float:
    sparse = (slice(None, None, 3),) * 3
    return _FLUID * float(np.median(visit.images["flair"][sparse][visit.brain[sparse]]))


def cavity_after(both: Registered, before: Outline) -> Mask | None:
    """The later visit's (M, N, P) CSF where the earlier one had a tumour's core or a cavity.

    One scan alone does not tell a cavity deep in the brain from a cyst or a ventricle.
    None if there is none, or if a visit has no FLAIR.
    """
    space, later = both.space, both.visits[1]
    if "flair" not in space.contrasts or not both.one_patient:
        return None
    levels, spacing = [*map(_fluid_level, both.visits)], space.spacing
    flairs = space.images[:, space.contrasts.index("flair")]
    was_fluid, fluid = (image < level for image, level in zip(flairs, levels, strict=True))
    pools = opening(fluid & space.brains[0] & space.seen, _POOL_RADIUS_MM, spacing)
    if not pools.any():
        return None
    points = voxels_in(pools)
    earlier = transform_points(space.to_visits[0], points)
    core = dilate(before.regions.get("core", before.mask), _WALL_MM, before.spacing)
    replaced = sample_nearest(core, earlier) & ~was_fluid[pools]
    if before.cavity is not None:
        replaced |= sample_nearest(dilate(before.cavity, _WALL_MM, before.spacing), earlier)
    ids = pieces_of(pools)[0]
    sizes, within = np.bincount(ids[pools]), np.bincount(ids[pools], replaced)
    kept = (sizes * np.prod(spacing) >= _LEAST_POOL_MM3) & (within >= _LEAST_IN_CORE * sizes)
    if not kept.any():
        return None
    dark = later.images["flair"] < levels[1]
    places = transform_points(np.linalg.inv(space.to_visits[1]), voxels_in(dark))
    near, seed = np.zeros_like(dark), np.zeros_like(dark)
    near[dark] = sample_nearest(dilate(kept[ids], space.step, spacing), places)
    seed[dark] = sample_nearest(kept[ids], places)
    return touching(near, seed)


def across_resection(pair: Pair, space: CommonSpace, before: Outline, after: Outline) -> Pair:
    """The pair, marked as `resected` if the later visit's cavity has taken the tumour's place.

    Necrosis and a cavity can look alike. So the cavity counts as changed, or the later labels
    would remove the tumour from the earlier visit.
    """
    if after.cavity is None:
        return pair
    tumour, cavity = space.placed([before.mask, after.cavity])
    if np.sum(tumour & cavity) <= _LEAST_OVERLAP * min(tumour.sum(), cavity.sum()):
        return pair
    # An automatic outline can take an old cavity for necrosis, so the images must differ too.
    if not before.given and pair.changed[cavity].mean() < _LEAST_CHANGED:
        return pair
    wound = dilate(cavity, _WALL_MM, space.spacing)
    distinct = None if pair.distinct is None else np.where(wound, np.float32(1), pair.distinct)
    return replace(pair, changed=pair.changed | wound, distinct=distinct, resected=True)
