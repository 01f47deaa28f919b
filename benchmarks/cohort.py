"""A cohort's throughput with one worker and two, and the driver's memory as cohorts grow."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from PIL import Image

import napari_brainseg as bs
from benchmarks.harness import Table, main
from napari_brainseg.cohort.finding import find_cases

BRAINSEG = [sys.executable, "-m", "napari_brainseg"]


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


def driver_memory(scratch: Path, counts: tuple[int, ...] = (100, 1000)) -> Table:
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


def tables(data: Path | None) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as scratch:
        yield throughput(Path(scratch), data and data.resolve())
        yield driver_memory(Path(scratch))


if __name__ == "__main__":
    main(tables)
