"""A folder of numbered pictures as one volume."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import STACK_TO_RAS, Grid
from napari_brainseg.core.progress import announce
from napari_brainseg.files.names import stem
from napari_brainseg.files.pictures import read_picture, stacked
from napari_brainseg.files.stored import Stored, check_size


def read_slices(folder: Path, files: Sequence[Path], *, labels: bool = False) -> Stored:
    """Stack a folder's pictures in the order of their numbers, as (slice, row, column)."""
    planes: list[NDArray[Any]] = []
    for file in _in_order(folder, files):
        announce("Reading slices")
        picture = read_picture(file, labels=labels)
        if len(picture.images) > 1 or len(picture.grid.shape) > 2:
            raise InputError(f"{file} holds more than one slice. Open it by itself.")
        check_size((len(files), *picture.grid.shape), folder)
        planes += picture.images
    volume = stacked(planes, folder)
    return Stored(
        [volume], Grid(volume.shape, frame=STACK_TO_RAS), folder.resolve().name, paths=tuple(files)
    )


def _in_order(folder: Path, files: Sequence[Path]) -> list[Path]:
    parts = [re.split(r"(\d+)", stem(file).lower()) for file in files]
    varying = [at for at, column in enumerate(zip(*parts, strict=False)) if len(set(column)) > 1]
    # Numbers are at the odd places of a split name.
    if len(set(map(len, parts))) > 1 or len(varying) != 1 or varying[0] % 2 == 0:
        raise InputError(
            f"The pictures in {folder} are not one run of numbered slices ({files[0].name}, "
            f"{files[-1].name}). Choose one picture, or put each run in its own folder."
        )
    numbered = sorted(
        (int(each[varying[0]]), file) for each, file in zip(parts, files, strict=True)
    )
    step = min(after[0] - before[0] for before, after in pairwise(numbered))
    for (before, first), (after, second) in pairwise(numbered):
        if step == 0 and before == after:
            raise InputError(f"{first} and {second.name} are both slice {after}. Remove one.")
        if step and after - before > step:
            span = " to ".join(map(str, sorted({before + step, max(after - step, before + step)})))
            raise InputError(
                f"Slice {span} is missing from {folder}, between {first.name} and {second.name}. "
                "Add it, or open one picture."
            )
    return [file for _, file in numbered]
