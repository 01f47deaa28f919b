"""A rough outline on the coarse grid, grown from a seed."""

import numpy as np

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.morphology import bounding_box, closing, dilate, erode, fill_holes, opening
from napari_brainseg.core.segment.tumour.local import connected, enclosure, mean_within
from napari_brainseg.core.segment.tumour.survey import Survey

K = dict(a=0.8, b=0.27, k=2.0, lo=0.6, hi=3.0, op=3.0, grow=2, lam=0.7, ls=3.0, ray=0.7, cl=3.0, mir=0.7, reach=35.0, near=20.0, sm=1.2)


def unexplained(survey: Survey, signal: Image, healthy: Mask) -> Image:
    """The signal, less what healthy tissue shows at the same place in the other hemisphere."""
    usual = mean_within(np.clip(signal, -1, 3), healthy, 5.0, survey.spacing, doubt=0.05)
    return signal - K["mir"] * survey.mirrored(usual)


def grow(survey: Survey, signal: Image, seed: Mask, known: Mask, healthy: Mask) -> Mask:
    """The tissue joined to `seed` that is nearer to the `known` part than to its surroundings."""
    spacing = survey.spacing
    box = bounding_box(known, K["reach"], spacing)
    brain, seed, known = survey.brain[box], seed[box], known[box]
    step = min(spacing)
    signal = mean_within(np.clip(signal[box], -1, 12), brain, K["sm"], spacing) * brain
    around = dilate(known, K["near"], spacing) & healthy[box] & erode(brain, step, spacing)
    ground = np.median(signal[around]) if around.any() else 0.0
    level = K["a"] + K["b"] * np.median(signal[known]) + K["k"] * ground
    level = float(np.clip(level, K["lo"], K["hi"]))

    # The opening stops leaks along the cortex; the fingers that it cuts are then given back.
    above = signal > level
    region = connected(opening(above, K["op"], spacing), seed)
    if not region.any():
        region = connected(above, seed)
    for _ in range(K["grow"]):
        region = dilate(region, step, spacing) & above
    vote = np.clip(signal / level, 0, 2) - 1
    for _ in range(3):
        neighbours = 2 * mean_within(region, brain, K["ls"], spacing) - 1
        region = connected(brain & (vote + K["lam"] * neighbours > 0), seed)
    grown = np.zeros_like(survey.brain)
    grown[box] = region if region.any() else seed
    return grown


def with_centre(survey: Survey, region: Mask) -> Mask:
    """Add what a region surrounds: necrosis and cysts can look like anything."""
    box = bounding_box(region, 10.0, survey.spacing)
    closed = closing(region[box], K["cl"], survey.spacing)
    whole = np.zeros_like(region)
    whole[box] = fill_holes(closed | (enclosure(closed) > K["ray"])) & survey.brain[box]
    return whole
