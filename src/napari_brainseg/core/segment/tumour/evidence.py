"""Where to look for a tumour: at a thick abnormal mass that the other hemisphere lacks."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.morphology import bounding_box, erode
from napari_brainseg.core.segment.tumour.local import brightest_near, without_thin
from napari_brainseg.core.segment.tumour.signals import PLAIN
from napari_brainseg.core.segment.tumour.survey import Survey
from napari_brainseg.core.smoothing import gaussian

K = dict(sigma=7.0, sym=1.2, side=10.0, sec=0.5, needed=dict(flair=0.8, t2=0.4, pd=0.4, t1=0.6, t1ce=0.6, uptake=0.7), grey=dict(flair=1.0, t2=0.2, pd=0.2, t1=0.0, t1ce=0.0, uptake=0.3))


@dataclass(frozen=True, eq=False)
class Evidence:
    """`strength` is 1 where a tumour is just believed. `mass` is the signal of thick things."""

    strength: Image
    mass: Image

    def seeds(self) -> list[Mask]:
        """The heart of each tumour, the most evident first."""
        top = float(self.strength.max())
        if top < 1:
            return []
        least = max(1.0, K["sec"] * top)
        box = bounding_box(self.strength > least / 2, 0, (1, 1, 1))
        strength, mass = self.strength[box], self.mass[box]
        parts, _ = ndi.label(strength > max(top, least) / 2)
        seeds = []
        numbers = np.unique(parts[strength >= least])
        for number in sorted(numbers[numbers > 0], key=lambda n: -strength[parts == n].max()):
            part = parts == number
            seed = np.zeros(self.mass.shape, bool)
            seed[box] = part & (mass > 0.6 * np.percentile(mass[part], 75))
            if seed.any():
                seeds.append(seed)
        return seeds


def weigh(survey: Survey, signal: Image, contrast: str) -> Evidence:
    """Compare each neighbourhood's signal with that of its mirror image."""
    inner = erode(survey.brain, min(survey.spacing), survey.spacing)
    mass = without_thin(np.clip(signal, 0, PLAIN) * inner)
    grey = K["grey"][contrast]
    near = gaussian(mass * (grey + (1 - grey) * survey.white), K["sigma"], survey.spacing)
    # A tumour across the midline is its own mirror image, so there the other side explains only
    # as much as a healthy brain could. Further out, two alike patches are white-matter disease.
    explained = np.minimum(survey.mirrored(brightest_near(near)), K["sym"] + survey.aside / K["side"])
    return Evidence((near - explained) * survey.brain / K["needed"][contrast], mass)
