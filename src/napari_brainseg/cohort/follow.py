"""Following every subject of a cohort, on Dask."""

import json
import tempfile
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from napari_brainseg import __version__
from napari_brainseg.api.visits.order import (
    ROWS,
    Order,
    Readings,
    dates_in_columns,
    order_of,
)
from napari_brainseg.api.visits.patient import follow_patient
from napari_brainseg.cohort import workers as dask_workers
from napari_brainseg.cohort.batch.one_case import check_worker, labelled_case
from napari_brainseg.cohort.batch.outcomes import outcome_of
from napari_brainseg.cohort.batch.output_folder import OtherResults, check_writable
from napari_brainseg.cohort.batch.records import LABELS, RECORD, Entry, Index, Record, Written
from napari_brainseg.cohort.batch.run import batch
from napari_brainseg.cohort.batch.scoring import rows_of
from napari_brainseg.cohort.cases import CHANGES, FOLLOWED, INDEX, REPORT, SUBJECTS, Case, Cohort
from napari_brainseg.cohort.copies import keep_if_edited
from napari_brainseg.cohort.digests import digest_of, digest_of_file, times_of
from napari_brainseg.cohort.layouts.search import Searched, absolute, find_cases
from napari_brainseg.cohort.lock import locked
from napari_brainseg.cohort.manifest import FINDINGS, discard, written_in
from napari_brainseg.cohort.progress import progress_bar
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.atomic import folded, writing_whole
from napari_brainseg.files.formats import is_dicom, is_image_path
from napari_brainseg.files.tables import write_table
from napari_brainseg.measures.change_table import ALL
from napari_brainseg.measures.change_words import change_in_words
from napari_brainseg.render.change import change_files
from napari_brainseg.render.origin import CORRECTED
from napari_brainseg.render.page import environment, write_page
from napari_brainseg.render.plots import as_png, volume_curve

LEFT_OUT, FAILED = "left out", "failed"
_CASES = "cases"
_CURVE_INCHES = (3.6, 2.4)
_ONE_VISIT = "A change needs two visits or more."


@dataclass
class Subject:
    """The visits to follow, in order, and the others with why they are left out."""

    name: str
    folder: str = ""
    visits: list[Entry] = field(default_factory=list)
    left_out: list[tuple[Entry, str]] = field(default_factory=list)
    failure: str = ""
    stamp: str = ""
    order: Order | None = None

    @property
    def followed(self) -> bool:
        return bool(self.visits and not self.failure)


def follow_cohort(
    cases: str | PathLike[str],
    output: str | PathLike[str] | None,
    overwrite: bool,
    running: Mapping[str, Any],
    options: Mapping[str, Any],
) -> pd.DataFrame:
    """As `follow`. `running` and `options` hold its other keywords."""
    source, scheduler = absolute(cases), running["scheduler"]
    count = dask_workers.local_count(running["workers"], scheduler)
    index = Index.load(source) if source.is_dir() else None
    cohort = _checked_cohort(source, index, options, output)
    if output is None and scheduler is not None:
        raise InputError("A scheduler's workers need a folder that they share. Give an output.")
    with ExitStack() as stack:
        folder = absolute(output or stack.enter_context(tempfile.TemporaryDirectory()))
        _check_output(folder, source, overwrite)
        folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(locked(folder))
        written = replace(written_in(folder), source=str(source))
        written.save(folder)
        unordered = _fail_unordered(cohort, source)
        if index is None:
            given = {name: value for name, value in options.items() if value is not None}
            _label(Searched(source, cohort), folder / _CASES, overwrite, given | dict(running))
            source = folder / _CASES
        subjects = _subjects(source, unordered)
        for each in subjects:
            each.stamp = _stamp(each, source, options["insist"])
        if waiting := [each for each in subjects if each.followed and not _is_done(each, folder)]:
            pool = stack.enter_context(
                dask_workers.local(min(count, len(waiting)))
                if scheduler is None
                else dask_workers.joined(scheduler)
            )
            task = partial(
                _follow, cases=source, output=folder, insist=options["insist"], software=__version__
            )
            with progress_bar(len(waiting), len(waiting), shown=running["progress"]) as bar:
                for subject, error in pool.run(task, waiting, watch=bar.show_workers):
                    subject.failure = dask_workers.cause_of_failure(error) if error else ""
                    bar.advance(failed=error is not None)
        current = {folded(str(folder / each.folder)) for each in subjects if each.followed}
        for file in list(folder.glob(f"{SUBJECTS}/*/{FOLLOWED}")):
            if folded(str(file.parent)) not in current:
                _discard(file.parent)
        discard(folder, written, but=(CHANGES, REPORT), inputs=[absolute(cases)])
        for name in (CHANGES, REPORT):
            keep_if_edited(folder / name, written.files.get(name))
        frame = _gathered(subjects, folder, absolute(cases).name)
        written.files = {name: digest_of_file(folder / name) for name in (CHANGES, REPORT)}
        written.save(folder)
        return frame


def _label(cases: Searched, output: Path, overwrite: bool, options: Mapping[str, Any]) -> None:
    """Run the batch. Its `overwrite` also undoes corrections, so it is given only where needed."""
    try:
        batch(cases, output, **options)
    except OtherResults:
        if not overwrite:
            raise
        batch(cases, output, overwrite=True, **options)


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
    names = [each.subject or each.name for each in cases]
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
    known = written_in(folder).source
    damaged = not known and (folder / FOLLOWED).exists() and (folder / CHANGES).exists()
    resumed = known == str(source) or damaged
    if folder.is_dir() and any(folder.iterdir()) and not (overwrite or resumed):
        raise InputError(
            f"{folder} is not empty. Choose another folder, or replace its results with "
            "--overwrite (overwrite=True in Python)."
        )


def _by_subject(cases: Sequence[Any]) -> dict[str, list[Any]]:
    grouped = defaultdict(list)
    for case in cases:
        grouped[case.subject or case.name].append(case)
    return grouped


def _dates_of(cases: Sequence[Case] | Sequence[Entry]) -> dict[str, Readings]:
    dates = dates_in_columns([case.columns for case in cases])
    return dict(zip((case.name for case in cases), dates, strict=True))


def _listed(source: Path) -> str | None:
    """`ROWS` for a sheet, whose rows are in the user's order. A folder's cases are in none."""
    return None if source.is_dir() or source.suffix in ("", ".json") else ROWS


def _fail_unordered(cohort: Cohort, source: Path) -> dict[str, str]:
    """Keep the subjects whose order cannot be told from being segmented, and say why for each."""
    dates, causes = _dates_of(cohort.cases), {}
    for subject, cases in _by_subject([x for x in cohort.cases if not x.problem]).items():
        try:
            names, files = [x.visit for x in cases], [x.images for x in cases]
            order_of(names, files, stated=[dates[x.name] for x in cases], listed=_listed(source))
        except InputError as error:
            causes[subject] = str(error)
    cohort.cases = [
        replace(case, problem=case.problem or causes.get(case.subject or case.name, ""))
        for case in cohort.cases
    ]
    return causes


def _subjects(cases: Path, unordered: Mapping[str, str]) -> list[Subject]:
    index = Index.required(cases)
    dates, listed = _dates_of(index.entries), _listed(Path(index.source))
    subjects, taken = [], set()
    for name, entries in _by_subject(index.entries).items():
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
        records = (Record.load(cases / entry.folder) for entry in subject.visits)
        try:
            subject.order = order_of(
                [entry.visit for entry in subject.visits],
                [record.case.images if record else () for record in records],
                stated=[dates[entry.name] for entry in subject.visits],
                listed=listed,
            )
            subject.visits = [subject.visits[at] for at in subject.order.places]
        except InputError as error:
            subject.failure = str(error)
    return subjects


def _stamp(subject: Subject, cases: Path, insist: bool) -> str:
    """What changes with the visits' scans, labels and options. No scan is read for it."""
    paths = [cases / entry.folder / name for entry in subject.visits for name in (RECORD, LABELS)]
    for entry in subject.visits:
        if record := Record.load(cases / entry.folder):
            paths += record.case.paths
    doubts = subject.order.doubts if subject.order else ()
    order = [entry.name for entry in subject.visits]
    return digest_of([subject.name, order, doubts, times_of(paths), insist, __version__])


def _is_done(subject: Subject, output: Path) -> bool:
    folder = output / subject.folder
    written = written_in(folder)
    sound = written.files.get(FINDINGS) == digest_of_file(folder / FINDINGS)
    whole = sound and all((folder / name).exists() for name in written.files)
    return whole and written.source == subject.stamp


def _discard(folder: Path) -> None:
    """Remove what was written for a subject, but for copies of the files that were edited."""
    discard(folder, written_in(folder))
    (folder / FOLLOWED).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _follow(subject: Subject, *, cases: Path, output: Path, insist: bool, software: str) -> None:
    """Write one subject's files. This runs on a worker."""
    check_worker(software, output)
    scans, results, options = [], [], {}
    for entry in subject.visits:
        if (record := Record.load(cases / entry.folder)) is None:
            raise InputError(f"A worker cannot see {cases / entry.folder}. Check that it is there.")
        try:
            scan, result = labelled_case(record, cases / entry.folder)
        except InputError as error:
            raise InputError(f"{entry.name}: {error}") from error
        options = record.job.steps[-1]["options"]
        scans.append(scan)
        results.append(result)
    corrected = [CORRECTED in result.notes for result in results]
    # The size of the smallest lesion also applies when the visits are outlined together.
    sized = ("pipeline", "min_diameter") if "min_diameter" in options else ()
    change = follow_patient(
        scans,
        labels=[r if fixed else None for r, fixed in zip(results, corrected, strict=True)],
        automatic=[replace(result, backdrop=None) for result in results],
        order=subject.order,
        model=options.get("model"),
        insist=insist or bool(options.get("insist")),
        **{name: options[name] for name in sized},
    )
    totals = change.table[change.table["lesion"] == ALL]
    curve = as_png(lambda figure: volume_curve(figure.subplots(), totals), _CURVE_INCHES)
    findings = {
        "summary": change_in_words(change),
        "doubts": change.doubts,
        "corrected": corrected,
        "rows": rows_of(change.table),
        "curve": b64encode(curve).decode(),
    }
    files = dict(change_files(change, title=subject.name))
    files[FINDINGS] = partial(_write_json, findings)
    folder, written = output / subject.folder, Written()
    _discard(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        for name, write in files.items():
            keep_if_edited(folder / name, None)
            write(folder / name, overwrite=True)
            written.files[name] = digest_of_file(folder / name)
        written.source = subject.stamp
    finally:
        written.save(folder)


def _write_json(content: Any, path: Path, *, overwrite: bool) -> None:
    with writing_whole(path, overwrite=overwrite) as temporary:
        temporary.write_text(json.dumps(content), "utf-8")


def _findings(subject: Subject, output: Path) -> dict[str, Any] | None:
    if not subject.followed:
        return None
    return dict(json.loads((output / subject.folder / FINDINGS).read_text("utf-8")))


def _rows(subject: Subject, output: Path) -> Iterator[dict[str, Any]]:
    def about(entry: Entry) -> dict[str, Any]:
        return {"subject": subject.name, "case": entry.name, "visit_name": entry.visit}

    if found := _findings(subject, output):
        for row in found["rows"]:
            del row["name"]
            at = row["visit"] - 1
            trust = {"corrected": found["corrected"][at], "doubts": " ".join(found["doubts"])}
            yield about(subject.visits[at]) | row | trust | {"cause": ""}
    elif subject.failure:
        yield {"subject": subject.name, "status": FAILED, "cause": subject.failure}
    for entry, why in subject.left_out:
        yield about(entry) | {"status": LEFT_OUT, "cause": why}


def _gathered(subjects: list[Subject], output: Path, name: str) -> pd.DataFrame:
    rows = [row for subject in subjects for row in _rows(subject, output)]
    columns = {column: None for row in sorted(rows, key=len, reverse=True) for column in row}
    frame = pd.DataFrame(rows, columns=list(columns))
    if "visit" in frame:
        frame = frame.astype({"visit": "Int64"})
    write_table(frame, output / CHANGES, overwrite=True)
    write_page(
        output / REPORT,
        environment().get_template("subjects.html"),
        overwrite=True,
        name=name,
        followed=sum(each.followed for each in subjects),
        count=len(subjects),
        subjects=((each, _findings(each, output)) for each in subjects),
    )
    return frame
