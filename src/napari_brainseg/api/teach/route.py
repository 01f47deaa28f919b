"""From examples to a model: read, learn, test and name."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from napari_brainseg import __version__
from napari_brainseg.api.model import Model
from napari_brainseg.api.teach.course import WIDEN, Course, Example, course_of
from napari_brainseg.api.teach.settings import Settings
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.regions import (
    TUMOUR_PARTS,
    kind_named,
    numbering,
    parts_named,
    regions_of,
)
from napari_brainseg.core.head import Kind
from napari_brainseg.core.progress import announce
from napari_brainseg.core.teach.designs import ADJUSTING, STRUCTURE, designs_for
from napari_brainseg.core.teach.learning import learn
from napari_brainseg.core.teach.start import shipped_detectors
from napari_brainseg.core.teach.stored import About, Taught
from napari_brainseg.core.teach.validation import validated
from napari_brainseg.core.teach.warping import warped
from napari_brainseg.core.threads import one_blas_thread
from napari_brainseg.files.legend import unnamed

_SAME_TUMOUR = 0.5  # the built-in pipeline's Dice


@one_blas_thread()
def taught_by(examples: Sequence[Example], settings: Settings, notes: Iterable[str] = ()) -> Model:
    """Read the examples one at a time, learn from them, and test what was learned."""
    if not examples:
        raise InputError("There is nothing to teach from. Give at least one scan with its labels.")
    course = course_of(examples, settings)
    lessons, values = course.lessons, course.values
    if not values:
        raise InputError("The labels are empty, so there is nothing to learn. Outline something.")
    if not any(lesson.inside for lesson in lessons):
        raise InputError(f"The labels lie outside the brain. {WIDEN}")
    pipeline = course.settle()
    matched, agreement = course.agreement(pipeline) if pipeline else ({}, 0.0)
    if has_parts := pipeline == "tumour" and agreement > _SAME_TUMOUR:
        _check_one_numbering(course)
    designs = designs_for(lessons, pipeline, agreement, settings.structure)
    for number, lesson in enumerate(lessons if designs is STRUCTURE else (), 1):
        announce(f"Deforming the template: case {number} of {len(lessons)}")
        view, labels, known = lesson.opened(None)
        lesson.keep(warped(view), labels, known)

    fit, trials = learn(lessons, values, pipeline, designs, settings.seed)
    kind, names = _legend(values, course.names, matched if has_parts else {})
    regions = regions_of(kind, numbering(kind, values, names if kind == "taught" else {}, "labels"))
    if len(regions) == 2 or kind == "tumour":  # The foreground is there under its own name.
        del regions["foreground"]
    tested = validated(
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
        weight=tested.decision.weight,
        cut=tested.decision.cut,
        scores=tested.scores,
        confidence=tested.confidence,
        blobs={v: rows.astype(float).round(2).tolist() for v, rows in fit.prior.blobs.items()},
        unedited=tested.unedited,
        fingerprints=sorted(course.fingerprints),
    )
    networks = {"gate": fit.gate, "voxels": fit.voxels}
    taught = Taught.of(about, networks, shipped_detectors(pipeline, course.ndim))
    return Model(taught, (*notes, *course.notes), paths=tuple(course.paths))


def _check_one_numbering(course: Course) -> None:
    """BraTS has called the enhancing tumour both 3 and 4, and cohorts often mix the two."""
    apart = not any({3, 4} <= lesson.sizes.keys() for lesson in course.lessons)
    if apart and course.values == (1, 2, 3, 4) and not course.names:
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
