"""The options of teaching, and reading examples one at a time to check that they agree."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_brainseg.api.input_checks import checked
from napari_brainseg.api.model import as_contrast, spelled
from napari_brainseg.api.preparation import mask_on, paths_with, seed_of
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.detect.rules import VERSIONS
from napari_brainseg.core.detect.tumour import tumour
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.label_names import BACKGROUND, IGNORE
from napari_brainseg.core.evaluate.overlap import select, values_in
from napari_brainseg.core.head import CONTRASTS, Head
from napari_brainseg.core.options import Option, chosen_from
from napari_brainseg.core.pipelines import PIPELINES
from napari_brainseg.core.progress import within
from napari_brainseg.core.teach.built_in import run_pipeline, run_pipelines, shipped_detectors
from napari_brainseg.core.teach.inference import only_contrasts
from napari_brainseg.core.teach.model_input import ModelInput
from napari_brainseg.core.teach.selection import SLICE_PIPELINE, built_in_dice, matched_labels
from napari_brainseg.core.teach.stored import MOST_LABELS, VERSION, fingerprints_of
from napari_brainseg.core.teach.training_case import TrainingCase, drawn_slices, looks_sparse
from napari_brainseg.files.legend import placeholder_name
from napari_brainseg.files.scans.labels import labels_on, open_labels
from napari_brainseg.render.origin import is_unedited

PIPELINE = Option(
    "The built-in pipeline to start from.",
    choices=("auto", "tumour", "lesions", "tissue", "none"),
    name="pipeline",
    kind=str,
    default="auto",
)
MASK_ADVICE = "A model looks only within the brain: give a mask that takes the labels in."
# These values were set by hand.
_TRIAL_CASES = 3  # on which every pipeline is tried
# A pipeline is used above the first Dice. `tumour` is chosen at once above the second.
_USEFUL_DICE, _CLEAR_DICE = 0.15, 0.8
_TISSUE_SHARE = 0.3  # of the brain, which labels must fill for `tissue` to be tried
_OUTSIDE_SHARE = 0.1  # of the labels, above which those outside the brain get a note


@dataclass(frozen=True)
class TeachOptions:
    """The options of `teach`, checked."""

    names: Mapping[int, str] = field(default_factory=dict)
    contrasts: tuple[str, ...] = ()
    pipeline: str = "auto"
    sparse: bool | None = None
    structure: bool | None = None
    seed: int = 0
    insist: bool = False

    @classmethod
    def of(
        cls, names: Any = None, contrasts: Any = None, rng: Any = 0, **rest: Any
    ) -> "TeachOptions":
        wanted = chosen_from(CONTRASTS, contrasts, "contrast")
        word = str(rest.pop("pipeline", "auto")).lower()
        pipeline = PIPELINE.check(PIPELINES.name_of(word))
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
class TrainingSet:
    """The cases read so far, and what they have in common."""

    options: TeachOptions
    contrasts: tuple[str, ...]
    notes: list[str]
    ndim: int = 0
    cases: list[TrainingCase] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)
    patients: dict[Hashable, int] = field(default_factory=dict)
    pipelines: list[str] = field(default_factory=list)
    fingerprints: set[str] = field(default_factory=set)
    _chosen: bool = False

    def __post_init__(self) -> None:
        named = {"auto": ["tumour", "lesions", "tissue"], "none": []}
        self.pipelines = named.get(self.options.pipeline, [self.options.pipeline])

    @classmethod
    def read(cls, examples: Sequence[Example], options: TeachOptions) -> "TrainingSet":
        """Read every example, and start again with fewer contrasts if one lacks any."""
        contrasts, notes = options.contrasts, list[str]()
        while True:
            training = cls(options, contrasts, list(notes))
            try:
                for number, example in enumerate(examples, 1):
                    with within(f"Case {number} of {len(examples)}"):
                        training.add(example)
            except InputError as error:
                raise InputError(f"{example.title}: {error}") from error
            except _FewerContrasts as fewer:
                contrasts = fewer.shared
                notes.append(fewer.note)
            else:
                return training

    def add(self, example: Example) -> None:
        scan, source, mask = example.read()
        self.paths += paths_with(scan, {"labels": source, "mask": mask})
        labels, annotated = self._labels(example, scan, source)
        brain = mask_on(scan.grid, mask)
        prepared = checked(scan, mask=brain, insist=self.options.insist)
        head = self._head(example, prepared.head)
        annotated = self._annotated(labels, annotated, head)
        inputs = ModelInput.of(head, brain)
        if len(self.pipelines) > 1 and labels.any():
            share = np.count_nonzero(labels) / np.count_nonzero(inputs.grid.fine_brain)
            share *= inputs.grid.fine_brain.size / labels[inputs.frame.box].size
            if share < _TISSUE_SHARE * (1 if annotated is None else annotated.mean()):
                self.pipelines = [name for name in self.pipelines if name != "tissue"]
        detectors = shipped_detectors("tissue", self.ndim)
        results = run_pipelines(inputs, head, brain, self.pipelines, detectors, VERSIONS[VERSION])
        if self.ndim == 2 and "tumour" in results:
            results[SLICE_PIPELINE] = run_pipeline(inputs, head, partial(tumour, head, mask=brain))
        case = TrainingCase.of(self._patient(example, head), inputs, labels, annotated, results)
        case.unedited = example.unedited or is_unedited(source)
        self.cases.append(case)
        self.fingerprints |= fingerprints_of(head)
        total = sum(case.label_voxels.values())
        outside = 1 - case.voxels_in_brain / total if total else 0
        notes = [*scan.doubts, *prepared.doubts]
        if outside > _OUTSIDE_SHARE:
            notes.append(f"{outside:.0%} of the labels lie outside the brain. {MASK_ADVICE}")
        if not case.label_voxels:
            notes.append("The labels are empty, so this case is used as a negative example.")
        self.notes += [f"{example.title}: {note}" for note in notes]
        tried = sum(bool(each.voxels_in_brain) for each in self.cases)
        is_tumour = tried == 1 and "tumour" in results and self.agreement("tumour")[1] > _CLEAR_DICE
        if is_tumour or tried == _TRIAL_CASES:
            self.choose_pipeline()

    def choose_pipeline(self) -> str | None:
        """Keep the pipeline that agrees best with the labels, if any does at all."""
        if self.options.pipeline == "auto" and not self._chosen:
            dice = {name: self.agreement(name)[1] for name in self.pipelines}
            best = sorted(dice, key=dice.__getitem__)[-1:]
            self.pipelines = [name for name in best if dice[name] > _USEFUL_DICE]
            self._chosen = True
        return next(iter(self.pipelines), None)

    def agreement(self, pipeline: str) -> tuple[dict[int, int], float]:
        """A pipeline's labels as the user's, and its mean Dice for them all together."""
        matched = matched_labels([each.agreement[pipeline] for each in self.cases])
        labelled = [each for each in self.cases if each.label_voxels]
        dice = [built_in_dice(each, pipeline, matched, self.values) for each in labelled]
        return matched, float(np.mean(dice))

    @property
    def values(self) -> tuple[int, ...]:
        return tuple(sorted({value for case in self.cases for value in case.label_voxels}))

    def _labels(self, example: Example, scan: Scan, source: Any) -> tuple[Labels, Mask | None]:
        """The labels that are to be learned, with the core's axes, and what is not ignored."""
        opened = open_labels(source, "labels", like=scan.grid)
        labels = scan.grid.to_core(labels_on(source, scan.grid, "label image", opened))
        labels = labels.view(np.uint8) if labels.dtype == bool else labels
        stated = {v: n for v, n in opened.legend.names.items() if n != placeholder_name(v)}
        names = {**stated, **example.names, **self.options.names}
        values, annotated = values_in(labels), None
        if len({*values, *self.values}) > MOST_LABELS or min(values, default=0) < 0:
            raise InputError(
                f"The labels hold {len(values):,} values from {values[0]} to {values[-1]}, and a "
                f"model learns at most {MOST_LABELS}, from 1 up. Give the scan, then its labels."
            )
        if ignored := [value for value in values if names.get(value) == IGNORE]:
            annotated = ~select(labels, ignored)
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
        return renumbered, annotated

    def _annotated(self, labels: Labels, annotated: Mask | None, head: Head) -> Mask | None:
        if labels.ndim == 2 or annotated is not None:
            return annotated
        if self.options.sparse:
            if not labels.any():
                raise InputError("The labels are empty, so no slice is outlined. Leave it out.")
            return drawn_slices(labels > 0)
        if self.options.sparse is None and looks_sparse(labels > 0, head.spacing):
            raise InputError(
                "The labels seem to be drawn on a few slices only. If so, say sparse=True "
                "(--sparse). If they are complete, say sparse=False (--complete)."
            )
        return None

    def _head(self, example: Example, head: Head) -> Head:
        """The head in the contrasts that all cases share."""
        self.ndim = self.ndim or head.lead.ndim
        if head.lead.ndim != self.ndim:
            raise InputError(
                "A model learns from slices or from volumes, not both. Teach one each."
            )
        self.contrasts = self.contrasts or tuple(head.images)
        head = as_contrast(head, self.contrasts)
        if missing := [name for name in self.contrasts if name not in head.images]:
            shared = tuple(name for name in self.contrasts if name in head.images)
            if self.options.contrasts or not shared:
                raise InputError(
                    f"The scan has no {spelled(missing, 'or')}: it has {spelled(head.images)}. "
                    "All cases must share the contrasts that are taught. Give each by name."
                )
            said = f"{example.title} has no {spelled(missing, 'or')}"
            raise _FewerContrasts(shared, f"{said}, so the model does not use it.")
        if unused := [name for name in head.images if name not in self.contrasts]:
            note = f"Not every case has {spelled(unused)}, so the model does not use it."
            self.notes += [note] * (note not in self.notes and self.options.contrasts == ())
        return only_contrasts(head, self.contrasts)

    def _patient(self, example: Example, head: Head) -> int:
        """The same image under two names is one patient."""
        image = hashlib.sha256(head.lead[(slice(None, None, 3),) * self.ndim].tobytes()).digest()
        number = self.patients.get(image, self.patients.get(example.patient, len(self.cases)))
        return self.patients.setdefault(image, self.patients.setdefault(example.patient, number))
