"""Following every subject of a cohort, on Dask."""

import json
from base64 import b64encode
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from napari_brainseg.api.visits.order import (
    VisitOrder,
    order_of,
)
from napari_brainseg.api.visits.patient import follow_patient
from napari_brainseg.cohort.batch.case_rows import json_rows
from napari_brainseg.cohort.batch.one_case import labelled_case
from napari_brainseg.cohort.batch.outcomes import outcome_of
from napari_brainseg.cohort.batch.output_folder import OtherResults
from napari_brainseg.cohort.batch.records import LABELS, RECORD, Index, IndexEntry, Record
from napari_brainseg.cohort.batch.run import job_of, run_batch
from napari_brainseg.cohort.batch.subjects import by_subject, dates_of, listing_of, order_in_batch
from napari_brainseg.cohort.batch.table import with_users_columns
from napari_brainseg.cohort.cases import (
    CHANGES,
    FOLLOWED,
    INDEX,
    REPORT,
    RESPONSE,
    SUBJECTS,
    Case,
    Cohort,
)
from napari_brainseg.cohort.digests import resume_key, times_of
from napari_brainseg.cohort.follow.record import FollowRecord
from napari_brainseg.cohort.layouts.search import absolute, find_cases
from napari_brainseg.cohort.manifest import Manifest, check_writable, write_json
from napari_brainseg.cohort.runner import CohortRunner
from napari_brainseg.cohort.workers import cause_of_failure
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.atomic import folded
from napari_brainseg.files.formats import is_dicom, is_image_path
from napari_brainseg.files.tables import write_table
from napari_brainseg.measures.change_table import ALL
from napari_brainseg.measures.change_words import change_in_words
from napari_brainseg.measures.criteria import Assessment
from napari_brainseg.render.change import change_files
from napari_brainseg.render.origin import CORRECTED
from napari_brainseg.render.page import environment, write_page
from napari_brainseg.render.plots import as_png, volume_curve

LEFT_OUT, FAILED = "left out", "failed"
_CASES, _SUMMARY = "cases", "change.json"
_CURVE_INCHES = (3.6, 2.4)
_ONE_VISIT = "A change needs two visits or more."


@dataclass
class Subject:
    """The visits to follow, in order, and the others with why they are left out."""

    name: str
    folder: str = ""
    visits: list[IndexEntry] = field(default_factory=list)
    left_out: list[tuple[IndexEntry, str]] = field(default_factory=list)
    failure: str = ""
    resume_key: str = ""
    order: VisitOrder | None = None
    assessment: Assessment = field(default_factory=Assessment)

    @property
    def followed(self) -> bool:
        return bool(self.visits and not self.failure)


def follow_cohort(
    cases: str | PathLike[str],
    output: str | PathLike[str] | None,
    overwrite: bool,
    runner: CohortRunner,
    options: Mapping[str, Any],
    assessment: Assessment,
    *,
    show_dates: bool = False,
) -> pd.DataFrame:
    """As `follow`. `options` holds its keywords for labelling."""
    if assessment.targets is not None:
        raise InputError("Targets are one patient's nodules. Follow that subject's visits alone.")
    if not isinstance(assessment.baseline, str | None):
        raise InputError("A cohort's baseline is a visit's name, since a subject may lack a visit.")
    source = absolute(cases)
    index = Index.load(source) if source.is_dir() else None
    cohort = _checked_cohort(source, index, options, output)
    if output:
        _check_output(absolute(output), source, overwrite)
    with runner.working_in(absolute(output) if output else None) as folder:
        record = replace(FollowRecord.of(folder), source=str(source))
        record.save(folder)
        unordered = _fail_unordered(cohort, source)
        results = source if index else folder / _CASES
        if index is None:
            _label(cohort, source, results, runner, options, overwrite=overwrite)
        subjects = _subjects(results, unordered, show_dates=show_dates)
        for each in subjects:
            _assess(each, assessment)
            each.resume_key = _resume_key(each, results, options["insist"])
        waiting = deque(each for each in subjects if each.followed and not _is_done(each, folder))

        def on_end(subject: Subject, error: BaseException | None) -> None:
            subject.failure = cause_of_failure(error) if error else ""

        work = partial(_follow, cases=results, output=folder, insist=options["insist"])
        runner.run(work, waiting, folder, on_end)
        current = {folded(str(folder / each.folder)) for each in subjects if each.followed}
        for file in list(folder.glob(f"{SUBJECTS}/*/{FOLLOWED}")):
            if folded(str(file.parent)) not in current:
                _remove_files(file.parent)
        table = partial(_table, subjects, folder, Index.required(results), show_dates=show_dates)
        frame = table("rows")
        page = partial(_write_page, subjects, folder, source.name)
        files = {CHANGES: partial(write_table, frame), REPORT: page}
        files[RESPONSE] = partial(write_table, table("response"))
        Manifest(folder, record.files).write(files, inputs=[source])
        record.save(folder)
        return frame


def _label(
    cohort: Cohort,
    source: Path,
    output: Path,
    runner: CohortRunner,
    options: Mapping[str, Any],
    *,
    overwrite: bool,
) -> None:
    """Run the batch. Its `overwrite` also undoes corrections, so it is given only where needed."""
    job = job_of(**{name: value for name, value in options.items() if value is not None})
    try:
        run_batch(cohort, [source], output, job, runner)
    except OtherResults:
        if not overwrite:
            raise
        run_batch(cohort, [source], output, job, runner, overwrite=True)


def _checked_cohort(
    source: Path, index: Index | None, options: Mapping[str, Any], output: Any
) -> Cohort:
    """The cases that are still to be labelled: none, if `source` is a batch's output."""
    if index is None and not source.exists():
        raise InputError(f"{source} does not exist. Check its name.")
    cohort = Cohort()
    if index is None and (source.is_dir() or not (is_image_path(source) or is_dicom(source))):
        cohort = find_cases(source, output=output and absolute(output) / _CASES)
    cases: Any = index.entries if index else cohort.cases
    names = [each.patient for each in cases]
    if len(set(names)) == len(names):
        raise InputError(
            f"{_ONE_VISIT} No subject in {source} has them. Give each visit's scan, or a cohort "
            "whose cases have a subject and a visit."
        )
    if index is None:
        return cohort
    made = {"pipeline": index.job.steps[-1]["options"].get("pipeline")}
    for name, value in options.items():
        if name != "insist" and value not in (None, "tumour", made.get(name)):
            raise InputError(
                f"{source} holds a batch's labels, so {name} cannot change them. Leave it out, "
                "or run the batch again with it."
            )
    return cohort


def _check_output(folder: Path, source: Path, overwrite: bool) -> None:
    check_writable(folder)
    if (folder / INDEX).exists() or folder.resolve() == source.resolve():
        raise InputError(f"{folder} holds a cohort or a batch. Choose another for the changes.")
    known = FollowRecord.of(folder).source
    damaged = not known and (folder / FOLLOWED).exists() and (folder / CHANGES).exists()
    resumed = known == str(source) or damaged
    if folder.is_dir() and any(folder.iterdir()) and not (overwrite or resumed):
        raise InputError(
            f"{folder} is not empty. Choose another folder, or replace its results with "
            "--overwrite (overwrite=True in Python)."
        )


def _fail_unordered(cohort: Cohort, source: Path) -> dict[str, str]:
    """Fail the cases of subjects whose visits cannot be ordered, and give the causes."""
    dates, causes = dates_of(cohort.cases), {}
    for subject, cases in by_subject([x for x in cohort.cases if not x.problem]).items():
        try:
            names, files = [x.visit for x in cases], [x.images for x in cases]
            order_of(names, files, stated=[dates[x.name] for x in cases], listed=listing_of(source))
        except InputError as error:
            causes[subject] = str(error)
    cohort.cases = [
        replace(case, problem=case.problem or causes.get(case.patient, "")) for case in cohort.cases
    ]
    return causes


def _subjects(
    cases: Path, unordered: Mapping[str, str], *, show_dates: bool = False
) -> list[Subject]:
    index = Index.required(cases)
    dates = dates_of(index.entries)
    subjects, taken = [], set()
    for name, entries in by_subject(index.entries).items():
        folder = Case(name, {}).folder
        while folded(folder) in taken:
            folder += "_"
        taken.add(folded(folder))
        subjects.append(subject := Subject(name, f"{SUBJECTS}/{folder}"))
        if name in unordered:
            subject.failure = unordered[name]
            continue
        for entry in entries:
            outcome = outcome_of(entry, cases)[0]
            if outcome.review == "rejected":
                subject.left_out.append((entry, "Its labels were rejected in review."))
            elif not outcome.summary:
                subject.left_out.append((entry, outcome.cause or "It has no labels yet."))
            else:
                subject.visits.append(entry)
        if len(subject.visits) < 2:
            subject.left_out += [(entry, _ONE_VISIT) for entry in subject.visits]
            subject.visits = []
        try:
            subject.order = order_in_batch(
                subject.visits, index, cases, dates, show_dates=show_dates
            )
            subject.visits = [subject.visits[at] for at in subject.order.places]
        except InputError as error:
            subject.failure = str(error)
    return subjects


def _assess(subject: Subject, assessment: Assessment) -> None:
    """Give a subject the choices for its response, with the place of the baseline that is named."""
    subject.assessment = assessment
    if isinstance(name := assessment.baseline, str) and subject.followed and subject.order:
        names = [entry.visit.removeprefix("ses-") for entry in subject.visits]
        if (name := name.removeprefix("ses-")) in names:
            place = subject.order.places[names.index(name)]
            subject.assessment = replace(assessment, baseline=place)
        else:
            subject.failure = f"The baseline {name!r} is not among its visits: {', '.join(names)}."


def _resume_key(subject: Subject, cases: Path, insist: bool) -> str:
    """What changes with the visits' scans, labels, dates and options. No scan is read for it."""
    paths = [cases / entry.folder / name for entry in subject.visits for name in (RECORD, LABELS)]
    for entry in subject.visits:
        if record := Record.load(cases / entry.folder):
            paths += record.case.paths
    order = subject.order or VisitOrder(())
    # A digest of hidden dates would give them away, since there are few to try.
    time = order.days, order.shown_dates, order.doubts
    # The paths are in the order of the visits.
    return resume_key([subject.name, insist, subject.assessment, time], times_of(paths))


def _is_done(subject: Subject, output: Path) -> bool:
    record = FollowRecord.of(output / subject.folder)
    manifest = Manifest(output / subject.folder, record.files)
    intact = manifest.is_complete and manifest.is_unedited(_SUMMARY)
    return intact and record.source == subject.resume_key


def _remove_files(folder: Path) -> None:
    """Remove what was written for a subject, but for copies of the files that were edited."""
    (folder / _SUMMARY).unlink(missing_ok=True)  # Only we read it, so it needs no copy.
    Manifest(folder, FollowRecord.of(folder).files).remove()
    (folder / FOLLOWED).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _follow(subject: Subject, *, cases: Path, output: Path, insist: bool) -> None:
    """Write one subject's files. This runs on a worker."""
    scans, results, options, given = [], [], {}, False
    for entry in subject.visits:
        if (record := Record.load(cases / entry.folder)) is None:
            raise InputError(f"A worker cannot see {cases / entry.folder}. Check that it is there.")
        try:
            scan, result = labelled_case(record, cases / entry.folder)
        except InputError as error:
            raise InputError(f"{entry.name}: {error}") from error
        options, given = record.job.steps[-1]["options"], bool(record.job.given)
        scans.append(scan)
        results.append(result)
    corrected = [CORRECTED in result.notes for result in results]
    # The size of the smallest lesion also applies when the visits are outlined together.
    sized: tuple[str, ...] = ("pipeline", "min_diameter") if "min_diameter" in options else ()
    if given:
        pipeline = "lesions" if results[0].kind == "taught" else results[0].kind
        options, sized = options | {"pipeline": pipeline}, ("pipeline",)
    change = follow_patient(
        scans,
        labels=[r if fixed or given else None for r, fixed in zip(results, corrected, strict=True)],
        automatic=[replace(result, backdrop=None) for result in results],
        order=subject.order,
        assessment=subject.assessment,
        model=options.get("model"),
        insist=insist or bool(options.get("insist")),
        **{name: options[name] for name in sized},
    )
    totals = change.table[change.table["lesion"] == ALL]
    curve = as_png(lambda figure: volume_curve(figure.subplots(), totals), _CURVE_INCHES)
    summary = {
        "summary": change_in_words(change),
        "doubts": change.doubts,
        "corrected": corrected,
        "rows": json_rows(change.table),
        "response": json_rows(change.response),
        "curve": b64encode(curve).decode(),
    }
    files = dict(change_files(change, title=subject.name))
    files[_SUMMARY] = partial(write_json, summary)
    folder, written = output / subject.folder, FollowRecord()
    _remove_files(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        Manifest(folder, written.files).write(files)
        written.source = subject.resume_key
    finally:
        written.save(folder)


def _summary_of(subject: Subject, output: Path) -> dict[str, Any] | None:
    if not subject.followed:
        return None
    return dict(json.loads((output / subject.folder / _SUMMARY).read_text("utf-8")))


def _rows(subject: Subject, output: Path, table: str) -> Iterator[dict[str, Any]]:
    def about(entry: IndexEntry) -> dict[str, Any]:
        return {"subject": subject.name, "case": entry.name, "visit_name": entry.visit}

    if found := _summary_of(subject, output):
        for row in found[table]:
            del row["name"]
            at = row["visit"] - 1
            trust = {"corrected": found["corrected"][at], "doubts": " ".join(found["doubts"])}
            yield about(subject.visits[at]) | row | trust | {"cause": ""}
    elif subject.failure:
        yield {"subject": subject.name, "status": FAILED, "cause": subject.failure}
    for entry, why in subject.left_out:
        yield about(entry) | {"status": LEFT_OUT, "cause": why}


def _table(
    subjects: list[Subject], output: Path, index: Index, table: str, *, show_dates: bool
) -> pd.DataFrame:
    rows = [row for subject in subjects for row in _rows(subject, output, table)]
    columns = {column: None for row in sorted(rows, key=len, reverse=True) for column in row}
    frame = pd.DataFrame(rows, columns=list(columns))
    if "visit" in frame:
        frame = frame.astype({"visit": "Int64"})
    entries = index.entries
    if not (show_dates or listing_of(Path(index.source))):
        # A BIDS table's times come from the scanner, and not from the user.
        for entry in entries:
            entry.columns.pop("acq_time", None)
    elif any("date" in each.columns for each in entries):
        frame = frame.drop(columns="date", errors="ignore")  # The sheet's own takes its place.
    return with_users_columns(frame, entries) if "case" in frame else frame


def _write_page(
    subjects: list[Subject], output: Path, name: str, path: Path, *, overwrite: bool
) -> None:
    write_page(
        path,
        environment().get_template("subjects.html"),
        overwrite=overwrite,
        name=name,
        followed=sum(each.followed for each in subjects),
        count=len(subjects),
        subjects=((each, _summary_of(each, output)) for each in subjects),
    )
