"""The lesion table: each lesion's size, RANO diameters and place."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage as ndi

from napari_brainseg.core.anatomy.volume import anatomy_of
from napari_brainseg.core.arrays import Image, Labels, Mask
from napari_brainseg.core.doubts import Doubt, doubts_in
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.diameters import Diameters
from napari_brainseg.core.evaluate.lesions import lesions_of
from napari_brainseg.core.evaluate.necrosis import necrosis_in
from napari_brainseg.core.evaluate.nodules import (
    MEASURABLE_ML,
    Nodule,
    NoduleReading,
    diameters_across,
    find_nodules,
    read_nodule,
)
from napari_brainseg.core.evaluate.overlap import select
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.head import Head, Kind
from napari_brainseg.core.longitudinal.common_space import WATER_BRIGHT
from napari_brainseg.core.progress import announce
from napari_brainseg.measures.criteria import axes_of
from napari_brainseg.measures.labelling import Labelling
from napari_brainseg.measures.places import UNKNOWN, Places, Shift, middle_of, side_of
from napari_brainseg.measures.sizes import size_in_words

if TYPE_CHECKING:
    import pandas as pd

PARTS = ("necrotic", "oedema", "enhancing")
_NODULE_COLUMNS = (
    *("nodule", "lesion", "region", "rim", "measurable", "plane"),
    *("long_mm", "perpendicular_mm", "product_mm2", "volume_ml"),
)
_ATLAS_COLUMNS = (
    *("lesion", "region", "overlap_ml"),
    *("percent_of_lesion", "percent_of_region", "distance_mm"),
)
_FEWEST_ACROSS = 20  # voxels; a whole head in fewer has them a centimetre wide
_NOWHERE = {
    "side": UNKNOWN,
    "lobe": UNKNOWN,
    "lobes": "",
    "structures": "",
    "location": UNKNOWN,
    **dict.fromkeys(("mni_x", "mni_y", "mni_z", "ventricle_mm"), nan),
}


@dataclass(frozen=True, eq=False)
class Description:
    """All that is known of some labels' lesions. Volumes and indices are the core's, in 3D.

    Attributes
    ----------
    labels, lesions : (M, N, P) ndarray of int
        The labels, and each voxel's lesion.
    grid : Grid
    kind : {"tumour", "lesions"}
    meanings : mapping of int to str
        Each value's part, or else the kind.
    columns : tuple of str
    rows, nodules : list of dict
        One for each lesion, and one for each nodule or rim.
    total : mapping of str to float
        The size of all lesions and specks, by the columns' names.
    diameters : mapping of int to Diameters
        Of each lesion that has enhancing tissue.
    shift : Shift, optional
    axial : int
        The axis across the slices in which the diameters lie.
    sided : bool
        Whether the header's directions can be believed.
    notes : tuple of str
        Any `Doubt` is among them.
    cavity : (M, N, P) ndarray of bool, optional
        The resection cavity, if the labels have one. It is no part of `labels`.
    overlaps : list of dict
        If an atlas was given, one for each lesion and region.
    """

    labels: Labels
    lesions: Labels
    grid: Grid
    kind: Kind
    meanings: Mapping[int, str]
    columns: tuple[str, ...]
    rows: list[dict[str, Any]]
    nodules: list[dict[str, Any]]
    total: Mapping[str, float]
    diameters: Mapping[int, Diameters]
    shift: Shift | None
    axial: int
    sided: bool
    notes: tuple[str, ...]
    cavity: Mask | None = None
    overlaps: Sequence[dict[str, Any]] = ()

    def table(self) -> "pd.DataFrame":
        """What `describe` returns."""
        import pandas as pd

        frame = pd.DataFrame(self.rows, columns=list(self.columns))
        frame["doubts"] = " ".join(doubts_in(self.notes))
        frame.attrs = {"midline_shift_mm": self.shift.mm if self.shift else nan}
        frame.attrs |= {"total": dict(self.total), "notes": self.notes}
        return frame.astype({"measurable": "boolean"})

    def nodule_table(self) -> "pd.DataFrame":
        """What `describe` returns for the nodules."""
        return self._frame(self.nodules, _NODULE_COLUMNS)

    def atlas_table(self) -> "pd.DataFrame":
        """What `describe` returns for an atlas's regions."""
        return self._frame(self.overlaps, _ATLAS_COLUMNS)

    def _frame(self, rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> "pd.DataFrame":
        import pandas as pd

        frame = pd.DataFrame(rows, columns=list(columns))
        frame["doubts"] = " ".join(doubts_in(self.notes))
        frame.attrs = {"notes": self.notes}
        return frame


def describe_lesions(
    labelling: Labelling,
    kind: Kind | None,
    stated: Mapping[int, str],
    head: Head | None,
    plane: str = "axial",
    *,
    contrasts: Mapping[str, Image] | None = None,
) -> Description:
    """Describe labels that lie on the grid of `head`. `stated` is a user's numbering.

    With no head, the scan's `contrasts`, with the core's axes, give the same sizes.
    """
    announce("Describing the lesions")
    grid = labelling.grid
    known = kind or labelling.kind
    images = {name: grid.from_core(image) for name, image in head.images.items()} if head else {}
    read_as, meanings = labelling.numbered(stated).as_lesions(known, images)
    labels = labelling.labels * select(labelling.labels, list(meanings))
    cavity = labelling.numbered(stated).cavity_values(read_as)
    separate = lesions_of(labels, grid.spacing, read_as, meanings)
    labels, lesions = (
        np.atleast_3d(grid.to_core(each)) for each in (labels, separate.without_specks())
    )
    total = labelling.extent(int(separate.sizes.sum()))
    places, notes = _places(head, grid, lesions > 0)
    if specks := separate.sizes[separate.count :].tolist():
        added = size_in_words(labelling.extent(sum(specks)))
        notes.append(
            f"The total includes {added} in {len(specks)} speck{'s' * (len(specks) > 1)}, "
            "too small to count as lesions."
        )
    middle = middle_of(head.lead, grid) if head and not places else None
    sided = places.sided if places else grid.oriented
    if head and not (places.sided if places else middle is not None):
        notes.append("The scan does not show which side is left, so no side is given.")
    if places or grid.oriented or grid.slice_shape:
        axial = places.axial if places else 2
    else:
        axial = 2 - int(np.argmax(np.round(grid.core_spacing[::-1], 2)))
    divided = bool({*PARTS} & {*meanings.values()})
    contrasts = head.images if head else contrasts or {}
    solid, t1ce = labels, contrasts.get("t1ce")
    undivided = meanings and read_as == "tumour" and not divided
    if undivided and t1ce is not None and grid.sized and t1ce.shape == labels.shape:
        solid = labels * ~necrosis_in(labels != 0, t1ce, grid.core_spacing)
    if hollow := not np.array_equal(solid, labels):
        notes.append(
            "The labels have no parts, so necrosis and cavities were told by the T1ce. "
            "They count in the volume, but not in RANO's diameters."
        )
    elif undivided:
        notes.append("The labels have no parts, so all of a lesion counts as enhancing.")
    elif "tumour" in meanings.values() and "enhancing" not in meanings.values():
        notes.append("The labels have no enhancing part, so the diameters are the tumour's.")
    enhances = "enhancing" in meanings.values() or not contrasts or "t1ce" in contrasts
    parts = meanings if divided else {}
    sizer = Sizer(labelling, parts, axial, read_as == "tumour", enhances, plane, hollow)
    nodules = sizer.nodules(solid)
    owners = [_owner(nodule, lesions) for nodule, _ in nodules]
    shift = places.shift() if places else None

    boxes = ndi.find_objects(lesions)
    patient = {
        "lesions": separate.count,
        **{f"total_{name.partition('_')[2]}": size for name, size in total.items()},
        "midline_shift_mm": shift.mm if shift else nan,
        "midline_shift_to": shift.towards if shift else UNKNOWN,
    }
    rows, lines = [], {}
    for lesion, box in enumerate(boxes, 1):
        announce("Describing the lesions")
        mask, corner = lesions[box] == lesion, np.array([side.start for side in box])
        own = [each for (_, each), of in zip(nodules, owners, strict=True) if of == lesion]
        size, found = sizer.columns(labels[box] * mask, own)
        if found:
            lines[lesion] = found if own else found._replace(ends=found.ends + corner)
        voxels, place = np.argwhere(mask) + corner, _NOWHERE
        if places:
            place = places.columns(voxels, np.argwhere(mask & ~ndi.binary_erosion(mask)) + corner)
        elif middle is not None:
            place = place | {"side": side_of(apply_affine(grid.core_affine, voxels)[:, 0] - middle)}
        rows.append({"lesion": lesion, **size, **place, **patient})

    names = ["lesion", *sizer.columns(np.zeros((1, 1, 1), np.uint8))[0], *_NOWHERE, *patient]
    if divided or known == "tumour":  # These classes are for white-matter lesions.
        names.remove("location")
    return Description(
        labels,
        lesions,
        grid,
        read_as,
        meanings,
        tuple(names),
        [{name: row[name] for name in names} for row in rows],
        _nodule_rows(sizer, nodules, labels, lesions, contrasts),
        total,
        lines,
        shift,
        axial,
        sided,
        tuple(notes),
        np.atleast_3d(grid.to_core(select(labelling.labels, cavity))) if cavity else None,
    )


def _owner(nodule: Nodule, lesions: Labels) -> int:
    return int(np.bincount(lesions[nodule.box][nodule.mask]).argmax())


def _nodule_rows(
    sizer: "Sizer",
    nodules: Sequence[tuple[Nodule, NoduleReading]],
    labels: Labels,
    lesions: Labels,
    contrasts: Collection[str],
) -> list[dict[str, Any]]:
    """The enhancing nodules or, of a tumour that hardly enhances, the lesions on FLAIR or T2."""
    extent, planes = sizer.labelling.extent, axes_of(sizer.plane, sizer.axial)
    if sizer.judged and sizer.parts and (not contrasts or {*contrasts} & {*WATER_BRIGHT}):
        volume = extent(sum(nodule.voxels for nodule, _ in nodules))["volume_ml"]
        if volume < MEASURABLE_ML and not any(reading.measurable for _, reading in nodules):
            sizer = replace(sizer, parts={}, enhances=False)
            nodules = sizer.nodules(labels)
    return [
        {
            "nodule": number,
            "lesion": _owner(nodule, lesions),
            "region": "enhancing" if sizer.enhances else "whole",
            "rim": nodule.rim,
            "plane": planes[reading.axis],
            **reading.columns(),
            **extent(nodule.voxels),
        }
        for number, (nodule, reading) in enumerate(nodules, 1)
    ]


def _places(head: Head | None, grid: Grid, lesions: Mask) -> tuple[Places | None, list[str]]:
    if head is None:
        return None, ["No scan was given, so only sizes are."]
    if head.lead.ndim == 2:
        return None, [
            "One slice gives no lobe or midline shift, and its diameters may not be axial."
        ]
    if max(head.lead.shape) < _FEWEST_ACROSS:
        return None, ["The volume has too few voxels to show lobes or a midline."]
    try:
        anatomy = anatomy_of(head)
    except InputError:
        return None, [
            "No brain could be matched to the scan, so no lobe or midline shift is given."
        ]
    places = Places(head, anatomy, grid, lesions)
    return places, [*places.notes, *map(Doubt, anatomy.doubts)]


@dataclass(frozen=True)
class Sizer:
    """Gives a lesion's columns of size. `parts` is empty for labels that have none.

    Unless it `enhances`, a lesion is measured whole, and is not divided into nodules and rims.
    Labels without parts that are `hollow` get the core's diameters too.
    """

    labelling: Labelling
    parts: Mapping[int, str]
    axial: int
    rano: bool
    enhances: bool = True
    plane: str = "axial"
    hollow: bool = False

    @property
    def judged(self) -> bool:
        """Whether RANO's sizes apply."""
        grid = self.labelling.grid
        return self.rano and grid.sized and not grid.slice_shape

    def nodules(self, labels: Labels) -> list[tuple[Nodule, NoduleReading]]:
        """Those of any labels, largest first, with their diameters."""
        if not self.judged:
            return []
        grid, axes = self.labelling.grid, list(axes_of(self.plane, self.axial))
        found = find_nodules(self._measured(labels), grid.core_spacing, enhancing=self.enhances)
        return [(nodule, read_nodule(nodule, grid.core_affine, axes)) for nodule in found]

    def columns(
        self, labels: Labels, readings: Sequence[NoduleReading] | None = None
    ) -> tuple[dict[str, Any], Diameters | None]:
        """From one lesion's labels, cut to its box, and its nodules' `readings` if they are known.

        The diameters are those of the largest nodule, and of a measurable one if there is any.
        """
        extent = self.labelling.extent
        row: dict[str, Any] = {"volume_ml": nan, **extent(int(np.count_nonzero(labels)))}
        for part in PARTS if self.parts else ():
            sizes = extent(int(np.count_nonzero(self._mask(labels, part))))
            if "tumour" in self.parts.values() and part not in self.parts.values():
                sizes = dict.fromkeys(sizes, nan)  # It may lie within what is only called tumour.
            row |= {f"{part}_{name.partition('_')[2]}": size for name, size in sizes.items()}

        enhancing = self._measured(labels)
        if readings is None:
            readings = [reading for _, reading in self.nodules(labels)]
        leading = max(readings, key=lambda each: (each.measurable, each.product), default=None)
        found = leading.diameters if leading else self._diameters(enhancing)
        row |= {"long_mm": nan, "perpendicular_mm": nan} | self._lengths("", found)
        row["product_mm2"] = row["long_mm"] * row["perpendicular_mm"]
        row["measurable"] = any(each.measurable for each in readings) if self.judged else None
        if self.parts or self.hollow:
            core = enhancing | self._mask(labels, "necrotic")
            row |= self._lengths("core_", self._diameters(core))
        return row, found

    def _mask(self, labels: Labels, part: str) -> Mask:
        return select(labels, [value for value, name in self.parts.items() if name == part])

    def _measured(self, labels: Labels) -> Mask:
        part = "enhancing" if "enhancing" in self.parts.values() else "tumour"
        return self._mask(labels, part) if self.parts else labels != 0

    def _diameters(self, mask: Mask) -> Diameters | None:
        grid = self.labelling.grid
        return diameters_across(mask, grid.core_affine if grid.sized else np.eye(4), self.axial)

    def _lengths(self, prefix: str, found: Diameters | None) -> dict[str, float]:
        unit = self.labelling.unit
        return {
            f"{prefix}long_{unit}": found.long if found else nan,
            f"{prefix}perpendicular_{unit}": found.perpendicular if found else nan,
        }
