"""`follow`, for one patient or for a cohort's subjects."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from napari_brainseg.api.visits.patient import follow_patient
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.scans.sources import are_dicom_files, is_path
from napari_brainseg.measures.criteria import Assessment


def follow(
    *visits: Any,
    pipeline: str = "tumour",
    dates: Any = None,
    show_dates: bool = False,
    labels: Any = None,
    model: Any = None,
    numbering: str | Mapping[Any, Any] | None = None,
    criteria: str | None = None,
    baseline: int | str | None = None,
    targets: Sequence[int] | None = None,
    plane: str = "axial",
    region: str | None = None,
    spacing: Sequence[float] | None = None,
    insist: bool = False,
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
    **options: Any,
) -> Any:
    """Outline a patient's visits together, and measure how the lesions changed.

    The visits are registered halfway, and tissue that looks the same in them gets the same label.
    They may differ in scanner, grid and contrasts.

    Parameters
    ----------
    *visits : Scan, path, array or napari layer
        Two volumes or more of one patient, the earliest first. If they have dates, those decide
        the order, and a doubt says if it differs. Or one path: a batch's output, or a cohort as
        `batch` takes it, whose subjects have several visits.
    pipeline : str
        ``tumour`` or ``lesions``, as in `segment`. A batch's output keeps its own.
    dates : list of str or date, optional
        Each visit's date, such as ``"2024-01-10"``. By default they come from BIDS tables, DICOM
        headers, sidecars or names. They give the table its days and rates of growth.
    show_dates : bool
        Whether outputs may hold dates that were not given in `dates` or a sheet. These can
        identify a patient, so by default only the days between the visits are shown.
    labels : list, dict, or one visit's labels, optional
        Corrected or another tool's labels: a list with None for the visits that have none, a dict
        by visit (from 0, or ``"before"`` and ``"after"``), or the first visit's alone. They are
        never changed, and carry to the other visits wherever the tissue looks the same.
    model : Model or path, optional
        A taught model, as in `segment`.
    numbering : str or mapping, optional
        That of `labels`, as in `describe`.
    criteria : {"rano", "rano-volume", "rano-bm"}, optional
        For `Change.response`: RANO 2.0 by diameters, which is a tumour's default, or by volume;
        or RANO-BM, for metastases.
    baseline : int or str, optional
        The response's baseline: a visit's name, or its place from 0 as in `labels`. A cohort's
        is a name. By default it is the first visit, or the second if that follows a resection.
    targets : list of int, optional
        The target lesions, by their numbers at baseline in `Change.nodules`. By default they are
        the three largest that are measurable, or five metastases.
    plane : {"axial", "best"}
        Measure each nodule in the axial plane, or in that of the three where it is largest.
    region : {"enhancing", "whole"}, optional
        What the response measures. By default it is the whole only if the tumour does not enhance.
    spacing : sequence of float, optional
        The voxel size in mm, for arrays.
    insist : bool
        As in `segment`, and go on even if the visits look like different patients.
    output : path, optional
        For a cohort, the folder for ``changes.csv``, ``report.html`` and each subject's files.
        The same call again follows only the subjects whose scans, labels or options have changed.
    overwrite : bool
        For a cohort, whether `output` may hold other files, or another cohort's or pipeline's
        results. Whatever you have edited is first copied.
    workers, scheduler, progress
        For a cohort, as in `batch`.
    **options
        The pipeline's own, as in `segment`.

    Returns
    -------
    Change or DataFrame
        For a cohort, every subject's `Change.table` in one. A visit that was left out, or a
        subject that failed, has one row with its `cause`.

    Raises
    ------
    InputError
        If the visits look like different patients, or one is a single slice.

    See Also
    --------
    write_report : Takes a change too.

    References
    ----------
    The thresholds are RANO 2.0's, as in https://github.com/cai4cai/rano2.0-assist.

    Examples
    --------
    A correction of the first visit carries to a second in which nothing has changed:

    >>> scan, truth = bs.sample(spacing=3)
    >>> change = bs.follow(scan, scan, labels={"before": truth})
    >>> bool((change.after.labels == truth.labels).all())
    True
    >>> change.table.query("lesion == 'all' and visit == 2")["change_percent"].tolist()
    [0.0, 0.0, 0.0]
    """
    if len(visits) == 1 and isinstance(visits[0], list | tuple) and not are_dicom_files(visits[0]):
        visits = tuple(visits[0])
    options |= {"pipeline": pipeline, "model": model, "spacing": spacing, "insist": insist}
    assessment = Assessment(criteria, baseline, targets, plane, region)
    if len(visits) == 1 and is_path(visits[0]):
        from napari_brainseg.cohort.follow.run import follow_cohort
        from napari_brainseg.cohort.runner import CohortRunner

        if dates is not None:
            raise InputError(
                "Dates are for one patient's visits. For a cohort, give them in its sheet, in a "
                "column 'date'."
            )
        if labels is not None or numbering is not None:
            raise InputError(
                "Labels are for one patient's visits. Give each visit's scan or, for a cohort, "
                "correct its cases in the batch's output."
            )
        runner = CohortRunner(workers, scheduler, progress)
        return follow_cohort(
            visits[0], output, overwrite, runner, options, assessment, show_dates=show_dates
        )
    if not (output is None and workers is None and scheduler is None):
        raise InputError(
            "An output, workers and a scheduler are for a cohort. For one patient, use the "
            "change's save and table, and write_report."
        )
    options |= {"dates": dates, "show_dates": show_dates, "assessment": assessment}
    return follow_patient(visits, labels=labels, numbering=numbering, **options)
