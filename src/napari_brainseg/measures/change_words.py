"""A change in sentences, the same on the command line, in the widget and on the page."""

from collections.abc import Mapping
from math import isnan
from typing import TYPE_CHECKING, Any

import pandas as pd

from napari_brainseg.measures.change_table import ALL
from napari_brainseg.measures.findings import listed
from napari_brainseg.measures.resection import NON_ENHANCING
from napari_brainseg.measures.response import CAVEAT, RESPONSE_NAMES
from napari_brainseg.measures.sizes import size_in_words

if TYPE_CHECKING:
    from napari_brainseg.api.change import Change

REGION_NAMES = {
    "lesions": "Lesions",
    "whole": "Whole tumour",
    "core": "Core",
    "enhancing": "Enhancing",
}
_SUBJECTS = {
    "lesions": "lesion volume",
    "whole": "whole tumour",
    "core": "tumour core",
    "enhancing": "enhancing tumour",
}
# What is said of one lesion with each status, and of several.
_EVENTS = {
    "new": ("is new", "are new"),
    "enlarging": ("has enlarged", "have enlarged"),
    "gone": ("has resolved", "have resolved"),
    "merged": ("has merged with another", "have merged with others"),
    "split": ("has split", "have split"),
}
Course = list[dict[Any, Any]]  # One region's rows of the total, a row for each visit.


def percent_in_words(percent: float, error: float = float("nan")) -> str:
    """Such as "+12% ± 4". Empty if there is no value."""
    if isnan(percent):
        return ""
    said = f"{round(percent):+,}%".replace("-", "−").replace("+0%", "0%")
    return said if isnan(error) or percent == -100 else f"{said}\xa0±\xa0{max(round(error), 1):,}"


def main_region(table: pd.DataFrame) -> str:
    """The region that RANO goes by: the enhancing if there is enough, or else the outermost."""
    totals = table[table["lesion"] == ALL]
    last = totals[totals["visit"] == totals["visit"].max()].set_index("region")
    compared = last.index[last.filter(regex="^change_(ml|px)$").notna().any(axis=1)]
    enhances = (
        totals[totals["region"] == "enhancing"].filter(regex="^volume_(ml|px)$").any(axis=None)
    )
    if (
        "enhancing" in compared
        and enhances
        and last["volume_threshold"]["enhancing"] != "not measurable"
    ):
        return "enhancing"
    return str(compared[0] if len(compared) else last.index[0])


def _volume(row: Mapping[Any, Any]) -> str:
    column = "volume_ml" if "volume_ml" in row else "volume_px"
    return "not shown" if isnan(row[column]) else size_in_words({column: row[column]})


def days_in_words(count: float) -> str:
    return f"{count:,.0f} day{'s' * (round(count) != 1)}"


def _course_in_brief(rows: Course) -> str:
    """Such as "Enhancing: 12.0 mL to 16.0 mL, +33% ± 8"."""
    first, last = rows[0], rows[-1]
    said = f"{REGION_NAMES[last['region']]}: {_volume(first)} to {_volume(last)}"
    if change := percent_in_words(last["change_percent"], last["error_percent"]):
        said += f", {change}"
    nadir = percent_in_words(last["nadir_percent"], last["nadir_error_percent"])
    return said + (f" ({nadir} from its smallest volume)" if nadir not in ("", change) else "")


def _course_in_words(rows: Course) -> str:
    """A sentence, which calls no change within its error a rise or a fall."""
    first, last = rows[0], rows[-1]
    subject, then, now = f"The {last['subject']}", _volume(first), _volume(last)
    unit = "ml" if "volume_ml" in last else "px"
    if isnan(last[f"volume_{unit}"]):
        return f"{subject} is not shown at this visit."
    if isnan(first[f"volume_{unit}"]) or isnan(change := last[f"change_{unit}"]):
        return f"{subject} measures {now}, and cannot be compared with the first visit."
    if not first[f"volume_{unit}"] and not change:
        return f"No {last['subject']} is outlined at the first visit or at this one."
    if last["nadir_error_percent"] < last["nadir_percent"] != last["change_percent"]:
        least = min(rows[:-1], key=lambda x: (isnan(x[f"volume_{unit}"]), x[f"volume_{unit}"]))
        rise = percent_in_words(last["nadir_percent"], last["nadir_error_percent"])
        return (
            f"{subject} fell from {then} to {_volume(least)} at visit {least['visit']}, and has "
            f"since increased to {now} ({rise})."
        )
    percent = percent_in_words(last["change_percent"], last["error_percent"])
    if _within_error(last):
        return (
            f"{subject} measures {now}, against {then} at visit {first['visit']} ({percent}). "
            "The difference is within the error of measurement."
        )
    figures = f"from {then} to {now}" + f" ({percent})" * bool(percent)
    return f"{subject} has {'increased' if change > 0 else 'decreased'} {figures}."


def _within_error(row: Mapping[Any, Any]) -> bool:
    return bool(row["change_percent"] > -100 and abs(row["change_percent"]) <= row["error_percent"])


def _growth_in_words(rows: Course) -> str:
    """The rates between the last two visits. Empty without their dates, or without a change."""
    last, unit = rows[-1], "ml" if "volume_ml" in rows[-1] else "px"
    if isnan(rate := last[f"growth_{unit}_per_month"]) or not rate:
        return ""
    if len(rows) == 2 and _within_error(last):
        return ""
    size = "−" * (rate < 0) + "+" * (rate > 0) + size_in_words({f"volume_{unit}": abs(rate)})
    said = (
        f"Over the {days_in_words(last['days'] - rows[-2]['days'])} since the previous visit, the "
        f"{last['subject']} changed by {size} a month"
    )
    doubling = last["doubling_days"]
    return said + ("." if isnan(doubling) else f", a doubling time of {days_in_words(doubling)}.")


def resection_in_words(resection: pd.DataFrame) -> str:
    """The extent of resection, what is left and the cavity. Empty if there was no resection."""
    if resection.empty:
        return ""
    unit = "ml" if "cavity_ml" in resection else "px"
    rows = {row["region"]: row for row in resection.to_dict("records")}
    first, said = next(iter(rows.values())), []

    def size(row: Mapping[Any, Any], name: str) -> str:
        return size_in_words({f"volume_{unit}": row[f"{name}_{unit}"]})

    parts = [name for name in ("enhancing", NON_ENHANCING) if name in rows] or list(rows)
    for region in parts:
        row = rows[region]
        if row[f"before_{unit}"] or row[f"residual_{unit}"]:
            percent, most = row["resected_percent"], 99 if row[f"residual_{unit}"] else 100
            extent = "" if isnan(percent) else f", {min(percent, most):.0f}% resected"
            name = "tumour core" if region == "core" else f"{region} tumour"
            said.append(f"{size(row, 'residual')} of {name} (of {size(row, 'before')}{extent})")
    return (
        f"The resection before visit {first['visit']} left {' and '.join(said)}. "
        f"The cavity measures {size(first, 'cavity')}."
    )


def response_in_words(change: "Change") -> str:
    """The last visit's imaging response, its reason and its limits."""
    row = change.response.iloc[-1]
    if not (response := row["imaging_response"]):
        return f"Imaging response ({row['criteria']}): none. {row['reason']} {CAVEAT}"
    named = f"{RESPONSE_NAMES[response].lower()} ({response})"
    return f"Imaging response ({row['criteria']}): {named}. {row['reason']} {CAVEAT}"


def _courses(table: pd.DataFrame) -> list[Course]:
    """The main region's, and then those of the others that some visit shows."""
    main, courses = main_region(table), list[Course]()
    for region, rows in table[table["lesion"] == ALL].groupby("region", sort=False):
        sizes = rows.filter(regex="^volume_(ml|px)$").iloc[:, 0]
        # Empty labels have every region, though no contrast may show it.
        if region == main or sizes.any():
            course = rows.assign(subject=_SUBJECTS[str(region)]).to_dict("records")
            courses.insert(0 if region == main else len(courses), course)
    if len(courses) == 1 and main == "whole":
        return [[row | {"subject": "tumour"} for row in courses[0]]]
    return courses


def _statuses(table: pd.DataFrame) -> "pd.Series[str] | None":
    """Each lesion's at the last visit, unless the last two visits' lesions cannot be compared."""
    own = (table["lesion"] != ALL) & (table["region"] == main_region(table))
    statuses = table["status"][own & (table["visit"] == table["visit"].max())]
    return statuses if (statuses != "").all() else None


def _events_in_words(change: "Change") -> str:
    if (statuses := _statuses(change.table)) is None:
        return ""
    counts = {event: int(statuses.str.contains(event).sum()) for event in _EVENTS}
    events = [
        f"{count} lesion{'s' * (count > 1)} {_EVENTS[event][count > 1]}"
        for event, count in counts.items()
        if count
    ]
    if events:
        return f"Since the previous visit, {listed(events)}."
    # The response speaks of new nodules, which may lie within an old lesion.
    return "" if change.assessed else "No lesion is new or has resolved since the previous visit."


def change_headline(change: "Change") -> str:
    """The main region's change or, for white-matter lesions, how many are new or enlarging."""
    statuses = _statuses(change.table)
    count = 0 if statuses is None else int(statuses.str.contains("new|enlarging").sum())
    interval = f" in {days_in_words(change.days[-1])}" if change.days else ""
    if change.after.kind == "lesions" and statuses is not None:
        since = " since the previous visit" if len(change.followed) > 2 else interval
        return f"{count or 'No'} new or enlarging lesion{'s' * (count != 1)}{since}"
    brief = _course_in_brief(_courses(change.table)[0])
    return brief + interval + f"; {count} new or enlarging" * bool(count)


def change_findings(change: "Change") -> list[str]:
    """Full sentences, the main region's first. Of two visits across a resection, only its own."""
    courses = _courses(change.table)
    resection = resection_in_words(change.resection)
    if resection and len(change.followed) == 2:
        return [resection]
    said = [*map(_course_in_words, courses), resection]
    if not change.followed[-1].resected:
        said += [_growth_in_words(courses[0]), _events_in_words(change)]
    return [*filter(None, said)]


def change_in_words(change: "Change") -> list[str]:
    """The headline, the findings that it leaves unsaid, and any response."""
    headline, findings = change_headline(change), change_findings(change)
    repeated = headline.startswith(tuple(REGION_NAMES.values())) and "resection" not in findings[0]
    return [
        headline,
        *findings[repeated:],
        *([response_in_words(change)] if change.assessed else []),
    ]
