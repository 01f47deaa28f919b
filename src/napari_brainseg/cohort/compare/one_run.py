"""One entry on one case with one seed: running it on a worker, and storing its result."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from dask.tokenize import tokenize

from napari_brainseg.api.comparison.entries import ComparisonEntry
from napari_brainseg.api.comparison.one_scan import ScanSetup
from napari_brainseg.cohort.cases import Case
from napari_brainseg.cohort.compare.plan import CaseSettings, Plan
from napari_brainseg.cohort.digests import resume_key, times_of
from napari_brainseg.cohort.reading import read_case
from napari_brainseg.cohort.truth_numbering import marking_of
from napari_brainseg.core.cluster.registry import Supplied
from napari_brainseg.core.errors import cause_of
from napari_brainseg.core.evaluate.lesionwise import PENALTY_MM
from napari_brainseg.core.evaluate.truths import classes_in
from napari_brainseg.files.atomic import write_bytes
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.sizes import size_column
from napari_brainseg.render.comparison import Attempt
from napari_brainseg.render.overlays import overlay_png

PICTURE_PIXELS = 224
Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Run:
    """Its `key` changes with all that bears on its outcome, and names its files in a folder.

    `case_key` does so for the case alone. A `problem` says why it fails without being tried.
    """

    case: Case
    entry: ComparisonEntry
    seed: int
    key: str
    case_key: str
    problem: str = ""

    def row_in(self, folder: Path) -> Row | None:
        """Its stored row, or None if that is missing or damaged."""
        with suppress(OSError, ValueError):
            row = json.loads((folder / f"{self.key}.json").read_bytes())
            return row if isinstance(row, dict) and "status" in row else None
        return None

    def picture_in(self, folder: Path) -> bytes | None:
        """Its labels over the scan, if it gave any."""
        with suppress(OSError):
            return (folder / f"{self.key}.png").read_bytes()
        return None

    def marking_in(self, folder: Path) -> str:
        """How the case's truth marks enhancing tumour, as a worker found."""
        with suppress(OSError, ValueError):
            return (folder / f"{self.case_key}.txt").read_text("utf-8")
        return ""

    def keep(self, folder: Path, row: Row, picture: bytes | None = None) -> None:
        """The row goes last, since it marks the run as done."""
        if picture is not None:
            write_bytes(picture, folder / f"{self.key}.png")
        write_bytes(json.dumps(row, default=np.generic.item).encode(), folder / f"{self.key}.json")

    def forget(self, folder: Path) -> None:
        """Remove its stored row and picture."""
        for ending in ("json", "png"):
            (folder / f"{self.key}.{ending}").unlink(missing_ok=True)


def runs_in(plan: Plan) -> Iterator[Run]:
    """Every run, case by case."""
    identities = [_identity(entry) for entry in plan.entries]
    for case in plan.cases:
        # A new column in the sheet repeats no run.
        key = resume_key([replace(case, columns={}), plan.settings], times_of(case.paths))
        for entry, identity in zip(plan.entries, identities, strict=True):
            problem = ""
            if entry.labels:
                files = plan.label_files[entry.title].get(case.name, [])
                problem, identity = _problem_with(files, entry.labels), times_of(files)
                entry = replace(entry, labels=entry.labels if problem else files[0])
            for seed in plan.seeds if entry.is_random else [entry.seed or 0]:
                yield Run(case, entry, seed, resume_key([key, identity, seed]), key, problem)


def _identity(entry: ComparisonEntry) -> list[Any]:
    """What changes with an entry's options, code or model, but not with its title."""
    code = tokenize(entry.method.adapter.solve) if isinstance(entry.method, Supplied) else ""
    return [repr(entry.recipe), code, entry.reveal]


def _problem_with(files: Sequence[Path], folder: Path) -> str:
    if len(files) > 1:
        return f"{files[0].name} and {files[1].name} could both be its labels. Remove one."
    return "" if files else f"{folder} holds no labels that are named after this case."


@dataclass(frozen=True, eq=False)
class CaseRuns:
    """Runs of one case, which is read once for them all."""

    runs: Sequence[Run]

    @property
    def name(self) -> str:
        """The case's name."""
        return self.runs[0].case.name


def run_task(task: CaseRuns, *, settings: CaseSettings, folder: Path) -> None:
    """Do and store each missing run. It raises only if the case itself cannot be read."""
    case = task.runs[0].case
    scan = read_case(case, settings.reading)
    if case.truth and settings.kind == "tumour":
        # First, because a truth that is refused also casts doubt on the others.
        truth = Labelling.on(case.true_labels, scan.grid, "truth")
        marking = marking_of(truth.numbered(settings.stated_for(case)), "tumour", scan.images)
        write_bytes(marking.encode(), folder / f"{task.runs[0].case_key}.txt")
    setup = settings.setup_for(case, scan)
    expected = case.expected
    if setup.truth is not None:
        present = bool(classes_in(setup.truth, setup.kind, setup.stated).any())
        expected = present if setup.kind in ("tumour", "lesions") else None
    for run in task.runs:
        if run.row_in(folder) is None:
            try:
                row, picture = _outcome(run, setup)
            except Exception as error:
                row, picture = failed_row(cause_of(error)), None
            run.keep(folder, row | {"expected": expected}, picture)


def failed_row(cause: str) -> Row:
    """The row of a run that gave no labels."""
    return {"status": "failed", "error": cause, "expected": None}


def _by_region(scores: Sequence[Row], row: Row) -> Row:
    """The HD95 and both sides' size of each region whose Dice is in the `row`."""
    size = size_column(scores[0])
    return {
        f"{column}_{region['region']}": region[column]
        for region in scores
        for column in ("hd95_mm", "hd95_px", size, f"truth_{size}")
        if column in region and f"dice_{region['region']}" in row
    }


def _outcome(run: Run, setup: ScanSetup) -> tuple[Row, bytes | None]:
    attempt = Attempt(run.entry.title, error=run.problem)
    if not run.problem:
        attempt = setup.scored(setup.run(run.entry, run.seed))
    if (result := attempt.result) is None:
        return failed_row(attempt.error), None
    row = setup.row(attempt) | {"error": attempt.error}
    if attempt.regions is not None:
        row |= _by_region(attempt.regions.to_dict("records"), row)
    for column in [column for column in row if column.startswith("hd95_")]:
        # With one side empty there is no distance, and leaving it out would reward a miss.
        row[column] = PENALTY_MM if np.isnan(row[column]) else row[column]
    if result.kind in ("tumour", "lesions"):
        row["found"] = bool(result.labels.any())
    if run.entry.labels:
        row["labels_file"] = run.entry.labels.relative_to(run.entry.paths[0].parent).as_posix()
    image = next(iter(setup.scan.images.values()))
    drawn = image, result.labels, result.grid
    return row, overlay_png(*drawn, kind=result.kind, size=PICTURE_PIXELS, truth=setup.truth)
