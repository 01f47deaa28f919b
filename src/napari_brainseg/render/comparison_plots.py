"""Plots of methods compared over a cohort. Each takes the figure last."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from napari_brainseg.render.colours import colour_number
from napari_brainseg.render.page import number
from napari_brainseg.render.plots import bars, tidy

_JITTER = 0.25
_LONGEST_NAME = 36
_PANEL_INCHES = 3.2, 2.3


class Plot(NamedTuple):
    """What draws on a figure, and the figure's size in inches."""

    draw: Callable[[Figure], object]
    size: tuple[float, float]


def _short(names: Sequence[str]) -> list[str]:
    half = _LONGEST_NAME // 2
    return [f"{n[:half]}…{n[-half:]}" if len(n) > _LONGEST_NAME + 1 else n for n in names]


def score_dots(subjects: pd.DataFrame, means: pd.DataFrame, title: str, figure: Figure) -> None:
    """A dot for each subject in each column, under that entry's row of (mean, low, high)."""
    axes, rows = figure.add_subplot(), np.arange(subjects.shape[1])
    jitter = np.random.default_rng(0).uniform(-_JITTER, _JITTER, (len(subjects), 1))
    dots = subjects.to_numpy(float).ravel(), (rows + jitter).ravel()
    axes.plot(*dots, ".", color=colour_number(6), alpha=0.7, mew=0)
    mean, low, high = means.to_numpy(float).T
    axes.hlines(rows, low, high, color=colour_number(2), lw=2, zorder=3)
    axes.plot(mean, rows, "D", color=colour_number(2), ms=5, zorder=3)
    axes.set_yticks(rows, _short(subjects.columns), parse_math=False)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel(f"{title}: mean, 95% interval", parse_math=False)
    tidy(axes)


def differences(subjects: pd.DataFrame, pairs: pd.DataFrame, title: str, figure: Figure) -> None:
    """As `score_dots`, for one entry's difference from each other, with the tests in `pairs`."""
    said = [f"p = {p:.3f}" if p >= 0.001 else "p < 0.001" for p in pairs["p_holm"]]
    score_dots(subjects, pairs[["difference", "difference_low", "difference_high"]], title, figure)
    axes = figure.axes[0]
    axes.axvline(0, color="grey", lw=0.8, zorder=0)
    right = axes.secondary_yaxis("right")
    right.set_yticks(range(len(said)), said, fontsize="small")
    right.tick_params(length=0)
    right.spines[:].set_visible(False)


def groups(table: pd.DataFrame, metric: str, title: str, figure: Figure) -> None:
    """Each entry's mean and interval within each group, from a comparison's `groups`."""
    axes, sizes = figure.add_subplot(), table.groupby("group", sort=False)["subjects"].max()
    entries, lines = table.groupby("method", sort=False), []
    for at, (_, own) in enumerate(entries):
        rows = sizes.index.get_indexer(own["group"]) + 0.7 * ((at + 0.5) / len(entries) - 0.5)
        colour = colour_number(at + 1)
        axes.hlines(rows, own[f"{metric}_low"], own[f"{metric}_high"], color=colour, lw=1.5)
        lines += axes.plot(own[metric], rows, "D", color=colour, ms=4)
    names = [f"{name} (n = {n})" for name, n in zip(_short(sizes.index), sizes, strict=True)]
    axes.set_yticks(range(len(sizes)), names, parse_math=False)
    axes.set_ylim(len(sizes) - 0.5, -0.5)
    axes.set_xlabel(f"{title}: mean, 95% interval", parse_math=False)
    above: dict[str, Any] = {"loc": "outside upper center", "ncols": 2, "frameon": False}
    legend = figure.legend(lines, _short(table["method"].unique()), fontsize="small", **above)
    for text in legend.get_texts():
        text.set_parse_math(False)
    tidy(axes)


def bland_altman_grid(panels: Sequence[tuple[Any, pd.DataFrame]]) -> Plot:
    """`bland_altman` for each of its pairs of arguments."""
    methods = list(dict.fromkeys(row.method for row, _ in panels))
    regions = list(dict.fromkeys((row.region, row.unit) for row, _ in panels))
    # A row for each entry and a column for each region, or with one region two entries to a row.
    columns = len(regions) if len(regions) > 1 else min(len(methods), 2)
    rows = -(-len(methods) * len(regions) // columns)

    def draw(figure: Figure) -> None:
        for row, sizes in panels:
            place = methods.index(row.method) * len(regions) + regions.index((row.region, row.unit))
            bland_altman(figure.add_subplot(rows, columns, place + 1), row, sizes)

    return Plot(draw, (columns * _PANEL_INCHES[0], rows * _PANEL_INCHES[1]))


def bland_altman(axes: Axes, row: Any, sizes: pd.DataFrame) -> None:
    """Each run's error against its mean of `found` and `true`, with a `row` of the agreement."""
    mean, error = (sizes["found"] + sizes["true"]) / 2, sizes["found"] - sizes["true"]
    for failed, marker in ((False, "."), (True, "x")):
        own = sizes["failed"] == failed
        axes.plot(mean[own], error[own], marker, color=colour_number(1), ms=7, mew=failed)
    axes.axhline(0, color="grey", lw=0.8, zorder=0)
    axes.axhline(row.bias, color=colour_number(2), lw=1.5)
    said = f"bias {number(row.bias)}" + f", ICC {row.icc:.2f}" * pd.notna(row.icc)
    for limit in filter(pd.notna, (row.lower_limit, row.upper_limit)):
        axes.axhline(limit, color=colour_number(2), lw=1, ls="--")
    title = f"{_short([row.method])[0]}, {row.region}\n{said}, n = {row.subjects}"
    axes.set_title(title, fontsize="small", parse_math=False)
    axes.set_xlabel(f"Mean of method and truth ({row.unit})", fontsize="small")
    axes.set_ylabel(f"Method − truth ({row.unit})", fontsize="small")
    axes.tick_params(labelsize="small")
    axes.locator_params(nbins=5)
    tidy(axes)


def tests(pairs: pd.DataFrame, order: Sequence[str], level: float, figure: Figure) -> None:
    """Each pair's corrected p in a triangle, with the significant ones coloured."""
    axes, place = figure.add_subplot(), {name: at for at, name in enumerate(order)}
    for first, second, p in pairs[["method", "against", "p_holm"]].itertuples(index=False):
        x, y, significant = place[first], place[second], p < level
        colour, alpha = (colour_number(6), 0.6) if significant else ("grey", 0.15)
        axes.bar(x, 0.92, 0.96, y - 0.46, color=colour, alpha=alpha)
        said = "<.01" if p < 0.01 else f"{p:.2f}".removeprefix("0").replace("1.00", "1")
        axes.text(x, y, said, ha="center", va="center", fontsize="small")
    numbered = [f"{name}  {at}" for at, name in enumerate(_short(order), 1)]
    axes.set_yticks(range(len(order)), numbered, parse_math=False)
    axes.set_xticks(range(len(order) - 1), map(str, range(1, len(order))))
    axes.set(xlim=(-0.5, len(order) - 1.5), ylim=(len(order) - 0.5, -0.5))
    axes.set_xlabel(f"Corrected p, coloured below {level}")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def times(seconds: pd.Series, figure: Figure) -> None:
    """Each entry's time."""
    bars(figure.add_subplot(), _short(seconds.index), seconds.tolist(), "Median seconds per case")


def against_k(
    curves: Mapping[str, pd.DataFrame], levels: Mapping[str, float], title: str, figure: Figure
) -> None:
    """Up to two named curves of (mean, low, high) by k, and other entries' `levels`."""
    axes = figure.add_subplot()
    for (name, curve), colour in zip(curves.items(), (colour_number(6), "grey"), strict=False):
        mean, low, high = curve.to_numpy(float).T
        axes.fill_between(curve.index, low, high, color=colour, alpha=0.2, lw=0)
        axes.plot(curve.index, mean, ".-", color=colour, label=name)
    for at, (label, level) in enumerate(levels.items(), 2):
        # Dashes of unlike lengths keep two equal levels in view.
        axes.axhline(level, dashes=(12 / at**2, 2), color=colour_number(at), label=label)
    axes.set(xlabel="Clusters, k", ylabel=f"{title}, with 95% interval")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small")
    tidy(axes)
