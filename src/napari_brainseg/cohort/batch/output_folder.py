"""Getting an output folder ready for a batch without losing anything in it."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from napari_brainseg.cohort import copies
from napari_brainseg.cohort.batch.identity import Claims
from napari_brainseg.cohort.batch.records import AUTOMATIC, RECORD, Index, Job, NewerFormat, work_of
from napari_brainseg.cohort.cases import EARLIER, INDEX, LESIONS, METRICS, REPORT, Case
from napari_brainseg.cohort.digests import digest_of_settings, outputs_in
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.atomic import check_destination, folded

_ELSEWHERE = (
    "Choose another folder. With --overwrite (overwrite=True in Python), what is replaced "
    f"is first copied to {EARLIER}/."
)


class OtherResults(InputError):
    """The folder holds the results of another pipeline or cohort."""


def check_writable(output: Path) -> None:
    """Refuse a place where no folder can be written."""
    nearest = next(each for each in (output, *output.parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that may be written. Choose another output.")


def take_over(
    output: Path, claims: Claims, job: Job, sources: Sequence[Path], *, overwrite: bool
) -> dict[str, str]:
    """Refuse another run's folder, or keep its tables and move the renamed cases' results.

    `sources` are the cases' folder or sheet, and then any other input. It gives the digests of
    the tables as they were written.
    """
    _check_inputs(output, claims.cases, sources)
    stored = [each for each in (*claims.results.values(), *claims.unclaimed) if each.work]
    earlier = _index_in(output, ours=overwrite or bool(stored))
    for name in (METRICS, REPORT):
        check_destination(output / name, overwrite=overwrite or bool(earlier or stored))
    same_source = bool(earlier and earlier.source == str(sources[0]))
    if stored and not overwrite:
        usual = Counter(each.work for each in stored).most_common(1)[0][0]
        work = work_of(earlier.job.steps) if earlier else usual
        if work_of(job.steps) not in (work, usual):
            raise OtherResults(
                f"{output} holds the results of {work}, not of {work_of(job.steps)}. {_ELSEWHERE}"
            )
        if not (claims.related or same_source):
            raise OtherResults(f"{output} holds the results of another cohort. {_ELSEWHERE}")

    if earlier and stored:
        dropped = {entry.name for entry in earlier.entries} - {case.name for case in claims.cases}
        if dropped or earlier.job != job or not same_source:
            run = work_of(earlier.job.steps), digest_of_settings(earlier.job)
            tables = (output / name for name in (INDEX, METRICS, LESIONS, REPORT))
            copies.keep_in(copies.folder_for_run(output, *run), tables)
    for case in claims.cases:
        results = claims.results.get(case.name)
        if results and results.folder.name != case.folder:
            _move(results.folder, output / case.folder)
        if results and results.labels and not (output / case.folder / AUTOMATIC).exists():
            copies.keep_automatic(output / case.folder, results.labels)
    return earlier.tables if earlier else {}


def _index_in(output: Path, *, ours: bool) -> Index | None:
    """The records say all that an index does, so a damaged one in `ours` is simply made anew."""
    try:
        return Index.load(output)
    except InputError as error:
        if not ours or isinstance(error, NewerFormat):
            raise
    copies.keep_if_edited(output / INDEX, None)
    return None


def _move(folder: Path, target: Path) -> None:
    try:
        folder.rename(target)
    except OSError as error:
        raise InputError(
            f"The case {folder.name} is now {target.name}, but {folder} could not be renamed: "
            f"{error.strerror}. Rename it yourself."
        ) from error


def _check_inputs(output: Path, cases: Sequence[Case], sources: Iterable[Path]) -> None:
    own = [output / name for name in (INDEX, METRICS, LESIONS, REPORT)]
    folders = (output / case.folder for case in cases)
    files = ((each / RECORD, each / AUTOMATIC, *outputs_in(each)) for each in folders)
    written = chain(chain.from_iterable(files), own)
    paths = chain((path for case in cases for path in case.paths), sources)
    inputs = {folded(os.path.realpath(path)) for path in paths}
    for path in written:
        if path.exists() and folded(os.path.realpath(path)) in inputs:
            raise InputError(f"{path} is an input, which is never replaced. Choose another folder.")
