"""Matching the results in an output folder to the cases, and getting it ready for a batch.

A case keeps its results when its files or its row are renamed. Results that no case claims stay on
disk and are listed. Labels with no sound record count as drawn by hand, unless labelling the case
again gives the same.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from pathlib import Path

from napari_brainseg.cohort.batch.records import (
    AUTOMATIC,
    LABELS,
    RECORD,
    Index,
    Job,
    Record,
    Status,
    folder_for_run,
    keep_automatic,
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
    LeftOut,
    with_distinct_folders,
)
from napari_brainseg.cohort.digests import digest_of_file, digests_of_scans, scans_among
from napari_brainseg.cohort.manifest import Manifest, keep_if_edited, keep_in
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.atomic import check_destination, folded

_ELSEWHERE = (
    "Choose another folder. With --overwrite (overwrite=True in Python), what is replaced "
    f"is first copied to {EARLIER}/."
)


@dataclass(frozen=True, eq=False, slots=True)
class StoredResult:
    """What identifies the results in a case's folder. All but `folder` is empty with no record."""

    folder: Path
    name: str = ""
    images: tuple[Path, ...] = ()
    digests: frozenset[str] = frozenset()
    labels: str = ""
    pipeline: str = ""
    status: Status = "pending"
    stamp: str = ""

    @property
    def by_hand(self) -> bool:
        """Whether the labels are not known to be automatic."""
        return digest_of_file(self.folder / LABELS) not in ("", self.labels)


def stored_in(output: Path) -> list[StoredResult]:
    """The results in a folder, whether or not its index lists them."""
    found = []
    for folder in sorted(output.iterdir()) if output.is_dir() else ():
        with suppress(OSError):
            if (folder / RECORD).is_file() or (folder / LABELS).is_file():
                found.append(_stored(folder))
    return found


def _stored(folder: Path) -> StoredResult:
    with suppress(InputError):
        if record := Record.load(folder):
            case, run = record.case, record.run
            known = (scans_among(run.inputs), run.labels, pipeline_of(record.job.steps))
            # A folder that was renamed by hand goes by its new name.
            name = case.name if case.folder == folder.name else folder.name
            return StoredResult(folder, name, case.images, *known, record.status, record.stamp)
    return StoredResult(folder)


@dataclass
class Matching:
    """The cases under their final names, and the stored results that belong to each.

    Attributes
    ----------
    results : dict of str to StoredResult
        By the case's name. Their folder is not yet the case's if the user has renamed the case.
    related : bool
        Whether the scans of any case are those of a stored result.
    """

    cases: list[Case]
    results: dict[str, StoredResult] = field(default_factory=dict)
    unclaimed: list[StoredResult] = field(default_factory=list)
    related: bool = False

    def explain_unclaimed(self) -> list[LeftOut]:
        """Each result that no case claims, with those that hold hand work first."""
        told = {False: "automatic labels", True: "labels corrected by hand"}
        kinds = sorted(((each.by_hand, each) for each in self.unclaimed), key=lambda x: not x[0])
        return [LeftOut(each.folder.name, told[by_hand]) for by_hand, each in kinds]


def match_results(cases: Sequence[Case], stored: Sequence[StoredResult], source: Path) -> Matching:
    """Give each case its stored results: by its scans' paths, by its name, or by their content.

    A name that we derived lasts while the scans stay where they are, whatever is added beside
    them. One that the user changes, in a sheet or by renaming files, takes the results along.
    """
    derived = source.is_dir()
    waiting, free = dict(enumerate(cases)), dict.fromkeys(stored)
    pairs: dict[int, StoredResult] = {}

    @cache
    def content(at: int) -> frozenset[str]:
        with suppress(OSError):
            return digests_of_scans(cases[at])
        return frozenset()

    def pair(ours: Callable[[int], Iterable[Hashable]], theirs: Callable[..., Iterable]) -> bool:
        found = _one_to_one({at: ours(at) for at in waiting} if free else {}, free, theirs)
        for at, each in found.items():
            pairs[at] = each
            del waiting[at], free[each]
        return bool(found)

    def by_name() -> bool:
        return pair(lambda at: [cases[at].folder], lambda each: [each.folder.name])

    related = pair(
        lambda at: [(cases[at].folder, path) for path in cases[at].images],
        lambda each: [(each.folder.name, path) for path in each.images],
    )
    if not derived:
        by_name()
    related |= pair(lambda at: cases[at].images, lambda each: each.images)
    by_name()
    related |= pair(content, lambda each: each.digests)
    related = related or any(content(at) & each.digests for at, each in pairs.items())

    def lasts(at: int, each: StoredResult) -> bool:
        if each.folder.name == cases[at].folder:
            return True
        return derived and all(p.is_relative_to(source) and p.exists() for p in each.images)

    kept = {
        at: replace(cases[at], name=each.name)
        if each.folder.name != cases[at].folder
        else cases[at]
        for at, each in pairs.items()
        if lasts(at, each)
    }
    rest = [at for at in range(len(cases)) if at not in kept]
    root = source if derived else source.parent
    taken = [each.folder.name for each in stored]
    renamed = with_distinct_folders([cases[at] for at in rest], root, taken)
    named = kept | dict(zip(rest, renamed, strict=True))
    results = {named[at].name: each for at, each in pairs.items()}
    return Matching([named[at] for at in range(len(cases))], results, list(free), related)


def _one_to_one(
    cases: dict[int, Iterable[Hashable]],
    stored: Iterable[StoredResult],
    keys: Callable[..., Iterable],
) -> dict[int, StoredResult]:
    """The pairs that share a key, where neither shares one with a third."""
    owners = defaultdict(list)
    for each in stored:
        for key in keys(each):
            owners[key].append(each)
    # Many cases may share one scan, and its first three owners show that it is a tie.
    hits = {at: {e for key in own for e in owners.get(key, [])[:3]} for at, own in cases.items()}
    claims = Counter(each for found in hits.values() for each in found)
    return {
        at: each for at, found in hits.items() for each in found if len(found) == claims[each] == 1
    }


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
            keep_in(folder_for_run(output, *run), tables)
    for case in matching.cases:
        results = matching.results.get(case.name)
        if results and results.folder.name != case.folder:
            _move(results.folder, output / case.folder)
        if results and results.labels and not (output / case.folder / AUTOMATIC).exists():
            keep_automatic(output / case.folder, results.labels)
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
