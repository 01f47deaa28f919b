"""What a generated head is made of, and how bright each material is."""

from enum import IntEnum

import numpy as np

from napari_brainseg.core.arrays import Image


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


_COLUMNS = ("flair", "t2", "t1ce", "t1", "pd")
_IN_SKULL = {
    Material.CSF: (70, 950, 130, 140, 760),
    Material.GREY: (480, 450, 385, 420, 720),
    Material.WHITE: (400, 310, 490, 570, 590),
    Material.NECROSIS: (600, 850, 250, 270, 800),
    Material.OEDEMA: (800, 700, 400, 440, 800),
    Material.ENHANCING: (700, 570, 900, 380, 770),
    Material.LESION: (780, 640, 380, 420, 820),
}
_COVERINGS = {
    Material.AIR: (0, 0, 0, 0, 0),
    Material.BONE: (30, 30, 45, 45, 50),
    Material.MARROW: (270, 260, 400, 420, 380),
    Material.MUSCLE: (220, 170, 370, 330, 480),
    Material.FAT: (680, 620, 900, 930, 860),
    Material.SKIN: (330, 300, 480, 450, 560),
}


def brightness(contrast: str) -> Image:
    """Each material's intensity in one contrast, indexed by `Material`."""
    column, rows = _COLUMNS.index(contrast), _IN_SKULL | _COVERINGS
    return np.array([rows[material][column] for material in Material], dtype=np.float32)
