"""Settling the edge of an outline in a slice by clustering."""

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask, Seed
from napari_brainseg.core.cluster.fitting import fit

_GREY_LEVELS = 32
_SURE = 0.6  # Semi-supervised methods take pixels beyond this likeness as known. Not tuned.


def grey_likeness(image: Image, lesion: Mask, surroundings: Mask) -> Image:
    """For an (M, N) image, -1 to 1 as a pixel's level is commoner in the lesion than round it."""
    levels = np.rint((image - image.min()) / (np.ptp(image) or 1) * (_GREY_LEVELS - 1)).astype(int)
    ours, theirs = (
        ndi.gaussian_filter1d(np.bincount(values, minlength=_GREY_LEVELS) / (values.size or 1), 1.5)
        for values in (levels[lesion], levels[surroundings])
    )
    return ((ours - theirs) / (ours + theirs + 0.005))[levels]


def split_band(likeness: Image, band: Mask, method: str, rng: Seed) -> Mask:
    """Split the band round an outline into two clusters, lesion and surroundings.

    The (M, N) `likeness` runs from about -1 in the surroundings to 1 in the lesion. The result is
    its cluster, and whatever lies outside the band on the same side of the split.
    """
    values = likeness[band]
    known = np.select([values < -_SURE, values > _SURE], [1, 2])
    if not ((known == 1).any() and (known == 2).any()):
        return likeness > 0
    in_lesion = fit(values, method, 2, known=known, rng=rng).predict(values) == 1
    # A mixture's wider cluster also claims the far tail, so the split is taken by its size.
    return likeness > np.quantile(values, 1 - in_lesion.mean())
