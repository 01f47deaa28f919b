"""What a resection removed and what it left."""

from collections.abc import Sequence

import pandas as pd

from napari_brainseg.measures.change_table import ALL, OUT_OF_VIEW
from napari_brainseg.measures.visit_labels import FollowedVisit

NON_ENHANCING = "non-enhancing"
_REGIONS = ("enhancing", NON_ENHANCING, "core", "whole")


def resection_table(visits: Sequence[FollowedVisit], table: pd.DataFrame) -> pd.DataFrame:
    """One row per region that the visits before and after a resection both show.

    `table` is the visits' `change_table`. Without a resection there are no rows.
    """
    unit = "ml" if "volume_ml" in table else "px"
    totals, rows = table[table["lesion"] == ALL], []
    volumes = totals.pivot_table(f"volume_{unit}", "visit", "region").reindex(columns=_REGIONS)
    volumes[NON_ENHANCING] = volumes["whole"] - volumes["enhancing"]
    for number in (number for number, visit in enumerate(visits, 1) if visit.resected):
        later = totals[totals["visit"] == number].iloc[0]
        for region, (before, left) in volumes.loc[[number - 1, number]].dropna(axis=1).items():
            # Swelling after surgery can outweigh what was removed.
            known = before > 0 and left <= before and later["status"] != OUT_OF_VIEW
            percent = 100 * (1 - left / before) if known else float("nan")
            rows.append((number, region, before, left, percent, later[f"cavity_{unit}"]))
    sizes = [f"before_{unit}", f"residual_{unit}", "resected_percent", f"cavity_{unit}"]
    return pd.DataFrame(rows, columns=["visit", "region", *sizes])
