"""A change in sentences, the same on the command line, in the widget and on the page."""

from collections.abc import Mapping
from math import isnan
from typing import Any

import pandas as pd

from napari_brainseg.api.change import Change
from napari_brainseg.measures.change_table import ALL
from napari_brainseg.measures.resection import NON_ENHANCING
from napari_brainseg.measures.response import CAVEAT, RESPONSE_NAMES
from napari_brainseg.measures.sizes import describe

REGION_NAMES = {
    "lesions": "Lesions",
    "whole": "Whole tumour",
    "core": "Core",
    "enhancing": "Enhancing",
}
_EVENTS = ("new", "enlarging", "gone", "merged", "split")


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
    return "not shown" if isnan(row[column]) else describe({column: row[column]})


def _region_in_words(rows: list[dict[Any, Any]], *, main: bool = False) -> str:
    first, last = rows[0], rows[-1]
    said = f"{REGION_NAMES[last['region']]}: {_volume(first)} to {_volume(last)}"
    if change := percent_in_words(last["change_percent"], last["error_percent"]):
        said += f", {change}"
    nadir = percent_in_words(last["nadir_percent"], last["nadir_error_percent"])
    return said + (f" ({nadir} from the smallest)" if main and nadir not in ("", change) else "")


def _days(count: float) -> str:
    return f"{count:,.0f} day{'s' * (round(count) != 1)}"


def _growth_in_words(rows: list[dict[Any, Any]]) -> str:
    """The rates between the last two visits, such as "+1.2 mL a month over 90 days"."""
    last, unit = rows[-1], "ml" if "volume_ml" in rows[-1] else "px"
    if isnan(rate := last[f"growth_{unit}_per_month"]):
        return ""
    size = "−" * (rate < 0) + "+" * (rate > 0) + describe({f"volume_{unit}": abs(rate)})
    said = (
        f"{size} a month over the {_days(last['days'] - rows[-2]['days'])} since the visit before"
    )
    doubling = last["doubling_days"]
    return said if isnan(doubling) else f"{said}; doubling time {_days(doubling)}"


def resection_in_words(resection: pd.DataFrame) -> str:
    """The extent of resection, what is left and the cavity. Empty if there was no resection."""
    if resection.empty:
        return ""
    unit = "ml" if "cavity_ml" in resection else "px"
    rows = {row["region"]: row for row in resection.to_dict("records")}
    first, said = next(iter(rows.values())), []

    def size(row: Mapping[Any, Any], name: str) -> str:
        return describe({f"volume_{unit}": row[f"{name}_{unit}"]})

    parts = [name for name in ("enhancing", NON_ENHANCING) if name in rows] or list(rows)
    for region in parts:
        row = rows[region]
        if row[f"before_{unit}"] or row[f"residual_{unit}"]:
            percent, most = row["resected_percent"], 99 if row[f"residual_{unit}"] else 100
            extent = "" if isnan(percent) else f", {min(percent, most):.0f}% resected"
            name = "tumour core" if region == "core" else f"{region} tumour"
            said.append(f"{name} {size(row, 'residual')} (of {size(row, 'before')}{extent})")
    return (
        f"After the resection, at visit {first['visit']}: residual {' and '.join(said)}. "
        f"The cavity measures {size(first, 'cavity')}."
    )


def _count_in_words(statuses: "pd.Series[str]") -> str:
    """The headline for white-matter lesions."""
    count = int(statuses.str.contains("new|enlarging").sum())
    return f"{count or 'No'} new or enlarging lesion{'s' * (count != 1)}"


def response_in_words(change: Change) -> str:
    """The last visit's imaging response, its reason and its limits."""
    row = change.response.iloc[-1]
    if not (response := row["imaging_response"]):
        return f"Imaging response ({row['criteria']}): none. {row['reason']} {CAVEAT}"
    named = f"{RESPONSE_NAMES[response].lower()} ({response})"
    return f"Imaging response ({row['criteria']}): {named}. {row['reason']} {CAVEAT}"


def change_in_words(change: Change) -> list[str]:
    """A headline about the main region, and then whatever else there is to say."""
    table = change.table
    main, totals = main_region(table), table[table["lesion"] == ALL]
    courses = {
        region: rows.to_dict("records") for region, rows in totals.groupby("region", sort=False)
    }
    last = courses[main][-1]
    growth = _growth_in_words(courses[main])
    said = [_region_in_words(courses.pop(main), main=True)]
    if change.days:
        said[0] += f" in {_days(change.days[-1])}"
    # Empty labels have every region, though no contrast may show it.
    sizes = totals.filter(regex="^volume_(ml|px)$").iloc[:, 0].groupby(totals["region"])
    unseen = sizes.apply(lambda each: each.isna().any() and not each.any())
    said += [f"{_region_in_words(rows)}." for name, rows in courses.items() if not unseen[name]]
    if resection := resection_in_words(change.resection):
        said.append(resection)
    if growth:
        said.append(f"Growth ({REGION_NAMES[main].lower()}): {growth}.")

    lesions = table[(table["lesion"] != ALL) & (table["region"] == main)]
    latest = lesions[lesions["visit"] == last["visit"]]
    counts = {event: int(latest["status"].str.contains(event).sum()) for event in _EVENTS}
    if (latest["status"] != "").all():
        events = ", ".join(f"{count} {event}" for event, count in counts.items() if count)
        # A new nodule may lie within an old lesion, and the response then names it.
        if events or not change.response["new_measurable"].fillna(0).iloc[-1]:
            said.append(f"Lesions since the visit before: {events or 'none new or gone'}.")
        if change.after.kind == "lesions":
            since = " since the visit before" * (len(change.followed) > 2)
            said[:1] = _count_in_words(latest["status"]) + since, f"{said[0]}."
        elif active := latest["status"].str.contains("new|enlarging").sum():
            said[0] += f"; {active} new or enlarging"
    if change.assessed:
        said.append(response_in_words(change))
    return said
