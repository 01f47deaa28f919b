"""From the cases' records to the cohort's table and report."""

import re
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from napari_brainseg.cohort.batch.case_rows import DESCRIBED, holds_lesions
from napari_brainseg.cohort.batch.case_table import CaseTable, case_table_name
from napari_brainseg.cohort.batch.outcomes import Outcome, outcome_of
from napari_brainseg.cohort.batch.radiomics import RadiomicsTable
from napari_brainseg.cohort.batch.records import Index, IndexEntry, edited_labels_in, pipeline_of
from napari_brainseg.cohort.batch.report import MEASURES, write_batch_report
from napari_brainseg.cohort.cases import (
    CASES_DICTIONARY,
    LESIONS,
    METRICS,
    RADIOMICS,
    RADIOMICS_DICTIONARY,
    REPORT,
)
from napari_brainseg.cohort.manifest import FileWriter, Manifest
from napari_brainseg.cohort.truth_numbering import ambiguous_truths
from napari_brainseg.files.tables import write_table

_REVIEW = ("review_note", "review_seconds", "correction_ml", "correction_dice")
_LAST = ("reviewer", "reviewed_at", *_REVIEW, "expected", "found", "doubts", "cause")
_COUNTS = ["label", "voxels", "tp", "fp", "fn", "tn"]
_COUNTS += ["lesionwise_tp", "lesionwise_fp", "lesionwise_fn"]
# The report reads these wherever they are present.
_RESERVED = (*_LAST, *MEASURES, *_COUNTS)
# 007 is a name, and more digits than these would be rounded.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d+)?")
_LESION_COLUMNS = ["case", "subject", "visit", "status", "review", "lesion", "side", "lobe"]
_CASES_AT_ONCE = 100  # A row takes ten times the memory as a dict that it does in a table.


def write_tables(index: Index, output: Path) -> pd.DataFrame:
    """Write the tables, the report and the index, and return the main table."""
    by_case = CaseTable()
    outcomes, frame, lesions, cases = _read(index, output, by_case)
    ambiguous = ambiguous_truths({each.name: each.marking for each in outcomes})
    if ambiguous != {entry.name for entry in index.entries if entry.ambiguous_truth}:
        for entry in index.entries:
            entry.ambiguous_truth = entry.name in ambiguous
        outcomes, frame, lesions, cases = _read(index, output, by_case := CaseTable())
    frame = _tidied(with_users_columns(_with_clusters_named(frame, outcomes), index.entries))
    copies = (file for entry in index.entries for file in edited_labels_in(output / entry.folder))
    index.edited = [file.relative_to(output).as_posix() for file in copies]

    described = pipeline_of(index.job.steps) in DESCRIBED
    described |= any(holds_lesions(each.kind, each.names) for each in outcomes)
    files: dict[str, FileWriter] = {METRICS: partial(write_table, frame)}
    cases = by_case.arranged(with_users_columns(cases, index.entries))
    files[case_table_name(index, output)] = partial(write_table, cases)
    files[CASES_DICTIONARY] = partial(write_table, by_case.dictionary(cases))
    if index.job.radiomics:
        features = RadiomicsTable(index.entries, outcomes, output)
        files |= {RADIOMICS: features.write, RADIOMICS_DICTIONARY: features.write_dictionary}
    if described:
        lesions = lesions if len(lesions) else pd.DataFrame(columns=_LESION_COLUMNS)
        files[LESIONS] = partial(write_table, lesions)
    files[REPORT] = partial(
        write_batch_report, index, outcomes, frame, lesions if described else None
    )
    Manifest(output, index.tables).write(files)
    index.save(output)
    return frame


def read_cases(index: Index, output: Path) -> tuple[list[Outcome], pd.DataFrame]:
    """Each case's outcome and the table of cases, as they are now, in the index's order."""
    outcomes, _, _, cases = _read(index, output, by_case := CaseTable())
    return outcomes, by_case.arranged(with_users_columns(cases, index.entries))


def _read(
    index: Index, output: Path, by_case: CaseTable
) -> tuple[list[Outcome], pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Each case's outcome, and the tables of measures, of lesions and of cases."""
    case_parts, case_rows = [], []
    outcomes, measure_parts, lesion_parts = list[Outcome](), [], []
    rows, lesion_rows = list[dict[str, Any]](), list[dict[str, Any]]()
    for number, entry in enumerate(index.entries, 1):
        outcome, measures = outcome_of(entry, output)
        first = {"case": entry.name, "subject": entry.patient, "visit": entry.visit}
        state: dict[str, object] = {"status": outcome.status, "confidence": outcome.confidence}
        state |= {"review": outcome.review, "reviewer": outcome.reviewer}
        state |= {"reviewed_at": outcome.reviewed_at, **outcome.review_columns}
        last: dict[str, str | None] = {"doubts": " ".join(outcome.doubts), "cause": outcome.cause}
        if outcome.expected is not None:
            last |= {"expected": _answer(outcome.expected), "found": _answer(outcome.found)}
        for row in measures or [{"region": "foreground"}]:
            rows.append(first | state | row | last)
        case_rows.append(by_case.row(entry, outcome, measures))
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
        if number % _CASES_AT_ONCE == 0 or number == len(index.entries):
            # Without the copy, a column of text keeps all the rows' Python objects alive.
            measure_parts.append(pd.DataFrame(rows).copy())
            lesion_parts.append(pd.DataFrame(lesion_rows).copy())
            case_parts.append(pd.DataFrame(case_rows).copy())
            rows, lesion_rows, case_rows = [], [], []
    measured, lesions, cases = map(_concatenated, (measure_parts, lesion_parts, case_parts))
    return outcomes, measured, lesions, cases


def _concatenated(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Join the parts, emptying their list to free its memory."""
    columns = list(dict.fromkeys(name for part in parts for name in part))
    for at, part in enumerate(parts):
        # A column that is empty in one part must take its type from the others.
        parts[at] = part.dropna(axis=1, how="all")
    frame = pd.concat(parts, ignore_index=True)
    parts.clear()
    return frame.reindex(columns=columns)


def _answer(value: bool | None) -> str | None:
    return None if value is None else "yes" if value else "no"


def _with_clusters_named(frame: pd.DataFrame, outcomes: list[Outcome]) -> pd.DataFrame:
    """Once clusters are scored, a bare number is the truth's, so a cluster's own row says so."""
    if "dice" not in frame:
        return frame
    clustered = frame["case"].isin([each.name for each in outcomes if each.kind == "clusters"])
    own = clustered & frame["tp"].isna() & frame["region"].str.isdigit()
    return frame.assign(region=frame["region"].mask(own, "cluster " + frame["region"]))


def with_users_columns(frame: pd.DataFrame, entries: Sequence[IndexEntry]) -> pd.DataFrame:
    """Add what the sheet says of each case, under a title that is none of ours."""
    if not any(entry.columns for entry in entries):
        return frame
    stated = pd.DataFrame([entry.columns for entry in entries], dtype=object).fillna("")
    stated.index = pd.Index([entry.name for entry in entries])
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
    """Counts as integers, even with gaps, and the long texts last."""
    counts = frame.columns.intersection(_COUNTS)
    frame = frame.astype(dict.fromkeys(counts, "Int64"))
    last = [name for name in _LAST if name in frame]
    return frame[[*frame.columns.drop(last), *last]]
