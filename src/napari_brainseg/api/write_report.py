"""One patient's report."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from napari_brainseg.api.change import Change
from napari_brainseg.api.describe import description_of
from napari_brainseg.api.preparation import paths_with
from napari_brainseg.api.read import as_scan
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.scans.sources import is_path
from napari_brainseg.files.writing import check_output
from napari_brainseg.render.patient import patient_report, write_patient_page, write_slide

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
    spacing: Sequence[float] | None = None,
    overwrite: bool = False,
) -> None:
    """Write one page about a patient's lesions, which prints on one or two sheets.

    Parameters
    ----------
    labels, scan, kind, numbering, spacing
        As in `describe`. In place of `labels` may stand a `Change`, which brings its own scans:
        ``write_report(change, path)``. The page then has the curve over the visits too.
    path : path
        ``.html`` for the page, which needs no other file, or ``.png`` for a picture for a slide.
    contrast : str, optional
        The image to show. By default the T1ce if anything enhances, and otherwise the first.
    title : str, optional
        By default the name of the scan's file, folder or layer.
    corrected : bool
        State that a person drew or corrected the labels, which a file cannot say.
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
        inputs = labels.paths
        check_output(Path(path), overwrite=overwrite, inputs=inputs)
        report = change_report(labels, **shown)
    else:
        scan = as_scan(scan, spacing=spacing)
        inputs = paths_with(scan, {"labels": labels})
        check_output(Path(path), overwrite=overwrite, inputs=inputs)
        described = description_of(labels, scan, kind=kind, numbering=numbering)
        report = patient_report(described, labels, scan, **shown)
    write(path, report, overwrite=overwrite, inputs=inputs)
