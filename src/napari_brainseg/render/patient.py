"""One patient's page, and the picture for a slide."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from math import isnan
from os import PathLike
from textwrap import fill, shorten
from typing import Any

from matplotlib.figure import Figure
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
from napari_brainseg.render.course import Course, volume_curve
from napari_brainseg.render.origin import origin_of
from napari_brainseg.render.page import environment, write_page
from napari_brainseg.render.planes import Slices
from napari_brainseg.render.plots import as_png

# With no more than these, the page prints on two sheets.
_MOST_PICTURED, _MOST_LISTED = 3, 8
_PICTURED_AFTER_CHANGE, _LISTED_AFTER_CHANGE = 2, 4
_CURVE_INCHES = (3.6, 2.5)
_MINOR = 0.01  # of the largest lesion's volume
_PANEL_INCHES, _DPI = 2.4, 180
_SLIDE_INCHES, _SLIDE_DPI = (16, 9), 120
_LETTERS = 145  # to a line of the slide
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
class Sheet:
    """What the page and the picture show.

    Attributes
    ----------
    name : str
    description : Description
    slices : Slices
    contrast : str
        That of the slices, as a reader spells it.
    summary : sequence of str
        A headline, and further sentences about the patient.
    captions : mapping of int to str
        By lesion.
    origin : sequence of str
        Who made the labels, and how far to trust them.
    doubts, notes : sequence of str
    course : Course, optional
        The visits that led to this one.
    """

    name: str
    description: Description
    slices: Slices
    contrast: str
    summary: Sequence[str]
    captions: Mapping[int, str]
    origin: Sequence[str]
    doubts: Sequence[str]
    notes: Sequence[str]
    course: Course | None = None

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
            for row in chosen[: _PICTURED_AFTER_CHANGE if self.course else _MOST_PICTURED]
        )


def sheet_of(
    described: Description,
    labels: Any,
    scan: Scan,
    *,
    contrast: str | None = None,
    title: str | None = None,
    corrected: bool = False,
) -> Sheet:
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
    return Sheet(
        name=title or scan.name,
        description=described,
        slices=Slices(described, scan.images[contrast]),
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
    """No more digits than a scan can support."""
    if value is None or value in ("", "unknown") or (isinstance(value, float) and isnan(value)):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if column.endswith("_ml"):
        return "<0.01" if 0 < value < 0.005 else f"{value:.{2 if 0 < value < 1 else 1}f}"
    return value if isinstance(value, str) else f"{round(value):,}"


def _table(rows: list[dict[str, Any]], titles: Mapping[str, str]) -> dict[str, list[str]]:
    """Each title's cells, without the columns that have nothing to say."""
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
    sheet: Sheet,
    *,
    overwrite: bool = False,
    inputs: Iterable[str | PathLike[str]] = (),
) -> None:
    """Write the page, with its pictures inside it."""
    described, slices, main = sheet.description, sheet.slices, sheet.main_lesions
    inches = (_PANEL_INCHES * slices.count, _PANEL_INCHES)
    pictures = {
        sheet.captions[lesion]: _png(partial(slices.lesion, lesion=lesion, font=7), inches, _DPI)
        for lesion in main
    }
    midline = curve = compared = None
    if course := sheet.course:
        curve = as_png(lambda figure: volume_curve(figure.subplots(), course.totals), _CURVE_INCHES)
        compared = _png(lambda figure: course.side_by_side(figure, 7), inches, _DPI)
    if described.shift:
        midline = _png(partial(slices.midline, font=8), (_PANEL_INCHES,) * 2, _DPI)
    others = [row["lesion"] for row in described.rows if row["lesion"] not in main]
    listed = sorted([*main, *others][: _LISTED_AFTER_CHANGE if course else _MOST_LISTED])
    write_page(
        path,
        environment().get_template("patient.html"),
        overwrite=overwrite,
        inputs=inputs,
        sheet=sheet,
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
    sheet: Sheet,
    *,
    overwrite: bool = False,
    inputs: Iterable[str | PathLike[str]] = (),
) -> None:
    """Write a 1920 × 1080 PNG of the largest lesion, or of a change. It does not name the scan."""

    def draw(figure: Figure) -> None:
        rows = figure.add_gridspec(3, height_ratios=(1.6, 5.6, 1.8))
        top, middle, bottom = (figure.add_subfigure(rows[at], facecolor="black") for at in range(3))
        style: dict[str, Any] = {"color": "white", "parse_math": False}
        lesions = sheet.main_lesions
        title = sheet.captions[lesions[0]] if lesions else sheet.summary[0]
        about, legend = [f"{sheet.summary[0]}." * bool(lesions), *sheet.summary[1:]], sheet.legend
        if course := sheet.course:
            (title, *about), legend = course.summary, {**legend, **course.legend}
            course.side_by_side(middle, 15)
        elif lesions:
            sheet.slices.lesion(middle, lesions[0], font=15)
        elif sheet.description.shift:
            sheet.slices.midline(middle, font=15)
        top.text(0.025, 0.7, title, size=19, weight="bold", **style)
        top.text(0.025, 0.6, fill(" ".join(about).strip(), _LETTERS), size=14, va="top", **style)
        if swatches := [Patch(color=colour, label=name) for name, colour in legend.items()]:
            key: dict[str, Any] = {"frameon": False, "labelcolor": "white", "fontsize": 15}
            bottom.legend(handles=swatches, loc="upper center", ncols=len(swatches), **key)
        if sheet.doubts:
            check = shorten(f"Check: {' '.join(sheet.doubts)}", _LETTERS, placeholder=" …")
            bottom.text(0.025, 0.48, check, size=13, color="#ffc65c", parse_math=False)
        origin = shorten(" ".join([f"{sheet.contrast}.", *sheet.origin]), 165, placeholder=" …")
        bottom.text(0.025, 0.3, origin, size=13, **style)
        made = f"Made by napari-brainseg {__version__}. For research, not diagnosis."
        bottom.text(0.025, 0.12, made, size=13, **style)

    picture = _png(draw, _SLIDE_INCHES, _SLIDE_DPI)
    with writing_whole(path, overwrite=overwrite, inputs=inputs) as temporary:
        temporary.write_bytes(picture)
