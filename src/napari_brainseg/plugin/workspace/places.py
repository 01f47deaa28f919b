"""Keeping the place in the brain from one visit to the next."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from numpy.typing import NDArray

from napari_brainseg.layers.placement import matrix_of, placement_of
from napari_brainseg.layers.reading import grid_of
from napari_brainseg.layers.viewing import PLANES, fit_into_view
from napari_brainseg.plugin.workspace.visit import Visit


def is_volume(visit: Visit) -> bool:
    return visit.lead is not None and visit.lead.ndim == 3 and min(visit.lead.data.shape[:3]) > 1


def to_world(layer: Any) -> NDArray[np.float64]:
    """The matrix from a volume's indices to the viewer's world."""
    return matrix_of(placement_of(grid_of(layer)))


def registering(visit: Visit, reference: Visit) -> Callable[[], NDArray[np.float64]]:
    """Work that gives a visit's `to_patient`, by a rigid fit to a visit that has one."""
    role = next((role for role in reference.images if role in visit.images), None)
    layers = [each.images[role] if role else each.lead for each in (visit, reference)]
    volumes = [(x.data[0] if x.multiscale else x.data, to_world(x)) for x in layers]
    onwards = np.asarray(reference.to_patient, float)

    def work() -> NDArray[np.float64]:
        from napari_brainseg.core.registration.mutual_information import (
            LEAST_SIMILARITY,
            Pyramid,
            register_rigid,
        )

        own, other = (Pyramid(np.asarray(data), matrix) for data, matrix in volumes)
        if not (own.could_be_head and other.could_be_head):
            return onwards
        fit = register_rigid(own, other)
        centred = from_matvec(np.eye(3), other.centre - own.centre)
        return np.asarray(onwards @ (fit.motion if fit.similarity >= LEAST_SIMILARITY else centred))

    return work


def same_place(point: Sequence[float], last: Visit, visit: Visit) -> tuple[float, ...]:
    """A point of one volume in another of the patient. Until they are registered, by centres."""
    if last.to_patient is None or visit.to_patient is None:
        return tuple(np.add(point, _middle(visit.lead) - _middle(last.lead)))
    return tuple(apply_affine(np.linalg.solve(visit.to_patient, last.to_patient), point))


def _middle(layer: Any) -> NDArray[np.float64]:
    return np.array(layer.data_to_world(np.array(layer.data.shape[: layer.ndim]) // 2))


def move_to(viewer: Any, visit: Visit, point: Sequence[float]) -> None:
    """Move the sliders to a point of a volume, and the camera with them."""
    dims, camera = viewer.dims, viewer.scene.camera
    moved = np.zeros(dims.ndim)
    moved[-3:] = np.subtract(point, dims.point[-3:])
    fit_sliders(viewer, visit)
    dims.set_point(range(-3, 0), point)
    shift = moved[list(dims.displayed)]
    camera.center = tuple(np.add(camera.center[-len(shift) :], shift))


def show_whole(viewer: Any, visit: Visit) -> None:
    """Fit another patient into the view, at the slice where it was left or else at its middle."""
    if (layer := visit.lead or next(iter(visit.layers), None)) is None:
        return
    dims = viewer.dims
    fit_sliders(viewer, visit)
    if layer.ndim == 2 and dims.ndim > 2:
        leading = dims.ndim - 3
        dims.order = (*range(leading), *(leading + axis for axis in PLANES["Axial"]))
    elif is_volume(visit):
        dims.set_point(range(-3, 0), visit.point or _middle(layer))
    fit_into_view(viewer, layer)


def fit_sliders(viewer: Any, visit: Visit) -> None:
    """Let the sliders step through one visit's slices. napari's own span the hidden layers too."""
    if visit.images and all(each.ndim == viewer.dims.ndim for each in visit.images.values()):
        extent = viewer.layers.get_extent(visit.images.values())
        viewer.dims.range = tuple(zip(*extent.world, extent.step, strict=True))
