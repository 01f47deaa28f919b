"""With --data: registration and the extent of resection, in gliomas with a cavity carved in."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage as ndi

import napari_brainseg as bs
from benchmarks.change_errors import truth_of
from benchmarks.following import read_case, rescanned, upright
from benchmarks.harness import Table, main

CAVITY = 4
# The margin that is removed around the core, and how far the walls then move in.
MARGIN_MM, COLLAPSE_MM, SHIFTED_MM = 3.0, 4.0, 30.0
RESIDUAL_SHARE = 0.2  # of the core, at its back


def operated(scan: bs.Scan, truth: np.ndarray) -> tuple[bs.Scan, np.ndarray]:
    """Most of the core replaced by CSF, with the brain around it sagging into the cavity."""
    core, spacing = np.isin(truth, (1, 3, 4)), scan.grid.spacing
    flair, index = scan.images["flair"], np.indices(truth.shape, np.float32)
    away = ndi.distance_transform_edt(~core, spacing)
    back = np.quantile(index[1][core], RESIDUAL_SHARE)
    cavity = (away <= MARGIN_MM) & (index[1] > back) & (flair > 0)
    healthy = ndi.binary_erosion(flair > 0, iterations=5) & (truth == 0)
    fluid = healthy & (flair < np.quantile(flair[healthy], 0.02))
    outwards = index - np.reshape(ndi.center_of_mass(cavity), (3, 1, 1, 1))
    radius = np.linalg.norm(outwards, axis=0)
    push = COLLAPSE_MM * np.clip(1 - away / SHIFTED_MM, 0, 1) / np.maximum(radius, 15)
    source = index + outwards * push / np.reshape(spacing, (3, 1, 1, 1))
    images = {
        name: ndi.map_coordinates(np.where(cavity, np.median(image[fluid]), image), source, order=1)
        for name, image in scan.images.items()
    }
    labels = np.where(cavity, CAVITY, np.minimum(truth, 3)).astype(np.uint8)
    return replace(scan, images=images), ndi.map_coordinates(labels, source, order=0)


def resections(data: Path) -> Table:
    """The visit before is outlined automatically, and the one after is given or is not."""
    rows, rng = [], np.random.default_rng(0)
    for case in sorted((data / "glioma").iterdir())[1::6]:
        scan, truth = upright(read_case(case)), truth_of(case)
        later, labels = operated(scan, truth)
        later, motion = rescanned(later, rng)
        moved = np.linalg.solve(motion @ scan.grid.affine, scan.grid.affine)
        labels = ndi.affine_transform(labels, moved, order=0)
        change = bs.follow(scan, later, labels={"after": labels}, numbering="brats2024")
        points = np.argwhere(later.images["flair"] > 0)[::1000]
        errors = apply_affine(change.followed[0].from_last - moved, points) * scan.grid.spacing
        found = change.resection.set_index("region").loc["core"]
        left = np.isin(labels, (1, 3)).sum() / np.isin(truth, (1, 3, 4)).sum()
        alone = bs.follow(scan, later).resection.set_index("region")["resected_percent"]
        rows.append(
            {
                "Patient": case.name,
                "Cavity mL": float(found["cavity_ml"]),
                "Registration's error mm": float(np.linalg.norm(errors, axis=1).mean()),
                "Core resected, true": float(100 * (1 - left)),
                "follow": float(found["resected_percent"]),
                "Doubts": len(change.doubts),
                "With no labels": float(alone.get("core", np.nan)),
            }
        )
    return Table("Extent of resection, per cent", rows)


def tables(data: Path | None) -> Iterator[Table]:
    if data is not None:
        yield resections(data)


if __name__ == "__main__":
    main(tables)
