"""The order in time of one patient's visits. A wrong one would turn growth into a response."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

from napari_brainseg.api.visits.names import BACKWARDS, earlier, parse_names
from napari_brainseg.core.doubts import Doubt
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.dates import FIELD_ORDERS, bids_date, header_date, readings_of
from napari_brainseg.files.formats import is_dicom
from napari_brainseg.files.names import stem

# A date under each order of its fields that may be meant. It is empty if there is no date.
Readings = Mapping[str, date]

GIVEN, ROWS = "the order given", "the sheet's rows"
_NAMES, _NUMBERS = "their names", "their numbers"
# The title of a column of scans' dates, and not those of birth or surgery.
_OF_SCAN = r"scan|study|visit|session|exam(ination)?|mri?|imag(e|ing)|acq(uisition)?|series|of"
_DATE_TITLE = re.compile(
    rf"({_OF_SCAN})*(date(time)?|datum|fecha|acqtime)({_OF_SCAN})*([ymd]{{6,8}})?"
)
_NUMBERED = re.compile(r"(?i)((ses|session|visit|timepoint|tp)[-_ ]?|[tv])?\d{1,3}")
_TWO_WAYS = (
    "The visits' dates can be read with the day or the month first, so they do not settle the "
    "order. Write them as YYYY-MM-DD."
)


@dataclass(frozen=True)
class VisitOrder:
    """One patient's visits in time.

    Attributes
    ----------
    places : tuple of int
        Each visit's place among those given, the earliest first.
    dates : tuple of date, optional
        In that order, if one source dates every visit. They can identify the patient.
    doubts : tuple of Doubt
        Each source that contradicts this order. They hold no date and no name.
    show_dates : bool
        Whether outputs may hold the dates, as they may if the user gave them. Otherwise they hold
        only the `days`.
    """

    places: tuple[int, ...]
    dates: tuple[date, ...] | None = field(default=None, repr=False)
    doubts: tuple[Doubt, ...] = ()
    show_dates: bool = False

    @property
    def days(self) -> tuple[int, ...] | None:
        """Each visit's days from the first."""
        return tuple((day - self.dates[0]).days for day in self.dates) if self.dates else None

    @property
    def shown_dates(self) -> tuple[date, ...] | None:
        """The dates, if outputs may hold them."""
        return self.dates if self.show_dates else None


class _OrderSource(NamedTuple):
    """`precedes` says whether the visit at one place is known to be before that at another."""

    source: str
    precedes: Callable[[int, int], bool]


def order_of(
    names: Sequence[str],
    files: Sequence[Sequence[Path]],
    *,
    stated: Sequence[Readings] = (),
    listed: str | None = None,
    show_dates: bool = False,
) -> VisitOrder:
    """Put visits in order: by their dates, then as they were listed, then by their names.

    Parameters
    ----------
    names : sequence of str
    files : sequence of sequence of Path
        Each visit's scans, whose headers, sidecars and BIDS tables may date it.
    stated : sequence of Readings, optional
        The dates that the user gave, from `stated_dates` or `dates_in_columns`.
    listed : {GIVEN, ROWS}, optional
        How the user put the visits in their present order, if they did.
    show_dates : bool
        Whether outputs may hold dates that the user did not give.

    Raises
    ------
    InputError
        If nothing tells the order, or what does cannot all be true.
    """
    places = range(len(names))
    # Shifted dates cannot be set against true ones, so each source is compared only with itself.
    dated = {
        "the dates given": stated or [{} for _ in places],
        "the dates in the BIDS tables": [_plain(bids_date(each)) for each in files],
        "the dates in their headers": [_plain(header_date(each)) for each in files],
        "the dates in their names": _alike(map(_date_in_name, names)),
    }
    sources = [_OrderSource(source, partial(_dated_before, days)) for source, days in dated.items()]
    read = parse_names(names)
    by_name = _OrderSource(_NAMES, lambda one, other: read[one].precedes(read[other]))
    # A sheet that numbers its visits states their order, however its rows were sorted since.
    numbered = listed == ROWS and all(map(_NUMBERED.fullmatch, names))
    sources += [by_name._replace(source=_NUMBERS)] * numbered
    sources += [_OrderSource(listed, int.__lt__)] if listed else []
    sources += [by_name] * (not numbered)

    before, conflicts = set(), dict[tuple[str, str], None]()
    for one, other in permutations(places, 2):
        deciding = [
            each for each in sources if each.precedes(one, other) or each.precedes(other, one)
        ]
        if not deciding:
            raise InputError(
                f"The order of the visits {names[one]!r} and {names[other]!r} cannot be told from "
                "their names. Number them, name them by dates that start with the year, or list "
                "them in a sheet with a column 'date'."
            )
        if deciding[0].precedes(one, other):
            before.add((one, other))
            against = (each.source for each in deciding if each.precedes(other, one))
            conflicts |= {(deciding[0].source, source): None for source in against}
    order = sorted(places, key=lambda at: sum(later == at for _, later in before))
    if any(order.index(one) > order.index(other) for one, other in before):
        raise InputError(
            "The order of the visits cannot be told: only some have a date, and those are out of "
            "order. Give every visit's date, or put them in order, the earliest first."
        )
    doubts = [_conflict(winner, loser, order, listed) for winner, loser in conflicts]
    if stated and listed and not all(map(_day, filter(None, stated))):
        by_dates = all(sources[0].precedes(*pair) for pair in before)
        doubts += [Doubt(_TWO_WAYS)] * (not by_dates)
    by_source = [[_day(each[at]) for at in order] for each in dated.values()]
    # Without a listing, the stated dates are the columns of a BIDS table.
    given = bool(listed) and all(by_source[0])
    return VisitOrder(tuple(order), _dates_of_all(by_source), tuple(doubts), show_dates or given)


def _dates_of_all(sources: Sequence[Sequence[date | None]]) -> tuple[date, ...] | None:
    """The dates of the first source that has them all, unless their intervals cannot be trusted.

    Each source holds the visits in order. The first source is the user's.
    """
    for rank, source in enumerate(sources):
        dates = tuple(filter(None, source))
        # Anonymisers give every scan one date, or keep only the year.
        hidden = len(set(dates)) == 1 or all((day.month, day.day) == (1, 1) for day in dates)
        if len(dates) < len(source) or (rank and hidden):
            continue
        shifts = {own - day for own, day in zip(sources[0], dates, strict=True) if own}
        return dates if len(shifts) <= 1 and list(dates) == sorted(dates) else None
    return None


def _conflict(winner: str, loser: str, order: Sequence[int], listed: str | None) -> Doubt:
    said = f"The order of the visits follows {winner}, and differs from {loser}."
    if loser == listed == GIVEN:
        said += f" From the earliest, they were given as {', '.join(str(at + 1) for at in order)}."
    elif winner == listed:
        said += " If the names are right, the change is the wrong way round."
    return Doubt(said)


def _dated_before(days: Sequence[Readings], one: int, other: int) -> bool:
    return earlier(days[one], days[other])


def _plain(day: date | None) -> Readings:
    return dict.fromkeys(FIELD_ORDERS, day) if day else {}


def _day(readings: Readings) -> date | None:
    """The date, if there is only one that can be meant."""
    return next(iter(readings.values())) if len({*readings.values()}) == 1 else None


def _alike(dates: Iterable[Readings]) -> list[Readings]:
    """Dates that were written in one way: beside 25/03/2024, 04/03/2024 is in March."""
    dates = list(dates)
    ways = set(FIELD_ORDERS).intersection(*filter(None, dates))
    return [{way: each[way] for way in ways or each if each} for each in dates]


def _date_in_name(name: str) -> Readings:
    """Only a date with its whole year is surely one."""
    found = readings_of(name)
    return found if all(str(day.year) in name for day in found.values()) else {}


def stated_dates(dates: Any, count: int) -> list[Readings]:
    """A user's `dates`: one for each visit, as text or as a date, with None where there is none."""
    if dates is None:
        return []
    several = isinstance(dates, Iterable) and not isinstance(dates, Mapping)
    listed = dates.split(",") if isinstance(dates, str) else list(dates) if several else [dates]
    if len(listed) != count:
        raise InputError(
            f"There are {count} visits, but the list of dates has {len(listed)}. "
            "Give one for each visit, as YYYY-MM-DD."
        )
    texts = ["" if each is None else str(each).strip() for each in listed]
    found = _alike(map(readings_of, texts))
    for text, readings in zip(texts, found, strict=True):
        if text and not _day(readings):
            fault = "can be read as more than one date" if readings else "is not a date"
            raise InputError(f"{text!r} {fault}. Write it as YYYY-MM-DD.")
    return found


def dates_in_columns(rows: Sequence[Mapping[str, str]]) -> list[Readings]:
    """Each case's date in a cohort's sheet, which is read as a whole."""
    titles = dict.fromkeys(title for row in rows for title in row)
    for title in titles:
        if _DATE_TITLE.fullmatch(re.sub(r"[\W_]", "", title).casefold()):
            found = _alike(readings_of(row.get(title, "")) for row in rows)
            if any(found):
                return found
    return [{} for _ in rows]


def names_in_paths(files: Sequence[Sequence[Path]]) -> list[str]:
    """A name for each visit, from the words in which the paths of their scans differ."""
    if not all(files):
        return [""] * len(files)
    paths = [
        Path(os.path.commonpath(each)) if is_dicom(each[0]) else each[0].with_name(stem(each[0]))
        for each in files
    ]
    words = [[word for part in path.parts for word in re.split(r"[_ ]", part)] for path in paths]
    shared = {word for word in set(words[0]).intersection(*words) if not BACKWARDS.fullmatch(word)}
    kept = ([word for word in each if word not in shared] for each in words)
    return ["_".join(dict.fromkeys(each)) or "?" for each in kept]
