"""Where an array lies in the world. All geometry is worked out here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Spacing
from napari_brainseg.core.errors import InputError

# DICOM and ITK measure towards the left and back. The matrix is its own inverse.
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
# (row, column) to RAS, where ITK-SNAP and 3D Slicer put a picture.
PICTURE_TO_RAS = np.array([[0, -1, 0, 0], [-1, 0, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1.0]])
# (page, row, column) to RAS, where they put a stack of pictures.
STACK_TO_RAS = np.array([[0, 0, -1, 0], [0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]])
_MOST_PADDED = 2**28
# Direction cosines rounded to three decimals move a 256-voxel grid's far corner about this much.
_VOXEL_TOLERANCE = 0.25
_SPACING_TOLERANCE = 0.005
_FLAT = 1e-6  # a voxel's volume over the product of its sides, at about float32's rounding


@dataclass(frozen=True, eq=False)
class Grid:
    """The voxels of one slice or volume.

    Attributes
    ----------
    shape : tuple of int
        Two or three sizes, in the order of the file, array or layer.
    affine : (4, 4) ndarray
        Voxel index to world position. A slice uses the first two columns.
    sized : bool
        Whether world units are mm. If not, they are pixels.
    oriented : bool
        Whether world axes run to the patient's right, front and top (RAS).
    source : object
        What a writer needs to keep the source file's geometry.
    placement : mapping
        The transform of the layer that the voxels came from, as napari's keywords.
    stored : (Grid, callable), optional
        For a layer that was turned for display: its file's grid, and what puts an array back on it.
    frame : (4, 4) ndarray, optional
        For a file that is not `oriented`: from its world to where ITK-based viewers put it in RAS.
    cropped : bool
        Whether it may be only the part of a scan's grid that holds labels.
    sides_disputed : bool
        Whether its file's header also gives another left and right than `affine` does.
    others : tuple of (Grid, Grid, (4, 4) ndarray)
        For each contrast that was resampled: its own grid, the one that it was put on, and the
        matrix from the second's indices to the first's.
    """

    shape: tuple[int, ...]
    affine: NDArray[np.float64] = field(default_factory=lambda: np.eye(4))
    sized: bool = False
    oriented: bool = False
    source: Any = field(default=None, repr=False)
    placement: Mapping[str, Any] | None = None
    stored: "tuple[Grid, Callable[[NDArray[Any]], NDArray[Any]]] | None" = field(
        default=None, repr=False
    )
    frame: NDArray[np.float64] | None = field(default=None, repr=False)
    cropped: bool = False
    others: "tuple[tuple[Grid, Grid, NDArray[np.float64]], ...]" = field(default=(), repr=False)
    sides_disputed: bool = False

    def marked(self, letter: str) -> str:
        """A direction's letter for a picture, which shows a dispute over left and right."""
        return f"{letter}?" if self.sides_disputed and letter in ("L", "R") else letter

    @property
    def spacing(self) -> Spacing:
        """The voxel's size along each axis, in world units."""
        return tuple(np.linalg.norm(self.affine[:3, : len(self.shape)], axis=0).tolist())

    @property
    def slice_shape(self) -> tuple[int, ...] | None:
        """The two sizes of a slice or of a volume that is one voxel thick, and otherwise None."""
        axes = self._axes
        return tuple(self.shape[axis] for axis in axes) if len(axes) == 2 else None

    @property
    def located(self) -> bool:
        """Whether the affine says where the voxels are, and not only how large."""
        moved = self.placement is not None and not np.array_equal(self.affine, np.eye(4))
        return self.oriented or self.source is not None or moved

    @property
    def sheared(self) -> bool:
        """Whether the axes are not at right angles, as after a gantry tilt."""
        axes = self.affine[:3, :3] / np.linalg.norm(self.affine[:3, :3], axis=0)
        return not np.allclose(axes.T @ axes, np.eye(3), atol=1e-4)

    @property
    def _axes(self) -> list[int]:
        """The axes that the core sees."""
        axes = list(range(len(self.shape)))
        if len(axes) == 3 and 1 in self.shape:
            axes.remove(2 - self.shape[::-1].index(1))
        return axes

    @cached_property
    def _turn(self) -> tuple[list[int], tuple[int, ...]]:
        """The grid's axis behind each of the core's, and those of the core's that are reversed."""
        axes = self._axes
        if not self.oriented:
            return axes, ()
        from nibabel import io_orientation

        world, sign = io_orientation(self.affine[:, [*axes, 3]]).T
        if len(axes) == 3:
            order, wanted = np.argsort(world), 1
        else:
            # As radiologists view it: rows run down or backwards, columns left or backwards.
            order, wanted = np.argsort(-world), -1
        return [axes[at] for at in order], tuple(np.flatnonzero(sign[order] != wanted).tolist())

    @property
    def core_spacing(self) -> Spacing:
        """`spacing` in the axis order of `to_core`."""
        return tuple(self.spacing[axis] for axis in self._turn[0])

    @property
    def core_affine(self) -> NDArray[np.float64]:
        """`affine` for the indices of `to_core`. A slice's third index is 0."""
        order = [*self._order, 2][:3]
        affine = self.affine[:, [*order, 3]]
        for axis in self._turn[1]:
            affine[:, 3] += affine[:, axis] * (self.shape[order[axis]] - 1)
            affine[:, axis] *= -1
        return affine

    @property
    def _order(self) -> list[int]:
        axes = self._turn[0]
        return axes + [axis for axis in range(len(self.shape)) if axis not in axes]

    def to_core(self, array: NDArray[Any]) -> NDArray[Any]:
        """View an array on this grid with its axes as `Head` wants them."""
        axes, reversed_axes = self._turn
        turned = array.transpose(self._order)
        return np.flip(turned if turned.ndim == len(axes) else turned[..., 0], reversed_axes)

    def from_core(self, array: NDArray[Any]) -> NDArray[Any]:
        """Undo `to_core`."""
        turned = np.flip(array, self._turn[1])
        full = turned if turned.ndim == len(self.shape) else turned[..., None]
        return full.transpose(np.argsort(self._order))

    def resampled(self, shape: Sequence[int]) -> "Grid":
        """The same field of view with another number of voxels, in this grid's axis order."""
        ndim = len(self.shape)
        zoom, step = np.divide(self.shape, shape), np.eye(4)
        step[:ndim, :ndim], step[:ndim, 3] = np.diag(zoom), (zoom - 1) / 2
        return replace(self, shape=tuple(shape), affine=self.affine @ step, stored=None)

    def with_spacing(self, spacing: Sequence[float]) -> "Grid":
        """This grid with a voxel size in mm, which must agree with any that it has."""
        try:
            sizes = np.broadcast_to(np.asarray(spacing, dtype=float), len(self.shape))
        except (TypeError, ValueError):
            sizes = np.zeros(1)
        if not (np.isfinite(sizes) & (sizes > 0)).all():
            raise InputError(
                f"The spacing {spacing} does not fit an image of shape {self.shape}. "
                f"Give {len(self.shape)} positive sizes in mm."
            )
        if not self.sized:
            zoom = np.ones(4)
            zoom[: len(sizes)] = sizes / self.spacing
            return replace(self, affine=self.affine * zoom, sized=True, stored=None)
        if not np.allclose(sizes, self.spacing, rtol=_SPACING_TOLERANCE):
            raise InputError(
                f"The spacing {spacing} contradicts the image's own ({self}). Leave it out."
            )
        return self

    def sized_like(self, other: "Grid") -> "Grid":
        """This grid with the voxels' size and shear from one that it matches index for index."""
        if self.sized or self.oriented or not other.sized:
            return self
        ours, theirs = ([*dict.fromkeys([*grid._axes, 0, 1, 2, 3])] for grid in (self, other))
        affine = np.empty((4, 4))
        affine[:, ours] = other.affine[:, theirs]
        return replace(self, affine=affine, sized=True, stored=None, frame=None)

    def voxels_to(self, other: "Grid") -> NDArray[np.float64]:
        """The (4, 4) matrix from this grid's indices to those of `other`."""
        return np.asarray(np.linalg.solve(other.affine, self.affine), np.float64)

    def rearrange(self, array: NDArray[Any], onto: "Grid") -> NDArray[Any] | None:
        """View an array of this grid on another that has the same voxels, or else give None.

        Grids that say where they lie are compared in the world, whatever their axis order. One
        that does not, such as a bare array's, is matched index for index. So is a file that is
        not oriented, unless a viewer shows it on the other's voxels, as if it was drawn there.
        """
        ours, theirs = self._place_beside(onto), onto._place_beside(self)
        if ours and theirs:
            turned = ours._rearrange_in_world(array, theirs)
            layers = self.placement is not None and onto.placement is not None
            if turned is not None or layers or (self.oriented and onto.oriented):
                return turned
        if (self.slice_shape or self.shape) != (onto.slice_shape or onto.shape):
            return None
        own, other = ([grid.spacing[axis] for axis in grid._axes] for grid in (self, onto))
        if self.sized and onto.sized and not np.allclose(own, other, rtol=_SPACING_TOLERANCE):
            return None
        return array.reshape(onto.shape)

    def _place_beside(self, other: "Grid") -> "Grid | None":
        """This grid in the world that it shares with `other`, if it has a place there."""
        if (
            self.placement is None
            and not other.oriented
            and self.frame is not None
            and (self.frame == STACK_TO_RAS).all()
        ):
            return None  # What a viewer draws on a stack is oriented, and the rest keeps its axes.
        if self.frame is None or self.placement is not None or other.placement is not None:
            return self if self.located else None
        # Viewers take a picture's dots per inch for a voxel size.
        zoom = other.spacing[0] if other.sized and not self.sized else 1
        return Grid(self.shape, np.diag([zoom, zoom, zoom, 1]) @ self.frame @ self.affine)

    def _rearrange_in_world(self, array: NDArray[Any], onto: "Grid") -> NDArray[Any] | None:
        matrix, volume = self.voxels_to(onto), np.atleast_3d(array)
        ours, theirs = np.array(volume.shape), np.array((*onto.shape, 1)[:3])
        order = np.abs(matrix[:3, :3]).argmax(axis=1)
        if len(set(order)) < 3 or (ours[order] != theirs).any():
            return None
        backwards = matrix[range(3), order] < 0
        corners = _corners(self.shape)
        expected = np.where(backwards, theirs - 1 - corners[:, order], corners[:, order])
        if np.abs(_mapped(matrix, corners) - expected).max() > _VOXEL_TOLERANCE:
            return None
        turned = np.flip(volume.transpose(order), tuple(np.flatnonzero(backwards)))
        return turned.reshape(onto.shape)

    def padded(self, array: NDArray[Any], to: "Grid") -> tuple[NDArray[Any], "Grid"]:
        """A volume and its grid, extended with zeros to cover `to` if their voxels line up."""
        corners = _mapped(to.voxels_to(self), _corners(to.shape))
        reach = corners.round().astype(int)
        before = np.maximum(-reach.min(axis=0), 0)
        after = np.maximum(reach.max(axis=0) + 1 - self.shape, 0)
        huge = np.prod(before + after + self.shape, dtype=float) > _MOST_PADDED
        if huge or np.abs(corners - reach).max() > _VOXEL_TOLERANCE:
            return array, self
        array = np.pad(array, np.transpose([before, after]))
        affine = self.affine.copy()
        affine[:3, 3] = _mapped(self.affine, -before)
        return array, replace(self, shape=array.shape, affine=affine, stored=None, placement=None)

    def __str__(self) -> str:
        said = " × ".join(map(str, self.shape)) + " voxels"
        if self.sized:
            said += f" of {' × '.join(f'{size:.4g}' for size in self.spacing)} mm"
        if self.oriented:
            from nibabel import aff2axcodes

            said += f", {''.join(aff2axcodes(self.affine))}"
        if self.located:
            said += f", starting at ({', '.join(f'{at + 0:.5g}' for at in self.affine[:3, 3])})"
        return said


def _mapped(matrix: NDArray[Any], points: NDArray[Any]) -> NDArray[Any]:
    # nibabel has this, but takes 0.2 s to import, which a picture should not cost.
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def _corners(shape: Sequence[int]) -> NDArray[Any]:
    return np.array(list(product(*((0, side - 1) for side in (*shape, 1)[:3]))))


def _is_flat(affine: NDArray[Any]) -> bool:
    axes = affine[:3, :3]
    return bool(abs(np.linalg.det(axes)) <= _FLAT * np.linalg.norm(axes, axis=0).prod())


def completed(affine: NDArray[Any], shape: Sequence[int], name: object) -> NDArray[np.float64]:
    """A copy of a header's (4, 4) affine that can be inverted. A slice may lack a third axis."""
    affine = np.array(affine, dtype=np.float64)
    if np.isfinite(affine).all():
        if (*shape, 1)[2] == 1 and _is_flat(affine):
            normal = np.cross(affine[:3, 0], affine[:3, 1])
            affine[:3, 2] = normal / (np.linalg.norm(normal) or 1)
        if not _is_flat(affine):
            return affine
    raise InputError(
        f"{name} has an impossible geometry: a voxel size is zero or not a number, or two axes "
        "coincide. Repair its header, or export it again."
    )
