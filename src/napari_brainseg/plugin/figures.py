"""Plots as pixels, so that they can be drawn off the main thread."""

from collections.abc import Callable
from threading import Lock
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

DrawPlot: TypeAlias = Callable[["Figure"], Any]

_DOTS_PER_INCH = 80
_drawing = Lock()  # Matplotlib is not safe on two threads at once.


def render(
    plot: DrawPlot, size: tuple[int, int], colour: str, zoom: float = 1.0
) -> NDArray[np.uint8]:
    """RGBA pixels on a transparent background, `zoom` times the (width, height) of `size`."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    with _drawing:
        inches = size[0] / _DOTS_PER_INCH, size[1] / _DOTS_PER_INCH
        figure = Figure(inches, dpi=_DOTS_PER_INCH * zoom, layout="constrained")
        plot(figure)
        _recolour(figure, colour)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        return np.array(canvas.buffer_rgba())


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


def cluster_plots(scan: Scan, clusters: Result) -> dict[str, DrawPlot]:
    """The histogram by cluster, and the Pareto front where the method keeps one."""

    def histogram(figure: "Figure") -> None:
        from napari_brainseg.render import plots

        plots.histogram(figure.subplots(), next(iter(scan.images.values())), clusters.labels)

    def pareto_front(figure: "Figure") -> None:
        from napari_brainseg.render import plots

        plots.pareto_front(figure.subplots(), clusters.details["archive"])

    found: dict[str, DrawPlot] = {"Histogram": histogram}
    return found | {"Pareto front": pareto_front} if "archive" in clusters.details else found


def sweep_plot(frame: "pd.DataFrame") -> DrawPlot:
    def curves(figure: "Figure") -> None:
        from napari_brainseg.render import plots

        plots.sweep_curves(figure, frame)

    return curves
