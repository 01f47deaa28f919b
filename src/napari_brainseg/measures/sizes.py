"""Volumes and diameters, fast enough to update while painting. Nothing here loads pandas."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy

from napari_brainseg.api.result import Result
from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.doubts import DOUBTED_CONFIDENCE
from napari_brainseg.core.evaluate.distance import longest_diameter
from napari_brainseg.core.evaluate.label_names import BACKGROUND, CAVITY, part_named, split_name
from napari_brainseg.core.evaluate.lesions import find_lesions
from napari_brainseg.core.evaluate.overlap import pieces_of, select, values_in
from napari_brainseg.core.evaluate.regions import Values, check_kind, regions_of
from napari_brainseg.core.head import Kind
from napari_brainseg.core.threads import in_parallel
from napari_brainseg.measures.labelling import Labelling, box_around

UNITS = {"volume_ml": "mL", "area_mm2": "mm²", "volume_px": "voxels", "area_px": "pixels"}


class Region(NamedTuple):
    """A region's voxels within a box of the grid. `label` is set if it is one whole label."""

    name: str
    label: int | None
    mask: Mask
    box: tuple[slice, ...]


def regions_in(labelling: Labelling, kind: Kind | None) -> Iterator[Region]:
    """The regions that `evaluate` scores, then a tumour's other parts or each lesion.

    Regions of the same voxels share one `mask` object.
    """
    box = box_around(labelling.labels)
    labels = labelling.labels[box]
    meanings = labelling.meanings(kind, values_in(labels))
    groups = regions_of(kind, meanings)
    if kind == "tumour" and "core" in groups:
        for part in ("necrotic", "oedema") if "enhancing" in groups else ["oedema"]:
            groups[part] = tuple(value for value in meanings if meanings[value] == part)
    if cavity := tuple(value for value in meanings if meanings[value] == CAVITY):
        groups[CAVITY] = cavity

    @cache
    def mask_of(values: Values) -> Mask:
        return select(labels, values)

    owners: dict[Values, str] = {
        values: name for name, values in groups.items() if len(values) == 1
    }
    for name, values in groups.items():
        label = values[0] if owners.get(values) == name != "foreground" else None
        yield Region(name, label, mask_of(values), box)
    if kind == labelling.kind and not labelling.stated:
        for value in _own_labels(labelling):
            yield Region(labelling.names[value], value, mask_of((value,)), box)
    if kind == "lesions":
        yield from _lesions(labelling, groups["foreground"])


def _own_labels(labelling: Labelling) -> list[int]:
    """The values with names of the user's that no region measures alone."""
    if labelling.kind in (None, "clusters", "taught"):
        return []
    known = labelling.known(labelling.kind)
    parts = list(known.values())
    return [
        value
        for value, part in known.items()
        if (part == BACKGROUND or parts.count(part) > 1)
        and (split_name(name := labelling.names[value])[1] or not part_named(name))
    ]


def _lesions(labelling: Labelling, values: Values) -> Iterator[Region]:
    lesions = find_lesions(select(labelling.labels, values), labelling.grid.spacing)
    for rank, box in enumerate(scipy.ndimage.find_objects(lesions.ids)[: lesions.count], 1):
        yield Region(f"lesion {rank}", None, lesions.ids[box] == rank, box)


def confidence_in_words(confidence: float, *, empty: bool) -> str:
    """A result's confidence, with what the number means."""
    if confidence == DOUBTED_CONFIDENCE:
        return f"Confidence {confidence:.2f}: capped, because the result needs checking."
    meaning = "the chance that there is none" if empty else "the Dice to expect against an expert"
    return f"Confidence {confidence:.2f}: {meaning}."


def part_confidences_in_words(confidences: Mapping[str, float]) -> str:
    """The confidence in each of a tumour's parts. Empty if it has none."""
    said = [f"{name} {value:.2f}" for name, value in confidences.items() if name != "whole"]
    return f"Of its parts: {', '.join(said)}." if said else ""


def has_diameter(kind: Kind | None) -> bool:
    """A tissue or cluster spreads over the whole head, so its diameter says nothing."""
    return kind not in ("tissue", "clusters")


def largest_piece(mask: Mask) -> Mask:
    """The largest piece, cut to its box.

    A diameter of the whole mask would span the gap between two tumours.
    """
    pieces, count = pieces_of(mask)
    piece = mask if count < 2 else pieces == np.bincount(pieces[mask]).argmax()
    return piece[box_around(piece.view(np.uint8))]


def size_of(mask: Mask, labelling: Labelling, kind: Kind | None) -> dict[str, Any]:
    """A region's number of voxels, volume or area, and longest diameter."""
    voxels = int(np.count_nonzero(mask))
    row = {"voxels": voxels, **labelling.extent(voxels)}
    if has_diameter(kind):
        piece = largest_piece(labelling.flat(mask))
        row[f"diameter_{labelling.unit}"] = longest_diameter(piece, spacing=labelling.steps)
    return row


def sizes(
    labels: Any, kind: str | None = None, spacing: Sequence[float] | None = None
) -> list[dict[str, Any]]:
    """The first columns of `measure`, as one dict per region with the foreground first.

    Parameters
    ----------
    labels, kind, spacing
        As in `measure`.
    """
    labelling = Labelling.of(labels, spacing)
    read_as = check_kind(kind) or labelling.kind
    regions = list(regions_in(labelling, read_as))
    masks = {id(region.mask): region.mask for region in regions}
    rows = in_parallel(lambda mask: size_of(mask, labelling, read_as), masks.values())
    measured = dict(zip(masks, rows, strict=True))
    table = [{"region": r.name, "label": r.label, **measured[id(r.mask)]} for r in regions]
    if read_as == "tissue" and isinstance(labels, Result) and not labelling.grid.slice_shape:
        from napari_brainseg.measures.tissue_volumes import fractions_of

        if (fractions := fractions_of(labels)) is not None:
            for row in (row for row in table if 0 < (row["label"] or 0) <= len(fractions)):
                row |= labelling.extent(fractions[row["label"] - 1].sum(dtype=float))
    return table


def size_column(row: Mapping[str, Any]) -> str:
    """The column that a lesion's size goes by: its area if it has one, or else its volume."""
    return next(column for column in reversed(UNITS) if column in row)


def rounded_size(size: float, column: str) -> str:
    """A volume or area to the digits that it has wherever it is shown."""
    digits = 0 if column.endswith("px") or abs(size) >= 100 else 1 if abs(size) >= 1 else 2
    return f"{size:,.{digits}f}" if size == 0 or abs(size) >= 0.01 else f"{size:.1g}"


def size_in_words(row: Mapping[str, Any]) -> str:
    """The size in a row, such as "12.3 mL"."""
    column = size_column(row)
    return f"{rounded_size(row[column], column)} {UNITS[column]}"
