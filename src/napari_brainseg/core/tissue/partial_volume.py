"""The share of each voxel that is CSF, grey matter and white matter."""

import numpy as np

from napari_brainseg.core.arrays import Image, Labels
from napari_brainseg.core.progress import announce
from napari_brainseg.core.tissue.classes import ORDER
from napari_brainseg.core.tissue.intensities import Intensities


def tissue_fractions(found: Intensities, labels: Labels) -> Image:
    """A (3, M, N[, P]) array that sums to 1 where `labels` is 1, 2 or 3, and is 0 elsewhere.

    A voxel's signal is the sum of its tissues' signals, each weighted by its share. Every voxel
    is taken as the nearest mixture of two pure tissues that are next in brightness. Labelled
    voxels that were not fitted are pure.
    """
    announce("Estimating partial volumes")
    dark, middle, bright = ORDER[found.contrasts[0]]
    offsets = found.points - found.centres[middle]
    down, gain_down = _project(found.centres[dark] - found.centres[middle], offsets)
    up, gain_up = _project(found.centres[bright] - found.centres[middle], offsets)
    fractions = np.empty((3, len(offsets)), np.float32)
    fractions[dark], fractions[bright] = down * (gain_down > gain_up), up * (gain_down <= gain_up)
    fractions[middle] = 1 - fractions[dark] - fractions[bright]

    maps = np.stack([labels == tissue for tissue in (1, 2, 3)]).astype(np.float32)
    own = labels[found.box][found.inside] - 1
    for each, fraction in zip(maps, _agreeing_with(own, fractions), strict=True):
        each[found.box][found.inside] = fraction
    return maps


def _project(step: Image, offsets: Image) -> tuple[Image, Image]:
    """The share of `step` that best explains each offset, and the squared error that it saves."""
    length = max(float(step @ step), 1e-12)
    along = np.einsum("nd,d->n", offsets, step) / length
    share = np.clip(along, 0, 1)
    return share, length * share * (2 * along - share)


def _agreeing_with(own: Labels, fractions: Image) -> Image:
    """The fractions, changed as little as makes each voxel's `own` label the largest."""
    voxels = np.flatnonzero(fractions.argmax(axis=0) != own)
    shares, pure = fractions[:, voxels], np.eye(3, dtype=np.float32)[:, own[voxels]]
    lead = shares.max(axis=0) - (shares * pure).sum(axis=0) + 1e-3
    fractions[:, voxels] = (shares + lead * pure) / (1 + lead)
    return fractions
