"""How well each entry's volumes agree with the truths': the ICC, and Bland and Altman's limits.

Averaging over seeds or visits would hide the error of a single measurement. So each run stays a
measurement of its own, weighted so that each subject counts once.
"""

from collections.abc import Iterable, Iterator
from math import nan
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from napari_brainseg.cohort.compare.statistics import LEVEL, applies_to, scored_regions
from napari_brainseg.measures.sizes import UNITS

_FEWEST_SUBJECTS = 3  # With two, the F distribution of the ICC's interval degenerates.
_COLUMNS = ["method", "region", "unit", "subjects", "cases", "failed", "icc", "icc_low", "icc_high"]
_COLUMNS += ["bias", "bias_low", "bias_high", "lower_limit", "upper_limit"]


def paired_sizes(runs: pd.DataFrame) -> Iterator[tuple[tuple[str, str, str], pd.DataFrame]]:
    """For each (method, region, unit), its runs with the sizes `found` and `true`.

    A failed run found nothing, as its Dice of 0 also says.
    """
    failed = runs["status"] != "ok"
    for region in scored_regions(runs):
        for size, unit in UNITS.items():
            if (column := f"{size}_{region}") not in runs:
                continue
            pairs = runs[["method", "subject", "case"]].assign(
                failed=failed,
                found=runs[column].mask(failed & applies_to(runs, column), 0),
                true=runs.groupby("case")[f"truth_{column}"].transform("first"),
            )
            for method, own in pairs.dropna().groupby("method", sort=False):
                yield (method, region, unit), own


def volume_agreement(runs: pd.DataFrame, order: Iterable[str] = ()) -> pd.DataFrame:
    """One row for each region and entry, with the entries in this `order`.

    Single slices have areas in place of volumes.
    """
    rows, place = [], {method: at for at, method in enumerate(order)}
    runs = runs.sort_values("method", key=lambda methods: methods.map(place), kind="stable")
    for names, pairs in paired_sizes(runs):
        seeds = pairs.groupby("case")["case"].transform("size")
        visits = pairs.groupby("subject")["case"].transform("nunique")
        subjects = pairs["subject"].nunique()
        counts = subjects, pairs["case"].nunique(), pairs["case"][pairs["failed"]].nunique()
        found, true = pairs[["found", "true"]].to_numpy(float).T
        figures = icc_and_bias(found, true, 1 / (seeds * visits).to_numpy(float))
        rows.append(dict(zip(_COLUMNS, (*names, *counts), strict=False)) | figures)
    return pd.DataFrame(rows, columns=_COLUMNS)


def icc_and_bias(
    found: NDArray[Any], true: NDArray[Any], weights: NDArray[Any]
) -> dict[str, float]:
    """The ICC and the bias, each with its 95% interval, and the 95% limits of agreement.

    Parameters
    ----------
    found, true : (N,) ndarray of float
        The two measurements of each size.
    weights : (N,) ndarray of float
        Each subject's add up to 1.
    """
    n, bias = round(weights.sum()), np.average(found - true, weights=weights)
    if n < _FEWEST_SUBJECTS:
        return {"bias": bias}

    def variance(values: NDArray[Any]) -> float:
        return float(weights @ (values - np.average(values, weights=weights)) ** 2) / (n - 1)

    sd = np.sqrt(variance(found - true))
    margin = stats.t.isf(LEVEL / 2, n - 1) * sd / np.sqrt(n)
    reach = stats.norm.isf(LEVEL / 2) * sd
    icc = _icc(variance(found + true) / 2, n * bias**2 / 2, sd**2 / 2, n)
    return dict(zip(("icc", "icc_low", "icc_high"), icc, strict=True)) | {
        "bias": bias,
        "bias_low": bias - margin,
        "bias_high": bias + margin,
        "lower_limit": bias - reach,
        "upper_limit": bias + reach,
    }


def _icc(subjects: float, raters: float, error: float, n: int) -> tuple[float, float, float]:
    """ICC(A,1) of two raters with its interval, from a two-way ANOVA's three mean squares.

    It asks for absolute agreement, so a bias lowers it (McGraw and Wong 1996).
    """
    if subjects == 0:
        return nan, nan, nan
    disagreement = error + 2 * (raters - error) / n
    icc = (subjects - error) / (subjects + disagreement)
    if np.isclose(icc, 1, rtol=0, atol=1e-12):
        return 1.0, nan, nan
    # Satterthwaite's degrees of freedom
    a = 2 * icc / (n * (1 - icc))
    of_raters, of_error = a * raters, (1 + a * (n - 1)) * error
    freedom = (of_raters + of_error) ** 2 / (of_raters**2 + of_error**2 / (n - 1))
    scaled = subjects / stats.f.ppf([1 - LEVEL / 2, LEVEL / 2], n - 1, freedom)
    low, high = (scaled - error) / (scaled + disagreement)
    return icc, low, high
