"""A cohort's throughput, and the driver's memory and the time to find cases as cohorts grow."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from PIL import Image

import napari_brainseg as bs
from benchmarks.harness import Table, main, timed
from napari_brainseg.cohort.layouts.search import find_cases

BRAINSEG = [sys.executable, "-m", "napari_brainseg"]
CONTRASTS = ("flair", "t2", "t1", "t1ce")


def run_batch(cases: Path, output: Path, *options: str) -> tuple[float, float]:
    """The command's wall seconds, and the peak memory in MB of the driver without its workers."""
    start, peak = time.perf_counter(), 0
    command = [*BRAINSEG, "batch", str(cases), "-o", str(output), "--no-progress", *options]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as driver:
        while driver.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, driver.memory_info().rss)
            time.sleep(0.02)
    if driver.returncode:
        raise subprocess.CalledProcessError(driver.returncode, command)
    return time.perf_counter() - start, peak / 1e6


def steady_rate(output: Path, workers: int) -> float:
    """Cases per minute after each worker's first, which also loads the libraries."""
    ends = sorted(path.stat().st_mtime for path in output.glob("*/record.json"))[workers - 1 :]
    return 60 * (len(ends) - 1) / (ends[-1] - ends[0])


def throughput(scratch: Path, data: Path | None, count: int = 40, spacing: float = 1.0) -> Table:
    """Scans are repeated to make up the count. Nothing is kept from one case to the next."""
    folder = data / "glioma" if data else scratch / "sample"
    if not data:
        subprocess.check_output([*BRAINSEG, "sample", f"--spacing={spacing}", "-o", folder])
    cases = islice(cycle(find_cases(folder).cases), count)
    sheet = [{"case": n, **case.scans, "truth": case.truth} for n, case in enumerate(cases)]
    pd.DataFrame(sheet).to_csv(scratch / "volumes.csv", index=False)

    seconds = {
        workers: run_batch(
            scratch / "volumes.csv", scratch / f"by{workers}", f"--workers={workers}"
        )[0]
        for workers in (1, 2)
    }
    steady = {workers: steady_rate(scratch / f"by{workers}", workers) for workers in seconds}
    one, two = (pd.read_csv(scratch / f"by{workers}" / "metrics.csv") for workers in seconds)
    rows = [
        {
            "workers": workers,
            "seconds": taken,
            "scans per minute": 60 * count / taken,
            "speed-up": seconds[1] / taken,
            "per minute once started": steady[workers],
            "speed-up once started": steady[workers] / steady[1],
            "same table": one.equals(two),
        }
        for workers, taken in seconds.items()
    ]
    return Table(
        f"batch: {count} volumes in four contrasts, read, segmented, scored and saved", rows
    )


def driver_memory(scratch: Path, counts: tuple[int, ...] = (100, 1000, 10_000)) -> Table:
    """The driver only hands out paths, so the quickest method will do."""
    scan = bs.sample(spacing=2.0).scan
    picture = scan.images["flair"][:, :, scan.grid.shape[2] // 2]
    picture, rng = picture * (240 / picture.max()), np.random.default_rng(0)
    rows = []
    for count in counts:
        (folder := scratch / f"pictures{count}").mkdir()
        for number in range(count):
            noisy = picture + rng.uniform(0, 10, picture.shape)
            Image.fromarray(noisy.astype(np.uint8)).save(folder / f"{number}.png")
        asked = (folder, scratch / f"out{count}", "--method=kmeans", "--workers=2")
        seconds, peak = run_batch(*asked)
        again, _ = run_batch(*asked)
        rows.append(
            {
                "pictures": count,
                "driver's peak MB": peak,
                "seconds": seconds,
                "rerun seconds": again,
            }
        )
    return Table("batch: k-means on pictures with two workers", rows)


# The files of one case in each layout. Their content is never read.
LAYOUTS = {
    "a folder per patient": [f"P{{n}}/{name}.nii.gz" for name in (*CONTRASTS, "seg")],
    "patients in one folder": [f"P{{n}}_{name}.nii.gz" for name in (*CONTRASTS, "seg")],
    "truths in a folder of their own": ["images/P{n}/flair.nii.gz", "masks/P{n}.nii.gz"],
    "pictures with masks": ["{n}.png", "{n}_mask.png"],
    "BIDS": [f"sub-{{n}}/anat/sub-{{n}}_{name}" for name in ("T1w.nii.gz", "FLAIR.nii.gz")],
    "nnU-Net": [*(f"imagesTr/P{{n}}_000{k}.nii.gz" for k in range(4)), "labelsTr/P{n}.nii.gz"],
    "sheet": ["P{n}_flair.nii.gz", "P{n}_seg.nii.gz"],
}


def lay_out(folder: Path, layout: str, count: int) -> Path:
    """Empty files for `count` cases, and what `batch` would be given."""
    cases = [[name.format(n=n) for name in LAYOUTS[layout]] for n in range(count)]
    for name in chain.from_iterable(cases):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    if layout == "nnU-Net":
        description = {"channel_names": dict(enumerate(CONTRASTS)), "labels": {"tumour": 1}}
        (folder / "dataset.json").write_text(json.dumps(description))
    if layout != "sheet":
        return folder
    pd.DataFrame(cases, columns=["flair", "truth"]).to_csv(folder / "cases.csv", index_label="case")
    return folder / "cases.csv"


def finding(scratch: Path, sizes: tuple[int, ...] = (1000, 3000, 10_000)) -> Table:
    """The last column is 1 if the time is linear, and 10 if it is quadratic."""
    rows = []
    for number, (layout, names) in enumerate(LAYOUTS.items()):
        seconds = {}
        for files in sizes:
            count = files // len(names)
            source = lay_out(scratch / f"layout{number}-{files}", layout, count)
            timing = timed(partial(find_cases, source), budget=10)
            if len(timing.value.cases) != count:
                raise RuntimeError(f"{layout}: found {len(timing.value.cases)} of {count} cases")
            seconds[files] = timing.best
        growth = seconds[sizes[-1]] / sizes[-1] / (seconds[sizes[0]] / sizes[0])
        times = {f"{files:,} files": taken for files, taken in seconds.items()}
        rows.append({"layout": layout, **times, "per file, most to fewest": growth})
    return Table("batch: seconds to find the cases", rows)


def tables(data: Path | None) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as scratch:
        yield throughput(Path(scratch), data and data.resolve())
        yield driver_memory(Path(scratch))
        yield finding(Path(scratch))


if __name__ == "__main__":
    main(tables)
