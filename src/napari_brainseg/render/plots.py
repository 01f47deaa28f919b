"""Plots that draw on given axes, in whatever text and background colours those have."""

from collections.abc import Callable, Mapping, Sequence
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.render.colours import PART_COLOURS, SEVERAL, colour_number, label_colours

if TYPE_CHECKING:
    import pandas as pd

_BINS, _CASE_BINS = 96, 24
_MOST_VOXELS = 400_000
_TOP_PERCENTILE = 99.95  # Brighter voxels would squeeze a histogram to the left. Not tuned.
_MOST_IN_LEGEND = 10
# Each measure's title, and whether high is good.
MEASURES = {
    "dice": ("Dice", True),
    "overall_accuracy": ("Accuracy", True),
    "xie_beni": ("Xie-Beni", False),
    "sym": ("Sym", True),
    "i_index": ("I index", True),
    "minkowski": ("Minkowski score", False),
    "seconds": ("Seconds", None),
}
_SWEPT = ("dice", "overall_accuracy", "xie_beni", "sym", "i_index", "seconds")
# A region of one label has its colour. The others are grey, and differ in their dashes.
_LINES = {
    "lesions": (PART_COLOURS["lesions"], "-"),
    "whole": (SEVERAL, "-"),
    "core": (SEVERAL, "--"),
    "enhancing": (PART_COLOURS["enhancing"], "-"),
}


def as_png(draw: Callable[[Figure], object], size: tuple[float, float] = (5.0, 3.2)) -> bytes:
    """A PNG of what `draw` puts on a new figure of `size` inches."""
    return saved_as("png", draw, size)


def saved_as(format: str, draw: Callable[[Figure], object], size: tuple[float, float]) -> bytes:
    """As `as_png`, in any of Matplotlib's formats."""
    figure, file = Figure(figsize=size, dpi=130, layout="constrained"), BytesIO()
    draw(figure)
    figure.savefig(file, format=format)
    return file.getvalue()


def tidy(axes: Axes) -> None:
    """Leave only the left and lower lines of the frame."""
    axes.spines[["top", "right"]].set_visible(False)


def histogram(
    axes: Axes,
    image: NDArray[Any],
    labels: Labels,
    *,
    kind: str = "clusters",
    names: Mapping[int, str] | None = None,
    legend: bool = True,
) -> None:
    """The labelled voxels' intensities, stacked and coloured by label."""
    inside = (labels != 0) & np.isfinite(image)
    every = max(np.count_nonzero(inside) // _MOST_VOXELS, 1)
    values, classes = image[inside][::every].astype(float), labels[inside][::every]
    axes.set(xlabel="Intensity", ylabel="Voxels")
    tidy(axes)
    if not values.size:
        return
    low, high = np.percentile(values, [0, _TOP_PERCENTILE])
    edges = np.histogram_bin_edges(values, _BINS, (low, high))
    if len(levels := np.unique(values)) > 1:
        # Bins that hold unequal numbers of stored levels would draw a comb.
        step = np.diff(levels).min()
        width = step * np.ceil((edges[1] - edges[0]) / step)
        edges = np.arange(low - step / 2, high + width + step, width)
    below = np.zeros(len(edges) - 1)
    colours = label_colours(kind, values_in(classes))
    for value, colour in colours.items():
        above = below + every * np.histogram(values[classes == value], edges)[0]
        name = (names or {}).get(value, str(value))
        axes.stairs(above, edges, baseline=below, fill=True, color=colour, label=name)
        below = above
    if legend and len(colours) <= _MOST_IN_LEGEND:
        axes.legend(frameon=False, fontsize="small")


def distributions_of(
    title: str, regions: Mapping[str, "tuple[pd.Series, str]"], figure: Figure
) -> None:
    """A histogram of a measure over a cohort for each region, given its values and colour."""
    top = 1 if title == "Dice" else max(values.max() for values, _ in regions.values()) or 1
    rows = figure.subplots(len(regions), sharex=True, squeeze=False)[:, 0]
    for axes, (region, (values, colour)) in zip(rows, regions.items(), strict=True):
        axes.hist(values, bins=_CASE_BINS, range=(0, top), color=colour)
        axes.set_ylabel(region, rotation=0, ha="right", va="center", parse_math=False)
        axes.yaxis.set_major_locator(MaxNLocator(2, integer=True))
        tidy(axes)
    rows[0].set_title("Number of cases", loc="left", fontsize="small")
    rows[-1].set_xlabel(title)


def bars(axes: Axes, names: Sequence[str], values: Sequence[float], label: str) -> None:
    """One labelled bar per entry, the first on top."""
    drawn = axes.barh(range(len(names)), values, color=colour_number(1))
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.bar_label(drawn, fmt="%.3g", padding=3, fontsize="small")
    axes.margins(x=0.15)
    axes.invert_yaxis()
    axes.set_xlabel(label)
    tidy(axes)


def sweep_curves(figure: Figure, frame: "pd.DataFrame") -> None:
    """Each measure in `sweep`'s table against k, with its best k marked."""
    columns = [name for name in _SWEPT if name in frame and frame[name].notna().any()]
    rows = -(-len(columns) // 2)
    for number, column in enumerate(columns, 1):
        axes, (title, high) = figure.add_subplot(rows, 2, number), MEASURES[column]
        axes.plot(frame["k"], frame[column], ".-", color=colour_number(6))
        if high is not None:
            best = frame.loc[frame[column].idxmax() if high else frame[column].idxmin()]
            axes.plot(best["k"], best[column], "o", color=colour_number(2))
            title += f" (best: {best['k']})"
        axes.set_title(title, fontsize="medium")
        axes.set_xlabel("Clusters, k" if number > len(columns) - 2 else "")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        tidy(axes)


def volume_curve(axes: Axes, totals: "pd.DataFrame") -> None:
    """Each region's volume by day, or else by visit. A bar is the error of the change."""
    dated = totals["days"].max() > 0
    column, unit = ("volume_ml", "mL") if "volume_ml" in totals else ("volume_px", "voxels")
    for region, rows in totals.dropna(subset=column).groupby("region", sort=False):
        colour, dashes = _LINES[str(region)]
        errors = rows["error_percent"].fillna(0) / 100 * rows[column].iloc[0]
        axes.errorbar(
            rows["days" if dated else "visit"],
            rows[column],
            errors,
            color=colour,
            linestyle=dashes,
            marker="o",
            markeredgecolor="#444444",
            ecolor=SEVERAL,
            capsize=3,
            linewidth=2,
            label=region,
        )
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=(1, 2, 5, 10)))
    axes.set(ylabel=f"Volume ({unit})", ylim=(0, axes.get_ylim()[1] * 1.05))
    if dated:
        axes.set_xlabel("Days from the first visit")
    else:
        axes.set(xlabel="Visit", xlim=(0.8, totals["visit"].max() + 0.2))
    above: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0}
    if len(axes.containers) > 1:
        axes.legend(ncols=3, frameon=False, fontsize="small", columnspacing=1, **above)
    tidy(axes)
