"""Lay out the cohorts of docs/experiments.md, run each experiment, and draw the page's figures.

python docs/make_experiments.py DATA WORK [NAME ...]

DATA is the folder of real scans that docs/accuracy.md describes. WORK gets the cohorts and the
reports, and a second call resumes there. A NAME is an experiment's, or "beside" for the table
with the `tumour` pipeline.
"""

import shutil
import sys
import zlib
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from PIL import Image

import napari_brainseg as bs
from napari_brainseg.cohort.compare import statistics
from napari_brainseg.cohort.compare.experiments import DEFAULT_FORM, run_experiment
from napari_brainseg.cohort.compare.outputs import summary_plots
from napari_brainseg.core.phantom.head import generate_head
from napari_brainseg.render.plots import as_png

IMAGES = Path(__file__).parent / "images"
TUMOURS = ("flair", "t1ce", "outlined")
RUNS = {
    "rao": (*TUMOURS, "yes-no"),
    "kumar": TUMOURS,
    "simaiya": (*TUMOURS, "yes-no"),
    "survey": TUMOURS,
    "saha": ("generated", "brainweb"),
    "saha-ms": ("generated-ms", "real-ms"),
    "saha-lesions": ("lesions",),
}
PROPOSED = {
    "rao": "adaptive-kmeans",
    "kumar": "amsom-fkm",
    "simaiya": "hybrid",
    "survey": "growing",
}
FIGURES = {("saha-ms", "generated-ms"): "scores", ("rao", "flair"): "sweep"}
GENERATED_HEADS, LESION = 10, 4
REAL_MS = {"msseg": "normal/ms_msseg16/*.nii.gz", "ljubljana": "skull/ljubljana_04_*/*.nii.gz"}


def is_unseen(patient: str) -> bool:
    """Whether it is in the fifth that training/slices holds out from the `tumour` network."""
    return zlib.crc32(patient.encode()) % 5 == 0


def voxels(path: Path) -> np.ndarray:
    return np.asarray(nib.as_closest_canonical(nib.load(path)).dataobj).squeeze()


def save_slice(folder: Path, by: np.ndarray, truth: np.ndarray, **images: np.ndarray) -> None:
    """The axial slice with most of `by`, as 8-bit pictures."""
    folder.mkdir(parents=True)
    index = by.sum(axis=(0, 1)).argmax()
    planes = {name: image[..., index].astype(float).clip(0) for name, image in images.items()}
    planes = {name: 255 * plane / plane.max() for name, plane in planes.items()}
    for name, plane in (planes | {"truth": truth[..., index] * 1}).items():
        Image.fromarray(np.rot90(plane).round().astype(np.uint8)).save(folder / f"{name}.png")


def largest_slices(source: str, data: Path, folder: Path) -> None:
    for case in sorted((data / source).iterdir()):
        truth = voxels(case / "truth.nii.gz") > 0
        save_slice(folder / case.name, truth, truth, image=voxels(case / "flair.nii.gz"))


def t1ce(data: Path, folder: Path) -> None:
    """Each unseen patient's slice with the most tumour, as a picture of no stated contrast."""
    slices = data / "slice"
    for patient in filter(is_unseen, {case.name.partition("_")[0] for case in slices.iterdir()}):
        own = sorted(slices.glob(f"{patient}_*"))
        case = max(own, key=lambda each: np.count_nonzero(Image.open(each / "truth.png")))
        (folder / patient).mkdir(parents=True)
        shutil.copyfile(case / "t1ce.png", folder / patient / "image.png")
        shutil.copyfile(case / "truth.png", folder / patient / "truth.png")


def outlined(data: Path, folder: Path) -> None:
    shutil.copytree(data / "outlined", folder, copy_function=shutil.copyfile)


def yes_no(data: Path, folder: Path) -> None:
    for image in sorted(data.glob("detect/*/image.*")):
        answer, number = image.parent.name.split("_")
        (folder / answer).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(image, folder / answer / f"{number}{image.suffix}")


def brainweb(data: Path, folder: Path) -> None:
    (folder / "slice").mkdir(parents=True)
    for name in ("t1", "pd", "truth"):
        shutil.copyfile(data / f"brainweb/slice_{name}.png", folder / f"slice/{name}.png")


def generated(lesions: int, _: Path, folder: Path) -> None:
    """Heads with the paper's contrasts, noise and bias."""
    like_the_paper = {"contrasts": ("t1", "t2", "pd"), "noise": 0.03, "bias": 0.2, "tumours": ()}
    for seed in range(GENERATED_HEADS):
        head = generate_head(spacing=(1, 1, 1.5), lesions=lesions, rng=seed, **like_the_paper)
        truth = np.where(head.lesions, LESION, head.tissue)
        by = head.lesions > 0 if lesions else head.brain
        save_slice(folder / f"head{seed}", by, truth, **head.images)


def real_ms(data: Path, folder: Path) -> None:
    """Nobody has labelled these heads, so the `tissue` and `lesions` pipelines do."""
    for name, pattern in REAL_MS.items():
        files = {path.name.partition(".")[0]: path for path in sorted(data.glob(pattern))}
        scan = bs.read(
            **{contrast: path for contrast, path in files.items() if contrast != "truth"}
        )
        lesions = scan.grid.to_core(bs.segment(scan, "lesions").labels > 0)
        truth = np.where(lesions, LESION, scan.grid.to_core(bs.segment(scan, "tissue").labels))
        images = {contrast: scan.grid.to_core(image) for contrast, image in scan.images.items()}
        save_slice(folder / name, lesions, truth, **images)


COHORTS = {
    "flair": partial(largest_slices, "head"),
    "t1ce": t1ce,
    "outlined": outlined,
    "yes-no": yes_no,
    "generated": partial(generated, 0),
    "brainweb": brainweb,
    "generated-ms": partial(generated, 20),
    "real-ms": real_ms,
    "lesions": partial(largest_slices, "lesions"),
}


def experiment(name: str, data: Path, work: Path) -> None:
    for cohort in RUNS[name]:
        if not (work / cohort).exists():
            COHORTS[cohort](data, work / cohort)
        report = work / f"{name}-{cohort}.html"
        table, findings = run_experiment(name, work / cohort, report, tumour=False, overwrite=True)
        for each in (table.brief(), findings.claims):
            print(f"{report.stem}\n{each.round(3).to_string(index=False)}\n", flush=True)
        if plot := (summary_plots(table) | findings.plots).get(FIGURES.get((name, cohort), "")):
            (IMAGES / f"{name}.png").write_bytes(as_png(*plot))


def beside(work: Path) -> None:
    """Each paper's method and `tumour`, on the patients that its network was not fitted to."""
    for cohort in TUMOURS:
        unseen = work / f"{cohort}-unseen"
        for case in (work / cohort).iterdir():
            if (cohort == "outlined" or is_unseen(case.name)) and not (unseen / case.name).exists():
                shutil.copytree(case, unseen / case.name)
        ours = bs.compare(unseen, methods=["tumour"], kind="tumour", seeds=1)
        scores = statistics.subject_scores(ours.runs, "dice")
        for name, entry in PROPOSED.items():
            runs = pd.read_csv(work / f"{name}-{cohort}_files/runs.csv")
            for form in ("", DEFAULT_FORM):
                scores[name + form] = statistics.subject_scores(runs, "dice")[entry + form]
        for name, dice in scores.items():
            low, high = statistics.interval(dice.to_numpy(float), (0, 1))
            print(f"{cohort} ({dice.count()}) {name}: {dice.mean():.2f} [{low:.2f}, {high:.2f}]")


if __name__ == "__main__":
    data, work = map(Path, sys.argv[1:3])
    for name in sys.argv[3:] or [*RUNS, "beside"]:
        if name == "beside":
            beside(work)
        else:
            experiment(name, data, work)
