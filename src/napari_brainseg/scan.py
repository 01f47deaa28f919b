"""A scan: one or more contrasts on one grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from napari_brainseg.grid import Grid


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """One slice or volume in one or more aligned contrasts, as `read` gives it.

    Attributes
    ----------
    images : mapping of str to ndarray
        Read-only arrays of `grid.shape`. A key is ``flair``, ``t2``, ``t1ce``, ``t1`` or ``pd``
        where the contrast is known, and otherwise ``image``, ``image 2`` and so on.
    grid : Grid
    name : str
        From the user's file or layer, never from a header.
    notes : tuple of str
        What was assumed or done on the way.
    history : tuple of dict
        The steps that made it from what was read, ready for JSON.
    paths : tuple of Path
        The files that it was read from, which no output may replace.
    """

    images: Mapping[str, NDArray[Any]]
    grid: Grid
    name: str = "scan"
    notes: tuple[str, ...] = ()
    history: tuple[dict[str, Any], ...] = ()
    paths: tuple[Path, ...] = ()

    @property
    def doubts(self) -> tuple[str, ...]:
        """The `notes` that ask for a check, as when two contrasts do not match."""
        return tuple(note for note in self.notes if ". Check " in note)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the images in the format that the file's ending names."""
        from napari_brainseg.files.writing import write_images

        write_images(path, self.images, self.grid, overwrite=overwrite, inputs=self.paths)

    def add_to(self, viewer: Any) -> list[Any]:
        """Add one Image layer per contrast to a napari viewer, and return them."""
        from napari_brainseg.layers.adding import add_scan

        return add_scan(viewer, self)

    def __repr__(self) -> str:
        return f"<Scan: {', '.join(self.images)} of {self.name!r}, {self.grid}>"
