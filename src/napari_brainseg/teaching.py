"""From scans with the user's labels to a taught model."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_brainseg import __version__
from napari_brainseg.checking import checked
from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.overlap import select, values_in
from napari_brainseg.core.evaluate.regions import (
    BACKGROUND,
    TUMOUR_PARTS,
    kind_named,
    numbering,
    regions_of,
)
from napari_brainseg.core.head import CONTRASTS, Head, Kind
from napari_brainseg.core.options import Option
from napari_brainseg.core.progress import announce, within
from napari_brainseg.core.teaching.designs import ADJUSTING, STRUCTURE, designs_for
from napari_brainseg.core.teaching.learning import learn
from napari_brainseg.core.teaching.lesson import Lesson
from napari_brainseg.core.teaching.route import answer_of, restricted
from napari_brainseg.core.teaching.sparse import drawn_slices, looks_sparse
from napari_brainseg.core.teaching.stored import MOST_LABELS, About, Taught
from napari_brainseg.core.teaching.validation import built_in_dice, matched_labels, validated
from napari_brainseg.core.teaching.view import View
from napari_brainseg.core.teaching.warping import warped
from napari_brainseg.core.threads import one_blas_thread
from napari_brainseg.files.legend import parts_named, unnamed
from napari_brainseg.files.scans.labels import labels_on, open_labels
from napari_brainseg.model import Model, as_contrast, spelled
from napari_brainseg.preparation import mask_on, paths_with, seed_of
from napari_brainseg.scan import Scan

PIPELINE = Option(
    "The built-in pipeline to start from.",
    choices=("auto", "tumour", "lesions", "tissue", "none"),
    name="pipeline",
    kind=str,
    default="auto",
)
IGNORE = "ignore"  # nnU-Net's name for the voxels that nobody judged
_WIDEN = "A model looks only within the brain: give a mask that takes the labels in."
_PROBES = 3  # lessons on which every pipeline is tried
_USEFUL, _GOOD, _BEST = 0.15, 0.5, 0.8  # a pipeline's Dice
_MOST_OF_BRAIN, _OUTSIDE = 0.3, 0.1


class Example(NamedTuple):
    """One case. `read` gives its scan, labels and any brain mask, and is called when needed.

    `names` are what its data set calls the labels.
    """

    title: str
    patient: Hashable
    read: Callable[[], tuple[Scan, Any, Any]]
    names: Mapping[int, str] = {}


@dataclass(frozen=True)
class Settings:
    """The options of `teach`, checked."""

    names: Mapping[int, str] = field(default_factory=dict)
    contrasts: tuple[str, ...] = ()
    pipeline: str = "auto"
    sparse: bool | None = None
    structure: bool | None = None
    seed: int = 0
    insist: bool = False

    @classmethod
    def of(cls, names: Any = None, contrasts: Any = None, rng: Any = 0, **rest: Any) -> "Settings":
        words = contrasts.split(",") if isinstance(contrasts, str) else contrasts or ()
        wanted = {str(word).strip().lower() for word in words}
        if strange := sorted(wanted - set(CONTRASTS)):
            raise InputError(
                f"There is no contrast {strange[0]!r}. Choose from {', '.join(CONTRASTS)}."
            )
        word = str(rest.pop("pipeline", "auto")).lower()
        pipeline = PIPELINE.check(word.replace("tumor", "tumour"))
        chosen = tuple(name for name in CONTRASTS if name in wanted)
        return cls(_names_in(names), chosen, pipeline, seed=seed_of(rng), **rest)


def _names_in(given: Any) -> dict[int, str]:
    """A user's `names=`: a mapping, or text such as "1=lesion,2+3=background"."""
    try:
        if isinstance(given, str):
            items = (item.split("=") for item in given.split(","))
            given = {value: name for values, name in items for value in values.split("+")}
        names = {int(value): str(name).strip() for value, name in dict(given or {}).items()}
        if all(names.values()):
            return {value: name for value, name in names.items() if value}
    except (TypeError, ValueError):
        pass
    raise InputError(
        f'The names {given!r} cannot be read. Give each value one, as in "1=lesion,2=infarct".'
    )


class _FewerContrasts(Exception):
    """A case lacks a contrast that the earlier ones were read with."""

    def __init__(self, shared: tuple[str, ...], note: str) -> None:
        self.shared, self.note = shared, note


@dataclass
class _Course:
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
        answers = {name: answer_of(view, head, brain, name) for name in self.pipelines}
        lesson = Lesson.of(self._patient(example, head), view, labels, known, answers)
        self.lessons.append(lesson)
        outside = 1 - lesson.inside / sum(lesson.sizes.values()) if lesson.sizes else 0
        notes = [*scan.doubts, *prepared.doubts]
        if outside > _OUTSIDE:
            notes.append(f"{outside:.0%} of the labels lie outside the brain. {_WIDEN}")
        if not lesson.sizes:
            notes.append("The labels are empty, so it teaches that there is nothing to find.")
        self.notes += [f"{example.title}: {note}" for note in notes]
        tried = sum(bool(each.inside) for each in self.lessons)
        if tried == _PROBES or (
            tried == 1 and "tumour" in answers and self.agreement("tumour")[1] > _BEST
        ):
            self.settle()

    def settle(self) -> str | None:
        """Keep the pipeline that agrees best with the labels, if any does at all."""
        if self.settings.pipeline == "auto" and not self._settled:
            dice = {name: self.agreement(name)[1] for name in self.pipelines}
            best = sorted(dice, key=dice.__getitem__)[-1:]
            self.pipelines, self._settled = [name for name in best if dice[name] > _USEFUL], True
        return next(iter(self.pipelines), None)

    _settled = False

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


def _course_of(examples: Sequence[Example], settings: Settings) -> _Course:
    contrasts, notes = settings.contrasts, list[str]()
    while True:
        course = _Course(settings, contrasts, list(notes))
        try:
            for number, example in enumerate(examples, 1):
                with _in_case(example, f"Case {number} of {len(examples)}"):
                    course.add(example)
        except _FewerContrasts as fewer:
            contrasts = fewer.shared
            notes.append(fewer.note)
        else:
            return course


@one_blas_thread()
def taught_by(examples: Sequence[Example], settings: Settings, notes: Iterable[str] = ()) -> Model:
    """Read the examples one at a time, learn from them, and test what was learned."""
    if not examples:
        raise InputError("There is nothing to teach from. Give at least one scan with its labels.")
    course = _course_of(examples, settings)
    lessons, values = course.lessons, course.values
    if not values:
        raise InputError("The labels are empty, so there is nothing to learn. Outline something.")
    if not any(lesson.inside for lesson in lessons):
        raise InputError(f"The labels lie outside the brain. {_WIDEN}")
    pipeline = course.settle()
    matched, agreement = course.agreement(pipeline) if pipeline else ({}, 0.0)
    _check_one_numbering(course, pipeline, agreement)
    designs = designs_for(lessons, pipeline, agreement, settings.structure)
    for number, lesson in enumerate(lessons if designs is STRUCTURE else (), 1):
        announce(f"Deforming the template: case {number} of {len(lessons)}")
        view, labels, known = lesson.opened(None)
        lesson.keep(warped(view), labels, known)

    fit, trials = learn(lessons, values, pipeline, designs, settings.seed)
    has_parts = pipeline == "tumour" and agreement > _GOOD
    kind, names = _legend(values, course.names, matched if has_parts else {})
    regions = regions_of(kind, numbering(kind, values, names if kind == "taught" else {}, "labels"))
    if len(regions) == 2 or kind == "tumour":  # The foreground is there under its own name.
        del regions["foreground"]
    verdict = validated(
        lessons, trials, values, regions, pipeline, matched, adjusting=designs is ADJUSTING
    )
    about = About(
        software=__version__,
        ndim=course.ndim,
        contrasts=course.contrasts,
        kind=kind,
        names=names,
        cases=len(lessons),
        patients=len({lesson.patient for lesson in lessons}),
        pipeline=pipeline,
        matched=matched,
        weight=verdict.decision.weight,
        cut=verdict.decision.cut,
        scores=verdict.scores,
        confidence=verdict.confidence,
        blobs={v: rows.astype(float).round(2).tolist() for v, rows in fit.prior.blobs.items()},
    )
    taught = Taught.of(about, {"gate": fit.gate, "voxels": fit.voxels})
    return Model(taught, (*notes, *course.notes), paths=tuple(course.paths))


def _check_one_numbering(course: _Course, pipeline: str | None, agreement: float) -> None:
    """BraTS has called the enhancing tumour both 3 and 4, and cohorts often mix the two."""
    apart = not any({3, 4} <= lesson.sizes.keys() for lesson in course.lessons)
    tumour = pipeline == "tumour" and agreement > _GOOD
    if tumour and apart and course.values == (1, 2, 3, 4) and not course.names:
        raise InputError(
            "Some cases have the label 3 and others 4. If both are the enhancing tumour, give them "
            'one name: "1=necrotic,2=oedema,3+4=enhancing". If they differ, name each.'
        )


def _legend(
    values: tuple[int, ...], stated: Mapping[int, str], tumour: Mapping[int, int]
) -> tuple[Kind, dict[int, str]]:
    """A built-in kind only for its own parts in its own numbering.

    Labels without names are a tumour's parts if the pipeline's own are matched to them so.
    """
    if not stated and len(values) == 3:
        stated = {value: TUMOUR_PARTS[part] for part, value in tumour.items()}
        stated = stated if len(stated) == len(values) else {}
    names = {value: stated.get(value, unnamed(value)) for value in values}
    parts = parts_named(names)
    kind = kind_named(parts)
    if kind in ("tumour", "lesions", "tissue"):
        with suppress(InputError):
            if numbering(kind, values, {}, "labels") == parts:
                return kind, names
    return "taught", names
