"""A case's rows of the tables: its measures, its scores against a truth, and its lesions."""

from collections.abc import Mapping
from math import isnan
from typing import Any

import numpy as np

from napari_brainseg.api.evaluate import evaluate
from napari_brainseg.api.measure import measure
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.cohort.cases import Case
from napari_brainseg.cohort.reading import scored_voxels
from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.doubts import doubts_in
from napari_brainseg.core.evaluate.regions import numbering_in
from napari_brainseg.core.head import Kind
from napari_brainseg.files.legend import Legend
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.render.origin import is_copy, is_unedited

Row = dict[str, Any]
DESCRIBED = ("tumour", "lesions")


def json_rows(frame: Any) -> list[Row]:
    """A table's rows, with None for what is missing."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def measured_rows(result: Result, scan: Scan, *, given: bool) -> list[Row]:
    """The rows of `measure`. `given` labels are another tool's, though they have our numbering."""
    if given and result.kind == "tissue":
        # What our own tissue labels leave out is a lesion; theirs may leave out anything.
        theirs = Scan({"labels": result.labels}, result.grid, legend=Legend(None, result.names))
        return json_rows(measure(theirs, scan, kind="tissue"))
    return json_rows(measure(result, scan))


def correction_of(result: Result, automatic: Labels) -> dict[str, float | None]:
    """The volume whose label was changed, and the Dice of all that is labelled before and after."""
    changed, grid = np.count_nonzero(result.labels != automatic), result.grid
    now, before = result.labels != 0, automatic != 0
    total = int(now.sum() + before.sum())
    volume = grid.sized and not grid.slice_shape
    return {
        "correction_ml": float(changed * np.prod(grid.spacing) / 1000) if volume else None,
        "correction_dice": 2 * int((now & before).sum()) / total if total else 1.0,
    }


def truth_numbering(result: Result, case: Case, scoring: Mapping[str, Any]) -> tuple[Kind, Any]:
    """The truth's kind and any stated numbering. The user's `scoring` outranks the data set."""
    kind = scoring.get("kind") or result.kind
    return kind, scoring.get("truth_labels") or numbering_in(case.truth_names, kind)


def with_scores(
    result: Result,
    measured: list[Row],
    case: Case,
    truth: Labelling,
    scan: Scan,
    scoring: Mapping[str, Any],
) -> list[Row]:
    """The `measured` rows with their scores."""
    kind, numbering = truth_numbering(result, case, scoring)
    truth.numbered(numbering).checked(kind, scan.images)
    options = {**scoring, "truth_labels": numbering or None}
    opened = Scan({"truth": truth.labels}, truth.grid, legend=Legend(truth.kind, truth.names))
    scores = evaluate(result, opened, mask=scored_voxels(truth.labels, case), **options)
    if is_unedited(case.truth) or is_copy(truth.labels, result):
        scores["unedited_truth"] = True
    return _joined(json_rows(scores), measured, clustered=result.kind == "clusters")


def _joined(scores: list[Row], measured: list[Row], *, clustered: bool) -> list[Row]:
    """One row per region. The scores may group the labels in another way under the same name."""
    own = {row["region"]: row for row in measured}
    rest, rows = dict(own), []
    for row in scores:
        # A region is named after the truth's value, and a cluster after its own.
        name = row["labels"] if clustered and row["region"] != "foreground" else row["region"]
        twin = own.get(name, {})
        rest.pop(name, None)
        rows.append(
            row | twin | {"region": row["region"]}
            if twin.get("voxels") == row["tp"] + row["fp"]
            else row
        )
    return rows + list(rest.values())


def holds_lesions(kind: str | None, names: Mapping[int, str]) -> bool:
    """Whether labels are described. A taught model's several labels may be any structures."""
    return kind in DESCRIBED or (kind == "taught" and len(names) == 1)


def lesion_rows(result: Result, scan: Scan) -> list[Row]:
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
