"""The part of a report that covers several visits: the curve, and the tables of change."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from napari_brainseg.render.colours import PART_COLOURS, SEVERAL
from napari_brainseg.render.plots import tidy

if TYPE_CHECKING:
    import pandas as pd

# A region of one label has its colour. The others are grey, and differ in their dashes.
_LINES = {
    "lesions": (PART_COLOURS["lesions"], "-"),
    "whole": (SEVERAL, "-"),
    "core": (SEVERAL, "--"),
    "enhancing": (PART_COLOURS["enhancing"], "-"),
}


@dataclass(frozen=True, eq=False)
class Course:
    """What a page or slide shows of a change.

    Attributes
    ----------
    summary : sequence of str
        A headline, and further sentences.
    totals : DataFrame
        The rows of `Change.table` for all lesions together.
    tables : mapping
        By title, each column's cells.
    unlisted : int
        How many lesions the tables leave out.
    side_by_side : callable
        Draws the first visit, the last and the change on a figure, in a font of some size.
    legend : mapping of str to str
        The colours of the change.
    """

    summary: Sequence[str]
    totals: "pd.DataFrame"
    tables: Mapping[str, Mapping[str, Sequence[str]]]
    unlisted: int
    side_by_side: Callable[[FigureBase, float], None]
    legend: Mapping[str, str]


def volume_curve(axes: Axes, totals: "pd.DataFrame") -> None:
    """Each region's volume over the visits. A bar is the error of the change from baseline."""
    column, unit = ("volume_ml", "mL") if "volume_ml" in totals else ("volume_px", "voxels")
    for region, rows in totals.dropna(subset=column).groupby("region", sort=False):
        colour, dashes = _LINES[str(region)]
        errors = rows["error_percent"].fillna(0) / 100 * rows[column].iloc[0]
        axes.errorbar(
            rows["visit"],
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
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Visit", ylabel=f"Volume ({unit})", ylim=(0, axes.get_ylim()[1] * 1.05))
    axes.set_xlim(0.8, totals["visit"].max() + 0.2)
    above: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0}
    axes.legend(ncols=3, frameon=False, fontsize="small", columnspacing=1, **above)
    tidy(axes)
