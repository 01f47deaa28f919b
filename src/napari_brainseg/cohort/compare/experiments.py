"""The experiments of four papers, each a comparison with the claims that it tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import isnan, nan
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from napari_brainseg.cohort.compare import statistics
from napari_brainseg.cohort.compare.outputs import Findings
from napari_brainseg.cohort.compare.plan import plan_comparison
from napari_brainseg.cohort.compare.run import run_comparison
from napari_brainseg.cohort.compare.statistics import DETECTION, LEVEL
from napari_brainseg.cohort.compare.table import ComparisonTable
from napari_brainseg.cohort.runner import CohortRunner
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Kind
from napari_brainseg.render.comparison_plots import Plot, against_k

HOLDS, CONTRADICTED, NOT_SHOWN, NOT_TESTED = "holds", "contradicted", "not shown", "not tested"
_VERDICTS = (
    f"A claim between two entries holds or is contradicted if its Wilcoxon test, corrected for the "
    f"number of such claims, gives p < {LEVEL}. A figure holds if the mean reaches it, and is "
    "contradicted if the whole 95% interval falls short. Anything else is not shown."
)


@dataclass(frozen=True)
class Claim:
    """That an `entry` beats a `rival`, which is another entry's title or a figure.

    With no `metric`, it goes by the comparison's own.
    """

    entry: str
    rival: str | float
    metric: str | None = None


@dataclass(frozen=True)
class Experiment:
    """A paper's entries by their titles, and its claims.

    Attributes
    ----------
    kind : str
        What the truths must show.
    within : str
        As in `compare`.
    swept : str
        The method whose entries, titled ``<swept>, k=<k>``, make a curve.
    """

    title: str
    kind: Kind
    within: str
    entries: dict[str, tuple[str, dict[str, Any]]]
    claims: Sequence[Claim]
    notes: Sequence[str] = ()
    swept: str = ""


_SAHA_BASELINES = ("fcm", "em", "mcmoclust", "fuzzy-vgaps")
_KUMAR_BASELINES = ("fcm", "fkm", "som-fkm")
_RAO_ENGINES = [("adaptive-kmeans", None), ("fcm", 5), *(("kmeans", k) for k in range(2, 11))]

EXPERIMENTS = {
    "saha": Experiment(
        "Saha's experiment",
        "tissue",
        "truth",
        {name: (name, {"n_clusters": 3}) for name in ("semi-mrimoo", *_SAHA_BASELINES)}
        # Its examples only choose among the solutions that it has found without them.
        | {"mcmoclust": ("mcmoclust", {"n_clusters": 3, "reveal": 0.1})},
        [Claim("semi-mrimoo", rival, "minkowski") for rival in _SAHA_BASELINES]
        + [Claim("semi-mrimoo", rival, "dice") for rival in _SAHA_BASELINES],
    ),
    "rao": Experiment(
        "Rao's experiment",
        "tumour",
        "brain",
        {
            f"{name}, k={k}" if k else name: ("cluster-contour", {"method": name, "n_clusters": k})
            for name, k in _RAO_ENGINES
        },
        [
            Claim("adaptive-kmeans", "fcm, k=5"),
            Claim("adaptive-kmeans", "kmeans, k=5"),
            Claim("fcm, k=5", "kmeans, k=5"),
            Claim("kmeans, k=5", "kmeans, k=2"),
            Claim("kmeans, k=5", "kmeans, k=8"),
            Claim("kmeans, k=5", 0.7, DETECTION),
            Claim("adaptive-kmeans", 13 / 15, DETECTION),
        ],
        [
            "The paper prints an accuracy of 88.67%, but its own counts are 13 right of 15, "
            "which is 86.67%."
        ],
        swept="kmeans",
    ),
    "kumar": Experiment(
        "Kumar's experiment",
        "tumour",
        "brain",
        {
            name: ("amsom-texture", {"method": name})
            for name in ("amsom-fkm", "amsom", *_KUMAR_BASELINES)
        },
        [Claim("amsom-fkm", rival) for rival in _KUMAR_BASELINES]
        + [Claim("amsom-fkm", rival, "psnr_db") for rival in _KUMAR_BASELINES]
        + [Claim("amsom-fkm", 68.16, "psnr_db"), Claim("amsom-fkm", 0.968, "jaccard")],
        ["The Jaccard index stands for the paper's similarity, which it does not define."],
    ),
    "simaiya": Experiment(
        "Simaiya's experiment",
        "tumour",
        "brain",
        {
            "four inputs": ("hkmfsrt", {"inputs": "all"}),
            "two inputs": ("hkmfsrt", {"inputs": "plain"}),
            "kmeans": ("hkmfsrt", {"baseline": True}),
        },
        [
            Claim("four inputs", "kmeans"),
            Claim("four inputs", "two inputs"),
            Claim("four inputs", 1347 / 1521, DETECTION),
        ],
        [
            "The paper prints an accuracy of 88.9%, but its own counts are 1,347 right of 1,521, "
            "which is 88.56%."
        ],
    ),
}


def run_experiment(
    name: str,
    cases: str | PathLike[str],
    report: str | PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
    **options: Any,
) -> tuple[ComparisonTable, Findings]:
    """Repeat one of the `EXPERIMENTS` on a cohort. The arguments are those of `compare`."""
    if name not in EXPERIMENTS:
        raise InputError(f"There is no experiment {name!r}. Choose from {', '.join(EXPERIMENTS)}.")
    experiment = EXPERIMENTS[name]
    choices = [(each, own | {"name": title}) for title, (each, own) in experiment.entries.items()]
    plan = plan_comparison(
        cases, choices, kind=experiment.kind, within=experiment.within, **options
    )
    if not plan.cases[0].truth and plan.cases[0].expected is None:
        raise InputError(
            f"No case in {cases} has a truth, or lies in a folder named yes or no. "
            "An experiment needs one or the other."
        )
    findings_from = partial(findings_of, experiment)
    runner = CohortRunner(workers, scheduler, progress)
    comparison = run_comparison(
        plan, report, runner, overwrite=overwrite, findings_from=findings_from
    )
    return comparison, findings_from(comparison)


def findings_of(experiment: Experiment, comparison: ComparisonTable) -> Findings:
    """The verdict on each claim, and any curve."""
    plots = {"sweep": _curve(experiment.swept, comparison)} if experiment.swept else {}
    claims = verdicts_on(experiment.claims, comparison.runs, comparison.metric)
    return Findings(experiment.title, claims, [_VERDICTS, *experiment.notes], plots)


def verdicts_on(claims: Sequence[Claim], runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One row per claim. Its `value` is the mean difference from a rival entry, or the mean."""
    table = pd.DataFrame([_claim_row(claim, runs, claim.metric or metric) for claim in claims])
    table = table.reindex(columns=["claim", "measure", "verdict", "value", "low", "high", "p"])
    tested = table["p"].notna()
    table.loc[tested, "p"] = statistics.holm(table.loc[tested, "p"].to_numpy())
    table.loc[table["p"] >= LEVEL, "verdict"] = NOT_SHOWN
    return table.rename(columns={"p": "p_holm"})


def _claim_row(claim: Claim, runs: pd.DataFrame, metric: str) -> dict[str, Any]:
    """A claim's row, with the verdict that it gets if its test is significant."""
    measure, rival = statistics.metric_named(metric), claim.rival
    said = f"beats {rival}" if isinstance(rival, str) else f"reaches {rival:.4g}"
    row = {"claim": f"{claim.entry} {said}", "measure": measure.title, "verdict": NOT_TESTED}
    if metric not in statistics.scores_in(runs):
        return row
    scores, sign = statistics.by_subject(runs, metric), 1 if measure.higher_is_better else -1
    if isinstance(rival, str):
        pair = statistics.paired(scores, claim.entry, rival, measure)
        value, low, high = (pair[f"difference{end}"] for end in ("", "_low", "_high"))
        p, verdict = pair["p"], HOLDS if pair["rank_biserial"] > 0 else CONTRADICTED
    else:
        value, p = scores[claim.entry].mean(), nan
        low, high = statistics.interval(scores[claim.entry].to_numpy(float), measure.bounds)
        short = (sign * (np.array([low, high]) - rival) < 0).all()
        verdict = HOLDS if sign * (value - rival) >= 0 else CONTRADICTED if short else NOT_SHOWN
    if isnan(value):
        return row
    return row | {"verdict": verdict, "value": value, "low": low, "high": high, "p": p}


def _curve(swept: str, comparison: ComparisonTable) -> Plot:
    metric, table = comparison.metric, comparison.set_index("method")
    on_curve = table.index.str.startswith(f"{swept}, k=")
    curve = table.loc[on_curve, [metric, f"{metric}_low", f"{metric}_high"]]
    curve = curve.rename(index=lambda title: int(title.rpartition("=")[2]))
    levels, title = table.loc[~on_curve, metric].to_dict(), statistics.metric_named(metric).title
    return Plot(partial(against_k, curve, levels, swept, title), (6.4, 3.2))
