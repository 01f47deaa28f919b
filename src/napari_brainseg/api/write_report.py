"""One patient's report."""

from collections.abc import Mapping, Sequence
from datetime import date as Date
from os import PathLike
from pathlib import Path
from typing import Any

from napari_brainseg.api.change import Change
from napari_brainseg.api.describe import description_of
from napari_brainseg.api.preparation import paths_with
from napari_brainseg.api.read import as_scan
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.dates import date_to_show
from napari_brainseg.files.scans.sources import is_path
from napari_brainseg.files.writing import check_output
from napari_brainseg.render.patient import patient_report, write_patient_page
from napari_brainseg.render.slide import write_slide

WRITERS = {".html": write_patient_page, ".htm": write_patient_page, ".png": write_slide}


def write_report(
    labels: Any,
    scan: Any = None,
    path: str | PathLike[str] | None = None,
    *,
    kind: str | None = None,
    numbering: str | Mapping[Any, Any] | None = None,
    contrast: str | None = None,
    title: str | None = None,
    corrected: bool = False,
    date: str | Date | None = None,
    show_dates: bool = False,
    spacing: Sequence[float] | None = None,
    overwrite: bool = False,
) -> None:
    """Write one page about a patient's lesions, whose first printed sheet can stand alone.

    Parameters
    ----------
    labels, scan, kind, numbering, spacing
        As in `describe`. In place of `labels` may stand a `Change`, which brings its own scans:
        ``write_report(change, path)``. The page then has the response and the curve too.
    path : path
        ``.html`` for the page, which needs no other file, or ``.png`` for a picture for a slide.
    contrast : str, optional
        The only image to show. By default the FLAIR, or else the T2, and the T1ce.
    title : str, optional
        The case's name in the heading. By default it is taken from the scan's file or folder.
    corrected : bool
        State that a person drew or corrected the labels, which a file cannot say.
    date : str or date, optional
        The day of the scan, as YYYY-MM-DD. A change has its dates from `follow`.
    show_dates : bool
        Print the day that the scan's header gives, which can identify the patient.
    overwrite : bool
        Whether to replace a file that exists.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> scan, truth = bs.sample(spacing=3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bs.write_report(truth, scan, page := pathlib.Path(folder, "report.html"))
    ...     "For research" in page.read_text("utf-8")
    True
    """
    if isinstance(labels, Change) and path is None and is_path(scan):
        path = scan
    if path is None or (scan is None and not isinstance(labels, Change)):
        raise InputError("A report takes labels, their scan and a path, or a change and a path.")
    write = WRITERS.get(Path(path).suffix.lower())
    if write is None:
        raise InputError(f"{path} cannot hold a report. End it in {', '.join(WRITERS)}.")
    shown: dict[str, Any] = {"contrast": contrast, "title": title, "corrected": corrected}
    if isinstance(labels, Change):
        from napari_brainseg.render.change import change_report

        if kind or numbering or spacing:
            raise InputError("A change knows its kind, numbering and spacing. Leave them out.")
        if date or show_dates:
            raise InputError("A change has its dates from follow. Give dates or show_dates there.")
        inputs = labels.paths
        check_output(Path(path), overwrite=overwrite, inputs=inputs)
        report = change_report(labels, **shown)
    else:
        scan = as_scan(scan, spacing=spacing)
        inputs = paths_with(scan, {"labels": labels})
        check_output(Path(path), overwrite=overwrite, inputs=inputs)
        shown["day"] = date_to_show(date, scan.paths, from_header=show_dates)
        described = description_of(labels, scan, kind=kind, numbering=numbering)
        report = patient_report(described, labels, scan, **shown)
    write(path, report, overwrite=overwrite, inputs=inputs)
