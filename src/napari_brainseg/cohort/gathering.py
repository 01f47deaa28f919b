"""From the cases' records to the cohort's table and report."""

from pathlib import Path

import pandas as pd

from napari_brainseg.cohort.cases import METRICS, REPORT
from napari_brainseg.cohort.changes import digest_of_file, keep_if_edited
from napari_brainseg.cohort.outcomes import Outcome, outcome_of
from napari_brainseg.cohort.records import Index
from napari_brainseg.cohort.report import write_report
from napari_brainseg.files.tables import write_table

_ROWS_AT_ONCE = 200


def gather(index: Index, output: Path) -> pd.DataFrame:
    """Write the table, the report and the index, and return the table."""
    outcomes: list[Outcome] = []
    parts, rows = [], []
    for entry in index.entries:
        outcome, measures = outcome_of(entry, output)
        outcomes.append(outcome)
        first = {"case": outcome.name, "status": outcome.status}
        last: dict[str, str | None] = {"doubts": " ".join(outcome.doubts), "cause": outcome.cause}
        if outcome.expected is not None:
            last |= {"expected": _answer(outcome.expected), "found": _answer(outcome.found)}
        rows += [first | row | last for row in measures or [{"region": "foreground"}]]
        # As dicts, the rows of a large cohort would take ten times the memory.
        if len(rows) >= _ROWS_AT_ONCE or entry is index.entries[-1]:
            parts.append(pd.DataFrame(rows))
            rows = []
    frame = _tidied(pd.concat(parts, ignore_index=True))

    for name in (METRICS, REPORT):
        keep_if_edited(output / name, index.tables.get(name))
    write_table(frame, output / METRICS, overwrite=True)
    write_report(output / REPORT, index, outcomes, frame)
    index.tables = {name: digest_of_file(output / name) for name in (METRICS, REPORT)}
    index.save(output)
    return frame


def _answer(value: bool | None) -> str | None:
    return None if value is None else "yes" if value else "no"


def _tidied(frame: pd.DataFrame) -> pd.DataFrame:
    """Numbers as numbers, whichever case came first, and the long texts last."""
    frame = frame.infer_objects()
    empty = [name for name in frame if frame[name].isna().all()]
    counts = frame.columns.intersection(["label", "voxels", "tp", "fp", "fn", "tn"])
    frame = frame.astype(dict.fromkeys(empty, float)).astype(dict.fromkeys(counts, "Int64"))
    last = [name for name in ("expected", "found", "doubts", "cause") if name in frame]
    return frame[[*frame.columns.drop(last), *last]]
