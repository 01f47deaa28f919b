"""Where voxels lie in a head: side, lobe, structures, MNI position, ventricles and midline.

White-matter lesions are classed by the McDonald criteria's regions
(https://pmc.ncbi.nlm.nih.gov/articles/PMC9850035), though here a piece under 3 mm gets a class too.
The cortex is the template's. White matter belongs to the nearest lobe, and the cingulate to the
frontal or parietal.
"""

from collections.abc import Mapping
from functools import cached_property
from math import nan
from typing import Any, NamedTuple

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from napari_brainseg.core.anatomy import atlas
from napari_brainseg.core.anatomy.fluid import BOX_TO_TEMPLATE, Y, fluid_of, usual_ventricles
from napari_brainseg.core.anatomy.midline_shift import CLEAR_MATCH, SEPTUM_Z, find_midline
from napari_brainseg.core.anatomy.standard_space import deformation_of
from napari_brainseg.core.anatomy.ventricles import find_ventricles
from napari_brainseg.core.anatomy.volume import Anatomy
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.doubts import Doubt
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.head import Head
from napari_brainseg.core.registration.deformation import Deformation
from napari_brainseg.core.registration.sampling import sample_world
from napari_brainseg.core.registration.template import template

UNKNOWN = "unknown"
_INFRATENTORIAL = ("cerebellum", "brainstem")
# These thresholds are set by hand.
_BOTH_SIDES = 0.1  # A lesion with this share on each side is bilateral.
_LISTED_SHARE = 0.05  # of a lesion in a lobe or structure
_OUTSIDE_MM = 6.0  # beyond the template's brain
_TOUCHING_MM = 2.0  # Partial volume leaves a gap between a lesion and the fluid that it touches.
# To find the middle of a head without registration: the least cosine of an axis with left to
# right, the least width, and the share of the image's side faces that the head may fill.
_LEAST_COSINE, _HEAD_WIDTH_MM, _MOST_CUT_OFF = np.cos(np.radians(45)), 100.0, 0.1


class Shift(NamedTuple):
    """Midline shift, and its lines as (n, 3) core indices within the septum's axial slice."""

    mm: float
    towards: str
    ideal: Image
    actual: Image
    line: Image


def side_of(rightwards: Image) -> str:
    """The side of voxels that lie these distances to the right of the midline."""
    right = np.mean(rightwards > 0)
    return "left" if right < _BOTH_SIDES else "right" if right > 1 - _BOTH_SIDES else "both"


def middle_of(image: Image, grid: Grid) -> float | None:
    """The world's x halfway across a head that cannot be registered, if all its width is in view.

    `image` has the core's axes.
    """
    from skimage.filters import threshold_otsu

    affine = grid.core_affine
    across = np.abs(affine[0, : image.ndim]) / grid.core_spacing
    if not (grid.oriented and grid.sized) or across.max() < _LEAST_COSINE:
        return None
    head = image > threshold_otsu(image.ravel())
    index = np.argwhere(np.atleast_3d(head))
    left, right = np.percentile(apply_affine(affine, index)[:, 0], [0.1, 99.9])
    cut = head.take([0, -1], int(across.argmax())).mean() > _MOST_CUT_OFF
    return None if cut or right - left < _HEAD_WIDTH_MM else float(left + right) / 2


class Places:
    """A registered volume, in which to look up lesions. Voxels are (n, 3) core indices.

    Attributes
    ----------
    sided : bool
        Whether the header says which side is left, and the head lies as it says.
    axial : int
        The core's axis that runs most nearly from foot to head.
    notes : list of str
    """

    def __init__(self, head: Head, anatomy: Anatomy, grid: Grid, lesions: Mask) -> None:
        self._grid, self._to_template = grid, anatomy.to_template
        turn = anatomy.to_template[:3, :3] / np.linalg.norm(anatomy.to_template[:3, :3], axis=0)
        self.sided = bool(grid.oriented and anatomy.upright)
        self.axial = int(np.abs(turn[2]).argmax())
        self.notes: list[str] = []
        self._head, self._lesions = head, lesions

        fluid = fluid_of(head, anatomy.to_template, lesions)
        self._midline = find_midline(fluid, anatomy.brain, anatomy.to_template)
        if not self._midline.match:
            self.notes.append(
                "The midline's structures could not be made out, so no shift is given."
            )
        elif self._midline.match < CLEAR_MATCH and grid.sized:
            self.notes.append(Doubt("The midline is faint or much distorted. Check its line."))
        if (ventricles := find_ventricles(fluid, self._midline)) is None:
            self.notes.append("The ventricles could not be made out, so the atlas's were used.")
            ventricles = usual_ventricles()
        wall = np.argwhere(ventricles & ~ndi.binary_erosion(ventricles))
        self._wall = KDTree(self._in_mm(apply_affine(BOX_TO_TEMPLATE, wall)))

    @cached_property
    def _deformation(self) -> Deformation:
        return deformation_of(self._head, self._lesions, fine=False)

    def _index(self, points: Image) -> Image:
        return apply_affine(np.linalg.inv(self._to_template), points)

    def _in_mm(self, points: Image) -> Image:
        """Template points in the patient's mm or, if the scan has none, as they are."""
        grid = self._grid
        return apply_affine(grid.core_affine, self._index(points)) if grid.sized else points

    def columns(self, voxels: Image, edge: Image) -> dict[str, Any]:
        """The place of a lesion, given all its voxels and the outermost ones."""
        points = self._deformation.to_template(voxels.T).T.astype(float)
        x, y, z = points.T
        lobe_of, structure_of = atlas.lobes_at(x, y, z), atlas.structures_at(x, y, z)
        lobes = _shares(lobe_of, atlas.LOBES)
        lobe = next(iter(lobes))
        if np.median(_template_at("depth", points)) < -_OUTSIDE_MM:
            lobe, lobes = "outside the brain", {}

        structures = _shares(structure_of, atlas.STRUCTURES)
        mm3 = len(voxels) * abs(np.linalg.det(self._to_template))
        sizes = dict(zip(atlas.STRUCTURES, atlas.structure_volumes(), strict=True))
        # A small structure is also listed if the lesion fills much of it.
        structures = {
            name: share
            for name, share in structures.items()
            if max(share, share * mm3 / sizes[name]) >= _LISTED_SHARE and "ventricle" not in name
        }

        # Both are measured from voxels' centres, which lie half a voxel inside.
        inset = (1 + (min(self._grid.spacing) if self._grid.sized else 1)) / 2
        nearest = self._wall.query(self._in_mm(apply_affine(self._to_template, edge)))[0].min()
        gap = max(float(nearest) - inset, 0.0)
        cortical = (lobe_of <= atlas.LOBES.index("insula") + 1) & (structure_of == 0)
        if lobe in _INFRATENTORIAL:
            location = "infratentorial"
        elif gap <= _TOUCHING_MM:
            location = "periventricular"
        elif (_template_at("grey", points[cortical]) > 0.5).any():
            location = "juxtacortical"
        else:
            location = "deep" if lobes else UNKNOWN

        # The midline was found in the affinely registered head.
        across, *along = apply_affine(self._to_template, voxels).T
        return {
            "side": side_of(across - self._midline.actual(*along)) if self.sided else UNKNOWN,
            "lobe": lobe,
            "lobes": shares_in_words({name: s for name, s in lobes.items() if s >= _LISTED_SHARE}),
            "structures": shares_in_words(structures),
            "location": location,
            "mni_x": float(x.mean()) if self.sided else nan,
            "mni_y": float(y.mean()),
            "mni_z": float(z.mean()),
            "ventricle_mm": gap if self._grid.sized else nan,
        }

    def shift(self) -> Shift | None:
        """None if the midline was not found, or the scan has no millimetres."""
        midline = self._midline
        if not (midline.match and self._grid.sized):
            return None
        ends = midline.at_septum()
        mm = float(np.linalg.norm(np.subtract(*self._in_mm(ends))))
        towards = ("right" if ends[1, 0] > ends[0, 0] else "left") if self.sided else UNKNOWN
        line = self._index(ends)
        level = line[:, self.axial] = round(line[1, self.axial])
        rise = np.linalg.inv(self._to_template)[self.axial, 2]
        curves = []
        for x_at in (midline.ideal, midline.actual):
            y = Y[::4].astype(float)
            z = np.full_like(y, SEPTUM_Z)
            for _ in range(3):  # The slice is tilted against the template's own.
                curve = self._index(np.transpose([x_at(y, z), y, z]))
                z += (level - curve[:, self.axial]) / rise
            curve[:, self.axial] = level
            curves.append(curve)
        return Shift(mm, towards if mm else UNKNOWN, curves[0], curves[1], line)


def _template_at(name: str, points: Image) -> Image:
    return sample_world(template().maps[name], template().affine, points)


def _shares(numbers: Any, names: tuple[str, ...]) -> dict[str, float]:
    """The share of voxels with each name that has any, the largest first."""
    counts = np.bincount(numbers, minlength=len(names) + 1)[1:]
    order = np.argsort(-counts, kind="stable")
    return {names[at]: counts[at] / len(numbers) for at in order if counts[at]}


def shares_in_words(shares: Mapping[str, float]) -> str:
    said = {name: f"{share:.0%}" if share >= 0.01 else "<1%" for name, share in shares.items()}
    return ", ".join(f"{name} {share}" for name, share in said.items())
