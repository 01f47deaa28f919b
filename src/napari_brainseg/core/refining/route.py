"""The one route from labels and strokes to corrected labels."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Box, Labels, Mask, Seed, Spacing
from napari_brainseg.core.detect.route import METHOD
from napari_brainseg.core.detect.scorer import Model, shipped_model
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.morphology import bounding_box, dilate
from napari_brainseg.core.progress import announce
from napari_brainseg.core.refining.guide import Guide
from napari_brainseg.core.refining.lesions import joined_to, missing_lesions, struck_out, without_crumbs
from napari_brainseg.core.refining.parts import likest_labels, tumour_parts
from napari_brainseg.core.refining.slices import corrected_slice
from napari_brainseg.core.refining.spreading import spread
from napari_brainseg.core.refining.surroundings import Stroke

ADD, REMOVE = 1, 2
NAMED = 10  # A stroke of NAMED + k stands for the label k.
_ONE_STROKE_MM = 3.0  # Marks within twice this are one stroke.
_SLIP = 0.1  # of a stroke may cross the border without asking for it to move


def check_strokes(values: Labels) -> None:
    """Refuse the painted `values` unless each has a meaning."""
    if len(unknown := np.unique(values[(values < 0) | (values > REMOVE) & (values <= NAMED)])):
        raise InputError(
            f"The strokes hold the values {unknown.tolist()[:9]}. Paint 1 for lesion, 2 for not "
            f"lesion or {NAMED} + k for the label k, and leave the rest 0."
        )


@dataclass(frozen=True, eq=False)
class Refiner:
    """Corrects labels of one head.

    Attributes
    ----------
    head : Head
    guide : callable
        Gives the `Guide`, when a stroke needs one.
    parts : mapping of int to int
        If the labels are a tumour's parts: the value of oedema (1), core (2) and enhancing (3).
    default : int
        What a stroke adds to labels that are empty.
    traces : bool
        Whether the labels are a tumour in a slice.
    """

    head: Head
    guide: Callable[[], Guide]
    parts: Mapping[int, int] = field(default_factory=dict)
    default: int = 1
    traces: bool = False
    method: str = METHOD
    rng: Seed = 0
    model: Model = field(default_factory=lambda: shipped_model("strokes", 3))

    def __call__(self, labels: Labels, strokes: Labels, keep: Mask | None = None) -> Labels:
        """New labels. Voxels in `keep` change only where a stroke covers them."""
        box = bounding_box(strokes, _ONE_STROKE_MM, self.head.spacing)
        points = np.argwhere(strokes[box]) + [side.start for side in box]
        painted = strokes[*points.T]
        check_strokes(painted)
        highest = max(int(painted.max(initial=0)) - NAMED, self.default, *self.parts.values())
        fits = highest <= np.iinfo(labels.dtype).max
        before, labels = labels, labels.astype(labels.dtype if fits else np.int32, order="K")
        if len(np.unique(painted)) > 1:
            keep = strokes != 0 if keep is None else keep | (strokes != 0)
        if self.traces:
            self._trace(labels, np.where(strokes > NAMED, 0, strokes), keep)
        # Each stroke first takes its own voxels, so that the others keep clear of them.
        for value, marks in _separate(strokes, box, self.head.spacing):
            announce("Following the stroke")
            if value == REMOVE and not self.traces:
                self._remove(labels, marks, keep, strokes)
            elif value > NAMED or not self.traces:
                self._add(labels, marks, value, keep)
        if keep is not None:
            np.copyto(labels, before, where=keep & (strokes == 0))
        labels[*points[painted == REMOVE].T] = 0
        labels[*points[painted > NAMED].T] = painted[painted > NAMED] - NAMED
        self._fill(labels, points[(painted == ADD) & (labels[*points.T] == 0)])
        return labels

    def _trace(self, labels: Labels, strokes: Labels, keep: Mask | None) -> None:
        outline = corrected_slice(self.head, labels != 0, strokes, self.method, self.rng)
        self._fill(labels, np.argwhere(outline & (labels == 0)))
        labels[~outline] = 0

    def _add(self, labels: Labels, marks: Labels, value: int, keep: Mask | None) -> None:
        if not labels[*marks.T].any() and (automatic := self.guide().depth) is not None:
            if automatic[*marks.T].any():
                self._put(labels, *missing_lesions(automatic, labels, marks), value)
        under = labels[*marks.T]
        wrong = under == 0 if value == ADD else under != value - NAMED
        if wrong.mean() <= _SLIP:
            return
        guide, stroke = self.guide(), Stroke(marks[wrong], adds=True, open=(0,))
        if value > NAMED and (under[wrong].any() or not self.parts):
            # It takes from the labels that it lies on, and so moves the border between parts.
            taken, counts = np.unique(under[wrong], return_counts=True)
            taken = tuple(taken[counts > _SLIP * counts.sum()].tolist())
            if taken != (0,):
                depths = {label: depth for depth, label in self.parts.items() if guide.splits}
                guide = guide.of_part(depths.get(value - NAMED))
                stroke = Stroke(marks[wrong], True, (value - NAMED,), taken)
        if (found := spread(guide, labels, stroke, keep, self.model)) is None:
            return
        box, changed = found
        changed = joined_to(changed, box, stroke.points)
        if stroke.inner is None:
            changed = without_crumbs(labels[box] == 0, changed)
        else:
            within = joined_to(labels[box] != 0, box, stroke.points)
            changed &= within | (labels[box] == 0)
        self._put(labels, box, changed, value)

    def _put(self, labels: Labels, box: Box, changed: Mask, value: int) -> None:
        if value == ADD:
            self._fill(labels, np.argwhere(changed) + [side.start for side in box])
        else:
            labels[box][changed] = value - NAMED

    def _remove(self, labels: Labels, marks: Labels, keep: Mask | None, strokes: Labels) -> None:
        wrong = labels[*marks.T] != 0
        if not wrong.any():
            return
        box, gone = struck_out(labels, marks[wrong], self.head.spacing, keep, strokes)
        labels[box][gone] = 0
        wrong = labels[*marks.T] != 0
        if wrong.mean() <= _SLIP:
            return
        stroke = Stroke(marks[wrong], adds=False)
        if (found := spread(self.guide(), labels, stroke, keep, self.model)) is not None:
            box, changed = found
            changed = joined_to(changed, box, stroke.points)
            labels[box][without_crumbs(labels[box] != 0, changed)] = 0

    def _fill(self, labels: Labels, points: Labels) -> None:
        """Label the (n, ndim) voxels as the image suggests."""
        if not len(points):
            return
        guide = self.guide()
        if self.parts and guide.splits:
            labels[*points.T] = tumour_parts(guide, points, self.parts, self.model["parts"])
        else:
            labels[*points.T] = likest_labels(guide, labels, points, self.default)


def _separate(strokes: Labels, box: Box, spacing: Spacing) -> Iterator[tuple[int, Labels]]:
    """Each stroke's value and (n, ndim) voxels. Those that remove come first."""
    own, start = strokes[box], [side.start for side in box]
    for value in sorted(np.unique(own[own != 0]).tolist(), key=lambda each: each != REMOVE):
        groups, _ = ndi.label(
            dilate(own == value, _ONE_STROKE_MM, spacing), np.ones((3,) * own.ndim)
        )
        points = np.argwhere(own == value)
        numbers = groups[*points.T]
        for number in np.unique(numbers):
            yield value, points[numbers == number] + start
