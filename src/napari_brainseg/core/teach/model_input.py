"""A head as a taught model sees it: the brain's box, each contrast normalised, at two scales."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.anatomy.brain import working_grid_of
from napari_brainseg.core.anatomy.volume import anatomy_of
from napari_brainseg.core.anatomy.working_grid import Window, WorkingGrid
from napari_brainseg.core.arrays import Image, Index, Labels, Mask
from napari_brainseg.core.detect.detector import contrasts_of
from napari_brainseg.core.head import Head, Kind, Segmentation
from napari_brainseg.core.learning.normalising import Normalised, normalise
from napari_brainseg.core.ndimage.resampling import resample_to
from napari_brainseg.core.registration.demons import deform_template
from napari_brainseg.core.registration.sampling import sample_linear
from napari_brainseg.core.registration.transforms import cropping, rescaling, transform_points
from napari_brainseg.core.threads import in_parallel

# Normalised images lie within ±6. In bytes, a hundred cases fit in memory.
_BYTE_SCALE = np.float32(21)


class BuiltInResult(NamedTuple):
    """A built-in pipeline's labels, and its probability of any label from 0 to 255."""

    kind: Kind
    labels: Labels
    proba: NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class ModelInput:
    """The fine grid is the brain's box, in the head's voxels unless those are far under 1 mm.

    Attributes
    ----------
    frame : Window
        Where the fine grid lies on the head's.
    grid : WorkingGrid
        The working grid over the fine one.
    contrasts, images : dict
        Each contrast on the working grid, and on the fine grid in bytes.
    to_template : (4, 4) ndarray, optional
        A volume's fine index to template mm.
    built_in : BuiltInResult, optional
        That of the pipeline that the model starts from.
    shifts : (3, ...) ndarray, optional
        On the working grid, the template mm by which a deformable fit moves each voxel further.
    """

    frame: Window
    grid: WorkingGrid
    contrasts: dict[str, Normalised]
    images: dict[str, NDArray[np.int8]]
    to_template: Image | None
    built_in: BuiltInResult | None = None
    shifts: Image | None = None

    @classmethod
    def of(cls, head: Head, mask: Mask | None) -> "ModelInput":
        grid, known = working_grid_of(head, mask), contrasts_of(head, mask)
        frame = grid.window(np.ones(grid.share.shape, bool))
        brain = frame.cut(grid.fine_brain) >= 0.5

        def normalised(name: str) -> tuple[Normalised, NDArray[np.int8]]:
            contrast = known[name] if name != "pd" else normalise(grid, head.images[name], "t2")
            fine = contrast.within(frame, head.images[name])
            fine *= brain if contrast.covered is None else frame.upsample(contrast.covered) > 0.5
            # The gain is no longer needed, and is as large as the image.
            return replace(contrast, gain=np.ones(())), np.rint(fine * _BYTE_SCALE).astype(np.int8)

        contrasts, images = zip(*in_parallel(normalised, head.images), strict=True)
        to_template = None
        if brain.ndim == 3:
            to_frame = cropping(frame.box) @ rescaling(
                grid.fine_brain[frame.box].shape, brain.shape
            )
            to_template = anatomy_of(head, mask).to_template @ to_frame
        whole = tuple(slice(0, size) for size in brain.shape)
        return cls(
            frame,
            replace(grid, box=whole, fine_brain=brain, fine_spacing=frame.spacing),
            dict(zip(head.images, contrasts, strict=True)),
            dict(zip(head.images, images, strict=True)),
            to_template,
        )

    def result_of(self, found: Segmentation) -> BuiltInResult:
        """A built-in pipeline's result on the fine grid."""
        labels = self.to_fine(found.labels)
        if found.kind == "tissue" or found.probabilities is None:
            return BuiltInResult(found.kind, labels, (labels > 0) * np.uint8(255))
        proba = self.frame.cut(found.probabilities()[0]) * 255
        return BuiltInResult(found.kind, labels, proba.astype(np.uint8))

    def to_fine(self, labels: NDArray[np.generic]) -> Labels:
        """Labels or a mask of the head's grid, on the fine grid."""
        part = resample_to(labels[self.frame.box], self.grid.fine_brain.shape, labels=True)
        return np.ascontiguousarray(part)

    def image(self, name: str, box: tuple[slice, ...]) -> Image:
        """A normalised contrast within a box of the fine grid."""
        return self.images[name][box] / _BYTE_SCALE

    def affine(self, shape: tuple[int, ...]) -> Image:
        """From an index in any grid of `shape` over a volume's fine one to template mm."""
        assert self.to_template is not None
        return (self.to_template @ rescaling(self.grid.fine_brain.shape, shape)).astype(np.float32)

    def places(self, voxels: Sequence[Index], shape: tuple[int, ...]) -> Image:
        """Where some voxels of such a grid lie, as (3, n) template mm."""
        matrix, points = self.affine(shape), np.array(voxels, np.float32)
        places = transform_points(matrix, points)
        if self.shifts is not None:
            ratio = np.divide(self.shifts.shape[1:], shape)[:, None]
            under = (points + 0.5) * ratio - 0.5
            places += sample_linear(self.shifts, under)
        return places

    def with_deformation(self) -> "ModelInput":
        """A volume's input with its `shifts`."""
        assert self.to_template is not None
        grid, image = self.grid, self.contrasts[self.anatomical].image
        to_template = self.to_template @ rescaling(grid.fine_brain.shape, grid.share.shape)
        shifts = deform_template(image, grid.share, grid.spacing, to_template)
        return replace(self, shifts=self.to_template_axes(shifts))

    def to_template_axes(self, vectors: Image) -> Image:
        """Rotate (3, ...) vectors from a volume's axes to the template's."""
        assert self.to_template is not None
        turn = (self.to_template[:3, :3] / self.grid.fine_spacing).astype(np.float32)
        return np.tensordot(turn, vectors, 1)

    @property
    def anatomical(self) -> str:
        """The contrast that best tells fluid, grey and white matter apart."""
        return next(name for name in ("t1", "t1ce", "t2", "flair", "pd") if name in self.images)
