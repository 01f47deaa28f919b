"""Running a comparison's plan."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from math import ceil
from os import PathLike
from pathlib import Path

from napari_brainseg.cohort.cases import LeftOut
from napari_brainseg.cohort.compare.one_run import CaseRuns, Run, failed_row, run_task, runs_in
from napari_brainseg.cohort.compare.outputs import RUNS_FOLDER, ComparisonFiles, Findings
from napari_brainseg.cohort.compare.plan import Plan
from napari_brainseg.cohort.compare.table import ComparisonTable
from napari_brainseg.cohort.runner import CohortRunner
from napari_brainseg.cohort.truth_numbering import MIXED_NUMBERING, ambiguous_truths
from napari_brainseg.cohort.workers import KilledWorker, cause_of_failure
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import announce


def run_plan(
    plan: Plan,
    report: str | PathLike[str] | None,
    runner: CohortRunner,
    *,
    overwrite: bool = False,
    findings_from: Callable[[ComparisonTable], Findings] | None = None,
) -> ComparisonTable:
    """Do the runs that are missing, and write the report, with an experiment's findings if any."""
    outputs = None if report is None else ComparisonFiles.checked(report, plan, overwrite=overwrite)
    runs = list(runs_in(plan))
    with runner.working_in(outputs.folder if outputs else None) as root:
        (folder := root / RUNS_FOLDER).mkdir(exist_ok=True)
        faults = _run_missing(runs, plan, folder, runner)
        markings = {run.case.name: run.marking_in(folder) for run in runs}
        for name in sorted(ambiguous_truths(markings)):
            faults.setdefault(name, MIXED_NUMBERING)

        announce("Working out the statistics")
        left_out = [*plan.left_out, *(LeftOut(*fault) for fault in faults.items())]
        runs = [run for run in runs if run.case.name not in faults]
        if not runs:
            raise InputError(f"No case could be read. {left_out[-1].what}: {left_out[-1].why}")
        rows = [(run, run.row_in(folder) or failed_row("Its record was lost.")) for run in runs]
        comparison = ComparisonTable.of(rows, plan, left_out)
        if outputs:
            outputs.write(comparison, runs, findings_from(comparison) if findings_from else None)
    return comparison


def _tasks(runs: Sequence[Run], workers: int) -> Iterator[CaseRuns]:
    """One task per case, or several if workers would otherwise stand idle."""
    cases = [list(own) for _, own in groupby(runs, lambda run: run.case.name)]
    for own in cases:
        parts = min(ceil(workers / len(cases)), len(own))
        yield from (CaseRuns(own[start::parts]) for start in range(parts))


def _run_missing(
    runs: Sequence[Run], plan: Plan, folder: Path, runner: CohortRunner
) -> dict[str, str]:
    """Do the runs that have no result, and give the cause for each case that could not be read."""
    # A failed run is tried again, since its cause may have been mended.
    missing = [run for run in runs if (run.row_in(folder) or {}).get("status") != "ok"]
    for run in missing:
        run.forget(folder)
    faults, again = dict[str, str](), deque[CaseRuns]()

    def on_end(task: CaseRuns, error: BaseException | None) -> None:
        if isinstance(error, KilledWorker) and len(task.runs) > 1:
            # Each runs alone, so that only the entry that kills its worker fails.
            again.extend(CaseRuns([run]) for run in task.runs if run.row_in(folder) is None)
        elif isinstance(error, KilledWorker):
            task.runs[0].keep(folder, failed_row(cause_of_failure(error)))
        elif error:
            faults[task.name] = cause_of_failure(error)

    work = partial(run_task, settings=plan.settings, folder=folder)
    for waiting in (deque(_tasks(missing, runner.local_count)), again):
        runner.run(work, waiting, folder, on_end)
    return faults
