"""A comparison's tables as LaTeX, each with a caption that says how its figures came about."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from napari_brainseg.cohort.compare import statistics
from napari_brainseg.cohort.compare.statistics import DETECTION, metric_named
from napari_brainseg.render.origin import CAUTIONS, cautions_in

if TYPE_CHECKING:
    from napari_brainseg.cohort.compare.table import ComparisonTable

_SIGNS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_SIGNS |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r'\texttt{"}'}
_SIGNS |= {"≤": r"$\leq$", "≥": r"$\geq$", "−": "$-$", "_": r"\_\allowbreak{}"}
_SIGNS |= {sign: f"\\{sign}" for sign in "&%$#{}"}
# After a row's end or a rule, LaTeX would take these for an argument.
_SIGNS |= {sign: f"{{{sign}}}" for sign in "[]*"}
# pdfLaTeX has Greek letters only as mathematics, and of those only the ones that differ from Latin.
_SIGNS |= {
    letter: rf"$\{name.title() if letter.isupper() else name}$"
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
    for name in [unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")]
}
# These two fit the page of LaTeX's article class.
_MOST_LINES = 40
_LONGEST_UNWRAPPED = 22
_INTERVALS = "Brackets hold 95% confidence intervals, and n is the number of subjects."

Row = Mapping[str, Any]


class _LatexLine(NamedTuple):
    """The heading above a line, if any, its entry, and its further cells as LaTeX."""

    heading: str
    method: str
    cells: list[str]


class _LatexTable(NamedTuple):
    label: str
    caption: str
    titles: list[str]
    lines: list[_LatexLine]


def latex_of(comparison: "ComparisonTable") -> str:
    """Each table that the comparison has figures for, as a float."""
    titles, remarks = _marked_titles(comparison)
    tables = [_ranking(comparison), _regions(comparison), _volumes(comparison)]
    tables += [_detection(comparison), _groups(comparison)]
    floats = (each for table in tables for each in _floats(table, titles, remarks))
    return "\n".join([r"% Needs \usepackage{booktabs}.", *floats])


def _ranking(comparison: "ComparisonTable") -> _LatexTable:
    metric, runs = comparison.metric, comparison.runs
    timed = "seconds" in comparison and metric != "seconds"
    lines = []
    for row in comparison.best_first().to_dict("records"):
        cells = [str(row["subjects"]), _with_interval(row, metric), _figure(row["rank"], 2)]
        cells += [_p(row["p_holm"]), _figure(row["seed_sd"]), str(row["failed"])]
        lines.append(
            _LatexLine("", row["method"], cells + [_figure(row.get("seconds"), 2)] * timed)
        )
    title, scored = metric_named(metric).title, runs.get("scored_on")
    regions = [] if scored is None else scored.dropna().str.split(", ").explode().unique()
    over = f" ({', '.join(regions)})" * (metric in statistics.BY_REGION and len(regions) > 0)
    seeds = runs.groupby(["method", "case"]).size().max()
    caption = [
        f"{title}{over}: the mean over subjects, on {runs['case'].nunique()} cases",
        f" with up to {seeds} seeds each. " if seeds > 1 else ". ",
        f"{_INTERVALS} Rank is the mean within a subject, and SD is that between seeds. ",
        _tested(comparison, len(comparison.tests), "the first row"),
        "A failed case gets the worst score.",
        " Time is the median, in seconds." * timed,
    ]
    heads = ["n", title.partition(",")[0], "Rank", "p", "SD", "Failed", *["Time"] * timed]
    return _LatexTable("ranking", "".join(caption), heads, lines)


def _regions(comparison: "ComparisonTable") -> _LatexTable:
    runs, rows = comparison.runs, comparison.best_first().to_dict("records")
    scores, lines = [name for name in statistics.BY_REGION if name in comparison], []
    for region in statistics.scored_regions(runs):
        counts = statistics.subject_scores(runs, f"dice_{region}").count()
        for row in (row for row in rows if counts[row["method"]]):
            cells = [_with_interval(row, f"{score}_{region}") for score in scores]
            lines.append(_LatexLine(region, row["method"], [str(counts[row["method"]]), *cells]))
    caption = (
        f"Each region's scores, as means over subjects. {_INTERVALS} "
        f"A missed or falsely found region, or a failed run, has an HD95 of "
        f"{metric_named('hd95_mm').failed:.0f}."
    )
    return _LatexTable(
        "regions", caption, ["n", *(metric_named(name).title for name in scores)], lines
    )


def _volumes(comparison: "ComparisonTable") -> _LatexTable:
    lines = []
    for row in comparison.agreement.to_dict("records"):
        digits = 0 if row["unit"] != "mL" else 2 if row["upper_limit"] < 2 else 1
        limits = " to ".join(_figure(row[end], digits) for end in ("lower_limit", "upper_limit"))
        cells = [str(row["subjects"]), _with_interval(row, "icc", 2)]
        cells += [_with_interval(row, "bias", digits), limits.replace("-- to --", "--")]
        lines.append(_LatexLine(f"{row['region']} ({row['unit']})", row["method"], cells))
    caption = (
        "Agreement in size with the truth. The ICC is that of a two-way model, for the absolute "
        "agreement of single measurements. The bias is the mean of the method's size minus the "
        "truth's, and the limits of agreement lie 1.96 standard deviations from it. "
        f"{_INTERVALS} A failed run counts as a size of 0."
    )
    return _LatexTable("agreement", caption, ["n", "ICC", "Bias", "Limits"], lines)


def _detection(comparison: "ComparisonTable") -> _LatexTable:
    counts, lines = ["tp", "tn", "fp", "fn"], []
    for row in comparison.best_first().to_dict("records"):
        if pd.notna(row.get(DETECTION)):
            cells = [f"{round(row[f'cases_{name}'], 1):g}" for name in counts]
            cells = [str(row["subjects"]), _with_interval(row, DETECTION), *cells]
            lines.append(_LatexLine("", row["method"], cells))
    caption = (
        "Whether something was outlined where there is disease, and nothing where there is none. "
        f"{_INTERVALS} The counts of true and false positives and negatives are of cases."
    )
    return _LatexTable("detection", caption, ["n", "Accuracy", *map(str.upper, counts)], lines)


def _groups(comparison: "ComparisonTable") -> _LatexTable:
    metric, lines = comparison.metric, []
    for row in comparison.groups.to_dict("records"):
        cells = [str(row["subjects"]), _with_interval(row, metric), _figure(row["rank"], 2)]
        cells += [_p(row["p_holm"]), str(row["failed"])]
        lines.append(_LatexLine(f"{comparison.by}: {row['group']}", row["method"], cells))
    title = metric_named(metric).title
    caption = f"{title} by {comparison.by}, as the mean over subjects. {_INTERVALS} "
    caption += _tested(comparison, len(comparison.group_tests), "the group's best mean")
    heads = ["n", title.partition(",")[0], "Rank", "p", "Failed"]
    return _LatexTable("groups", caption, heads, lines)


def _tested(comparison: "ComparisonTable", count: int, otherwise: str) -> str:
    said = "Each p is from a two-sided Wilcoxon signed-rank test against "
    corrected = f", with Holm's correction for {count} tests" * (count > 1)
    return f"{said}{comparison.reference or otherwise}{corrected}. " if count else ""


def _marked_titles(comparison: "ComparisonTable") -> tuple[dict[str, str], str]:
    """Each entry's title as LaTeX, marked if its scores had help, and what the marks mean."""
    runs, titles, remarks = comparison.runs, {}, []
    for row in comparison.to_dict("records"):
        marks = [f"{name.replace('_', ' ')}: {row[name]}" for name in CAUTIONS if row.get(name)]
        title = row["method"] + "".join(f" ({mark} of {row['cases']})" for mark in marks)
        titles[row["method"]] = _escaped(title)
    for column, mark, remark in (
        ("clusters", r"\dagger", "Its clusters were matched to the regions by the truth."),
        ("revealed_voxels", r"\ddagger", "It was shown a part of each truth."),
    ):
        if column in runs and "dice" in runs:
            remarks.append(f"$^{mark}${remark}")
            for method in runs.dropna(subset=column)["method"].unique():
                titles[method] += f"$^{mark}$"
    return titles, " ".join([*remarks, *map(_escaped, cautions_in(runs))])


def _floats(table: _LatexTable, titles: Mapping[str, str], remarks: str) -> Iterator[str]:
    """As many floats as the lines need, since one cannot run over a page."""
    width = len(table.titles) + 1
    printed = (re.sub(r"\\[a-z]+|[\\{}$^]", "", title) for title in titles.values())
    wrapped = max(map(len, printed)) > _LONGEST_UNWRAPPED
    first = r"p{0.28\linewidth}" if wrapped else "l"
    for number, page in enumerate(_pages(table.lines)):
        caption = f"{_escaped(table.caption)} {remarks}".strip()
        label = rf"\label{{tab:brainseg-{table.label}}}"
        continued = rf"\caption{{Table~\ref{{tab:brainseg-{table.label}}}, continued.}}"
        text = [r"\begin{table*}[tp]", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}"]
        text += [continued if number else rf"\caption{{{caption}}}{label}", r"\smallskip"]
        text += [rf"\begin{{tabular}}{{@{{}}{first}{'r' * (width - 1)}@{{}}}}", r"\toprule"]
        text.append(_row(map(_escaped, ["Method", *table.titles])))
        for heading, lines in groupby(page, lambda line: line.heading):
            text.append(r"\midrule")
            if heading:
                said = rf"\textit{{{_escaped(heading)}}}"
                text.append(_row([rf"\multicolumn{{{width}}}{{@{{}}l}}{{{said}}}"]))
            ragged = r"\raggedright " * wrapped
            text += [_row([ragged + titles[line.method], *line.cells]) for line in lines]
        yield "\n".join([*text, r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""])


def _pages(lines: Sequence[_LatexLine]) -> list[list[_LatexLine]]:
    pages, used, heading = list[list[_LatexLine]](), float(_MOST_LINES), ""
    for line in lines:
        height = 1 + len(line.method) // _LONGEST_UNWRAPPED + 1.5 * (line.heading != heading)
        if used + height > _MOST_LINES:
            pages.append([])
            used = 0
        pages[-1].append(line)
        used, heading = used + height, line.heading
    return pages


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    plain = re.sub(r"[\s\x00-\x1f\x7f]+", " ", unicodedata.normalize("NFC", text))
    return "".join(_SIGNS.get(sign, sign) for sign in plain).replace("--", "-{}-")


def _figure(value: Any, digits: int = 3) -> str:
    return "--" if pd.isna(value) else f"{value:z.{digits}f}".replace("-", "$-$")


def _p(value: float) -> str:
    return "$<$0.001" if value < 0.001 else _figure(value)


def _with_interval(row: Row, column: str, digits: int | None = None) -> str:
    if digits is None:
        digits = 1 if row.get(column, 0) >= 2 or "hd95" in column else 3
    mean, low, high = (_figure(row.get(column + end), digits) for end in ("", "_low", "_high"))
    return mean if low == "--" else f"{mean} [{low}, {high}]"
