"""What to call a case on a page. It comes from the user's files and folders, never a header."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from napari_brainseg.files.name_words import is_visit_folder, subject_and_visit, words_in
from napari_brainseg.files.names import contrast_from_name

# These sort one case's files, so the case is named further up.
_WITHIN_CASE = re.compile(r"(?i)(study|array|slices?|dcm|dicoms|(st|se|s)\d|\d\d?)?")
# These hold anything, so they name no case, and nor does what is above them.
_ANY_FILES = re.compile(r"(?i)desktop|downloads|documents|data|te?mp|patients|cases|subjects")


class CaseName(NamedTuple):
    """Each part is as it was written, and is empty if nothing gives it."""

    subject: str
    visit: str


def _without_contrast(name: str) -> str:
    """A name without its contrast, and without the words on technique at either end."""
    words = words_in(name)
    if not words.lead and words.technique:  # What follows the contrast is then a protocol's.
        return subject_and_visit(name)[1]
    kept = [
        at for at, (_, word) in enumerate(words.spelt) if word.casefold() not in words.technique
    ]
    spelt = words.spelt[kept[0] : kept[-1] + 1] if kept else ()
    return "".join(gap + word for gap, word in spelt).strip("_-. ")


def _folders(paths: Sequence[Path]) -> Iterator[str]:
    """The names of the folders that hold all the paths, the nearest first."""
    try:
        common = Path(os.path.commonpath([path.absolute() for path in paths]))
    except ValueError:  # There are none, or they are on several drives.
        return
    for folder in (common, *common.parents):
        if Path.home().is_relative_to(folder) or _ANY_FILES.fullmatch(folder.name):
            return
        if folder.is_dir():
            yield folder.name


def case_name(name: str, paths: Sequence[Path]) -> CaseName:
    """From a scan's `name` or, if that only says what the image is, from the folders above it.

    Examples
    --------
    >>> case_name("P-7_baseline_ax_flair", [])
    CaseName(subject='P-7', visit='baseline')
    """
    visit = ""
    for at, each in enumerate((name, *_folders(paths))):
        if at and is_visit_folder(each) and not contrast_from_name(each):
            visit = visit or each
            continue
        subject, own_visit = subject_and_visit(_without_contrast(each))
        visit = visit or own_visit
        if not _WITHIN_CASE.fullmatch(subject):
            return CaseName(subject, visit)
    return CaseName("", visit)


def patient_name(names: Sequence[str], paths: Sequence[Sequence[Path]]) -> str:
    """The subject that several visits' scans share, or else the folder that holds them all."""
    subjects = [case_name(*each).subject for each in zip(names, paths, strict=True)]
    if len({*subjects}) == 1:
        return subjects[0]
    return case_name("", [path for each in paths for path in each]).subject or subjects[-1]
