"""`to_template` against ANTs SyN, and how well it agrees between one head's contrasts."""

import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

import numpy as np

import napari_brainseg as bs
from benchmarks.harness import Table, main
from napari_brainseg.api.to_template import template_scan
from napari_brainseg.cohort.layouts.search import find_cases


def against_syn(t1: Path, folder: Path) -> Table:
    """Both read a T1 without its skull, register it, and resample it to the template."""
    import ants

    template_scan().save(folder / "template.nii")
    fixed = ants.image_read(str(folder / "template.nii"))
    start = time.process_time()
    ours = bs.to_template(bs.read(t1=t1))
    between = time.process_time()
    moving = ants.image_read(str(t1))
    theirs = ants.registration(fixed, moving, "SyN", outprefix=f"{folder}/")["warpedmovout"]
    seconds = between - start, time.process_time() - between

    ours.transform.save(field := folder / "warp.nii.gz")
    applied = ants.apply_transforms(fixed, moving, [str(field)])
    brain = fixed.numpy() > 0

    def likeness(image: np.ndarray, other: np.ndarray) -> float:
        return float(np.corrcoef(image[brain], other[brain])[0, 1])

    row = {
        "ours, CPU s": seconds[0],
        "SyN, CPU s": seconds[1],
        "times faster": seconds[1] / seconds[0],
        "ours, r with the template": likeness(ours.images["t1"], fixed.numpy()),
        "SyN, r with the template": likeness(theirs.numpy(), fixed.numpy()),
        "ANTs with our transform, r with ours": likeness(applied.numpy(), ours.images["t1"]),
    }
    return Table("to_template against ANTsPy's SyN: one T1 at 1 mm, on a first call", [row])


def between_contrasts(data: Path, count: int = 5) -> Table:
    rows = []
    for case in find_cases(data / "glioma").cases[:count]:
        moved = [
            bs.to_template(case.truth, bs.read(**{name: path})).labels > 0
            for name, path in case.scans.items()
        ]
        dice = [2 * np.sum(a & b) / (a.sum() + b.sum()) for a, b in combinations(moved, 2)]
        native = bs.measure(case.truth)["volume_ml"][0]
        row = {"case": case.name, "mean Dice": float(np.mean(dice)), "least": float(min(dice))}
        rows.append(row | {"mL": native, "mL in the template": float(np.sum(moved) / 4000)})
    return Table("to_template: a tumour that is moved by each of four contrasts alone", rows)


def tables(data: Path | None) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if data:
            t1 = min(data.glob("structures/*/t1.nii.gz"))
        else:
            scan = bs.read(t1=bs.sample().scan.to_nibabel("t1"))
            bs.preprocess(scan, strip=True).save(t1 := folder / "t1.nii.gz")
        if find_spec("ants"):
            yield against_syn(t1, folder)
    if data:
        yield between_contrasts(data)


if __name__ == "__main__":
    main(tables)
