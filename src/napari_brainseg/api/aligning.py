"""Putting several contrasts on one grid."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from napari_brainseg.core.errors import InputError
from napari_brainseg.grid import Grid


def aligned(
    names: Sequence[str],
    images: Sequence[NDArray[Any]],
    grids: Sequence[Grid],
    *,
    check: bool = True,
) -> tuple[list[NDArray[Any]], list[str]]:
    """The images on the first one's grid, and notes on what was done."""
    placed = []
    for name, image, grid in zip(names, images, grids, strict=True):
        if (same := grid.rearrange(image, grids[0])) is None:
            raise InputError(f"The {name} has {grid}, but the {names[0]} has {grids[0]}.")
        placed.append(same)
    return placed, []
