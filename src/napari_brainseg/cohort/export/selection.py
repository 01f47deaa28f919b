"""Which of a batch's cases are exported, under what names, and who has checked their labels."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.cohort import digests
from napari_brainseg.cohort.batch import extra_images, one_case
from napari_brainseg.cohort.batch.records import LABELS, Index, IndexEntry, Record
from napari_brainseg.cohort.batch.verdicts import review_status_of
from napari_brainseg.core.errors import InputError

# "automated" is also the word by which a search for cases knows that a file is no truth.
REVIEWS = {
    "corrected": "Labels that a person has changed.",
    "accepted": "Automatic labels that a person has checked and left as they were.",
    "automated": "Automatic labels that nobody has checked.",
    "truth": "The true labels that came with the scans.",
}
_LONGEST = 60  # characters; a BIDS file name holds several of these, within 255


class CaseImages(NamedTuple):
    """A case's aligned contrasts, its labels, and the further images that its batch kept."""

    scan: Scan
    result: Result
    further: dict[str, Scan]


@dataclass
class ExportCase:
    """A case of the batch, and whether and how it is exported.

    Attributes
    ----------
    review : str
        A key of `REVIEWS`, or "rejected" for a case that is left out. It holds for
        the labels' file of this `digest`.
    status : str
        Empty if the case is exported.
    name : str
        Its name in the data set.
    not_in_template : str
        Why BIDS derivatives lack its labels in the template's space.
    """

    entry: IndexEntry
    folder: Path
    record: Record | None = None
    review: str = ""
    digest: str = ""
    status: Literal["", "left out", "failed"] = ""
    cause: str = ""
    name: str = ""
    not_in_template: str = ""

    def leave_out(self, cause: str) -> None:
        self.status, self.cause = "left out", cause

    def load(self) -> CaseImages:
        """Read the case, if its scans are still those that the labels were made from."""
        assert self.record is not None
        scan, result = one_case.labelled_case(self.record, self.folder)
        if digests.digest_of_file(self.folder / LABELS) != self.digest:
            raise InputError("Its labels changed during the export. Export again.")
        return CaseImages(scan, result, extra_images.read_kept(self.record.run, self.folder))


def export_cases_of(index: Index, results: Path, accepted: Collection[str]) -> list[ExportCase]:
    """One item for each case of the latest batch."""
    if unknown := sorted(set(accepted) - {entry.name for entry in index.entries}):
        raise InputError(f"There is no case {unknown[0]!r} to accept. metrics.csv lists the names.")
    items = [ExportCase(entry, results / entry.folder) for entry in index.entries]
    for item in items:
        try:
            _set_review(item, accepted=item.entry.name in accepted)
        except (InputError, OSError) as error:
            item.status, item.cause = "failed", str(error)
    return items


def _set_review(item: ExportCase, *, accepted: bool) -> None:
    """Go by the labels' file as it is now, since the table may be older than a correction."""
    item.record = record = Record.load(item.folder)
    item.digest = digests.digest_of_file(item.folder / LABELS)
    if item.entry.status == "failed":
        item.leave_out(f"It failed in the batch. {item.entry.cause}")
    # After an interrupted run, earlier automatic labels may lie beside a new record.
    elif item.entry.status or record is None or item.digest in ("", record.replacing):
        item.leave_out("The batch has not finished it. Run the batch again.")
    else:
        status = review_status_of(item.folder, record.run, item.digest)
        review, reviewer, draft = status.review, status.reviewer, status.draft
        item.review = review
        if review == "rejected":
            item.leave_out(f"{reviewer} rejected its labels. Correct or accept them in a review.")
        elif draft and accepted:
            item.review = "accepted" if item.digest == record.run.labels else "corrected"
        elif draft:
            item.review = ""
            item.leave_out("Its labels were left in progress. Accept them in a review.")
        elif record.job.given == "truth" and review != "corrected":
            item.review = "truth"
        elif review == "unseen":
            item.review = "accepted" if accepted else "automated"


def plain_names(names: Iterable[str], *, prefix: str = "", separator: str = "") -> dict[str, str]:
    """Each name in ASCII letters, digits and `separator`, distinct in any letter case.

    Names that would be confused all get a code. `prefix` is dropped where a name starts with it.
    """

    def plain(name: str) -> str:
        letters = unicodedata.normalize("NFKD", name.removeprefix(prefix)).encode("ascii", "ignore")
        return separator.join(re.findall("[A-Za-z0-9]+", letters.decode()))[:_LONGEST]

    def code(name: str) -> str:
        return "x" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]

    short = {name: plain(name) for name in names}
    taken = Counter(each.lower() for each in short.values())
    return {
        name: each if each and taken[each.lower()] == 1 else each + code(name)
        for name, each in short.items()
    }
