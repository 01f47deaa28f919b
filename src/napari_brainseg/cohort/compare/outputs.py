"""A comparison's page, and the folder beside it with its tables, plots and finished runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from napari_brainseg import __version__
from napari_brainseg.cohort.cases import EARLIER
from napari_brainseg.cohort.compare import statistics
from napari_brainseg.cohort.compare.agreement import paired_sizes
from napari_brainseg.cohort.compare.one_run import Run
from napari_brainseg.cohort.compare.plan import Plan
from napari_brainseg.cohort.compare.table import ComparisonTable
from napari_brainseg.cohort.digests import resume_key
from napari_brainseg.cohort.layouts.search import absolute
from napari_brainseg.cohort.manifest import (
    FileWriter,
    Manifest,
    VersionedFile,
    check_writable,
    keep_in,
)
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import announce
from napari_brainseg.files.atomic import check_destination, write_bytes
from napari_brainseg.files.tables import write_table
from napari_brainseg.render import comparison_plots, plots
from napari_brainseg.render.comparison_plots import Plot
from napari_brainseg.render.page import environment, write_page

SUMMARY, RUNS, TESTS, CLAIMS = "summary.csv", "runs.csv", "tests.csv", "claims.csv"
AGREEMENT, GROUPS, GROUP_TESTS = "agreement.csv", "groups.csv", "group_tests.csv"
LATEX = "summary.tex"
_TABLES = (SUMMARY, RUNS, TESTS, CLAIMS, AGREEMENT, GROUPS, GROUP_TESTS)
_PLOTS = ("scores", "tests", "times", "agreement", "groups", "sweep")
_FILES = (*_TABLES, LATEX, *(f"{name}.pdf" for name in _PLOTS))
# Hidden, so that no search for cases takes its pictures for scans.
RUNS_FOLDER = ".runs"
_WORST_SHOWN = 4
_MOST_LISTED = 200
# More would not fit a page. The tables have them all.
_MOST_ENTRIES, _MOST_REGIONS, _MOST_GROUPS = 6, 4, 12


@dataclass(frozen=True, eq=False)
class Findings:
    """What an experiment adds to its comparison's page."""

    title: str
    claims: pd.DataFrame
    notes: Sequence[str] = ()
    plots: dict[str, Plot] = field(default_factory=dict)


@dataclass
class _ReportRecord(VersionedFile):
    """A token for each entry and seed that was `asked` for, and the `Manifest`'s digests.

    The tokens hold only within the release that is named by `software`.
    """

    file: ClassVar[str] = "written.json"
    default_version: ClassVar[int] = 1  # Release 0.3.0 wrote none.

    asked: list[str]
    digests: dict[str, str]
    software: str = ""


def folder_of(report: str | PathLike[str]) -> Path:
    """The folder beside a report."""
    page = absolute(report)
    return page.with_name(f"{page.stem}_files")


@dataclass(frozen=True, eq=False)
class ComparisonFiles:
    """The places that a plan may write to."""

    page: Path
    plan: Plan
    overwrite: bool

    @classmethod
    def checked(
        cls, report: str | PathLike[str], plan: Plan, *, overwrite: bool
    ) -> "ComparisonFiles":
        """Refuse to replace anything but what the same comparison, or a part of it, has written."""
        outputs = cls(absolute(report), plan, overwrite)
        if outputs.page.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{report} cannot hold the report. End it in .html.")
        outputs._check()
        check_writable(outputs.runs_folder)
        return outputs

    @property
    def folder(self) -> Path:
        """For all but the page."""
        return folder_of(self.page)

    @property
    def runs_folder(self) -> Path:
        """For the finished runs."""
        return self.folder / RUNS_FOLDER

    def write(
        self, comparison: ComparisonTable, runs: Sequence[Run], findings: Findings | None
    ) -> None:
        """Write the tables, the plots and the page."""
        announce("Writing the report")
        drawn = summary_plots(comparison) | (findings.plots if findings else {})
        tables = {SUMMARY: comparison, RUNS: comparison.runs, TESTS: comparison.tests}
        further = comparison.agreement, comparison.groups, comparison.group_tests
        names = AGREEMENT, GROUPS, GROUP_TESTS
        tables |= {name: x for name, x in zip(names, further, strict=True) if len(x)}
        tables |= {CLAIMS: findings.claims} if findings else {}
        contents = {f"{name}.pdf": plots.saved_as("pdf", *plot) for name, plot in drawn.items()}
        contents[LATEX] = comparison.latex().encode(errors="replace")
        context = self._context(comparison, runs, findings)
        context["plots"] = {name: plots.as_png(*plot) for name, plot in drawn.items()}
        context["files"] = [*tables, *contents]
        template = environment("napari_brainseg.cohort.compare").get_template("compared.html")
        files: dict[str, FileWriter] = {name: partial(write_table, x) for name, x in tables.items()}
        files |= {name: partial(write_bytes, content) for name, content in contents.items()}
        files[self.page.name] = lambda path, **how: write_page(path, template, **how, **context)
        manifest, upgraded = self._check()
        if upgraded:  # Another release's figures may differ, and may have been quoted.
            keep_in(self.folder / EARLIER, map(manifest.path, manifest.digests))
        try:
            manifest.write(files)
        finally:
            record = _ReportRecord(sorted(self._asked()), manifest.digests, __version__)
            record.save(self.runs_folder)

    def _check(self) -> tuple[Manifest, bool]:
        """The earlier report's files, if they may be replaced, and whether they are outdated."""
        record = _ReportRecord.load(self.runs_folder, damaged_ok=True)
        # With a damaged record the files are ours, and all are copied in case they were edited.
        damaged = record is None and (self.runs_folder / _ReportRecord.file).exists()
        record = record or _ReportRecord([], {})
        upgraded = record.software != __version__
        extended = upgraded or self._asked() >= set(record.asked)
        manifest = Manifest(self.folder, record.digests, {self.page.name: self.page})
        for name in (self.page.name, *(x for x in _FILES if (self.folder / x).exists())):
            allowed = self.overwrite or damaged or (extended and manifest.is_unedited(name))
            check_destination(manifest.path(name), overwrite=allowed, inputs=self.plan.inputs)
        return manifest, upgraded

    def _asked(self) -> set[str]:
        """One token for each entry and seed, so that a longer list holds a shorter one's."""
        plan = self.plan
        shared = plan.source, plan.settings, plan.metric, plan.reference
        split = set() if plan.groups is None else {resume_key([shared, plan.groups.name])}
        return split | {
            resume_key([shared, entry.title, repr(entry.recipe), seed])
            for entry in plan.entries
            for seed in plan.seeds
        }

    def _context(
        self, comparison: ComparisonTable, runs: Sequence[Run], findings: Findings | None
    ) -> dict[str, Any]:
        plan, table, failures = self.plan, comparison.runs, comparison.failures()
        others = comparison.best_first().drop(columns=comparison.brief().columns[1:])
        return {
            "name": plan.source.name,
            "findings": findings,
            "measure": statistics.metric_named(comparison.metric),
            "cases": table["case"].nunique(),
            "seeds": plan.seeds,
            "settings": plan.settings,
            "clustered": any(entry.kind == "clusters" for entry in plan.entries),
            "scored": "dice" in table,
            "notes": comparison.notes,
            "summary": comparison.brief(),
            "others": others.loc[:, ~others.columns.str.endswith(("_low", "_high"))],
            "tests": comparison.tests,
            "reference": comparison.reference,
            "agreement": comparison.agreement,
            "by": comparison.by,
            "groups": comparison.brief_groups(),
            "group_tests": comparison.group_tests,
            "worst": self._worst(comparison, runs),
            "failures": failures.head(_MOST_LISTED),
            "failed": len(failures),
            "left_out": comparison.left_out,
            "folder": self.folder.name,
        }

    def _worst(self, comparison: ComparisonTable, runs: Sequence[Run]) -> dict[str, list[Any]]:
        """For each entry, the worst run of each of its worst cases."""
        metric = comparison.metric
        table = comparison.runs.assign(run=runs).dropna(subset=metric)
        table = table.sort_values(
            metric, ascending=statistics.metric_named(metric).higher_is_better, kind="stable"
        )
        table = table.drop_duplicates(["method", "case"]).groupby("method").head(_WORST_SHOWN)
        return {
            method: [
                row | {"score": row[metric], "picture": row["run"].picture_in(self.runs_folder)}
                for row in table[table["method"] == method].to_dict("records")
            ]
            for method in statistics.best_first(comparison.runs, metric)
        }


def summary_plots(comparison: ComparisonTable, most: int | None = None) -> dict[str, Plot]:
    """The plots of all the entries or the `most` best, with the best on top."""
    metric, runs = comparison.metric, comparison.runs
    order, title = _best(comparison, most), statistics.metric_named(metric).title
    summary = comparison.set_index("method").loc[order]
    scores = statistics.subject_scores(runs, metric)
    means = summary[[metric, f"{metric}_low", f"{metric}_high"]]
    size = 6.4, 0.9 + 0.3 * len(order)
    drawn = {
        "scores": Plot(partial(comparison_plots.score_dots, scores[order], means, title), size)
    }
    pairs = comparison.tests[comparison.tests["against"].isin(order)]
    if len(pairs) and comparison.reference is None:
        draw = partial(comparison_plots.tests, pairs, order, statistics.LEVEL)
        drawn["tests"] = Plot(draw, (max(6.4, 2.5 + 0.32 * len(order)), size[1] + 0.4))
    elif len(pairs):
        gains = -scores[pairs["against"]].sub(scores[comparison.reference], axis=0)
        label = f"{title}: {comparison.reference} minus each"
        drawn["tests"] = Plot(partial(comparison_plots.differences, gains, pairs, label), size)
    if "seconds" in summary and len(times := summary["seconds"].dropna()):
        drawn["times"] = Plot(partial(comparison_plots.times, times), size)
    few = _best(comparison, _MOST_ENTRIES)
    regions = comparison.agreement["region"].unique()[:_MOST_REGIONS]
    shown = comparison.agreement[comparison.agreement["method"].isin(few)]
    if len(shown := shown[shown["region"].isin(regions)]):
        drawn["agreement"] = agreement_plot(comparison, shown)
    if comparison.by is not None:
        groups = comparison.groups[comparison.groups["method"].isin(few)]
        largest = groups.groupby("group", sort=False)["subjects"].max().nlargest(_MOST_GROUPS)
        groups = groups[groups["group"].isin(largest.index)]
        draw = partial(comparison_plots.groups, groups, metric, title)
        drawn["groups"] = Plot(draw, (6.4, 1.3 + len(largest) * (0.25 + 0.1 * len(few))))
    return drawn


def agreement_plot(comparison: ComparisonTable, rows: pd.DataFrame) -> Plot:
    """A Bland-Altman plot for each of these rows of the comparison's `agreement`."""
    sizes = dict(paired_sizes(comparison.runs))
    panels = [(row, sizes[row.method, row.region, row.unit]) for row in rows.itertuples()]
    return comparison_plots.bland_altman_grid(panels)


def _best(comparison: ComparisonTable, most: int | None) -> list[str]:
    """The `most` best entries in order. The reference is always one of them."""
    order = statistics.best_first(comparison.runs, comparison.metric)
    kept = sorted(order, key=lambda method: method != comparison.reference)[:most]
    return [method for method in order if method in kept]
