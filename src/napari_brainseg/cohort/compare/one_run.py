"""One entry on one case with one seed: doing it on a worker, and keeping what came of it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from dask.tokenize import tokenize

from napari_brainseg.api.comparison.entries import Entry
from napari_brainseg.api.comparison.trial import Trial
from napari_brainseg.cohort.batch.one_case import check_worker
from napari_brainseg.cohort.cases import Case
from napari_brainseg.cohort.compare.plan import Plan, Settings
from napari_brainseg.cohort.digests import times_of
from napari_brainseg.core.cluster.registry import Supplied
from napari_brainseg.core.errors import cause_of
from napari_brainseg.core.evaluate.lesionwise import PENALTY_MM
from napari_brainseg.core.evaluate.truths import classes_in
from napari_brainseg.files.atomic import writing_whole
from napari_brainseg.render.comparison import Attempt
from napari_brainseg.render.overlays import overlay_png

PICTURE_PIXELS = 224
Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Run:
    """Its `key` changes with all that bears on its outcome, and names its files in a folder.

    A `problem` says why it fails without being tried.
    """

    case: Case
    entry: Entry
    seed: int
    key: str
    problem: str = ""

    def row_in(self, folder: Path) -> Row | None:
        """What was kept of it, or None if nothing sound was."""
        with suppress(OSError, ValueError):
            row = json.loads((folder / f"{self.key}.json").read_bytes())
            return row if isinstance(row, dict) and "status" in row else None
        return None

    def picture_in(self, folder: Path) -> bytes | None:
        """Its labels over the scan, if it gave any."""
        with suppress(OSError):
            return (folder / f"{self.key}.png").read_bytes()
        return None

    def keep(self, folder: Path, row: Row, picture: bytes | None = None) -> None:
        """The row goes last, since it marks the run as done."""
        text = json.dumps(row, default=np.generic.item).encode()
        for ending, content in {"png": picture, "json": text}.items():
            if content is not None:
                with writing_whole(folder / f"{self.key}.{ending}", overwrite=True) as temporary:
                    temporary.write_bytes(content)

    def forget(self, folder: Path) -> None:
        """Remove what was kept of it."""
        for ending in ("json", "png"):
            (folder / f"{self.key}.{ending}").unlink(missing_ok=True)


def runs_in(plan: Plan) -> Iterator[Run]:
    """Every run, case by case."""
    identities = [_identity(entry) for entry in plan.entries]
    for case in plan.cases:
        stamp = tokenize(repr([asdict(case), times_of(case.paths), plan.settings]))
        for entry, identity in zip(plan.entries, identities, strict=True):
            problem = ""
            if entry.labels:
                files = plan.label_files[entry.title].get(case.name, [])
                problem, identity = _unless_one(files, entry.labels), repr(times_of(files))
                entry = replace(entry, labels=entry.labels if problem else files[0])
            for seed in plan.seeds if entry.takes_seeds else [entry.seed or 0]:
                yield Run(case, entry, seed, tokenize(stamp, identity, seed), problem)


def _identity(entry: Entry) -> str:
    """What changes with an entry's options, code or model, but not with its title."""
    code = tokenize(entry.method.adapter.solve) if isinstance(entry.method, Supplied) else ""
    return repr([entry.recipe, code, entry.reveal])


def _unless_one(files: Sequence[Path], folder: Path) -> str:
    if len(files) > 1:
        return f"{files[0].name} and {files[1].name} could both be its labels. Remove one."
    return "" if files else f"{folder} holds no labels that are named after this case."


@dataclass(frozen=True, eq=False)
class Task:
    """Runs of one case, which is read once for them all."""

    runs: Sequence[Run]

    @property
    def name(self) -> str:
        """The case's."""
        return self.runs[0].case.name


def run_task(task: Task, *, settings: Settings, folder: Path) -> None:
    """Do and keep each run that is missing. It raises only for a fault that is no entry's."""
    check_worker(settings.software, folder)
    case = task.runs[0].case
    trial = settings.trial_of(case)
    expected = case.expected
    if trial.truth is not None:
        present = bool(classes_in(trial.truth, trial.kind, trial.stated).any())
        expected = present if trial.kind in ("tumour", "lesions") else None
    for run in task.runs:
        if run.row_in(folder) is None:
            try:
                row, picture = _outcome(run, trial)
            except Exception as error:
                row, picture = failure(cause_of(error)), None
            run.keep(folder, row | {"expected": expected}, picture)


def failure(cause: str) -> Row:
    """The row of a run that gave no labels."""
    return {"status": "failed", "error": cause, "expected": None}


def _outcome(run: Run, trial: Trial) -> tuple[Row, bytes | None]:
    attempt = Attempt(run.entry.title, error=run.problem)
    if not run.problem:
        attempt = trial.scored(trial.run(run.entry, run.seed))
    if (result := attempt.result) is None:
        return failure(attempt.error), None
    row = trial.row(attempt) | {"error": attempt.error}
    for column in row.keys() & {"hd95_mm", "hd95_px"}:
        # With one side empty there is no distance, and leaving it out would reward a miss.
        row[column] = PENALTY_MM if np.isnan(row[column]) else row[column]
    if result.kind in ("tumour", "lesions"):
        row["found"] = bool(result.labels.any())
    if run.entry.labels:
        row["labels_file"] = run.entry.labels.relative_to(run.entry.paths[0].parent).as_posix()
    image = next(iter(trial.scan.images.values()))
    drawn = image, result.labels, result.grid
    return row, overlay_png(*drawn, kind=result.kind, size=PICTURE_PIXELS, truth=trial.truth)
