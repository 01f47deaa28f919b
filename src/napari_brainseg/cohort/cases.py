"""The cases of a cohort, and their names."""

import hashlib
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from pathvalidate import sanitize_filename

from napari_brainseg.files.formats import ending_of

INDEX, METRICS, REPORT = "cohort.json", "metrics.csv", "report.html"

# The key in `Case.scans` of a file or folder whose contrast `read` works out by itself.
UNNAMED = "scan"

_LONGEST_FOLDER = 200  # bytes; file systems allow 255


@dataclass(frozen=True)
class Case:
    """One patient's files, all with absolute paths.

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
    """

    name: str
    scans: Mapping[str, Path]
    truth: Path | None = None
    mask: Path | None = None
    strokes: Path | None = None
    study: tuple[Path, ...] = ()
    expected: bool | None = None
    problem: str = ""

    @property
    def folder(self) -> str:
        """The name of the case's output folder."""
        safe = sanitize_filename(self.name, "_", platform="auto", max_len=_LONGEST_FOLDER)
        return safe if safe.strip(".") else "_"

    @property
    def inputs(self) -> dict[str, tuple[Path, ...]]:
        """Every input by its role."""
        single = {**self.scans, "mask": self.mask, "strokes": self.strokes, "truth": self.truth}
        study = {"study": self.study} if self.study else {}
        return study | {role: (path,) for role, path in single.items() if path}

    @property
    def paths(self) -> list[Path]:
        """Every input."""
        return [path for paths in self.inputs.values() for path in paths]


class LeftOut(NamedTuple):
    """A file, folder or column that belongs to no case."""

    what: str
    why: str


@dataclass
class Cohort:
    """What a search found."""

    cases: list[Case] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)


def with_distinct_folders(cases: Sequence[Case], root: Path) -> list[Case]:
    """Rename all the cases that would share a folder on any file system.

    None of them keeps the plain name, which could otherwise pass from one patient to another
    as files are added.
    """

    def ending(case: Case) -> str:
        return case.name + (ending_of(case.paths[0]) if len(case.scans) == 1 else "")

    def digest(case: Case) -> str:
        origin = f"{case.name}/{os.path.relpath(case.paths[0], root)}"
        return f"{hashlib.sha256(os.fsencode(origin)).hexdigest()[:8]}-{case.name}"

    # A file's name need not be valid text, but a table's must.
    named = cases = [
        replace(case, name=case.name.encode(errors="replace").decode()) for case in cases
    ]
    rename: Callable[[Case], str]
    for rename in (ending, digest):
        taken = Counter(_folded([*(case.folder for case in named), INDEX, METRICS, REPORT]))
        named = [
            replace(case, name=rename(case)) if taken[key] > 1 else now
            for case, now, key in zip(
                cases, named, _folded(case.folder for case in named), strict=True
            )
        ]
    return named


def _folded(names: Iterable[str]) -> list[str]:
    """As macOS and Windows compare names."""
    return [unicodedata.normalize("NFC", name).casefold().rstrip(". ") for name in names]
