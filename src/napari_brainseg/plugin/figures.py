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

Plot: TypeAlias = Callable[["Figure"], Any]

_DOTS_PER_INCH = 80
_drawing = Lock()  # Matplotlib is not safe on two threads at once.


def render(plot: Plot, size: tuple[int, int], ink: str, zoom: float = 1.0) -> NDArray[np.uint8]:
    """RGBA pixels on a clear ground, `zoom` times the (width, height) of `size`."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    with _drawing:
        inches = size[0] / _DOTS_PER_INCH, size[1] / _DOTS_PER_INCH
        figure = Figure(inches, dpi=_DOTS_PER_INCH * zoom, layout="constrained")
        plot(figure)
        _recolour(figure, ink)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        return np.array(canvas.buffer_rgba())


def _recolour(figure: "Figure", ink: str) -> None:
    """Matplotlib's style is the whole process's, so the figure's own parts are set instead."""
    from matplotlib import rcParams
    from matplotlib.colors import same_color
    from matplotlib.legend import Legend
    from matplotlib.lines import Line2D
    from matplotlib.text import Text

    figure.set_facecolor("none")
    for axes in figure.axes:
        axes.set_facecolor("none")
        axes.tick_params(which="both", colors=ink)
        axes.spines[:].set_color(ink)
    for part in figure.findobj():
        if isinstance(part, Legend):
            part.get_frame().set_facecolor("none")
        elif isinstance(part, Text | Line2D) and same_color(
            part.get_color(), rcParams["text.color"]
        ):
            part.set_color(ink)


def plots_of(scan: Scan, clusters: Result) -> dict[str, Plot]:
    """The histogram by cluster, and the Pareto front where the method keeps one."""

    def histogram(figure: "Figure") -> None:
        from napari_brainseg.render import plots

        plots.histogram(figure.subplots(), next(iter(scan.images.values())), clusters.labels)

    def pareto_front(figure: "Figure") -> None:
        from napari_brainseg.render import plots

        plots.pareto_front(figure.subplots(), clusters.details["archive"])

    found: dict[str, Plot] = {"Histogram": histogram}
    return found | {"Pareto front": pareto_front} if "archive" in clusters.details else found


def sweep_plot(frame: "pd.DataFrame") -> Plot:
    def curves(figure: "Figure") -> None:
        from napari_brainseg.render import plots

        plots.sweep_curves(figure, frame)

    return curves
