"""The order in time of a subject's visits, from their names."""

import re
from collections.abc import Sequence

from napari_brainseg.core.errors import InputError

_PREFIX = re.compile(r"^(ses|session|visit|timepoint|tp)[\W_]*")
# Words for a place in time, the earliest first. All else comes after the last but one.
_STAGES = (
    r"screening|sc",
    r"pre[a-z]*|before",
    r"baseline|base|bl|initial|first",
    r"post[a-z]*|after|second",
    r"followup|fu|third",
)
_LATER = len(_STAGES) - 1
_DAYS = {"d|days?": 1.0, "w|wk|weeks?": 7.0, "m|mo|months?": 30.44, "y|yr|years?": 365.25}
_YEARS = range(1900, 2200)


def _parsed(name: str) -> tuple[int, str, tuple[float, ...]]:
    """A name's stage, what it counts in, and its numbers."""
    text = _PREFIX.sub("", name.casefold())
    word = "".join(re.findall(r"[^\W\d_]+", text))
    numbers = tuple(map(float, re.findall(r"\d+", text)))
    for stage, words in enumerate(_STAGES):
        if re.fullmatch(words, word):
            return stage, word, numbers
    for words, days in _DAYS.items():
        if len(numbers) == 1 and re.fullmatch(words, word):
            return _LATER, "days", (numbers[0] * days,)
    return _LATER, word, numbers


def in_order(names: Sequence[str]) -> list[int]:
    """The names' places in the list, the earliest visit first.

    Raises
    ------
    InputError
        If the names do not tell. A wrong order would turn growth into a response.
    """
    keys = [_parsed(name) for name in names]
    for stage in {key[0] for key in keys}:
        words, numbers = zip(*(key[1:] for key in keys if key[0] == stage), strict=True)
        varying = sum(len(set(each)) > 1 for each in zip(*numbers, strict=False))
        dated = all(each and int(f"{each[0]:.0f}"[:4]) in _YEARS for each in numbers)
        # Eight digits in a row are a date, whose year may come last.
        packed = any(1e6 <= number < 1e8 for each in numbers for number in each)
        unknown = stage == _LATER and not numbers[0] and not re.fullmatch(_STAGES[-1], words[0])
        if (
            unknown
            or len(set(words)) > 1
            or len(set(numbers)) < len(numbers)
            or ((varying > 1 or packed) and not dated)
        ):
            raise InputError(
                f"The order of the visits {', '.join(map(repr, names))} cannot be told from their "
                "names. Number them, or name them by dates that start with the year."
            )
    return sorted(range(len(names)), key=keys.__getitem__)
