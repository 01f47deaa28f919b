"""What the editor lists of some labels: their sizes, and where each lesion is."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy

from napari_brainseg.api.result import Result
from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.files.legend import placeholder_name, plain_name
from napari_brainseg.measures.labelling import Labelling, box_around
from napari_brainseg.measures.sizes import describe, has_diameter, sizes
from napari_brainseg.plugin.editing.brushes import Voxels

_MOST_LISTED = 200
_NOUNS = {"tumour": "tumour", "lesions": "lesion", "tissue": "tissue", "mask": "brain"}
_NOUNS |= {"clusters": "cluster"}
_MOST_LINES = 6


class SizeLine(NamedTuple):
    """A region's size, with its value if it is one label."""

    text: str
    label: int | None = None


class SizeSummary(NamedTuple):
    headline: str
    lines: list[SizeLine]


def _title_of(row: Mapping[str, Any], result: Result) -> str:
    if (region := row["region"]).isdigit():
        return result.names.get(int(region), placeholder_name(int(region)))
    return plain_name(region)


def _summarise(result: Result) -> SizeSummary:
    """The total size, then each region's, or else that nothing was found."""
    total, *regions = sizes(result)
    noun = _NOUNS.get(result.kind, "outline")
    if not total["voxels"]:
        return SizeSummary(f"No {noun} was found.", [])
    title = noun.capitalize()
    if result.kind == "lesions":
        count = len(regions) - 1
        title = f"{count} lesion{'s' * (count != 1)}"
        regions = []  # The editor lists them.
    if result.kind in ("tumour", "mask"):
        regions = regions[1:]  # The first is the total again.
    lines = [
        SizeLine(f"{_title_of(row, result)}: {describe(row)}", row["label"]) for row in regions
    ]
    lines.sort(key=lambda line: line.label is None)
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [SizeLine(f"Evaluate lists all {len(lines)}.")]
    return SizeSummary(f"{title}: {describe(total)}", lines)


class Lesion(NamedTuple):
    """A row of the list: one lesion, or all the specks.

    `middles` has a voxel of each piece, in its largest slice along the first axis.
    """

    title: str
    middles: list[tuple[int, ...]]
    corner: tuple[int, ...]
    mask: Mask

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
    """All that the editor shows of some labels. `values` are those that they hold.

    Tissues and clusters are not `listed` as lesions.
    """

    summary: SizeSummary
    lesions: list[Lesion]
    values: list[int]
    listed: bool


def measures_of(result: Result) -> LabelMeasures:
    """Labels that cannot be measured as their kind can still be edited, so that is no fault."""
    try:
        summary = _summarise(result)
    except InputError as error:
        summary = SizeSummary("", [SizeLine(str(error))])
    box = box_around(result.labels)
    values = values_in(result.labels[box])
    listed = has_diameter(result.kind)
    return LabelMeasures(
        summary, _lesions_in(result, box) if listed and values else [], values, listed
    )


def _lesions_in(result: Result, box: tuple[slice, ...]) -> list[Lesion]:
    labelling = Labelling(result.labels, result.grid, result.kind, result.names)
    found = result.lesions_and_specks
    ids = found.ids[box]
    boxes = scipy.ndimage.find_objects(ids)

    def lesion(rank: int) -> Lesion:
        mask = ids[inner := boxes[rank - 1]] == rank
        corner = tuple(a.start + b.start for a, b in zip(box, inner, strict=True))
        title = f"Lesion {rank}: {describe(labelling.extent(int(found.sizes[rank - 1])))}"
        return Lesion(title, [tuple(np.add(_middle_of(mask), corner).tolist())], corner, mask)

    ranks = range(1, len(found.sizes) + 1)
    rows, specks = list(map(lesion, ranks[: found.count][:_MOST_LISTED])), ranks[found.count :]
    if specks:
        together = describe(labelling.extent(int(found.sizes[found.count :].sum())))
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
