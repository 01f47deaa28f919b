"""The time and memory that teaching takes, and the speed of a taught model."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd

import napari_brainseg as bs
from benchmarks.harness import Table, in_new_process, timed
from napari_brainseg.api.sample import sample_of
from napari_brainseg.cohort.cases import Case
from napari_brainseg.cohort.layouts.search import find_cases
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head

CENTRES = [(30, 10, 25), (-32, -40, 22), (-28, 18, 20)]


def generated(folder: Path) -> Path:
    for number, centre in enumerate(CENTRES):
        made = generate_head(spacing=1, tumours=[Tumour(centre)], scalp=False, rng=number)
        scan, truth = sample_of(made)
        (case := folder / f"patient{number}").mkdir(parents=True)
        truth.save(case / "truth.nii")
        for name, image in scan.images.items():
            replace(scan, images={name: image}).save(case / f"{name}.nii")
    return folder


def seconds_each(cases: list[Case], **options: object) -> float:
    """Reading included, as it is in teaching."""

    def label(case: Case) -> None:
        bs.segment(bs.read(**case.scans), **options)

    return float(np.mean([timed(partial(label, case), repeats=1).first for case in cases]))


def against_segmenting(cases: list[Case]) -> Table:
    """Both are timed with the libraries loaded."""
    import sklearn.neural_network  # noqa: F401

    seconds_each(cases[:1])
    built_in = seconds_each(cases)
    taught = timed(lambda: bs.teach([(bs.read(**x.scans), x.truth) for x in cases]), repeats=1)
    seconds = {
        "segmenting them": built_in * len(cases),
        "teaching from them": taught.first,
        "segmenting them with the model": seconds_each(cases, model=taught.value) * len(cases),
    }
    rows = [
        {"work": work, "seconds": taken, "times segmenting": taken / (built_in * len(cases))}
        for work, taken in seconds.items()
    ]
    return Table(f"Teaching from {len(cases)} scans in four contrasts", rows)


def growth(scratch: Path, cases: list[Case], counts: list[int]) -> Table:
    """Scans are repeated to make up the count."""
    rows = []
    for count in counts:
        some = enumerate(islice(cycle(cases), count))
        sheet = pd.DataFrame([{"case": n, **case.scans, "truth": case.truth} for n, case in some])
        sheet.to_csv(path := scratch / f"{count}.csv", index=False)
        command = sys.executable, "-m", "napari_brainseg", "teach", path
        ran = in_new_process(*command, "-o", path.with_suffix(".model"))
        rows.append(
            {
                "cases": count,
                "seconds": ran.seconds,
                "seconds per case": ran.seconds / count,
                "peak MB": ran.peak_mb,
            }
        )
    return Table("The command `brainseg teach`, start-up included", rows)


def tables(data: Path | None, counts: list[int]) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as scratch:
        cases = find_cases(data / "africa" if data else generated(Path(scratch, "cases"))).cases
        yield against_segmenting(list(islice(cycle(cases), 10)))
        yield growth(Path(scratch), cases, counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="folder of real scans; see docs/models.md")
    parser.add_argument("--cases", type=int, nargs="*", default=[10, 20], help="such as 10 100")
    arguments = parser.parse_args()
    for table in tables(arguments.data, arguments.cases):
        print(table, flush=True)
