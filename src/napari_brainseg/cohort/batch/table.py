"""From the cases' records to the cohort's table and report."""

import re
import sys
from pathlib import Path

import pandas as pd

from napari_brainseg.cohort.batch.lesion_table import DESCRIBED, holds_lesions, write_lesions
from napari_brainseg.cohort.batch.outcomes import Outcome, outcome_of
from napari_brainseg.cohort.batch.records import Index, work_of
from napari_brainseg.cohort.batch.report import MEASURES, write_report
from napari_brainseg.cohort.cases import LESIONS, METRICS, REPORT
from napari_brainseg.cohort.copies import edited_labels_in, keep_if_edited
from napari_brainseg.cohort.digests import digest_of_file
from napari_brainseg.cohort.rows import Rows
from napari_brainseg.files.tables import write_table

_LAST = ("reviewer", "reviewed_at", "expected", "found", "doubts", "cause")
_COUNTS = ["label", "voxels", "tp", "fp", "fn", "tn"]
_COUNTS += ["lesionwise_tp", "lesionwise_fp", "lesionwise_fn"]
# The report reads these wherever they are present.
_RESERVED = (*_LAST, *MEASURES, *_COUNTS)
# 007 is a name, and more digits than these would be rounded.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d+)?")


def gather(index: Index, output: Path) -> pd.DataFrame:
    """Write the tables, the report and the index, and return the main table."""
    outcomes, rows, lesion_rows = _read(index, output)
    frame = _tidied(_with_users_columns(_with_one_numbering(rows.taken(), outcomes), index))
    copies = (file for entry in index.entries for file in edited_labels_in(output / entry.folder))
    index.edited = [file.relative_to(output).as_posix() for file in copies]

    for name in (METRICS, REPORT):
        keep_if_edited(output / name, index.tables.get(name))
    write_table(frame, output / METRICS, overwrite=True)
    described = work_of(index.job.steps) in DESCRIBED
    described |= any(holds_lesions(each.kind, each.names) for each in outcomes)
    lesions = write_lesions(lesion_rows if described else None, index, output)
    write_report(output / REPORT, index, outcomes, frame, lesions)
    written = (METRICS, REPORT, LESIONS) if described else (METRICS, REPORT)
    index.tables = {name: digest_of_file(output / name) for name in written}
    index.save(output)
    return frame


def _read(index: Index, output: Path) -> tuple[list[Outcome], Rows, Rows]:
    """Each case's outcome, and all the rows of measures and of lesions."""
    outcomes, rows, lesion_rows = list[Outcome](), Rows(), Rows()
    for entry in index.entries:
        outcome, measures = outcome_of(entry, output)
        first = {"case": entry.name, "subject": entry.subject or entry.name, "visit": entry.visit}
        state: dict[str, object] = {"status": outcome.status, "confidence": outcome.confidence}
        state |= {"review": outcome.review, "reviewer": outcome.reviewer}
        state |= {"reviewed_at": outcome.reviewed_at}
        last: dict[str, str | None] = {"doubts": " ".join(outcome.doubts), "cause": outcome.cause}
        if outcome.expected is not None:
            last |= {"expected": _answer(outcome.expected), "found": _answer(outcome.found)}
        for row in measures or [{"region": "foreground"}]:
            rows.append(first | state | row | last)
        if outcome.lesions:
            for row in outcome.lesions:
                lesion_rows.append(
                    first | {"status": outcome.status, "review": outcome.review} | row
                )
            outcome.lesions = []
        # Most cases have the same names and notes, of which one copy will do.
        if outcomes and outcomes[-1].names == outcome.names:
            outcome.names = outcomes[-1].names
        outcome.notes = [sys.intern(note) for note in outcome.notes]
        outcomes.append(outcome)
    return outcomes, rows, lesion_rows


def _answer(value: bool | None) -> str | None:
    return None if value is None else "yes" if value else "no"


def _with_one_numbering(frame: pd.DataFrame, outcomes: list[Outcome]) -> pd.DataFrame:
    """Once clusters are scored, a bare number is the truth's, so a cluster's own row says so."""
    if "dice" not in frame:
        return frame
    clustered = frame["case"].isin([each.name for each in outcomes if each.kind == "clusters"])
    own = clustered & frame["tp"].isna() & frame["region"].str.isdigit()
    return frame.assign(region=frame["region"].mask(own, "cluster " + frame["region"]))


def _with_users_columns(frame: pd.DataFrame, index: Index) -> pd.DataFrame:
    """Add what the sheet says of each case, under a title that is none of ours."""
    if not any(entry.columns for entry in index.entries):
        return frame
    stated = pd.DataFrame([entry.columns for entry in index.entries], dtype=object).fillna("")
    stated.index = pd.Index([entry.name for entry in index.entries])
    added: dict[str, pd.Series] = {}
    for title, cells in stated.items():
        name = str(title)
        while name in frame or name in added or name in _RESERVED:
            name = f"sheet_{name}"
        given = cells[cells != ""]
        numbers = len(given) and all(map(_NUMBER.fullmatch, given))
        added[name] = frame["case"].map(pd.to_numeric(given) if numbers else given)
    return pd.concat([frame, pd.DataFrame(added, index=frame.index)], axis=1)


def _tidied(frame: pd.DataFrame) -> pd.DataFrame:
    """Numbers as numbers, whichever case came first, and the long texts last."""
    empty = [name for name in frame if frame[name].isna().all()]
    counts = frame.columns.intersection(_COUNTS)
    frame = frame.astype(dict.fromkeys(empty, float)).astype(dict.fromkeys(counts, "Int64"))
    last = [name for name in _LAST if name in frame]
    return frame[[*frame.columns.drop(last), *last]]
