"""What visits' names say of their order. A name that can be read two ways is read in both."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from napari_brainseg.files.dates import YEARS, readings_of

_PREFIX = re.compile(r"^(ses|session|visit|timepoint|tp)(?![a-z])[-_ ]?")
_DAYS = {"d|days?": 1.0, "w|wks?|weeks?": 7.0, "m|mos?|months?": 30.44, "y|yrs?|years?": 365.25}
_NUMBER = r"\d+(?:[.,]\d+)?"
_SIDE = re.compile(r"(pre|before)|(post|after)")
_SURGERY = r"op|operative|surg|surgery|surgical|resection"
_TREATMENT = r"|treat|treatment|tx|therapy"
_LATER = r"followup|fu|recurrence|recurrent|relapse|progression|final|eot"
_ORDINALS = {"first": "1", "second": "2", "third": "3", "fourth": "4"}
# Beside these words, a larger number may be an earlier visit, as in "dm7" for day minus 7.
BACKWARDS = re.compile(rf"pre|before|prior|ago|minus|neg|^({'|'.join(_DAYS)}|[tv])[mn]$")

# The stages of treatment. A name lies within a span of them, and two spans may overlap.
_SCREENING, _BASELINE, _TREATED, _EARLY, _FOLLOW_UP = range(5)
_EARLY_DAYS = 7  # A visit within a week of the start may precede a follow-up; not tuned.
_ANY_TIME = (_SCREENING, _FOLLOW_UP)


@dataclass(frozen=True)
class VisitName:
    """A visit's name as a place in time.

    Attributes
    ----------
    scale : str
        What it counts, such as "days" or "cycle". Only places on one scale can be compared.
    places : mapping of str to tuple
        Its place on that scale, under each way to read it.
    span : (int, int)
        The first and last stage that it may lie in, to compare it with a name on another scale.
    """

    scale: str
    places: Mapping[str, Any]
    span: tuple[int, int] = _ANY_TIME

    def precedes(self, other: "VisitName") -> bool:
        """Whether this visit is the earlier one, however the names are read."""
        if self.scale != other.scale:
            return self.span[1] < other.span[0]
        return earlier(self.places, other.places)


def earlier(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether one value is below another under every reading that they share."""
    shared = one.keys() & other.keys()
    return bool(shared) and all(one[way] < other[way] for way in shared)


def parse_names(names: Sequence[str]) -> list[VisitName]:
    """One subject's names. They are read together, since they show what a hyphen stands for."""
    texts = [_PREFIX.sub("", name.casefold().replace("−", "-").strip()) for name in names]
    numbered = [text for text in texts if re.search(r"\d", text)]
    # In "week-2, week-10" hyphens join. Days are also counted back from a start, as in "day-7".
    joined = all(re.search(r"[a-z]-\d", text) for text in numbered)
    days = all(re.search(r"(?<![a-z])d(ays?)?-0*[1-9]", text) for text in numbered)
    return [_parsed(text, hyphens_join=joined and not days) for text in texts]


def _parsed(text: str, *, hyphens_join: bool) -> VisitName:
    word = "".join(re.findall(r"[^\W\d_]+", text))
    if word in _ORDINALS:
        text, word = _ORDINALS[word], ""
    if days := readings_of(text):
        # Six digits may also be a plain number, which runs as if the year came first.
        packed = re.search(r"(?<!\d)\d{5,6}(?!\d)", text)
        return VisitName("date", days | ({"number": int(packed[0])} if packed else {}))
    if re.search(r"[1-9]\d{4}", text):  # An accession number, or the like.
        return VisitName(text, {})
    signs = [1]
    if re.search(r"(?<!\d)-\d", text) and not hyphens_join:
        signs = [1, -1] if re.search(r"\w-\d", text) else [-1]
    if side := _SIDE.match(word):
        return _beside_event(text, word[side.end() :], before=bool(side[1]))
    if BACKWARDS.search(word):
        return VisitName(text, {})
    if (time := _days_in(text)) is not None and re.fullmatch(rf"({_LATER})?", time[1]):
        places = {"joined": signs[0] * time[0], "minus": signs[-1] * time[0]}
        least = min(places.values())
        first = _FOLLOW_UP if least > _EARLY_DAYS else _EARLY if least > 0 else _SCREENING
        return VisitName("days", places, (first, _FOLLOW_UP))
    places = _counted(text, signs)
    if re.fullmatch(r"screening|screen|scr?", word):
        return VisitName("screening", places, (_SCREENING, _SCREENING))
    if re.fullmatch(r"baseline|base|bl|initial|primary", word) or not text:
        return VisitName("baseline", places, (_BASELINE, _BASELINE))
    if re.fullmatch(_LATER, word):
        return VisitName(word.replace("followup", "fu"), places, (_FOLLOW_UP, _FOLLOW_UP))
    counter = re.fullmatch(r"\D*0*[1-9]\d?", text) and signs == [1]
    return VisitName(f"{word} number", places, (_TREATED, _FOLLOW_UP) if counter else _ANY_TIME)


def _days_in(text: str) -> tuple[float, str] | None:
    """The one time in a name, in days, and the name's other letters."""
    for units, days in _DAYS.items():
        for pattern in (
            rf"({_NUMBER})[-_ ]?(?:{units})(?![a-z])",
            rf"(?:{units})[\W_]*({_NUMBER})",
        ):
            if found := re.search(pattern, text):
                rest = re.sub(r"[\W_]", "", text.replace(found[0], ""))
                if re.fullmatch(rf"((pre|post|before|after)\D*|{_LATER})?", rest):
                    return float(found[1].replace(",", ".")) * days, rest
    return None


def _beside_event(text: str, event: str, *, before: bool) -> VisitName:
    """Such as "preop", "post-RT", "pre-cycle2" and "postop-3m"."""
    side, numbers = -1 if before else 1, re.findall(r"\d+", text)
    if len(numbers) > 1:
        return VisitName(text, {})
    number = int(numbers[0]) if numbers else 0
    # "pre2" may be the second scan before the event, lie further back, or precede a second event.
    places: dict[str, Any] = {"scan": (side, number), "distance": (side, side * number)}
    places["event"] = number, side
    if time := _days_in(text):
        event = _SIDE.sub("", time[1], count=1)
        places = {"distance": (side, side * time[0])}
    elif event in ("cycle", "c") and numbers:
        first = _FOLLOW_UP if number > 1 or not before else _SCREENING
        return VisitName("cycle", {"": (number, side)}, (first, _FOLLOW_UP))
    # A baseline may be taken before or after surgery, and radiotherapy may follow a follow-up.
    if re.fullmatch(_SURGERY, event):
        return VisitName(
            "surgery", places, (_SCREENING, _TREATED) if before else (_BASELINE, _EARLY)
        )
    if re.fullmatch(_TREATMENT, event):
        return VisitName(
            "treatment", places, (_SCREENING, _TREATED) if before else (_EARLY, _EARLY)
        )
    return VisitName(f"{event} event", places, _ANY_TIME if before else (_EARLY, _FOLLOW_UP))


def _counted(text: str, signs: Sequence[int]) -> dict[str, Any]:
    """The readings of a name's numbers."""
    digits = re.findall(r"\d+", text)
    if len(digits) == 1 and len(digits[0]) == 4 and int(digits[0]) not in YEARS:
        digits = [digits[0][:2], digits[0][2:]]  # A day and month, or a month and year.
    numbers = [int(each) for each in digits]
    if len(numbers) < 2:
        return {"joined": [signs[0] * sum(numbers)], "minus": [signs[-1] * sum(numbers)]}
    if years := [each for each in numbers if each in YEARS]:
        return {"year": [years[0], *(each for each in numbers if each != years[0])]}
    if re.fullmatch(r"c(ycle)?\W?\d+[\W_]?d(ay)?\d+", text):
        return {"cycle and day": numbers}
    # Any of the numbers may count most, and "1.25" may be a fraction.
    places: dict[str, Any] = {
        f"from {at}": numbers[at:] + numbers[:at] for at in range(len(digits))
    }
    if re.fullmatch(rf"\D*{_NUMBER}", text):
        fraction = float(".".join(digits))
        places |= {"joined": [signs[0] * fraction], "minus": [signs[-1] * fraction]}
    return places
