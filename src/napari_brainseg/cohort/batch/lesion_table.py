"""A case's rows of the cohort's table of lesions."""

from collections.abc import Mapping
from math import isnan
from typing import Any

from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.doubts import doubts_in

DESCRIBED = ("tumour", "lesions")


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
