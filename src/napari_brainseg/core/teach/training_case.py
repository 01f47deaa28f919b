"""One scan with the user's labels, which may lie on a few slices only, kept small in memory."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from isal import isal_zlib
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Labels, Mask, Spacing
from napari_brainseg.core.evaluate.overlap import Contingency, values_in
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.teach.model_input import BuiltInResult, ModelInput
from napari_brainseg.core.teach.prior import Cloud

_POINTS = 4000  # sampled of each label; not tuned
_FILLED_MM = 6.0  # how far a sparse label extends to slices that were not outlined; by hand
# Labels look sparse in slices up to this thick, above this area, and if this share of them has no
# label in an adjacent slice. Set by hand.
_THICKEST_MM, _LEAST_MM2, _ISOLATED_SHARE = 3.5, 150.0, 0.9


class _Compressed:
    """An object, compressed in memory. It never leaves the process."""

    def __init__(self, content: Any) -> None:
        # Out of band, arrays are not copied under the interpreter's lock, which a window needs.
        arrays: list[pickle.PickleBuffer] = []
        self._rest = isal_zlib.compress(pickle.dumps(content, 5, buffer_callback=arrays.append), 1)
        self._arrays = [isal_zlib.compress(each.raw(), 1) for each in arrays]

    def __call__(self) -> Any:
        # A bytearray keeps the array writable.
        arrays = (bytearray(isal_zlib.decompress(each)) for each in self._arrays)
        return pickle.loads(isal_zlib.decompress(self._rest), buffers=arrays)


@dataclass(eq=False)
class TrainingCase:
    """A scan with its labels, and the results of the pipelines that a model may start from.

    Attributes
    ----------
    patient : int
        Cases of one patient are always in the same fold.
    label_voxels : dict of int to int
        The voxels of each label, those outside the brain included.
    voxels_in_brain : int
        How many of them lie in the brain, where alone a model looks.
    agreement : dict of str to Contingency
        For each pipeline, its labels against the user's.
    clouds : dict of int to Cloud
        Where a volume's labels lie in the template.
    unedited : bool
        Whether the labels are known to be this package's own, as it made them.
    """

    patient: int
    label_voxels: dict[int, float]
    voxels_in_brain: int = 0
    agreement: dict[str, Contingency] = field(default_factory=dict)
    clouds: dict[int, Cloud] = field(default_factory=dict)
    unedited: bool = False
    _results: dict[str, _Compressed] = field(default_factory=dict)
    _content: _Compressed = field(init=False)

    @classmethod
    def of(
        cls,
        patient: int,
        inputs: ModelInput,
        labels: Labels,
        annotated: Mask | None,
        results: Mapping[str, BuiltInResult],
    ) -> "TrainingCase":
        """`labels` lie on the head's grid, and so does `annotated`, the part that was outlined."""
        values, counts = np.unique(labels[labels != 0], return_counts=True)
        scale = inputs.grid.fine_brain.size / labels[inputs.frame.box].size
        case = cls(patient, dict(zip(values.tolist(), (counts * scale).tolist(), strict=True)))
        labels = inputs.to_fine(labels) * inputs.grid.fine_brain
        annotated = inputs.grid.fine_brain & (annotated is None or inputs.to_fine(annotated) > 0)
        for name, result in results.items():
            case._results[name] = _Compressed(result)
            case.agreement[name] = Contingency.of(result.labels * annotated, labels)
        case.store(inputs, labels, annotated)
        return case

    def store(self, inputs: ModelInput, labels: Labels, annotated: Mask) -> None:
        """Compress the input, and its labels and annotated voxels on the fine grid."""
        self._content = _Compressed((replace(inputs, built_in=None), labels, annotated))
        self.voxels_in_brain = int(np.count_nonzero(labels))
        if inputs.to_template is not None:
            self.clouds = _clouds(inputs, labels, annotated)

    def load(self, pipeline: str | None) -> tuple[ModelInput, Labels, Mask]:
        """What `store` was given, with a pipeline's result in the input."""
        inputs, labels, annotated = self._content()
        return replace(inputs, built_in=pipeline and self._results[pipeline]()), labels, annotated

    def release(self) -> None:
        """Free the images, once they have been sampled for the last time."""
        del self._content
        self._results.clear()


def _clouds(inputs: ModelInput, labels: Labels, annotated: Mask) -> dict[int, Cloud]:
    spacing = inputs.grid.fine_spacing
    if labels.any() and not np.array_equal(annotated, inputs.grid.fine_brain):
        # Between the outlined slices, use the nearest one's labels.
        labels, box = labels.copy(), bounding_box(labels > 0, _FILLED_MM, spacing)
        distance, nearest = ndi.distance_transform_edt(
            ~annotated[box], spacing, return_indices=True
        )
        labels[box] = labels[box][tuple(nearest)] * (distance < _FILLED_MM)
    clouds, rng = {}, np.random.default_rng(0)
    index = np.flatnonzero(labels)
    held = labels.take(index)
    for value in values_in(held):
        own = index[held == value]
        some = rng.choice(own, min(len(own), _POINTS), replace=False)
        places = inputs.places(np.unravel_index(some, labels.shape), labels.shape)
        clouds[value] = places, len(own) * float(np.prod(spacing))
    return clouds


def drawn_slices(outlined: Mask) -> Mask:
    """The fewest whole slices of an (M, N, P) mask that hold all of it, in one plane on a tie."""
    voxels = np.array(np.nonzero(outlined))
    # On a tie the last axis wins, which is the axial one.
    covers = [[(axis, at) for at in np.unique(voxels[axis])] for axis in (2, 1, 0)]
    mixed: list[tuple[int, int]] = []
    while voxels.size and 2 * len(mixed) < min(map(len, covers)):
        counts = [np.bincount(each) for each in voxels]
        axis = max((2, 1, 0), key=lambda axis: counts[axis].max())
        mixed.append((axis, int(counts[axis].argmax())))
        voxels = voxels[:, voxels[axis] != mixed[-1][1]]
    annotated = np.zeros(outlined.shape, bool)
    for axis, at in min(covers, key=len) if voxels.size else min([*covers, mixed], key=len):
        annotated.swapaxes(0, axis)[at] = True
    return annotated


def looks_sparse(outlined: Mask, spacing: Spacing) -> bool:
    """Whether an (M, N, P) mask, with `spacing` in mm, is broad sheets that are one slice thick."""
    part = outlined[bounding_box(outlined)]
    total = np.count_nonzero(part)
    for axis, step in enumerate(spacing):
        slices = part.swapaxes(0, axis)
        joined = np.count_nonzero(slices[1:] & slices[:-1])
        broad = total * np.prod(spacing) / step > _LEAST_MM2
        if step <= _THICKEST_MM and broad and joined < (1 - _ISOLATED_SHARE) * total / 2:
            return True
    return False
