"""Which series of a study, or volumes of a file, make up a scan."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.loading import Choice
from napari_brainseg.files.names import SPELLING

Series: TypeAlias = int | str | Sequence[int] | Mapping[str, int]
# A series, with the contrast that the user gave it, if any.
Pick: TypeAlias = tuple[Choice, str | None]

_HOW = (
    "Choose by number, as with --series 3 or --series flair=3,t1ce=5 (series= in Python), "
    "or give one file of the series."
)


def _listing(choices: Sequence[Choice]) -> str:
    return "".join(f"\n  {each.number}: {described(each)}" for each in choices) + "\n"


def described(choice: Choice) -> str:
    """A series' title, with what it seems to be."""
    kind = f"likely {SPELLING[choice.contrast]}" if choice.contrast else choice.acquisition.other
    return f"{choice.title}, {kind}" if kind else choice.title


def _requests(series: Series) -> list[tuple[str | None, int]]:
    if isinstance(series, Mapping):
        text = ",".join(f"{name}={number}" for name, number in series.items())
    elif isinstance(series, list | tuple | range):
        text = ",".join(map(str, series))
    else:
        text = str(series)
    matches = [
        re.fullmatch(r"(?:(\w+)=)?(\d+)", part) for part in text.lower().replace(" ", "").split(",")
    ]
    requests = [(match[1], int(match[2])) for match in matches if match]
    if len(requests) < len(matches) or any(name not in (None, *CONTRASTS) for name, _ in requests):
        raise InputError(
            f"The series {series!r} is not understood. Give numbers, each with or without one of "
            f"{', '.join(CONTRASTS)}, as in '3' or 'flair=3,t1ce=5'."
        )
    return requests


def by_number(choices: Sequence[Choice], series: Series, source: object) -> list[Pick]:
    """The series that the user asked for."""
    numbered, picks = {choice.number: choice for choice in choices}, []
    for contrast, number in _requests(series):
        if number not in numbered:
            raise InputError(f"{source} has no number {number}. It holds:{_listing(choices)}{_HOW}")
        picks.append((numbered[number], contrast))
    return picks


def by_contrast(choices: Sequence[Choice], source: object, wanted: str | None = None) -> list[Pick]:
    """The one series of each contrast, or of the `wanted` one. Several candidates are an error."""
    if len(choices) == 1:
        return [(choices[0], wanted)]
    picks: list[Pick] = []
    for contrast in [wanted] if wanted else CONTRASTS:
        found = [choice for choice in choices if choice.contrast == contrast]
        # Reformats repeat the series that they were made from.
        found = [choice for choice in found if not choice.derived] or found
        if len(found) > 1:
            raise InputError(
                f"{source} holds {len(found)} series that may be the {SPELLING[contrast]}:"
                f"{_listing(choices)}{_HOW}"
            )
        picks += [(choice, wanted) for choice in found]
    if len({choice.visit for choice, _ in picks}) > 1:
        raise InputError(f"{source} holds more than one patient or day:{_listing(choices)}{_HOW}")
    if not picks:
        raise InputError(
            f"{source} holds {len(choices)} images, and none says that it is "
            f"{SPELLING[wanted] if wanted else 'FLAIR, T2, T1 or PD'}:{_listing(choices)}{_HOW}"
        )
    return picks
