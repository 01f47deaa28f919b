"""The one route from labels and strokes to corrected labels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from napari_brainseg.core.arrays import Box, Labels, Mask, Seed
from napari_brainseg.core.detect import METHOD
from napari_brainseg.core.detect.shipped import shipped_model
from napari_brainseg.core.head import Head
from napari_brainseg.core.learning.networks import Model
from napari_brainseg.core.progress import announce
from napari_brainseg.core.refine.guide import Guide
from napari_brainseg.core.refine.lesions import (
    joined_to,
    missing_lesions,
    struck_out,
    with_crumbs,
)
from napari_brainseg.core.refine.parts import likest_labels, tumour_parts
from napari_brainseg.core.refine.spreading import spread
from napari_brainseg.core.refine.strokes import (
    ADD,
    NAMED,
    REMOVE,
    check_strokes,
    length_of,
    loop_around,
    separate,
    voxels_in,
)
from napari_brainseg.core.refine.surroundings import Stroke

_SLIP = 0.1  # of a stroke may cross the border without asking for it to move
_LONG_MM = 45.0
_SWEEP = 0.6  # of a long stroke's length
_LOOP_BOLDNESS = 0.15  # A loop asks for all of the lesion, so less evidence will do.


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
        Whether the labels are a tumour in a slice, whose ring `method` and `rng` trace.
    model : mapping of str to Network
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
        check_strokes(strokes)
        drawn = list(separate(strokes, self.head.spacing))
        highest = max([*(value - NAMED for value, _ in drawn), self.default, *self.parts.values()])
        fits = highest <= np.iinfo(labels.dtype).max
        before, labels = labels, labels.astype(labels.dtype if fits else np.int32, order="K")
        held = keep
        if len({value for value, _ in drawn}) > 1:
            held = strokes != 0 if keep is None else keep | (strokes != 0)
        if self.traces:
            self._trace(labels, strokes)
        for value, marks in drawn:
            announce("Following the stroke")
            if self.traces and value < NAMED:
                continue
            if value == REMOVE:
                self._remove(labels, marks, held, strokes)
            elif value == ADD and (loop := loop_around(strokes, marks)):
                self._complete(labels, marks, keep, *loop)
            else:
                self._add(labels, marks, value, held)
        if keep is not None:
            np.copyto(labels, before, where=keep)
        for value, marks in drawn:
            if value == ADD:
                self._fill(labels, marks[labels[*marks.T] == 0])
            else:
                labels[*marks.T] = max(value - NAMED, 0)
        return labels

    def _trace(self, labels: Labels, strokes: Labels) -> None:
        from napari_brainseg.core.refine.slices import corrected_slice

        outline = corrected_slice(self.head, labels != 0, strokes, self.method, self.rng)
        self._fill(labels, np.argwhere(outline & (labels == 0)))
        labels[~outline] = 0

    def _add(self, labels: Labels, marks: Labels, value: int, held: Mask | None) -> None:
        if not labels[*marks.T].any() and (automatic := self.guide().depth) is not None:
            self._put(labels, *missing_lesions(automatic, labels, marks), value)
        under = labels[*marks.T]
        wrong = under == 0 if value == ADD else under != value - NAMED
        if wrong.mean() <= _SLIP:
            return
        guide, stroke = self.guide(), Stroke(marks[wrong], adds=True, open=(0,))
        # It takes from the labels that it lies on, and so can move the border between parts.
        taken, counts = np.unique(under[wrong], return_counts=True)
        taken = taken[counts > _SLIP * counts.max()]
        if taken.any():
            depths = {label: depth for depth, label in self.parts.items() if guide.splits}
            guide = guide.of_part(depths.get(value - NAMED))
            stroke = replace(stroke, inner=(value - NAMED,), open=tuple(taken.tolist()))
        if (length := length_of(marks, self.head.spacing)) > _LONG_MM:
            stroke = replace(stroke, sweep=_SWEEP * length)
        self._grow(guide, labels, stroke, value, held)

    def _complete(
        self, labels: Labels, marks: Labels, keep: Mask | None, plane: Box, loop: Mask
    ) -> None:
        """Add the lesion that a loop surrounds, and what its outline still lacks."""
        outside = labels[plane][~loop]
        self._add(labels, marks, ADD, keep)
        stroke = Stroke(marks, adds=True, open=(0,), boldness=_LOOP_BOLDNESS)
        self._grow(self.guide(), labels, stroke, ADD, keep)
        labels[plane][~loop] = outside

    def _grow(
        self, guide: Guide, labels: Labels, stroke: Stroke, value: int, held: Mask | None
    ) -> None:
        if (found := spread(guide, labels, stroke, held, self.model)) is None:
            return
        box, changed = found
        labelled = labels[box] != 0
        if stroke.inner is not None:
            changed &= joined_to(labelled, box, stroke.points) | ~labelled
            changed = joined_to(changed, box, stroke.points)
        else:
            # A stroke within the outline reaches what it adds through that lesion.
            bridge = labelled & labels[*stroke.points.T].any()
            changed &= joined_to(changed | bridge, box, stroke.points)
            changed = with_crumbs(changed, ~labelled)
        self._put(labels, box, changed, value)

    def _remove(self, labels: Labels, marks: Labels, held: Mask | None, strokes: Labels) -> None:
        if not (wrong := labels[*marks.T] != 0).any():
            return
        box, gone = struck_out(labels, marks[wrong], self.head.spacing, held, strokes)
        labels[box][gone] = 0
        if (wrong := labels[*marks.T] != 0).mean() <= _SLIP:
            return
        stroke = Stroke(marks[wrong], adds=False)
        if (found := spread(self.guide(), labels, stroke, held, self.model)) is not None:
            box, changed = found
            changed = joined_to(changed, box, stroke.points)
            labels[box][with_crumbs(changed, labels[box] != 0)] = 0

    def _put(self, labels: Labels, box: Box, changed: Mask, value: int) -> None:
        if value == ADD:
            self._fill(labels, voxels_in(changed, box))
        else:
            labels[box][changed] = value - NAMED

    def _fill(self, labels: Labels, points: Labels) -> None:
        """Label the (n, ndim) voxels as the image suggests."""
        if not len(points):
            return
        if self.parts and (guide := self.guide()).splits:
            labels[*points.T] = tumour_parts(guide, points, self.parts, self.model["parts"])
        else:
            labels[*points.T] = likest_labels(
                self.guide, labels, points, self.head.spacing, self.default
            )
