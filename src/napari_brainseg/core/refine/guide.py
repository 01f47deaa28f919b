"""What is known of a head before any stroke: its normalised images, and the automatic result."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_brainseg.core.anatomy.brain import working_grid_of
from napari_brainseg.core.anatomy.volume import mask_key
from napari_brainseg.core.anatomy.working_grid import WorkingGrid
from napari_brainseg.core.arrays import Image, Labels, Mask
from napari_brainseg.core.detect import shows_parts
from napari_brainseg.core.detect.detector import contrasts_of, run_detector
from napari_brainseg.core.detect.shipped import shipped_model
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Head, Kind, Segmentation
from napari_brainseg.core.learning.normalising import Normalised, by_role


@dataclass(frozen=True, eq=False)
class Guide:
    """A head's images and, unless the labels are of an unknown thing, what a model made of them.

    Attributes
    ----------
    grid : WorkingGrid
    images : mapping of str to ndarray
        On the head's grid.
    contrasts : mapping of str to Normalised
    regions : (R, ...) ndarray, optional
        On the working grid, the probability of each region. Each lies within the one before.
    nesting : ndarray of int, optional
        The automatic outline on the head's grid, as the number of regions that hold each voxel.
    part : int, optional
        The one `nesting` that is sought. By default it is the whole lesion.
    """

    grid: WorkingGrid
    images: Mapping[str, Image]
    contrasts: Mapping[str, Normalised]
    regions: Image | None = None
    nesting: Labels | None = None
    part: int | None = None

    @cached_property
    def proba(self) -> Image | None:
        """The probability of what is sought."""
        if self.regions is None or self.part is None:
            return None if self.regions is None else self.regions[0]
        inner = self.regions[self.part] if self.part < len(self.regions) else 0
        return np.maximum(self.regions[self.part - 1] - inner, 0)

    def outline(self, box: tuple[slice, ...]) -> Mask:
        """The automatic outline of what is sought, within a box of the head's grid."""
        if self.nesting is None:
            return np.zeros_like(self.grid.fine_brain[box])
        return self.nesting[box] > 0 if self.part is None else self.nesting[box] == self.part

    @property
    def splits(self) -> bool:
        """Whether it tells a tumour's oedema, core and enhancing part apart."""
        return shows_parts(self.images) and self.regions is not None and len(self.regions) > 1

    def of_part(self, part: int | None) -> "Guide":
        """The guide to one `nesting`, or with None to something that no model knows."""
        return replace(self, part=part) if part else replace(self, regions=None, nesting=None)


def plain_guide(head: Head, mask: Mask | None) -> Guide:
    """The images alone. If they show no head, all of them counts as brain."""
    try:
        grid = working_grid_of(head, mask)
    except InputError:
        grid = working_grid_of(head, mask := np.ones(head.lead.shape, bool))
    return Guide(grid, by_role(head.images), contrasts_of(head, mask))


def guide_of(head: Head, kind: Kind | None, mask: Mask | None = None) -> Guide:
    """With any result of the detector for this `kind`, in the (M, N[, P]) brain `mask`."""

    def find() -> Guide:
        guide = plain_guide(head, mask)
        with suppress(InputError):
            if kind == "tumour" and head.lead.ndim == 2:
                from napari_brainseg.core.detect.slices import outline_slice

                found = outline_slice(head, mask)
                regions = np.stack([guide.grid.downsample(each) for each in found.regions])
                return replace(guide, regions=regions, nesting=found.nesting)
            if kind in ("tumour", "lesions"):
                detector = shipped_model(kind, head.lead.ndim)
                pieces, _, outline = run_detector(head, detector, mask)
                return replace(guide, regions=pieces.regions, nesting=outline.labels())
        return guide

    return head.remember(("guide", kind, mask_key(mask)), find)


def guide_from(head: Head, found: Segmentation, mask: Mask | None = None) -> Guide:
    """As `guide_of`, with the (M, N[, P]) result of another model, such as a taught one."""
    guide, outlined = plain_guide(head, mask), found.labels > 0
    proba = outlined if found.probabilities is None else found.probabilities().sum(axis=0)
    return replace(
        guide, regions=guide.grid.downsample(proba)[None], nesting=outlined.view(np.uint8)
    )
