"""The time of `follow` against `segment`, and its registration against ANTs and greedy."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation

import napari_brainseg as bs
from benchmarks.harness import Table, main, timed
from napari_brainseg.api.sample import sample_of
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.core.longitudinal.visit import VisitScan, register_visits
from napari_brainseg.core.phantom.head import generate_head

MOTIONS = 3
NOISE, SHADING = 0.02, 0.15


def read_case(case: Path) -> bs.Scan:
    return bs.read(**{name: path for name in CONTRASTS for path in case.glob(f"{name}.*")})


def upright(scan: bs.Scan) -> bs.Scan:
    """The scan on a grid whose axes and origin are those of the world."""
    images = {name: np.float32(scan.grid.to_core(image)) for name, image in scan.images.items()}
    shape = next(iter(images.values())).shape
    return bs.Scan(images, Grid(shape, np.diag([*scan.grid.core_spacing, 1]), True, True))


def rescanned(scan: bs.Scan, rng: np.random.Generator) -> tuple[bs.Scan, np.ndarray]:
    """A bare brain moved, with new shading and noise, and the motion in mm."""
    affine, shape = scan.grid.affine, scan.grid.shape
    turn = Rotation.from_euler("xyz", rng.uniform(-9, 9, 3), degrees=True).as_matrix()
    middle = apply_affine(affine, np.divide(shape, 2))
    motion = from_matvec(turn, middle - turn @ middle + rng.uniform(-5, 5, 3))
    slopes = zip(np.indices(shape, sparse=True), shape, rng.uniform(-1, 1, 3), strict=True)
    gain = 1 + SHADING * sum(slope * (index / size - 0.5) * 2 for index, size, slope in slopes)
    images = {}
    for name, image in scan.images.items():
        moved = ndi.affine_transform(image, np.linalg.solve(motion @ affine, affine), order=1)
        noise = rng.standard_normal(shape, np.float32) * NOISE * np.median(image[image > 0])
        images[name] = np.float32(np.abs(moved * gain + noise) * (moved > 0))
    return replace(scan, images=images), motion


def ours(first: np.ndarray, second: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    """With no help from the template, which `follow` has."""
    affine = np.diag([*spacing, 1])
    there, back = register_visits(*(VisitScan({"t1": x}, affine, x > 0) for x in (first, second)))
    return back @ np.linalg.inv(there)


def with_ants(preset: str) -> Callable[..., np.ndarray]:
    import ants

    def register(first: np.ndarray, second: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
        images = (ants.from_numpy(each, spacing=spacing) for each in (first, second))
        with TemporaryDirectory() as folder:
            done = ants.registration(*images, preset, outprefix=f"{folder}/")
            found = ants.read_transform(done["fwdtransforms"][0])
        turn, centre = found.parameters[:9].reshape(3, 3), found.fixed_parameters
        return from_matvec(turn, found.parameters[9:] + centre - turn @ centre)

    return register


def with_greedy(options: str) -> Callable[..., np.ndarray]:
    import SimpleITK as sitk
    from picsl_greedy import Greedy3D

    def register(first: np.ndarray, second: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
        images = {"a": sitk.GetImageFromArray(first.T), "b": sitk.GetImageFromArray(second.T)}
        for image in images.values():
            image.SetSpacing(spacing)
        greedy, command = Greedy3D(), f"-V 0 -i a b -a -dof 6 -ia-image-centers {options} -o found"
        greedy.execute(command, out=io.StringIO(), found=None, **images)
        flip = np.diag([-1, -1, 1, 1])  # Its matrices are in RAS, and its images in LPS.
        return flip @ greedy["found"] @ flip

    return register


def registration(scan: bs.Scan) -> Table:
    tools = {
        "follow": ours,
        "ANTs QuickRigid": with_ants("QuickRigid"),
        "greedy, NMI, 100x50x0": with_greedy("-m NMI -n 100x50x0"),
        "greedy, SSD, 100x50x0": with_greedy("-m SSD -n 100x50x0"),
    }
    first, rng = replace(scan, images={"t1": scan.images["t1"]}), np.random.default_rng(0)
    moved = [rescanned(first, rng) for _ in range(MOTIONS)]
    image, spacing = first.images["t1"], first.grid.spacing
    brain = np.argwhere(image > 0)[::100] * spacing
    rows = []
    for name, register in tools.items():
        seconds, errors = [], []
        for second, motion in moved:
            run = timed(partial(register, image, second.images["t1"], spacing), budget=1)
            seconds.append(run.best)
            errors.append(np.linalg.norm(apply_affine(run.value - motion, brain), axis=1).mean())
        rows.append(
            {
                "Tool": name,
                "Seconds": float(np.mean(seconds)),
                "Mean error, mm": float(np.mean(errors)),
                "Largest, mm": float(max(errors)),
            }
        )
        rows[-1]["Times ours"] = rows[-1]["Seconds"] / rows[0]["Seconds"]
    return Table(f"Rigid registration of a T1, {MOTIONS} known motions", rows)


def speed(scan: bs.Scan) -> Table:
    """`replace` gives new scans each time, so that no run reuses the last one's work."""
    later = rescanned(scan, np.random.default_rng(1))[0]

    def pair() -> bs.Change:
        return bs.follow(replace(scan), replace(later))

    with TemporaryDirectory() as folder:
        done, page = pair(), Path(folder, "report.html")
        calls = {
            "segment": lambda: bs.segment(replace(scan)),
            "follow": pair,
            "its table and response": lambda: (replace(done).table, replace(done).response),
            "its report, with those": lambda: bs.write_report(replace(done), page, overwrite=True),
        }
        seconds = {name: timed(call, budget=9).best for name, call in calls.items()}
    rows = [
        {"Call": name, "Seconds": each, "Times segment": each / seconds["segment"]}
        for name, each in seconds.items()
    ]
    return Table(f"Two visits in four contrasts, {scan.grid}", rows)


def tables(data: Path | None) -> Iterator[Table]:
    if data is None:
        scan = sample_of(generate_head(spacing=1.0, scalp=False)).scan
    else:
        scan = read_case(max((data / "glioma").iterdir()))
    yield speed(upright(scan))
    yield registration(upright(scan))


if __name__ == "__main__":
    main(tables)
