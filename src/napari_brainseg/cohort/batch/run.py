"""Running a whole cohort."""

import json
import warnings
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from napari_brainseg import __version__
from napari_brainseg.api.recipe import Recipe
from napari_brainseg.cohort import digests
from napari_brainseg.cohort import workers as dask_workers
from napari_brainseg.cohort.batch import kept
from napari_brainseg.cohort.batch.identity import Claims, Stored, claim, stored_in
from napari_brainseg.cohort.batch.one_case import run_case
from napari_brainseg.cohort.batch.output_folder import check_writable, take_over
from napari_brainseg.cohort.batch.records import Entry, Index, Job, Record
from napari_brainseg.cohort.batch.table import gather
from napari_brainseg.cohort.cases import Case, LeftOut, first_few
from napari_brainseg.cohort.layouts.search import absolute, find_cases
from napari_brainseg.cohort.lock import locked
from napari_brainseg.cohort.progress import progress_bar
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.cluster.registry import Supplied
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.regions import check_kind, parse_numbering

_MOST_NAMED = 10


class UnclaimedResults(UserWarning):
    """The output folder holds results that belong to none of the cases."""


def batch(
    cases: str | PathLike[str],
    output: str | PathLike[str] | None = None,
    pipeline: str | None = None,
    *,
    method: Any = None,
    model: Any = None,
    recipe: Recipe | str | PathLike[str] | None = None,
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
        The folder for ``<case>/labels.nii.gz``, ``metrics.csv`` and ``report.html``.
    pipeline : str, optional
        As in `segment`. The default is ``tumour``.
    method : str, scikit-learn clusterer or function, optional
        Alone, as in `cluster`. With `pipeline`, that pipeline's engine.
    model : path or Model, optional
        As in `segment`. The workers are sent it, and another model makes every case out of date.
    recipe : Recipe or path, optional
        Saved steps, in place of a pipeline or method.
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
        As in `evaluate`.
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
    >>> Path("patients/anna").mkdir(parents=True)
    >>> bs.sample(spacing=4).scan.to_nibabel("flair").to_filename("patients/anna/flair.nii.gz")
    >>> bs.batch("patients", "out")[["case", "status"]].iloc[0].tolist()
    ['anna', 'ok']
    """
    keep = kept.chosen(keep)
    chosen = _recipe_for(pipeline, method, model, recipe, options)
    steps = (chosen.insisting() if insist else chosen).steps
    scoring = {"kind": check_kind(kind), "truth_labels": parse_numbering(truth_labels) or None}
    asked = [steps, {"series": series, "spacing": spacing}, scoring, __version__]
    # As a record will hold it, so that the two can be compared.
    job = Job(*json.loads(json.dumps(asked, default=lambda value: pd.Series(value).tolist())))
    if isinstance(supplied := steps[-1]["options"].get("method"), Supplied):
        job.steps[-1]["options"]["method"] = _with_digest(supplied)
    if taught := steps[-1]["options"].get("model"):
        job.steps[-1]["options"]["model"] = taught  # Unlike its text, it carries the model.
    count = dask_workers.local_count(workers, scheduler)

    source, folder = absolute(cases), None if output is None else absolute(output)
    if folder and folder.resolve() == source.resolve():
        raise InputError(f"{output} holds the cases. Choose another folder for the results.")
    cohort = find_cases(cases, output=folder)
    if dry_run:
        claims = claim(cohort.cases, stored_in(folder) if folder else [], source)
        return _listing(claims, cohort.left_out)
    if folder is None:
        raise InputError("There is no folder for the results. Give one as the output.")
    if not cohort.cases:
        first = "".join(f" Left out: {what} ({why})." for what, why in cohort.left_out[:3])
        raise InputError(f"No case was found in {cases}.{first} Give a folder or table of scans.")
    check_writable(folder)
    sources = [source, *(absolute(x) for x in (recipe, model) if isinstance(x, str | PathLike))]
    forced = frozenset([redo] if isinstance(redo, str) else map(str, redo))

    with ExitStack() as lock, ExitStack() as stack:
        pool = None if scheduler is None else stack.enter_context(dask_workers.joined(scheduler))
        folder.mkdir(parents=True, exist_ok=True)
        lock.enter_context(locked(folder))
        claims = claim(cohort.cases, stored_in(folder), source)
        if unknown := sorted(forced - {case.name for case in claims.cases}):
            raise InputError(f"There is no case {unknown[0]!r} to redo. --dry-run lists the names.")
        tables = take_over(folder, claims, job, sources, overwrite=overwrite)

        entries = _entries(claims, job, folder, forced, keep, overwrite=overwrite)
        index = Index(source.name, job, list(entries.values()), cohort.left_out, tables)
        index.source, index.unclaimed = str(source), claims.explain_unclaimed()
        # From here on, a case is held only until it is handed to a worker.
        waiting = deque(case for case in claims.cases if entries[case.name].status == "pending")
        del cohort, claims
        if waiting and pool is None:
            pool = stack.enter_context(dask_workers.local(min(count, len(waiting))))
        index.save(folder)
        try:
            if waiting and pool:
                task = partial(
                    run_case, job=job, output=folder, overwrite=overwrite, redo=forced, keep=keep
                )
                bar = stack.enter_context(progress_bar(len(entries), len(waiting), shown=progress))
                left = len(waiting)
                in_turn = (waiting.popleft() for _ in range(len(waiting)))
                for case, error in pool.run(task, in_turn, watch=bar.show_workers):
                    entry = entries[case.name]
                    entry.status = "failed" if error else None
                    entry.cause = dask_workers.cause_of_failure(error) if error else ""
                    bar.advance(failed=error is not None)
                    if (left := left - 1) == 1:  # A core is free while the last case runs.
                        import_module("napari_brainseg.render.plots")
        finally:
            stack.close()
            # Also after an interrupt, so that the table never shows an earlier run's results.
            frame = gather(index, folder)
    if index.unclaimed:
        warnings.warn(unclaimed_in_words(index.unclaimed), UnclaimedResults, stacklevel=2)
    return frame


def unclaimed_in_words(unclaimed: Sequence[LeftOut]) -> str:
    """The first few results that no case claims."""
    named = first_few([f"{folder} ({what})" for folder, what in unclaimed], _MOST_NAMED)
    return f"No case claims these results, which are kept but not in the table: {named}."


def _with_digest(method: Supplied) -> Supplied:
    """Records hold only the name, so it must change when the object's code or settings do."""
    from dask.tokenize import tokenize

    return Supplied(f"{method} #{tokenize(method.adapter.solve)[:8]}", method.adapter)


def _recipe_for(
    pipeline: str | None, method: Any, model: Any, recipe: Any, options: dict[str, Any]
) -> Recipe:
    method = None if method is None else METHODS.name_of(method)
    if recipe is None:
        step = "cluster" if method and not pipeline and model is None else "segment"
        chosen = {"pipeline": pipeline or "tumour"} if step == "segment" else {}
        chosen |= {"method": method} if method else {}
        chosen |= {} if model is None else {"model": model}
        return Recipe.from_history([{"step": step, "options": chosen | options}])
    if pipeline or method or options:
        raise InputError("A recipe holds its own pipeline or method and options. Give it alone.")
    loaded = recipe if isinstance(recipe, Recipe) else Recipe.load(recipe)
    if not loaded.gives_labels or any(step["step"] == "align" for step in loaded.steps):
        raise InputError(
            "A batch needs a recipe that makes labels from one scan alone. "
            "Save one from a result of segment or cluster, without aligning to another scan."
        )
    return loaded.with_model(model)


def _entries(
    claims: Claims,
    job: Job,
    output: Path,
    forced: Collection[str],
    keep: Collection[str],
    *,
    overwrite: bool,
) -> dict[str, Entry]:
    """Each case's entry by its name. Those that a worker must look at are pending."""
    entries = {}
    for case in claims.cases:
        stored = None if case.name in forced else claims.results.get(case.name)
        done = _is_done(case, job, stored, overwrite=overwrite)
        done = done and _has_all(output / case.folder, keep)
        entry = Entry(case.name, case.folder, None, case.problem, case.subject, case.visit)
        entry.status = "failed" if case.problem else None if done else "pending"
        entry.columns = dict(case.columns)
        entries[case.name] = entry
    return entries


def _is_done(case: Case, job: Job, stored: Stored | None, *, overwrite: bool) -> bool:
    """Whether nothing was touched since the case was finished. If not, a worker checks it."""
    if stored and stored.status in (("ok",) if overwrite else ("ok", "corrected")):
        with suppress(OSError):
            times = digests.times_of([*case.paths, *digests.outputs_in(stored.folder)])
            return stored.stamp == digests.stamp_of(case, job, times)
    return False


def _has_all(folder: Path, keep: Collection[str]) -> bool:
    record = Record.load(folder) if keep else None
    return not (record and kept.lacking(record.run, folder, keep))


def _listing(claims: Claims, left_out: Sequence[LeftOut]) -> pd.DataFrame:
    rows = [
        {"case": case.name, "subject": case.subject, "visit": case.visit}
        | {"status": "failed" if case.problem else "found", "cause": case.problem}
        | ({} if case.expected is None else {"expected": "yes" if case.expected else "no"})
        | {role: str(paths[0]) for role, paths in case.inputs.items()}
        for case in claims.cases
    ]
    for status, things in {"left out": left_out, "unclaimed": claims.explain_unclaimed()}.items():
        rows += [{"case": what, "status": status, "cause": why} for what, why in things]
    return pd.DataFrame(rows or None, columns=None if rows else ["case", "status", "cause"])
