"""Plots of methods compared over a cohort. Each takes the figure last."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from napari_brainseg.render.colours import colour_number
from napari_brainseg.render.plots import bars, tidy

_JITTER = 0.25
_LONGEST_NAME = 36


class Plot(NamedTuple):
    """What draws on a figure, and the figure's size in inches."""

    draw: Callable[[Figure], object]
    size: tuple[float, float]


def _short(names: Sequence[str]) -> list[str]:
    half = _LONGEST_NAME // 2
    return [f"{n[:half]}…{n[-half:]}" if len(n) > _LONGEST_NAME + 1 else n for n in names]


def scores(subjects: pd.DataFrame, means: pd.DataFrame, title: str, figure: Figure) -> None:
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
    swept: pd.DataFrame, levels: Mapping[str, float], name: str, title: str, figure: Figure
) -> None:
    """The curve of (mean, low, high) by k that is called `name`, and others' `levels`."""
    axes = figure.add_subplot()
    mean, low, high = swept.to_numpy(float).T
    axes.fill_between(swept.index, low, high, color=colour_number(6), alpha=0.2, lw=0)
    axes.plot(swept.index, mean, ".-", color=colour_number(6), label=f"{name}, with 95% interval")
    for number, (label, level) in enumerate(levels.items(), 2):
        # Dashes of unlike lengths keep two equal levels in view.
        axes.axhline(level, dashes=(12 / number**2, 2), color=colour_number(number), label=label)
    axes.set(xlabel="Clusters, k", ylabel=title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small")
    tidy(axes)
