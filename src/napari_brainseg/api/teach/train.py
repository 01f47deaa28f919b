"""From examples to a model: read, learn, test and name."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from napari_brainseg import __version__
from napari_brainseg.api.model import Model
from napari_brainseg.api.teach.training_set import MASK_ADVICE, Example, TeachOptions, TrainingSet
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
from napari_brainseg.core.teach.built_in import shipped_detectors
from napari_brainseg.core.teach.cross_validation import cross_validate
from napari_brainseg.core.teach.presets import ADJUSTMENT, STRUCTURE, choose_preset
from napari_brainseg.core.teach.selection import select_decision
from napari_brainseg.core.teach.stored import Metadata, TaughtModel
from napari_brainseg.core.threads import one_blas_thread
from napari_brainseg.files.legend import placeholder_name

_SAME_TUMOUR_DICE = 0.5  # above this, the labels are the pipeline's tumour; set by hand


@one_blas_thread()
def train_model(
    examples: Sequence[Example], options: TeachOptions, notes: Iterable[str] = ()
) -> Model:
    """Read the examples one at a time, learn from them, and test what was learned."""
    if not examples:
        raise InputError("There is nothing to teach from. Give at least one scan with its labels.")
    training = TrainingSet.read(examples, options)
    cases, values = training.cases, training.values
    if not values:
        raise InputError("The labels are empty, so there is nothing to learn. Outline something.")
    if not any(case.voxels_in_brain for case in cases):
        raise InputError(f"The labels lie outside the brain. {MASK_ADVICE}")
    pipeline = training.choose_pipeline()
    matched, agreement = training.agreement(pipeline) if pipeline else ({}, 0.0)
    if has_parts := pipeline == "tumour" and agreement > _SAME_TUMOUR_DICE:
        _check_one_numbering(training)
    preset = choose_preset(cases, pipeline, agreement, options.structure)
    for number, case in enumerate(cases if preset is STRUCTURE else (), 1):
        announce(f"Deforming the template: case {number} of {len(cases)}")
        inputs, labels, annotated = case.load(None)
        case.store(inputs.with_deformation(), labels, annotated)

    fit, held_out = cross_validate(cases, values, pipeline, preset, options.seed)
    kind, names = _legend(values, training.names, matched if has_parts else {})
    regions = regions_of(kind, numbering(kind, values, names if kind == "taught" else {}, "labels"))
    if len(regions) == 2 or kind == "tumour":  # The foreground is there under its own name.
        del regions["foreground"]
    selection = select_decision(
        cases, held_out, values, regions, pipeline, matched, adjusting=preset is ADJUSTMENT
    )
    metadata = Metadata(
        software=__version__,
        ndim=training.ndim,
        contrasts=training.contrasts,
        kind=kind,
        names=names,
        cases=len(cases),
        patients=len({case.patient for case in cases}),
        pipeline=pipeline,
        matched=matched,
        weight=selection.decision.weight,
        cut=selection.decision.threshold,
        scores=selection.scores,
        confidence=selection.confidence,
        blobs={v: rows.astype(float).round(2).tolist() for v, rows in fit.prior.blobs.items()},
        unedited=selection.unedited,
        fingerprints=sorted(training.fingerprints),
    )
    networks = {"gate": fit.gate, "voxels": fit.voxels}
    taught = TaughtModel.of(metadata, networks, shipped_detectors(pipeline, training.ndim))
    return Model(taught, (*notes, *training.notes), paths=tuple(training.paths))


def _check_one_numbering(training: TrainingSet) -> None:
    """BraTS has called the enhancing tumour both 3 and 4, and cohorts often mix the two."""
    apart = not any({3, 4} <= case.label_voxels.keys() for case in training.cases)
    if apart and training.values == (1, 2, 3, 4) and not training.names:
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
    names = {value: stated.get(value, placeholder_name(value)) for value in values}
    parts = parts_named(names)
    kind = kind_named(parts)
    if kind in ("tumour", "lesions", "tissue"):
        with suppress(InputError):
            if numbering(kind, values, {}, "labels") == parts:
                return kind, names
    return "taught", names
