"""What a comparison over a cohort will run, settled and checked before any work."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from napari_brainseg.api.comparison.entries import (
    ComparisonEntry,
    asks_for_all,
    entries_of,
    entry_of,
)
from napari_brainseg.api.comparison.one_scan import ScanSetup, first_kind, needs_merging
from napari_brainseg.api.preparation import seed_of
from napari_brainseg.api.scan import Scan
from napari_brainseg.cohort.cases import Case, LeftOut
from napari_brainseg.cohort.compare.groups import groups_of
from napari_brainseg.cohort.compare.statistics import check_metric
from napari_brainseg.cohort.layouts.label_folders import files_by_case
from napari_brainseg.cohort.layouts.search import absolute, find_cases
from napari_brainseg.cohort.reading import read_case, scored_voxels, with_mask_settled
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.regions import (
    check_kind,
    kind_spoken_of,
    numbering_in,
    parse_numbering,
)
from napari_brainseg.core.head import Kind
from napari_brainseg.core.options import Option

DEFAULT_SEEDS = 3
SEEDS = Option("How many seeds each entry runs with.", 1, most=1000, name="seeds", kind=int)
_CASES_TO_GUESS_KIND_FROM = 5  # not tuned


@dataclass(frozen=True)
class CaseSettings:
    """How every case is read and scored. `united` says whether all labels count as one region."""

    reading: dict[str, Any]
    kind: Kind | None
    truth_labels: dict[int, str]
    numbering: dict[int, str]
    within: str | None = None
    united: bool = False

    def stated_for(self, case: Case) -> dict[int, str]:
        """The numbering of a case's truth. The user's outranks the data set's names."""
        return self.truth_labels or numbering_in(case.truth_names, self.kind)

    def setup_for(self, case: Case, scan: Scan) -> ScanSetup:
        """Read a case's truth, mask and strokes."""
        settled = with_mask_settled(case, scan, segments=self.kind in ("tumour", "lesions"))
        if case.truth and not settled.truth:
            raise InputError(f"{case.truth} covers the whole brain, so it is not a lesion's truth.")
        stated = self.stated_for(case)
        setup = ScanSetup.of(
            scan, case.true_labels, case.mask, case.strokes, self.kind, stated or None
        )
        setup = replace(setup, numbering=self.numbering)
        if setup.truth is not None and (judged := scored_voxels(setup.truth, case)) is not None:
            setup = setup.only(judged)
        setup = setup.within(self.within)
        return setup.merged() if self.united else setup


@dataclass(frozen=True, eq=False)
class Plan:
    """The cases, and what runs on each.

    Attributes
    ----------
    source : Path
        The folder or sheet.
    left_out : list of LeftOut
        The cases that cannot be compared.
    label_files : dict
        For each entry that is a folder of labels, by its title, as `files_by_case` gives.
    notes : list of str
        What was assumed.
    reference : str, optional
        The title of the entry that the others are tested against.
    groups : Series, optional
        As `groups_of` gives.
    """

    source: Path
    cases: list[Case]
    left_out: list[LeftOut]
    entries: list[ComparisonEntry]
    label_files: dict[str, dict[str, list[Path]]]
    seeds: range
    settings: CaseSettings
    metric: str | None
    notes: list[str]
    reference: str | None = None
    groups: pd.Series | None = None

    @property
    def inputs(self) -> list[Path]:
        """The files that no output may replace."""
        sheet = [self.source] if self.source.is_file() else []
        own = [path for case in self.cases for path in case.paths]
        own += [path for entry in self.entries for path in entry.paths]
        return [*sheet, *filter(Path.is_file, own)]


def plan_comparison(
    source: str | PathLike[str],
    choices: Sequence[Any] | None,
    *,
    n_clusters: int | str | None = None,
    within: str | None = None,
    kind: str | None = None,
    numbering: Mapping[Any, Any] | str | None = None,
    truth_labels: Mapping[Any, Any] | str | None = None,
    series: Any = None,
    spacing: Sequence[float] | None = None,
    rng: int = 0,
    seeds: int | None = None,
    metric: str | None = None,
    reference: str | None = None,
    by: str | None = None,
) -> Plan:
    """The plan for a list of methods. The arguments are those of `compare`."""
    first = seed_of(rng)
    repeated = range(first, first + (SEEDS.check(seeds) or DEFAULT_SEEDS))
    reading = {"series": series, "spacing": None if spacing is None else list(spacing)}
    settings = CaseSettings(
        reading, check_kind(kind), parse_numbering(truth_labels), parse_numbering(numbering)
    )
    named = [entry_of(each, n_clusters) for each in choices or () if not asks_for_all(each)]
    folders = [entry.labels for entry in named if entry.labels]
    if files := [folder for folder in folders if not folder.is_dir()]:
        raise InputError(f"{files[0]} holds one scan's labels. For a cohort, give their folder.")
    cases, left_out = _cases_in(source, folders)
    groups = None if by is None else groups_of(cases, by)
    scored, judged = bool(cases[0].truth), cases[0].expected is not None

    shown, notes = settings.kind, list[str]()
    if shown is None and scored:
        shown, notes = _kind_of(cases, settings, first_kind(named))
    elif shown is None and judged:
        shown = "tumour"
    entries = entries_of(choices, n_clusters, shown, scored=scored)
    if judged and not scored and (not choices or any(map(asks_for_all, choices))):
        # Only a pipeline can answer yes or no.
        titles = {entry.title for entry in named}
        entries = [each for each in entries if each.kind == "tumour" or each.title in titles]
    if within == "truth" and (not scored or shown in ("tumour", "lesions")):
        raise InputError("Only truths that label the whole brain can serve as its masks.")
    if not scored and any(entry.reveal for entry in entries):
        raise InputError(f"No case in {source} has a truth to reveal.")
    check_metric(metric, scored=scored)
    label_files = {each.title: files_by_case(each.labels, cases) for each in entries if each.labels}
    if united := scored and needs_merging(shown, entries):
        notes.append("All labels were scored as one region, since a built-in pipeline lacks them.")
    settings = replace(settings, kind=shown, within=within, united=united)
    plan = Plan(
        absolute(source), cases, left_out, entries, label_files, repeated, settings, metric, notes
    )
    title = None if reference is None else _title_of(str(reference), entries)
    return replace(plan, reference=title, groups=groups)


def _title_of(reference: str, entries: Sequence[ComparisonEntry]) -> str:
    """The entry that has this title, or else the only one with this method, file or folder."""
    titles = [entry.title for entry in entries]
    if reference in titles:
        return reference
    fitting = [
        entry.title
        for entry in entries
        if entry.title.startswith(f"{reference} (") or absolute(reference) in entry.paths
    ]
    if len(fitting) != 1:
        raise InputError(
            f"The reference {reference!r} must name one entry. Choose from {'; '.join(titles)}."
        )
    return fitting[0]


def _cases_in(
    source: str | PathLike[str], label_folders: Sequence[Path]
) -> tuple[list[Case], list[LeftOut]]:
    """The cases that have the same kind of truth, and those that are left out."""
    # Labels that lie among the cases must not be taken for scans or truths.
    root = absolute(source).resolve()
    inner = [each for each in label_folders if root in each.resolve().parents]
    cohort = find_cases(source, output=inner[0] if inner else None)
    found = [
        case
        for case in cohort.cases
        if not any(path.is_relative_to(folder) for folder in inner for path in case.images)
    ]
    scored = any(case.truth for case in found)
    judged = any(case.expected is not None for case in found)

    def fault(case: Case) -> str:
        if scored and not case.truth:
            return case.problem or "It has no truth."
        if judged and not scored and case.expected is None:
            return case.problem or "It is in neither a yes nor a no folder."
        return case.problem

    left_out = [LeftOut(case.name, fault(case)) for case in found if fault(case)]
    if not (cases := [case for case in found if not fault(case)]):
        first = "".join(f" {what}: {why}" for what, why in (left_out or cohort.left_out)[:1])
        raise InputError(f"No case to compare on was found in {source}.{first}")
    return cases, left_out


def _kind_of(
    cases: Sequence[Case], settings: CaseSettings, of_pipeline: Kind | None
) -> tuple[Kind | None, list[str]]:
    """What all the truths show, and a note if that is a guess."""
    if named := kind_spoken_of(cases[0].truth_names):
        return named, []
    for case in cases[:_CASES_TO_GUESS_KIND_FROM]:
        with suppress(InputError):
            setup = settings.setup_for(case, read_case(case, settings.reading))
            if setup.kind or of_pipeline:
                return setup.kind or of_pipeline, []
            if guessed := setup.likely_kind():
                return guessed, [
                    f"The truths were read as {guessed}, going by that of {case.name}. "
                    "If they show something else, state their kind."
                ]
    return of_pipeline, []
