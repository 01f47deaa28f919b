"""A whole study's time and the driver's memory from 10 to 1,000 cases, and radiomics of one."""

import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import psutil

import napari_brainseg as bs
from benchmarks.cohort import BRAINSEG
from benchmarks.harness import Table, main
from napari_brainseg.api.to_template import template_grid
from napari_brainseg.cohort.batch.in_template import MOVED_LABELS, Placement, placement_key
from napari_brainseg.cohort.batch.records import Record
from napari_brainseg.cohort.digests import digest_of_file
from napari_brainseg.cohort.layouts.search import find_cases

COUNTS, DISTINCT = (10, 100, 1000), 5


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


def tiny_study(folder: Path, count: int) -> list[str | Path]:
    """Write a BIDS data set and its clinical sheet, and give the arguments of its batch."""
    affine = np.diag([2.0, 2, 2, 1])
    for number in range(count):
        truth = np.zeros((16, 16, 16), np.uint8)
        truth[2 : 11 + number % DISTINCT, 3:11, 3:11] = 2
        truth[4:9, 5:9, 5:9] = 3
        truth[6:8, 6:8, 6:8] = 1
        image = np.random.default_rng(number % DISTINCT).normal(100 + 20 * truth, 5)
        (anat := folder / "bids" / f"sub-{number}" / "anat").mkdir(parents=True)
        for suffix, array in {"FLAIR": image, "dseg": truth}.items():
            nib.save(nib.Nifti1Image(array, affine), anat / f"sub-{number}_{suffix}.nii")
    sheet = {"subject": range(count), "arm": np.resize(["a", "b"], count)}
    pd.DataFrame(sheet).to_csv(folder / "clinical.csv", index=False)
    given: list[str | Path] = ["--labels=truth", "--clinical", folder / "clinical.csv"]
    features = ["--radiomics", "--voxel-mm=2", "--no-normalise"]
    return ["batch", folder / "bids", "-o", folder / "out", *given, *features]


def with_growth(rows: list[dict[str, float]]) -> list[dict[str, float]]:
    """The time is linear if each further case takes the same at every size."""
    for fewer, more in pairwise(rows):
        seconds = more["CPU seconds"] - fewer["CPU seconds"]
        more["per further case"] = seconds / (more["cases"] - fewer["cases"])
    return rows


def place(results: Path, count: int) -> None:
    """Give each tiny case a tumour of 65 mL in the template, as if a worker had deformed it."""
    grid = template_grid()
    i, j, k = np.ogrid[tuple(map(slice, grid.shape))]
    for first in range(DISTINCT):
        ball = (i - 60 - 18 * first) ** 2 + (j - 120) ** 2 + (k - 90) ** 2 < 25**2
        file = results.parent / f"ball{first}.nii.gz"
        bs.Result(ball * np.uint8(2), grid, "tumour", {2: "oedema"}).save(file)
        for number in range(first, count, DISTINCT):
            shutil.copy(file, (case := results / f"sub-{number}") / MOVED_LABELS)
            key = placement_key(case, Record.load(case).run)
            Placement(key, [], {MOVED_LABELS: digest_of_file(file)}).save(case)


def studies(scratch: Path, counts: tuple[int, ...] = COUNTS) -> Iterator[Table]:
    """A few cases are repeated. Their features and deformations, a worker's job, are given."""
    run(*tiny_study(first := scratch / "first", DISTINCT))
    rows, maps = [], []
    for count in counts:
        asked = tiny_study(folder := scratch / f"study{count}", count)
        for number in range(count):
            (case := folder / "out" / f"sub-{number}").mkdir(parents=True)
            shutil.copy(first / "out" / f"sub-{number % DISTINCT}" / "radiomics.json", case)
        seconds, peak = run(*asked)
        if pd.read_csv(folder / "out" / "radiomics.csv")["stat_mean"].count() != 5 * count:
            raise RuntimeError(f"Not all of {count} cases have radiomics.")
        rows.append({"cases": count, "CPU seconds": seconds, "driver's peak MB": peak})
        place(folder / "out", count)
        seconds, peak = run("map", folder / "out", "--by=arm", "-o", folder / "map.nii.gz")
        if not np.isclose(nib.load(folder / "map.nii.gz").dataobj[40, 120, 90], 1 / DISTINCT):
            raise RuntimeError(f"The map of {count} cases is wrong.")
        maps.append({"cases": count, "CPU seconds": seconds, "driver's peak MB": peak})
    yield Table("batch --labels truth --clinical --radiomics: tiny cases", with_growth(rows))
    yield Table("map --by, on the template's whole grid", with_growth(maps))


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
        yield from studies(Path(scratch))


if __name__ == "__main__":
    main(tables)
