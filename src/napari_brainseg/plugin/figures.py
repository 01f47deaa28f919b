"""Plots as pixels, so that they can be drawn off the main thread."""

from collections.abc import Callable
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.evaluate.overlap import values_in

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

DrawPlot: TypeAlias = Callable[["Figure"], Any]

_DOTS_PER_INCH = 80
_drawing = Lock()  # Matplotlib is not safe on two threads at once.


class Rendered(NamedTuple):
    """RGBA pixels, and the (n, 2) places of any points to click, from the top left of its size."""

    pixels: NDArray[np.uint8]
    clickable: NDArray[np.float64]


def render(plot: DrawPlot, size: tuple[int, int], colour: str, zoom: float = 1.0) -> Rendered:
    """A plot on a transparent background, `zoom` times the (width, height) of `size`."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    from napari_brainseg.render.cluster_plots import CLICKABLE

    with _drawing:
        inches = size[0] / _DOTS_PER_INCH, size[1] / _DOTS_PER_INCH
        figure = Figure(inches, dpi=_DOTS_PER_INCH * zoom, layout="constrained")
        plot(figure)
        _recolour(figure, colour)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        lines: list[Any] = figure.findobj(lambda part: part.get_gid() == CLICKABLE)
        places = [line.get_transform().transform(line.get_xydata()) / zoom for line in lines]
        clickable = np.vstack([np.empty((0, 2)), *places]) * (1, -1) + (0, size[1])
        return Rendered(np.array(canvas.buffer_rgba()), clickable)


def _recolour(figure: "Figure", colour: str) -> None:
    """Matplotlib's style is the whole process's, so the figure's own parts are set instead."""
    from matplotlib import rcParams
    from matplotlib.colors import same_color
    from matplotlib.legend import Legend
    from matplotlib.lines import Line2D
    from matplotlib.text import Text

    figure.set_facecolor("none")
    for axes in figure.axes:
        axes.set_facecolor("none")
        axes.tick_params(which="both", colors=colour)
        axes.spines[:].set_color(colour)
    for part in figure.findobj():
        if isinstance(part, Legend):
            part.get_frame().set_facecolor("none")
        elif isinstance(part, Text | Line2D) and same_color(
            part.get_color(), rcParams["text.color"]
        ):
            part.set_color(colour)


def cluster_plots(scan: Scan, result: Result) -> dict[str, DrawPlot]:
    """Those that suit a clustering, or a pipeline's clusters. It loads Matplotlib."""
    from napari_brainseg.render.cluster_plots import cluster_histogram, lattice, pareto_front

    image, details = next(iter(scan.images.values())), result.details

    def histogram(figure: "Figure") -> None:
        if result.kind == "clusters":
            centres = details["centres"][:, 0]
            cluster_histogram(figure, image, result.labels, centres, result.probabilities)
        else:
            # A pipeline's own centres are those of a filtered and rescaled image.
            clusters = result.stages["clusters"]
            means = [np.nanmean(image[clusters == each]) for each in values_in(clusters)]
            cluster_histogram(figure, image, clusters, means)
            figure.axes[0].set_xlabel("Input intensity, with each mean dashed")

    def front(figure: "Figure") -> None:
        pareto_front(axes := figure.subplots(), details["archive"])
        axes.set_title("Click a solution to see its labels", fontsize="medium")

    offered: dict[str, tuple[DrawPlot, bool]] = {
        "Histogram": (histogram, result.kind == "clusters" or "clusters" in result.stages),
        "Lattice": (lambda figure: lattice(figure.subplots(), details), "edges" in details),
        "Pareto front": (front, "archive" in details),
    }
    return {title: plot for title, (plot, suits) in offered.items() if suits}


def sweep_plot(frame: "pd.DataFrame") -> DrawPlot:
    def curves(figure: "Figure") -> None:
        from napari_brainseg.render import plots

        plots.sweep_curves(figure, frame)

    return curves
