"""Clustering the voxels of images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels, Mask, Seed, Spacing
from napari_brainseg.core.cluster.fitting import Count, fit
from napari_brainseg.core.cluster.model import ClusterModel
from napari_brainseg.core.cluster.problem import TooFewClustersError, TooFewValuesError
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Segmentation
from napari_brainseg.core.ndimage.histogram import constant_background
from napari_brainseg.core.ndimage.memory_order import MemoryOrder
from napari_brainseg.core.ndimage.morphology import fill_holes
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.progress import announce


def to_points(images: Sequence[NDArray[Any]], mask: Mask | None) -> NDArray[Any]:
    """The voxels in `mask`, or else all, as (n, D) with each channel contiguous."""
    channels = [image.ravel() if mask is None else image[mask] for image in images]
    return channels[0][:, None] if len(channels) == 1 else np.stack(channels).T


def to_image(values: NDArray[Any], mask: Mask | None, shape: tuple[int, ...]) -> NDArray[Any]:
    """The (n,) values of the points as an image of `shape`, with 0 outside `mask`."""
    if mask is None:
        return values.reshape(shape)
    image = np.zeros(shape, values.dtype)
    image[mask] = values
    return image


def foreground(images: Sequence[NDArray[Any]]) -> Mask | None:
    """In (M, N[, P]) images, all but the constant region around the head. None if there is none.

    Enclosed voxels of the same value, such as black ventricles, are part of the head.
    """
    values = [_surrounding_value(image) for image in images]
    if any(value is None for value in values):
        return None
    head = images[0] != values[0]
    for image, value in zip(images[1:], values[1:], strict=True):
        head |= image != value
    # A volume of one slice is a picture, in which holes are enclosed.
    return fill_holes(head.squeeze()).reshape(head.shape) if head.any() else None


def _surrounding_value(image: NDArray[Any]) -> Any:
    """The constant background, if it reaches every side."""
    image = image.squeeze()
    if image.ndim < 2 or (value := constant_background(image)) is None:
        return None
    sides = (np.moveaxis(image, axis, 0)[end] for axis in range(image.ndim) for end in (0, -1))
    return image.dtype.type(value) if all((side == value).any() for side in sides) else None


def cluster_image(
    images: Sequence[NDArray[Any]],
    method: str = "fcm",
    n_clusters: Count = None,
    *,
    mask: Mask | None = None,
    strokes: Labels | None = None,
    spacing: Spacing | None = None,
    smoothing: float = 0.0,
    rng: Seed = 0,
    **options: Any,
) -> Segmentation:
    """Cluster voxels by their intensities.

    Parameters
    ----------
    images : sequence of (M, N[, P]) ndarray
        The channels, of any numeric type. Non-finite voxels are left out. Not modified.
    method, n_clusters, rng, **options
        As in `fit`.
    mask : (M, N[, P]) ndarray of bool, optional
        The voxels to cluster. By default all but the constant background around the head.
    strokes : (M, N[, P]) ndarray of int, optional
        Examples, with one value per class and 0 elsewhere.
    spacing : tuple of float, optional
        The voxel size in mm, 1 by default.
    smoothing : float
        The Gaussian width in mm by which memberships are smoothed before each voxel takes its
        largest. A hard method's memberships are 0 and 1.

    Returns
    -------
    Segmentation
        Clusters are numbered from 1 by rising centre in the first channel.
    """
    _require_one_shape([*images, mask, strokes])
    order = MemoryOrder(images[0])
    images = [order.view(image) for image in images]
    strokes = None if strokes is None else order.view(strokes)
    fit_to = partial(fit, method=method, n_clusters=n_clusters, rng=rng, **options)
    if mask is None:
        found = _fit_head(images, strokes, fit_to)
    else:
        found = _fit_voxels(images, np.ascontiguousarray(order.view(mask), bool), strokes, fit_to)
    steps = tuple(spacing[axis] if spacing else 1.0 for axis in order.axes)
    model, place = found.model, partial(to_image, mask=found.mask, shape=images[0].shape)

    def memberships() -> Image:
        shares = model.memberships(found.points)
        if shares is None:
            shares = model.predict(found.points) == np.arange(len(model.centres))[:, None]
        return _smoothed(shares, found.mask, place, smoothing, steps) if smoothing else shares

    def probabilities() -> Image:
        return np.stack([order.restore(place(share)) for share in memberships()])

    labels = (
        memberships().argmax(axis=0).astype(np.uint8) if smoothing else model.predict(found.points)
    )
    return Segmentation(
        order.restore(place(labels + 1)),
        "clusters",
        {label: f"cluster {label}" for label in range(1, len(model.centres) + 1)},
        probabilities=probabilities if model.soft else None,
        notes=(*found.notes, *model.notes),
        details=model.details,
    )


@dataclass(frozen=True, eq=False)
class _Fitted:
    model: ClusterModel
    points: NDArray[Any]
    mask: Mask | None
    notes: list[str]


def _fit_head(
    images: Sequence[NDArray[Any]], strokes: Labels | None, fit_to: Callable[..., ClusterModel]
) -> _Fitted:
    """Leave the background out, unless it is one of the classes that were asked for."""
    head = foreground(images)
    if head is None:
        return _fit_voxels(images, None, strokes, fit_to)
    if strokes is not None and len(np.setdiff1d(strokes[strokes != 0], strokes[head])):
        reason = "one class is painted only there"
    else:
        try:
            return _fit_voxels(images, head, strokes, fit_to)
        except TooFewClustersError:
            raise
        except TooFewValuesError:
            reason = "the rest has too few distinct intensities"
    found = _fit_voxels(images, None, strokes, fit_to)
    found.notes.append(f"The background was clustered too, because {reason}.")
    return found


def _fit_voxels(
    images: Sequence[NDArray[Any]],
    mask: Mask | None,
    strokes: Labels | None,
    fit_to: Callable[..., ClusterModel],
) -> _Fitted:
    if mask is not None and mask.all():
        mask = None
    points, notes, known = to_points(images, mask), [], None
    if not np.isfinite(points).all():
        finite = np.isfinite(points).all(axis=1)
        count = np.count_nonzero(~finite)
        if count == len(points):
            raise InputError(
                f"All {count} voxels to cluster are non-finite (NaN or infinite). "
                "Check that the image and the mask are the right ones."
            )
        notes.append(f"{count} non-finite voxels (NaN or infinite) were left out.")
        mask = to_image(finite, mask, images[0].shape)
        points = to_points(images, mask)
    if strokes is not None:
        known = to_points([strokes], mask)[:, 0]
        outside = np.count_nonzero(strokes) - np.count_nonzero(known)
        if outside and not known.any():
            raise InputError(
                "No stroke lies on the voxels to cluster. Paint inside the mask, or widen it."
            )
        if outside:
            notes.append(f"{outside} painted voxels lie outside the mask and were not used.")
    return _Fitted(fit_to(points, known=known), points, mask, notes)


def _smoothed(
    shares: NDArray[Any],
    mask: Mask | None,
    place: Callable[[NDArray[Any]], NDArray[Any]],
    sigma: float,
    spacing: Spacing,
) -> Image:
    """Average (k, n) memberships over the neighbours that lie inside the mask."""
    smooth = np.empty(shares.shape, np.float32)
    for row, share in zip(smooth, shares, strict=True):
        announce("Smoothing the memberships")
        row[:] = to_points([gaussian(place(share), sigma, spacing)], mask)[:, 0]
    smooth /= smooth.sum(axis=0)
    return smooth


def _require_one_shape(arrays: Sequence[NDArray[Any] | None]) -> None:
    shapes = {array.shape for array in arrays if array is not None}
    if len(shapes) > 1:
        raise InputError(
            f"The images, mask and strokes have the shapes {sorted(shapes)}. "
            "Give them all on one grid."
        )
