"""Plots as pixels, so that they can be drawn off the main thread."""

from collections.abc import Callable
from threading import Lock
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.result import Result
from napari_brainseg.scan import Scan

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Plot: TypeAlias = Callable[["Figure"], Any]

_DOTS_PER_INCH = 80
_drawing = Lock()  # Matplotlib's style is global.


def render(plot: Plot, size: tuple[int, int], ink: str, zoom: float = 1.0) -> NDArray[np.uint8]:
    """RGBA pixels on a clear ground, `zoom` times the (width, height) of `size`."""
    from matplotlib import rc_context
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    inked = ("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color")
    clear = ("figure.facecolor", "axes.facecolor", "legend.facecolor")
    style: Any = dict.fromkeys(inked, ink) | dict.fromkeys(clear, "none")
    with _drawing, rc_context(style):
        inches = size[0] / _DOTS_PER_INCH, size[1] / _DOTS_PER_INCH
        figure = Figure(inches, dpi=_DOTS_PER_INCH * zoom, layout="constrained")
        plot(figure)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        return np.array(canvas.buffer_rgba())


def plots_of(scan: Scan, clusters: Result) -> dict[str, Plot]:
    """The histogram by cluster, and the Pareto front where the method keeps one."""

    def histogram(figure: "Figure") -> None:
        from napari_brainseg.report import plots

        plots.histogram(figure.subplots(), next(iter(scan.images.values())), clusters.labels)

    def pareto_front(figure: "Figure") -> None:
        from napari_brainseg.report import plots

        plots.pareto_front(figure.subplots(), clusters.details["archive"])

    found: dict[str, Plot] = {"Histogram": histogram}
    return found | {"Pareto front": pareto_front} if "archive" in clusters.details else found


def sweep_plot(frame: "pd.DataFrame") -> Plot:
    def curves(figure: "Figure") -> None:
        from napari_brainseg.report import plots

        plots.sweep_curves(figure, frame)

    return curves
