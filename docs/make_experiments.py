"""Lay out the cohorts of docs/experiments.md, run each experiment, and draw the page's figures.

python docs/make_experiments.py DATA WORK [NAME ...]

DATA is the folder of real scans that docs/accuracy.md describes. WORK gets the cohorts and the
reports, and a second call resumes there.
"""

import shutil
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image

from napari_brainseg.cohort.compare.experiments import run_experiment
from napari_brainseg.cohort.compare.outputs import summary_plots
from napari_brainseg.render.plots import as_png

IMAGES = Path(__file__).parent / "images"
# Each experiment's cohorts, with the number of seeds on each.
RUNS = {
    "saha": {"brainweb": 5, "t1-pd": 10},
    "rao": {"slices": 3, "pictures": 1},
    "kumar": {"slices": 3},
    "simaiya": {"slices": 3, "pictures": 1},
}
FIGURES = {("saha", "brainweb"): "scores"}
NOISE, GLIAL = 0.03, 8
PLANES = np.linspace(0.25, 0.75, 10)  # of the way up the brain


def voxels(path: Path) -> np.ndarray:
    return np.asarray(nib.load(path).dataobj).squeeze()


def save(folder: Path, **pictures: np.ndarray) -> None:
    folder.mkdir(parents=True)
    for name, picture in pictures.items():
        Image.fromarray(np.rot90(picture).round().astype(np.uint8)).save(folder / f"{name}.png")


def slices(data: Path, folder: Path) -> None:
    """Each head's slice with the most tumour, as a picture of no stated contrast or size."""
    for case in sorted((data / "head").iterdir()):
        flair, truth = voxels(case / "flair.nii.gz"), voxels(case / "truth.nii.gz") > 0
        index = truth.sum(axis=(0, 1)).argmax()
        save(folder / case.name, image=flair[..., index], truth=truth[..., index])


def pictures(data: Path, folder: Path) -> None:
    for image in sorted(data.glob("detect/*/image.*")):
        answer, number = image.parent.name.split("_")
        (folder / answer).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(image, folder / answer / f"{number}{image.suffix}")


def brainweb(data: Path, folder: Path) -> None:
    """Ten planes of the T1, with Rician noise. Glial matter counts as grey."""
    t1, truth = voxels(data / "brainweb/t1.nii.gz"), voxels(data / "brainweb/truth.nii.gz")
    truth = np.where(truth == GLIAL, 2, truth * (truth <= 3))
    noise = np.random.default_rng(0).normal(0, NOISE * np.median(t1[truth == 3]), (2, *t1.shape))
    t1 = np.hypot(t1 + noise[0], noise[1])
    for index in np.quantile(np.flatnonzero(truth.any(axis=(0, 1))), PLANES).astype(int):
        save(folder / f"z{index}", t1=255 * t1[..., index] / t1.max(), truth=truth[..., index])


def t1_pd(data: Path, folder: Path) -> None:
    (folder / "slice").mkdir(parents=True)
    for name in ("t1", "pd", "truth"):
        shutil.copyfile(data / f"brainweb/slice_{name}.png", folder / f"slice/{name}.png")


def main(data: Path, work: Path, names: list[str]) -> None:
    makers = {"slices": slices, "pictures": pictures, "brainweb": brainweb, "t1-pd": t1_pd}
    for name in names or RUNS:
        for cohort, seeds in RUNS[name].items():
            if not (work / cohort).exists():
                makers[cohort](data, work / cohort)
            report = work / f"{name}-{cohort}.html"
            table, findings = run_experiment(name, work / cohort, report, seeds=seeds)
            for each in (table.brief(), findings.claims):
                print(f"{report.stem}\n{each.round(3).to_string(index=False)}\n")
            if plot := (summary_plots(table) | findings.plots).get(FIGURES.get((name, cohort), "")):
                (IMAGES / f"{name}.png").write_bytes(as_png(*plot))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
