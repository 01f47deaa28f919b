"""The time of `describe` and `write_report` and, with --data, their errors on real heads."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage as ndi

import napari_brainseg as bs
from benchmarks.harness import Table, main, timed
from napari_brainseg.api.preparation import prepare
from napari_brainseg.core.anatomy.volume import anatomy_of
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.scans.labels import labels_on

PUSH_MM = 8.0


def _scans(data: Path, *sets: str) -> Iterator[tuple[bs.Scan, Path | None]]:
    for case in sorted(case for name in sets for case in (data / name).iterdir()):
        files = {name: path for name in CONTRASTS for path in case.glob(f"{name}.*")}
        yield bs.read(**files), next(case.glob("truth.*"), None)


def _shift(scan: bs.Scan, labels: Path | None = None) -> float:
    """Positive to the right."""
    outline = (
        np.zeros(scan.grid.shape, np.uint8) if labels is None else labels_on(labels, scan.grid)
    )
    outline = outline.copy()
    outline[0, 0, 0] = 1  # Gives the table a row.
    row = bs.describe(outline, scan, kind="lesions").iloc[0]
    return row["midline_shift_mm"] * (-1 if row["midline_shift_to"] == "left" else 1)


def _pushed(scan: bs.Scan) -> bs.Scan:
    """The scan with the middle of its brain moved to the right."""
    grid, head = scan.grid, prepare(scan).head
    centre = apply_affine(np.linalg.inv(anatomy_of(head).to_template), (0, 0, 14))
    index = np.indices(head.lead.shape, dtype=np.float32)
    away = np.sqrt(
        sum(((i - c) * s) ** 2 for i, c, s in zip(index, centre, head.spacing, strict=True))
    )
    index[0] -= PUSH_MM / head.spacing[0] * np.cos(np.pi / 2 * np.clip((away - 15) / 40, 0, 1)) ** 2
    images = {
        name: grid.from_core(ndi.map_coordinates(image, index, order=1, mode="nearest"))
        for name, image in head.images.items()
    }
    return replace(scan, images=images)


def _row(what: str, errors: list[float]) -> dict[str, object]:
    found = np.abs(errors)[np.isfinite(errors)]
    return {
        "What": what,
        "Cases": len(errors),
        "No value": len(errors) - len(found),
        "Median, mm": float(np.median(found)),
        "Over 3 mm": int(np.sum(found > 3)),
        "Largest, mm": float(found.max()),
    }


def _ventricle_errors(scan: bs.Scan, truth: Path) -> list[float]:
    """For single voxels of white matter, against the distance to an expert's ventricles."""
    tissue = labels_on(truth, scan.grid)
    distance = ndi.distance_transform_edt(tissue != 1, scan.grid.spacing)
    labels = np.zeros(tissue.shape, np.uint8)
    labels[::12, ::12, ::12] = 1
    labels *= (tissue == 3) & (distance < 20)
    result = bs.Result(labels, scan.grid, "lesions", {1: "lesions"})
    table = bs.describe(result, scan)
    true = ndi.mean(distance, result.lesions, table["lesion"]) - min(scan.grid.spacing)
    return (table["ventricle_mm"] - true)[table["location"] != "infratentorial"].tolist()


def tables(data: Path | None) -> Iterator[Table]:
    scan, truth = bs.sample()
    described = timed(lambda: bs.describe(truth, scan), budget=10)
    with TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        written = timed(lambda: bs.write_report(truth, scan, page, overwrite=True), budget=10)
    timings = {"describe": described, "write_report": written}
    rows = [{"Call": name, "First, s": t.first, "Again, s": t.best} for name, t in timings.items()]
    yield Table("The sample at 1 mm", rows)
    if data is None:
        return

    still, moved, contrasts, ventricles = [], [], [], []
    for scan, _ in _scans(data, "normal"):
        still.append(_shift(scan))
        moved.append(_shift(_pushed(scan)) - still[-1] - PUSH_MM)
    still += [_shift(scan, truth) for scan, truth in _scans(data, "lesions", "ageing")]
    for scan, truth in _scans(data, "glioma", "africa"):
        t1, flair = (replace(scan, images={name: scan.images[name]}) for name in ("t1", "flair"))
        contrasts.append(_shift(t1, truth) - _shift(flair, truth))
    for scan, truth in _scans(data, "tissue"):
        ventricles += _ventricle_errors(scan, truth)
    rows = [
        _row("Shift in heads with no tumour", still),
        _row(f"Error in a shift of {PUSH_MM:.0f} mm that was added to normal heads", moved),
        _row("Shift on T1 alone against FLAIR alone, in gliomas", contrasts),
        _row(
            "Distance to the ventricles against an expert's, at points in white matter", ventricles
        ),
    ]
    yield Table("Errors", rows)


if __name__ == "__main__":
    main(tables)
