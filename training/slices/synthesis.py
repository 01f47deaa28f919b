"""Whole heads in T2 and FLAIR, of which there are few to fit to, made from other contrasts."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask

# Intensities as multiples of the brain's median, before and after. Set by eye.
_CURVES = {
    ("t1", "t2"): ((0.1, 0.35, 0.6, 0.85, 1.2), (2.6, 2.5, 1.6, 1.15, 0.8)),
    ("t1", "flair"): ((0.1, 0.35, 0.6, 0.8, 1.2), (0.1, 0.25, 0.85, 1.2, 0.85)),
    ("flair", "t2"): ((0.1, 0.4, 0.8, 1.0, 2.0), (2.5, 2.3, 1.05, 0.95, 2.2)),
}
_PLAQUE_LEVEL = 1.8


def other_contrasts(
    images: dict[str, Image], brain: Mask, plaques: Mask, rng: np.random.Generator
) -> Iterator[tuple[str, Image]]:
    """Remap the grey levels of an (M, N) cut's first image, within the brain."""
    given, image = next(iter(images.items()))
    image = image / max(np.median(image[brain]), 1e-6)
    inside = ndi.gaussian_filter(brain.astype(np.float32), 0.7)
    for (source, target), (before, after) in _CURVES.items():
        if source != given:
            continue
        made = np.interp(image, before, after * rng.uniform(0.88, 1.12, len(after)))
        made += ndi.gaussian_filter(plaques * (_PLAQUE_LEVEL - made), 0.8)
        around = image * rng.uniform(0.5, 1.2)
        yield target, (around + inside * (made - around)).astype(np.float32)
