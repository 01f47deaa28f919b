"""The page that sets methods side by side."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.progress import announce
from napari_brainseg.render import plots
from napari_brainseg.render.cluster_plots import pareto_front
from napari_brainseg.render.colours import label_colours
from napari_brainseg.render.origin import cautions_in
from napari_brainseg.render.overlays import overlay_png
from napari_brainseg.render.page import environment, write_page

_BARS = {"dice": "Dice", "psnr_db": "PSNR, dB", "seconds": "Seconds"}
_CARD_PLOT_INCHES = (3.4, 2.4)
_COUNTS = ["tp", "fp", "fn", "tn", "overall_accuracy", "minkowski"]


@dataclass(frozen=True, eq=False)
class Attempt:
    """One entry of a comparison. It has a `result`, an `error`, or both if scoring failed.

    Attributes
    ----------
    revealed : ndarray of bool, optional
        The voxels whose true class the method was shown.
    labels : Scan, optional
        Another tool's labels, which are scored in place of `result`: their kind may be unknown.
    """

    title: str
    result: Result | None = None
    seconds: float | None = None
    error: str = ""
    code: str = ""
    regions: pd.DataFrame | None = None
    revealed: Mask | None = None
    labels: Scan | None = None


def write_comparison(
    path: str | PathLike[str],
    scan: Scan,
    runs: Sequence[Attempt],
    metrics: pd.DataFrame,
    truth: Labels | None,
    *,
    overwrite: bool,
    inputs: Iterable[str | PathLike[str]],
) -> None:
    """Write the table, its plots, and a card of pictures for each run."""
    contrast, image = next(iter(scan.images.items()))
    scored = [run.regions.assign(method=run.title) for run in runs if run.regions is not None]
    regions = pd.concat(scored).set_index("method").reset_index() if scored else None
    slice_of = "labels" if truth is None else "truth, which is outlined in white"
    write_page(
        path,
        environment().get_template("comparison.html"),
        overwrite=overwrite,
        inputs=inputs,
        name=scan.name,
        about=f"{', '.join(scan.images)}: {scan.grid}.",
        notes=[
            *scan.notes,
            *cautions_in(metrics),
            "Times include preparation, and the loading of any library first used.",
        ],
        metrics=metrics.drop(columns="error"),
        plots=_bar_plots(metrics),
        about_overlays=f"Each shows the {contrast} on the slice with most of the {slice_of}.",
        cards=(_card(run, scan, image, truth) for run in runs),
        regions=None if regions is None else regions.drop(columns=_COUNTS),
    )


def _bar_plots(metrics: pd.DataFrame) -> dict[str, bytes]:
    def plot(column: str) -> bytes:
        rows = metrics[metrics[column].astype(float) < float("inf")]
        names, values = rows["method"].tolist(), rows[column].tolist()
        return plots.as_png(
            lambda figure: plots.bars(figure.add_subplot(), names, values, _BARS[column]),
            (5.0, 0.8 + 0.3 * len(metrics)),
        )

    merit = "dice" if "dice" in metrics else "psnr_db"
    return {_BARS[column]: plot(column) for column in (merit, "seconds") if column in metrics}


def _card(run: Attempt, scan: Scan, image: NDArray[Any], truth: Labels | None) -> dict[str, Any]:
    announce("Writing the report")
    card = {"title": run.title, "error": run.error, "code": run.code}
    if (result := run.result) is None:
        return card | {"overlay": None, "plots": {}, "notes": ()}
    drawn = {}
    if result.kind in ("clusters", "tissue"):
        drawn["Histogram"] = lambda figure: plots.histogram(
            figure.add_subplot(), image, result.labels, kind=result.kind
        )
    if archive := result.details.get("archive"):
        drawn["Pareto front"] = lambda figure: pareto_front(figure.add_subplot(), archive)
    notes = [note for note in result.notes if note not in scan.notes]
    if run.revealed is not None:
        notes.append(f"It was shown {run.revealed.sum():,} true labels, and scored on the rest.")
    return card | {
        "overlay": overlay_png(image, result.labels, result.grid, kind=result.kind, truth=truth),
        "names": result.names,
        "colours": label_colours(result.kind, result.names),
        "plots": {title: plots.as_png(draw, _CARD_PLOT_INCHES) for title, draw in drawn.items()},
        "notes": notes,
        "doubts": result.doubts,
    }
