"""Cases in folders that follow no specification, and the data sets that lie among them.

Names come from files and folders, never from a header. Files belong together if their names agree
apart from the words for contrast and technique, as the widgets choose their layers. So
``3_Ax_FLAIR`` and ``5_t2_tse`` in a patient's folder are one case, ``001_flair`` and ``002_t1`` two
subjects, and ``flair`` and ``flair_followup`` two visits. Folders ``T1`` and ``T2`` are contrasts,
unless there is a ``T3`` or one holds another contrast. Corrected copies, such as ``flair_bias``,
are left out.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from napari_brainseg.cohort.cases import UNNAMED, Case, Cohort, LeftOut
from napari_brainseg.cohort.layouts.bids import cases_in_bids, is_bids
from napari_brainseg.cohort.layouts.listing import Folder, Truths, is_truth_folder, is_unsure
from napari_brainseg.cohort.layouts.nnunet import cases_in_nnunet, is_nnunet
from napari_brainseg.core.errors import InputError
from napari_brainseg.files import patients
from napari_brainseg.files.acquisition import acquisition_from_sidecars
from napari_brainseg.files.formats import is_picture
from napari_brainseg.files.labels import are_structures
from napari_brainseg.files.name_words import NameWords, is_visit_folder, subject_and_visit, words_in
from napari_brainseg.files.names import contrast_from_name, stem

_ANSWERS = {"yes": True, "no": False}
# Other names of visits, such as "pre" and "MR2", are as often those of series.
_SESSION = re.compile(r"(?i)ses-.+|(t|tp|visit|session|timepoint)[-_ ]?\d+")
_YEAR = re.compile(r"19[89]\d|20[0-4]\d")


def cases_in_folder(root: Folder) -> Cohort:
    """The cases at any depth, named after their folders and what their files' names share."""
    search = _FolderSearch(root.path)
    search.visit(root, [])
    return search.finished()


@dataclass
class _FolderSearch:
    root: Path
    cases: list[tuple[Case, Sequence[Path]]] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    _truths: list[Truths] = field(default_factory=list)
    _years: set[Path] = field(default_factory=set)

    def visit(self, folder: Folder, above: list[Truths]) -> None:
        """`above` holds the truths of the folders above, nearest first."""
        if is_nnunet(folder) or is_bids(folder):
            read = cases_in_nnunet if is_nnunet(folder) else cases_in_bids
            for case, truths in read(folder, self.left_out):
                self._add(case, folder.path, truths)
            return
        shared = folder.path == self.root or folder.path.name.casefold() in _ANSWERS
        if not shared and is_study(folder):
            self._add_study(folder, above)
            return

        truth_folders = list(filter(is_truth_folder, folder.folders))
        contrasts = _contrast_folders(folder, shared)
        own = Truths(folder, truth_folders)
        self._truths.append(own)
        for each in (
            folder,
            *contrasts,
            *(sub for top in truth_folders for sub in top.walk()),
        ):
            self.left_out += each.explain_others()

        found = [*self._among(folder, contrasts, shared), *_studies_among(folder.dicom)]
        for case, words in found:
            truths = own.named_after(folder.path, words) if case.name or len(found) > 1 else []
            for outer in above:
                truths = truths or outer.named_after(folder.path, words, below=True)
            if len(found) == 1:
                # In a folder that is named after the patient, a truth may be named after anything.
                theirs = words.patient == words_in(folder.path.name, roles=False).patient
                strict = not theirs and UNNAMED not in case.scans
                truths = truths or own.not_apart_from(words, strict=strict)
            case = self._titled(case, folder.path, shared, alone=len(found) == 1)
            self._add(case, folder.path, truths)

        skipped = {*truth_folders, *contrasts}
        rest = [each for each in folder.folders if each not in skipped]
        # Beside folders whose numbers are no years, 2019 is a patient's number.
        if not shared and all(_YEAR.fullmatch(each.path.name) for each in rest):
            self._years.update(each.path for each in rest)
        for each in rest:
            self.visit(each, [own, *above])

    def _among(
        self, folder: Folder, contrasts: dict[Folder, str], shared: bool
    ) -> Iterator[tuple[Case, NameWords]]:
        faults: dict[Path, str] = {}

        def named(file: Path, name: str, stated: str | None = None) -> patients.NamedImage[Path]:
            try:
                contrast = acquisition_from_sidecars(file).contrast(name, name_first=True)
            except InputError as error:
                contrast, faults[file] = contrast_from_name(name), str(error)
            if contrast != "t1ce" or stated != "t1":
                contrast = stated or contrast
            return patients.NamedImage(file, name, contrast, is_picture(file))

        images = [
            named(file, patients.without_visit(folder.path, stem(file))) for file in folder.scans
        ]
        for each, contrast in contrasts.items():
            alone = len(each.scans) == 1 and not shared
            for file in each.scans:
                name = patients.name_within(each.path, stem(file), alone=alone)
                images.append(named(file, name, contrast))
        shared = shared or any(len(each.scans) > 1 for each in contrasts)
        groups = patients.group(images, shared=shared)
        plain = {each.words.lead: each.name for each in groups if not each.words.tail}
        for group in groups:
            self.left_out += [LeftOut(str(image.source), why) for image, why in group.spare]
            scans = {image.contrast or UNNAMED: image.source for image in group.images}
            problem = next(filter(None, map(faults.get, scans.values())), "")
            if twice := [image.source.name for image in group.repeated]:
                problem = (
                    f"{' and '.join(twice)} name the same contrast. "
                    "Remove one, or list the cases in a sheet."
                )
            name, words = group.name, group.words
            subject, visit = subject_and_visit(name)
            # Beside P1_flair, P1_flair_2 is the same patient again.
            first = plain.get(words.lead) if words.tail and (words.lead or not shared) else None
            if first is not None and not visit and name.startswith(first):
                subject, visit = first, name.removeprefix(first).strip("_-. ")
            case = Case(name, scans, problem=problem, subject=subject, visit=visit, guessed=True)
            yield case, words

    def _titled(self, case: Case, folder: Path, shared: bool, *, alone: bool) -> Case:
        """A case that has a folder to itself needs no name beside the folder's."""
        if alone and (not shared or len(case.study) > 1):
            titled = bool(self._subject_and_visit(folder)[0])
            return replace(case, name="", subject="" if titled else case.subject)
        if shared and len(case.scans) == 1 and not case.name and not alone:
            return replace(case, name=stem(case.paths[0]), subject=stem(case.paths[0]))
        # Eight digits are as often a patient's number as a date.
        if shared and not case.subject and case.visit.isdigit():
            return replace(case, subject=case.name, visit="")
        return case

    def _add_study(self, folder: Folder, above: list[Truths]) -> None:
        below = list(folder.walk())
        for each in below:
            self._leave(each.scans, "the DICOM study was taken")
            self.left_out += each.explain_others()
        truths = [file for each in below for file in each.truths]
        for outer in above:
            truths = truths or outer.named_after(folder.path, words_in(""), below=True)
        self._add(Case("", {UNNAMED: folder.path}), folder.path, truths)

    def _subject_and_visit(self, folder: Path) -> tuple[list[str], list[str]]:
        subjects: list[str] = []
        visits: list[str] = []
        path = self.root
        for part in folder.relative_to(self.root).parts:
            path /= part
            subject, visit = subject_and_visit(part)
            if path in self._years or is_visit_folder(part):
                subject, visit = ("", part) if subjects or not part.isdigit() else (part, "")
            subjects += filter(None, [subject])
            visits += filter(None, [visit])
        return subjects, visits

    def _add(self, case: Case, folder: Path, truths: Sequence[Path]) -> None:
        parts = folder.relative_to(self.root).parts
        subjects, visits = self._subject_and_visit(folder)
        answers = [_ANSWERS[part.casefold()] for part in parts if part.casefold() in _ANSWERS]
        if subjects and case.subject.startswith(subjects[-1]):
            subjects.pop()  # As in p01/p01_flair.
        placed = replace(
            case,
            name=_joined(*parts, case.name) or self.root.name,
            subject=_joined(*subjects, case.subject) or self.root.name,
            visit=_joined(*dict.fromkeys([*visits, case.visit])),
            expected=answers[-1] if answers else None,
        )
        self.cases.append((placed, truths))

    def finished(self) -> Cohort:
        """Give each case its truth, once every case that might claim it is known."""
        claims = defaultdict(list)
        for case, truths in self.cases:
            for truth in truths:
                claims[truth].append(case)
        for each in self._truths:
            self._leave((file for file in each.files if file not in claims), "no scan goes with it")
        # One patient's scans may lie in two folders, but a bare number is no patient's name.
        disputed = {
            truth: None
            for truth, cases in claims.items()
            if len(cases) > 1 and not any(map(str.isalpha, "".join(words_in(stem(truth)).patient)))
        }
        self._leave(disputed, "it could be the truth of several cases; choose one in a sheet")
        cases = []
        for case, offered in self.cases:
            truths = [truth for truth in offered if truth not in disputed]
            if are_structures(truths):
                case = replace(case, truth=truths[0], more_truths=tuple(truths[1:]))
            elif len(truths) > 1:
                self._leave(truths, f"{case.name} has several truths; choose one in a sheet")
            elif truths:
                unsure = not case.truth_names and is_unsure(truths[0])
                case = replace(case, truth=truths[0], unsure="truth" if unsure else "")
            cases.append(case)
        return Cohort(cases, self.left_out)

    def _leave(self, files: Iterable[Path], why: str) -> None:
        self.left_out += [LeftOut(str(file), why) for file in files]


def _joined(*parts: str) -> str:
    return "_".join(filter(None, parts))


def _studies_among(files: Sequence[Path]) -> Iterator[tuple[Case, NameWords]]:
    studies = defaultdict(list)
    for file in files:
        studies[patients.study_uid(file) or file].append(file)
    for study in studies.values():
        name = stem(study[0])
        yield Case(name, {}, study=tuple(study), subject=name), words_in(name, roles=False)


def is_study(folder: Folder) -> bool:
    """Whether the folder holds one DICOM study, and no other patient's scans."""
    below = list(folder.walk())
    studies = {study for each in below for study in each.own_studies} - {""}
    if len(studies) > 1 or not any(each.dicom for each in below):
        return False
    # An anonymiser may give all studies one UID, but ses-1 and ses-2 are still two visits.
    visits = [each.path.name for each in folder.folders if _SESSION.fullmatch(each.path.name)]
    if len(visits) > 1 and not all(map(contrast_from_name, visits)):
        return False
    return not any(each.scans for each in below[1:] if not each.dicom)


def _contrast_folders(folder: Folder, shared: bool) -> dict[Folder, str]:
    """The folders whose images belong with this folder's own, by their contrast."""
    names = {each.path: [stem(file) for file in each.scans] for each in folder.folders}
    contrasts = patients.contrast_folders(names)

    def only_wraps(each: Folder) -> bool:
        # Each of many pictures is a case, or a slice: the same number does not make a pair.
        pictures = any(map(is_picture, each.scans)) and (shared or len(each.scans) > 1)
        return not (pictures or each.truths or each.dicom or each.folders)

    wrappers = [each for each in folder.folders if each.path in contrasts and only_wraps(each)]
    return {each: contrasts[each.path] for each in wrappers}
