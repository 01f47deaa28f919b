"""What the editor lists of some labels: their sizes, and where each lesion is."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy

from napari_brainseg.api.result import Result
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.lesions import Lesions, lesions_of
from napari_brainseg.core.evaluate.overlap import select, values_in
from napari_brainseg.core.evaluate.regions import NO_REGION, regions_of
from napari_brainseg.layers.placement import layer_indices
from napari_brainseg.measures.labelling import Labelling, box_around
from napari_brainseg.measures.sizes import has_diameter, size_in_words, sizes
from napari_brainseg.plugin.editing.brushes import Voxels
from napari_brainseg.plugin.editing.lines import Line

if TYPE_CHECKING:
    from napari_brainseg.measures.lesions import Description

_MOST_LISTED = 200
_NOUNS = {"tumour": "tumour", "lesions": "lesion", "tissue": "tissue", "mask": "brain"}
_NOUNS |= {"clusters": "cluster"}


class Lesion(NamedTuple):
    """A row of the list: one lesion, or all the specks.

    `middles` has a voxel of each piece, in its largest slice along the first axis. The specks
    have no `number`.
    """

    title: str
    middles: list[tuple[int, ...]]
    corner: tuple[int, ...]
    mask: Mask
    number: int = 0

    @property
    def voxels(self) -> Voxels:
        return tuple(map(np.add, self.mask.nonzero(), self.corner))

    def middle_after(self, voxel: tuple[int, ...]) -> tuple[int, ...]:
        """The next piece's middle if `voxel` is one's, and otherwise the first's."""
        last = self.middles.index(voxel) if voxel in self.middles else -1
        return self.middles[(last + 1) % len(self.middles)]

    def holds(self, voxel: tuple[int, ...]) -> bool:
        inner = np.subtract(voxel, self.corner)
        return bool(((inner >= 0) & (inner < self.mask.shape)).all() and self.mask[*inner])


class LabelMeasures(NamedTuple):
    """All that the editor shows of some labels.

    `sizes` has that of each value that they hold, in words. The `parts` are the values that make
    up lesions. Tissues and clusters are not `listed` as lesions.
    """

    headline: str
    sizes: dict[int, str]
    parts: list[int]
    lesions: list[Lesion]
    listed: bool

    @property
    def values(self) -> list[int]:
        return list(self.sizes)


def measures_of(result: Result) -> LabelMeasures:
    """Lesions are those of `describe`. Labels that it would refuse can still be edited."""
    labelling, kind = Labelling(result.labels, result.grid, result.kind, result.names), result.kind
    box = box_around(result.labels)
    values = values_in(labels := result.labels[box])
    voxels = {value: int(np.count_nonzero(labels == value)) for value in values}
    extents = {value: labelling.extent(count) for value, count in voxels.items()}
    read_as, meanings = kind, dict.fromkeys(values, "")
    with suppress(InputError):
        if kind in (None, "tumour", "lesions"):
            read_as, meanings = labelling.as_lesions(kind)
        else:
            meanings = labelling.meanings(kind, values)
    parts = [value for value in values if meanings.get(value, NO_REGION[0]) not in NO_REGION]
    total = labelling.extent(sum(map(voxels.__getitem__, parts)))
    if kind == "tissue":  # Their volumes count parts of voxels.
        with suppress(InputError):
            total, *rows = sizes(result)
            extents |= {row["label"]: row for row in rows if row["label"] in extents}

    noun, lesions = _NOUNS.get(kind, "outline"), []
    headline = f"{noun.capitalize()}: {size_in_words(total)}" if parts else f"No {noun} was found."
    if parts and has_diameter(kind):
        inside = result.labels
        if parts != values:
            inside = inside * select(inside, parts)
        found = lesions_of(inside, result.grid.spacing, read_as, meanings)
        lesions = _lesions_in(found, labelling, box)
        if kind == "lesions":
            headline = f"{found.count} lesion{'s' * (found.count != 1)}: {size_in_words(total)}"
        if kind == "tumour" and (core := regions_of(kind, meanings).get("core")):
            size = labelling.extent(sum(voxels.get(value, 0) for value in core))
            headline += f", core {size_in_words(size)}"
    said = {value: size_in_words(extent) for value, extent in extents.items()}
    return LabelMeasures(headline, said, parts, lesions, has_diameter(kind))


def diameters_of(result: Result, contrasts: Mapping[str, Image]) -> dict[int, list[Line]]:
    """Each lesion's diameters, as `describe` gives them on a scan with these contrasts."""
    from napari_brainseg.measures.lesions import describe_lesions

    # Without a header's directions, only the scan can tell which plane is axial.
    if result.grid.oriented or result.grid.slice_shape:
        labelling = Labelling(result.labels, result.grid, result.kind, result.names)
        with suppress(InputError):
            return diameter_lines(describe_lesions(labelling, None, {}, None, contrasts=contrasts))
    return {}


def diameter_lines(description: "Description") -> dict[int, list[Line]]:
    """By lesion, its long diameter, which has the words, and the perpendicular one."""
    from napari_brainseg.measures.lesion_words import diameters_in_words

    lines = {}
    for lesion, found in description.diameters.items():
        row = description.rows[lesion - 1]
        part = "enhancing " * any(name.startswith("enhancing") for name in row)
        long, across = (layer_indices(description.grid, ends) for ends in found.ends)
        lines[lesion] = [Line(long, part + diameters_in_words(row)), Line(across)]
    return lines


def _lesions_in(found: Lesions, labelling: Labelling, box: tuple[slice, ...]) -> list[Lesion]:
    ids = found.ids[box]
    boxes = scipy.ndimage.find_objects(ids)

    def lesion(rank: int) -> Lesion:
        mask = ids[inner := boxes[rank - 1]] == rank
        corner = tuple(a.start + b.start for a, b in zip(box, inner, strict=True))
        title = f"Lesion {rank}: {size_in_words(labelling.extent(int(found.sizes[rank - 1])))}"
        middle = tuple(np.add(_middle_of(mask), corner).tolist())
        return Lesion(title, [middle], corner, mask, rank)

    ranks = range(1, len(found.sizes) + 1)
    rows, specks = list(map(lesion, ranks[: found.count][:_MOST_LISTED])), ranks[found.count :]
    if specks:
        together = size_in_words(labelling.extent(int(found.sizes[found.count :].sum())))
        title = f"{len(specks)} speck{'s' * (len(specks) > 1)}: {together}"
        middles = [lesion(rank).middles[0] for rank in specks[:_MOST_LISTED]]
        rows.append(Lesion(title, middles, tuple(side.start for side in box), ids > found.count))
    return rows


def _middle_of(mask: Mask) -> tuple[int, ...]:
    if mask.ndim == 3:
        index = int(mask.sum(axis=(1, 2)).argmax())
        return (index, *_middle_of(mask[index]))
    points = np.argwhere(mask)
    return tuple(points[((points - points.mean(axis=0)) ** 2).sum(axis=1).argmin()])
