"""Finding the cases in a folder or a table."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

from napari_brainseg.cohort import grouping
from napari_brainseg.cohort.bids import cases_in_bids, is_bids
from napari_brainseg.cohort.cases import UNNAMED, Case, Cohort, LeftOut, with_distinct_folders
from napari_brainseg.cohort.sheet import cases_in_sheet
from napari_brainseg.cohort.tree import Folder, study_of, survey
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.formats import is_dicom, is_image_path
from napari_brainseg.files.names import contrast_from_name, is_truth_name, stem

_ANSWERS = {"yes": True, "no": False}

Truths = Mapping[str, Sequence[Path]]


def absolute(path: str | PathLike[str]) -> Path:
    """A path that a worker can use. Links are kept, because their names are the user's."""
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def find_cases(source: str | PathLike[str], *, output: Path | None = None) -> Cohort:
    """The cases in a folder or CSV file, each with an output folder of its own.

    Parameters
    ----------
    source : path
    output : Path, optional
        A folder that is not searched.
    """
    path = absolute(source)
    if path.is_dir():
        search = _Search(path)
        search.visit(survey(path, output and output.resolve(), search.found.left_out), {})
        cohort, root = search.found, path
    elif not path.exists():
        raise InputError(
            f"{source} does not exist. Give a folder of cases, or a CSV file of paths."
        )
    elif is_image_path(path) or is_dicom(path):
        raise InputError(f"{source} is one scan. Give a folder of cases, or a CSV file of paths.")
    else:
        cohort, root = cases_in_sheet(path), path.parent
    left_out = [LeftOut(what.removeprefix(f"{root}{os.sep}"), why) for what, why in cohort.left_out]
    return Cohort(with_distinct_folders(cohort.cases, root), left_out)


@dataclass
class _Search:
    root: Path
    found: Cohort = field(default_factory=Cohort)
    _offered: set[Path] = field(default_factory=set)

    def visit(self, folder: Folder, shelved: Truths) -> None:
        """`shelved` holds the truths that lie in folders of their own, such as ``masks/``."""
        if is_bids(folder):
            for case, truths in cases_in_bids(folder, self.found.left_out):
                self._add(case, folder.path, truths)
            return
        collection = folder.path == self.root or folder.path.name.casefold() in _ANSWERS
        if not collection and _is_study(folder):
            self._add_study(folder)
            return

        shelves = [each for each in folder.folders if _is_shelf(each)]
        contrasts = [each for each in folder.folders if not collection and _is_contrast(each)]
        labels = folder.truths + [file for each in shelves for file in each.scans + each.truths]
        own = defaultdict(list)
        for file in labels:
            own[grouping.patient_in(file)].append(file)
        named = {**shelved, **{patient: files for patient, files in own.items() if patient}}

        scans = folder.scans + [each.path for each in contrasts]
        cases = [*self._among(scans, collection=collection), *_studies_among(folder.dicom)]
        for case in cases:
            truths = [*named.get(case.name, ())]
            if len(cases) == 1:
                truths = truths or labels
            elif not case.name:
                truths = own[""]
            self._add(_titled(case, collection, alone=len(cases) == 1), folder.path, truths)
        for each in folder.folders:
            if each not in shelves and each not in contrasts:
                self.visit(each, named)
        self._leave([file for file in labels if file not in self._offered], "no scan goes with it")

    def _among(self, scans: list[Path], *, collection: bool) -> Iterator[Case]:
        """Cases named by what their files' names have in common."""
        if not collection and (one := grouping.of_one_patient(scans)):
            self._leave([file for file in scans if file not in one], "its name states no contrast")
            groups = [one]
        else:
            groups = grouping.by_patient(scans)
        for group in groups:
            problem = ""
            if twice := grouping.repeated_contrast(group):
                problem = (
                    f"{' and '.join(file.name for file in twice)} name the same contrast. "
                    "Remove one, or list the cases in a CSV file."
                )
            yield Case(grouping.patient_in(group[0]), grouping.roles_of(group), problem=problem)

    def _add_study(self, folder: Folder) -> None:
        below = list(folder.walk())
        self._leave([file for each in below for file in each.scans], "the DICOM study was taken")
        truths = [file for each in below for file in each.truths]
        self._add(Case("", {UNNAMED: folder.path}), folder.path, truths)

    def _add(self, case: Case, folder: Path, truths: Sequence[Path]) -> None:
        parts = folder.relative_to(self.root).parts
        name = "_".join(filter(None, (*parts, case.name))) or self.root.name
        answers = [_ANSWERS[part.casefold()] for part in parts if part.casefold() in _ANSWERS]
        self._offered.update(truths)
        if len(truths) > 1:
            self._leave(truths, f"{name} has several truths; choose one in a CSV file")
        truth = truths[0] if len(truths) == 1 else None
        expected = answers[-1] if answers else None
        self.found.cases.append(replace(case, name=name, truth=truth, expected=expected))

    def _leave(self, files: Sequence[Path], why: str) -> None:
        self.found.left_out += [LeftOut(str(file), why) for file in files]


def _studies_among(files: Sequence[Path]) -> Iterator[Case]:
    studies = defaultdict(list)
    for file in files:
        studies[study_of(file) or file].append(file)
    for study in studies.values():
        yield Case(stem(study[0]), {}, study=tuple(study))


def _titled(case: Case, collection: bool, *, alone: bool) -> Case:
    """A case that has a folder to itself needs no name beside the folder's."""
    if alone and (not collection or len(case.study) > 1):
        return replace(case, name="")
    if len(case.scans) == 1 and not case.name and not alone:
        return replace(case, name=stem(case.paths[0]))
    return case


def _is_study(folder: Folder) -> bool:
    """Whether the folder holds one DICOM study, and no other patient's scans."""
    below = list(folder.walk())
    studies = {study for each in below for study in each.own_studies} - {""}
    if len(studies) > 1 or not any(each.dicom for each in below):
        return False
    return not any(each.scans for each in below[1:] if not each.dicom)


def _is_shelf(folder: Folder) -> bool:
    """Whether the folder is for truths alone, as ``masks``, ``ground_truth`` and ``labelsTr``."""
    rest = grouping.patient_in(folder.path).casefold()
    plain = rest in ("", "ground") and not folder.folders and not folder.dicom
    return plain and is_truth_name(folder.path.name)


def _is_contrast(folder: Folder) -> bool:
    """Whether the folder only wraps one contrast of the patient above it, as ``FLAIR/0.nii``."""
    named = contrast_from_name(folder.path.name) and not grouping.patient_in(folder.path)
    only = len(folder.scans) == 1 and not (folder.truths or folder.dicom or folder.folders)
    return bool(named) and only
