"""Running a whole cohort."""

import json
import warnings
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from napari_brainseg import __version__
from napari_brainseg.api.radiomics import settings_of
from napari_brainseg.api.recipe import Recipe
from napari_brainseg.cohort import digests
from napari_brainseg.cohort.batch import extra_images
from napari_brainseg.cohort.batch.one_case import run_case
from napari_brainseg.cohort.batch.output_folder import (
    Matching,
    StoredResult,
    match_results,
    prepare_output,
    stored_in,
)
from napari_brainseg.cohort.batch.radiomics import has_radiomics
from napari_brainseg.cohort.batch.records import GIVEN, Index, IndexEntry, Job, Record, outputs_in
from napari_brainseg.cohort.batch.table import write_tables
from napari_brainseg.cohort.cases import Case, Cohort, LeftOut, abridged_list
from napari_brainseg.cohort.runner import CohortRunner
from napari_brainseg.cohort.truth_numbering import MIXED_LABELS, ambiguous_truths
from napari_brainseg.cohort.workers import cause_of_failure
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.cluster.registry import Supplied
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.regions import check_kind, parse_numbering

_MOST_NAMED = 10


class UnclaimedResults(UserWarning):
    """The output folder holds results that belong to none of the cases."""


def job_of(
    pipeline: str | None = None,
    *,
    method: Any = None,
    model: Any = None,
    recipe: Any = None,
    insist: bool = False,
    series: Any = None,
    spacing: Sequence[float] | None = None,
    kind: str | None = None,
    truth_labels: Any = None,
    given: str = "",
    numbering: Any = None,
    radiomics: bool | Mapping[str, Any] = False,
    **options: Any,
) -> Job:
    """What is done to every case, from the arguments of `batch`.

    `given` says where the labels come from, as in `Job`.
    """
    steps: Sequence[dict[str, Any]]
    if given:
        work = {"pipeline": pipeline, "method": method, "model": model, "recipe": recipe} | options
        steps = [
            _given_step(
                given, kind, numbering or (truth_labels if given == "truth" else None), insist, work
            )
        ]
    elif numbering is not None:
        raise InputError("numbering= applies only with labels=. For the truths, use truth_labels=.")
    else:
        chosen = _recipe_for(pipeline, method, model, recipe, options)
        steps = (chosen.insisting() if insist else chosen).steps
    scoring = {"kind": check_kind(kind), "truth_labels": parse_numbering(truth_labels) or None}
    asked = [steps, {"series": series, "spacing": spacing}, scoring, __version__]
    # As a record will hold it, so that the two can be compared.
    job = Job(*json.loads(json.dumps(asked, default=lambda value: pd.Series(value).tolist())))
    if radiomics or isinstance(radiomics, Mapping):
        job.radiomics = settings_of(radiomics if isinstance(radiomics, Mapping) else {}).as_record()
    if isinstance(supplied := steps[-1]["options"].get("method"), Supplied):
        job.steps[-1]["options"]["method"] = _with_digest(supplied)
    if taught := steps[-1]["options"].get("model"):
        job.steps[-1]["options"]["model"] = taught  # Unlike its text, it carries the model.
    return job


def run_batch(
    cohort: Cohort,
    sources: Sequence[Path],
    folder: Path,
    job: Job,
    runner: CohortRunner,
    *,
    overwrite: bool = False,
    redo: frozenset[str] = frozenset(),
    keep: Collection[str] = (),
) -> pd.DataFrame:
    """Bring an output folder up to date, and return its table.

    `sources` are the cohort's folder or sheet, and then any other input. `cohort` is emptied.
    """
    source = sources[0]
    with runner.working_in(folder):
        matching = match_results(cohort.cases, stored_in(folder), source)
        if unknown := sorted(redo - {case.name for case in matching.cases}):
            raise InputError(f"There is no case {unknown[0]!r} to redo. --dry-run lists the names.")
        tables = prepare_output(folder, matching, job, sources, overwrite=overwrite)
        entries = _entries(matching, job, folder, redo, keep, overwrite=overwrite)
        index = Index(source.name, job, list(entries.values()), cohort.left_out, tables)
        index.source, index.unclaimed = str(source), matching.explain_unclaimed()
        waiting = deque(case for case in matching.cases if entries[case.name].status == "pending")
        # From here on, a case is held only until it is sent to a worker.
        cohort.cases = []
        del matching
        index.save(folder)

        def on_end(case: Case, error: BaseException | None) -> None:
            entry = entries[case.name]
            entry.status, entry.cause = ("failed", cause_of_failure(error)) if error else (None, "")
            if not waiting:  # The report needs this slow import, which overlaps the last cases.
                import_module("napari_brainseg.render.plots")

        work = partial(run_case, job=job, output=folder, overwrite=overwrite, redo=redo, keep=keep)
        try:
            runner.run(work, waiting, folder, on_end, finished=len(entries) - len(waiting))
        finally:
            if job.given:
                _fail_ambiguous_labels(index, folder)
            # Also after an interrupt, so that the table never shows an earlier run's results.
            frame = write_tables(index, folder)
    if index.unclaimed:
        warnings.warn(unclaimed_in_words(index.unclaimed), UnclaimedResults, stacklevel=3)
    return frame


def unclaimed_in_words(unclaimed: Sequence[LeftOut]) -> str:
    """The first few results that no case claims."""
    named = abridged_list([f"{folder} ({what})" for folder, what in unclaimed], _MOST_NAMED)
    return f"These results match no case, so they are kept but left out of the table: {named}."


def _given_step(
    source: str, kind: str | None, numbering: Any, insist: bool, work: Mapping[str, Any]
) -> dict[str, Any]:
    if unused := [name for name, value in work.items() if value is not None]:
        raise InputError(
            f"With labels=, nothing is segmented, so {unused[0]} has no effect. "
            "Leave it out. To say what they outline, give their kind."
        )
    options: dict[str, Any] = {"source": source, "kind": check_kind(kind)}
    options |= {"numbering": parse_numbering(numbering) or None} | (
        {"insist": True} if insist else {}
    )
    return {"step": GIVEN, "options": options, "inputs": [], "version": __version__}


def _fail_ambiguous_labels(index: Index, output: Path) -> None:
    """Fail the cases whose 4 may be a cavity, going by the other cases' labels."""
    markings = {}
    for entry in (entry for entry in index.entries if not entry.status):
        if record := Record.load(output / entry.folder, damaged_ok=True):
            markings[entry.name] = record.run.marking
    ambiguous = ambiguous_truths(markings)
    for entry in (entry for entry in index.entries if entry.name in ambiguous):
        entry.status, entry.cause = "failed", MIXED_LABELS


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
    matching: Matching,
    job: Job,
    output: Path,
    forced: Collection[str],
    keep: Collection[str],
    *,
    overwrite: bool,
) -> dict[str, IndexEntry]:
    """Each case's entry by its name. Those that a worker must look at are pending."""
    entries = {}
    for case in matching.cases:
        stored = None if case.name in forced else matching.results.get(case.name)
        done = _is_done(case, job, stored, overwrite=overwrite)
        done = done and _has_all(output / case.folder, keep)
        done = done and (not job.radiomics or has_radiomics(output / case.folder))
        entry = IndexEntry(case.name, case.folder, None, case.problem, case.subject, case.visit)
        entry.status = "failed" if case.problem else None if done else "pending"
        entry.columns = dict(case.columns)
        entries[case.name] = entry
    return entries


def _is_done(case: Case, job: Job, stored: StoredResult | None, *, overwrite: bool) -> bool:
    """Whether nothing was touched since the case was finished. If not, a worker checks it."""
    if stored and stored.status in (("ok",) if overwrite else ("ok", "corrected")):
        with suppress(OSError):
            times = digests.times_of([*case.paths, *outputs_in(stored.folder)])
            return stored.stamp == digests.resume_key([case, job], times)
    return False


def _has_all(folder: Path, keep: Collection[str]) -> bool:
    record = Record.load(folder) if keep else None
    return not (record and extra_images.still_to_write(record.run, folder, keep))
