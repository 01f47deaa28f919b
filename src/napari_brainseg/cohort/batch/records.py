"""What a batch keeps on disk: a record beside each case's labels, and an index of the cases."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeAlias

from pydantic import TypeAdapter

from napari_brainseg.cohort.cases import FOLLOWED, INDEX, Case, LeftOut
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Kind
from napari_brainseg.files.atomic import writing_whole

LABELS, RECORD, THUMBNAIL = "labels.nii.gz", "record.json", "thumbnail.png"
# A copy of the automatic labels. A search for cases takes no file of this name for a truth.
AUTOMATIC = "automated.nii.gz"
# Version 2 only added fields, whose defaults are right for version 1.
VERSION = 2
REDO = "To label this case anew, name it with --redo (redo= in Python); a copy is kept."

Status: TypeAlias = Literal["ok", "corrected", "failed", "pending"]
ReviewState: TypeAlias = Literal["unseen", "accepted", "corrected", "rejected"]


class NewerFormat(InputError):
    """A later release wrote the file, so it may hold what this one would lose."""


def work_of(steps: Sequence[Mapping[str, Any]]) -> str:
    """What a recipe's or history's steps make, such as "tumour", "tissue" or "cluster"."""
    last = steps[-1]
    return last["options"].get("pipeline", "tumour") if last["step"] == "segment" else last["step"]


def _for_json(value: Any) -> Any:
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return str(value)


@dataclass
class _Kept:
    """A versioned JSON file of a fixed name."""

    file: ClassVar[str]
    remedy: ClassVar[str]

    def save(self, folder: Path) -> None:
        with (
            writing_whole(folder / self.file, overwrite=True) as temporary,
            temporary.open("w", encoding="utf-8") as file,
        ):
            # Piece by piece, since an index may list many thousands of cases.
            json.dump({"version": VERSION, **_for_json(self)}, file, indent=1, default=_for_json)
            file.write("\n")

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """The file in `folder`, or None if there is none."""
        path = folder / cls.file
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] <= VERSION:
                return _ADAPTERS[cls].validate_python(stored)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path} is damaged, or is not ours. {cls.remedy}") from error
        raise NewerFormat(f"{path} was written by a later napari-brainseg. Upgrade it.")


@dataclass
class Job:
    """What is done to every case.

    Attributes
    ----------
    steps : list of dict
        A recipe's steps.
    reading, scoring : dict
        Keywords for `read` and for `evaluate`.
    software : str
        The version of this package.
    """

    steps: list[dict[str, Any]]
    reading: dict[str, Any]
    scoring: dict[str, Any]
    software: str


@dataclass
class Provenance:
    """How the automatic labels were made, which a correction by hand does not change.

    Attributes
    ----------
    inputs : dict of str to str
        The SHA-256 of each input but the truth.
    settings : str
        The SHA-256 of all in the job that bears on the labels.
    labels : str
        The SHA-256 of the file that was written.
    found : bool
        Whether anything was labelled.
    confidence : float, optional
        That of the automatic labels.
    voxels : str
        The SHA-256 of the labels themselves, which saving them again does not change.
    kept : dict
        For each kind of further image that was asked for, its files and their SHA-256.
    """

    inputs: dict[str, str]
    settings: str
    labels: str
    history: list[dict[str, Any]]
    kind: Kind
    names: dict[int, str]
    notes: list[str]
    doubts: list[str]
    found: bool
    seconds: float
    confidence: float | None = None
    voxels: str = ""
    kept: dict[str, dict[str, str]] = field(default_factory=dict)


@dataclass
class Record(_Kept):
    """One case's labels: how they were made, and what they measure now.

    Attributes
    ----------
    replacing : str
        Set only while new labels are being put in place: the SHA-256 of the old ones, which
        would otherwise pass for a correction if the work stopped just then.
    stamp : str
        Stands for the job and the files' sizes and times when the record was completed.
    confidence : float, optional
        That of the labels as they are now, so None once they are corrected.
    lesions : list of dict, optional
        The rows of `describe`. None in a record from before it existed.
    """

    file: ClassVar[str] = RECORD
    remedy: ClassVar[str] = REDO

    case: Case
    job: Job
    run: Provenance
    status: Status = "pending"
    cause: str = ""
    doubts: list[str] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    replacing: str = ""
    stamp: str = ""
    confidence: float | None = None
    lesions: list[dict[str, Any]] | None = None


@dataclass
class Verdict:
    """A person's decision on a case's labels.

    Attributes
    ----------
    time : str
        In ISO 8601, with the offset from UTC.
    file, voxels : str
        The SHA-256 of the labels' file, and of the labels themselves.
    scans : list of str
        The SHA-256 of each image that they were drawn on.
    """

    rejected: bool
    reviewer: str
    time: str
    file: str
    voxels: str
    scans: list[str]


@dataclass
class Verdicts(_Kept):
    """Every verdict on a case, the latest last. A batch never writes this file.

    `saved` has the SHA-256 of each file that a review wrote, which is a draft until it is judged.
    """

    file: ClassVar[str] = "review.json"
    remedy: ClassVar[str] = "Review this case again."

    given: list[Verdict] = field(default_factory=list)
    saved: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Entry:
    """A case in the index. Its `status` is set only if it has no current record."""

    name: str
    folder: str
    status: Literal["failed", "pending"] | None = None
    cause: str = ""
    subject: str = ""
    visit: str = ""
    columns: dict[str, str] = field(default_factory=dict)


@dataclass
class Index(_Kept):
    """The cases of the latest batch into a folder.

    Attributes
    ----------
    tables : dict of str to str
        The SHA-256 of the tables and the report as they were written.
    source : str
        The cases' folder or sheet.
    unclaimed : list of LeftOut
        The folders of results that belong to none of the cases.
    edited : list of str
        The copies of hand work that are not a case's current labels.
    """

    file: ClassVar[str] = INDEX
    remedy: ClassVar[str] = "If a batch wrote this folder, run it again; if not, choose another."

    title: str
    job: Job
    entries: list[Entry]
    left_out: list[LeftOut]
    tables: dict[str, str] = field(default_factory=dict)
    source: str = ""
    unclaimed: list[LeftOut] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)

    @classmethod
    def required(cls, folder: Path) -> "Index":
        """The index in a folder that a user gave as a batch's output."""
        if (index := cls.load(folder)) is None:
            raise InputError(f"{folder} has no {INDEX}. Choose the output folder of a batch.")
        return index


@dataclass
class Written(_Kept):
    """What `follow` wrote into a cohort's folder or a subject's.

    Attributes
    ----------
    source : str
        For a cohort, its folder or sheet. For a subject, it stands for all that the files are made
        from, and is empty until they are complete.
    files : dict of str to str
        The SHA-256 of each file as it was written.
    """

    file: ClassVar[str] = FOLLOWED
    remedy: ClassVar[str] = "Delete it, and follow the cohort again with --overwrite."

    source: str = ""
    files: dict[str, str] = field(default_factory=dict)


_ADAPTERS: dict[type, TypeAdapter[Any]] = {
    kept: TypeAdapter(kept) for kept in (Record, Verdicts, Index, Written)
}
