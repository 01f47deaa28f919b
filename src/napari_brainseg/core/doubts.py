"""Reasons for a person to check a result."""

from collections.abc import Iterable, Sized

# No model gives less than this without a doubt, so a doubted result never outranks a quiet one.
DOUBTED_CONFIDENCE = 0.6


class Doubt(str):
    """A sentence that says why a scan or result should be checked.

    Among notes, its type tells it from the sentences that only say what was assumed.
    """

    __slots__ = ()


def doubts_in(notes: Iterable[str]) -> tuple[Doubt, ...]:
    """The notes that are doubts."""
    return tuple(note for note in notes if isinstance(note, Doubt))


def capped(confidence: float | None, doubts: Sized) -> float | None:
    """A confidence in view of the doubts. Its model knows only of faults in the outline."""
    return confidence if confidence is None or not doubts else min(confidence, DOUBTED_CONFIDENCE)
