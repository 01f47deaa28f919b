"""The tables on a change's page, as text."""

from collections.abc import Mapping, Sequence
from math import nan

import pandas as pd

from napari_brainseg.api.change import Change
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.measures.change_table import ALL
from napari_brainseg.measures.change_words import REGION_NAMES, main_region, percent_in_words
from napari_brainseg.measures.lesion_words import diameters_in_words
from napari_brainseg.measures.visit_labels import FollowedVisit
from napari_brainseg.render.patient import (
    PART_NAMES,
    Table,
    cell,
    date_in_words,
    part_sizes,
    volume_table,
)

# With no more than these, the page prints on two sheets.
_MOST_VISITS, _MOST_NODULES, _MOST_LESIONS = 8, 6, 5
# The region of the change's table that is the same as each part.
_REGION_OF = {"enhancing": "enhancing", "whole": "whole", "tumour": "whole", "lesions": "lesions"}


def when(visit: FollowedVisit) -> str:
    """Its date, or else its day from the first visit. Empty if it has neither."""
    if visit.day:
        return date_in_words(visit.day)
    return "" if visit.days is None else f"day {visit.days}"


def visit_volumes(change: Change, shown: Sequence[int]) -> Table:
    """Each part's volume at the visits that are `shown`, and its change from the first."""
    sizes = {}
    for at in shown:
        visit = change.followed[at]
        own, result = visit.labels, visit.labels.result
        cavity = select(result.labels, own.cavity) if own.cavity else None
        agent = "t1ce" in visit.scan.images
        title = f"Visit {at + 1}\n{when(visit)}".strip()
        sizes[title] = part_sizes(result.labels, own.meanings, cavity, result.grid, agent=agent)
    if not (table := volume_table(sizes, "volume_ml" if change.grid.sized else "volume_px")):
        return table
    rows = change.table
    last = rows[(rows["lesion"] == ALL) & (rows["visit"] == len(change.followed))]
    percents = dict(zip(last["region"], _percents(last, "change", "error"), strict=True))
    names, *_ = table.values()
    changes = {PART_NAMES[part]: percents.get(region, "") for part, region in _REGION_OF.items()}
    if PART_NAMES["whole"] in names:  # What is only called tumour is then not all of it.
        changes[PART_NAMES["tumour"]] = ""
    return table | {"Since\nvisit 1": [changes.get(name, "") for name in names]}


def _percents(rows: pd.DataFrame, change: str, error: str | None = None) -> list[str]:
    errors = rows[f"{error}_percent"] if error else [nan] * len(rows)
    pairs = zip(rows[f"{change}_percent"], errors, strict=True)
    return [percent_in_words(*both) or "–" for both in pairs]


def _cells(rows: pd.DataFrame, column: str, like: str = "") -> list[str]:
    values = rows[column].astype(object).where(rows[column].notna(), None)
    return [cell(like or column, value) for value in values.tolist()]


def _without_empty(columns: Mapping[str, list[str]]) -> Table:
    """The columns that have a value in some row."""
    return {title: cells for title, cells in columns.items() if set(cells) - {"–"}}


def _visits(change: Change) -> Table:
    """The main region's volume and any response, at the first visit and the latest."""
    table, main = change.table, main_region(change.table)
    listed = [0, *range(1, len(change.followed))[1 - _MOST_VISITS :]]
    rows = table[(table["lesion"] == ALL) & (table["region"] == main)].iloc[listed]
    unit = "ml" if change.grid.sized else "px"
    columns = {
        "Visit": _cells(rows, "visit"),
        "Date": [when(change.followed[at]) or "–" for at in listed],
        f"{REGION_NAMES[main]} ({unit.replace('ml', 'mL')})": _cells(rows, f"volume_{unit}"),
        "From visit 1": _percents(rows, "change", "error"),
    }
    if not change.assessed:
        return _without_empty(columns | {"From smallest": _percents(rows, "nadir", "nadir_error")})
    rows, rules = change.response.iloc[listed], change.assessment.rules
    said = zip(listed, _cells(rows, "imaging_response"), strict=True)
    columns |= {
        f"Targets ({rules.unit})": _cells(rows, "target_sum", f"sum_{rules.unit.lower()}"),
        "From baseline": _percents(rows, "baseline", "error"),
        "From nadir": _percents(rows, "nadir"),
        "Response": ["baseline" if at == change.response_tables.baseline else x for at, x in said],
    }
    return _without_empty(columns)


def _nodules(change: Change) -> Table:
    """The last visit's targets, and its other nodules that are new or measurable."""
    nodules, baseline = change.nodules, change.response_tables.baseline + 1
    last = len(change.followed)
    targets = nodules[(nodules["visit"] == baseline) & (nodules["status"] == "target")]
    now = nodules[nodules["visit"] == last].to_dict("records")
    if not now and not change.response["imaging_response"].iloc[-1]:
        return {}  # The last visit was not assessed.
    rows = []
    for target in targets.to_dict("records"):
        pieces = [each for each in now if target["target"] in each["target"].split("+")]
        sizes = " and ".join(map(diameters_in_words, pieces)) or "no nodule"
        merged = ", merged" * any("+" in each["target"] for each in pieces)
        rows.append((f"Target {target['target']}", diameters_in_words(target), sizes + merged))
    others = [x for x in now if x["status"] == "new" or (x["measurable"] and not x["target"])]
    for each in sorted(others, key=lambda each: not each["measurable"]):
        size = "a rim" if each["rim"] else diameters_in_words(each)
        size += ", not measurable" * (not each["measurable"])
        rows.append((each["status"].capitalize(), "–", size))
    titles = "Nodule", f"Baseline (visit {baseline})", f"Visit {last}"
    columns = zip(titles, map(list, zip(*rows[:_MOST_NODULES], strict=True)), strict=False)
    return dict(list(columns)[: 2 if baseline == last else 3])


def _lesions(table: pd.DataFrame) -> tuple[Table, int]:
    """Any new or enlarging lesions, and then those that changed most, and how many are left out."""
    volume, unit = ("volume_ml", "mL") if "volume_ml" in table else ("volume_px", "px")
    count = table["visit"].max()
    own = table[(table["lesion"] != ALL) & (table["region"] == main_region(table))]
    first, last = (own[own["visit"] == at].set_index("lesion") for at in (1, count))
    ranks = pd.DataFrame(
        {
            "active": last["status"].str.contains("new|enlarging"),
            "size": (last[volume] - first[volume]).abs(),
        }
    )[(last[volume] > 0) | (first[volume] > 0)]
    chosen = ranks.sort_values(["active", "size"], ascending=False).index[:_MOST_LESIONS]
    first, last = first.loc[chosen], last.loc[chosen]
    columns = {
        "Lesion at visit 1": _cells(first, "ids"),
        f"At visit {count}": _cells(last, "ids"),
        f"Since visit {count - 1}": _cells(last, "status"),
        f"Visit 1 ({unit})": _cells(first, volume),
        f"Visit {count} ({unit})": _cells(last, volume),
        "From visit 1": _percents(last, "change", "error"),
    }
    return (_without_empty(columns), len(ranks) - len(chosen)) if len(ranks) > 1 else ({}, 0)


def change_tables(change: Change) -> tuple[dict[str, Table], int]:
    """The tables by their titles, and how many lesions they leave out."""
    lesions, unlisted = _lesions(change.table)
    region = main_region(change.table)
    of = f": {REGION_NAMES[region].lower()}" * (change.table["region"].nunique() > 1)
    tables = {"Visits": _visits(change), "Nodules": _nodules(change), f"Lesions{of}": lesions}
    return tables, unlisted
