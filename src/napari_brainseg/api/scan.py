"""A scan: one or more contrasts on one grid."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from napari_brainseg.core.doubts import Doubt, doubts_in
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.legend import Legend
from napari_brainseg.files.names import contrast_from_name
from napari_brainseg.layers.adding import LayerData, add, image_layer, record_of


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
    guessed : frozenset of str
        The keys of `images` that came from a name or header, and that the pixels may overrule.
    legend : Legend, optional
        Set if an image is labels and not a scan.
    maps : mapping of str to ndarray
        Quantitative maps such as ADC, of `grid.shape`, and NaN where they have no value. They are
        measured, and never used to outline. `save` and `add_to` leave them out.
    """

    images: Mapping[str, NDArray[Any]]
    grid: Grid
    name: str = "scan"
    notes: tuple[str, ...] = ()
    history: tuple[dict[str, Any], ...] = ()
    paths: tuple[Path, ...] = ()
    guessed: frozenset[str] = frozenset()
    legend: Legend | None = None
    maps: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        """The `notes` that ask for a check, as when two contrasts do not match."""
        return doubts_in(self.notes)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the images in the format that the file's ending names."""
        from napari_brainseg.files.writing import write_images, write_labels

        if self.legend is None or len(self.images) > 1:
            write_images(path, self.images, self.grid, overwrite=overwrite, inputs=self.paths)
        else:
            (labels,) = self.images.values()
            meaning = asdict(self.legend)
            write_labels(path, labels, self.grid, **meaning, overwrite=overwrite, inputs=self.paths)

    def add_to(self, viewer: Any) -> list[Any]:
        """Add one Image layer per contrast to a napari viewer, and return them."""
        # The first contrast goes on top, so it is added last.
        return [add(viewer, layer) for layer in reversed(scan_layers(self))][::-1]

    def to_nibabel(self, contrast: str | None = None) -> Any:
        """A copy of one contrast as a nibabel image. By default all, along a fourth axis."""
        from napari_brainseg.files.nifti import to_nibabel

        if contrast is None:
            return to_nibabel(
                self.images, self.grid, self.legend if len(self.images) == 1 else None
            )
        if contrast not in self.images:
            raise InputError(
                f"There is no contrast {contrast!r}. Choose from {', '.join(self.images)}."
            )
        return to_nibabel({contrast: self.images[contrast]}, self.grid)

    def _repr_png_(self) -> bytes:
        from napari_brainseg.render.previews import preview_png

        return preview_png(f"{self.name}: {self.grid}", self.grid, self.images, doubts=self.doubts)

    def __repr__(self) -> str:
        return f"<Scan: {', '.join([*self.images, *self.maps])} of {self.name!r}, {self.grid}>"


def scan_layers(scan: Scan) -> list[LayerData]:
    """One grey image for each contrast, which its name states where it is known."""
    layers = []
    for key, image in scan.images.items():
        contrast = key if key in CONTRASTS else None
        said = len(scan.images) == 1 and contrast in (None, contrast_from_name(scan.name))
        name = scan.name if said else f"{scan.name} {key}"
        # Where the name says it, renaming the layer must be able to unsay it.
        unsaid = None if contrast == contrast_from_name(name) else contrast
        layers.append(image_layer(image, scan.grid, name, contrast=unsaid, **record_of(scan)))
    return layers
