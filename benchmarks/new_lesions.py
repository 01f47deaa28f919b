"""With --data: the new or enlarging lesions that `follow` counts in multiple sclerosis."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi

import napari_brainseg as bs
from benchmarks.following import read_case, rescanned, upright
from benchmarks.harness import Table, main
from napari_brainseg.core.ndimage.smoothing import resample
from napari_brainseg.files.scans.labels import labels_on

# Balls 3 mm and 6 mm wide. Trials count lesions from the first.
SMALL_MM3, LARGE_MM3 = 14.0, 113.0
SLICE_MM = 3.0
GAINED = 2


def counted(change: bs.Change) -> list[np.ndarray]:
    """For each lesion in the count, its voxels that are new or grown."""
    rows = change.table.query("lesion != 'all' and visit == 2")
    ids = rows["ids"][rows["status"].str.contains("new|enlarging")]
    return [
        np.isin(change.after.lesions, [int(id_) for id_ in each.split("+") if id_])
        & (change.labels == GAINED)
        for each in ids
    ]


def against_experts(data: Path) -> Table:
    """The marks also hold lesions that shrank or went, which only the map can touch."""
    rows = []
    for case in sorted((data / "change").iterdir()):
        scans = [read_case(case / visit) for visit in ("before", "after")]
        change = bs.follow(*scans, pipeline="lesions")
        truth = labels_on(case / "after" / "truth.nii.gz", change.grid) > 0
        marks = ndi.label(truth, np.ones((3, 3, 3)))[0]
        sizes = np.bincount(marks.ravel())[1:] * np.prod(change.grid.spacing)
        lesions, mapped = counted(change), change.labels >= GAINED
        row = {
            "Patient": case.name,
            "Count": len(lesions),
            "Unmarked": sum(not truth[lesion].any() for lesion in lesions),
        }
        for name, found in (("count", np.any([truth & False, *lesions], axis=0)), ("map", mapped)):
            met = np.bincount(marks[found], minlength=len(sizes) + 1)[1:] > 0
            for width, least in (("3 mm", SMALL_MM3), ("6 mm", LARGE_MM3)):
                row[f"From {width}: {name}"] = (
                    f"{met[sizes >= least].sum()} of {np.sum(sizes >= least)}"
                )
        rows.append(row | {"Dice": float(2 * truth[mapped].sum() / (truth.sum() + mapped.sum()))})
    return Table("The experts' marks that are touched", rows)


def _in_slices(scan: bs.Scan) -> bs.Scan:
    """A thin-sliced scan in `SLICE_MM` slices, as most clinics take them."""
    *plane, count = scan.grid.shape
    shape = (*plane, min(count, round(count * scan.grid.spacing[2] / SLICE_MM)))
    images = {name: resample(image, shape) for name, image in scan.images.items()}
    return replace(scan, images=images, grid=scan.grid.resampled(shape))


def without_change(data: Path) -> Table:
    """The second visit is the first, moved and with new shading and noise."""
    rows, rng = [], np.random.default_rng(0)
    for case in sorted((data / "lesions").iterdir()):
        scan = upright(read_case(case))
        visits = map(_in_slices, (scan, rescanned(scan, rng)[0]))
        change = bs.follow(*visits, pipeline="lesions")
        statuses = change.table.query("lesion != 'all' and visit == 2")["status"]
        rows.append(
            {
                "Patient": case.name,
                "Lesions": len(statuses),
                "New or enlarging": len(counted(change)),
                "Gone": int(statuses.str.contains("gone").sum()),
                "Changed mL": float(
                    np.sum(change.labels >= GAINED) * np.prod(change.grid.spacing) / 1000
                ),
            }
        )
    return Table("False change in a rescan", rows)


def tables(data: Path | None) -> Iterator[Table]:
    if data is not None:
        yield against_experts(data)
        yield without_change(data)


if __name__ == "__main__":
    main(tables)
