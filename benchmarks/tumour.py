"""The speed and memory of the default pipeline, against fuzzy c-means alone."""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import skfuzzy

import napari_brainseg as bs
from benchmarks.harness import Table, in_new_process, main, timed
from napari_brainseg.core.phantom.head import generate_head

SEGMENT = "import sys, napari_brainseg as bs; bs.segment(bs.read(sys.argv[1]))"


def _generated(spacing: float) -> bs.Scan:
    """A stripped head that no default was tuned on, in a field of view like that of BraTS."""
    head = generate_head(spacing=spacing, scalp=False, tilt=(5, -3, 4), rng=11)
    images = head.images
    if spacing == 1:
        margins = ((30, 30), (10, 10), (0, 0))
        images = {name: np.pad(each, margins)[..., 10:165] for name, each in images.items()}
    return bs.read(**images, spacing=head.spacing)


def _against_cmeans(name: str, scan: bs.Scan) -> dict[str, Any]:
    # A copy of a scan remembers no registration.
    ours = timed(lambda: bs.segment(replace(scan)), budget=5)
    brain = scan.images["flair"] > 0
    voxels = np.stack([image[brain] for image in scan.images.values()])
    peer = timed(lambda: skfuzzy.cmeans(voxels, 4, 2, 0.005, 300, seed=0), repeats=1)
    return {
        "scan": name,
        "first s": ours.first,
        "best s": ours.best,
        "cmeans s": peer.best,
        "times faster": peer.best / ours.best,
    }


def _whole_process(spacing: float) -> dict[str, Any]:
    scan = _generated(spacing)
    with tempfile.TemporaryDirectory() as folder:
        for name, image in scan.images.items():
            replace(scan, images={name: image}).save(Path(folder, f"{name}.nii"))
        process = in_new_process(sys.executable, "-c", SEGMENT, folder)
    shape = " × ".join(map(str, scan.grid.shape))
    return {"voxels": shape, "s": process.seconds, "peak MB": process.peak_mb}


def scans_of(data: Path | None) -> dict[str, bs.Scan]:
    """Four contrasts at 1 mm: a generated head, and the first such glioma in `data`."""
    scans = {"generated": _generated(1)}
    if data is not None:
        real = map(bs.read, sorted((data / "glioma").iterdir()))
        scans["glioma"] = next(scan for scan in real if max(scan.grid.spacing) < 1.1)
    return scans


def tables(data: Path | None) -> Iterator[Table]:
    rows = [_against_cmeans(name, scan) for name, scan in scans_of(data).items()]
    yield Table("`tumour` on four contrasts of 240 × 240 × 155, against `cmeans` with k=4", rows)
    yield Table(
        "`tumour` on four float32 contrasts in a new process, with imports and reading",
        [_whole_process(spacing) for spacing in (1, 0.46)],
    )


if __name__ == "__main__":
    main(tables)
