"""The cases of a cohort, and their names."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from pathvalidate import sanitize_filename

from napari_brainseg.files.atomic import folded
from napari_brainseg.files.formats import ending_of

INDEX, METRICS, REPORT, LOCK = "cohort.json", "metrics.csv", "report.html", "cohort.lock"
LESIONS, EARLIER = "lesions.csv", "earlier"
CASES, CASES_DICTIONARY = "cases.csv", "cases_dictionary.csv"
CASES_BESIDE_SHEET = "cases_measured.csv"  # where the user's own sheet is called cases.csv
RADIOMICS, RADIOMICS_DICTIONARY = "radiomics.csv", "radiomics_dictionary.csv"
MAPS = "lesion_maps.json"
# In the output of `follow`.
CHANGES, FOLLOWED, SUBJECTS = "changes.csv", "followed.json", "subjects"
RESPONSE = "response.csv"

# The key in `Case.scans` of a file or folder whose contrast `read` works out by itself.
UNNAMED = "scan"
MAP = "map "  # how a map's role starts in `Case.inputs`

_LONGEST_FOLDER = 200  # bytes; file systems allow 255


@dataclass(frozen=True, slots=True)
class Case:
    """One patient's files from one visit, all with absolute paths.

    Attributes
    ----------
    name : str
        From the user's files or table, never from a header.
    scans : mapping of str to Path
        By contrast, or under `UNNAMED`.
    truth, mask, strokes : Path, optional
    study : tuple of Path
        In place of `scans`, the DICOM files of a study that has no folder to itself.
    expected : bool, optional
        Whether the case lies in a ``yes`` or a ``no`` folder.
    problem : str
        Why the case cannot be run, if that is known before any file is read.
    subject, visit : str
        A subject's cases share the first. The second is empty if the layout names none.
    guessed : bool
        Whether the contrasts go by the files' names, and were not stated in a sheet or data set.
    volumes : mapping of str to int
        Which volume of a 4D scan, from 1, holds each contrast.
    truth_names : mapping of int to str
        What the data set calls the truth's values.
    unsure : {"", "mask", "truth"}
        The role of a file that is only called a mask, which its voxels must bear out.
    columns : mapping of str to str
        What else the user's sheet says of the case.
    more_truths : tuple of Path
        If each structure of the truth has a mask file to itself, those after the first.
    labels : tuple of Path
        The file, or one mask file per structure, that is measured in place of segmenting.
    maps : mapping of str to Path
        Quantitative maps by name: a file, or the DICOM study that may hold one.
    """

    name: str
    scans: Mapping[str, Path]
    truth: Path | None = None
    mask: Path | None = None
    strokes: Path | None = None
    study: tuple[Path, ...] = ()
    expected: bool | None = None
    problem: str = ""
    subject: str = ""
    visit: str = ""
    guessed: bool = False
    volumes: Mapping[str, int] = field(default_factory=dict)
    truth_names: Mapping[int, str] = field(default_factory=dict)
    unsure: Literal["", "mask", "truth"] = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    more_truths: tuple[Path, ...] = ()
    labels: tuple[Path, ...] = ()
    maps: Mapping[str, Path] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        """The name of the case's output folder."""
        safe = sanitize_filename(self.name, "_", platform="auto", max_len=_LONGEST_FOLDER)
        return safe if safe.strip(".") else "_"

    @property
    def inputs(self) -> dict[str, tuple[Path, ...]]:
        """Every input by its role."""
        single = {**self.scans, "mask": self.mask, "strokes": self.strokes}
        study = {"study": self.study} if self.study else {}
        truths = {"truth": (self.truth, *self.more_truths)} if self.truth else {}
        given = {"labels": self.labels} if self.labels else {}
        maps = {f"{MAP}{name}": (path,) for name, path in self.maps.items()}
        files = {role: (path,) for role, path in single.items() if path}
        return study | files | truths | given | maps

    @property
    def true_labels(self) -> Path | tuple[Path, ...] | None:
        """The truth, as the functions that read labels take it."""
        return self.inputs["truth"] if self.more_truths else self.truth

    @property
    def paths(self) -> list[Path]:
        """Every input."""
        return [path for paths in self.inputs.values() for path in paths]

    @property
    def images(self) -> tuple[Path, ...]:
        """The scans' files or folders."""
        return (*self.scans.values(), *self.study)

    @property
    def patient(self) -> str:
        """The subject or, if the layout names none, the case's own name."""
        return self.subject or self.name


class LeftOut(NamedTuple):
    """A file, folder or column that belongs to no case."""

    what: str
    why: str


@dataclass
class Cohort:
    """What a search found."""

    cases: list[Case] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)


def with_distinct_folders(
    cases: Sequence[Case], root: Path, reserved: Iterable[str] = ()
) -> list[Case]:
    """Rename all the cases that would share a folder, or take a `reserved` one, on any system.

    None of them keeps the plain name, which could otherwise pass from one patient to another
    as files are added.
    """

    def ending(case: Case) -> str:
        return case.name + (ending_of(case.paths[0]) if len(case.scans) == 1 else "")

    def digest(case: Case) -> str:
        try:
            origin = f"{case.name}/{os.path.relpath(case.paths[0], root)}"
        except ValueError:  # On Windows, a sheet may name files on another drive.
            origin = f"{case.name}/{case.paths[0]}"
        return f"{hashlib.sha256(os.fsencode(origin)).hexdigest()[:8]}-{case.name}"

    # A file's name need not be valid text, but a table's must.
    named = cases = [
        replace(case, name=_text(case.name), subject=_text(case.subject), visit=_text(case.visit))
        for case in cases
    ]
    reserved = [*reserved, INDEX, METRICS, LESIONS, REPORT, LOCK, EARLIER, MAPS]
    reserved += [CASES, CASES_DICTIONARY, CASES_BESIDE_SHEET, RADIOMICS, RADIOMICS_DICTIONARY]
    rename: Callable[[Case], str]
    for rename in (ending, digest):
        taken = Counter(map(folded, [*(case.folder for case in named), *reserved]))
        named = [
            replace(case, name=rename(case)) if taken[folded(now.folder)] > 1 else now
            for case, now in zip(cases, named, strict=True)
        ]
    return named


def abridged_list(names: Sequence[str], most: int = 5) -> str:
    """Such as "a, b and 7 more"."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _text(name: str) -> str:
    return name.encode(errors="replace").decode()
