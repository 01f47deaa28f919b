"""From a table of runs to means, intervals, ranks and paired tests.

A case is averaged over its seeds, and a subject over its visits. Subjects are the units of every
interval and test, since neither seeds nor visits are independent evidence.
"""

from itertools import combinations
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.lesionwise import PENALTY_MM
from napari_brainseg.measures.sizes import UNITS
from napari_brainseg.render.origin import CAUTIONS

LEVEL = 0.05
RESAMPLES = 9999  # as in scipy.stats.bootstrap
DETECTION = "detection_accuracy"
BY_REGION = ("dice", "hd95_mm", "hd95_px")  # each also has a column such as dice_core
_MOST_FOR_EXACT_TEST = 13  # as in SciPy, where ranks tie
_DIGITS = 9  # beyond these, a difference is rounding
# For a score without bounds, they are put this many ranges beyond its values. In simulation, the
# interval then covered the mean of log-normal values, from this many subjects upwards.
_UNBOUNDED_REACH, _FEWEST_UNBOUNDED = 2, 10

Bounds = tuple[float, float]


class Metric(NamedTuple):
    """A score's title and direction, and the value that a failed run gets, if that is fixed."""

    title: str
    higher_is_better: bool
    failed: float | None = None

    @property
    def bounds(self) -> Bounds | None:
        """The least and the most that it can be, if that is fixed."""
        return None if self.failed is None else (0, 1 if self.higher_is_better else self.failed)


# The first that a table has is its default metric.
_METRICS = {
    "dice": Metric("Dice", True, 0),
    DETECTION: Metric("Detection accuracy", True, 0),
    "hd95_mm": Metric("HD95 (mm)", False, PENALTY_MM),
    "hd95_px": Metric("HD95 (px)", False, PENALTY_MM),
    "lesionwise_dice": Metric("Lesion-wise Dice", True, 0),
    "lesionwise_hd95_mm": Metric("Lesion-wise HD95 (mm)", False, PENALTY_MM),
    "lesionwise_hd95_px": Metric("Lesion-wise HD95 (px)", False, PENALTY_MM),
    "surface_dice": Metric("Surface Dice", True, 0),
    "jaccard": Metric("Jaccard", True, 0),
    "sensitivity": Metric("Sensitivity", True, 0),
    "precision": Metric("Precision", True, 0),
    "overall_accuracy": Metric("Voxel accuracy", True, 0),
    "minkowski": Metric("Minkowski score", False),
    "psnr_db": Metric("PSNR (dB)", True),
    "mse": Metric("MSE", False),
    "xie_beni": Metric("Xie-Beni", False),
    "seconds": Metric("Seconds", False),
}
_WITHOUT_TRUTH = (DETECTION, "psnr_db", "mse", "xie_beni", "seconds")


def metric_named(column: str) -> Metric:
    """What one of the `scores_in` the runs measures."""
    if column in _METRICS:
        return _METRICS[column]
    score = next(score for score in BY_REGION if column.startswith(f"{score}_"))
    region = column.removeprefix(f"{score}_")
    return _METRICS[score]._replace(title=f"{_METRICS[score].title}, {region}")


def scored_regions(runs: pd.DataFrame) -> list[str]:
    """The regions that any run was scored on."""
    return [column.removeprefix("dice_") for column in runs if column.startswith("dice_")]


def _is_by_region(column: str) -> bool:
    return column.startswith(tuple(f"{score}_" for score in BY_REGION))


def check_metric(metric: str | None, *, scored: bool) -> None:
    """Refuse a `metric` that no run could have."""
    known = [*_METRICS, *(f"{score}_<region>" for score in BY_REGION)] if scored else _WITHOUT_TRUTH
    if metric is None or metric in known or (scored and _is_by_region(str(metric))):
        return
    why = "" if scored else " without truths"
    raise InputError(f"There is no metric {metric!r}{why}. Choose from {', '.join(known)}.")


def scores_in(runs: pd.DataFrame) -> list[str]:
    """The columns of the runs that are scores, in the order of preference."""
    columns = [*_METRICS, *filter(_is_by_region, runs)]
    return [column for column in columns if column in runs and runs[column].notna().any()]


def default_metric(runs: pd.DataFrame) -> str:
    """The first score that every entry has, or else the first."""
    scores = scores_in(runs)
    if not scores:
        raise InputError("There is nothing to compare these labels by. Give the cases truths.")
    shared = (name for name in scores if runs.groupby("method")[name].count().all())
    return scores[0] if scores[0] in ("dice", DETECTION) else next(shared, scores[0])


def with_failures_counted(runs: pd.DataFrame) -> pd.DataFrame:
    """Give each failed run the worst possible score, or where there is none the worst seen."""
    runs, failed = runs.copy(), runs["status"] != "ok"
    for column in scores_in(runs):
        if column == "seconds":
            continue
        measure, values = metric_named(column), runs[column].astype(float)
        worst = values.min() if measure.higher_is_better else values.max()
        worst = worst if measure.failed is None else measure.failed
        runs[column] = values.mask(failed & applies_to(runs, column), worst)
    return runs


def applies_to(runs: pd.DataFrame, column: str) -> pd.Series:
    """Which runs would have a value in this column, had none of them failed.

    A method that never gives a tumour's core, say, has no score there to lose.
    """
    given, failed = runs[column].notna(), runs["status"] != "ok"
    of_method, of_case = (
        given.groupby(runs[key]).transform("any") | failed.groupby(runs[key]).transform("all")
        for key in ("method", "case")
    )
    return of_method & of_case


def subject_scores(runs: pd.DataFrame, column: str) -> pd.DataFrame:
    """A score with one row per subject and one column per entry."""
    cases = runs.groupby(["subject", "case", "method"], sort=False)[column].mean()
    table = cases.groupby(["subject", "method"]).mean().unstack()
    return table.reindex(columns=runs["method"].unique())


def interval(values: NDArray[Any], bounds: Bounds | None = None) -> tuple[float, float]:
    """A 95% confidence interval of the mean, or NaN where there are too few values.

    A plain bootstrap assumes that nothing worse than the sample can happen, and so misses the rare
    failures that skew a score. Here each end is a quantile of the Bayesian bootstrap with one more
    value, at that end of the score's `bounds` (Gaffke 2005; Learned-Miller and Thomas 2019). For
    values of 0 and 1 this is the Clopper-Pearson interval.
    """
    values = np.sort(values[~np.isnan(values)])
    if len(values) < (2 if bounds else _FEWEST_UNBOUNDED) or not np.isfinite(values).all():
        return nan, nan
    least, most = values[0], values[-1]
    reach = _UNBOUNDED_REACH * (most - least)
    lowest, highest = bounds or (least - reach, most + reach)
    rng, means = np.random.default_rng(0), []
    for batch in np.array_split(range(RESAMPLES), len(values) // 100 + 1):
        weights = rng.dirichlet(np.ones(len(values) + 1), len(batch))
        ends = min(lowest, least), max(highest, most)
        means.append((weights[:, 1:] @ values)[:, None] + weights[:, :1] * ends)
    lower, upper = np.vstack(means).T
    return float(np.quantile(lower, LEVEL / 2)), float(np.quantile(upper, 1 - LEVEL / 2))


def wilcoxon(differences: NDArray[Any]) -> float:
    """The two-sided p of the signed-rank test. Zeros are dropped, and with nothing else it is 1."""
    differences = differences[~np.isnan(differences)].round(_DIGITS)
    differences = differences[differences != 0]
    if len(differences) > _MOST_FOR_EXACT_TEST:
        return float(stats.wilcoxon(differences).pvalue)
    # SciPy also counts every choice of signs for so few, but takes over a second if ranks tie.
    ranks, sums = stats.rankdata(abs(differences)), np.zeros(1)
    for rank in ranks:
        sums = np.concatenate([sums - rank, sums + rank])
    return float(np.mean(abs(sums) >= abs(np.sign(differences) @ ranks)))


def holm(p: NDArray[Any]) -> NDArray[Any]:
    """P-values corrected for their number by Holm's step-down method."""
    order, corrected = np.argsort(p), np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return corrected


def too_few(subjects: int, tests: int) -> bool:
    """Whether even a win on every subject would not survive the correction."""
    return tests * 2.0 ** (1 - subjects) >= LEVEL


def paired(table: pd.DataFrame, first: str, second: str, measure: Metric) -> dict[str, Any]:
    """The paired comparison of `first` with `second` in a table from `subject_scores`."""
    differences = (table[first] - table[second]).dropna().to_numpy(float)
    gains = differences.round(_DIGITS) * (1 if measure.higher_is_better else -1)
    bounds = measure.bounds
    low, top = interval(differences, bounds and (-bounds[1], bounds[1]))
    ranks = stats.rankdata(abs(gains[gains != 0]))
    return {
        "difference": differences.mean() if len(differences) else nan,
        "difference_low": low,
        "difference_high": top,
        "wins": int((gains > 0).sum()),
        "ties": int((gains == 0).sum()),
        "losses": int((gains < 0).sum()),
        # The test goes by ranks, which can favour the entry with the worse mean.
        "rank_biserial": np.sign(gains[gains != 0]) @ ranks / max(ranks.sum(), 1),
        "p": wilcoxon(differences),
    }


def best_first(runs: pd.DataFrame, metric: str) -> list[str]:
    """The entries that have this score, in order of its mean."""
    means = subject_scores(runs, metric).mean().dropna()
    return means.sort_values(
        ascending=not metric_named(metric).higher_is_better, kind="stable"
    ).index.tolist()


def pairwise_tests(runs: pd.DataFrame, metric: str, reference: str | None = None) -> pd.DataFrame:
    """One row for each pair of entries, with the one of the better mean first.

    With a `reference`, only its own pairs are tested and corrected for, and it comes first.
    """
    table, measure = subject_scores(runs, metric), metric_named(metric)
    pairs = list(combinations(order := best_first(runs, metric), 2))
    if reference is not None:
        pairs = [(reference, other) for other in order if other != reference and reference in order]
    rows = [
        {"method": first, "against": second, **paired(table, first, second, measure)}
        for first, second in pairs
    ]
    tests = pd.DataFrame(rows or None, columns=None if rows else ["method", "against", "p"])
    return tests.assign(p_holm=holm(tests["p"].to_numpy(float)))


def summary_of(
    runs: pd.DataFrame, tests: pd.DataFrame, metric: str, reference: str | None = None
) -> pd.DataFrame:
    """One row for each entry, in the order given. Its p is against `reference`, or the best."""
    high, rival = metric_named(metric).higher_is_better, reference or best_first(runs, metric)[0]
    methods, scores = runs.groupby("method", sort=False), subject_scores(runs, metric)
    seeds = runs.groupby(["method", "case"], sort=False)[metric]

    def mean_with_interval(column: str) -> dict[str, Any]:
        table, bounds = subject_scores(runs, column), metric_named(column).bounds
        limits = table.apply(lambda values: pd.Series(interval(values.to_numpy(float), bounds)))
        return {column: table.mean(), f"{column}_low": limits.T[0], f"{column}_high": limits.T[1]}

    failed = runs["status"] != "ok"
    # A failure is last even where a poor outline would tie with it.
    behind = subject_scores(runs.assign(failed=failed.astype(float)), "failed") == 1
    ranked = scores.round(_DIGITS).mask(behind & scores.notna(), -np.inf if high else np.inf)
    worst = runs.assign(worst=seeds.transform("min" if high else "max"))
    columns = mean_with_interval(metric) | {
        "rank": ranked.rank(axis=1, ascending=not high).mean(),
        "p_holm": tests[tests["method"] == rival].set_index("against")["p_holm"],
        "seed_sd": seeds.std().groupby("method").mean(),
        "worst_seed": subject_scores(worst, "worst").mean(),
        "subjects": scores.count(),
        "cases": methods["case"].nunique(),
        "failed": runs["case"].where(failed).groupby(runs["method"]).nunique(),
    }
    if metric != "seconds" and "seconds" in runs:
        columns["seconds"] = methods["seconds"].median()
    for column in scores_in(runs):
        columns |= {} if column in (metric, "seconds") else mean_with_interval(column)
    for column in runs.columns.intersection(list(CAUTIONS)):
        flagged = runs["case"].where(runs[column].eq(True))
        columns[column] = flagged.groupby(runs["method"]).nunique()
    if DETECTION in runs:
        columns |= _detections(runs)
    for column in runs.columns.intersection(["clusters", *UNITS]):
        columns[column] = subject_scores(runs, column).mean()
    return pd.DataFrame(columns, index=pd.Index(scores.columns, name="method")).reset_index()


def _detections(runs: pd.DataFrame) -> dict[str, pd.Series]:
    """How many cases were judged rightly and wrongly, as means over the seeds."""
    right, present = runs[DETECTION], runs["expected"].eq(True)
    cells = {"tp": right * present, "tn": right * ~present}
    cells |= {"fp": (1 - right) * ~present, "fn": (1 - right) * present}
    return {
        f"cases_{name}": cell.groupby([runs["method"], runs["case"]])
        .mean()
        .groupby("method")
        .sum(min_count=1)
        for name, cell in cells.items()
    }
