"""Labels on a scan's grid, with all that is known about them."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels, Mask
from napari_brainseg.core.doubts import Doubt, capped, confidences_of
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.head import Kind
from napari_brainseg.layers.adding import LayerData, add, labels_layer, record_of, with_legend
from napari_brainseg.layers.copying import checksum

if TYPE_CHECKING:
    from napari_brainseg.core.evaluate.lesions import Lesions


class Stages(Mapping[str, NDArray[Any]]):
    """A pipeline's intermediate images by name, each built when it is asked for."""

    def __init__(self, builders: Mapping[str, Callable[[], NDArray[Any]]], grid: Grid) -> None:
        self._builders, self._grid = builders, grid

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._grid.from_core(self._builders[name]())

    def __contains__(self, name: object) -> bool:
        return name in self._builders  # A mapping's own test would build the image.

    def __iter__(self) -> Iterator[str]:
        return iter(self._builders)

    def __len__(self) -> int:
        return len(self._builders)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `segment`, `cluster` and `brain_mask` return.

    Attributes
    ----------
    labels : (M, N[, P]) ndarray of int
        In the shape of the file, array or layer that was given. 0 is background.
    grid : Grid
    kind : {"tumour", "tissue", "lesions", "clusters", "mask", "taught"}
    names : mapping of int to str
        What each label value means.
    name : str
        The scan's name.
    stages : mapping of str to ndarray
        Intermediate images.
    notes : tuple of str
        What was assumed, followed by the `doubts`.
    doubts : tuple of str
        Why a person should check this result. Empty if nothing stood out.
    details : mapping
        Further findings, such as cluster centres or a Pareto archive.
    history : tuple of dict
        The steps, options, seed and version that made it, ready for JSON.
    paths : tuple of Path
        The input files, which `save` never replaces.
    confidence : float or None
        From 0 to 1: the Dice to expect against an expert or, if nothing was found, the chance
        that there is nothing. At most 0.6 if the whole is doubted. None after strokes, and for
        pipelines with no fitted model.
    part_confidences : mapping of str to float
        The rest of `confidences`, before any doubt has lowered them.
    backdrop : ndarray, optional
        The scan's first image, over which a notebook shows the labels. It is not pickled.
    by_hand : ndarray of bool, optional
        The voxels that strokes have covered, which `refine` leaves as they are.
    checksum : optional
        That of the labels as they were made, which shows whether they have been changed since.
    colours : mapping of int to str
        The ``#rrggbb`` colours of any labels that are not to have their usual ones.
    captions : mapping of str to str
        For each of the `stages`, a sentence that says what it did.
    """

    labels: Labels
    grid: Grid
    kind: Kind
    names: Mapping[int, str]
    name: str = "scan"
    stages: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    history: tuple[dict[str, Any], ...] = ()
    paths: tuple[Path, ...] = ()
    build_probabilities: Callable[[], Image] | None = None
    confidence: float | None = None
    part_confidences: Mapping[str, float] = field(default_factory=dict)
    backdrop: NDArray[Any] | None = None
    by_hand: Mask | None = None
    checksum: Hashable = None
    colours: Mapping[int, str] = field(default_factory=dict)
    captions: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "confidence", capped(self.confidence, self.doubts))

    @property
    def confidences(self) -> dict[str, float]:
        """The `confidence` as ``whole`` and, if a tumour is split, of ``core`` and ``enhancing``.

        A part below 0.7 has a doubt that names it. Empty if there is no `confidence`.
        """
        return confidences_of(self.confidence, self.part_confidences, self.doubts)

    @cached_property
    def lesions(self) -> Labels:
        """Each voxel's lesion: 1 the largest, 2 the next. Specks are 0, as the background is."""
        return self.lesions_and_specks.without_specks()

    @cached_property
    def lesions_and_specks(self) -> "Lesions":
        """The same numbers, with the specks numbered after the lesions."""
        from napari_brainseg.core.evaluate.lesions import lesions_of

        return lesions_of(self.labels, self.grid.spacing, self.kind, self.names)

    @cached_property
    def probabilities(self) -> Image | None:
        """One map per label along the first axis; for a tumour or lesions, one map in all.

        None if the method gives hard labels only.
        """
        if self.build_probabilities is None:
            return None
        return np.stack([self.grid.from_core(each) for each in self.build_probabilities()])

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the labels on the input's own grid, in the format that the ending names."""
        from napari_brainseg.files.writing import write_labels

        write_labels(
            path,
            self.labels,
            self.grid,
            kind=self.kind,
            names=self.names,
            colours=self.colours,
            doubts=self.doubts,
            overwrite=overwrite,
            inputs=self.paths,
        )

    def add_to(self, viewer: Any) -> Any:
        """Add the labels to a napari viewer, exactly over their input, and return the layer."""
        return add(viewer, result_layer(self))

    def to_nibabel(self) -> Any:
        """A copy of the labels as a nibabel image, which keeps their kind and names."""
        from napari_brainseg.files.legend import Legend
        from napari_brainseg.files.nifti import to_nibabel

        # NIfTI has no type for booleans, and few programs read 64-bit integers.
        wide = self.labels.dtype == bool or self.labels.dtype.itemsize == 8
        labels = self.labels.astype(np.int32) if wide else self.labels
        return to_nibabel(
            {"labels": labels}, self.grid, Legend.of(self.kind, self.names, self.colours)
        )

    def _repr_png_(self) -> bytes:
        from napari_brainseg.render.previews import preview_png

        title = f"{self.name}: {self.kind}" + ("" if self.labels.any() else ", nothing found")
        under = self.backdrop if getattr(self.backdrop, "shape", ()) == self.labels.shape else None
        meaning: dict[str, Any] = {"kind": self.kind, "names": self.names, "doubts": self.doubts}
        return preview_png(title, self.grid, {"": under}, self.labels, **meaning)

    def __getstate__(self) -> dict[str, Any]:
        # What builds images on demand cannot be pickled, so the images go in its place.
        state = {
            name: value for name, value in vars(self).items() if name in self.__dataclass_fields__
        }
        if self.build_probabilities is not None:
            state["build_probabilities"] = partial(np.asarray, self.build_probabilities())
        return state | {"backdrop": None}

    def __repr__(self) -> str:
        return f"<Result: {self.kind} of {self.name!r}, shape {self.labels.shape}>"


def result_layer(result: Result) -> LayerData:
    """A result's labels, named and coloured by their meaning."""
    from napari_brainseg.render.colours import label_colours

    layer = labels_layer(
        result.labels,
        result.grid,
        f"{result.name} {result.kind}",
        kind=result.kind,
        names=dict(result.names),
        colours=dict(result.colours),
        doubts=result.doubts,
        confidence=result.confidence,
        confidences=result.confidences,
        **record_of(result),
    )
    # A report tells from this whether a person has painted on the layer since.
    layer.keywords["metadata"]["checksum"] = checksum(layer.data)
    colours = label_colours(result.kind, result.names) | dict(result.colours)
    return with_legend(layer, result.names, colours)
