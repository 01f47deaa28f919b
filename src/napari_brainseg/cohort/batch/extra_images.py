"""The further images that a batch can keep beside a case's labels.

They belong to the automatic run, so a correction leaves them and new labels remove them. Asking for
them in a finished batch leaves its labels alone.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from napari_brainseg.api.brain_mask import brain_mask
from napari_brainseg.api.preprocess import preprocess
from napari_brainseg.api.recipe import scan_under
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.cohort.batch.records import LabellingRun, Record
from napari_brainseg.cohort.manifest import Manifest

CHOICES = ("brain", "probabilities", "corrected")
BRAIN, PROBABILITIES = "brain_mask.nii.gz", "probabilities.nii.gz"


def corrected_name(contrast: str) -> str:
    """The file of a contrast without its bias field."""
    return f"corrected_{contrast.replace(' ', '_')}.nii.gz"


def still_to_write(run: LabellingRun, folder: Path, keep: Collection[str]) -> list[str]:
    """Those of the choices that are still to be written."""
    done = [key for key, files in run.kept.items() if Manifest(folder, files).is_complete]
    return [each for each in keep if each not in done]


def write_kept(
    record: Record, folder: Path, scan: Scan, label: Callable[[], Result], keep: Collection[str]
) -> None:
    """Write what is lacking, and note it in the record. `label` gives the automatic result."""
    case, run = record.case, record.run
    under = cache(lambda: scan_under(record.job.steps, scan, mask=case.mask))

    @cache
    def brain() -> Result:
        stages = label().stages
        if "brain" in stages:
            return Result(np.asarray(stages["brain"], np.uint8), label().grid, "mask", {1: "brain"})
        return brain_mask(under(), insist=True)

    def images(choice: str) -> Iterator[tuple[str, Any]]:
        if choice == "brain":
            yield BRAIN, brain()
        elif choice == "probabilities" and (maps := label().probabilities) is not None:
            numbered = {f"probability {n}": each for n, each in enumerate(maps, 1)}
            yield PROBABILITIES, Scan(numbered, label().grid)
        elif choice == "corrected":
            for key, image in under().images.items():
                one = replace(under(), images={key: image})
                if (stage := label().stages.get(f"corrected {key}")) is not None:
                    yield corrected_name(key), replace(one, images={key: stage})
                else:
                    yield corrected_name(key), preprocess(one, bias=True, mask=brain())

    for choice in still_to_write(run, folder, keep):
        writers = {name: image.save for name, image in images(choice)}
        Manifest(folder, run.kept.setdefault(choice, {})).write(writers, inputs=case.paths)


def read_kept(run: LabellingRun, folder: Path) -> dict[str, Scan]:
    """Those of a run's further images that are there, by their files' names."""
    files = [folder / name for names in run.kept.values() for name in names]
    return {file.name: _read(file) for file in files if file.exists()}


def _read(file: Path) -> Scan:
    """Unlike `read`, this takes every volume of a 4D file, and aligns none."""
    from napari_brainseg.files.nifti import read_nifti

    stored = read_nifti(file)
    images = {f"image {n}": image for n, image in enumerate(stored.images, 1)}
    return Scan(images, stored.grid, legend=stored.legend)
