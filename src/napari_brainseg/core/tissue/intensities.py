"""A brain's voxels without their noise and bias, and each one's share of the three tissues."""

from dataclasses import dataclass

import numpy as np

from napari_brainseg.core.anatomy.volume import mask_key
from napari_brainseg.core.arrays import Box, Image, Labels, Mask
from napari_brainseg.core.filters.bias import remove_bias_field
from napari_brainseg.core.filters.noise import suppress_noise
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.progress import announce
from napari_brainseg.core.tissue.classes import ORDER, TissueClasses, fit_classes


@dataclass(frozen=True, eq=False)
class Intensities:
    """The voxels that are `inside` a `box` of the head, as (n, D) `points`.

    The points and the (3, D) `centres` of CSF, grey and white matter are in the units of
    `TissueClasses.pure`, with a column for each of `contrasts`.
    """

    contrasts: list[str]
    box: Box
    inside: Mask
    points: Image
    centres: Image
    classes: TissueClasses

    def corrected(self, head: Head, channel: int) -> Image:
        """One whole contrast without its bias field, which is held level beyond the box."""
        image = head.images[self.contrasts[channel]]
        field = self.classes.shading.field(self.classes.coefficients[channel], self.inside.shape)
        sides = zip(self.box, image.shape, strict=True)
        field = np.pad(field, [(side.start, size - side.stop) for side, size in sides], "edge")
        return remove_bias_field(image, field, float(self.classes.zeros[channel]))


def intensities_of(head: Head, mask: Mask) -> Intensities:
    """Fit the tissues to healthy brain, once per head and mask."""
    return head.remember(("tissue intensities", mask_key(mask)), lambda: _fit(head, mask))


def _fit(head: Head, mask: Mask) -> Intensities:
    contrasts = [name for name in ("t1", "t2", "pd") if name in head.images]
    contrasts = contrasts or ["t1ce" if "t1ce" in head.images else "flair"]
    box = bounding_box(mask)
    inside = np.ascontiguousarray(mask[box])
    images = {
        name: suppress_noise(np.ascontiguousarray(head.images[name][box]), inside, head.spacing)
        for name in contrasts
    }
    classes = fit_classes(images, inside, head.spacing)
    columns = [
        remove_bias_field(image, classes.shading.field(terms, image.shape), float(zero))[inside]
        for image, terms, zero in zip(
            images.values(), classes.coefficients, classes.zeros, strict=True
        )
    ]
    points = (np.stack(columns, axis=1) - classes.zeros) / classes.scales
    centres = np.stack([np.median(each, axis=0) for each in classes.pure])
    return Intensities(contrasts, box, inside, points, centres, classes)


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
