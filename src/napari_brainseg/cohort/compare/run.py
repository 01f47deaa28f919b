"""Carrying out a comparison's plan on Dask."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from math import ceil
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from napari_brainseg.cohort import workers as dask_workers
from napari_brainseg.cohort.cases import LeftOut
from napari_brainseg.cohort.compare.one_run import Run, Task, failure, run_task, runs_in
from napari_brainseg.cohort.compare.outputs import Findings, Outputs
from napari_brainseg.cohort.compare.plan import Plan
from napari_brainseg.cohort.compare.table import Comparison
from napari_brainseg.cohort.progress import progress_bar
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import announce


def carry_out(
    plan: Plan,
    report: str | PathLike[str] | None,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
    judge: Callable[[Comparison], Findings] | None = None,
) -> Comparison:
    """Do the runs that are missing, and write the report with what `judge` makes of the table."""
    count = dask_workers.local_count(workers, scheduler)
    if report is None and scheduler is not None:
        raise InputError("A cluster's workers need a folder to share. Give a report to write.")
    outputs = None if report is None else Outputs.checked(report, plan, overwrite=overwrite)
    runs = list(runs_in(plan))
    with ExitStack() as holding:
        with ExitStack() as cluster:
            pool = None
            if scheduler is not None:
                pool = cluster.enter_context(dask_workers.joined(scheduler))
            if outputs:
                folder = holding.enter_context(outputs.held())
            else:
                folder = Path(holding.enter_context(TemporaryDirectory(prefix="brainseg-")))
            # A failed run is tried again, since its cause may have been mended.
            waiting = [run for run in runs if (run.row_in(folder) or {}).get("status") != "ok"]
            for run in waiting:
                run.forget(folder)
            faults = {}
            if tasks := list(_tasks(waiting, count)):
                pool = pool or cluster.enter_context(dask_workers.local(min(count, len(tasks))))
                task = partial(run_task, settings=plan.settings, folder=folder)
                faults = _run_tasks(pool, task, tasks, folder, len(runs), progress=progress)

        announce("Working out the statistics")
        left_out = [*plan.left_out, *(LeftOut(*fault) for fault in faults.items())]
        runs = [run for run in runs if run.case.name not in faults]
        if not runs:
            raise InputError(f"No case could be read. {left_out[-1].what}: {left_out[-1].why}")
        rows = [(run, run.row_in(folder) or failure("Its record was lost.")) for run in runs]
        comparison = Comparison.of(rows, plan.metric, left_out, plan.notes)
        if outputs:
            outputs.write(comparison, runs, judge(comparison) if judge else None)
    return comparison


def _tasks(runs: Sequence[Run], workers: int) -> Iterator[Task]:
    """One task per case, or several if workers would otherwise stand idle."""
    cases = [list(own) for _, own in groupby(runs, lambda run: run.case.name)]
    for own in cases:
        parts = min(ceil(workers / len(cases)), len(own))
        yield from (Task(own[start::parts]) for start in range(parts))


def _run_tasks(
    pool: dask_workers.Workers,
    work: Callable[[Task], None],
    tasks: Sequence[Task],
    folder: Path,
    total: int,
    *,
    progress: bool,
) -> dict[str, str]:
    """Run the tasks, and give the causes of the cases that could not be read."""
    faults, done = {}, total - sum(len(task.runs) for task in tasks)
    with progress_bar(total, total - done, shown=progress) as bar:

        def watch(threads: int) -> None:
            announce(f"{done} of {total} runs done" if threads else "Waiting for workers")
            bar.show_workers(threads)

        while tasks:
            again = []
            for task, error in pool.run(work, tasks, watch=watch):
                killed = isinstance(error, dask_workers.KilledWorker)
                if error and not killed:
                    faults[task.name] = dask_workers.cause_of_failure(error)
                for run in task.runs:
                    if error and killed and run.row_in(folder) is None:
                        # Each runs alone, so that only the entry that kills its worker fails.
                        if len(task.runs) > 1:
                            again.append(Task([run]))
                            continue
                        run.keep(folder, failure(dask_workers.cause_of_failure(error)))
                    done += 1
                    bar.advance(failed=(run.row_in(folder) or {}).get("status") != "ok")
            tasks = again
    return faults
