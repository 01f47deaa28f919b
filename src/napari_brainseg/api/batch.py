"""Labelling a whole cohort."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from napari_brainseg.api.recipe import Recipe
from napari_brainseg.cohort.batch import extra_images
from napari_brainseg.cohort.batch.output_folder import Matching, match_results, stored_in
from napari_brainseg.cohort.batch.run import job_of, run_batch
from napari_brainseg.cohort.cases import LeftOut
from napari_brainseg.cohort.layouts.additions import TRUTH, find_study
from napari_brainseg.cohort.layouts.search import absolute
from napari_brainseg.cohort.runner import CohortRunner
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.options import chosen_from, words_in_list
from napari_brainseg.files.scans.maps import check_map_name


def batch(
    cases: str | PathLike[str],
    output: str | PathLike[str] | None = None,
    pipeline: str | None = None,
    *,
    method: Any = None,
    model: Any = None,
    recipe: Recipe | str | PathLike[str] | None = None,
    labels: str | PathLike[str] | None = None,
    numbering: Mapping[Any, Any] | str | None = None,
    maps: str | Collection[str] = (),
    radiomics: bool | Mapping[str, Any] = False,
    clinical: str | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
    redo: str | Collection[str] = (),
    keep: str | Collection[str] = (),
    insist: bool = False,
    dry_run: bool = False,
    progress: bool = True,
    series: Any = None,
    spacing: Sequence[float] | None = None,
    kind: str | None = None,
    truth_labels: Mapping[Any, Any] | str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Label every case of a cohort on Dask, and write one table and one report.

    A second call does only the cases that are missing, or whose inputs or options have changed.
    Whatever it replaces is first copied, and one batch at a time can use a folder.

    Parameters
    ----------
    cases : path
        A folder of patients' folders, DICOM studies or pictures; a BIDS, nnU-Net or Decathlon
        data set; or a CSV or Excel sheet with the columns ``case``, the contrasts and ``truth``.
    output : path
        The folder for ``<case>/labels.nii.gz``, ``cases.csv``, ``metrics.csv`` and ``report.html``.
    pipeline : str, optional
        As in `segment`. The default is ``tumour``.
    method : str, scikit-learn clusterer or function, optional
        Alone, as in `cluster`. With `pipeline`, that pipeline's engine.
    model : path or Model, optional
        As in `segment`. The workers are sent it, and another model makes every case out of date.
    recipe : Recipe or path, optional
        Saved steps, in place of a pipeline or method.
    labels : "truth" or path, optional
        Segment nothing, and measure the cases' truths, or a folder of files named after the cases.
    numbering : str or mapping, optional
        That of `labels`, as in `evaluate`. The batch's copy of them gets our own numbering.
    maps : str or list of str
        The names of quantitative maps to measure, such as ``adc``. Each is a column of the sheet,
        or a word in the name of a case's file or DICOM series.
    radiomics : bool or mapping
        Whether to write ``radiomics.csv``. A mapping holds settings of `radiomics`.
    clinical : path, optional
        A CSV or Excel sheet with a row per subject or visit, whose columns join the tables.
    workers : int, optional
        The size of the local cluster. By default one per core, as far as memory allows.
    scheduler : str or Dask cluster, optional
        A running cluster to use instead. Its workers must see the same files at the same paths.
    overwrite : bool
        Whether to label anew the cases that were corrected by hand, and to use a folder that
        holds another pipeline's or cohort's results. Copies of both are kept.
    redo : str or list of str
        The names of cases to label anew, even if they are up to date or were corrected.
    keep : str or list of str
        Further images to save beside the labels: ``brain`` (its mask), ``probabilities``, and
        ``corrected`` (each contrast without its bias field).
    insist : bool
        As in `segment`, for every case.
    dry_run : bool
        Only list the cases and what was left out. Nothing is written.
    progress : bool
        Whether to show a progress bar on standard error.
    series, spacing
        As in `read`, for every case.
    kind, truth_labels
        As in `evaluate`. `kind` also says what `labels` outline, if they do not say so themselves.
    **options
        Those of `segment` or `cluster`, such as ``n_clusters=`` and ``rng=``.

    Returns
    -------
    DataFrame
        One row per case and region, with the case's `subject`, `visit` and `confidence`.
        `status` is "ok", "corrected" (by hand) or "failed", with its `cause`; a case that
        fails raises nothing. For a dry run, one row per case with its files, and one for each
        thing that was "left out" or each result that is "unclaimed".

    Examples
    --------
    >>> from pathlib import Path
    >>> Path("patients/p01").mkdir(parents=True)
    >>> bs.sample(spacing=4).scan.to_nibabel("flair").to_filename("patients/p01/flair.nii.gz")
    >>> bs.batch("patients", "out")[["case", "status"]].iloc[0].tolist()
    ['p01', 'ok']
    """
    keep = chosen_from(extra_images.CHOICES, keep, "image to keep called")
    options |= {"series": series, "spacing": spacing, "kind": kind, "truth_labels": truth_labels}
    given = None if labels is None else TRUTH if labels == TRUTH else absolute(labels)
    options |= {"given": "" if given is None else TRUTH if given == TRUTH else "folder"}
    options |= {"numbering": numbering, "radiomics": radiomics}
    names, sheet = _map_names(maps), None if clinical is None else absolute(clinical)
    job = job_of(pipeline, method=method, model=model, recipe=recipe, insist=insist, **options)
    runner = CohortRunner(workers, scheduler, progress)
    source, folder = absolute(cases), None if output is None else absolute(output)
    if folder and folder.resolve() == source.resolve():
        raise InputError(f"{output} holds the cases. Choose another folder for the results.")
    if folder and isinstance(given, Path) and folder.resolve() == given.resolve():
        raise InputError(f"{labels} holds the labels. Choose another folder for the results.")
    cohort = find_study(cases, folder, labels=given, maps=names, clinical=sheet)
    if dry_run:
        matching = match_results(cohort.cases, stored_in(folder) if folder else [], source)
        return _listing(matching, cohort.left_out)
    if folder is None:
        raise InputError("There is no folder for the results. Give one as the output.")
    if not cohort.cases:
        first = "".join(f" Left out: {what} ({why})." for what, why in cohort.left_out[:3])
        raise InputError(f"No case was found in {cases}.{first} Give a folder or table of scans.")
    paths = [
        source,
        *(absolute(x) for x in (recipe, model, sheet) if isinstance(x, str | PathLike)),
    ]
    redo = frozenset([redo] if isinstance(redo, str) else map(str, redo))
    return run_batch(cohort, paths, folder, job, runner, overwrite=overwrite, redo=redo, keep=keep)


def _map_names(maps: str | Collection[str]) -> list[str]:
    if isinstance(maps, Mapping):
        raise InputError(
            'A batch finds each case\'s maps by their names, as in maps=["adc", "cbv"].'
        )
    return list(dict.fromkeys(map(check_map_name, words_in_list(maps))))


def _listing(matching: Matching, left_out: Sequence[LeftOut]) -> pd.DataFrame:
    rows = [
        {"case": case.name, "subject": case.subject, "visit": case.visit}
        | {"status": "failed" if case.problem else "found", "cause": case.problem}
        | ({} if case.expected is None else {"expected": "yes" if case.expected else "no"})
        | {role: str(paths[0]) for role, paths in case.inputs.items()}
        for case in matching.cases
    ]
    for status, things in {"left out": left_out, "unclaimed": matching.explain_unclaimed()}.items():
        rows += [{"case": what, "status": status, "cause": why} for what, why in things]
    return pd.DataFrame(rows or None, columns=None if rows else ["case", "status", "cause"])
