"""HD95 against its peers, and the time and memory of every measure."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import surface_distance
from medpy.metric import binary as medpy

import napari_brainseg as bs
from benchmarks.harness import Table, main, peak_mb, timed
from napari_brainseg.core.evaluate.distance import Surfaces
from napari_brainseg.core.evaluate.texture import texture_features, unit_range
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head
from napari_brainseg.measures.sizes import sizes

MM = (1.0, 1.0, 1.0)
SLICE = 104


def hd95(found, truth, *, spacing):
    return Surfaces.of(found, truth, spacing=spacing).hd95


def _surface_distance(found: Any, truth: Any, spacing: tuple[float, ...]) -> float:
    distances = surface_distance.compute_surface_distances(truth, found, spacing)
    return surface_distance.compute_robust_hausdorff(distances, 95)


def _against_peers(pairs: dict[str, tuple[Any, Any]]) -> Table:
    # A slice takes under a millisecond, so it needs many runs.
    rows, best_of = [], partial(timed, repeats=30, budget=1.0)
    for name, (found, truth) in pairs.items():
        spacing = MM[: truth.ndim]
        ours = best_of(partial(hd95, found, truth, spacing=spacing))
        theirs = best_of(partial(medpy.hd95, found, truth, spacing))
        other = best_of(partial(_surface_distance, found, truth, spacing))
        if not np.isclose(ours.value, theirs.value):
            raise AssertionError(f"{name}: {ours.value} mm, where MedPy gives {theirs.value}")
        rows.append(
            {
                "masks": name,
                "HD95, mm (ours and MedPy)": ours.value,
                "surface-distance, mm": other.value,
                "first call, s": ours.first,
                "ours, s": ours.best,
                "MedPy, s": theirs.best,
                "surface-distance, s": other.best,
                "times the faster peer": min(theirs.best, other.best) / ours.best,
            }
        )
    return Table("HD95 (surface-distance weights by area, and takes the worse direction)", rows)


def _jobs(scan: bs.Scan, found: Any, truth: Any) -> dict[str, Callable[[], Any]]:
    image, spacing, inside = scan.images["flair"], scan.grid.spacing, found > 0
    return {
        "evaluate, tumour": partial(bs.evaluate, found, truth, kind="tumour", spacing=spacing),
        "sizes, tumour": partial(sizes, found, kind="tumour", spacing=spacing),
        "measure with texture, tumour": partial(bs.measure, found, scan, kind="tumour"),
        "texture, one region, whole array": lambda: texture_features(
            unit_range(image, inside), inside
        ),
    }


def _enlarged(array: Any) -> Any:
    """The same head with ten times the voxels."""
    for axis, size in enumerate(array.shape):
        array = array.take(
            np.linspace(0, size, round(size * 10 ** (1 / 3)), False, dtype=int), axis
        )
    return array


def _row(job: str, on: str, call: Callable[[], Any]) -> dict[str, Any]:
    timing = timed(call, budget=1.0)
    return {
        "job": job,
        "input": on,
        "first, s": timing.first,
        "best, s": timing.best,
        "peak, MB": peak_mb(call),
    }


def tables(data: Path | None) -> Iterator[Table]:
    """Two generated people stand in for a result and its truth."""
    one = generate_head(spacing=1, contrasts=["flair"], rng=1)
    other = generate_head(spacing=1, contrasts=[], rng=2)
    stray = generate_head(spacing=1, contrasts=[], tumours=[Tumour((-30, 30, 10))], rng=3)
    found, truth = one.tumour > 0, other.tumour > 0
    yield _against_peers(
        {
            "tumour, slice": (found[..., SLICE], truth[..., SLICE]),
            "tumour, 1 mm": (found, truth),
            "tumour and a false one": (found | (stray.tumour > 0), truth),
            "tumour missed": (stray.tumour > 0, truth),
            "brain": (one.brain, other.brain),
            "white matter": (one.tissue == 3, other.tissue == 3),
        }
    )

    rows = []
    for on, shaped, spacing in (
        ("slice", lambda array: array[..., SLICE], MM[:2]),
        ("1 mm", np.asarray, MM),
        ("ten times 1 mm", _enlarged, np.divide(MM, 10 ** (1 / 3))),
    ):
        scan = bs.read(flair=shaped(one.images["flair"]), spacing=spacing)
        jobs = _jobs(scan, shaped(one.tumour), shaped(other.tumour))
        rows += [_row(job, on, call) for job, call in jobs.items()]

    scan = bs.read(flair=one.images["flair"], spacing=MM)
    with tempfile.TemporaryDirectory() as folder:
        report = {"report": Path(folder) / "report.html", "overwrite": True}
        jobs = {
            "evaluate, tissue": partial(bs.evaluate, one.tissue, other.tissue, kind="tissue"),
            "measure with texture and validity, tissue": partial(
                bs.measure, one.tissue, scan, kind="tissue"
            ),
            "compare two methods, with report": partial(
                bs.compare, scan, one.tissue, ["kmeans", "fcm"], mask=one.brain, **report
            ),
            "sweep, k 2 to 10": partial(bs.sweep, scan, mask=one.brain),
            "sample": bs.sample,
        }
        rows += [_row(job, "1 mm", call) for job, call in jobs.items()]
    yield Table("Measures", rows)


if __name__ == "__main__":
    main(tables)
