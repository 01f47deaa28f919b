"""One patient's picture for a slide."""

from collections.abc import Iterable
from os import PathLike
from textwrap import fill, shorten
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from napari_brainseg import __version__
from napari_brainseg.files.atomic import writing_whole
from napari_brainseg.measures.response import CAVEAT
from napari_brainseg.render.patient import PatientReport, png_on_black, spelt

_SLIDE_INCHES, _SLIDE_DPI = (16, 9), 120
_LINE_LENGTH = 145  # characters


def write_slide(
    path: str | PathLike[str],
    report: PatientReport,
    *,
    overwrite: bool = False,
    inputs: Iterable[str | PathLike[str]] = (),
) -> None:
    """Write a 1920 × 1080 PNG of the largest lesion, or of a change. It does not name the scan."""

    def draw(figure: Figure) -> None:
        rows = figure.add_gridspec(3, height_ratios=(1.6, 5.6, 1.8))
        top, middle, bottom = (figure.add_subfigure(rows[at], facecolor="black") for at in range(3))
        style: dict[str, Any] = {"color": "white", "parse_math": False}
        lesions = report.main_lesions
        title = report.captions[lesions[0]] if lesions else report.summary[0]
        about = [f"{report.summary[0]}." * bool(lesions), *report.summary[1:]]
        legends = [report.legend]
        if change := report.change:
            title, about = change.headline, list(change.findings[:2])
            legends.append(dict(change.legend))
            change.ends(middle, 15)
            if response := change.response:
                title, about = response.name, [response.reason, f"{title}.", CAVEAT]
        elif lesions:
            report.slices.lesion(middle, 15, lesions[0])
        elif report.description.shift:
            report.slices.midline(middle, font=15)
        top.text(0.025, 0.7, title, size=19, weight="bold", **style)
        top.text(
            0.025,
            0.62,
            fill(" ".join(about).strip(), _LINE_LENGTH, max_lines=4),
            size=13,
            va="top",
            **style,
        )
        key: dict[str, Any] = {"frameon": False, "labelcolor": "white", "fontsize": 15}
        for row, legend in enumerate(filter(None, legends)):
            swatches = [Patch(color=colour, label=name) for name, colour in legend.items()]
            key["bbox_to_anchor"] = 0.5, 1.05 - 0.18 * row
            bottom.legend(handles=swatches, loc="upper center", ncols=len(swatches), **key)
        if report.doubts:
            check = shorten(f"Check: {' '.join(report.doubts)}", _LINE_LENGTH, placeholder=" …")
            bottom.text(0.025, 0.48, check, size=13, color="#ffc65c", parse_math=False)
        origin = shorten(
            " ".join([f"{spelt(report.lead)}.", *report.origin]), 165, placeholder=" …"
        )
        bottom.text(0.025, 0.3, origin, size=13, **style)
        made = f"Made by napari-brainseg {__version__}. For research, not diagnosis."
        bottom.text(0.025, 0.12, made, size=13, **style)

    picture = png_on_black(draw, _SLIDE_INCHES, _SLIDE_DPI)
    with writing_whole(path, overwrite=overwrite, inputs=inputs) as temporary:
        temporary.write_bytes(picture)
