"""One scan with the user's labels, kept small while a model is taught."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from isal import isal_zlib
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.evaluate.overlap import Contingency, values_in
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.teach.prior import Cloud
from napari_brainseg.core.teach.view import BuiltIn, View

_POINTS = 4000  # of each label
_FILLED_MM = 6.0


class _Packed:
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
class Lesson:
    """A view with its labels, and the answers of the pipelines that a model may start from.

    Attributes
    ----------
    patient : int
        Lessons that share it are never on both sides of a test.
    sizes : dict of int to int
        The voxels of each label, those outside the brain included.
    inside : int
        How many of them lie in the brain, where alone a model looks.
    agreement : dict of str to Contingency
        For each pipeline, its labels against the user's.
    clouds : dict of int to Cloud
        Where a volume's labels lie in the template.
    unedited : bool
        Whether the labels are known to be this package's own, as it made them.
    """

    patient: int
    sizes: dict[int, float]
    inside: int = 0
    agreement: dict[str, Contingency] = field(default_factory=dict)
    clouds: dict[int, Cloud] = field(default_factory=dict)
    unedited: bool = False
    _answers: dict[str, _Packed] = field(default_factory=dict)
    _content: _Packed = field(init=False)

    @classmethod
    def of(
        cls,
        patient: int,
        view: View,
        labels: Labels,
        known: Mask | None,
        answers: Mapping[str, BuiltIn],
    ) -> "Lesson":
        """`labels` lie on the head's grid, and so does `known`, the part that was outlined."""
        values, counts = np.unique(labels[labels != 0], return_counts=True)
        scale = view.grid.fine_brain.size / labels[view.frame.box].size
        lesson = cls(patient, dict(zip(values.tolist(), (counts * scale).tolist(), strict=True)))
        labels = view.taken(labels) * view.grid.fine_brain
        known = view.grid.fine_brain & (known is None or view.taken(known) > 0)
        for name, answer in answers.items():
            lesson._answers[name] = _Packed(answer)
            lesson.agreement[name] = Contingency.of(answer.labels * known, labels)
        lesson.keep(view, labels, known)
        return lesson

    def keep(self, view: View, labels: Labels, known: Mask) -> None:
        """Hold this view, and its labels and known voxels on the fine grid."""
        self._content = _Packed((replace(view, built_in=None), labels, known))
        self.inside = int(np.count_nonzero(labels))
        if view.to_template is not None:
            self.clouds = _clouds(view, labels, known)

    def opened(self, pipeline: str | None) -> tuple[View, Labels, Mask]:
        """What `keep` was given, with a pipeline's answer in the view."""
        view, labels, known = self._content()
        return replace(view, built_in=pipeline and self._answers[pipeline]()), labels, known

    def close(self) -> None:
        """Free the images, once they have been sampled for the last time."""
        del self._content
        self._answers.clear()


def _clouds(view: View, labels: Labels, known: Mask) -> dict[int, Cloud]:
    spacing = view.grid.fine_spacing
    if labels.any() and not np.array_equal(known, view.grid.fine_brain):
        # Between the outlined slices, the nearest one stands in.
        labels, box = labels.copy(), bounding_box(labels > 0, _FILLED_MM, spacing)
        distance, nearest = ndi.distance_transform_edt(~known[box], spacing, return_indices=True)
        labels[box] = labels[box][tuple(nearest)] * (distance < _FILLED_MM)
    clouds, rng = {}, np.random.default_rng(0)
    index = np.flatnonzero(labels)
    held = labels.take(index)
    for value in values_in(held):
        own = index[held == value]
        some = rng.choice(own, min(len(own), _POINTS), replace=False)
        places = view.places(np.unravel_index(some, labels.shape), labels.shape)
        clouds[value] = places, len(own) * float(np.prod(spacing))
    return clouds
