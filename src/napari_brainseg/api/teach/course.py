"""Reading examples one at a time, and checking that they belong together."""

import hashlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_brainseg.api.input_checks import checked
from napari_brainseg.api.model import as_contrast, spelled
from napari_brainseg.api.preparation import mask_on, paths_with
from napari_brainseg.api.scan import Scan
from napari_brainseg.api.teach.settings import Settings
from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.detect.tumour import tumour
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.label_names import BACKGROUND, IGNORE
from napari_brainseg.core.evaluate.overlap import select, values_in
from napari_brainseg.core.head import Head
from napari_brainseg.core.progress import within
from napari_brainseg.core.teach.lesson import Lesson
from napari_brainseg.core.teach.route import restricted
from napari_brainseg.core.teach.sparse import drawn_slices, looks_sparse
from napari_brainseg.core.teach.start import answer_of, answers_of, shipped_detectors
from napari_brainseg.core.teach.stored import MOST_LABELS, fingerprints_of
from napari_brainseg.core.teach.validation import SLICE_PIPELINE, built_in_dice, matched_labels
from napari_brainseg.core.teach.view import View
from napari_brainseg.files.legend import unnamed
from napari_brainseg.files.scans.labels import labels_on, open_labels
from napari_brainseg.render.origin import is_unedited

WIDEN = "A model looks only within the brain: give a mask that takes the labels in."
_PROBES = 3  # lessons on which every pipeline is tried
_USEFUL, _BEST = 0.15, 0.8  # a pipeline's Dice
_MOST_OF_BRAIN, _OUTSIDE = 0.3, 0.1


class Example(NamedTuple):
    """One case. `read` gives its scan, labels and any brain mask, and is called when needed.

    `names` are what its data set calls the labels. `unedited` says that they are our own output.
    """

    title: str
    patient: Hashable
    read: Callable[[], tuple[Scan, Any, Any]]
    names: Mapping[int, str] = {}
    unedited: bool = False


class _FewerContrasts(Exception):
    """A case lacks a contrast that the earlier ones were read with."""

    def __init__(self, shared: tuple[str, ...], note: str) -> None:
        self.shared, self.note = shared, note


@dataclass
class Course:
    """The lessons so far, and what they have in common."""

    settings: Settings
    contrasts: tuple[str, ...]
    notes: list[str]
    ndim: int = 0
    lessons: list[Lesson] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)
    patients: dict[Hashable, int] = field(default_factory=dict)
    pipelines: list[str] = field(default_factory=list)
    fingerprints: set[str] = field(default_factory=set)
    _settled: bool = False

    def __post_init__(self) -> None:
        options = {"auto": ["tumour", "lesions", "tissue"], "none": []}
        self.pipelines = options.get(self.settings.pipeline, [self.settings.pipeline])

    def add(self, example: Example) -> None:
        scan, source, mask = example.read()
        self.paths += paths_with(scan, {"labels": source, "mask": mask})
        labels, known = self._labels(example, scan, source)
        brain = mask_on(scan.grid, mask)
        prepared = checked(scan, mask=brain, insist=self.settings.insist)
        head = self._head(example, prepared.head)
        known = self._known(labels, known, head)
        view = View.of(head, brain)
        if len(self.pipelines) > 1 and labels.any():
            filling = np.count_nonzero(labels) / np.count_nonzero(view.grid.fine_brain)
            filling *= view.grid.fine_brain.size / labels[view.frame.box].size
            if filling < _MOST_OF_BRAIN * (1 if known is None else known.mean()):
                self.pipelines = [name for name in self.pipelines if name != "tissue"]
        answers = answers_of(
            view, head, brain, self.pipelines, shipped_detectors("tissue", self.ndim)
        )
        if self.ndim == 2 and "tumour" in answers:
            answers[SLICE_PIPELINE] = answer_of(view, head, partial(tumour, head, mask=brain))
        lesson = Lesson.of(self._patient(example, head), view, labels, known, answers)
        lesson.unedited = example.unedited or is_unedited(source)
        self.lessons.append(lesson)
        self.fingerprints |= fingerprints_of(head)
        outside = 1 - lesson.inside / sum(lesson.sizes.values()) if lesson.sizes else 0
        notes = [*scan.doubts, *prepared.doubts]
        if outside > _OUTSIDE:
            notes.append(f"{outside:.0%} of the labels lie outside the brain. {WIDEN}")
        if not lesson.sizes:
            notes.append("The labels are empty, so it teaches that there is nothing to find.")
        self.notes += [f"{example.title}: {note}" for note in notes]
        tried = sum(bool(each.inside) for each in self.lessons)
        plain = tried == 1 and "tumour" in answers and self.agreement("tumour")[1] > _BEST
        if plain or tried == _PROBES:
            self.settle()

    def settle(self) -> str | None:
        """Keep the pipeline that agrees best with the labels, if any does at all."""
        if self.settings.pipeline == "auto" and not self._settled:
            dice = {name: self.agreement(name)[1] for name in self.pipelines}
            best = sorted(dice, key=dice.__getitem__)[-1:]
            self.pipelines, self._settled = [name for name in best if dice[name] > _USEFUL], True
        return next(iter(self.pipelines), None)

    def agreement(self, pipeline: str) -> tuple[dict[int, int], float]:
        """A pipeline's labels as the user's, and its mean Dice for them all together."""
        matched = matched_labels([each.agreement[pipeline] for each in self.lessons])
        labelled = [each for each in self.lessons if each.sizes]
        dice = [built_in_dice(each, pipeline, matched, self.values) for each in labelled]
        return matched, float(np.mean(dice))

    @property
    def values(self) -> tuple[int, ...]:
        return tuple(sorted({value for lesson in self.lessons for value in lesson.sizes}))

    def _labels(self, example: Example, scan: Scan, source: Any) -> tuple[Labels, Mask | None]:
        """The labels that are to be learned, with the core's axes, and what is not ignored."""
        opened = open_labels(source, "labels", like=scan.grid)
        labels = scan.grid.to_core(labels_on(source, scan.grid, "label image", opened))
        labels = labels.view(np.uint8) if labels.dtype == bool else labels
        stated = {v: n for v, n in opened.legend.names.items() if n != unnamed(v)}
        names = {**stated, **example.names, **self.settings.names}
        values, known = values_in(labels), None
        if len({*values, *self.values}) > MOST_LABELS or min(values, default=0) < 0:
            raise InputError(
                f"The labels hold {len(values):,} values from {values[0]} to {values[-1]}, and a "
                f"model learns at most {MOST_LABELS}, from 1 up. Give the scan, then its labels."
            )
        if ignored := [value for value in values if names.get(value) == IGNORE]:
            known = ~select(labels, ignored)
        renumbered = labels
        for value in filter(names.__contains__, values):
            name = names[value]
            first = min(each for each in names if names[each] == name)
            first *= name not in (BACKGROUND, IGNORE)
            if first != value:
                renumbered = np.where(labels == value, labels.dtype.type(first), renumbered)
            if first and (other := self.names.setdefault(first, name)) != name:
                raise InputError(
                    f"The label {first} is {name!r} here, but {other!r} in an earlier case. "
                    "Number them alike or, if they are the same, state the labels' names."
                )
        return renumbered, known

    def _known(self, labels: Labels, known: Mask | None, head: Head) -> Mask | None:
        if labels.ndim == 2 or known is not None:
            return known
        if self.settings.sparse:
            if not labels.any():
                raise InputError("The labels are empty, so no slice is outlined. Leave it out.")
            return drawn_slices(labels > 0)
        if self.settings.sparse is None and looks_sparse(labels > 0, head.spacing):
            raise InputError(
                "The labels seem to be drawn on a few slices only. If so, say sparse=True "
                "(--sparse). If they are complete, say sparse=False (--complete)."
            )
        return None

    def _head(self, example: Example, head: Head) -> Head:
        """The head in the contrasts that all cases share."""
        self.ndim = self.ndim or head.lead.ndim
        if head.lead.ndim != self.ndim:
            raise InputError("One model cannot learn from both slices and volumes. Teach two.")
        self.contrasts = self.contrasts or tuple(head.images)
        head = as_contrast(head, self.contrasts)
        if missing := [name for name in self.contrasts if name not in head.images]:
            shared = tuple(name for name in self.contrasts if name in head.images)
            if self.settings.contrasts or not shared:
                raise InputError(
                    f"The scan has no {spelled(missing, 'or')}: it has {spelled(head.images)}. "
                    "All cases must share the contrasts that are taught. Give each by name."
                )
            said = f"{example.title} has no {spelled(missing, 'or')}"
            raise _FewerContrasts(shared, f"{said}, so the model is taught without.")
        if unused := [name for name in head.images if name not in self.contrasts]:
            note = f"Not every case has {spelled(unused)}, so the model is taught without."
            self.notes += [note] * (note not in self.notes and self.settings.contrasts == ())
        return restricted(head, self.contrasts)

    def _patient(self, example: Example, head: Head) -> int:
        """The same image under two names is one patient."""
        image = hashlib.sha256(head.lead[(slice(None, None, 3),) * self.ndim].tobytes()).digest()
        number = self.patients.get(image, self.patients.get(example.patient, len(self.lessons)))
        return self.patients.setdefault(image, self.patients.setdefault(example.patient, number))


@contextmanager
def _in_case(example: Example, progress: str) -> Iterator[None]:
    try:
        with within(progress):
            yield
    except InputError as error:
        raise InputError(f"{example.title}: {error}") from error


def course_of(examples: Sequence[Example], settings: Settings) -> Course:
    contrasts, notes = settings.contrasts, list[str]()
    while True:
        course = Course(settings, contrasts, list(notes))
        try:
            for number, example in enumerate(examples, 1):
                with _in_case(example, f"Case {number} of {len(examples)}"):
                    course.add(example)
        except _FewerContrasts as fewer:
            contrasts = fewer.shared
            notes.append(fewer.note)
        else:
            return course
