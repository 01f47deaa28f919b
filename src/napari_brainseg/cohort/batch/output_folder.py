"""Getting an output folder ready for a batch without losing anything in it."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from napari_brainseg.cohort.batch import copies
from napari_brainseg.cohort.batch.identity import Matching
from napari_brainseg.cohort.batch.records import (
    AUTOMATIC,
    RECORD,
    Index,
    Job,
    outputs_in,
    pipeline_of,
)
from napari_brainseg.cohort.cases import (
    CASES,
    CASES_BESIDE_SHEET,
    CASES_DICTIONARY,
    EARLIER,
    INDEX,
    LESIONS,
    METRICS,
    RADIOMICS,
    RADIOMICS_DICTIONARY,
    REPORT,
    Case,
)
from napari_brainseg.cohort.manifest import Manifest, keep_if_edited, keep_in
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.atomic import check_destination, folded

_ELSEWHERE = (
    "Choose another folder. With --overwrite (overwrite=True in Python), what is replaced "
    f"is first copied to {EARLIER}/."
)


class OtherResults(InputError):
    """The folder holds the results of another pipeline or cohort."""


def prepare_output(
    output: Path, matching: Matching, job: Job, sources: Sequence[Path], *, overwrite: bool
) -> dict[str, str]:
    """Refuse another run's folder, or keep its tables and move the renamed cases' results.

    `sources` are the cases' folder or sheet, and then any other input. It gives the digests of
    the tables as they were written.
    """
    _check_inputs(output, matching.cases, sources)
    stored = [each for each in (*matching.results.values(), *matching.unclaimed) if each.pipeline]
    # The records say all that an index does, so a damaged one beside them is made anew.
    if (earlier := Index.load(output, damaged_ok=overwrite or bool(stored))) is None:
        keep_if_edited(output / INDEX, None)
    if earlier and any(path.resolve() == (output / CASES).resolve() for path in sources):
        earlier.tables.pop(CASES, None)  # The user's sheet has taken the place of our table.
    for name in (METRICS, REPORT):
        check_destination(output / name, overwrite=overwrite or bool(earlier or stored))
    same_source = bool(earlier and earlier.source == str(sources[0]))
    if stored and not overwrite:
        usual = Counter(each.pipeline for each in stored).most_common(1)[0][0]
        last = pipeline_of(earlier.job.steps) if earlier else usual
        if (asked := pipeline_of(job.steps)) not in (last, usual):
            raise OtherResults(
                f"{output} holds the results of {last}, not of {asked}. {_ELSEWHERE}"
            )
        if not (matching.related or same_source):
            raise OtherResults(f"{output} holds the results of another cohort. {_ELSEWHERE}")

    if earlier and stored:
        dropped = {entry.name for entry in earlier.entries} - {case.name for case in matching.cases}
        if dropped or earlier.job != job or not same_source:
            run = pipeline_of(earlier.job.steps), earlier.job.digest
            names = {INDEX, METRICS, LESIONS, REPORT, *earlier.tables}
            tables = map(Manifest(output, {}).path, sorted(names))
            keep_in(copies.folder_for_run(output, *run), tables)
    for case in matching.cases:
        results = matching.results.get(case.name)
        if results and results.folder.name != case.folder:
            _move(results.folder, output / case.folder)
        if results and results.labels and not (output / case.folder / AUTOMATIC).exists():
            copies.keep_automatic(output / case.folder, results.labels)
    return earlier.tables if earlier else {}


def _move(folder: Path, target: Path) -> None:
    try:
        folder.rename(target)
    except OSError as error:
        raise InputError(
            f"The case {folder.name} is now {target.name}, but {folder} could not be renamed: "
            f"{error.strerror}. Rename it yourself."
        ) from error


def _check_inputs(output: Path, cases: Sequence[Case], sources: Iterable[Path]) -> None:
    own = [output / name for name in (INDEX, METRICS, LESIONS, REPORT, RADIOMICS)]
    own += [output / name for name in (CASES_DICTIONARY, CASES_BESIDE_SHEET, RADIOMICS_DICTIONARY)]
    folders = (output / case.folder for case in cases)
    files = ((each / RECORD, each / AUTOMATIC, *outputs_in(each)) for each in folders)
    written = chain(chain.from_iterable(files), own)
    paths = chain((path for case in cases for path in case.paths), sources)
    inputs = {folded(os.path.realpath(path)) for path in paths}
    for path in written:
        if path.exists() and folded(os.path.realpath(path)) in inputs:
            raise InputError(f"{path} is an input, which is never replaced. Choose another folder.")
