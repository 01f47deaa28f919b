"""One visit's lesions, as votes for the other visits' labels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_brainseg.core.arrays import Box, Image, Labels, Mask, Spacing
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.registration.sampling import (
    in_bounds,
    sample_nearest,
    voxels_in,
)

_BLUR_MM = 1.0
_MARGIN_MM, _FAINT = 4.0, 0.05  # Votes are kept this near to probabilities above this.
# A little over half, so that an outline that is voted on alone stays as it is.
_MASK_WEIGHT = 0.52
_DETECTOR_THRESHOLD = 0.35  # The detector cuts its probabilities at about this.


@dataclass(frozen=True, eq=False)
class Outline:
    """Regions that lie one within another, the outermost first.

    Attributes
    ----------
    regions : mapping of str to (M, N, P) ndarray of bool
    spacing : tuple of float
    probability : (M, N, P) ndarray, optional
        That of the outermost region.
    confidence : float
        Decides between two automatic outlines that disagree.
    given : bool
        Whether it is the user's, which never changes and overrules automatic ones.
    classes : (M, N, P) ndarray of int, optional
        Labels that lie side by side, as a taught model's do. They count only within `mask`.
    cavity : (M, N, P) ndarray of bool, optional
        A resection cavity, which is no part of any region. None if the labels hold none.
    """

    regions: Mapping[str, Mask]
    spacing: Spacing
    probability: Image | None = None
    confidence: float = 1.0
    given: bool = False
    classes: Labels | None = None
    cavity: Mask | None = None

    @property
    def mask(self) -> Mask:
        """The outermost region."""
        return next(iter(self.regions.values()))

    @cached_property
    def box(self) -> Box:
        held = self.mask if self.probability is None else self.mask | (self.probability > _FAINT)
        return bounding_box(held, _MARGIN_MM, self.spacing)

    @cached_property
    def points(self) -> Image:
        """The voxels of `mask`."""
        return voxels_in(self.mask)

    @cached_property
    def _votes(self) -> Image:
        probabilities = [self.probability, *[None] * (len(self.regions) - 1)]
        masks = (mask[self.box] for mask in self.regions.values())
        return np.array(list(map(self._softened, masks, probabilities)))

    def _softened(self, mask: Mask, probability: Image | None = None) -> Image:
        """A mask within `box`, as votes from 0 to 1."""
        sharp = mask.astype(np.float32)
        if self.given:
            return sharp
        if probability is None:
            soft = gaussian(sharp, _BLUR_MM, self.spacing)
        else:
            soft = np.interp(probability[self.box], (0, _DETECTOR_THRESHOLD, 1), (0, 0.5, 1))
        return (_MASK_WEIGHT * sharp + (1 - _MASK_WEIGHT) * soft).astype(np.float32)

    def _at(self, votes: Image, points: Image) -> Image:
        points = points - np.array([[side.start] for side in self.box], np.float32)
        # Interpolating would soften another visit's votes but not a visit's own, and so favour it.
        return sample_nearest(votes, points).astype(float) * in_bounds(points, votes.shape[-3:])

    def margins(self, points: Image) -> dict[str, Image]:
        """For each region, from -0.5 where a point is surely outside it to 0.5 where inside."""
        return dict(zip(self.regions, self._at(self._votes, points) - 0.5, strict=True))

    def class_votes(self, points: Image) -> Iterator[tuple[int, Image]]:
        """Each of the `classes`, with its vote at each point, from 0 to 1."""
        if self.classes is not None:
            classes = self.classes[self.box]
            for value in values_in(classes):
                yield value, self._at(self._softened(classes == value), points)


def shared_masks(first: Outline, second: Outline) -> tuple[Mask, Mask]:
    """(M, N, P) masks of the outermost region that both outlines have, or else of their own."""
    name = next((name for name in first.regions if name in second.regions), None)
    return (first.regions[name], second.regions[name]) if name else (first.mask, second.mask)
