"""A comparison's page, and the folder beside it with its tables, plots and finished runs."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from dask.tokenize import tokenize

from napari_brainseg.cohort.batch.output_folder import check_writable
from napari_brainseg.cohort.compare import statistics
from napari_brainseg.cohort.compare.one_run import Run
from napari_brainseg.cohort.compare.plan import Plan
from napari_brainseg.cohort.compare.table import Comparison
from napari_brainseg.cohort.copies import keep_if_edited
from napari_brainseg.cohort.digests import digest_of_file
from napari_brainseg.cohort.layouts.search import absolute
from napari_brainseg.cohort.lock import locked
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import announce
from napari_brainseg.files.atomic import check_destination, writing_whole
from napari_brainseg.files.tables import write_table
from napari_brainseg.render import comparison_plots, plots
from napari_brainseg.render.comparison_plots import Plot
from napari_brainseg.render.page import environment, write_page

SUMMARY, RUNS, TESTS, CLAIMS = "summary.csv", "runs.csv", "tests.csv", "claims.csv"
LATEX = "summary.tex"
_PLOTS = ("scores", "tests", "times", "sweep")
_FILES = (SUMMARY, RUNS, TESTS, CLAIMS, LATEX, *(f"{name}.pdf" for name in _PLOTS))
# Hidden, so that no search for cases takes its pictures for scans.
_KEPT, _INDEX = ".runs", "written.json"
_WORST_SHOWN = 4
_MOST_LISTED = 200


@dataclass(frozen=True, eq=False)
class Findings:
    """What an experiment adds to its comparison's page."""

    title: str
    claims: pd.DataFrame
    notes: Sequence[str] = ()
    plots: dict[str, Plot] = field(default_factory=dict)


def folder_of(report: str | PathLike[str]) -> Path:
    """The folder beside a report."""
    page = absolute(report)
    return page.with_name(f"{page.stem}_files")


@dataclass(frozen=True, eq=False)
class Outputs:
    """The places that a plan may write to."""

    page: Path
    plan: Plan
    overwrite: bool

    @classmethod
    def checked(cls, report: str | PathLike[str], plan: Plan, *, overwrite: bool) -> "Outputs":
        """Refuse to replace anything but what the same comparison, or a part of it, has written."""
        outputs = cls(absolute(report), plan, overwrite)
        if outputs.page.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{report} cannot hold the report. End it in .html.")
        outputs._check()
        check_writable(outputs.folder / _KEPT)
        return outputs

    @property
    def folder(self) -> Path:
        """For all but the page."""
        return folder_of(self.page)

    @contextmanager
    def held(self) -> Iterator[Path]:
        """Keep other writers out, and give the folder of the finished runs."""
        (self.folder / _KEPT).mkdir(parents=True, exist_ok=True)
        with locked(self.folder):
            yield self.folder / _KEPT

    def write(self, comparison: Comparison, runs: Sequence[Run], findings: Findings | None) -> None:
        """Write the tables, the plots and the page."""
        announce("Writing the report")
        drawn = plots_of(comparison) | (findings.plots if findings else {})
        files = {f"{name}.pdf": plots.saved_as("pdf", *plot) for name, plot in drawn.items()}
        files[LATEX] = comparison.latex().encode(errors="replace")
        tables = {SUMMARY: comparison, RUNS: comparison.runs, TESTS: comparison.tests}
        tables |= {CLAIMS: findings.claims} if findings else {}
        context = self._context(comparison, runs, findings)
        context["plots"] = {name: plots.as_png(*plot) for name, plot in drawn.items()}
        context["files"] = [*tables, *files]
        self._check()
        if self._is_damaged():
            for path in (self.page, *(self.folder / name for name in (*tables, *files))):
                keep_if_edited(path, None)
        try:
            for name in set(_FILES) - {*tables, *files}:
                if self._is_ours(self.folder / name):
                    (self.folder / name).unlink()
            for name, table in tables.items():
                write_table(table, self.folder / name, overwrite=True)
            for name, content in files.items():
                _write_bytes(self.folder / name, content)
            template = environment("napari_brainseg.cohort.compare").get_template("compared.html")
            write_page(self.page, template, overwrite=True, **context)
        finally:
            written = [self.page, *(self.folder / name for name in (*tables, *files))]
            digests = {path.name: digest_of_file(path) for path in written}
            index = {"asked": sorted(self._asked()), "digests": digests}
            _write_bytes(self.folder / _KEPT / _INDEX, json.dumps(index).encode())

    def _check(self) -> None:
        extended = self._asked() >= set(self._index().get("asked", ()))
        for path in (self.page, *(self.folder / name for name in _FILES)):
            if path == self.page or path.exists():
                allowed = self.overwrite or self._is_damaged() or (extended and self._is_ours(path))
                check_destination(path, overwrite=allowed, inputs=self.plan.inputs)

    def _is_ours(self, path: Path) -> bool:
        """Whether a file is as we wrote it."""
        return path.is_file() and self._index().get("digests", {}).get(path.name) == (
            digest_of_file(path)
        )

    def _index(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError, LookupError):
            stored = json.loads((self.folder / _KEPT / _INDEX).read_bytes())
            return {"asked": set(stored["asked"]), "digests": dict(stored["digests"])}
        return {}

    def _is_damaged(self) -> bool:
        """If the index is, the files are ours but may have been edited, so copies are kept."""
        return (self.folder / _KEPT / _INDEX).exists() and not self._index()

    def _asked(self) -> set[str]:
        """One token for each entry and seed, so that a longer list holds a shorter one's."""
        plan = self.plan
        shared = repr([plan.source, plan.settings, plan.metric])
        return {
            tokenize(shared, entry.title, repr(entry.recipe), seed)
            for entry in plan.entries
            for seed in plan.seeds
        }

    def _context(
        self, comparison: Comparison, runs: Sequence[Run], findings: Findings | None
    ) -> dict[str, Any]:
        plan, table, failures = self.plan, comparison.runs, comparison.failures()
        others = comparison.best_first().drop(columns=comparison.brief().columns[1:])
        return {
            "name": plan.source.name,
            "findings": findings,
            "measure": statistics.measure_of(comparison.metric),
            "cases": table["case"].nunique(),
            "seeds": plan.seeds,
            "settings": plan.settings,
            "clustered": any(entry.kind == "clusters" for entry in plan.entries),
            "scored": "dice" in table,
            "notes": comparison.notes,
            "summary": comparison.brief(),
            "others": others.loc[:, ~others.columns.str.endswith(("_low", "_high"))],
            "tests": comparison.tests,
            "worst": self._worst(comparison, runs),
            "failures": failures.head(_MOST_LISTED),
            "failed": len(failures),
            "left_out": comparison.left_out,
            "folder": self.folder.name,
        }

    def _worst(self, comparison: Comparison, runs: Sequence[Run]) -> dict[str, list[Any]]:
        """For each entry, the worst run of each of its worst cases."""
        metric = comparison.metric
        table = comparison.runs.assign(run=runs).dropna(subset=metric)
        table = table.sort_values(
            metric, ascending=statistics.measure_of(metric).high, kind="stable"
        )
        table = table.drop_duplicates(["method", "case"]).groupby("method").head(_WORST_SHOWN)
        return {
            method: [
                row | {"score": row[metric], "picture": row["run"].picture_in(self.folder / _KEPT)}
                for row in table[table["method"] == method].to_dict("records")
            ]
            for method in statistics.best_first(comparison.runs, metric)
        }


def plots_of(comparison: Comparison, most: int | None = None) -> dict[str, Plot]:
    """The scores, tests and times of all the entries or the `most` best, with the best on top."""
    metric, runs = comparison.metric, comparison.runs
    order, title = statistics.best_first(runs, metric)[:most], statistics.measure_of(metric).title
    summary, scores = comparison.set_index("method").loc[order], statistics.by_subject(runs, metric)
    means = summary[[metric, f"{metric}_low", f"{metric}_high"]]
    size = 6.4, 0.9 + 0.3 * len(order)
    drawn = {"scores": Plot(partial(comparison_plots.scores, scores[order], means, title), size)}
    if len(order) > 1:
        pairs = comparison.tests[comparison.tests["against"].isin(order)]
        draw = partial(comparison_plots.tests, pairs, order, statistics.LEVEL)
        drawn["tests"] = Plot(draw, (max(6.4, 2.5 + 0.32 * len(order)), size[1] + 0.4))
    if "seconds" in summary and len(times := summary["seconds"].dropna()):
        drawn["times"] = Plot(partial(comparison_plots.times, times), size)
    return drawn


def _write_bytes(path: Path, content: bytes) -> None:
    with writing_whole(path, overwrite=True) as temporary:
        temporary.write_bytes(content)
