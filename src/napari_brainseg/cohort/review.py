"""Opening a batch's cases one by one, and saving corrections to them."""

import threading
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from napari_brainseg.cohort import changes, work
from napari_brainseg.cohort.cases import INDEX
from napari_brainseg.cohort.finding import absolute
from napari_brainseg.cohort.outcomes import Outcome, outcome_of
from napari_brainseg.cohort.records import LABELS, Index, Record
from napari_brainseg.core.errors import InputError
from napari_brainseg.result import Result
from napari_brainseg.scan import Scan


@dataclass
class Opened:
    """A case as it was read. `digest` is that of its labels' file when last read or written."""

    folder: Path
    scan: Scan
    result: Result
    digest: str


class Review:
    """A batch's output folder. Its `outcomes` keep their order: doubtful cases first."""

    def __init__(self, output: str | PathLike[str]) -> None:
        self.output = absolute(output)
        outcomes = [outcome_of(entry, self.output)[0] for entry in self._index().entries]
        # A case without labels has nothing to correct.
        self.outcomes = sorted(outcomes, key=lambda each: (not each.summary, each.urgency))
        self._unmeasured: list[Path] = []
        self._measuring = threading.Lock()

    def _index(self) -> Index:
        if (index := Index.load(self.output)) is None:
            raise InputError(f"{self.output} has no {INDEX}. Choose the output folder of a batch.")
        return index

    def open(self, outcome: Outcome) -> Opened | None:
        """Read a case's scan and its labels as they are now, if it has any."""
        folder = self.output / outcome.folder
        record, digest = Record.load(folder), changes.digest_of_file(folder / LABELS)
        if record is None or not digest:
            return None
        scan = work.read_case(record.case, record.job)
        return Opened(folder, *work.saved_labels(record, folder, scan), digest)

    def save(self, case: Opened, corrected: Result) -> None:
        """Replace the case's labels. `refresh` then measures them."""
        changes.keep_if_edited(case.folder / LABELS, case.digest)
        corrected.save(case.folder / LABELS, overwrite=True)
        case.digest = changes.digest_of_file(case.folder / LABELS)
        self._unmeasured.append(case.folder)

    def refresh(self) -> None:
        """Bring the records, the table and the report up to date. It may be cancelled."""
        from napari_brainseg.cohort.gathering import gather

        with self._measuring:
            if not (folders := list(self._unmeasured)):
                return
            for folder in dict.fromkeys(folders):
                if record := Record.load(folder):
                    # With no times, the next batch checks the inputs for itself.
                    work.complete(record, folder, work.read_case(record.case, record.job), [])
            index = self._index()
            gather(index, self.output)
            names = {folder.name for folder in folders}
            fresh = {
                e.name: outcome_of(e, self.output)[0] for e in index.entries if e.folder in names
            }
            self.outcomes = [fresh.get(each.name, each) for each in self.outcomes]
            del self._unmeasured[: len(folders)]
