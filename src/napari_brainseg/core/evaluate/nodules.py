"""A tumour's nodules, told from its rims, and their diameters as RANO takes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from nibabel.affines import voxel_sizes
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Box, Image, Labels, Mask, Spacing
from napari_brainseg.core.evaluate.diameters import Diameters, diameters
from napari_brainseg.core.evaluate.lesions import find_lesions
from napari_brainseg.core.ndimage.morphology import opening, voxel_radii

MEASURABLE_MM, MEASURABLE_ML = 10.0, 0.5  # RANO's least diameter, and a ball that wide
# The rest were set by hand on generated shells and ellipsoids.
# A wall is too thin for a ball of this radius, which a measurable nodule holds with room to spare.
_WALL_RADIUS_MM = 4.0
# A piece is hollow or branched if it fills less of the ellipsoid that has its second moments.
_COMPACT = 0.75
_LEAST_WALL = 0.1  # of a piece's volume; less is only its rough surface
# A flat plate as thick as a wall has an SD of 2.3 mm across it, so more means that it is curved.
_CURVED_SD_MM = 2.5


@dataclass(frozen=True, eq=False)
class Nodule:
    """A nodule or, if `rim`, the thin wall of a necrosis or cavity.

    `mask` fills `box`. Those that are joined to each other share a `piece`. It is `irregular` if
    that piece is hollow or branched, which makes its diameters unsteady.
    """

    mask: Mask
    box: Box
    piece: int
    rim: bool = False
    irregular: bool = False

    @property
    def voxels(self) -> int:
        return int(np.count_nonzero(self.mask))


def find_nodules(mask: Mask, spacing: Spacing, *, enhancing: bool = True) -> list[Nodule]:
    """The nodules and rims of an (M, N, P) mask, largest first. `spacing` is in mm.

    Each of `find_lesions` is one, except that the thick parts of a hollow piece are nodules of
    their own. A tumour that is not `enhancing` has no rim, and keeps its fragments.
    """
    pieces = find_lesions(mask, spacing, tumour=not enhancing)
    found: list[Nodule] = []
    for piece, box in enumerate(ndi.find_objects(pieces.ids)[: pieces.count], 1):
        whole = Nodule(pieces.ids[box] == piece, box, piece)
        found += _divided(whole, spacing) if enhancing else [whole]
    return sorted(found, key=lambda nodule: -nodule.voxels)


def nodule_ids(nodules: Sequence[Nodule], shape: tuple[int, ...]) -> Labels:
    """An image of `shape` with each voxel's nodule, from 1."""
    ids = np.zeros(shape, np.min_scalar_type(len(nodules)))
    for id_, nodule in enumerate(nodules, 1):
        ids[nodule.box][nodule.mask] = id_
    return ids


def _without_walls(mask: Mask, spacing: Spacing) -> Mask:
    # In thick slices, rounding up would give a ball that no measurable nodule need hold.
    most = np.floor((MEASURABLE_MM / np.array(spacing) - 1) / 2 + 1e-3)
    radii = np.minimum(voxel_radii(_WALL_RADIUS_MM, spacing), most)
    steps = tuple(1 / radius if radius > 0 else np.inf for radius in radii)
    return opening(np.pad(mask, 1), 1, steps)[1:-1, 1:-1, 1:-1]


def _divided(whole: Nodule, spacing: Spacing) -> Iterator[Nodule]:
    mask, box = whole.mask, whole.box
    points = np.argwhere(mask)
    moments = np.cov((points * spacing).T, bias=True) + np.diag(np.square(spacing)) / 12
    sds = np.sqrt(np.linalg.eigvalsh(moments))
    compact = len(points) * np.prod(spacing) >= _COMPACT * 4 / 3 * np.pi * np.prod(5**0.5 * sds)
    if compact or max(np.multiply(mask.shape, spacing)) < MEASURABLE_MM:
        yield whole
        return
    thick = find_lesions(_without_walls(mask, spacing), spacing).without_specks()
    wall = mask & (thick == 0)
    if not thick.any():
        hollow = not mask[*np.rint(points.mean(axis=0)).astype(int)] or sds[0] > _CURVED_SD_MM
        yield Nodule(mask, box, whole.piece, rim=bool(hollow), irregular=True)
    elif np.count_nonzero(wall) < _LEAST_WALL * len(points):
        yield Nodule(mask, box, whole.piece, irregular=True)
    else:
        yield Nodule(wall, box, whole.piece, rim=True, irregular=True)
        for id_, inner in enumerate(ndi.find_objects(thick), 1):
            sides = zip(box, inner, strict=True)
            within = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in sides)
            yield Nodule(thick[inner] == id_, within, whole.piece, irregular=True)


class NoduleReading(NamedTuple):
    """A nodule's diameters in the slices across `axis`, with their ends as indices of the grid.

    `margin` is how many mm they are beyond the least that is `measurable`, or short of it.
    """

    diameters: Diameters
    axis: int
    measurable: bool
    margin: float

    @property
    def product(self) -> float:
        return self.diameters.long * self.diameters.perpendicular

    def columns(self) -> dict[str, float]:
        """As the tables name them."""
        long, perpendicular, _ = self.diameters
        lengths = {"long_mm": long, "perpendicular_mm": perpendicular}
        return lengths | {"product_mm2": self.product, "measurable": self.measurable}


def diameters_across(mask: Mask, affine: Image, axis: int, width: float = 0) -> Diameters | None:
    """`diameters` in the slices across any `axis` of an (M, N, P) mask with this (4, 4) affine."""
    order = [*(other for other in range(3) if other != axis), axis]
    found = diameters(mask.transpose(order), steps=affine[:3, order[:2]].T, width=width)
    return found and found._replace(ends=found.ends[..., np.argsort(order)])


def read_nodule(
    nodule: Nodule, affine: Image, axes: Sequence[int], narrowest: float | None = None
) -> NoduleReading:
    """Measure across each of `axes`, and keep the largest product, a measurable one first.

    The (4, 4) `affine` takes the volume's voxel indices to mm.
    The long diameter must reach 10 mm, or two slices if that is more, and so must the
    perpendicular unless `narrowest` gives another length in mm. A rim is never measurable.
    """
    spacing, readings = voxel_sizes(affine), []
    for axis in axes[:1] if nodule.rim else axes:
        # The slack is for a header's rounding.
        least = max(MEASURABLE_MM, 2 * spacing[[*axes]].max()) - 1e-3
        width = least if narrowest is None else narrowest - 1e-3
        mask, slices = nodule.mask, nodule.mask.nonzero()[axis]
        if nodule.rim:
            # A slice that grazes a rim shows a solid disc, so only its middle slice is measured.
            mask, middle = np.zeros_like(mask), np.sort(slices)[len(slices) // 2]
            mask.swapaxes(0, axis)[middle] = nodule.mask.swapaxes(0, axis)[middle]
        found = diameters_across(mask, affine, axis, width)
        assert found
        twice = (np.diff(np.unique(slices)) == 1).any()
        margin = min(found.long - least, found.perpendicular - width)
        margin = float(margin if twice and not nodule.rim else -np.inf)
        found = found._replace(ends=found.ends + [side.start for side in nodule.box])
        readings.append(NoduleReading(found, axis, margin >= 0, margin))
    return max(readings, key=lambda reading: (reading.measurable, round(reading.product, 4)))
