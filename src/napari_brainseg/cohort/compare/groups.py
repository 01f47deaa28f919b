"""Splitting a comparison by a column of its sheet, such as the site."""

import re
from collections.abc import Sequence

import pandas as pd

from napari_brainseg.cohort.cases import Case
from napari_brainseg.cohort.compare import statistics
from napari_brainseg.core.errors import InputError

NOT_STATED = "not stated"
_NO_VALUE = ("", "n/a", "na", "nan")  # BIDS writes the second
_MOST_CODES = 10  # More distinct numbers than this are a quantity. Not tuned.
_ALWAYS_CODES = re.compile(r"site|cent(re|er)|hospital|instit|scanner|subject|visit", re.I)


def groups_of(cases: Sequence[Case], by: str) -> pd.Series:
    """Each case's group, by the case's name. The categories are in the order to show them."""
    columns = pd.DataFrame(
        [{"subject": case.patient, "visit": case.visit, **case.columns} for case in cases],
        index=[case.name for case in cases],
    )
    columns = columns.mask(columns.map(lambda cell: str(cell).lower() in _NO_VALUE))
    columns = columns.dropna(axis=1, how="all")
    titles = [by] if by in columns else [x for x in columns if x.lower() == str(by).lower()]
    if not titles:
        raise InputError(
            f"No case has a value under {by!r} to split by. Choose from {', '.join(columns)}, "
            "or list the cases in a sheet with that column."
        )
    cells = columns[titles[0]]
    numbers = pd.to_numeric(cells, errors="coerce")
    order = sorted(cells.dropna().unique())
    if numbers.count() == cells.count():
        order.sort(key=float)
        if len(order) > _MOST_CODES and not _ALWAYS_CODES.search(titles[0]):
            median = numbers.median()
            order = [f"up to {median:g}", f"over {median:g}"]
            cells = (numbers > median).map({False: order[0], True: order[1]}).where(cells.notna())
    kinds = pd.CategoricalDtype(list(dict.fromkeys([*order, NOT_STATED])))
    return cells.fillna(NOT_STATED).astype(kinds).rename(titles[0])


def by_group(
    runs: pd.DataFrame, metric: str, reference: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The summary and the tests within each `group` of the runs. All the tests are one family."""
    parts = {
        group: own
        for group, own in runs.groupby("group", observed=True)
        if own[metric].notna().any()
    }
    tests = _stacked({x: statistics.pairwise_tests(parts[x], metric, reference) for x in parts})
    tests["p_holm"] = statistics.holm(tests["p"].to_numpy(float))
    summaries = {
        group: statistics.summary_of(own, tests[tests["group"] == group], metric, reference)
        for group, own in parts.items()
    }
    return _stacked(summaries), tests


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["group"]).reset_index("group").reset_index(drop=True)
