"""What a batch keeps on disk: each case's record and copies of labels, and the cases' index."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeAlias

from napari_brainseg.cohort.cases import EARLIER, INDEX, Case, LeftOut
from napari_brainseg.cohort.digests import digest_of, digest_of_file
from napari_brainseg.cohort.manifest import VersionedFile, copy_whole, keep_if_edited
from napari_brainseg.cohort.truth_numbering import Marking
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Kind

LABELS, RECORD, THUMBNAIL = "labels.nii.gz", "record.json", "thumbnail.png"
# A copy of the automatic labels. A search for cases takes no file of this name for a truth.
AUTOMATIC = "automated.nii.gz"
GIVEN = "given-labels"  # the only step of a job that segments nothing
NOT_SCORED = "The labels were saved, but not scored."
REDO = "To label this case anew, name it with --redo (redo= in Python); a copy is kept."

Status: TypeAlias = Literal["ok", "corrected", "failed", "pending"]
ReviewState: TypeAlias = Literal["unseen", "accepted", "corrected", "rejected"]


def pipeline_of(steps: Sequence[Mapping[str, Any]]) -> str:
    """The pipeline of a recipe or history, or else its last step: "tumour" or "cluster", say."""
    last = steps[-1]
    return last["options"].get("pipeline", "tumour") if last["step"] == "segment" else last["step"]


def outputs_in(folder: Path) -> list[Path]:
    """The files that a record describes."""
    return [folder / LABELS, folder / THUMBNAIL]


@dataclass
class Job:
    """What is done to every case.

    Attributes
    ----------
    steps : list of dict
        A recipe's steps, or one that is `GIVEN`.
    reading, scoring : dict
        Keywords for `read` and for `evaluate`.
    software : str
        The version of this package.
    radiomics : dict, optional
        The settings of `radiomics`, if they were asked for.
    """

    steps: list[dict[str, Any]]
    reading: dict[str, Any]
    scoring: dict[str, Any]
    software: str
    radiomics: dict[str, Any] | None = None

    @property
    def given(self) -> str:
        """Where the labels come from: "truth" or "folder". Empty if they are made here."""
        last = self.steps[-1]
        return str(last["options"]["source"]) if last["step"] == GIVEN else ""

    @property
    def digest(self) -> str:
        """The SHA-256 of all that bears on the labels, which `insist` does not."""
        steps = [
            [step["step"], {name: x for name, x in step["options"].items() if name != "insist"}]
            for step in self.steps
        ]
        return digest_of([steps, self.reading, self.software])


@dataclass
class LabellingRun:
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
    confidence, part_confidences
        Those of the automatic labels, as in `Result`.
    voxels : str
        The SHA-256 of the labels themselves, which saving them again does not change.
    kept : dict
        For each kind of further image that was asked for, the digests of its `Manifest`.
    marking : str
        How labels that were given mark enhancing tumour, to check them against the other cases'.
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
    part_confidences: dict[str, float] = field(default_factory=dict)
    voxels: str = ""
    kept: dict[str, dict[str, str]] = field(default_factory=dict)
    marking: Marking = ""


@dataclass
class Record(VersionedFile):
    """One case's labels: how they were made, and what they measure now.

    Attributes
    ----------
    replacing : str
        Set only while new labels are being put in place: the SHA-256 of the old ones, which
        would otherwise pass for a correction if the work stopped just then.
    stamp : str
        The `resume_key` of the case and job, and of the times of its inputs and outputs.
    confidence : float, optional
        That of the labels as they are now, so None once they are corrected.
    lesions : list of dict, optional
        The rows of `describe`. None in a record from before it existed.
    marking : str
        How the truth marks enhancing tumour, to check it against the other cases' truths.
    unscored_rows : list of dict
        The `rows` without scores, if that check could fail.
    radiomics : bool
        Whether the features beside it were computed for this job and these inputs.
    correction : dict of str to float
        How far the labels are from the automatic ones, if they were corrected.
    """

    file: ClassVar[str] = RECORD
    remedy: ClassVar[str] = REDO

    case: Case
    job: Job
    run: LabellingRun
    status: Status = "pending"
    cause: str = ""
    doubts: list[str] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    replacing: str = ""
    stamp: str = ""
    confidence: float | None = None
    lesions: list[dict[str, Any]] | None = None
    marking: Marking = ""
    unscored_rows: list[dict[str, Any]] = field(default_factory=list)
    radiomics: bool = False
    correction: dict[str, float | None] = field(default_factory=dict)


@dataclass
class ReviewVerdict:
    """A person's decision on a case's labels.

    Attributes
    ----------
    time : str
        In ISO 8601, with the offset from UTC.
    file, voxels : str
        The SHA-256 of the labels' file, and of the labels themselves.
    scans : list of str
        The SHA-256 of each image that they were drawn on.
    reason : str
        Why they were rejected.
    """

    rejected: bool
    reviewer: str
    time: str
    file: str
    voxels: str
    scans: list[str]
    reason: str = ""


@dataclass
class Verdicts(VersionedFile):
    """Every verdict on a case, the latest last. A batch never writes this file.

    `saved` has the SHA-256 of each file that a review wrote, which is a draft until it is judged.
    `postponed` has that of labels which were left in progress. `seconds` is all the time that
    was spent on the case in a review.
    """

    file: ClassVar[str] = "review.json"
    remedy: ClassVar[str] = "Review this case again."

    given: list[ReviewVerdict] = field(default_factory=list)
    saved: list[str] = field(default_factory=list)
    postponed: str = ""
    seconds: float = 0.0


@dataclass(slots=True)
class IndexEntry:
    """A case in the index. Its `status` is set only if it has no current record.

    `ambiguous_truth` is set if the other cases' truths put its truth's numbering in doubt.
    """

    name: str
    folder: str
    status: Literal["failed", "pending"] | None = None
    cause: str = ""
    subject: str = ""
    visit: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    ambiguous_truth: bool = False

    @property
    def patient(self) -> str:
        """The subject or, in a folder of format 1, the case's own name."""
        return self.subject or self.name


@dataclass
class Index(VersionedFile):
    """The cases of the latest batch into a folder.

    Attributes
    ----------
    tables : dict of str to str
        The digests of the `Manifest` of the tables and the report.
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
    entries: list[IndexEntry]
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


def keep_automatic(folder: Path, digest: str) -> None:
    """Copy a case's labels aside while they are still the automatic ones, of this digest."""
    if digest_of_file(folder / AUTOMATIC) != digest == digest_of_file(folder / LABELS):
        keep_if_edited(folder / AUTOMATIC, None)
        copy_whole(folder / LABELS, folder / AUTOMATIC)


def edited_labels_in(folder: Path) -> list[Path]:
    """The copies of a case's labels that were changed by hand."""
    return sorted(folder.glob(f"*edited-*-{LABELS}"))


def folder_for_run(output: Path, pipeline: str, settings: str) -> Path:
    """Where a run's results go when those of another take their place."""
    return output / EARLIER / f"{pipeline}-{settings[:8]}"
