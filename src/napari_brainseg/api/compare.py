"""Several methods side by side, on one scan or a cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import pandas as pd

from napari_brainseg.api.comparison.entries import asks_for_all, entries_of, methods_as_list
from napari_brainseg.api.comparison.one_scan import WITHIN, ScanSetup
from napari_brainseg.api.preparation import paths_with
from napari_brainseg.api.read import as_scan, read
from napari_brainseg.cohort.compare.sources import is_cohort
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.regions import parse_numbering
from napari_brainseg.files.atomic import check_destination
from napari_brainseg.render.comparison import write_comparison


def compare(
    scan: Any,
    truth: Any = None,
    methods: Any = None,
    *,
    n_clusters: int | str | None = None,
    mask: Any = None,
    strokes: Any = None,
    within: str | None = None,
    kind: str | None = None,
    numbering: Mapping[Any, Any] | str | None = None,
    truth_labels: Mapping[Any, Any] | str | None = None,
    report: str | PathLike[str] | None = None,
    overwrite: bool = False,
    series: Any = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    rng: int = 0,
    seeds: int | None = None,
    metric: str | None = None,
    reference: str | None = None,
    by: str | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Run methods, pipelines and models on one scan or a cohort, and set them side by side.

    On a cohort the work runs on Dask, each entry is repeated with several seeds, and the table
    has confidence intervals, ranks and paired tests. A run that fails counts against its method.

    Parameters
    ----------
    scan : Scan, path, array or napari layer
        One scan, or a folder or sheet of cases as in `batch`.
    truth : Result, path, array or napari layer, optional
        Of one scan. A cohort's cases bring their own truths, masks and strokes.
    methods : list, or "all", optional
        Pipelines' names; anything that `cluster` takes as a method; taught models and recipes, or
        their files; and another tool's labels, as a file or for a cohort as a folder. Each stands
        alone or with options: ``["kmeans", ("fcm", {"m": 1.5}), "tumour", "nnunet_out/"]``. The
        option ``name`` titles an entry, and ``reveal`` shows a clustering method that share of the
        truth. By default ``kmeans``, ``fcm`` and ``em``, with the pipeline of the truth's `kind`
        if that is known, or ``tumour`` with no truth.
    n_clusters : int or "auto", optional
        For every clustering method that is not given its own.
    mask, strokes : optional
        Given to every entry on one scan. Only voxels inside the mask are scored.
    within : {"brain", "truth", "image"}, optional
        Where there is no mask, give every entry the brain as `brain_mask` finds it, or as a truth
        of tissues covers it. By default the clustering methods get the brain, if the image is a
        head. With "image" they take the scalp too.
    kind : str, optional
        What the truth shows. By default what the truth knows of itself, or else what the first
        pipeline finds.
    numbering, truth_labels : mapping or str, optional
        As in `evaluate`. The first is that of the entries that are labels with no names.
    report : path, optional
        Where to write one self-contained HTML page. For a cohort, the folder ``<report>_files``
        gets the tables as CSV and LaTeX and the plots as PDF. It also keeps every finished run,
        so that the same call again does only what is missing.
    overwrite : bool
        Whether these may replace existing files. A comparison that is only resumed or extended
        replaces its own files anyway.
    series, spacing, channel_axis
        As in `read`.
    rng : int
        The seed, or for a cohort the first of the seeds.
    seeds : int, optional
        For a cohort, how many seeds each entry runs with. The default is 3.
    metric : str, optional
        For a cohort, the column to rank and test by. The default is ``dice`` where there are
        truths, and ``detection_accuracy`` for folders of ``yes`` and ``no``.
    reference : str, optional
        For a cohort, the entry to test against each of the others, by its title or path. By
        default every pair is tested, which needs a larger correction.
    by : str, optional
        For a cohort, a column of its sheet to split the cases by, such as ``"site"``. A quantity,
        such as age, is split at its median.
    workers, scheduler, progress
        For a cohort, as in `batch`.

    Returns
    -------
    DataFrame
        One row per entry. On one scan, an entry that failed has the `status` "failed" and its
        `error`. A cohort's table also has the attributes ``runs`` (a row per case, entry and
        seed), ``tests`` (a row per pair of entries), ``agreement`` (of volumes, a row per entry
        and region), ``groups``, ``group_tests`` and ``left_out``, and the method ``latex()``.

    Raises
    ------
    InputError
        If an input, name or option is wrong, which is checked first, or if every entry fails.

    Notes
    -----
    ``seconds`` is wall time with all preparation, except finding a clustering method's brain.
    Voxels that an entry was shown by ``reveal`` are left out of its overlap scores;
    ``semi-mrimoo`` is shown a tenth unless there are strokes. Another tool's labels are taken to
    be numbered as the truth is. A score without bounds, such as PSNR, has an interval only from
    ten subjects on. A folder that holds one patient is one scan, unless `seeds` is given.

    References
    ----------
    The tests are `scipy.stats.wilcoxon`, with Holm's correction for their number. The intervals
    are Gaffke's (2005), for the mean of a bounded score. The ICC is McGraw and Wong's (1996)
    ICC(A,1), and the limits of agreement are Bland and Altman's (1986).

    Examples
    --------
    >>> scan, truth = bs.sample(spacing=4)
    >>> table = bs.compare(scan, truth, ["kmeans", ("fcm", {"m": 1.5})], n_clusters=5)
    >>> table[["method", "status"]].values.tolist()
    [['kmeans', 'ok'], ['fcm (m=1.5)', 'ok']]
    """
    choices, within = methods_as_list(methods), WITHIN.check(within)
    images = {"truth": truth, "mask": mask, "strokes": strokes}
    running = {"seeds": seeds, "metric": metric, "workers": workers, "scheduler": scheduler}
    running |= {"reference": reference, "by": by}
    if is_cohort(scan, images | running | {"series": series, "channel_axis": channel_axis}):
        from napari_brainseg.cohort.compare.plan import plan_comparison
        from napari_brainseg.cohort.compare.run import run_plan
        from napari_brainseg.cohort.runner import CohortRunner

        plan = plan_comparison(
            scan,
            choices,
            n_clusters=n_clusters,
            within=within,
            kind=kind,
            numbering=numbering,
            truth_labels=truth_labels,
            series=series,
            spacing=spacing,
            rng=rng,
            seeds=seeds,
            metric=metric,
            reference=reference,
            by=by,
        )
        return run_plan(
            plan, report, CohortRunner(workers, scheduler, progress), overwrite=overwrite
        )

    scan = scan if series is None else read(scan, series=series)
    scan = as_scan(scan, spacing=spacing, channel_axis=channel_axis)
    setup = ScanSetup.of(scan, truth, mask, strokes, kind, truth_labels)
    setup = replace(setup, numbering=parse_numbering(numbering))
    shown = setup.likely_kind() if any(map(asks_for_all, choices or ())) else setup.kind
    entries = entries_of(choices, n_clusters, shown, scored=truth is not None)
    if truth is None and any(entry.reveal for entry in entries):
        raise InputError("There is no truth to reveal. Give one, or give strokes.")
    inputs = [*paths_with(scan, images), *(path for entry in entries for path in entry.paths)]
    if report is not None:
        check_destination(report, overwrite=overwrite, inputs=inputs)
    runs, frame = setup.within(within).run_all(entries, rng)
    if report is not None:
        write_comparison(report, scan, runs, frame, setup.truth, overwrite=overwrite, inputs=inputs)
    return frame
