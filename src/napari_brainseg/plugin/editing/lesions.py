"""The separate lesions of some labels: their sizes, and where to look at each."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.overlap import ranked_pieces, values_in
from napari_brainseg.measures.labelling import Labelling, box_around
from napari_brainseg.measures.sizes import describe, has_diameter
from napari_brainseg.plugin.editing.brushes import Voxels
from napari_brainseg.plugin.summaries import Line, Summary, summarise
from napari_brainseg.result import Result

_MOST_LISTED = 200


class Lesion(NamedTuple):
    """`middle` is one of its voxels, in its largest slice along the first axis."""

    size: str
    middle: tuple[int, ...]
    corner: tuple[int, ...]
    mask: Mask

    @property
    def voxels(self) -> Voxels:
        return tuple(map(np.add, self.mask.nonzero(), self.corner))

    def holds(self, voxel: tuple[int, ...]) -> bool:
        inner = np.subtract(voxel, self.corner)
        return bool(((inner >= 0) & (inner < self.mask.shape)).all() and self.mask[*inner])


class Measures(NamedTuple):
    """All that the editor shows of some labels. `values` are those that they hold.

    Tissues and clusters are not `listed` as lesions.
    """

    summary: Summary
    lesions: list[Lesion]
    values: list[int]
    listed: bool


def measures_of(result: Result) -> Measures:
    """Labels that cannot be measured as their kind can still be edited, so that is no fault."""
    try:
        summary = summarise(result)
    except InputError as error:
        summary = Summary("", [Line(str(error))])
    box = box_around(result.labels)
    values = values_in(result.labels[box])
    listed = has_diameter(result.kind)
    return Measures(summary, _lesions_in(result, box) if listed and values else [], values, listed)


def _lesions_in(result: Result, box: tuple[slice, ...]) -> list[Lesion]:
    labelling = Labelling(result.labels, result.grid, result.kind, result.names)
    pieces, lesions = ranked_pieces(result.labels[box] != 0), []
    for rank, inner in enumerate(ndi.find_objects(pieces)[:_MOST_LISTED], 1):
        mask = pieces[inner] == rank
        corner = tuple(a.start + b.start for a, b in zip(box, inner, strict=True))
        size = describe(labelling.extent(int(mask.sum())))
        lesions.append(Lesion(size, tuple(np.add(_middle_of(mask), corner).tolist()), corner, mask))
    return lesions


def _middle_of(mask: Mask) -> tuple[int, ...]:
    if mask.ndim == 3:
        index = int(mask.sum(axis=(1, 2)).argmax())
        return (index, *_middle_of(mask[index]))
    points = np.argwhere(mask)
    return tuple(points[((points - points.mean(axis=0)) ** 2).sum(axis=1).argmin()])
