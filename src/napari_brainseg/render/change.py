"""A change as a report, and as the files of a folder."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from napari_brainseg.api.change import Change
from napari_brainseg.api.preparation import prepare
from napari_brainseg.core.doubts import capped
from napari_brainseg.files.tables import write_table
from napari_brainseg.measures.change_table import ALL
from napari_brainseg.measures.change_words import (
    REGION_NAMES,
    change_in_words,
    main_region,
    percent_in_words,
)
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.lesions import describe_lesions
from napari_brainseg.render.colours import PART_COLOURS, label_colours
from napari_brainseg.render.lesion_pictures import side_by_side
from napari_brainseg.render.origin import origin_of
from napari_brainseg.render.patient import (
    ChangeSection,
    PatientReport,
    cell,
    patient_report,
    write_patient_page,
)

# With no more than these, the page prints on two sheets.
_MOST_VISITS, _MOST_LESIONS = 6, 5


def change_report(
    change: Change,
    *,
    contrast: str | None = None,
    title: str | None = None,
    corrected: bool = False,
) -> PatientReport:
    """The last visit's report, with the change. `corrected` applies to the user's own labels."""
    first, last = change.followed[0], change.followed[-1]
    after = change.after
    labelling = Labelling(after.labels, after.grid, change.kind, after.names)
    described = describe_lesions(
        labelling, change.kind, last.labels.stated, prepare(last.scan).head
    )
    contrast = contrast or change.contrast
    report = patient_report(described, after, last.scan, contrast=contrast, title=title)

    scan, before = change.aligned(0, contrast if contrast in first.scan.images else None)
    (image,), to_core = scan.images.values(), change.grid.to_core
    parts = {value: PART_COLOURS[part] for value, part in first.labels.meanings.items()}
    colours = label_colours(None, change.names)
    earlier = to_core(before.labels * np.isin(before.labels, list(parts)))
    panels = {
        "Visit 1": report.slices.with_labels(earlier, parts, to_core(image)),
        f"Visit {len(change.followed)}": report.slices,
        "Change": report.slices.with_labels(to_core(change.labels), colours),
    }
    tables, unlisted = _tables(change.table)
    section = ChangeSection(
        change_in_words(change),
        change.table[change.table["lesion"] == ALL],
        tables,
        unlisted,
        partial(side_by_side, panels, change.heart[described.axial]),
        {change.names[value]: colour for value, colour in colours.items()},
    )
    of_last = [doubt for doubt in report.doubts if not any(doubt in d for d in change.doubts)]
    doubts = [*change.doubts, *of_last]
    return replace(
        report,
        change=section,
        origin=_origins(change, corrected, doubts),
        doubts=doubts,
        notes=[*(note for note in change.notes if note not in change.doubts), *report.notes],
    )


def _origins(change: Change, corrected: bool, doubts: list[str]) -> list[str]:
    """Who made each visit's labels, with the visits that share an answer together."""
    visits: dict[str, list[str]] = {}
    confidences = []
    for number, each in enumerate(change.followed, 1):
        origin = origin_of(each.labels.result, corrected=corrected and each.labels.given)
        visits.setdefault(origin.said, []).append(str(number))
        # Another visit's own doubts say nothing of this one.
        own = [doubt for doubt in doubts if not re.match(rf"Visit (?!{number}:)\d+:", doubt)]
        confidence = capped(origin.confidence, own)
        confidences.append("–" if confidence is None else f"{confidence:.2f}")
    said = [f"Visit{'s' * (len(at) > 1)} {', '.join(at)}: {how}" for how, at in visits.items()]
    rated = f"Confidence in each visit's own outline, from 0 to 1: {', '.join(confidences)}."
    return said + [rated] * (set(confidences) != {"–"})


def _percents(rows: pd.DataFrame, change: str, error: str | None = None) -> list[str]:
    errors = rows[error] if error else [np.nan] * len(rows)
    return [percent_in_words(*both) or "–" for both in zip(rows[change], errors, strict=True)]


def _without_empty(columns: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """The columns that have a value in some row."""
    return {title: cells for title, cells in columns.items() if set(cells) - {"–"}}


def _tables(table: pd.DataFrame) -> tuple[dict[str, Any], int]:
    """The visits and the lesions that changed most, and how many lesions are left out."""
    volume, unit = ("volume_ml", "mL") if "volume_ml" in table else ("volume_px", "px")
    main, count = main_region(table), table["visit"].max()

    def cells(rows: pd.DataFrame, column: str) -> list[str]:
        return [cell(column, value) for value in rows[column].tolist()] if column in rows else []

    listed = (table["visit"] == 1) | (table["visit"] > count - _MOST_VISITS + 1)
    regions = dict(list(table[listed & (table["lesion"] == ALL)].groupby("region", sort=False)))
    rows = regions[main]
    visits = {
        "Visit": cells(rows, "visit"),
        **{f"{REGION_NAMES[str(name)]} ({unit})": cells(x, volume) for name, x in regions.items()},
        "From baseline": _percents(rows, "change_percent", "error_percent"),
        "From smallest": _percents(rows, "nadir_percent", "nadir_error_percent"),
    }
    if "measurable" in table and (rows["product_mm2"] > 0).any():
        visits |= {
            "Products (mm²)": cells(rows, "product_mm2"),
            "Products from baseline": _percents(rows, "product_percent", "product_error_percent"),
            "Products from smallest": _percents(rows, "product_nadir_percent"),
        }

    own = table[(table["lesion"] != ALL) & (table["region"] == main)]
    first, last = (own[own["visit"] == at].set_index("lesion") for at in (1, count))
    sizes = (last[volume] - first[volume]).abs()[(last[volume] > 0) | (first[volume] > 0)]
    chosen = sizes.sort_values(ascending=False, kind="stable").index[:_MOST_LESIONS]
    first, last = first.loc[chosen], last.loc[chosen]
    lesions = {
        "Lesion at visit 1": cells(first, "ids"),
        f"At visit {count}": cells(last, "ids"),
        f"Since visit {count - 1}": cells(last, "status"),
        f"Visit 1 ({unit})": cells(first, volume),
        f"Visit {count} ({unit})": cells(last, volume),
        "From baseline": _percents(last, "change_percent", "error_percent"),
    }
    of = f": {REGION_NAMES[main].lower()}" * (len(regions) > 1)
    tables = {f"Visits{of}": _without_empty(visits), f"Each lesion{of}": _without_empty(lesions)}
    return tables, len(sizes) - len(chosen)


def change_files(change: Change, **options: Any) -> Iterator[tuple[str, Callable[..., None]]]:
    """Each file's name, and what writes it given a path and ``overwrite``."""
    for number, visit in enumerate(change.visits, 1):
        yield f"visit-{number}.nii.gz", replace(visit, paths=change.paths).save
    yield "change.nii.gz", change.save
    yield "change.csv", partial(write_table, change.table, inputs=change.paths)
    if not change.resection.empty:
        yield "resection.csv", partial(write_table, change.resection, inputs=change.paths)
    if change.assessed:
        yield "response.csv", partial(write_table, change.response, inputs=change.paths)
        yield "nodules.csv", partial(write_table, change.nodules, inputs=change.paths)
    report = change_report(change, **options)
    yield "report.html", partial(write_patient_page, report=report, inputs=change.paths)
