"""A change as a report, and as the files of a folder."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from napari_brainseg.api.change import Change
from napari_brainseg.api.preparation import prepare
from napari_brainseg.core.doubts import capped
from napari_brainseg.files.case_name import patient_name
from napari_brainseg.files.tables import write_table
from napari_brainseg.measures.change_table import ALL
from napari_brainseg.measures.change_words import (
    REGION_NAMES,
    change_findings,
    change_headline,
    days_in_words,
)
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.lesions import describe_lesions
from napari_brainseg.measures.response import CAVEAT, RESPONSE_NAMES
from napari_brainseg.render.change_cells import change_tables, visit_volumes
from napari_brainseg.render.change_pictures import ChangePictures
from napari_brainseg.render.origin import origin_of
from napari_brainseg.render.patient import (
    ChangeSection,
    PatientReport,
    Response,
    date_in_words,
    patient_report,
    write_patient_page,
)

_MOST_VISITS = 5  # More would not fit across a sheet.


def change_report(
    change: Change,
    *,
    contrast: str | None = None,
    title: str | None = None,
    corrected: bool = False,
) -> PatientReport:
    """The last visit's report, with the change. `corrected` applies to the user's own labels."""
    last, after = change.followed[-1], change.after
    labelling = Labelling(after.labels, after.grid, change.kind, after.names)
    described = describe_lesions(
        labelling, change.kind, last.labels.stated, prepare(last.scan).head
    )
    report = patient_report(described, after, last.scan, contrast=contrast, title=title)
    if not contrast and change.contrast in report.contrasts:
        report = replace(report, lead=change.contrast)
    shown = _shown_visits(change)
    pictures = ChangePictures(change, report, shown)
    tables, unlisted = change_tables(change)
    section = ChangeSection(
        response=_response(change),
        headline=change_headline(change),
        findings=change_findings(change),
        totals=change.table[change.table["lesion"] == ALL],
        tables=tables,
        unlisted=unlisted,
        enlarged=pictures.enlarged(),
        focus=pictures.caption,
        slices=pictures.slices(),
        ends=pictures.ends(),
        legend=pictures.legend,
    )
    of_last = [doubt for doubt in report.doubts if not any(doubt in d for d in change.doubts)]
    doubts = [*change.doubts, *of_last]
    names, paths = zip(*((x.scan.name, x.scan.paths) for x in change.followed), strict=True)
    return replace(
        report,
        name=title or patient_name(names, paths),
        facts=_facts(change) | {"Images": report.facts["Images"]},
        volumes=visit_volumes(change, shown),
        change=section,
        origin=_origins(change, corrected, doubts),
        doubts=doubts,
        notes=[*(note for note in change.notes if note not in change.doubts), *report.notes],
    )


def _shown_visits(change: Change) -> list[int]:
    """The places of the first visit, the baseline, and as many of the latest as fit."""
    wanted = [0, change.response_tables.baseline, *reversed(range(len(change.followed)))]
    return sorted(list(dict.fromkeys(wanted))[:_MOST_VISITS])


def _facts(change: Change) -> dict[str, str]:
    interval = f"over {days_in_words(change.days[-1])}" if change.days else "undated"
    facts = {"Visits": f"{len(change.followed)}, {interval}"}
    if dates := change.dates:
        facts["Scanned"] = f"{date_in_words(dates[0])} to {date_in_words(dates[-1])}"
    return facts


def _response(change: Change) -> Response | None:
    if not change.assessed:
        return None
    row = change.response.iloc[-1]
    name = "No imaging response is given"
    if code := row["imaging_response"]:
        name = f"{RESPONSE_NAMES[code]} ({code})"
    elif change.response_tables.baseline == len(change.followed) - 1:
        name = "This visit is the baseline for a response"
    reason = re.sub(r"^No response is given, because", "This is because", row["reason"])
    return Response(code, name, reason, f"Criteria: {row['criteria']}. {CAVEAT}")


def _origins(change: Change, corrected: bool, doubts: list[str]) -> list[str]:
    """Who made each visit's labels, with the visits that share an answer together."""
    visits: dict[str, list[str]] = {}
    rated = []
    for number, each in enumerate(change.followed, 1):
        origin = origin_of(each.labels.result, corrected=corrected and each.labels.given)
        visits.setdefault(origin.said, []).append(str(number))
        # Another visit's own doubts say nothing of this one.
        own = [doubt for doubt in doubts if not re.match(rf"Visit (?!{number}:)\d+:", doubt)]
        confidence = capped(origin.confidence, own)
        rated.append(
            {} if confidence is None else {**(origin.confidences or {}), "whole": confidence}
        )
    said = [f"Visit{'s' * (len(at) > 1)} {', '.join(at)}: {how}" for how, at in visits.items()]
    regions = [name for name in REGION_NAMES if any(name in each for each in rated)]
    figures = "; ".join(
        f"{name} " * (len(regions) > 1)
        + ", ".join(f"{each[name]:.2f}" if name in each else "–" for each in rated)
        for name in regions
    )
    return said + [f"Confidence at each visit, from 0 to 1: {figures}."] * bool(regions)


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
