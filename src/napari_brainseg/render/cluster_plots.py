"""Plots of how a clustering came about."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels
from napari_brainseg.render.colours import SEVERAL, colour_number
from napari_brainseg.render.plots import MEASURES, histogram, tidy

CLICKABLE = "clickable"  # The `gid` of a line whose points a widget lets the user choose.
_MEMBERSHIP_BINS = 64
_MOST_VOXELS = 100_000
_UNIT_AREAS = 8, 170  # in square points, for a unit with no hits and the one with the most


def cluster_histogram(
    figure: Figure,
    image: NDArray[Any],
    labels: Labels,
    centres: Sequence[float] = (),
    memberships: Image | None = None,
) -> None:
    """The histogram by cluster with a dashed line at each centre, under any memberships.

    `memberships` has a map for each cluster along its first axis. A curve is their mean over the
    voxels of each intensity, so it also holds with several contrasts or with smoothing.
    """
    heights = [2] if memberships is None else [1, 2]
    rows = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    histogram(rows[-1], image, labels, legend=False)
    span = rows[-1].get_xlim()
    if memberships is not None:
        _membership_curves(rows[0], image, labels, memberships, span)
    for axes in rows:
        for centre in centres:
            axes.axvline(centre, color=axes.xaxis.label.get_color(), lw=0.8, ls="--")
    rows[-1].set_xlim(span)
    if len(centres):
        rows[-1].set_xlabel("Intensity, with each centre dashed")


def _membership_curves(
    axes: Axes, image: NDArray[Any], labels: Labels, memberships: Image, span: tuple[float, float]
) -> None:
    inside = np.flatnonzero((labels != 0) & np.isfinite(image))
    at = np.unravel_index(inside[:: len(inside) // _MOST_VOXELS + 1], labels.shape)
    values = image[at].astype(float)

    def sums(weights: NDArray[Any] | None) -> NDArray[Any]:
        return np.histogram(values, _MEMBERSHIP_BINS, span, weights=weights)[0]

    filled = (counts := sums(None)) > 0
    levels = sums(values)[filled] / counts[filled]
    for number, shares in enumerate(memberships, 1):
        means = sums(shares[at].astype(float))[filled] / counts[filled]
        axes.plot(levels, means, color=colour_number(number))
    axes.set(ylim=(-0.05, 1.05), yticks=[0, 1])
    axes.set_title("Membership", loc="left", fontsize="medium", pad=2)
    tidy(axes)


def lattice(axes: Axes, details: Mapping[str, Any]) -> None:
    """A self-organising map's units and edges, from the `details` of its result."""
    positions, hits = details["positions"], details["hits"]
    axes.add_collection(LineCollection(positions[details["edges"]], colors=SEVERAL, lw=0.6))
    colours = [colour_number(cluster + 1) for cluster in details["unit_clusters"]]
    areas = np.interp(hits, (0, hits.max()), _UNIT_AREAS)
    axes.scatter(positions[:, 0], positions[:, 1], s=areas, c=colours, linewidths=0, zorder=2)
    changes = ": {grown} grown, {pruned} pruned".format(**details) if "grown" in details else ""
    axes.set_title(f"{len(hits)} units{changes}", fontsize="medium")
    axes.set_xlabel("A unit's colour is its cluster,\nand its area grows with its voxels")
    axes.set(xticks=[], yticks=[])
    axes.margins(0.1)
    axes.spines[:].set_visible(False)


def pareto_front(axes: Axes, archive: Sequence[Mapping[str, Any]]) -> None:
    """The first and last objectives of a result's ``details["archive"]``, coloured by k."""
    across, *_, up = (name for name in MEASURES if name in archive[0])
    points = np.array([(member[across], member[up]) for member in archive])
    counts = np.array([member["n_clusters"] for member in archive])
    axes.plot(*points.T, ls="none", gid=CLICKABLE)
    for k in np.unique(counts):
        axes.plot(*points[counts == k].T, "o", ms=4, color=colour_number(k), label=f"k = {k}")
    chosen = next(member for member in archive if member["chosen"])
    ring: dict[str, Any] = {"ms": 11, "mfc": "none", "color": axes.xaxis.label.get_color()}
    axes.plot(chosen[across], chosen[up], "o", label="chosen", **ring)
    for axis, name in ((axes.xaxis, across), (axes.yaxis, up)):
        title, high = MEASURES[name]
        axis.set_label_text(f"{title} ({'high' if high else 'low'} is good)")
    axes.margins(0.1)
    # Beside the axes, its dots neither hide members nor pass for them.
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    axes.legend(fontsize="small", frameon=False, handletextpad=0.2, labelspacing=0.4, **beside)
    tidy(axes)
