"""Who made some labels, as far as they say."""

from typing import Any, NamedTuple

from napari_brainseg.core.doubts import doubts_in
from napari_brainseg.layers.copying import checksum
from napari_brainseg.layers.reading import is_layer, record_in
from napari_brainseg.result import Result

# A note on labels that were changed after the steps in their history.
CORRECTED = "These labels were corrected by hand."


class Origin(NamedTuple):
    """`confidence` and `doubts` are the model's, and lapse once a person has edited its labels."""

    said: str
    confidence: float | None = None
    doubts: tuple[str, ...] = ()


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
    lapsed = CORRECTED in notes
    return {
        "notes": notes,
        "history": tuple(known.get("history", ())),
        "doubts": () if lapsed else doubts,
        "confidence": None if lapsed else known.get("confidence"),
    }


def origin_of(labels: Any, *, corrected: bool = False) -> Origin:
    """What a result or layer records. `corrected` is the user's word for what it cannot."""
    known = recorded(labels)
    notes, history = known["notes"], known["history"]
    corrected |= CORRECTED in notes
    steps = [step for step in history if step["step"] in ("segment", "cluster", "refine")]
    if corrected:
        return Origin(
            "Outlined automatically, then corrected by a person."
            if steps
            else "Drawn or corrected by a person."
        )
    if not steps:
        return Origin("The labels do not record who made them, or whether a person corrected them.")
    if steps[-1]["step"] == "refine" or "strokes" in steps[-1]["inputs"]:
        said = "Outlined automatically, and corrected with a person's strokes."
    else:
        said = "Outlined automatically, and not corrected by a person."
    return Origin(said, known["confidence"], known["doubts"])
