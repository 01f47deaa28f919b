"""The table that a comparison over a cohort gives."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar

import pandas as pd

from napari_brainseg.cohort.cases import LeftOut
from napari_brainseg.cohort.compare import statistics
from napari_brainseg.cohort.compare.one_run import Row, Run
from napari_brainseg.cohort.compare.statistics import DETECTION
from napari_brainseg.core.errors import InputError
from napari_brainseg.render.origin import CAUTIONS, cautions_in

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"}
# After a row's end or a rule, LaTeX would take these for an argument.
_LATEX |= {sign: f"{{{sign}}}" for sign in "[]*"}
_IN_LATEX = ("dice", "hd95_mm", "hd95_px", DETECTION)


class ComparisonTable(pd.DataFrame):
    """One row per entry, with what lies behind it. A slice or a copy is a plain DataFrame.

    Attributes
    ----------
    metric : str
        The column that ranks and tests go by.
    runs : DataFrame
        One row per case, entry and seed.
    tests : DataFrame
        One row per pair of entries.
    left_out : DataFrame
        The cases that no entry was scored on, each with its `cause`.
    notes : list of str
        What was assumed, and what limits the statistics.
    """

    _metadata: ClassVar[list[str]] = ["metric", "runs", "tests", "left_out", "notes"]
    metric: str
    runs: pd.DataFrame
    tests: pd.DataFrame
    left_out: pd.DataFrame
    notes: list[str]

    @classmethod
    def of(
        cls,
        rows: Sequence[tuple[Run, Row]],
        metric: str | None,
        left_out: Sequence[LeftOut],
        notes: Sequence[str],
    ) -> "ComparisonTable":
        """The statistics of the finished runs."""
        runs = statistics.with_failures_counted(_table_of(rows))
        metric = metric or statistics.default_metric(runs)
        if metric not in (scores := statistics.scores_in(runs)):
            raise InputError(f"No run has the metric {metric}. Choose from {', '.join(scores)}.")
        tests = statistics.pairwise_tests(runs, metric)
        made = cls(statistics.summary_of(runs, tests, metric))
        made.metric, made.runs, made.tests = metric, runs, tests
        made.left_out = pd.DataFrame(left_out, columns=["case", "cause"])
        made.notes = [*notes, *cautions_in(runs), *_caveats(runs, len(tests))]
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

    def faults(self) -> list[str]:
        """A sentence for each case that an entry failed on, and each that was left out."""
        said = [f"{r.method} failed on {r.case}: {r.error}" for r in self.failures().itertuples()]
        return said + [f"{r.case} was left out: {r.cause}" for r in self.left_out.itertuples()]

    def failures(self) -> pd.DataFrame:
        """The `method`, `case` and `error` wherever a seed failed."""
        failed = self.runs[self.runs["status"] != "ok"].drop_duplicates(["case", "method"])
        return failed[["method", "case", "error"]]

    def latex(self) -> str:
        """The main columns as a ``tabular``, which needs the package booktabs."""
        scores = [name for name in dict.fromkeys((self.metric, *_IN_LATEX)) if name in self]
        timed = "seconds" in self and self.metric != "seconds"
        titles = [f"{statistics.metric_named(name).title} [95% CI]" for name in scores]
        titles = ["Method", *titles, "Rank", "p (Holm)", "Seed SD", "Failed", *["Seconds"] * timed]
        lines = []
        for row in self.best_first().to_dict("records"):
            marks = [f"{name.replace('_', ' ')}: {row[name]}" for name in CAUTIONS if row.get(name)]
            title = row["method"] + "".join(f" ({mark} of {row['cases']})" for mark in marks)
            cells = [_escaped(title), *(_with_interval(row, name) for name in scores)]
            p = "$<$0.001" if row["p_holm"] < 0.001 else _figure(row["p_holm"])
            cells += [_figure(row["rank"], 2), p, _figure(row["seed_sd"]), str(row["failed"])]
            lines.append(cells + ([_figure(row["seconds"], 2)] if timed else []))
        head, *body = (" & ".join(cells) + r" \\" for cells in [map(_escaped, titles), *lines])
        begin = rf"\begin{{tabular}}{{l{'r' * (len(titles) - 1)}}}"
        rest = [r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
        return "\n".join([r"% Needs \usepackage{booktabs}.", begin, *rest])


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
    if pairs and pairs * 2.0 ** (1 - subjects) >= statistics.LEVEL:
        notes.append(
            f"Too few subjects ({subjects}) for any of the tests ({pairs}) to reach "
            f"p < {statistics.LEVEL}. Add cases, or compare fewer methods."
        )
    if "revealed_voxels" in runs:
        shown = ", ".join(runs.dropna(subset="revealed_voxels")["method"].unique())
        notes.append(f"Shown a part of each truth, and scored for overlap on the rest: {shown}.")
    return notes


def _escaped(text: str) -> str:
    plain = re.sub(r"[\s\x00-\x1f\x7f]+", " ", text)
    return "".join(_LATEX.get(sign, sign) for sign in plain)


def _figure(value: Any, digits: int = 3) -> str:
    return "--" if pd.isna(value) else f"{value:.{digits}f}"


def _with_interval(row: Row, column: str) -> str:
    digits = 1 if row[column] >= 2 or "hd95" in column else 3
    mean, low, high = (_figure(row[column + end], digits) for end in ("", "_low", "_high"))
    return mean if low == "--" else f"{mean} [{low}, {high}]"
