"""One patient's page."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from io import BytesIO
from math import isnan
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

from matplotlib.figure import Figure, FigureBase

from napari_brainseg.api.scan import Scan
from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.doubts import capped, doubts_in
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.label_names import CAVITY
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.progress import announce
from napari_brainseg.core.quiet import ignoring
from napari_brainseg.files.case_name import case_name
from napari_brainseg.files.names import SPELLING
from napari_brainseg.measures.findings import impression, lesion_findings
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.lesion_words import lesion_in_words, other_findings, patient_in_words
from napari_brainseg.measures.lesions import Description
from napari_brainseg.measures.sizes import (
    confidence_in_words,
    part_confidences_in_words,
    size_column,
)
from napari_brainseg.render.colours import PART_COLOURS
from napari_brainseg.render.lesion_pictures import LesionPictures
from napari_brainseg.render.origin import origin_of
from napari_brainseg.render.page import environment, write_page
from napari_brainseg.render.plots import as_png, volume_curve

if TYPE_CHECKING:
    import pandas as pd

# With no more than these, the page prints on two sheets.
_MOST_PICTURED, _MOST_LISTED = 3, 8
_CURVE_INCHES = (3.3, 2.0)
_MINOR = 0.01  # A lesion below this share of the largest is not pictured. Not tuned.
_WIDTH_INCHES, _DPI = 7.2, 170  # A row of pictures across a sheet.
_PLANE_INCHES, _FONT = 1.8, 7
# In the order of the table of volumes.
PART_NAMES = {
    "enhancing": "Enhancing tumour",
    "necrotic": "Non-enhancing core",
    "tumour": "Tumour",
    "oedema": "Oedema",
    "lesions": "Lesions",
    "painted": "Other label",
    "whole": "Whole tumour",
    CAVITY: "Resection cavity",
}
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


Table = Mapping[str, Sequence[str]]  # Each column's cells, by its title.
Drawing = Callable[[FigureBase, float], None]  # Fills a figure, in a font of some size.


class PictureRow(NamedTuple):
    """A row of so many square pictures."""

    panels: int
    draw: Drawing


class Response(NamedTuple):
    """The last visit's imaging response. `code` is empty if none is given."""

    code: str
    name: str
    reason: str
    footnote: str


@dataclass(frozen=True, eq=False)
class ChangeSection:
    """What a page or slide shows of a change.

    Attributes
    ----------
    response : Response, optional
    headline : str
    findings : sequence of str
    totals : DataFrame
        The rows of `Change.table` for all lesions together.
    tables : mapping of str to Table
        By title.
    unlisted : int
        How many lesions the tables leave out.
    enlarged : sequence of PictureRow
        For each contrast, the baseline and the last visit, without and with their labels.
    focus : str
        What those show.
    slices : sequence of PictureRow
        That whole slice and those of other lesions, each at every visit and with the change.
    ends : Drawing
        The first of them at the first visit and the last, and the change.
    legend : mapping of str to str
        The colours of the change.
    """

    response: Response | None
    headline: str
    findings: Sequence[str]
    totals: "pd.DataFrame"
    tables: Mapping[str, Table]
    unlisted: int
    enlarged: Sequence[PictureRow]
    focus: str
    slices: Sequence[PictureRow]
    ends: Drawing
    legend: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class PatientReport:
    """What the page and the picture show.

    Attributes
    ----------
    name : str
        The case's, which may be empty.
    facts : mapping of str to str
        The dates and the images, for the heading.
    description : Description
    contrasts : mapping of str to LesionPictures
        By the key of each image that is enlarged.
    lead : str
        The one of them that the other pictures show.
    volumes : Table
        Its first column has the `PART_NAMES`.
    agent : bool
        Whether there is an image with contrast agent.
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
    facts: Mapping[str, str]
    description: Description
    contrasts: Mapping[str, LesionPictures]
    lead: str
    volumes: Table
    agent: bool
    summary: Sequence[str]
    captions: Mapping[int, str]
    origin: Sequence[str]
    doubts: Sequence[str]
    notes: Sequence[str]
    change: ChangeSection | None = None

    @property
    def title(self) -> str:
        what = "Brain tumour" if self.description.kind == "tumour" else "Brain lesion"
        return f"{what} {'follow-up' if self.change else 'report'}"

    @property
    def slices(self) -> LesionPictures:
        return self.contrasts[self.lead]

    @property
    def legend(self) -> dict[str, str]:
        """The colour of each part in the table of volumes."""
        listed = next(iter(self.volumes.values()), ())
        colours = {PART_NAMES[part]: colour for part, colour in PART_COLOURS.items()}
        return {name: colours[name] for name in listed if name in colours}

    @property
    def main_lesions(self) -> list[int]:
        """The largest, then any that is measurable, then the rest that are not minor."""
        rows = self.description.rows
        size = size_column(rows[0]) if rows else ""
        chosen = [row for row in rows if row["measurable"] or row[size] >= _MINOR * rows[0][size]]
        chosen.sort(key=lambda row: (row["lesion"] > 1, not row["measurable"]))
        return sorted(row["lesion"] for row in chosen[:_MOST_PICTURED])

    @property
    def enlarged_lesion(self) -> int:
        """That which enhances most, or else the largest, or else 0."""
        rows = self.description.rows
        return max(self.main_lesions, key=lambda at: rows[at - 1].get("enhancing_ml", 0), default=0)

    @property
    def findings(self) -> list[str]:
        """The impression, and then a paragraph for each main lesion and each other finding."""
        lesions = lesion_findings(self.description, self.main_lesions, agent=self.agent)
        return [impression(self.description), *lesions, " ".join(other_findings(self.description))]


def spelt(contrast: str) -> str:
    """An image's key as a reader spells it."""
    return SPELLING.get(contrast, "Scan")


def date_in_words(day: date) -> str:
    """Such as "10 Jan 2024", which no reader takes for another day."""
    return f"{day.day} {day:%b %Y}"


def _contrasts(described: Description, scan: Scan, asked: str | None) -> tuple[list[str], str]:
    """The images to enlarge, and the one for the other pictures."""
    images = scan.images
    if asked is not None and asked not in images:
        raise InputError(
            f"There is no contrast {asked!r} to show. Choose from {', '.join(images)}."
        )
    if asked:
        return [asked], asked
    water = [name for name in ("flair", "t2") if name in images][:1]
    shown = water + ["t1ce"] * ("t1ce" in images) or [next(iter(images))]
    enhances = described.diameters and "enhancing" in described.meanings.values()
    return shown, shown[-1 if enhances else 0]


def part_sizes(
    labels: Labels, meanings: Mapping[int, str], cavity: Mask | None, grid: Grid, *, agent: bool
) -> dict[str, float]:
    """Each part's volume, or a slice's area. Without an `agent`, no part is said to be absent."""
    voxels = {
        part: int(select(labels, [v for v in meanings if meanings[v] == part]).sum())
        for part in set(meanings.values())
    }
    whole = sum(voxels.values())
    voxels = {part: count for part, count in voxels.items() if count or (agent and whole)}
    voxels["whole"] = whole
    if cavity is not None:
        voxels[CAVITY] = int(cavity.sum())
    extent = Labelling(labels, grid, None, {}).extent
    return {part: (size := extent(count))[size_column(size)] for part, count in voxels.items()}


def volume_table(sizes: Mapping[str, Mapping[str, float]], column: str) -> dict[str, list[str]]:
    """A column for each of some `part_sizes`, by its title. `column` names their unit."""
    parts = [part for part in PART_NAMES if any(part in each for each in sizes.values())]
    if len({*parts} - {CAVITY}) < 3:  # The whole is its only part, or there is none.
        parts.remove("whole")
    what, _, unit = column.partition("_")
    table = {f"{what.capitalize()} ({_UNITS[unit]})": [PART_NAMES[part] for part in parts]}
    for title, each in sizes.items():
        absent = None if each["whole"] else 0
        table[title] = [cell(column, each.get(x, 0 if x == CAVITY else absent)) for x in parts]
    return table if parts else {}


def _images_in_words(scan: Scan) -> str:
    known = [name for key, name in SPELLING.items() if key in scan.images]
    grid = scan.grid
    voxel = f"{' × '.join(f'{mm:.2g}' for mm in grid.core_spacing)} mm"
    said = (
        ", ".join(known),
        "one slice" * bool(grid.slice_shape),
        voxel if grid.sized else "no scale",
    )
    return "; ".join(filter(None, said))


def patient_report(
    described: Description,
    labels: Any,
    scan: Scan,
    *,
    contrast: str | None = None,
    title: str | None = None,
    day: date | None = None,
    corrected: bool = False,
) -> PatientReport:
    """What a report says of the `labels` that were `described`, in a scan made on some `day`."""
    shown, lead = _contrasts(described, scan, contrast)
    slices = LesionPictures(described, scan.images[lead])
    origin = origin_of(labels, corrected=corrected)
    said = [origin.said]
    doubts = list(dict.fromkeys([*scan.doubts, *origin.doubts, *doubts_in(described.notes)]))
    if (confidence := capped(origin.confidence, doubts)) is not None:
        said.append(confidence_in_words(confidence, empty=not described.rows))
        said.append(part_confidences_in_words(origin.confidences or {}))
    subject, visit = case_name(scan.name, scan.paths)
    agent, grid = "t1ce" in scan.images, described.grid
    facts = {
        "Visit": "" if title else visit,
        "Scanned": date_in_words(day) if day else "",
        "Images": _images_in_words(scan),
    }
    return PatientReport(
        name=title or subject,
        facts={name: text for name, text in facts.items() if text},
        description=described,
        contrasts={
            key: slices if key == lead else slices.with_image(scan.grid.to_core(scan.images[key]))
            for key in shown
        },
        lead=lead,
        volumes=volume_table(
            {
                "": part_sizes(
                    described.labels, described.meanings, described.cavity, grid, agent=agent
                )
            },
            size_column(described.total),
        ),
        agent=agent,
        summary=patient_in_words(described),
        captions={row["lesion"]: lesion_in_words(row) for row in described.rows},
        origin=[*filter(None, said)],
        doubts=doubts,
        notes=[note for note in described.notes if note not in doubts],
    )


def png_on_black(draw: Callable[[Figure], object], inches: tuple[float, float], dpi: int) -> bytes:
    """A PNG of what `draw` puts on a black figure."""
    announce("Drawing the pictures")
    figure, file = Figure(inches, dpi=dpi, facecolor="black"), BytesIO()
    draw(figure)
    with ignoring(UserWarning, "Glyph .* missing"):  # A name may be in any script.
        figure.savefig(file, format="png", pil_kwargs={"compress_level": 3})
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


def _row_png(row: PictureRow, panel_inches: float | None = None) -> bytes:
    """By default as wide as a sheet."""
    side = panel_inches or _WIDTH_INCHES / row.panels
    return png_on_black(lambda figure: row.draw(figure, _FONT), (side * row.panels, side), _DPI)


def _enlarged(report: PatientReport) -> Sequence[PictureRow]:
    """The first sheet's pictures: the main lesion or the cavity, or else the middle of the head."""
    if report.change:
        return report.change.enlarged
    described, lesion = report.description, report.enlarged_lesion
    if not lesion and described.cavity is None:
        return [PictureRow(report.slices.count, partial(report.slices.lesion, lesion=0))]
    return [
        PictureRow(3, partial(each.enlarged, lesion=lesion, contrast=spelt(key)))
        for key, each in report.contrasts.items()
    ]


def write_patient_page(
    path: str | PathLike[str],
    report: PatientReport,
    *,
    overwrite: bool = False,
    inputs: Iterable[str | PathLike[str]] = (),
) -> None:
    """Write the page, with its pictures inside it."""
    described, slices, change = report.description, report.slices, report.change
    main = [] if change else report.main_lesions
    planes = {
        report.captions[at]: _row_png(
            PictureRow(slices.count, partial(slices.lesion, lesion=at)), _PLANE_INCHES
        )
        for at in main
        if slices.count > 1 or at > 1
    }
    midline = curve = compared = None
    if change:
        curve = as_png(lambda figure: volume_curve(figure.subplots(), change.totals), _CURVE_INCHES)
        compared = [_row_png(row, _WIDTH_INCHES / max(row.panels, 4)) for row in change.slices]
    if described.shift and described.kind == "tumour" and not change:
        midline = _row_png(PictureRow(1, slices.midline), _PLANE_INCHES)
    others = [row["lesion"] for row in described.rows if row["lesion"] not in main]
    listed = [] if change else sorted([*main, *others][:_MOST_LISTED])
    write_page(
        path,
        environment().get_template("patient.html"),
        overwrite=overwrite,
        inputs=inputs,
        report=report,
        today=date_in_words(date.today()),
        enlarged=[_row_png(row, _WIDTH_INCHES / max(row.panels, 3)) for row in _enlarged(report)],
        contrast=SPELLING.get(report.lead, "scan"),
        planes=planes,
        midline=midline,
        curve=curve,
        compared=compared,
        tables=_tables(described, [described.rows[lesion - 1] for lesion in listed]),
        unlisted=0 if change else len(described.rows) - len(listed),
    )
