"""A batch's radiomics: a file for each case, and the cohort's table, written case by case."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from napari_brainseg.api.radiomics import radiomics
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.cohort import digests
from napari_brainseg.cohort.batch.case_rows import json_rows
from napari_brainseg.cohort.batch.outcomes import Outcome
from napari_brainseg.cohort.batch.records import LABELS, IndexEntry, Record
from napari_brainseg.cohort.manifest import VersionedFile
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.tables import write_table, write_table_in_parts
from napari_brainseg.measures.radiomics import COLUMNS, Settings

NOT_COMPUTED = "The labels were measured, but have no radiomics."
_OUT_OF_DATE = "The labels have changed since the radiomics were computed. Run the batch again."
_REJECTED = "The labels were rejected in review."
_FIRST = ["case", "subject", "visit", "status", "review", "region", "contrast"]
_FIRST += ["dimensions", "voxels"]
_ROWS_AT_ONCE = 200


@dataclass
class CaseRadiomics(VersionedFile):
    """One case's features, which are too many for its record.

    Attributes
    ----------
    key : str
        The `resume_key` of all that they were computed from.
    labels : str
        The SHA-256 of the labels' file.
    titles : dict of str to str
        Each feature's name in words.
    """

    file: ClassVar[str] = "radiomics.json"
    remedy: ClassVar[str] = "Run the batch again."

    key: str
    labels: str
    settings: dict[str, Any]
    titles: dict[str, str]
    rows: list[dict[str, Any]]


def compute_radiomics(
    record: Record, folder: Path, scan: Scan, result: Result, labels: str
) -> None:
    """Bring a case's file up to date. `labels` is the digest of the file that `result` is from."""
    case, job = record.case, record.job
    assert job.radiomics is not None
    inputs = digests.digests_of_inputs(case), digests.digests_of_maps(case), [*scan.maps]
    key = digests.resume_key([inputs, labels, job.digest, job.radiomics])
    if (stored := CaseRadiomics.load(folder, damaged_ok=True)) and stored.key == key:
        return
    chosen = {name: job.radiomics[name] for name in Settings.__dataclass_fields__}
    frame = radiomics(result, scan, mask=case.mask, **chosen)
    about = frame.attrs["settings"], frame.attrs["features"]
    CaseRadiomics(key, labels, *about, json_rows(frame)).save(folder)


def has_radiomics(folder: Path) -> bool:
    """Whether a case's features are there, for its labels as they are now."""
    return _current(folder) is not None


def _current(folder: Path) -> CaseRadiomics | None:
    with suppress(InputError, OSError):
        stored = CaseRadiomics.load(folder)
        if stored and stored.labels == digests.digest_of_file(folder / LABELS):
            return stored
    return None


class RadiomicsTable:
    """The cohort's table and its dictionary. It is never in memory whole."""

    def __init__(
        self, entries: Sequence[IndexEntry], outcomes: Sequence[Outcome], output: Path
    ) -> None:
        self._cases, self._output = list(zip(entries, outcomes, strict=True)), output
        self._titles: dict[str, str] = {}
        for _, outcome in self._cases:
            # A volume has more features than a slice.
            if (stored := self._of(outcome)) and len(stored.titles) > len(self._titles):
                self._titles = stored.titles

    def write(self, path: Path, *, overwrite: bool) -> None:
        write_table_in_parts(self._parts(), path, overwrite=overwrite)

    def write_dictionary(self, path: Path, *, overwrite: bool) -> None:
        meanings = {**COLUMNS, **self._titles}
        frame = pd.DataFrame({"column": meanings.keys(), "meaning": meanings.values()})
        write_table(frame, path, overwrite=overwrite)

    def _of(self, outcome: Outcome) -> CaseRadiomics | None:
        usable = outcome.summary and outcome.review != "rejected" and outcome.radiomics
        return _current(self._output / outcome.folder) if usable else None

    def _parts(self) -> Iterator[pd.DataFrame]:
        columns, rows = [*_FIRST, *self._titles, "doubts", "cause"], []
        for number, (entry, outcome) in enumerate(self._cases, 1):
            first = {"case": entry.name, "subject": entry.patient, "visit": entry.visit}
            first |= {"status": outcome.status, "review": outcome.review}
            if stored := self._of(outcome):
                for row in stored.rows:
                    doubts = [each for each in outcome.doubts if each not in row["doubts"]]
                    rows.append(
                        first | row | {"doubts": " ".join([*doubts, row["doubts"]]).strip()}
                    )
            else:
                stale = _OUT_OF_DATE if outcome.summary else ""
                cause = _REJECTED if outcome.review == "rejected" else outcome.cause or stale
                rows.append(first | {"cause": cause})
            if len(rows) >= _ROWS_AT_ONCE or number == len(self._cases):
                types = dict.fromkeys(self._titles, "float") | {
                    "dimensions": "Int64",
                    "voxels": "Int64",
                }
                yield pd.DataFrame(rows, columns=columns).astype(types)
                rows = []
