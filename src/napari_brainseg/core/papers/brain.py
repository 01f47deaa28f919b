"""The default forms' input, with the steps that we add to every paper's."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from napari_brainseg.core.anatomy.brain import brain_of, remarks_on_brain
from napari_brainseg.core.arrays import Image, Labels, Mask, Spacing
from napari_brainseg.core.cluster.model import ClusterModel
from napari_brainseg.core.filters.normalise import intensity_range
from napari_brainseg.core.filters.windows import nearest_inside
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.ndimage.histogram import no_signal, peak
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.ndimage.resampling import in_plane_axes, resample_to
from napari_brainseg.core.papers.picture import SIDE, Picture, Stage, paper_result, require_contrast
from napari_brainseg.core.papers.regions.asymmetry import mirror_axis
from napari_brainseg.core.papers.regions.objects import fill_bays
from napari_brainseg.core.papers.regions.rule import tumour_rule
from napari_brainseg.core.progress import announce

FINEST_VOXEL_MM = 0.9  # This and the values below were set by hand.
BRIGHT_Z = 1.2  # the least `Brain.z` of a bright cluster's centre
CSF_ON_T1 = 0.45  # of the commonest tissue's signal

NEGATED = "A tumour is dark on T1, so the image was negated, with its CSF left out."
BRIGHT_CLUSTERS = "The clusters that are well above normal tissue in brightness were kept."
SEED_BY_RULE = "Our tumour rule, which is not the paper's, chose the thickest and brightest object."


class Brain(Picture):
    """The box around a brain, at most 256 voxels a side, with its `spacing` in mm.

    It has every contrast. The lead is negated if need be, so that a tumour is bright.
    """

    @classmethod
    def of(cls, head: Head, given: Mask | None, *, thinnest: float = 0) -> "Brain":
        """Cut out the `given` brain, or find it. Slices are made at least `thinnest` mm thick."""
        announce("Removing the skull")
        whole = brain_of(head, given)
        box = bounding_box(whole)
        size = whole[box].shape
        shape = _working_shape(size, head.spacing, thinnest)
        spacing = tuple((np.multiply(head.spacing, size) / shape).tolist())
        mask = resample_to(whole[box], shape, labels=True)
        inside = nearest_inside(whole[box], head.spacing)
        images = [resample_to(image[box][inside], shape) for image in head.images.values()]
        require_contrast(images[0], mask)
        notes, doubts = remarks_on_brain(head, given)
        # A picture that is only judged to be T1 is as likely to be enhanced.
        if head.contrast == "t1" and not head.judged:
            images[0], notes = _negated_without_csf(images[0], mask), (*notes, NEGATED)
        for index, image in enumerate(images):
            low, span = intensity_range(image, mask=mask)
            images[index] = (image - low) / span
        return cls(images, mask, spacing, whole, box, notes, doubts)

    @cached_property
    def peak(self) -> tuple[float, float]:
        """The mode of normal tissue in the lead contrast, and the width of its peak.

        A large tumour can shift or widen the whole brain's peak. The darker half's is then taken.
        """
        values, places = self.images[0][self.mask], np.nonzero(self.mask)[mirror_axis(self.mask)]
        mode, width = whole = peak(values)
        first = places < places.mean()
        if not first.any():
            return whole
        darker = min(values[first], values[~first], key=np.mean)
        if not np.ptp(darker):
            return whole
        own_mode, own_width = half = peak(darker)
        return half if mode + 2 * width > own_mode + 3 * own_width else whole

    def z(self, lead: Any) -> Image:
        """Intensities of the lead contrast as widths above the unfiltered image's mode."""
        mode, width = self.peak
        return (lead - mode) / width

    def bright(self, clusters: Labels, model: ClusterModel) -> Mask:
        """The clusters that are well above the commonest tissue, and always the brightest."""
        levels = self.z(model.centres[:, 0])
        return np.append(False, levels >= min(BRIGHT_Z, levels.max()))[clusters]

    def select_tumour(
        self, candidates: Mask, z: Image, evidence: float, diameter: float, skull_test: bool = False
    ) -> Mask:
        """The tumour rule's choice among `candidates`."""
        return tumour_rule(
            candidates,
            z,
            mask=self.mask,
            spacing=self.spacing,
            least_evidence=evidence,
            least_diameter=diameter,
            skull_test=skull_test,
        )

    def result(
        self,
        head: Head,
        tumour: Mask,
        stages: Mapping[str, Stage],
        details: Mapping[str, Any] | None = None,
    ) -> Segmentation:
        """The pipeline's result, with the hollows that its `tumour` nearly encloses filled."""
        found = self.restored(fill_bays(tumour, mask=self.mask, spacing=self.spacing))
        last = "The outline was drawn around what our tumour rule kept, and any dark core in it."
        return paper_result(head, self, found, stages, last, details)


def _working_shape(shape: tuple[int, ...], spacing: Spacing, thinnest: float) -> list[int]:
    sizes = np.minimum(shape, SIDE)
    if len(shape) == 3:
        finest = np.full(3, max(thinnest, FINEST_VOXEL_MM))
        finest[list(in_plane_axes(spacing))] = FINEST_VOXEL_MM
        sizes = np.minimum(sizes, np.ceil(np.multiply(shape, spacing) / finest))
    return sizes.astype(int).tolist()


def _negated_without_csf(t1: Image, mask: Mask) -> Image:
    """A tumour is dark on plain T1. CSF is darker still, and is made to look like tissue."""
    mode, zero = peak(t1[mask])[0], no_signal(t1[mask])
    return -np.where(t1 - zero < CSF_ON_T1 * (mode - zero), np.float32(mode), t1)
