"""Putting several contrasts on one grid."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.doubts import Doubt
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.registration.mutual_information import (
    LEAST_SIMILARITY,
    WEAK_SIMILARITY,
    Pyramid,
    RigidFit,
    coverage,
    register_rigid,
    seems_aligned,
)
from napari_brainseg.core.registration.sampling import resample_affine
from napari_brainseg.core.registration.transforms import Matrix
from napari_brainseg.core.threads import in_parallel, one_blas_thread
from napari_brainseg.layers.placement import from_viewer, stored_grid, to_viewer

# All set by hand. An image without a voxel size is assumed to span a usual field of view.
_USUAL_VIEW_MM, _COARSEST_MM = 240.0, 2.5
_LONGEST_MOVE_MM, _WIDEST_TURN_DEGREES = 40.0, 30.0  # of a head within its coil
_FULL_COVERAGE, _LEAST_COVERAGE = 0.95, 0.2  # Below the first is a doubt, the second an error.
_ALL_KNOWN = 0.999  # of a voxel's weights in an interpolation; the rest is rounding
_CLEARLY_BETTER = 1.05  # the ratio of similarities at which a header's position is ignored


@one_blas_thread()
def aligned(
    names: Sequence[str], images: Sequence[NDArray[Any]], grids: Sequence[Grid]
) -> tuple[list[NDArray[Any]], list[str], Grid]:
    """The images on the first one's grid, notes, and that grid with its `others`."""
    # Rounding depends on the order of the axes, so a layer is aligned as its file would be.
    files = [stored_grid(grid) for grid in grids]
    if any(grid is None for grid in files):
        return _aligned(names, images, grids)
    stored = list(filter(None, files))
    placed, notes, lead = _aligned(names, list(map(from_viewer, stored, images)), stored)
    shown = [to_viewer(stored[0], image) for image in placed]
    return shown, notes, replace(grids[0], others=lead.others)


def _aligned(
    names: Sequence[str], images: Sequence[NDArray[Any]], grids: Sequence[Grid]
) -> tuple[list[NDArray[Any]], list[str], Grid]:
    lead = grids[0]
    fixed, transforms = _pyramid(images[0], lead), {}

    def on_lead(at: int) -> tuple[NDArray[Any], list[str]]:
        image, grid, pair = images[at], grids[at], (f"The {names[at]}", f"the {names[0]}")
        if (same := grid.rearrange(image, lead)) is not None:
            moved, said = _correct_motion(fixed, _pyramid(same, lead), *pair)
            return same if moved is None else _on(lead, moved), said
        _check_comparable(grid, lead, *pair)
        twin = grid.shape == lead.shape and np.allclose(grid.spacing, lead.spacing, rtol=0.01)
        by_index = _pyramid(image, lead) if twin else None
        moved, said, matrix = _from_other_grid(fixed, _pyramid(image, grid), by_index, *pair)
        if not lead.slice_shape:
            transforms[at] = (grid, lead, matrix)
        return _on(lead, moved), said

    others = in_parallel(on_lead, range(1, len(images)))
    notes = [note for _, said in others for note in said]
    joined = replace(lead, others=tuple(transforms[at] for at in sorted(transforms)))
    return [images[0], *(image for image, _ in others)], notes, joined


@one_blas_thread()
def aligned_map(
    names: Sequence[str], images: Sequence[NDArray[Any]], grids: Sequence[Grid]
) -> tuple[NDArray[Any], list[str]]:
    """The second of two images on the first one's grid, NaN beyond its own edge, and notes.

    A map may show too little anatomy to be registered, and then stays where its header puts it.
    """
    (lead, grid), image = grids, images[1]
    name, other = f"The {names[1]} map", f"the {names[0]}"
    if (same := grid.rearrange(image, lead)) is None:
        _check_comparable(grid, lead, name, other)
    else:
        image, grid = same, lead
    fixed, moving = _pyramid(images[0], lead), _pyramid(image, grid)
    motion = np.eye(len(fixed.affine))
    notes = [f"{name} was resampled onto the grid of {other}."] * (same is None)
    heads = fixed.could_be_head and moving.could_be_head
    if heads and (same is None or not seems_aligned(fixed, moving)):
        fit = register_rigid(fixed, moving)
        within_coil = fit.shift_mm <= _LONGEST_MOVE_MM and fit.turn_degrees <= _WIDEST_TURN_DEGREES
        if fit.similarity < (LEAST_SIMILARITY if within_coil else WEAK_SIMILARITY):
            said = f"{name} could not be registered to {other}, so it lies where its header says."
            notes.append(Doubt(f"{said} Check that the two are aligned."))
        else:
            if fit.shift_mm:
                motion = fit.motion
                notes = [f"{name} was registered to {other}: {_motion_in_words(fit)}."]
            notes += _doubts(fit, name, other)
    if same is not None and np.array_equal(motion, np.eye(len(motion))):
        return same, notes

    # A voxel that draws on one with no value has none either.
    known = np.isfinite(moving.image)
    values, share = (
        _resampled(fixed, Pyramid(each, moving.affine), motion)
        for each in (np.where(known, moving.image, 0), known)
    )
    if not (inside := share > _ALL_KNOWN).any():
        raise InputError(f"{name} lies outside {other}. Check that they show the same head.")
    return _on(lead, np.where(inside, values, np.float32("nan"))), notes


def _on(grid: Grid, image: NDArray[Any]) -> NDArray[Any]:
    return grid.from_core(image) if grid.slice_shape else image


def _pyramid(image: NDArray[Any], grid: Grid) -> Pyramid:
    scale = 1.0
    if not grid.sized:
        scale = min(_USUAL_VIEW_MM / max(np.multiply(grid.shape, grid.spacing)), _COARSEST_MM)
    if not grid.slice_shape:
        return Pyramid(image, np.diag([scale, scale, scale, 1]) @ grid.affine)
    plane, spacing = grid.to_core(image), np.multiply(grid.core_spacing, scale)
    affine = np.diag([*spacing, 1])
    affine[:2, 2] = -spacing * (np.array(plane.shape) - 1) / 2
    return Pyramid(plane, affine)


def _check_comparable(grid: Grid, lead: Grid, name: str, other: str) -> None:
    said = f"{name} has {grid}, but {other} has {lead}."
    if bool(grid.slice_shape) != bool(lead.slice_shape):
        raise InputError(f"{said} Give all contrasts as slices, or all as volumes.")
    if not (grid.sized and lead.sized):
        raise InputError(f"{said} Without voxel sizes they cannot be aligned. Give them one size.")
    if grid.slice_shape and grid.oriented and lead.oriented:
        axis = 2 - (*lead.shape, 1)[:3][::-1].index(1)
        centre = (np.array((*grid.shape, 1)[:3]) - 1) / 2
        across = grid.voxels_to(lead)[axis]
        if abs(across @ (*centre, 1)) + np.abs(across[:3]) @ centre > 1:
            raise InputError(f"{said} They are different slices. Give the same one of each.")


def _correct_motion(
    fixed: Pyramid, moving: Pyramid, name: str, other: str
) -> tuple[NDArray[Any] | None, list[str]]:
    """Undo a move between two images on one grid. None means that the image stays as it is."""
    if not (fixed.could_be_head and moving.could_be_head) or seems_aligned(fixed, moving):
        return None, []
    fit = register_rigid(fixed, moving)
    if (
        fit.similarity < LEAST_SIMILARITY
        or fit.shift_mm > _LONGEST_MOVE_MM
        or fit.turn_degrees > _WIDEST_TURN_DEGREES
    ):
        return None, [Doubt(f"{name} does not match {other}. Check that they show the same head.")]
    if not fit.shift_mm:
        return None, _doubts(fit, name, other)
    said = f"{name} was registered to {other}: {_motion_in_words(fit)}."
    return _resampled(fixed, moving, fit.motion), [said, *_doubts(fit, name, other)]


def _from_other_grid(
    fixed: Pyramid, moving: Pyramid, by_index: Pyramid | None, name: str, other: str
) -> tuple[NDArray[Any], list[str], NDArray[np.float64]]:
    """The moving image resampled, notes, and the matrix from the fixed one's indices to its own.

    `by_index` is the moving image without its header, if it has the fixed one's array size.
    """
    motion, notes = np.eye(len(fixed.affine)), [f"{name} was resampled onto the grid of {other}."]
    convincing = True
    if fixed.could_be_head and moving.could_be_head:
        fit = register_rigid(fixed, moving)
        if by_index and _fits_better(fixed, by_index, fit):
            said = f"{name} matches {other} voxel for voxel, so its header's position was ignored."
            return by_index.image, [said], np.eye(len(motion))
        motion = fit.motion
        least = WEAK_SIMILARITY if fit.turn_degrees > _WIDEST_TURN_DEGREES else LEAST_SIMILARITY
        convincing = fit.similarity >= least
        if fit.shift_mm:
            notes = [f"{name} was registered to {other} and resampled: {_motion_in_words(fit)}."]
        notes += _doubts(fit, name, other)
    covered = coverage(fixed, moving, motion)
    if not convincing or covered < _LEAST_COVERAGE:
        raise InputError(
            f"{name} is on another grid than {other}, and could not be registered to it. "
            "Check that they show the same head, or leave it out."
        )
    if covered < _FULL_COVERAGE:
        notes.append(
            Doubt(
                f"{name} covers only {covered:.0%} of {other}, and is 0 elsewhere. "
                "Check the result there, or leave it out."
            )
        )
    matrix = np.asarray(np.linalg.solve(moving.affine, motion @ fixed.affine), np.float64)
    return _resampled(fixed, moving, motion), notes, matrix


def _resampled(fixed: Pyramid, moving: Pyramid, motion: Matrix) -> NDArray[Any]:
    matrix = np.linalg.solve(moving.affine, motion @ fixed.affine)
    return resample_affine(moving.image, matrix, fixed.image.shape)


def _fits_better(fixed: Pyramid, by_index: Pyramid, fit: RigidFit) -> bool:
    """Scripts often save an array with an identity affine, which can mirror or turn the head."""
    return (
        seems_aligned(fixed, by_index)
        and register_rigid(fixed, by_index).similarity > _CLEARLY_BETTER * fit.similarity
    )


def _doubts(fit: RigidFit, name: str, other: str) -> list[str]:
    weakly = f"{name} matches {other} only weakly. Check that they show the same head."
    return [Doubt(weakly)] if fit.similarity < WEAK_SIMILARITY else []


def _motion_in_words(fit: RigidFit) -> str:
    return f"the head had moved by about {fit.shift_mm:.1f} mm and {fit.turn_degrees:.1f}°"
