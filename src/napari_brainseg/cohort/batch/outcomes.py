"""Each case's status, for the report and the review."""

from dataclasses import asdict, dataclass, field
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from napari_brainseg.cohort.batch.records import (
    LABELS,
    NOT_SCORED,
    IndexEntry,
    Record,
    Status,
)
from napari_brainseg.cohort.batch.verdicts import ReviewStatus, review_status_of
from napari_brainseg.cohort.digests import digest_of_file
from napari_brainseg.cohort.truth_numbering import MIXED_NUMBERING
from napari_brainseg.core.doubts import capped, confidences_of
from napari_brainseg.core.errors import InputError
from napari_brainseg.measures.sizes import size_in_words

# Set by hand. Two experts' outlines of a tumour agree at about 0.8.
POOR_DICE = 0.5


@dataclass(slots=True, kw_only=True)
class Outcome(ReviewStatus):
    """A case without its measures.

    Attributes
    ----------
    expected, found : bool, optional
        Whether the case lies in a ``yes`` folder, and whether the automatic labels hold anything.
    summary : str
        The foreground's size in words. Empty if there are no current labels.
    confidence, part_confidences
        Those of the automatic labels, while they are not corrected.
    lesions : list of dict, optional
        As in `Record`, until the cohort's table takes them.
    marking, correction, radiomics
        As in `Record`.
    """

    name: str
    folder: str
    status: Status
    cause: str = ""
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    expected: bool | None = None
    found: bool | None = None
    summary: str = ""
    dice: float | None = None
    kind: str | None = None
    names: dict[int, str] = field(default_factory=dict)
    confidence: float | None = None
    part_confidences: dict[str, float] = field(default_factory=dict)
    lesions: list[dict[str, Any]] | None = field(default_factory=list)
    marking: str = ""
    radiomics: bool = False
    correction: dict[str, float | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.confidence = capped(self.confidence, self.doubts)

    @property
    def confidences(self) -> dict[str, float]:
        """As in `Result`."""
        return confidences_of(self.confidence, self.part_confidences, self.doubts)

    @property
    def group(self) -> str:
        """The status, or "doubtful" for a finished case that a person should check."""
        return "doubtful" if self.doubts and self.status in ("ok", "corrected") else self.status

    @property
    def review_in_words(self) -> str:
        """Such as "accepted by ada, 2026-03-01 14:05"."""
        if self.draft:
            return "in progress"
        when = self.reviewed_at[:16].replace("T", " ")
        said = f"{self.review} by {self.reviewer}, {when}" if when else self.review
        return f"{said}: {self.reason}" if self.reason else said

    @property
    def review_columns(self) -> dict[str, Any]:
        """Why it was rejected, how long its review took, and how much a correction changed."""
        kept = {"correction_ml": 0.0, "correction_dice": 1.0} if self.review == "accepted" else {}
        sizes = self.correction or kept
        return {
            "review_note": "in progress" if self.draft else self.reason,
            "review_seconds": round(self.seconds, 1) or None,
            "correction_ml": sizes.get("correction_ml"),
            "correction_dice": sizes.get("correction_dice"),
        }

    @property
    def report_order(self) -> tuple[float, ...]:
        """A sorting key for the report: by group, and the least confident first in each."""
        return GROUPS.index(self.group), _last(self.confidence), _last(self.dice)

    @property
    def review_order(self) -> tuple[float, ...]:
        """A sorting key for a review: the least confident first, and those with no labels last."""
        unrated = -inf if self.group == "failed" or (self.status == "ok" and self.doubts) else inf
        rank = min(self.confidences.values(), default=unrated)
        return not self.summary, rank, *self.report_order


def _last(value: float | None) -> float:
    return inf if value is None else value


GROUPS = ("failed", "doubtful", "pending", "ok", "corrected")


def outcome_of(entry: IndexEntry, output: Path) -> tuple[Outcome, list[dict[str, Any]]]:
    """A case's outcome, and its rows of the table."""
    outcome = partial(Outcome, name=entry.name, folder=entry.folder)
    if entry.status:
        return outcome(status=entry.status, cause=entry.cause), []
    try:
        record = Record.load(output / entry.folder)
    except InputError as error:
        return outcome(status="failed", cause=str(error)), []
    if record is None or not record.rows:
        return outcome(status="pending"), []

    if entry.ambiguous_truth and record.unscored_rows and record.status != "failed":
        record.status, record.cause = "failed", f"{NOT_SCORED} {MIXED_NUMBERING}"
        record.rows = record.unscored_rows
    run, whole, expected = record.run, record.rows[0], record.case.expected
    doubts, dice = list(record.doubts), whole.get("dice")
    if record.status == "ok" and expected not in (None, run.found):
        said = (
            "Nothing was found in a 'yes' case."
            if expected
            else "Something was found in a 'no' case."
        )
        doubts.append(said)
    if record.status == "ok" and dice is not None and dice < POOR_DICE:
        doubts.append("The labels agree poorly with the truth.")
    folder = output / entry.folder
    try:
        checked = review_status_of(folder, run, digest_of_file(folder / LABELS))
    except (InputError, OSError) as error:
        checked = ReviewStatus(note=str(error))
    if checked.note:
        doubts.append(checked.note)
    return outcome(
        **asdict(checked),
        status=record.status,
        cause=record.cause,
        doubts=doubts,
        notes=[note for note in run.notes if note not in run.doubts],
        expected=expected,
        found=run.found,
        summary=size_in_words(whole) if whole.get("voxels") != 0 else "nothing found",
        dice=dice,
        kind=run.kind,
        names=run.names,
        confidence=record.confidence,
        part_confidences=run.part_confidences,
        lesions=record.lesions,
        marking=record.marking,
        radiomics=record.radiomics,
        correction=record.correction,
    ), record.rows
