"""Opening a batch's cases one by one, and saving corrections and verdicts.

While a batch runs, each correction is saved twice, once as ``edited-…``, and the tables are left to
the batch.
"""

import secrets
import shutil
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.cohort import digests
from napari_brainseg.cohort.batch import one_case
from napari_brainseg.cohort.batch.outcomes import Outcome, outcome_of
from napari_brainseg.cohort.batch.records import (
    AUTOMATIC,
    LABELS,
    Index,
    LabellingRun,
    Record,
    Verdicts,
    keep_automatic,
)
from napari_brainseg.cohort.batch.verdicts import (
    ReviewStatus,
    give_verdict,
    login_name,
    note_draft,
    postpone,
    review_status_of,
)
from napari_brainseg.cohort.cases import INDEX
from napari_brainseg.cohort.layouts.search import absolute
from napari_brainseg.cohort.manifest import Busy, edited_name, keep_if_edited, locked
from napari_brainseg.cohort.reading import read_case
from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.atomic import writing_whole
from napari_brainseg.files.scans.labels import labels_on


@dataclass
class OpenedCase:
    """A case as it was read. `digest` is that of its labels' file when last read or written.

    `voxels` is the digest of the values that were written, which saves reading them again.
    `own_draft` says whether the file was saved since then, and has not been judged.
    """

    folder: Path
    scan: Scan
    result: Result
    digest: str
    run: LabellingRun
    voxels: str = ""
    own_draft: bool = False

    def automatic(self) -> Labels | None:
        """The labels as the batch made them. None if an earlier release did not keep them."""
        for file in (self.folder / AUTOMATIC, self.folder / LABELS):
            if digests.digest_of_file(file) == self.run.labels:
                return labels_on(file, self.result.grid)
        return None

    @property
    def is_current(self) -> bool:
        """Whether the labels on disk are still those that were read."""
        return digests.digest_of_file(self.folder / LABELS) == self.digest


class Review:
    """A batch's output folder. Its `outcomes` keep their order.

    That is the least confident first, after any unseen cases that `order` names. `given` says
    whether the batch measured labels that it did not make.
    """

    def __init__(
        self, output: str | PathLike[str], reviewer: str = "", *, order: Sequence[str] = ()
    ) -> None:
        self.output = absolute(output)
        self.reviewer = reviewer or login_name()
        self._changes = self._changes_written = 0
        self._unmeasured: list[Path] = []
        index = Index.required(self.output)
        self.given = bool(index.job.given)
        outcomes = [self._with_outside_edit(outcome_of(e, self.output)[0]) for e in index.entries]
        places = {name: place for place, name in enumerate(order)}

        def position(outcome: Outcome) -> tuple[float, ...]:
            asked = outcome.review == "unseen" and outcome.name in places
            return places[outcome.name] if asked else len(places), *outcome.review_order

        self.outcomes = sorted(outcomes, key=position)
        self._measuring, self._listing = threading.Lock(), threading.Lock()
        self._judged: dict[str, ReviewStatus] = {}
        # A review that ended abruptly left its last verdicts out of the table.
        self._changes += any(_newer(self.output / e.folder, self.output) for e in index.entries)

    def _with_outside_edit(self, outcome: Outcome) -> Outcome:
        """The outcome, allowing for a correction in another program since it was measured."""
        folder = self.output / outcome.folder
        with suppress(InputError, OSError):
            record = Record.load(folder) if outcome.status == "ok" else None
            if record and digests.digest_of_file(folder / LABELS) not in ("", record.run.labels):
                self._unmeasured.append(folder)
                return replace(outcome, status="corrected", doubts=[], confidence=None)
        return outcome

    def open(self, outcome: Outcome) -> OpenedCase | None:
        """Read a case's scan and its labels as they are now, if it has any."""
        folder = self.output / outcome.folder
        record, digest = Record.load(folder), digests.digest_of_file(folder / LABELS)
        if record is None or not digest:
            return None
        return OpenedCase(folder, *one_case.labelled_case(record, folder), digest, record.run)

    def save(self, case: OpenedCase, corrected: Result, seconds: float = 0) -> None:
        """Replace the case's labels, with no verdict. `refresh` then measures them.

        The automatic labels and any earlier correction are kept beside them. `seconds` is
        the time spent on the case since it was last recorded.
        """
        folder, automatic = case.folder, case.automatic()
        restored = automatic is not None and np.array_equal(automatic, corrected.labels)
        with ExitStack() as stack:
            try:
                if not self._measuring.locked():  # If it is, the folder's lock is ours.
                    stack.enter_context(locked(self.output))
            except InputError:
                # Without the lock, a batch's worker may be about to put new labels in place.
                corrected.save(folder / edited_name(LABELS, secrets.token_hex(4)))
            keep_automatic(folder, case.run.labels)
            needless = case.digest if case.own_draft and not restored else case.run.labels
            keep_if_edited(folder / LABELS, needless)
            with writing_whole(folder / LABELS, overwrite=True, inputs=corrected.paths) as new:
                if restored:  # The same bytes, by which the record knows them.
                    shutil.copyfile(folder / AUTOMATIC, new)
                else:
                    corrected.save(new, overwrite=True)
                # This goes first, so that no crash leaves a draft that passes for reviewed.
                note_draft(folder, digest := digests.digest_of_file(new), seconds)
            case.digest, case.voxels, case.own_draft = digest, "", True
        self._unmeasured.append(folder)
        # Only a volume with an orientation is sure to be read back on the same axes.
        if corrected.grid.oriented and not corrected.grid.slice_shape:
            case.voxels = digests.digest_of_voxels(corrected)
        self._update_status(case)

    def judge(
        self, case: OpenedCase, *, rejected: bool, reason: str = "", seconds: float = 0
    ) -> None:
        """Accept or reject the case's labels as they were last read or saved."""
        run = replace(case.run, labels=case.digest, voxels=case.voxels) if case.voxels else case.run
        give_verdict(
            case.folder,
            run,
            case.digest,
            self.reviewer,
            rejected=rejected,
            reason=reason,
            seconds=seconds,
        )
        case.own_draft = False
        self._update_status(case)

    def postpone(self, case: OpenedCase, seconds: float = 0) -> None:
        """Leave the case in progress, with its labels as they were last read or saved."""
        postpone(case.folder, case.digest, seconds)
        self._update_status(case)

    def _update_status(self, case: OpenedCase) -> None:
        checked = review_status_of(case.folder, case.run, case.digest)
        with self._listing:
            self._judged[case.folder.name] = checked
            self._show_verdicts()
            self._changes += 1

    def _show_verdicts(self) -> None:
        for each in self.outcomes:
            if checked := self._judged.get(each.folder):
                for name, value in asdict(checked).items():
                    setattr(each, name, value)

    def refresh(self) -> None:
        """Bring the records, the table and the report up to date. It may be cancelled.

        While a batch runs, they are its to write, and this leaves them for a later call.
        """
        from napari_brainseg.cohort.batch.table import write_tables

        with self._measuring, suppress(Busy):
            folders, changes = list(self._unmeasured), self._changes
            if not folders and changes == self._changes_written:
                return
            with locked(self.output):
                faults = list(filter(None, map(_measure, dict.fromkeys(folders))))
                index = Index.required(self.output)
                write_tables(index, self.output)
            names = {folder.name for folder in folders}
            fresh = {
                e.name: outcome_of(e, self.output)[0] for e in index.entries if e.folder in names
            }
            with self._listing:  # A verdict may have been given meanwhile.
                self.outcomes = [fresh.get(each.name, each) for each in self.outcomes]
                self._show_verdicts()
            del self._unmeasured[: len(folders)]
            self._changes_written = changes
            if faults:
                raise faults[0]


def _newer(folder: Path, output: Path) -> bool:
    """Whether a case has a verdict from after the tables were written."""
    try:
        return (folder / Verdicts.file).stat().st_mtime_ns > (output / INDEX).stat().st_mtime_ns
    except OSError:
        return False


def _measure(folder: Path) -> InputError | None:
    """Measure a case's labels anew. A fault is returned, so that it holds up no other case."""
    try:
        if record := Record.load(folder):
            # With no stamp, the next batch checks the inputs for itself.
            scan = read_case(record.case, record.job.reading)
            one_case.measure_case(record, folder, scan)[0].save(folder)
    except InputError as error:
        return error
    return None
