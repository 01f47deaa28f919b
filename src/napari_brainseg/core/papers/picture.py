"""A paper pipeline's input, the steps that all the papers take on it, and its result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.anatomy.brain import brain_of, remarks_on_brain
from napari_brainseg.core.arrays import Image, Labels, Mask, Seed, Spacing
from napari_brainseg.core.cluster.fitting import Count, TooFewValuesError, fit
from napari_brainseg.core.cluster.images import to_image, to_points
from napari_brainseg.core.cluster.model import ClusterModel
from napari_brainseg.core.cluster.summary import evenly_ranked
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.filters import FILTERS
from napari_brainseg.core.filters.windows import nearest_inside
from napari_brainseg.core.head import Head, Segmentation, Summary
from napari_brainseg.core.ndimage.morphology import bounding_box, largest_component
from napari_brainseg.core.ndimage.resampling import in_plane_axes, resample_to
from napari_brainseg.core.options import Option
from napari_brainseg.core.papers.regions.objects import boundary
from napari_brainseg.core.progress import announce

SIDE = 256  # pixels, as in Kumar's resizing
# Against the lead contrast's 1. At equal weights the clusters follow tissue and not tumour.
# Set by hand. A published form has no other contrast.
OTHER_CONTRASTS_WEIGHT = 0.3
BRIGHTEST_OBJECT = "The largest object of the brightest cluster was taken as the tumour."

AsPublished = Annotated[
    bool, Option("Run the paper's own steps and no others, without our tumour rule.")
]
ClusterCount = Annotated[int, Option("The number of clusters.", least=2, most=10)]
NOT_FLAIR = (
    "This pipeline outlines what is brightest, which suits FLAIR. On other contrasts it can "
    "take CSF, cortex, fat or vessels for tumour."
)
FOR_STUDY = (
    "The published form is for studying the paper. It outlines something in nearly every "
    "picture, even a healthy one."
)


class Stage(NamedTuple):
    """What builds an intermediate image on the head's grid, and a sentence on what was done."""

    build: Callable[[], NDArray[Any]]
    caption: str


@dataclass(frozen=True, eq=False)
class Picture:
    """The part of a slice or volume that a pipeline works on.

    Attributes
    ----------
    images : list of ndarray
        On a scale of about 0 to 1, and continued outwards beyond `mask`. The first is the lead.
    mask : ndarray of bool
    spacing : tuple of float
        A voxel's size, in the unit of the pipeline's lengths.
    whole : ndarray of bool
        The mask on the head's grid.
    box : tuple of slice
        Where the images lie on that grid.
    notes, doubts : tuple of str
    """

    images: list[Image]
    mask: Mask
    spacing: Spacing
    whole: Mask
    box: tuple[slice, ...]
    notes: tuple[str, ...]
    doubts: tuple[str, ...]

    @staticmethod
    def as_published(
        head: Head, given: Mask | None, resize: Literal["to", "down to"] | None = None
    ) -> "Picture":
        """The lead contrast inside the `given` or found brain, with a `spacing` in pixels.

        With `resize`, each whole slice is resized to, or down to, 256 pixels a side.
        """
        announce("Removing the skull")
        whole, axes = brain_of(head, given), list(in_plane_axes(head.spacing))
        box, zoom = bounding_box(whole), np.ones(whole.ndim)
        if resize:
            zoom[axes] = np.minimum(
                SIDE / np.take(whole.shape, axes), SIDE if resize == "to" else 1
            )
        shape = np.ceil(zoom * whole[box].shape - 1e-9).astype(int).tolist()
        steps = np.divide(head.spacing, zoom)
        steps /= steps[axes].mean()
        steps[axes] = 1
        low, span = head.lead.min(), np.ptp(head.lead)
        image = (head.lead[box][nearest_inside(whole[box], head.spacing)] - low) / span
        image, mask = resample_to(image, shape), resample_to(whole[box], shape, labels=True)
        require_contrast(image, mask)
        notes, doubts = remarks_on_brain(head, given)
        if len(head.images) > 1:
            notes += (f"The paper works on one image, so only the {head.contrast} was used.",)
        return Picture([image], mask, tuple(steps.tolist()), whole, box, notes, doubts)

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
        self, points: Image, method: str, n_clusters: Count, rng: Seed, sample: int | None = None
    ) -> tuple[Labels, ClusterModel]:
        """An image of the clusters of the mask's `points`, numbered from 1, and their model.

        The model is fitted to a summary of `sample` points, or else of the usual size.
        """
        try:
            summary = evenly_ranked(points, sample) if sample else points
            model = fit(summary, method, n_clusters, scale=False, rng=rng)
        except TooFewValuesError:  # as in a drawing, or a small mask that a filter has flattened
            model = fit(
                points, method, max(len(np.unique(points, axis=0)), 2), scale=False, rng=rng
            )
        return to_image(model.predict(points) + 1, self.mask, self.mask.shape), model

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

    def stage(self, image: NDArray[Any], caption: str) -> Stage:
        """An intermediate image of this picture's shape, to be restored when it is asked for."""

        def build() -> NDArray[Any]:
            restored = self.restored(image)
            return restored.view(np.uint8) if restored.dtype == bool else restored

        return Stage(build, caption)

    def cluster_stage(self, clusters: Labels, method: str, by: str = "intensity") -> Stage:
        """The stage of what `clustered` gave."""
        said = f"The {method} method sorted the pixels into {clusters.max()} clusters by {by}."
        return self.stage(clusters, said)

    @property
    def first_stage(self) -> dict[str, Stage]:
        """The skull removal, by its name."""
        said = "Everything outside the brain was removed, so that it cannot be taken for tumour."
        return {"skull removed": self.stage(self.images[0], said)}


def brightest_object(clusters: Labels) -> Mask:
    """The largest object of the brightest cluster: the plainest way from clusters to a tumour."""
    return largest_component(clusters == clusters.max())


def require_contrast(image: Image, mask: Mask) -> None:
    """Refuse an image that shows nothing inside the mask."""
    if not mask.any() or not np.ptp(image[mask]):
        raise InputError(
            "The image is constant inside the brain mask, so there is nothing to outline. "
            "Check that the mask covers the brain in this image."
        )


def paper_result(
    head: Head,
    picture: Picture,
    found: Mask,
    stages: Mapping[str, Stage],
    last: str,
    details: Mapping[str, Any] | None = None,
) -> Segmentation:
    """The result for a tumour `found` on the head's grid. `last` is its boundary's caption."""

    def summary(labels: Labels) -> Summary:
        size = int(np.count_nonzero(labels))
        return () if size else ("No tumour was found.",), {
            "found": size > 0,
            "percent_of_image": 100 * size / labels.size,
            "percent_of_brain": 100 * size / int(np.count_nonzero(picture.whole)),
        }

    last = last if found.any() else "Nothing was left to outline."
    stages = {**stages, "boundary": Stage(lambda: boundary(found).view(np.uint8), last)}
    return Segmentation(
        found.view(np.uint8),
        "tumour",
        {1: "tumour"},
        stages={name: stage.build for name, stage in stages.items()},
        captions={name: stage.caption for name, stage in stages.items()},
        notes=picture.notes,
        doubts=(*picture.doubts, *[NOT_FLAIR] * (bool(found.any()) and head.contrast != "flair")),
        details=details or {},
        summary=summary,
    )


def published_result(
    head: Head,
    picture: Picture,
    tumour: Mask,
    stages: Mapping[str, Stage],
    details: Mapping[str, Any] | None = None,
) -> Segmentation:
    """The result of a published form, whose `tumour` has the picture's shape and stays as it is."""
    found = picture.restored(tumour)
    last = f"The tumour's edge was traced. It encloses {100 * found.mean():.2g}% of the image."
    result = paper_result(head, picture, found, stages, last, details)
    return replace(result, doubts=(*result.doubts, FOR_STUDY)) if found.any() else result
