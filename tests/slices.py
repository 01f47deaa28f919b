"""Slices of generated heads, with their truths."""

from functools import cache
from typing import NamedTuple

import numpy as np

from napari_brainseg.core.head import Head
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head

SPACING = (1.5, 1.5)
HEIGHT = 27.0
CENTRE = (31.0, -14.0, HEIGHT)
TUMOURS = {
    "none": (),
    "one": (Tumour(CENTRE),),
    "two": (Tumour((30, 25, HEIGHT), 11, 5), Tumour((-32, -62, HEIGHT), 11, 5)),
    "midline": (Tumour((0, 32, HEIGHT), 15, 6),),
    "at the skull": (Tumour((54, -20, HEIGHT), 14, 4),),
}


class Slice(NamedTuple):
    images: dict
    brain: np.ndarray
    parts: np.ndarray

    @property
    def tumour(self):
        return self.parts > 0

    def head(self, *contrasts):
        return Head({name: self.images[name] for name in contrasts or ["flair"]}, SPACING)


@cache
def _volume(case):
    return generate_head(spacing=SPACING[0], tumours=TUMOURS[case], tilt=(0, 0, 5))


def cut(case="one", plane="axial"):
    """The slice through the tumour, or through where the usual one would be."""
    volume = _volume(case)
    axis = ("sagittal", "coronal", "axial").index(plane)
    index = round((CENTRE[axis] * 0.94 - volume.affine[axis, 3]) / SPACING[0])

    def picture(array):
        shown = np.pad(np.rot90(array.take(index, axis)), 6, mode="edge")
        shown.flags.writeable = False
        return shown

    images = {name: picture(image) for name, image in volume.images.items()}
    return Slice(images, picture(volume.brain), picture(volume.tumour))
