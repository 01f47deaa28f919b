"""A paper's claims, and the verdict that a comparison's runs give on each."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from napari_brainseg.cohort.compare import statistics
from napari_brainseg.cohort.compare.statistics import LEVEL, Metric

HOLDS, CONTRADICTED, NOT_SHOWN = "holds", "contradicted", "not shown"
TOO_FEW, NOT_TESTED = "too few cases", "not tested"
RULES = (
    "A claim between two entries holds or is contradicted if its paired Wilcoxon test gives "
    f"p < {LEVEL}, after Holm's correction for the tests of its family. A figure holds if the mean "
    "reaches it, and is contradicted if the whole 95% interval falls short. There are too few "
    "cases if even a perfect result could not pass. Anything else is not shown."
)
# A column of the runs: whether a clustering has as many clusters as the truth has classes.
TRUE_K = "true_k"
_TRUE_K = Metric("Share with the true number of clusters", True, 0)
_COLUMNS = ["claim", "measure", "family", "verdict", "subjects", "value", "low", "high", "p_holm"]


@dataclass(frozen=True)
class Claim:
    """That an `entry` beats a `rival`, which is another entry's title or a figure.

    With no `metric`, it goes by the comparison's own. The tests of one `family` answer one
    question, and are corrected for their number.
    """

    entry: str
    rival: str | float
    metric: str | None = None
    family: str = ""


def verdicts_on(claims: Sequence[Claim], runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One row per claim. Its `value` is the mean difference from a rival entry, or the mean."""
    table = pd.DataFrame([_row(claim, runs, claim.metric or metric) for claim in claims])
    table = table.reindex(columns=_COLUMNS).astype({"subjects": "Int64"})
    for family, tests in table.dropna(subset="p_holm").groupby("family"):
        p = statistics.holm(tests["p_holm"].to_numpy())
        hopeless = np.array([statistics.too_few(count, len(tests)) for count in tests["subjects"]])
        table.loc[tests.index, "p_holm"] = p
        table.loc[tests.index, "verdict"] = np.select(
            [p < LEVEL, hopeless], [tests["verdict"], TOO_FEW], NOT_SHOWN
        )
        table.loc[tests.index, "family"] = f"{family} ({len(tests)} test{'s' * (len(tests) > 1)})"
    return table


def _row(claim: Claim, runs: pd.DataFrame, metric: str) -> dict[str, Any]:
    """A claim's row. A test's has the uncorrected p, and the verdict if that is significant."""
    measure, rival = _TRUE_K if metric == TRUE_K else statistics.metric_named(metric), claim.rival
    said = f"beats {rival}" if isinstance(rival, str) else f"reaches {rival:.4g}"
    row = {"claim": f"{claim.entry} {said}", "measure": measure.title, "family": claim.family}
    found = None
    if metric in runs:
        scores = statistics.subject_scores(runs, metric)
        if isinstance(rival, str):
            found = _against_entry(scores, claim.entry, rival, measure)
        else:
            found = _against_figure(scores[claim.entry].dropna(), rival, measure)
    return row | (found if found and not isnan(found["value"]) else {"verdict": NOT_TESTED})


def _against_entry(scores: pd.DataFrame, entry: str, rival: str, measure: Metric) -> dict[str, Any]:
    pair = statistics.paired(scores, entry, rival, measure)
    return {
        "verdict": HOLDS if pair["rank_biserial"] > 0 else CONTRADICTED,
        "subjects": pair["wins"] + pair["ties"] + pair["losses"],
        "value": pair["difference"],
        "low": pair["difference_low"],
        "high": pair["difference_high"],
        "p_holm": pair["p"],
    }


def _against_figure(scores: pd.Series, figure: float, measure: Metric) -> dict[str, Any]:
    sign, bounds = 1 if measure.higher_is_better else -1, measure.bounds
    ends = at_best = statistics.interval(scores.to_numpy(float), bounds)
    if bounds:
        at_best = statistics.interval(np.full(len(scores), float(bounds[sign > 0])), bounds)
    if (sign * np.subtract(ends, figure) < 0).all():
        verdict = CONTRADICTED
    elif np.isnan(at_best).any() or (bounds and (sign * np.subtract(at_best, figure) < 0).any()):
        verdict = TOO_FEW
    else:
        verdict = HOLDS if sign * (scores.mean() - figure) >= 0 else NOT_SHOWN
    low, high = ends
    return {
        "verdict": verdict,
        "subjects": len(scores),
        "value": scores.mean(),
        "low": low,
        "high": high,
    }
