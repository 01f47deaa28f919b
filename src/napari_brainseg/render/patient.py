"""One patient's page, and the picture for a slide."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from math import isnan
from os import PathLike
from textwrap import fill, shorten
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Patch

from napari_brainseg import __version__
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.doubts import capped, doubts_in
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.core.progress import announce
from napari_brainseg.core.quiet import ignoring
from napari_brainseg.files.atomic import writing_whole
from napari_brainseg.files.names import SPELLING
from napari_brainseg.measures.lesion_words import lesion_in_words, patient_in_words
from napari_brainseg.measures.lesions import Description
from napari_brainseg.measures.sizes import confidence_in_words, size_column
from napari_brainseg.render.colours import PART_COLOURS
from napari_brainseg.render.lesion_pictures import LesionPictures
from napari_brainseg.render.origin import origin_of
from napari_brainseg.render.page import environment, write_page
from napari_brainseg.render.plots import as_png, volume_curve

if TYPE_CHECKING:
    import pandas as pd

# With no more than these, the page prints on two sheets.
_MOST_PICTURED, _MOST_LISTED = 3, 8
_PICTURED_AFTER_CHANGE, _LISTED_AFTER_CHANGE = 2, 4
_CURVE_INCHES = (3.6, 2.5)
_MINOR = 0.01  # A lesion below this share of the largest is not pictured. Not tuned.
_PANEL_INCHES, _DPI = 2.4, 180
_SLIDE_INCHES, _SLIDE_DPI = (16, 9), 120
_LINE_LENGTH = 145  # Characters in a line of the slide.
_PART_NAMES = {"necrotic": TUMOUR_PARTS[1], "lesions": "lesion", "painted": "other label"}
_UNITS = {"ml": "mL", "mm2": "mm²", "mm": "mm", "px": "px"}
_SIZES = ("volume", "area", "oedema", "enhancing", "long", "perpendicular", "product")
_TITLES = {
    "core_long": "Core: long",
    "core_perpendicular": "Core: perp.",
    "perpendicular": "Perp.",
    "necrotic": "Non-enhancing core",
}
_PLACES = {
    "side": "Side",
    "lobes": "Lobes",
    "structures": "Deep structures",
    "location": "Location",
    "mni_x": "MNI x",
    "mni_y": "MNI y",
    "mni_z": "MNI z",
    "ventricle_mm": "To ventricle (mm)",
}


@dataclass(frozen=True, eq=False)
class ChangeSection:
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


@dataclass(frozen=True, eq=False)
class PatientReport:
    """What the page and the picture show.

    Attributes
    ----------
    name : str
    description : Description
    slices : LesionPictures
    contrast : str
        That of the slices, as a reader spells it.
    summary : sequence of str
        A headline, and further sentences about the patient.
    captions : mapping of int to str
        By lesion.
    origin : sequence of str
        Who made the labels, and how far to trust them.
    doubts, notes : sequence of str
    change : ChangeSection, optional
        The visits that led to this one.
    """

    name: str
    description: Description
    slices: LesionPictures
    contrast: str
    summary: Sequence[str]
    captions: Mapping[int, str]
    origin: Sequence[str]
    doubts: Sequence[str]
    notes: Sequence[str]
    change: ChangeSection | None = None

    @property
    def legend(self) -> dict[str, str]:
        """The colour of each part that is present."""
        described = self.description
        parts = (described.meanings[value] for value in values_in(described.labels))
        return {_PART_NAMES.get(part, part): PART_COLOURS[part] for part in parts}

    @property
    def main_lesions(self) -> list[int]:
        """The largest, then any that is measurable, then the rest that are not minor."""
        rows = self.description.rows
        size = size_column(rows[0]) if rows else ""
        chosen = [row for row in rows if row["measurable"] or row[size] >= _MINOR * rows[0][size]]
        chosen.sort(key=lambda row: (row["lesion"] > 1, not row["measurable"]))
        return sorted(
            row["lesion"]
            for row in chosen[: _PICTURED_AFTER_CHANGE if self.change else _MOST_PICTURED]
        )


def patient_report(
    described: Description,
    labels: Any,
    scan: Scan,
    *,
    contrast: str | None = None,
    title: str | None = None,
    corrected: bool = False,
) -> PatientReport:
    """What a report says of the `labels` that were `described`."""
    if contrast is None:
        enhances = described.diameters and "enhancing" in described.meanings.values()
        contrast = "t1ce" if enhances and "t1ce" in scan.images else next(iter(scan.images))
    if contrast not in scan.images:
        raise InputError(
            f"There is no contrast {contrast!r} to show. Choose from {', '.join(scan.images)}."
        )
    origin = origin_of(labels, corrected=corrected)
    said = [origin.said]
    doubts = list(dict.fromkeys([*scan.doubts, *origin.doubts, *doubts_in(described.notes)]))
    if (confidence := capped(origin.confidence, doubts)) is not None:
        said.append(confidence_in_words(confidence, empty=not described.rows))
    return PatientReport(
        name=title or scan.name,
        description=described,
        slices=LesionPictures(described, scan.images[contrast]),
        contrast=SPELLING.get(contrast, "scan"),
        summary=patient_in_words(described),
        captions={row["lesion"]: lesion_in_words(row) for row in described.rows},
        origin=said,
        doubts=doubts,
        notes=[note for note in described.notes if note not in doubts],
    )


def _png(draw: Callable[[Figure], object], inches: tuple[float, float], dpi: int) -> bytes:
    announce("Drawing the pictures")
    figure, file = Figure(inches, dpi=dpi, facecolor="black"), BytesIO()
    draw(figure)
    with ignoring(UserWarning, "Glyph .* missing"):  # A name may be in any script.
        figure.savefig(file, format="png")
    return file.getvalue()


def cell(column: str, value: Any) -> str:
    """A table's cell as text, with no more digits than a scan can support."""
    if value is None or value in ("", "unknown") or (isinstance(value, float) and isnan(value)):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if column.endswith("_ml"):
        return "<0.01" if 0 < value < 0.005 else f"{value:.{2 if 0 < value < 1 else 1}f}"
    return value if isinstance(value, str) else f"{round(value):,}"


def _table(rows: list[dict[str, Any]], titles: Mapping[str, str]) -> dict[str, list[str]]:
    """Each title's cells, without the columns that are empty."""
    columns = {title: [cell(name, row[name]) for row in rows] for name, title in titles.items()}
    columns = {title: cells for title, cells in columns.items() if set(cells) - {"–"}}
    return {"Lesion": [str(row["lesion"]) for row in rows], **columns} if columns else {}


def _tables(description: Description, rows: list[dict[str, Any]]) -> dict[str, Any]:
    sizes = {}
    for name in description.columns:
        what, _, unit = name.rpartition("_")
        if what in (*_SIZES, *_TITLES):
            sizes[name] = f"{_TITLES.get(what, what.capitalize())} ({_UNITS[unit]})"
        elif name == "measurable":
            sizes[name] = "Measurable"
    places = {name: title for name, title in _PLACES.items() if name in description.columns}
    if description.kind == "tumour":
        places.pop("location", None)
    rows = [row | {"lobes": row["lobes"] or row["lobe"]} for row in rows]
    return {"Size": _table(rows, sizes), "Place": _table(rows, places)}


def write_patient_page(
    path: str | PathLike[str],
    report: PatientReport,
    *,
    overwrite: bool = False,
    inputs: Iterable[str | PathLike[str]] = (),
) -> None:
    """Write the page, with its pictures inside it."""
    described, slices, main = report.description, report.slices, report.main_lesions
    inches = (_PANEL_INCHES * slices.count, _PANEL_INCHES)
    pictures = {
        report.captions[lesion]: _png(partial(slices.lesion, lesion=lesion, font=7), inches, _DPI)
        for lesion in main
    }
    midline = curve = compared = None
    if change := report.change:
        curve = as_png(lambda figure: volume_curve(figure.subplots(), change.totals), _CURVE_INCHES)
        compared = _png(lambda figure: change.side_by_side(figure, 7), inches, _DPI)
    if described.shift:
        midline = _png(partial(slices.midline, font=8), (_PANEL_INCHES,) * 2, _DPI)
    others = [row["lesion"] for row in described.rows if row["lesion"] not in main]
    listed = sorted([*main, *others][: _LISTED_AFTER_CHANGE if change else _MOST_LISTED])
    write_page(
        path,
        environment().get_template("patient.html"),
        overwrite=overwrite,
        inputs=inputs,
        report=report,
        pictures=pictures,
        planes=slices.count,
        midline=midline,
        curve=curve,
        compared=compared,
        tables=_tables(described, [described.rows[lesion - 1] for lesion in listed]),
        unlisted=len(described.rows) - len(listed),
    )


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
        about, legend = (
            [f"{report.summary[0]}." * bool(lesions), *report.summary[1:]],
            report.legend,
        )
        if change := report.change:
            (title, *about), legend = change.summary, {**legend, **change.legend}
            change.side_by_side(middle, 15)
        elif lesions:
            report.slices.lesion(middle, lesions[0], font=15)
        elif report.description.shift:
            report.slices.midline(middle, font=15)
        top.text(0.025, 0.7, title, size=19, weight="bold", **style)
        top.text(
            0.025, 0.6, fill(" ".join(about).strip(), _LINE_LENGTH), size=14, va="top", **style
        )
        if swatches := [Patch(color=colour, label=name) for name, colour in legend.items()]:
            key: dict[str, Any] = {"frameon": False, "labelcolor": "white", "fontsize": 15}
            bottom.legend(handles=swatches, loc="upper center", ncols=len(swatches), **key)
        if report.doubts:
            check = shorten(f"Check: {' '.join(report.doubts)}", _LINE_LENGTH, placeholder=" …")
            bottom.text(0.025, 0.48, check, size=13, color="#ffc65c", parse_math=False)
        origin = shorten(" ".join([f"{report.contrast}.", *report.origin]), 165, placeholder=" …")
        bottom.text(0.025, 0.3, origin, size=13, **style)
        made = f"Made by napari-brainseg {__version__}. For research, not diagnosis."
        bottom.text(0.025, 0.12, made, size=13, **style)

    picture = _png(draw, _SLIDE_INCHES, _SLIDE_DPI)
    with writing_whole(path, overwrite=overwrite, inputs=inputs) as temporary:
        temporary.write_bytes(picture)
