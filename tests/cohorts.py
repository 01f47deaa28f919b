"""Tiny cohorts, and ways to run them."""

import sys
from contextlib import contextmanager

import nibabel as nib
import numpy as np
from PIL import Image

from napari_brainseg.cohort import workers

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
