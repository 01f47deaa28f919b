"""Smooth random fields, which make a generated head irregular."""

from collections.abc import Sequence

import numpy as np

from napari_brainseg.core.arrays import Image, Spacing
from napari_brainseg.core.ndimage.smoothing import gaussian, resample

_KNOTS_PER_WAVE = 3


def random_field(
    shape: Sequence[int], spacing: Spacing, wave_mm: float, rng: np.random.Generator
) -> Image:
    """A field of about unit variance whose bumps are about `wave_mm` wide.

    It depends on the field of view but not on the voxel size, so one seed gives one head.
    """
    knots = np.maximum(np.rint(np.multiply(shape, spacing) / wave_mm), 2).astype(int)
    rough = resample(rng.standard_normal(knots, dtype=np.float32), knots * _KNOTS_PER_WAVE)
    smooth = gaussian(rough, 1.0, (1.0,) * len(knots))
    return resample(smooth / smooth.std(), shape)


def ripple(points: Image, wave_mm: float, rng: np.random.Generator) -> Image:
    """A similar field at (3, n) scattered points, as a sum of plane waves."""
    count = 16
    directions = rng.standard_normal((count, 3), dtype=np.float32) * (2 / wave_mm)
    phases = 2 * np.pi * rng.random((count, 1), dtype=np.float32)
    return np.cos(directions @ points + phases).sum(axis=0) * (2 / count) ** 0.5
