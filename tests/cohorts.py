"""Tiny cohorts, and ways to run them."""

import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image

from napari_brainseg import Recipe
from napari_brainseg.cohort import workers
from napari_brainseg.cohort.layouts.search import find_cases

BRAINSEG = [sys.executable, "-m", "napari_brainseg"]
AFFINE = np.diag([-2.0, 2.0, 2.5, 1.0])  # 0.01 mL a voxel


def slabs(seed=0, side=12):
    """Three noisy slabs inside a zero border, and their labels."""
    truth = np.zeros((side, side + 2, side - 2), np.uint8)
    truth[1:-1, 1:-1, 1:-1] = 1
    truth[4:-1, 1:-1, 1:-1] = 2
    truth[7 + seed % 3 : -1, 1:-1, 1:-1] = 3
    noise = np.random.default_rng(seed).normal(0, 4, truth.shape)
    return ((100.0 * truth + noise) * (truth > 0)).astype(np.float32), truth


def save(array, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".png":
        Image.fromarray(array.astype(np.uint8)).save(path)
    else:
        nib.save(nib.Nifti1Image(array, AFFINE), path)
    return path


def load(path):
    return np.asarray(nib.load(path).dataobj)


def patients(folder, count=3):
    for number in range(count):
        image, truth = slabs(number)
        save(image, folder / f"p{number}" / "t1.nii.gz")
        save(truth, folder / f"p{number}" / "truth.nii.gz")
    return folder


def found_in(root, names=""):
    """Make empty files, and give each case's files by role and the names of what is left out."""
    for name in names.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    cohort = find_cases(root)
    cases = {
        case.name: {role: paths[0].name for role, paths in case.inputs.items()}
        for case in cohort.cases
    }
    assert len(cases) == len(cohort.cases)
    return cases, [Path(what).name for what, _ in cohort.left_out]


def visits_in(root):
    return [(case.subject, case.visit) for case in find_cases(root).cases]


def correct(out, case="p1"):
    """Change a case's labels as another program would, and give them."""
    labels = load(out / case / "labels.nii.gz").copy()
    labels[1:3] = 0
    save(labels, out / case / "labels.nii.gz")
    return labels


def give_confidence(monkeypatch, by_name):
    """Clustering has no confidence of its own, and is far quicker than what has."""
    run = Recipe.run

    def rated(recipe, scan, **inputs):
        return replace(run(recipe, scan, **inputs), confidence=by_name[scan.name])

    monkeypatch.setattr(Recipe, "run", rated)


def contents(folder):
    """Each file's bytes, but for the lock."""
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".lock")
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def statuses(frame):
    return dict(zip(frame["case"], frame["status"], strict=True))


class InProcess:
    """Stands in for a cluster where a test is about what is done, and not where."""

    def __init__(self):
        self.ran = []

    def run(self, task, items, *, watch):
        for item in items:
            self.ran.append(item.name)
            try:
                task(item)
            except Exception as error:
                yield item, error
            else:
                yield item, None

    def install(self, monkeypatch):
        monkeypatch.setattr(workers, "local", contextmanager(lambda count: (yield self)))
        return self
