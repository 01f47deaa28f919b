"""A comparison over a cohort: against a plain loop over the same runs, and when it resumes."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import napari_brainseg as bs
from benchmarks.harness import Table, in_new_process, main, timed

CASES, SEEDS, METHODS = 8, 3, ("kmeans", "fcm", "em")


def _plain_loop(cases: list[Path]) -> None:
    """What a script would do, with no pictures, statistics or report."""
    for case in cases:
        scan = bs.read(flair=case / "flair.nii.gz")
        for method in METHODS:
            for seed in range(SEEDS):
                found = bs.cluster(scan, method, 5, rng=seed)
                bs.evaluate(found, case / "truth.nii.gz", kind="tumour")


def tables(data: Path | None) -> Iterator[Table]:
    """It always runs on generated heads."""
    scan, truth = bs.sample(spacing=2)
    with tempfile.TemporaryDirectory() as scratch:
        folder, report = Path(scratch, "cases"), Path(scratch, "report.html")
        cases = [folder / f"p{number}" for number in range(CASES)]
        for case in cases:
            case.mkdir(parents=True)
            scan.to_nibabel("flair").to_filename(case / "flair.nii.gz")
            truth.save(case / "truth.nii.gz")
        command = [sys.executable, "-m", "napari_brainseg", "compare", folder, "-o", report]
        command += ["--methods", ",".join(METHODS), "-k", "5", "--no-progress"]
        seconds = {
            "a plain loop, already imported": timed(lambda: _plain_loop(cases), repeats=1).first,
            "brainseg compare": in_new_process(*command).seconds,
            "the same again": in_new_process(*command).seconds,
        }
    rows = [{"way": way, "seconds": value} for way, value in seconds.items()]
    yield Table(f"{len(METHODS)} methods and {SEEDS} seeds on {CASES} FLAIR scans at 2 mm", rows)


if __name__ == "__main__":
    main(tables)
