"""One case, from its files to its labels and record. This runs on a worker."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from napari_brainseg.api.recipe import Recipe, scan_under
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.cohort import digests
from napari_brainseg.cohort.batch import extra_images
from napari_brainseg.cohort.batch.case_rows import (
    correction_of,
    lesion_rows,
    measured_rows,
    truth_numbering,
    with_scores,
)
from napari_brainseg.cohort.batch.radiomics import NOT_COMPUTED, compute_radiomics
from napari_brainseg.cohort.batch.records import (
    AUTOMATIC,
    GIVEN,
    LABELS,
    NOT_SCORED,
    RECORD,
    REDO,
    THUMBNAIL,
    Job,
    LabellingRun,
    Record,
    folder_for_run,
    keep_automatic,
    outputs_in,
    pipeline_of,
)
from napari_brainseg.cohort.cases import Case
from napari_brainseg.cohort.manifest import Manifest, keep_if_edited, keep_in
from napari_brainseg.cohort.reading import read_case, with_maps_of_case, with_mask_settled
from napari_brainseg.cohort.truth_numbering import marking_of
from napari_brainseg.core.doubts import Doubt
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.regions import kind_spoken_of, numbering_in
from napari_brainseg.files.atomic import temporaries_in, write_bytes, writing_whole
from napari_brainseg.files.scans.labels import labels_on, open_labels
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.renumbering import kind_of, renumbered
from napari_brainseg.render.origin import CORRECTED
from napari_brainseg.render.overlays import overlay_png

THUMBNAIL_PIXELS = 224
_NO_MAPS = "The labels were measured, but without the maps."
_REMEDY = f"It was kept. {REDO}"


def run_case(
    found: Case,
    *,
    job: Job,
    output: Path,
    overwrite: bool,
    redo: Collection[str],
    keep: Collection[str] = (),
    still_wanted: Callable[[], bool] = lambda: True,
) -> None:
    """Bring a case's folder up to date, doing only what is missing. Safe to repeat.

    `still_wanted` is asked just before new labels are put in place.
    """
    folder, forced = output / found.folder, found.name in redo
    times = digests.times_of(found.paths)
    scan = read_case(found, job.reading)
    segments = job.steps[-1]["step"] in ("segment", GIVEN)
    strips = any("mask" in step["inputs"] for step in job.steps[:-1])
    case = with_mask_settled(found, scan, segments=segments, strips=strips)
    inputs, present = digests.digests_of_inputs(case), digests.digest_of_file(folder / LABELS)
    label = cache(partial(_labelled, case, scan, job))
    damaged = (folder / RECORD).exists() and not Record.load(folder, damaged_ok=True)
    if present and damaged and _holds_only(folder / LABELS, label()):
        (folder / LABELS).unlink()  # They are automatic, and are written again with a new record.
        present = ""
    old = Record.load(folder, damaged_ok=overwrite or forced or not present)
    run = None if forced else _run_to_keep(old, folder, present, inputs, job, overwrite=overwrite)
    if run is None:
        start = time.perf_counter()
        result = label()
        run = _run_of(result, inputs, job, time.perf_counter() - start)
        if case.mask != found.mask and case.mask:
            run.notes.append(
                f"{case.mask.name} covers the brain, so it was used as the brain mask."
            )
        if not still_wanted():
            return
        _keep_copies(old, folder, present)
        if old:
            if digests.digest_of_file(folder / AUTOMATIC) == old.run.labels:
                (folder / AUTOMATIC).unlink()
            for files in old.run.kept.values():
                Manifest(folder, files).remove(inputs=found.paths)
        _put_in_place(result, Record(case, job, run, replacing=present), folder)
    keep_automatic(folder, run.labels)
    done, output_times = measure_case(Record(case, job, run), folder, scan, radiomics=True)
    done.stamp = digests.resume_key([found, job], times + output_times)
    done.save(folder)
    if extra_images.still_to_write(run, folder, keep):
        extra_images.write_kept(done, folder, scan, label, keep)
        done.save(folder)


def _labelled(case: Case, scan: Scan, job: Job) -> Result:
    if job.given:
        return given_result(case, scan, job)
    return Recipe.from_history(job.steps).run(scan, mask=case.mask, strokes=case.strokes)


def _holds_only(path: Path, result: Result) -> bool:
    """Whether a file has a result's labels, and so no work by hand."""
    try:
        return bool((labels_on(path, result.grid, role="label image") == result.labels).all())
    except InputError:
        return False


def _run_to_keep(
    record: Record | None,
    folder: Path,
    present: str,
    inputs: dict[str, str],
    job: Job,
    *,
    overwrite: bool,
) -> LabellingRun | None:
    """The run behind the labels that are there, or None if they are to be made anew."""
    if not present or (record and present == record.replacing != record.run.labels):
        return None
    if record and present == record.run.labels:
        same = (record.run.inputs, record.run.settings) == (inputs, job.digest)
        return record.run if same else None
    if overwrite:
        return None
    if record is None:
        raise InputError(f"{folder / LABELS} has no record, so it may be drawn by hand. {_REMEDY}")
    run, said = record.run, f"{folder / LABELS} was corrected by hand"
    if pipeline_of(run.history) != pipeline_of(job.steps):
        raise InputError(f"{said}, as a result of {pipeline_of(run.history)}. {_REMEDY}")
    # A correction holds while the images that it was drawn on do, whatever has joined them.
    drawn_on = set(run.inputs.values()) <= set(inputs.values())
    if not drawn_on or run.inputs.get("strokes") != inputs.get("strokes"):
        raise InputError(f"{said}, and the inputs have changed since. {_REMEDY}")
    return run


def _keep_copies(old: Record | None, folder: Path, present: str) -> None:
    """Copy the labels that are about to be replaced, unless an interrupted run already did."""
    if not present or (old and present == old.replacing != old.run.labels):
        return
    keep_if_edited(folder / LABELS, old.run.labels if old else None)
    if old:
        run = folder_for_run(folder.parent, pipeline_of(old.run.history), old.run.settings)
        automatic = [folder / AUTOMATIC] if present != old.run.labels else []
        files = [folder / RECORD, *outputs_in(folder), *automatic]
        keep_in(run / folder.name, files)


def _run_of(result: Result, inputs: dict[str, str], job: Job, seconds: float) -> LabellingRun:
    return LabellingRun(
        inputs=inputs,
        settings=job.digest,
        labels="",
        history=list(result.history),
        kind=result.kind,
        names={int(value): name for value, name in result.names.items()},
        notes=list(result.notes),
        doubts=list(result.doubts),
        found=bool(result.labels.any()),
        seconds=round(seconds, 3),
        confidence=None if result.confidence is None else float(result.confidence),
        part_confidences=dict(result.part_confidences),
        marking=result.details["marking"] if job.given else "",
    )


def _put_in_place(result: Result, record: Record, folder: Path) -> None:
    """The record goes first, so that wherever this stops, it knows the labels beside it."""
    folder.mkdir(exist_ok=True)
    for left_by_a_killed_worker in temporaries_in(folder):
        left_by_a_killed_worker.unlink(missing_ok=True)
    with writing_whole(folder / LABELS, overwrite=True, inputs=result.paths) as temporary:
        result.save(temporary, overwrite=True)
        record.run.labels = digests.digest_of_file(temporary)
        record.run.voxels = digests.digest_of_voxels(temporary)
        if digests.digest_of_file(folder / LABELS) not in (record.replacing, record.run.labels):
            raise InputError(f"{folder / LABELS} was changed while the case ran. {_REMEDY}")
        record.save(folder)


def saved_labels(record: Record, folder: Path, scan: Scan) -> tuple[Scan, Result]:
    """The labels as they are on disk, and the scan on their grid."""
    run = record.run
    scan = scan_under(run.history, scan, mask=record.case.mask)
    opened = open_labels(folder / LABELS, like=scan.grid)
    labels = labels_on(folder / LABELS, scan.grid, "label image", opened)
    doubts, history = tuple(map(Doubt, run.doubts)), tuple(run.history)
    notes = tuple(Doubt(note) if note in doubts else note for note in run.notes)
    result = Result(labels, scan.grid, run.kind, run.names, scan.name, history=history)
    if digests.digest_of_file(folder / LABELS) == run.labels:
        result = replace(result, confidence=run.confidence, part_confidences=run.part_confidences)
    else:
        notes += (CORRECTED,)
        if (legend := opened.legend).kind == run.kind:  # Labels may have been added or renamed.
            result = replace(result, names=legend.names or run.names, colours=legend.colours)
    return scan, replace(result, notes=notes, doubts=doubts, paths=tuple(record.case.paths))


def labelled_case(record: Record, folder: Path) -> tuple[Scan, Result]:
    """As `saved_labels`, if the case's scans are still those that the labels were made from."""
    scan = read_case(record.case, record.job.reading)
    if not digests.scans_among(record.run.inputs) <= digests.digests_of_scans(record.case):
        raise InputError("Its scans have changed since it was labelled. Run the batch again.")
    return saved_labels(record, folder, scan)


def measure_case(
    record: Record, folder: Path, scan: Scan, *, radiomics: bool = False
) -> tuple[Record, list[Any]]:
    """Measure and draw the labels on disk, which may have been corrected.

    It gives the completed record, and the times of the files that this describes. Any
    `radiomics` of the job take too long for a review to wait, so they must be asked for.
    """
    case, run = record.case, record.run
    times, digest = digests.times_of([folder / LABELS]), digests.digest_of_file(folder / LABELS)
    scan, result = saved_labels(record, folder, scan)
    corrected = CORRECTED in result.notes
    done = Record(case, record.job, run, "corrected" if corrected else "ok")
    if not corrected:
        done.doubts, done.confidence = list(run.doubts), run.confidence
    elif digests.digest_of_file(folder / AUTOMATIC) == run.labels:
        done.correction = correction_of(result, labels_on(folder / AUTOMATIC, scan.grid))
    if run.settings != record.job.digest:
        done.doubts.append(
            f"This mask was corrected by hand before the version or the options changed. {_REMEDY}"
        )

    mapped, truth = scan, None
    try:
        mapped = with_maps_of_case(scan, case, record.job.reading)
        done.doubts += [doubt for doubt in mapped.doubts if doubt not in scan.doubts]
    except InputError as error:
        done.status, done.cause = "failed", f"{_NO_MAPS} {error}"
    done.rows = measured_rows(result, mapped, given=bool(record.job.given))
    done.lesions = lesion_rows(result, scan)
    if case.truth:
        try:
            true = Labelling.on(case.true_labels, scan.grid, "truth")
            truth = true.labels
            kind, numbering = truth_numbering(result, case, record.job.scoring)
            done.marking = marking_of(true.numbered(numbering), kind, scan.images)
            done.unscored_rows = done.rows if done.marking.startswith("4") else []
            done.rows = with_scores(result, done.rows, case, true, scan, record.job.scoring)
        except InputError as error:
            done.status, done.cause = "failed", f"{NOT_SCORED} {error}"
    if radiomics and record.job.radiomics:
        try:
            compute_radiomics(record, folder, mapped, result, digest)
            done.radiomics = True
        except InputError as error:
            done.status, done.cause = "failed", f"{done.cause} {NOT_COMPUTED} {error}".strip()

    lead = next(iter(scan.images.values()))
    picture = overlay_png(
        lead, result.labels, scan.grid, kind=run.kind, size=THUMBNAIL_PIXELS, truth=truth
    )
    write_bytes(picture, folder / THUMBNAIL)
    return done, times + digests.times_of([folder / THUMBNAIL])


def given_result(case: Case, scan: Scan, job: Job) -> Result:
    """The labels on the scan's grid, in our numbering. Its `details` hold their ``marking``."""
    options: Mapping[str, Any] = job.steps[-1]["options"]
    source = case.labels if len(case.labels) > 1 else case.labels[0]
    labelling = Labelling.on(source, scan.grid).numbered(options["numbering"])
    kind = options["kind"]
    if job.given == "truth" and case.truth_names and not labelling.stated:
        kind = kind or labelling.kind or kind_spoken_of(case.truth_names) or "taught"
        labelling = labelling.numbered(numbering_in(case.truth_names, kind))
    # The truths that a data set names say what another tool's labels of it outline.
    kind = kind or kind_of(replace(labelling, names=labelling.names or case.truth_names))
    ours = renumbered(labelling, kind, scan.images)
    note = f"The labels were read from {', '.join(file.name for file in case.labels)}."
    if kind is None:
        kind, note = (
            "tumour",
            f"{note} They do not say what they outline, and were taken as a tumour's.",
        )
    return Result(
        ours.labels,
        ours.grid,
        kind,
        ours.names,
        scan.name,
        notes=(note, *scan.notes),
        doubts=scan.doubts,
        details={"marking": marking_of(labelling, kind, scan.images)},
        history=tuple(job.steps),
        paths=tuple(case.paths),
    )
