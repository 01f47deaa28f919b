"""Labels from any source, with what their values mean and the units of their sizes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.arrangement import contradiction
from napari_brainseg.core.evaluate.label_names import BACKGROUND, CAVITY, part_named
from napari_brainseg.core.evaluate.overlap import select, values_in
from napari_brainseg.core.evaluate.regions import (
    NO_REGION,
    PAINTED,
    how_to_state,
    kind_named,
    numbering,
    numbering_in,
    parse_numbering,
    set_apart,
)
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.head import Kind
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.files.scans.labels import labels_on, open_labels

# The largest of 45 gliomas outlined by experts has 317 mL, and an adult's brain has 900 or more.
_MOST_LESION_ML = 500
# As a share of the bright voxels, for labels with no volume. Set by hand.
_MOST_LESION_SHARE = 0.6


def box_around(*labels: Labels) -> tuple[slice, ...]:
    """The box that holds every non-zero voxel of some label images."""
    used = labels[0] != 0
    for each in labels[1:]:
        used |= each != 0
    return bounding_box(used)


@dataclass(frozen=True, eq=False)
class Labelling:
    """Labels on a grid, and what is known of their meaning.

    A value means what the user has `stated`, or else what its name says, or else what is usual
    for the kind. Only the last is an assumption, which `checked` tests.
    """

    labels: Labels
    grid: Grid
    kind: Kind | None
    names: Mapping[int, str]
    stated: Mapping[int, str] = field(default_factory=dict)
    role: str = "labels"

    @classmethod
    def of(cls, source: Any, spacing: Sequence[float] | None = None) -> "Labelling":
        labels, grid, legend = open_labels(source)
        grid = grid if spacing is None else grid.with_spacing(spacing)
        return cls(labels, grid, legend.kind, legend.names)

    @classmethod
    def on(cls, source: Any, grid: Grid, role: str = "label image") -> "Labelling":
        """With the axes of a scan's grid, and their own voxel size if that has none."""
        opened = open_labels(source, role, like=grid)
        placed, legend = labels_on(source, grid, role, opened), opened.legend
        side = "truth" if role == "truth" else "labels"
        return cls(placed, grid.sized_like(opened.grid), legend.kind, legend.names, role=side)

    def numbered(self, stated: Any) -> "Labelling":
        """The same with a user's numbering, which also tells the kind if nothing else does."""
        if not (parsed := parse_numbering(stated)):
            return self
        return replace(self, stated=parsed, kind=self.kind or kind_named(parsed))

    def known(self, kind: Kind | None) -> dict[int, str]:
        """The meanings that are stated or named, when the labels are read as `kind`."""
        if self.stated:
            return dict(self.stated)
        if "taught" in (kind, self.kind) and kind != "tumour":
            return dict(self.names) if kind == "taught" else {}
        apart = set_apart(self.kind, self.names) if kind == self.kind else []
        named = numbering_in({**self.names, **dict.fromkeys(apart, BACKGROUND)}, kind)
        # The names of one kind of labels say nothing about the parts of another.
        if kind in ("tumour", "tissue"):
            return named if self.kind in (None, kind) or kind_named(named) == kind else {}
        return {value: part for value, part in named.items() if part in NO_REGION}

    def cavity_values(self, kind: Kind | None) -> tuple[int, ...]:
        """The values that are present and mean a resection cavity."""
        named = {value for value, part in self.known(kind).items() if part == CAVITY}
        return tuple(sorted(named.intersection(values_in(self.labels)))) if named else ()

    def meanings(self, kind: Kind | None, values: Collection[int]) -> dict[int, str]:
        """What the values that are present mean when the labels are read as `kind`."""
        known = self.known(kind)
        if kind == self.kind == "tumour" and self.names and not self.stated:
            # A new value that the user paints on our outline belongs to the whole, and to no part.
            parts = {value: part for value, part in known.items() if kind_named({value: part})}
            if parts:
                parts |= {value: part for value, part in known.items() if part in NO_REGION}
                return {value: parts.get(value, PAINTED) for value in sorted({*values, *parts})}
        own = kind == self.kind != "clusters" or (self.kind, kind) == ("taught", "lesions")
        named = self.names.keys() if own and not self.stated else set()
        return numbering(kind, {*values, *named}, known, self.role)

    def checked(
        self, kind: Kind | None, images: Mapping[str, NDArray[Any]] | None = None
    ) -> dict[int, str]:
        """The `meanings`, unless they were assumed and the labels or the scan contradict them."""
        meanings = self.meanings(kind, values_in(self.labels))
        if not self.known(kind) and (
            fault := contradiction(self.labels, kind, meanings, images or {})
        ):
            usual = ", ".join(f"{value} {part}" for value, part in list(meanings.items())[:4])
            raise InputError(
                f"The {self.role} cannot be numbered as usual ({usual}): {fault}. "
                f"{how_to_state(self.role)}"
            )
        return meanings

    def as_lesions(
        self, kind: Kind | None, images: Mapping[str, NDArray[Any]] | None = None
    ) -> tuple[Kind, dict[int, str]]:
        """Whether these are a tumour's or lesions' labels, and the meaning of each lesion's value.

        `kind` is what they are taken for, and is by default their own or else a tumour.
        """
        kind = kind or self.kind
        read_as: Kind = "lesions" if kind == "taught" else kind or "tumour"
        if read_as not in ("tumour", "lesions"):
            raise InputError(
                f"Labels of the kind {kind} hold no lesions. Give a tumour's or lesions' labels "
                "or, if that is what these are, state the kind as tumour or lesions."
            )
        self.check_size(images)
        values = values_in(self.labels)
        # One value is a mask of the whole. A lone 4 may be a cavity, which the scan can show.
        is_mask = (
            len(values) <= 1 and not self.known(read_as) and self.kind not in (read_as, "taught")
        )
        meanings = self.checked(read_as, images) if not is_mask or values == [4] else {}
        if is_mask:
            return read_as, dict.fromkeys(values, read_as)
        return read_as, {value: part for value, part in meanings.items() if part not in NO_REGION}

    def check_size(self, images: Mapping[str, NDArray[Any]] | None = None) -> None:
        """Refuse labels that fill the brain, unless their file or the user calls them a lesion."""
        if self.stated or self.kind in ("tumour", "lesions", "taught"):
            return
        left_out = [v for v, name in self.names.items() if part_named(name) in NO_REGION]
        voxels = self.labels.size - int(np.count_nonzero(select(self.labels, [0, *left_out])))
        if self.grid.sized and not self.grid.slice_shape:
            fills = self.extent(voxels)["volume_ml"] > _MOST_LESION_ML
        else:
            image = next(iter((images or {}).values()), None)
            bright = 0 if image is None else int(np.count_nonzero(image > np.nanmean(image)))
            fills = 0 < _MOST_LESION_SHARE * bright < voxels
        if fills:
            option = "--truth-labels" if self.role == "truth" else "--numbering"
            raise InputError(
                f"Most of the brain is in the {self.role}, as in a mask of the brain or of its "
                "tissues, which holds no lesions. Give a tumour's or lesions' labels or, if that "
                f'is what these are, state their numbering, as with {option} "1=tumour".'
            )

    def flat(self, array: NDArray[Any]) -> NDArray[Any]:
        """An array on the grid, as a picture if it is a volume of one slice."""
        return self.grid.to_core(array) if self.grid.slice_shape else array

    @property
    def steps(self) -> Image:
        """Each `flat` axis's step in the world, as a row."""
        grid = self.grid
        return np.diag(grid.core_spacing) if grid.slice_shape else grid.affine[:3, :3].T

    @property
    def unit(self) -> str:
        """The unit of length."""
        return "mm" if self.grid.sized else "px"

    def extent(self, voxels: int) -> dict[str, float]:
        """The volume, or a slice's area, of so many voxels, keyed by its column's name."""
        grid, sizes = self.grid, {}
        if not grid.sized:
            return {"area_px" if grid.slice_shape else "volume_px": voxels}
        if len(grid.shape) == 3:
            sizes["volume_ml"] = voxels * abs(float(np.linalg.det(grid.affine[:3, :3]))) / 1000
        if grid.slice_shape:
            sizes["area_mm2"] = voxels * float(np.prod(grid.core_spacing))
        return sizes


def check_one_numbering(labellings: Sequence[Labelling], kind: Kind | None) -> None:
    """Refuse one patient's labels if no one numbering can be assumed for them all."""
    assumed = [each for each in labellings if not each.known(kind)]
    if kind == "tumour" and {3, 4} <= {v for each in assumed for v in values_in(each.labels)}:
        raise InputError(
            "Some visits' labels hold a 3 and some a 4. If the 4 is a resection cavity, as in "
            "BraTS 2024, state the numbering as brats2024. If both are enhancing tumour, state it "
            "as brats. The option is numbering= (--numbering)."
        )
