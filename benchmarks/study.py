"""A whole study's time and the driver's memory from 10 to 1,000 cases, and radiomics of one."""

import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import psutil

import napari_brainseg as bs
from benchmarks.cohort import BRAINSEG
from benchmarks.harness import Table, main
from napari_brainseg.cohort.layouts.search import find_cases

COUNTS = (10, 100, 1000)


def run(*arguments: str | Path) -> tuple[float, float]:
    """A command's CPU seconds with those of its workers, and the driver's own peak memory in MB."""
    peak = 0
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [*BRAINSEG, *map(str, arguments), "--no-progress", "--workers=1"]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as driver:
        while driver.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, driver.memory_info().rss)
            time.sleep(0.05)
    if driver.returncode:
        raise subprocess.CalledProcessError(driver.returncode, command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, peak / 1e6


def tiny_study(folder: Path, count: int) -> None:
    """A BIDS data set of cubes with 12 voxels a side, each with a truth, and a clinical sheet."""
    rng, affine = np.random.default_rng(0), np.diag([2.0, 2, 2, 1])
    for number in range(count):
        truth = np.zeros((12, 12, 12), np.uint8)
        truth[2 : rng.integers(6, 11), 3:9, 3:9] = 1
        image = rng.normal(100 + 50 * truth, 5).astype(np.float32)
        (anat := folder / "bids" / f"sub-{number}" / "anat").mkdir(parents=True)
        for suffix, array in {"FLAIR": image, "dseg": truth}.items():
            nib.save(nib.Nifti1Image(array, affine), anat / f"sub-{number}_{suffix}.nii.gz")
    sheet = {"subject": range(count), "arm": np.resize(["a", "b"], count)}
    pd.DataFrame(sheet).to_csv(folder / "clinical.csv", index=False)


def scaling(scratch: Path, counts: tuple[int, ...] = COUNTS) -> Table:
    """The time is linear if each further case takes the same at every size."""
    rows: list[dict[str, float]] = []
    for count in counts:
        tiny_study(folder := scratch / f"study{count}", count)
        asked = ["batch", folder / "bids", "-o", folder / "out", "--labels=truth", "--radiomics"]
        asked += ["--voxel-mm=2", "--no-normalise", "--clinical", folder / "clinical.csv"]
        seconds, peak = run(*asked)
        if pd.read_csv(folder / "out" / "radiomics.csv")["stat_mean"].count() != count:
            raise RuntimeError(f"Not all of {count} cases have radiomics.")
        row = {"cases": count, "CPU seconds": seconds, "driver's peak MB": peak}
        if rows:
            more = seconds - rows[-1]["CPU seconds"], count - rows[-1]["cases"]
            row["per further case"] = more[0] / more[1]
        rows.append(row | {"rerun": run(*asked)[0]})
    return Table("batch --labels truth --clinical --radiomics: tiny cases, one worker", rows)


def radiomics(data: Path | None, count: int = 3) -> Table:
    if data:
        cases = find_cases(data / "glioma").cases[:count]
        pairs = {case.name: (case.truth, bs.read(flair=case.scans["flair"])) for case in cases}
    else:
        scan, truth = bs.sample()
        pairs = {"sample": (truth, bs.read(flair=scan.to_nibabel("flair")))}
    rows = []
    for name, (labels, scan) in pairs.items():
        start = time.process_time()
        table = bs.radiomics(labels, scan)
        seconds = time.process_time() - start
        rows.append({"case": name, "mL": table["voxels"][0] / 1000, "CPU seconds": seconds})
    return Table("radiomics: a tumour's five regions in one contrast", rows)


def tables(data: Path | None) -> Iterator[Table]:
    yield radiomics(data)
    with tempfile.TemporaryDirectory() as scratch:
        yield scaling(Path(scratch))


if __name__ == "__main__":
    main(tables)
