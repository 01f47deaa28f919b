"""From labels and strokes to corrected labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from napari_brainseg.core.anatomy.brain import remarks_on_brain
from napari_brainseg.core.arrays import Box, Image, Labels, Mask, Seed
from napari_brainseg.core.detect import METHOD
from napari_brainseg.core.detect.shipped import shipped_model
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.core.evaluate.regions import CAVITY_NAME, CAVITY_VALUE
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.learning.networks import Networks
from napari_brainseg.core.progress import announce
from napari_brainseg.core.refine.guide import Guide
from napari_brainseg.core.refine.parts import most_similar_labels, tumour_parts
from napari_brainseg.core.refine.spreading import propagate
from napari_brainseg.core.refine.strokes import (
    ADD,
    NAMED,
    REMOVE,
    check_strokes,
    crossed_out,
    indices_of,
    joined_to,
    length_of,
    loop_around,
    loops_of,
    missing_lesions,
    split_strokes,
    with_fragments,
)
from napari_brainseg.core.refine.surroundings import StrokeRequest

# These values were set by hand.
_SLIP_SHARE = 0.1  # of a stroke may cross the border without moving it
# A stroke longer than this acts out to this share of its length.
_LONG_MM, _SWEEP_SHARE = 45.0, 0.6
_LOOP_OFFSET = 0.15  # A loop asks for all of the lesion, so the threshold is lower.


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
    is_slice_tumour : bool
        Whether the labels are a tumour in a slice, whose ring `method` and `rng` trace.
    networks : mapping of str to Network
        Those that spread a stroke.
    """

    head: Head
    guide: Callable[[], Guide]
    parts: Mapping[int, int] = field(default_factory=dict)
    default: int = 1
    is_slice_tumour: bool = False
    method: str = METHOD
    rng: Seed = 0
    networks: Networks = field(default_factory=lambda: shipped_model("strokes", 3))

    def __call__(self, labels: Labels, strokes: Labels, keep: Mask | None = None) -> Labels:
        """New labels. Voxels in `keep` change only where a stroke covers them.

        All three arrays have the head's shape. `strokes` holds `ADD`, `REMOVE` or `NAMED` + k.
        """
        check_strokes(strokes)
        drawn = list(split_strokes(strokes, self.head.spacing))
        highest = max([*(value - NAMED for value, _ in drawn), self.default, *self.parts.values()])
        fits = highest <= np.iinfo(labels.dtype).max
        before, labels = labels, labels.astype(labels.dtype if fits else np.int32, order="K")
        protected = keep
        if len({value for value, _ in drawn}) > 1:
            protected = strokes != 0 if keep is None else keep | (strokes != 0)
        if self.is_slice_tumour:
            self._trace(labels, strokes)
        for value, marks in drawn:
            announce("Following the stroke")
            if self.is_slice_tumour and value < NAMED:
                continue
            if value == REMOVE:
                self._remove(labels, marks, protected, strokes)
            elif value == ADD and (loop := loop_around(strokes, marks)):
                self._complete(labels, marks, keep, *loop)
            else:
                self._add(labels, marks, value, protected)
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

    def _add(self, labels: Labels, marks: Labels, value: int, protected: Mask | None) -> None:
        if not labels[*marks.T].any() and (automatic := self.guide().nesting) is not None:
            self._put(labels, *missing_lesions(automatic, labels, marks), value)
        under = labels[*marks.T]
        wrong = under == 0 if value == ADD else under != value - NAMED
        if wrong.mean() <= _SLIP_SHARE:
            return
        guide, stroke = self.guide(), StrokeRequest(marks[wrong], adds=True, editable=(0,))
        # It takes from the labels that it lies on, and so can move the border between parts.
        taken, counts = np.unique(under[wrong], return_counts=True)
        taken = taken[counts > _SLIP_SHARE * counts.max()]
        if taken.any():
            nestings = {label: nesting for nesting, label in self.parts.items() if guide.splits}
            guide = guide.of_part(nestings.get(value - NAMED))
            stroke = replace(stroke, inner=(value - NAMED,), editable=tuple(taken.tolist()))
        if (length := length_of(marks, self.head.spacing)) > _LONG_MM:
            stroke = replace(stroke, sweep=_SWEEP_SHARE * length)
        self._grow(guide, labels, stroke, value, protected)

    def _complete(
        self, labels: Labels, marks: Labels, keep: Mask | None, plane: Box, loop: Mask
    ) -> None:
        """Add the lesion that a loop surrounds, and what its outline still lacks."""
        outside = labels[plane][~loop]
        self._add(labels, marks, ADD, keep)
        stroke = StrokeRequest(marks, adds=True, editable=(0,), threshold_offset=_LOOP_OFFSET)
        self._grow(self.guide(), labels, stroke, ADD, keep)
        labels[plane][~loop] = outside

    def _grow(
        self,
        guide: Guide,
        labels: Labels,
        stroke: StrokeRequest,
        value: int,
        protected: Mask | None,
    ) -> None:
        if (found := propagate(guide, labels, stroke, protected, self.networks)) is None:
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
            changed = with_fragments(changed, ~labelled)
        self._put(labels, box, changed, value)

    def _remove(
        self, labels: Labels, marks: Labels, protected: Mask | None, strokes: Labels
    ) -> None:
        if not (wrong := labels[*marks.T] != 0).any():
            return
        box, removed = crossed_out(labels, marks[wrong], self.head.spacing, protected, strokes)
        labels[box][removed] = 0
        if (wrong := labels[*marks.T] != 0).mean() <= _SLIP_SHARE:
            return
        stroke = StrokeRequest(marks[wrong], adds=False)
        if (found := propagate(self.guide(), labels, stroke, protected, self.networks)) is not None:
            box, changed = found
            changed = joined_to(changed, box, stroke.points)
            labels[box][with_fragments(changed, labels[box] != 0)] = 0

    def _put(self, labels: Labels, box: Box, changed: Mask, value: int) -> None:
        if value == ADD:
            self._fill(labels, indices_of(changed, box))
        else:
            labels[box][changed] = value - NAMED

    def _fill(self, labels: Labels, points: Labels) -> None:
        """Label the (n, ndim) voxels as the image suggests."""
        if not len(points):
            return
        if self.parts and (guide := self.guide()).splits:
            labels[*points.T] = tumour_parts(guide, points, self.parts, self.networks["parts"])
        else:
            labels[*points.T] = most_similar_labels(
                self.guide, labels, points, self.head.spacing, self.default
            )


def corrected_segmentation(
    found: Segmentation, strokes: Labels, refiner: Refiner, mask: Mask | None
) -> Segmentation:
    """The result after strokes of the head's shape. It has no confidence, nor doubts of it."""
    labels, rated = found.labels, found.confidence is not None
    # In a slice, a loop says where the lesion is, so a doubted outline elsewhere is dropped.
    if refiner.is_slice_tumour and found.doubts and loops_of(strokes):
        labels = np.zeros_like(labels)
    if found.names.get(CAVITY_VALUE) == CAVITY_NAME:
        labels = correct_beside_cavity(refiner, labels, strokes, None, [CAVITY_VALUE])
    else:
        labels = refiner(labels, strokes)
    if found.probabilities is not None:
        found = replace(found, probabilities=_edited(found, found.probabilities, labels, strokes))
    doubts = remarks_on_brain(refiner.head, mask)[1] if rated else found.doubts
    return replace(found, labels=labels, doubts=doubts, confidence=None)


def _edited(
    found: Segmentation, before: Callable[[], Image], labels: Labels, strokes: Labels
) -> Callable[[], Image]:
    """Probabilities that are 0 or 1 wherever the strokes decided."""

    def probabilities() -> Image:
        maps = before()
        if len(maps) == 1:
            old, new = found.labels[None] > 0, labels[None] > 0
        else:
            old, new = (np.stack([x == n for n in found.names]) for x in (found.labels, labels))
        return np.where((old != new).any(axis=0) | (strokes > 0), new, maps)

    return probabilities


def correct_beside_cavity(
    correct: Callable[[Labels, Labels, Mask | None], Labels],
    labels: Labels,
    strokes: Labels,
    keep: Mask | None,
    values: Sequence[int],
) -> Labels:
    """Correct a resection cavity, which has these `values`, and the lesion as separate objects.

    All the arrays are (M, N[, P]).
    """
    drawn_as_cavity = select(strokes, [NAMED + value for value in values])
    if drawn_as_cavity.any():
        labels = correct(labels, strokes * drawn_as_cavity, keep)
        strokes = strokes * ~drawn_as_cavity
    cavity, removing = select(labels, values), strokes == REMOVE
    lesion = correct(labels * ~cavity, strokes, keep)
    if (cavity & removing).any():
        cavity &= drawn_as_cavity | (correct(labels * cavity, strokes * removing, keep) != 0)
    return np.where(cavity & (strokes == 0), labels, lesion)
