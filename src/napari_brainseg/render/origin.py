"""Who made some labels, as far as they record it."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_brainseg.api.result import Result
from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.doubts import doubts_in
from napari_brainseg.core.teach import TAUGHT_ON
from napari_brainseg.layers.copying import checksum
from napari_brainseg.layers.reading import is_layer, record_in

# A note on labels that were changed after the steps in their history.
CORRECTED = "These labels were corrected by hand."
# The columns that mark a score which is no measure of accuracy, and what each means.
CAUTIONS = {
    "taught_on": "The model was taught on the scan, so the score overstates its accuracy.",
    "unedited_truth": "The truth is this program's own unedited output, so the score shows "
    "agreement, not accuracy.",
}
_OUTLINING = ("segment", "cluster", "refine")
_UNEDITED = "Outlined automatically, and not corrected by a person."


class Authorship(NamedTuple):
    """`confidence` and `doubts` are the model's, and are dropped once a person edits its labels."""

    said: str
    confidence: float | None = None
    doubts: tuple[str, ...] = ()
    confidences: Mapping[str, float] | None = None


def recorded(labels: Any) -> dict[str, Any]:
    """What a result or layer records of its making, as keywords of `Result`."""
    known: Any = {}
    edited = False
    if isinstance(labels, Result):
        known = vars(labels)
    elif is_layer(labels):
        known = record_in(labels.metadata)
        edited = "checksum" in known and known["checksum"] != checksum(labels.data)
    notes = (*known.get("notes", ()), *[CORRECTED] * edited)
    doubts = tuple(dict.fromkeys([*doubts_in(notes), *known.get("doubts", ())]))
    by_hand = CORRECTED in notes
    return {
        "notes": notes,
        "history": tuple(known.get("history", ())),
        "doubts": () if by_hand else doubts,
        "confidence": None if by_hand else known.get("confidence"),
    }


def is_unedited(labels: Any) -> bool:
    """Whether a result, a layer or a batch's file is known to be our output, with no correction."""
    if isinstance(labels, Result) and labels.checksum != checksum(labels.labels):
        return False
    if not isinstance(labels, str | PathLike):
        return origin_of(labels).said == _UNEDITED
    path = Path(labels).expanduser()
    with suppress(OSError, ValueError, LookupError, TypeError):
        run = json.loads(path.with_name("record.json").read_bytes())["run"]
        ours = any(step["step"] in _OUTLINING for step in run["history"])
        return ours and run["labels"] == hashlib.sha256(path.read_bytes()).hexdigest()
    return False


def is_copy(truth: Labels, result: Result) -> bool:
    """Whether a truth equals an automatic outline voxel for voxel, as no person's would."""
    # A generated truth can be clustered perfectly.
    outlined = result.kind != "clusters" and origin_of(result).said == _UNEDITED
    return outlined and bool(truth.any()) and np.array_equal(truth, result.labels)


def cautions_on(labels: Any, truth: Any) -> dict[str, bool]:
    """Those of the `CAUTIONS` that hold for a score of these labels against this truth."""
    holds = {
        "taught_on": TAUGHT_ON in recorded(labels)["notes"],
        "unedited_truth": is_unedited(truth),
    }
    return {column: True for column in holds if holds[column]}


def cautions_in(table: Any) -> list[str]:
    """A sentence for each of the `CAUTIONS` that marks a row, with its methods and cases."""
    sentences = []
    for column in table.columns.intersection(list(CAUTIONS)):
        marked, said = table[table[column].eq(True)], CAUTIONS[column]
        if "method" in table and column == "taught_on":
            said += f" Entries: {', '.join(marked['method'].unique())}."
        if "case" in table:
            said += f" Cases: {marked['case'].nunique()} of {table['case'].nunique()}."
        sentences.append(said)
    return sentences


def origin_of(labels: Any, *, corrected: bool = False) -> Authorship:
    """What a result or layer records. With `corrected`, the user says that a person edited it."""
    known = recorded(labels)
    notes, history = known["notes"], known["history"]
    corrected |= CORRECTED in notes
    steps = [step for step in history if step["step"] in _OUTLINING]
    if corrected:
        return Authorship(
            "Outlined automatically, then corrected by a person."
            if steps
            else "Drawn or corrected by a person."
        )
    if not steps:
        return Authorship(
            "The labels do not record who made them, or whether a person corrected them."
        )
    if steps[-1]["step"] == "refine" or "strokes" in steps[-1]["inputs"]:
        said = "Outlined automatically, and corrected with a person's strokes."
    else:
        said = _UNEDITED
    parts = labels.confidences if isinstance(labels, Result) else None
    if is_layer(labels):
        parts = record_in(labels.metadata).get("confidences")
    return Authorship(said, known["confidence"], known["doubts"], parts)
