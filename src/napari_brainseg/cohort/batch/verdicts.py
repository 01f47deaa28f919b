"""Who has checked a case's labels, and what they decided.

A verdict holds for the voxels and scans that it was given on, and a later one replaces it. A change
made in another program counts as corrected, with no reviewer. A file that was saved again with the
same voxels is no correction, except in results of version 0.1.0, which do not record their voxels.
"""

import getpass
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from napari_brainseg.cohort import digests
from napari_brainseg.cohort.batch.records import (
    LABELS,
    LabellingRun,
    ReviewState,
    ReviewVerdict,
    Verdicts,
)
from napari_brainseg.cohort.manifest import keep_if_edited
from napari_brainseg.core.errors import InputError


@dataclass(slots=True)
class ReviewStatus:
    """What a person has made of a case's labels as they are now.

    Attributes
    ----------
    review : {"unseen", "accepted", "corrected", "rejected"}
    reviewer, reviewed_at : str
        Who, and when in ISO 8601. Empty if unseen, or corrected in another program.
    note : str
        Reports a verdict that no longer applies.
    draft : bool
        Whether the labels were changed or left in progress in a review, and have no verdict yet.
    reason : str
        Why they were rejected.
    seconds : float
        The time that reviewers have spent on the case.
    """

    review: ReviewState = "unseen"
    reviewer: str = ""
    reviewed_at: str = ""
    note: str = ""
    draft: bool = False
    reason: str = ""
    seconds: float = 0.0


def login_name() -> str:
    """The reviewer's name unless one is given. An account in a container may have none."""
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return "unknown"


def review_status_of(folder: Path, run: LabellingRun, digest: str) -> ReviewStatus:
    """The review of a case's labels, whose file has this digest.

    A verdict holds only for the voxels and the scans that it was given on.
    """
    stored = Verdicts.load(folder) or Verdicts()
    given, seconds = stored.given, stored.seconds
    if digest and digest == stored.postponed:
        return ReviewStatus(draft=True, seconds=seconds)
    if not digest or (not given and digest == run.labels):
        return ReviewStatus(seconds=seconds)
    known = {each.file: each.voxels for each in given}
    voxels = known.get(digest) or _voxels(folder, run, digest)
    # A viewer that only saves the file again has corrected nothing.
    corrected = digest != run.labels and voxels != run.voxels
    state: ReviewState
    for each in reversed(given):
        if (each.voxels, each.scans) == (voxels, _scans(run)):
            state = "rejected" if each.rejected else "corrected" if corrected else "accepted"
            return ReviewStatus(state, each.reviewer, each.time, "", False, each.reason, seconds)
    note = ""
    if given:
        note = f"The labels or scans have changed since {given[-1].reviewer} reviewed them."
    draft = corrected and digest in stored.saved
    state = "corrected" if corrected and not draft else "unseen"
    return ReviewStatus(state, note=note, draft=draft, seconds=seconds)


def give_verdict(
    folder: Path,
    run: LabellingRun,
    digest: str,
    reviewer: str,
    *,
    rejected: bool,
    reason: str = "",
    seconds: float = 0,
) -> None:
    """Add a verdict on the labels that were seen, whose file had this digest."""
    if digests.digest_of_file(folder / LABELS) != digest:
        raise InputError(f"{folder / LABELS} has changed since it was opened. Open the case again.")
    stored = _to_add_to(folder)
    now = datetime.now().astimezone().isoformat(timespec="seconds")
    voxels = _voxels(folder, run, digest)
    stored.given.append(ReviewVerdict(rejected, reviewer, now, digest, voxels, _scans(run), reason))
    stored.postponed, stored.seconds = "", stored.seconds + seconds
    stored.save(folder)


def postpone(folder: Path, digest: str, seconds: float = 0) -> None:
    """Leave the labels of this digest in progress, which also withdraws any verdict on them."""
    stored = _to_add_to(folder)
    stored.postponed, stored.seconds = digest, stored.seconds + seconds
    stored.save(folder)


def note_draft(folder: Path, digest: str, seconds: float = 0) -> None:
    """Record that a review wrote the labels' file of this digest, and not another program."""
    stored = _to_add_to(folder)
    stored.saved.append(digest)
    stored.seconds += seconds
    stored.save(folder)


def _to_add_to(folder: Path) -> Verdicts:
    if (stored := Verdicts.load(folder, damaged_ok=True)) is None:
        keep_if_edited(folder / Verdicts.file, None)
    return stored or Verdicts()


def _voxels(folder: Path, run: LabellingRun, digest: str) -> str:
    return (
        run.voxels
        if run.voxels and digest == run.labels
        else digests.digest_of_voxels(folder / LABELS)
    )


def _scans(run: LabellingRun) -> list[str]:
    return sorted(digests.scans_among(run.inputs))
