"""What a batch adds to the cases that a search finds: given labels, maps and a clinical sheet."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from napari_brainseg.cohort.cases import UNNAMED, Case, Cohort, LeftOut, abridged_list
from napari_brainseg.cohort.layouts.label_folders import files_by_case, owners_of
from napari_brainseg.cohort.layouts.search import absolute, find_cases
from napari_brainseg.cohort.layouts.sheet import clinical_rows, path_in_cell
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.formats import is_dicom, is_image_path
from napari_brainseg.files.labels import are_structures
from napari_brainseg.files.names import is_truth_name, stem
from napari_brainseg.files.scans.maps import names_map

TRUTH = "truth"


def find_study(
    cases: str | PathLike[str],
    output: Path | None,
    *,
    labels: Path | str | None = None,
    maps: Sequence[str] = (),
    clinical: Path | None = None,
) -> Cohort:
    """As `find_cases`. `labels` is `TRUTH` or a folder, and `maps` are checked names."""
    source = absolute(cases)
    folder = labels if isinstance(labels, Path) else None
    if folder and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give a folder of labels, or the word truth.")
    inner = folder.resolve() if folder and folder.resolve() != source.resolve() else None
    set_aside: dict[str, list[Path]] = defaultdict(list)

    def skip(path: Path) -> bool:
        """Labels and maps that lie among the cases must not be taken for scans or truths."""
        if name := _map_in(path, maps):
            set_aside[name].append(path)
        return bool(name) or path == clinical or (path.is_dir() and path.resolve() == inner)

    cohort = find_cases(cases, output=output, skip=skip)
    if cohort.cases:
        for name in maps:
            _add_map(cohort, name, set_aside[name], source)
        if labels:
            _add_labels(cohort, folder, output)
        if clinical:
            _add_clinical(cohort, clinical)
    return cohort


def _add_labels(cohort: Cohort, folder: Path | None, output: Path | None) -> None:
    """Give each case its files in the folder or, with None, its truth."""
    if folder is None and not any(case.truth for case in cohort.cases):
        raise InputError(
            "No case has a truth to measure. Put a truth or seg file beside each scan, add the "
            "column truth to the sheet, or give a folder of labels."
        )
    found = files_by_case(folder, cohort.cases, but=output) if folder else {}
    for at, case in enumerate(cohort.cases):
        truths = case.inputs.get(TRUTH, ())
        files, problem = tuple(found.get(case.name, ())) if folder else truths, ""
        if not files:
            problem = (
                f"No file in {folder.name} is named after it." if folder else "It has no truth."
            )
        elif len(files) > 1 and not are_structures(files):
            named = abridged_list([file.name for file in files])
            files, problem = (), f"Several files could be its labels: {named}. Keep only one."
        case = replace(case, labels=files, problem=case.problem or problem)
        # Labels are not scored against themselves.
        if {file.resolve() for file in truths} & {file.resolve() for file in files}:
            case = replace(
                case, truth=None, more_truths=(), unsure="" if case.unsure == TRUTH else case.unsure
            )
        cohort.cases[at] = case


def _map_in(path: Path, names: Collection[str]) -> str | None:
    """The map that an image file holds, going by its own name or its folder's."""
    if not names or not is_image_path(path) or is_truth_name(path.name):
        return None
    held = (n for n in names if names_map(stem(path), n) or path.parent.name.casefold() == n)
    name = max(held, key=len, default=None)
    return None if name is None or is_dicom(path) else name


def _add_map(cohort: Cohort, name: str, files: Sequence[Path], source: Path) -> None:
    """From a sheet's column, a file that is named after it, or a DICOM study's series."""
    by_case, beside = defaultdict(list), defaultdict(set)
    for case in cohort.cases:
        for image in case.images:
            beside[image.parent].add(case.name)
    owners = {file: owner for file, owner, _ in owners_of(files, source, cohort.cases)}
    for file in files:
        alone = beside[file.parent] if len(beside[file.parent]) == 1 else ()
        if owner := owners.get(file) or next(iter(alone), None):
            by_case[owner].append(file)
        else:
            cohort.left_out.append(LeftOut(str(file.relative_to(source)), "no scan goes with it"))

    lacking = []
    for at, case in enumerate(cohort.cases):
        own, columns = by_case[case.name], dict(case.columns)
        for title in case.columns if source.is_file() else ():
            if re.fullmatch(rf"(?i){name}[\W_]*(map|path|file)?", title):
                own += filter(None, [path_in_cell(columns.pop(title), source.parent)])
        if not own and (study := case.scans.get(UNNAMED)) and study.is_dir():
            own = [study]
        case = replace(case, columns=columns)
        if len(own) > 1:
            named = abridged_list([file.name for file in own])
            said = f"Several files could be its {name} map: {named}. Choose one in a sheet."
            case = replace(case, problem=case.problem or said)
        elif own:
            case = replace(case, maps={**case.maps, name: own[0]})
        else:
            lacking.append(case.name)
        cohort.cases[at] = case
    if len(lacking) == len(cohort.cases):
        raise InputError(
            f"No case has a map called {name}. Put that word in its files' names, or give a sheet "
            "with a column of that name."
        )
    cohort.left_out += [LeftOut(f"the {name} map of {case}", "there is none") for case in lacking]


def _add_clinical(cohort: Cohort, path: Path) -> None:
    """Give each case the columns of the rows that name it, or its subject and any visit."""
    rows = clinical_rows(path, cohort.left_out)
    match = partial(_matcher, cohort.cases)
    cases_named = {"case": match("name"), "subject": match("patient"), "visit": match("visit")}
    lines: dict[tuple[int, str], int] = {}
    added: dict[int, dict[str, str]] = defaultdict(dict)
    for line, names, columns in rows:
        fitting = sorted((cases_named[role](name) for role, name in names.items()), key=len)
        named = set(fitting[0]).intersection(*fitting[1:]) if names.keys() - {"visit"} else set()
        if not named:
            what = " ".join([f"line {line} of {path.name}", *names.values()])
            cohort.left_out.append(LeftOut(what, "no case has that name"))
        for at in named:
            for title, cell in columns.items():
                if cell and added[at].get(title) not in (None, "", cell):
                    raise InputError(
                        f"Lines {lines[at, title]} and {line} of {path} give one case "
                        f"different values under {title!r}. Keep one, or add a column 'visit'."
                    )
                if not added[at].get(title):
                    added[at][title], lines[at, title] = cell, line
    if not added:
        raise InputError(
            f"No row of {path} names a case. Name the subjects as the scans do, such as "
            f"{cohort.cases[0].patient}."
        )
    shared = {title for case in cohort.cases for title in case.columns}
    for at, case in enumerate(cohort.cases):
        if at not in added:
            cohort.left_out.append(LeftOut(f"the clinical data of {case.name}", "it has no row"))
        own = {f"clinical_{t}" if t in shared else t: cell for t, cell in added[at].items()}
        cohort.cases[at] = replace(case, columns={**case.columns, **own})


def _matcher(cases: Sequence[Case], attribute: str) -> Callable[[str], set[int]]:
    """From a name in a sheet to the places of the cases whose attribute it means."""
    exact, loose = defaultdict(set), defaultdict(set)
    for at, case in enumerate(cases):
        exact[name := getattr(case, attribute)].add(at)
        loose[_loosely(name)].add(name)

    def places(name: str) -> set[int]:
        alike = loose.get(_loosely(name), set())
        return exact.get(name) or (exact[min(alike)] if len(alike) == 1 else set())

    return places


def _loosely(name: str) -> str:
    """Without BIDS's prefix, capitals, and the leading zeros that a spreadsheet drops."""
    return re.sub(r"^(sub-|ses-)?(0+(?=\d+$))?", "", name.casefold())
