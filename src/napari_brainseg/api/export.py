"""Exporting a batch's folder."""

from collections.abc import Collection, Sequence
from os import PathLike
from typing import Any, Literal

import pandas as pd

from napari_brainseg.cohort.batch.records import Index
from napari_brainseg.cohort.export.bids import Bids, place_in_template
from napari_brainseg.cohort.export.nnunet import NnUNet
from napari_brainseg.cohort.export.selection import ExportCase, export_cases_of
from napari_brainseg.cohort.export.staging import clear_unfinished, staging
from napari_brainseg.cohort.layouts.search import absolute
from napari_brainseg.cohort.runner import CohortRunner
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import announce

_COLUMNS: tuple[str, ...] = ("case", "subject", "visit", "status", "labels", "exported_as", "cause")
_COLUMNS += ("not_in_template",)


def export(
    results: str | PathLike[str],
    output: str | PathLike[str],
    to: Literal["bids", "nnunet"],
    *,
    accept: str | Collection[str] = (),
    unreviewed: bool = False,
    contrasts: str | Sequence[str] | None = None,
    template: bool = True,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Write a batch's labels and aligned contrasts as a data set for another tool.

    Parameters
    ----------
    results : path
        The output folder of `batch`. Its scans must still be where they were.
    output : path
        A new or empty folder.
    to : {"bids", "nnunet"}
        BIDS derivatives hold every case, named by whether a person has checked it. An nnU-Net
        data set holds only the corrected and accepted ones. Neither holds a rejected one.
    accept : str or list of str
        The names of cases whose automatic labels you have found right outside a review.
    unreviewed : bool
        For nnU-Net, also train on labels that nobody has checked. The data set then says so.
    contrasts : str or list of str, optional
        For nnU-Net, the channels in order. By default the set that most cases have.
    template : bool
        For BIDS, also write the labels in the ICBM152 template's space. As for `lesion_map`, the
        cases are deformed on Dask and kept in the batch's folder.
    overwrite : bool
        Whether to replace an earlier export, if nothing in it was changed or added.
    workers, scheduler, progress
        As in `batch`.

    Returns
    -------
    DataFrame
        One row per case. `status` is "exported", "left out" or "failed", with its `cause`;
        `labels` is "corrected", "accepted", "automated" or "rejected". For BIDS,
        `not_in_template` says why a case has no labels in the template's space.

    Raises
    ------
    InputError
        If no case can be exported. The output is then left as it was.

    Examples
    --------
    >>> from pathlib import Path
    >>> Path("patients/p01").mkdir(parents=True)
    >>> bs.sample(spacing=4).scan.to_nibabel("flair").to_filename("patients/p01/flair.nii.gz")
    >>> table = bs.batch("patients", "out")
    >>> bs.export("out", "derivatives", to="bids")["status"].tolist()
    ['exported']
    """
    if to not in ("bids", "nnunet"):
        raise InputError(f"There is no layout {to!r} to export to. Choose bids or nnunet.")
    if to == "bids" and contrasts is not None:
        raise InputError("BIDS derivatives hold every contrast. Give contrasts only for nnU-Net.")
    runner, folder = CohortRunner(workers, scheduler, progress), absolute(results)
    index = Index.required(folder)
    clear_unfinished(absolute(output))
    items = export_cases_of(
        index, folder, [accept] if isinstance(accept, str) else list(map(str, accept))
    )
    layout = Bids(items, template=template) if to == "bids" else NnUNet(items, contrasts)
    if to == "nnunet" and not unreviewed:
        for item in items:
            if not item.status and item.review == "automated":
                item.leave_out(
                    "Nobody has checked its labels. Review them, or name the case with --accept, "
                    "or give --unreviewed (accept= and unreviewed=True in Python)."
                )
    waiting = [item for item in items if not item.status]
    _require_any(waiting, items)
    inputs = [folder, *(path for item in items if item.record for path in item.record.case.paths)]
    with staging(absolute(output), inputs, overwrite=overwrite) as root:
        if to == "bids" and template:
            place_in_template(waiting, folder, runner)
        for number, item in enumerate(waiting, 1):
            announce(f"Exporting {number} of {len(waiting)}")
            try:
                loaded = item.load()
            except (InputError, OSError) as error:
                item.status, item.cause = "failed", str(error)
            else:
                layout.add(root, item, loaded)
        layout.drop_unfit(root)
        done = [item for item in waiting if not item.status]
        _require_any(done, waiting)
        layout.describe(root, index.title, done)
    return pd.DataFrame(map(_row, items), columns=_COLUMNS)


def _require_any(left: Sequence[ExportCase], items: Sequence[ExportCase]) -> None:
    if not left:
        # A case that could have been exported says more than one that the batch did not finish.
        first = max(items, key=lambda item: bool(item.review))
        raise InputError(f"No case can be exported. {first.entry.name}: {first.cause}")


def _row(item: ExportCase) -> tuple[Any, ...]:
    status, name = item.status or "exported", "" if item.status else item.name
    return (
        item.entry.name,
        item.entry.patient,
        item.entry.visit,
        status,
        item.review,
        name,
        item.cause,
        item.not_in_template,
    )
