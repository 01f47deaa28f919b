"""The table that a comparison over a cohort gives."""

from collections.abc import Sequence
from typing import ClassVar

import pandas as pd

from napari_brainseg.cohort.cases import LeftOut, abridged_list
from napari_brainseg.cohort.compare import statistics
from napari_brainseg.cohort.compare.agreement import volume_agreement
from napari_brainseg.cohort.compare.groups import by_group
from napari_brainseg.cohort.compare.latex import latex_of
from napari_brainseg.cohort.compare.one_run import Row, Run
from napari_brainseg.cohort.compare.plan import Plan
from napari_brainseg.cohort.compare.statistics import DETECTION, too_few
from napari_brainseg.core.errors import InputError
from napari_brainseg.render.origin import CAUTIONS, cautions_in


class ComparisonTable(pd.DataFrame):
    """One row per entry, with what lies behind it. A slice or a copy is a plain DataFrame.

    Attributes
    ----------
    metric : str
        The column that ranks and tests go by.
    reference, by : str or None
        The entry that the others were tested against, and the column that splits the cases.
    runs : DataFrame
        One row per case, entry and seed.
    tests : DataFrame
        One row per pair of entries that was tested.
    agreement : DataFrame
        One row per entry and region: how well its volumes agree with the truths'.
    groups, group_tests : DataFrame
        The table and the tests within each `group` of cases. Empty without `by`.
    left_out : DataFrame
        The cases that no entry was scored on, each with its `cause`.
    notes : list of str
        What was assumed, and what limits the statistics.
    """

    _metadata: ClassVar[list[str]] = [
        *("metric", "reference", "by", "runs", "tests", "agreement"),
        *("groups", "group_tests", "left_out", "notes"),
    ]
    metric: str
    reference: str | None
    by: str | None
    runs: pd.DataFrame
    tests: pd.DataFrame
    agreement: pd.DataFrame
    groups: pd.DataFrame
    group_tests: pd.DataFrame
    left_out: pd.DataFrame
    notes: list[str]

    @classmethod
    def of(
        cls, rows: Sequence[tuple[Run, Row]], plan: Plan, left_out: Sequence[LeftOut]
    ) -> "ComparisonTable":
        """The statistics of the finished runs."""
        runs, reference = statistics.with_failures_counted(_table_of(rows)), plan.reference
        metric = plan.metric or statistics.default_metric(runs)
        if metric not in (scores := statistics.scores_in(runs)):
            raise InputError(f"No run has the metric {metric}. Choose from {', '.join(scores)}.")
        if reference is not None and reference not in statistics.best_first(runs, metric):
            raise InputError(f"{reference} has no {metric}. Choose another reference or metric.")
        tests = statistics.pairwise_tests(runs, metric, reference)
        made = cls(statistics.summary_of(runs, tests, metric, reference))
        made.metric, made.reference, made.runs, made.tests = metric, reference, runs, tests
        made.agreement = volume_agreement(runs, made.best_first()["method"])
        made.left_out = pd.DataFrame(left_out, columns=["case", "cause"])
        made.notes = [*plan.notes, *cautions_in(runs), *_caveats(runs, len(tests))]
        made.by, made.groups, made.group_tests = None, pd.DataFrame(), pd.DataFrame()
        if plan.groups is not None:
            made.by = plan.groups.name
            runs.insert(2, "group", plan.groups[runs["case"]].array)
            made.groups, made.group_tests = by_group(runs, metric, reference)
            sizes = made.groups.groupby("group", sort=False)["subjects"].max()
            if few := [x for x, size in sizes.items() if too_few(size, len(made.group_tests))]:
                made.notes.append(
                    f"Too few subjects for any test to reach p < {statistics.LEVEL} where "
                    f"{made.by} is {abridged_list(few)}."
                )
        return made

    def best_first(self) -> pd.DataFrame:
        """The rows in order of the metric's mean."""
        high = statistics.metric_named(self.metric).higher_is_better
        return self.sort_values(self.metric, ascending=not high, kind="stable", ignore_index=True)

    def brief(self) -> pd.DataFrame:
        """The main columns, with the best entry first."""
        main = ["method", self.metric, f"{self.metric}_low", f"{self.metric}_high", "rank"]
        main += ["p_holm", "seed_sd", "worst_seed", "failed", "seconds", *CAUTIONS]
        return self.best_first().filter(dict.fromkeys(main))

    def brief_groups(self) -> pd.DataFrame:
        """The main columns of `groups`."""
        main = ["group", "method", "subjects", *self.brief().columns[1:6], "failed"]
        return self.groups.filter(main).rename(columns={"group": f"by {self.by}"})

    def faults(self) -> list[str]:
        """A sentence for each case that an entry failed on, and each that was left out."""
        said = [f"{r.method} failed on {r.case}: {r.error}" for r in self.failures().itertuples()]
        return said + [f"{r.case} was left out: {r.cause}" for r in self.left_out.itertuples()]

    def failures(self) -> pd.DataFrame:
        """The `method`, `case` and `error` wherever a seed failed."""
        failed = self.runs[self.runs["status"] != "ok"].drop_duplicates(["case", "method"])
        return failed[["method", "case", "error"]]

    def latex(self) -> str:
        """The tables for a paper, with captions. They need the package booktabs."""
        return latex_of(self)


def _table_of(rows: Sequence[tuple[Run, Row]]) -> pd.DataFrame:
    def named(run: Run) -> Row:
        case = {"case": run.case.name, "subject": run.case.patient}
        return case | {"method": run.entry.title, "seed": run.seed}

    runs = pd.DataFrame([named(run) | row | named(run) for run, row in rows])
    if (runs["status"] != "ok").all():
        first = runs.iloc[0]
        raise InputError(f"Nothing could be compared. {first['method']}: {first['error']}")
    expected = runs.groupby("case")["expected"].transform("first")
    runs = runs.drop(columns="expected")
    if "unedited_truth" in runs:  # One entry may show it, and it holds for them all.
        runs["unedited_truth"] = runs.groupby("case")["unedited_truth"].transform("any")
    if "seconds" in runs:
        runs["seconds"] = runs["seconds"].astype(float)
    if "found" in runs and expected.notna().all() and (not expected.all() or "dice" not in runs):
        right = (runs["found"] == expected).astype(float).where(runs["found"].notna())
        runs = runs.assign(expected=expected, **{DETECTION: right})
    return runs[[*runs.columns.drop("error"), "error"]]


def _caveats(runs: pd.DataFrame, pairs: int) -> list[str]:
    """What a reader of the statistics must know."""
    cases, subjects, notes = runs["case"].nunique(), runs["subject"].nunique(), []
    if subjects < cases:
        notes.append(
            f"The {cases} cases are of {subjects} subjects. Each subject counts once, "
            "with the mean of its cases."
        )
    if too_few(subjects, pairs):
        notes.append(
            f"Too few subjects ({subjects}) for any of the tests ({pairs}) to reach "
            f"p < {statistics.LEVEL}. Add cases, or compare fewer methods."
        )
    if "revealed_voxels" in runs:
        shown = ", ".join(runs.dropna(subset="revealed_voxels")["method"].unique())
        notes.append(f"Shown a part of each truth, and scored for overlap on the rest: {shown}.")
    return notes
