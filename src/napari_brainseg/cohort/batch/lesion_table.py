"""The cohort's table of lesions."""

from collections.abc import Mapping
from math import isnan
from pathlib import Path
from typing import Any

import pandas as pd

from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.cohort.batch.records import Index
from napari_brainseg.cohort.cases import LESIONS
from napari_brainseg.cohort.copies import keep_if_edited
from napari_brainseg.cohort.rows import Rows
from napari_brainseg.core.doubts import doubts_in
from napari_brainseg.files.tables import write_table

DESCRIBED = ("tumour", "lesions")
_COLUMNS_IF_EMPTY = ["case", "subject", "visit", "status", "review", "lesion", "side", "lobe"]


def holds_lesions(kind: str | None, names: Mapping[int, str]) -> bool:
    """Whether labels are described. A taught model's several labels may be any structures."""
    return kind in DESCRIBED or (kind == "taught" and len(names) == 1)


def lesion_rows(result: Result, scan: Scan) -> list[dict[str, Any]]:
    """The rows of `describe`, ready for a record. Tissues and clusters have none."""
    if not holds_lesions(result.kind, result.names) or not result.labels.any():
        return []
    from napari_brainseg.api.describe import description_of

    described = description_of(result, scan)
    # These are about the sides and places, so they outlast a correction of the outline.
    doubts = " ".join(doubts_in(described.notes))
    return [
        {
            name: None if isinstance(cell, float) and isnan(cell) else cell
            for name, cell in (row | {"doubts": doubts}).items()
        }
        for row in described.rows
    ]


def write_lesions(rows: Rows | None, index: Index, output: Path) -> pd.DataFrame | None:
    """Write the cases' rows. With None, the work finds no lesions, and an earlier table goes."""
    path = output / LESIONS
    if rows is not None or LESIONS in index.tables:
        keep_if_edited(path, index.tables.get(LESIONS))
    if rows is None:
        if LESIONS in index.tables:
            path.unlink(missing_ok=True)
        return None
    frame = rows.taken() if rows else pd.DataFrame(columns=_COLUMNS_IF_EMPTY)
    write_table(frame, path, overwrite=True)
    return frame
