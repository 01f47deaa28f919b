"""Reasons for a person to check a result."""

from collections.abc import Collection, Iterable, Mapping

# No model gives less than this without a doubt, so a doubted result never outranks a quiet one.
DOUBTED_CONFIDENCE = 0.6
# In 45 gliomas, all but one of the enhancing volumes that were 30% out had less than this.
_TRUSTED_PART = 0.7
PART_DOUBTS = {
    "core": "The tumour's core is indistinct, so its volume may be wrong. Check it.",
    "enhancing": "The enhancing part is indistinct, so its volume may be wrong. Check it.",
}


class Doubt(str):
    """A sentence that says why a scan or result should be checked.

    Among notes, its type tells it from the sentences that only say what was assumed.
    """

    __slots__ = ()


def doubts_in(notes: Iterable[str]) -> tuple[Doubt, ...]:
    """The notes that are doubts."""
    return tuple(note for note in notes if isinstance(note, Doubt))


def doubts_of_parts(confidences: Mapping[str, float]) -> tuple[str, ...]:
    """A doubt for each part of a tumour whose confidence is low."""
    return tuple(PART_DOUBTS[part] for part, each in confidences.items() if each < _TRUSTED_PART)


def capped(confidence: float | None, doubts: Iterable[str]) -> float | None:
    """A confidence in view of the doubts. Its model knows only of faults in the outline.

    A doubt of one part changes nothing, since that part has a confidence of its own.
    """
    if confidence is None or set(doubts) <= set(PART_DOUBTS.values()):
        return confidence
    return min(confidence, DOUBTED_CONFIDENCE)


def confidences_of(
    whole: float | None, parts: Mapping[str, float], doubts: Collection[str]
) -> dict[str, float]:
    """The confidence in the whole and in each part, in view of the doubts."""
    if whole is None:
        return {}
    return {name: capped(each, doubts) or 0.0 for name, each in {"whole": whole, **parts}.items()}
