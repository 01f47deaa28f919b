"""Ordering parallel planes into volumes on a grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import LPS_TO_RAS, Grid, completed
from napari_brainseg.files.dicom.frames import DicomFrame, text_of
from napari_brainseg.files.dicom.pixels import intensities
from napari_brainseg.files.loading import ImageData, check_size

# Tolerances, set by hand. Positions are decimal strings, which some scanners round to 0.1 mm.
_SAME_PLACE_MM, _ROUNDING_MM = 0.01, 0.11
_UNEVENNESS = 0.05  # as a share of the usual gap between slices
_EXACT, _ROUNDED_COSINES, _SAME_NORMAL = 1e-5, 0.02, 1e-3  # on unit vectors


@dataclass(frozen=True, eq=False)
class DicomSource:
    """The file and frame number behind each slice, and the affine that they were read with."""

    planes: tuple[tuple[Path, int], ...]
    affine: NDArray[np.float64]
    shape: tuple[int, ...]


def by_position(frames: Sequence[DicomFrame]) -> list[list[DicomFrame]]:
    """The frames at each position along the normal, in order of acquisition."""
    if not frames[0].placed:
        return [[frame] for frame in sorted(frames, key=lambda each: each.order[2])]
    heights = np.array([frame.position for frame in frames]) @ frames[0].normal
    order = np.argsort(heights, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE_MM) + 1)
    return [sorted((frames[at] for at in sorted(group)), key=lambda f: f.order) for group in groups]


def _without_copies(group: list[DicomFrame]) -> list[DicomFrame]:
    """Drop the second copy of a file, as exporting twice leaves behind."""
    firsts: dict[object, DicomFrame] = {}
    for frame in group:
        instance = text_of(frame.file, "SOPInstanceUID") or frame.path
        firsts.setdefault((instance, frame.index, frame.order), frame)
    return list(firsts.values())


def _distinct(group: list[DicomFrame]) -> list[DicomFrame]:
    planes = intensities(group)
    return list(
        {plane.tobytes(): frame for plane, frame in zip(planes, group, strict=True)}.values()
    )


def volumes_in(frames: Sequence[DicomFrame], title: str) -> list[list[DicomFrame]]:
    """One list of slices per echo or time point."""
    groups = [group if len(group) == 1 else _without_copies(group) for group in by_position(frames)]
    if min(map(len, groups)) == 1 < max(map(len, groups)):
        groups = [group if len(group) == 1 else _distinct(group) for group in groups]
    most = max(map(len, groups))
    if short := [group[0] for group in groups if len(group) < most]:
        raise InputError(
            f"Slices are missing from {title}: it has {most} images at some positions, but fewer "
            f"at those of {', '.join(frame.path.name for frame in short[:5])}. Export it again."
        )
    return [list(volume) for volume in zip(*groups, strict=True)]


def _check_even(slices: Sequence[DicomFrame], title: str) -> None:
    positions = np.array([frame.position for frame in slices])
    heights = positions @ slices[0].normal
    gaps = np.diff(heights)
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    tolerance = min(_ROUNDING_MM, usual / 4) + _UNEVENNESS * usual
    faults = []
    for (before, after), gap, height in zip(pairwise(slices), gaps, heights, strict=False):
        if abs(gap - usual) <= tolerance:
            continue
        fault = f"a {gap:.3g} mm gap between {_frame_name(before)} and {_frame_name(after)}"
        if (lost := round(gap / usual) - 1) > 0 and abs(gap - (lost + 1) * usual) <= tolerance:
            places = ", ".join(f"{height + usual * (n + 1):.4g}" for n in range(min(lost, 8)))
            fault += f", with {lost} missing at {places} mm"
        faults.append(fault)
    if faults:
        raise InputError(
            f"Slices are missing or uneven in {title}: among {usual:.3g} mm gaps there is "
            f"{'; '.join(faults[:6])}. Export the whole series again."
        )
    line = np.linspace(positions[0], positions[-1], len(slices))
    if np.abs(positions - line).max() > max([usual, *slices[0].spacing]) / 2:
        raise InputError(f"The slices of {title} do not form one stack. Export each by itself.")


def _frame_name(frame: DicomFrame) -> str:
    several = "PerFrameFunctionalGroupsSequence" in frame.file
    return f"frame {frame.index + 1}" if several else frame.path.name


def affine_of(first: DicomFrame, step: NDArray[np.float64] | None) -> NDArray[np.float64]:
    """From (column, row, slice) to RAS. A sheared `step`, as with gantry tilt, is kept."""
    down, across = first.spacing or (1.0, 1.0)
    if not first.placed:
        return np.diag([across, down, first.step or 1.0, 1.0])
    affine = np.eye(4)
    directions = np.reshape(first.orientation, (2, 3)).T
    if _EXACT < np.abs(directions.T @ directions - np.eye(2)).max() < _ROUNDED_COSINES:
        left, _, right = np.linalg.svd(directions, full_matrices=False)
        directions = left @ right  # The nearest pair at right angles, as ITK demands.
    affine[:3, :2] = directions * (across, down)
    affine[:3, 2] = first.normal * (first.step or 1.0) if step is None else step
    affine[:3, 3] = first.position
    return completed(LPS_TO_RAS @ affine, (2, 2, 2), first.path)


def stacked_affine(
    first: DicomFrame, positions: NDArray[np.float64], indices: NDArray[np.integer]
) -> NDArray[np.float64]:
    """The affine of slices at these positions. A shear that rounding explains is taken out."""
    step = (positions[-1] - positions[0]) / indices[-1]
    upright = first.normal * (step @ first.normal)
    shear = np.abs(step - upright).max()
    # Rounded directions also tilt the normal, and that error grows with the length of the stack.
    slack = 2 * _ROUNDING_MM + _SAME_NORMAL * np.linalg.norm(step) * indices[-1]
    if shear <= _EXACT * np.linalg.norm(step) or shear * indices[-1] > slack:
        return affine_of(replace(first, position=tuple(positions[0])), step)
    start = (positions - np.outer(indices, upright)).mean(axis=0)
    return affine_of(replace(first, position=tuple(start)), upright)


def read_volumes(
    volumes: Sequence[Sequence[DicomFrame]], name: str, title: str, labels: bool
) -> ImageData:
    """A volume is (column, row, slice), as NIfTI has it. A lone slice is (row, column)."""
    slices, notes = volumes[0], []
    first, count = slices[0], len(slices)
    affine = affine_of(first, None)
    check_size((*first.shape, count), title, len(volumes))
    if not first.placed and count > 1:
        notes.append(f"The slices of {title} state no position, so their numbers gave the order.")
    elif count > 1:
        _check_even(slices, title)
        positions = np.array([frame.position for frame in slices])
        affine = stacked_affine(first, positions, np.arange(count))
    shape: tuple[int, ...] = (*first.shape[::-1], count)
    stack = intensities([frame for volume in volumes for frame in volume], labels=labels)
    images = [volume.T for volume in stack.reshape(len(volumes), count, *first.shape)]
    if count == 1:
        affine, shape, images = affine[:, [1, 0, 2, 3]], first.shape, list(stack)
    sized = bool(first.spacing) and (first.placed or count == 1 or first.step is not None)
    grid = Grid(shape, affine if sized or first.placed else np.eye(4), sized, first.placed)
    if first.placed:
        planes = tuple((frame.path.absolute(), frame.index) for frame in slices)
        grid = replace(grid, source=DicomSource(planes, affine, shape))
    return ImageData(images, grid, name, notes=tuple(notes))
