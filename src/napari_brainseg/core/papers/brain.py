"""A paper pipeline's input: the brain without its skull, at most 256 voxels a side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.anatomy.brain import brain_of, remarks_on_brain
from napari_brainseg.core.arrays import Image, Labels, Mask, Seed, Spacing
from napari_brainseg.core.cluster.fitting import Count, TooFewValuesError, fit
from napari_brainseg.core.cluster.model import ClusterModel
from napari_brainseg.core.cluster.voxels import to_image, to_points
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.filters import FILTERS
from napari_brainseg.core.filters.normalise import intensity_range
from napari_brainseg.core.filters.windows import nearest_inside
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.histogram import no_signal, peak
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.ndimage.resampling import in_plane_axes, resample_to
from napari_brainseg.core.options import Option
from napari_brainseg.core.papers.regions.asymmetry import mirror_axis
from napari_brainseg.core.papers.regions.rule import tumour_rule
from napari_brainseg.core.progress import announce

MOST_PIXELS = 256  # along a side, as in Kumar's resizing
FINEST_VOXEL_MM = 0.9  # This and the values below were set by hand.
# Against the lead contrast's 1. At equal weights the clusters follow tissue and not tumour.
OTHER_CONTRASTS_WEIGHT = 0.3
BRIGHT_Z = 1.2  # the least `Brain.z` of a bright cluster's centre
CSF_ON_T1 = 0.45  # of the commonest tissue's signal

ClusterCount = Annotated[int, Option("The number of clusters.", least=2, most=10)]


@dataclass(frozen=True, eq=False)
class Brain:
    """The box around a brain, shrunk if it is large.

    Attributes
    ----------
    images : list of ndarray
        Each contrast on a scale of about 0 to 1, and continued outwards beyond `mask`. The first
        is the lead, negated if need be so that a tumour is bright.
    mask : ndarray of bool
    spacing : tuple of float
    whole : ndarray of bool
        The brain on the head's grid.
    box : tuple of slice
        Where the images lie on that grid.
    negated : bool
    notes, doubts : tuple of str
        Those of the skull removal.
    """

    images: list[Image]
    mask: Mask
    spacing: Spacing
    whole: Mask
    box: tuple[slice, ...]
    negated: bool
    notes: tuple[str, ...]
    doubts: tuple[str, ...]

    @classmethod
    def of(cls, head: Head, given: Mask | None, *, thinnest: float = 0) -> "Brain":
        """Cut out the `given` brain, or find it. Slices are made at least `thinnest` mm thick."""
        announce("Removing the skull")
        whole = brain_of(head, given)
        box = bounding_box(whole, 0, head.spacing)
        size = whole[box].shape
        shape = _working_shape(size, head.spacing, thinnest)
        spacing = tuple((np.multiply(head.spacing, size) / shape).tolist())
        mask = resample_to(whole[box], shape, labels=True)
        inside = nearest_inside(whole[box], head.spacing)
        images = [resample_to(image[box][inside], shape) for image in head.images.values()]
        if not mask.any() or not np.ptp(images[0][mask]):
            raise InputError(
                "The image is constant inside the brain mask, so there is nothing to outline. "
                "Check that the mask covers the brain in this image."
            )
        # A picture that is only judged to be T1 is as likely to be enhanced.
        negated = head.contrast == "t1" and not head.judged
        if negated:
            images[0] = _negated_without_csf(images[0], mask)
        for index, image in enumerate(images):
            low, span = intensity_range(image, mask=mask)
            images[index] = (image - low) / span
        return cls(images, mask, spacing, whole, box, negated, *remarks_on_brain(head, given))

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

    def filtered(self, name: str, images: Sequence[Image] | None = None) -> list[Image]:
        """Each contrast, or each of `images`, through one of `FILTERS` with its defaults."""
        mask = self.mask if name in ("nl-means", "perona-malik") else None
        return [
            FILTERS[name](image, spacing=self.spacing, mask=mask) for image in images or self.images
        ]

    def points(self, images: Sequence[Image]) -> Image:
        """The brain's voxels as (n, D), with the lead contrast weighing most."""
        weights = np.full(len(images), OTHER_CONTRASTS_WEIGHT, np.float32)
        weights[0] = 1
        return to_points(images, self.mask) * weights

    def clustered(
        self, points: Image, method: str, n_clusters: Count, rng: Seed
    ) -> tuple[Labels, ClusterModel]:
        """An image of the clusters of the brain's `points`, numbered from 1, and their model."""
        try:
            model = fit(points, method, n_clusters, scale=False, rng=rng)
        except TooFewValuesError:  # as in a drawing, or a small mask that a filter has flattened
            model = fit(
                points, method, max(len(np.unique(points, axis=0)), 2), scale=False, rng=rng
            )
        return self.unmasked(model.predict(points) + 1), model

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

    def unmasked(self, values: NDArray[Any]) -> NDArray[Any]:
        """An image with one of `values` on each of the brain's voxels."""
        return to_image(values, self.mask, self.mask.shape)

    def restored(self, image: NDArray[Any]) -> NDArray[Any]:
        """An image, mask or labels back on the head's grid, and 0 outside the brain."""
        inside = self.whole[self.box]
        if image.dtype == bool:
            part = resample_to(image, inside.shape) > 0.5
        else:
            part = resample_to(image, inside.shape, labels=image.dtype.kind != "f")
        out = np.zeros(self.whole.shape, part.dtype)
        np.copyto(out[self.box], part, where=inside)
        return out


def _working_shape(shape: tuple[int, ...], spacing: Spacing, thinnest: float) -> list[int]:
    sizes = np.minimum(shape, MOST_PIXELS)
    if len(shape) == 3:
        finest = np.full(3, max(thinnest, FINEST_VOXEL_MM))
        finest[list(in_plane_axes(spacing))] = FINEST_VOXEL_MM
        sizes = np.minimum(sizes, np.ceil(np.multiply(shape, spacing) / finest))
    return sizes.astype(int).tolist()


def _negated_without_csf(t1: Image, mask: Mask) -> Image:
    """A tumour is dark on plain T1. CSF is darker still, and is made to look like tissue."""
    mode, zero = peak(t1[mask])[0], no_signal(t1[mask])
    return -np.where(t1 - zero < CSF_ON_T1 * (mode - zero), np.float32(mode), t1)
