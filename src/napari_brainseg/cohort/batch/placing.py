"""Putting each case's labels in the template on the workers, for a map or an export."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from napari_brainseg.api.to_template import to_template
from napari_brainseg.cohort.batch.in_template import MOVED_LABELS, Placement, placement_key
from napari_brainseg.cohort.batch.one_case import labelled_case
from napari_brainseg.cohort.batch.records import IndexEntry, Record
from napari_brainseg.cohort.manifest import Manifest
from napari_brainseg.cohort.runner import CohortRunner
from napari_brainseg.cohort.workers import cause_of_failure
from napari_brainseg.core.doubts import doubts_in
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import announce


def _record(folder: Path) -> Record:
    if (record := Record.load(folder)) is None:
        raise InputError("It has no record. Run the batch again.")
    return record


def place_case(entry: IndexEntry, *, output: Path) -> None:
    """Write one case's labels in the template. This runs on a worker."""
    record = _record(folder := output / entry.folder)
    key = placement_key(folder, record.run)
    scan, result = labelled_case(record, folder)
    moved = to_template(result, scan, insist=True)
    earlier = Placement.load(folder, damaged_ok=True) or Placement()
    Manifest(folder, earlier.files).write({MOVED_LABELS: moved.save}, inputs=record.case.paths)
    Placement(key, list(doubts_in(moved.transform.notes)), earlier.files).save(folder)


def place_all(
    entries: Sequence[IndexEntry], output: Path, runner: CohortRunner
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Place the cases that are new or have changed.

    By name, it gives the doubts of each case that is placed, and the cause of each failure.
    """
    doubts: dict[str, list[str]] = {}
    causes: dict[str, str] = {}

    def is_placed(entry: IndexEntry) -> bool:
        folder = output / entry.folder
        if placement := Placement.current(folder, _record(folder).run):
            doubts[entry.name] = placement.doubts
        return placement is not None

    def on_end(entry: IndexEntry, error: BaseException | None) -> None:
        if error or not is_placed(entry):
            causes[entry.name] = cause_of_failure(error) if error else "Its labels have changed."

    announce("Checking the cases")
    waiting = deque(entry for entry in entries if not is_placed(entry))
    work = partial(place_case, output=output)
    runner.run(work, waiting, output, on_end, finished=len(entries) - len(waiting))
    return doubts, causes
