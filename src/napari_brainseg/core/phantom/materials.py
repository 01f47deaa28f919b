"""What a generated head is made of: materials, their brightness, and smooth random fields."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from napari_brainseg.core.arrays import Image, Spacing
from napari_brainseg.core.ndimage.smoothing import gaussian, resample

_KNOTS_PER_WAVE = 3


class Material(IntEnum):
    AIR = 0
    CSF = 1
    GREY = 2
    WHITE = 3
    NECROSIS = 4
    OEDEMA = 5
    ENHANCING = 6
    LESION = 7
    BONE = 8
    MARROW = 9
    MUSCLE = 10
    FAT = 11
    SKIN = 12


# fmt: off
_BRIGHTNESS = {
    #         air  CSF  grey  white  necr.  oedema  enh.  lesion  bone  marrow  muscle  fat  skin
    "flair": (  0,  70,  480,   400,   600,    800,  700,    780,   30,    270,    220, 680,  330),
    "t2":    (  0, 950,  450,   310,   850,    700,  570,    640,   30,    260,    170, 620,  300),
    "t1ce":  (  0, 130,  385,   490,   250,    400,  900,    380,   45,    400,    370, 900,  480),
    "t1":    (  0, 140,  420,   570,   270,    440,  380,    420,   45,    420,    330, 930,  450),
    "pd":    (  0, 760,  720,   590,   800,    800,  770,    820,   50,    380,    480, 860,  560),
}
# fmt: on


def brightness(contrast: str) -> Image:
    """Each material's intensity in one contrast, indexed by `Material`."""
    return np.array(_BRIGHTNESS[contrast], dtype=np.float32)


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
