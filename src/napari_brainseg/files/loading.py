"""What every reader gives, and the checks that they share."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import Grid
from napari_brainseg.files.acquisition import Acquisition
from napari_brainseg.files.legend import Legend

# Limits on memory, set by hand far above any scan of a head.
MOST_PIXELS = 8192**2
MOST_VOXELS = 2**28
MOST_VOXELS_IN_ALL = 2**30
_MOST_COMPRESSION = 1032  # the highest ratio that deflate can reach
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)  # ITU-R BT.601, as Pillow uses


@dataclass(frozen=True, eq=False)
class ImageData:
    """The voxels of one file, series, array or layer.

    Attributes
    ----------
    images : sequence of ndarray
        One array of `grid.shape` per volume. Nothing else holds a writable view of them.
    name : str
        Never text from a header.
    contrasts : sequence of str or None
        Those of the first images, as far as the source states them.
    legend : Legend, optional
        Set if the source says that it holds labels.
    """

    images: Sequence[NDArray[Any]]
    grid: Grid
    name: str
    contrasts: Sequence[str | None] = ()
    notes: tuple[str, ...] = ()
    paths: tuple[Path, ...] = ()
    history: tuple[dict[str, Any], ...] = ()
    legend: Legend | None = None


@dataclass(frozen=True, eq=False)
class Choice:
    """One of the series that a path holds, before its voxels are read.

    `title` is safe to show. `contrast` is what its `acquisition` and name suggest, and `derived`
    marks a reformat or copy of another series. `visit` tells apart patients and days of scanning.
    `outline` marks a series that says that it holds labels.
    """

    number: int
    title: str
    contrast: str | None
    load: Callable[[], ImageData]
    derived: bool = False
    visit: int = 0
    acquisition: Acquisition = field(default_factory=Acquisition)
    outline: bool = False


def check_size(shape: Sequence[int], name: object, volumes: int = 1) -> None:
    """Refuse an image that is empty or too large, before any memory is taken for it."""
    sides = [int(side) for side in shape]
    said = " × ".join(map(str, sides if volumes == 1 else [*sides, volumes]))
    if min(*sides, volumes) < 1:
        raise InputError(f"{name} is empty: its size is {said}. Choose another image.")
    flat = sum(side > 1 for side in sides) < 3
    voxels, most = math.prod(sides), MOST_PIXELS if flat else MOST_VOXELS
    if voxels > most or voxels * volumes > MOST_VOXELS_IN_ALL:
        raise InputError(
            f"{name} is too large: {said}. The limit is {most:,} voxels in one image and "
            f"{MOST_VOXELS_IN_ALL:,} in all. Crop or downsample it."
        )


def check_length(path: Path, held: int, needed: int, *, compressed: bool) -> None:
    """Refuse a file of `held` bytes that cannot hold `needed` bytes, before allocating them."""
    if held * (_MOST_COMPRESSION if compressed else 1) < needed:
        raise InputError(
            f"{path} is truncated: its header promises {needed:,} bytes of voxels, and it holds "
            f"{max(held, 0):,}{' compressed' * compressed}. Copy or export it again."
        )


def volumes_of(array: NDArray[Any]) -> list[NDArray[Any]]:
    """Split an array into its slices or volumes, which its first three axes span."""
    if array.ndim <= 3:
        return [array]
    stacked = array.reshape(*array.shape[:3], -1, order="F")
    return list(np.moveaxis(stacked, -1, 0))


def grey_of(colours: NDArray[Any]) -> NDArray[Any]:
    """The brightness of RGB values along the last axis, in their own type."""
    grey = colours[..., :3] @ _LUMA
    return grey if colours.dtype.kind == "f" else grey.round().astype(colours.dtype)


def as_numbers(array: NDArray[Any], name: object) -> NDArray[Any]:
    """An array in a real type that every library takes, copied only if it has another."""
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} holds values of type {array.dtype}, not real numbers. "
            "Give a magnitude image with one number per voxel."
        )
    usual = {"?": np.uint8, "e": np.float32, "g": np.float64}.get(array.dtype.char)
    return array.astype(usual or array.dtype.newbyteorder("="), copy=False)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a faulty file into an `InputError` that names it."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"{path} may not be read. Check its permissions.") from error
    except Exception as error:  # Decoders raise every type there is.
        raise InputError(
            f"{path} cannot be read as {kind}: it is damaged, truncated or of another format. "
            "Copy or export it again."
        ) from error
