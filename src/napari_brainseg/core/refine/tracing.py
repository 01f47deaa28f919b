"""The outline of a lesion that a person has marked, which may be bright, dark or a ring."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi
from scipy.special import softmax
from skimage.morphology import reconstruction

from napari_brainseg.core.anatomy.slice_polar import Rays, ring_marginals
from napari_brainseg.core.anatomy.slice_view import HeadCrop
from napari_brainseg.core.arrays import Image, Mask, Seed
from napari_brainseg.core.detect.slice_edge import grey_likeness, split_band
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.morphology import bounding_box, depth_of, dilate
from napari_brainseg.core.ndimage.smoothing import gaussian

# The values here and below were set by hand.
# The field is resampled to about this many pixels across, whatever its true size.
FIELD_PIXELS = 80
PIXEL = (1.0, 1.0)
RAYS = 48
RADII = np.geomspace(3, 70, 64)
ROUNDS = 2
SURROUNDINGS_PIXELS = 12
# Log odds on each ray: for a sharp edge, each radius of lesion taken in, and a bend.
EDGE_WEIGHT, REGION_WEIGHT, STIFFNESS = 1.7, 0.14, 0.03
# Where no edge shows, the outline lies about this far towards the fence. People differ, so
# multiples of it are tried, each weighted by how complete an edge its outline has.
USUAL_REACH = 0.43
REACHES = np.exp([-0.25, 0, 0.3, 0.85])
SIZE_WEIGHT, UNUSUAL_SIZE, CLOSED_EDGE = 2.5, 5, 14
# People outline the foot of an edge, not its middle.
MARGIN_MM = 0.6
# With no loop round a mark, the lesion is sought this far from it.
UNFENCED_MM = 45
_CERTAIN = 0.995  # A pixel whose likeness is this near 1 or -1 is not clustered.
# From 0 at the mark to 1 at the fence: where the lesion's samples end, and the surroundings' begin.
_LESION_WITHIN, _SURROUNDINGS_BEYOND = 0.1, 0.5
_MARKED = 0.3  # the interpolated share of the mark at which a ray is on it


@dataclass(frozen=True, eq=False)
class _Field:
    """The field in its own pixels. `size_weight` weighs its size as a prior for the lesion's."""

    images: list[Image]
    marked: Mask
    within: Mask
    margin: float
    size_weight: float


def trace_unfenced(head: Head, mark: Mask, allowed: Mask, method: str, rng: Seed) -> Mask:
    """The lesion round `mark` where no loop says how large it is."""
    field = dilate(mark, UNFENCED_MM, head.spacing) & allowed
    return trace(head, mark, field, method, rng, size_weight=0.1)


def trace(
    head: Head, mark: Mask, field: Mask, method: str, rng: Seed, *, size_weight: float = 1
) -> Mask:
    """The lesion round `mark` within `field`, the area that a loop fences in."""
    box = bounding_box(field, 2 * max(head.spacing), head.spacing)
    extent = np.multiply(field[box].shape, head.spacing)
    step = np.sqrt(extent.prod()) / FIELD_PIXELS
    view = HeadCrop(
        field.shape, box, tuple(np.maximum(np.rint(extent / step), 3).astype(int).tolist())
    )
    cover = view.take(mark)
    marked = cover >= cover.max() / 2
    within = (view.take(field) > 0.5) | marked
    images = [gaussian(view.take(image), 0.5, PIXEL) for image in head.images.values()]
    margin = min(MARGIN_MM / step, RADII[0])
    likeness = _outlined(_Field(images, marked, within, margin, size_weight))
    drawn = split_band(likeness, np.abs(likeness) < _CERTAIN, method, rng)
    return field & (view.give(gaussian(drawn, 1, PIXEL)) > 0.5)


def _outlined(field: _Field) -> Image:
    """From -1 to 1 as each pixel lies outside or inside the median of the likely outlines."""
    images, marked, within = field.images, field.marked, field.within
    slopes = [_slope(image, within) for image in images]
    textures = [np.sqrt(gaussian(np.hypot(*slope), 1.5, PIXEL)) for slope in slopes]
    geodesic = np.mean([_geodesic_contrast(image, marked, within) for image in images], axis=0)
    from_mark = ndi.distance_transform_edt(~marked)
    outwardness = from_mark / (from_mark + depth_of(within, PIXEL))
    lesion = outwardness <= _LESION_WITHIN
    surroundings = within & (outwardness > _SURROUNDINGS_BEYOND)
    start, usual = np.array(ndi.center_of_mass(marked)), _usual_reach(marked, within)
    centre = 0.7 * start + 0.3 * np.array(ndi.center_of_mass(within))
    for _ in range(ROUNDS):
        grey, texture = (
            np.mean([grey_likeness(image, lesion, surroundings) for image in kind], axis=0)
            for kind in (images, textures)
        )
        rays, inner = Rays(centre, RADII, RAYS), Rays(centre, RADII - field.margin, RAYS)
        edge = np.mean([_edge(inner, slope) for slope in slopes], axis=0)[:, None]
        region = _cumulative(inner.sample(grey + texture + geodesic))[:, None]
        gain = EDGE_WEIGHT * edge + REGION_WEIGHT * region - _cost(rays, field, outwardness, usual)
        marginals = ring_marginals(gain, STIFFNESS)
        size = np.sqrt(np.pi * np.mean((marginals @ RADII) ** 2, axis=0) / within.sum())
        weakest = np.sort((marginals * edge).sum(axis=-1), axis=0)[: RAYS // 3].mean(axis=0)
        posterior = softmax(CLOSED_EDGE * weakest - UNUSUAL_SIZE * np.log(size / usual) ** 2)
        median = (np.cumsum(posterior @ marginals, axis=1) > 0.5).argmax(axis=1)
        depth = rays.depth(median, marked.shape)
        lesion = (depth > 0) & within | marked
        surroundings = within & ~lesion & (depth > -SURROUNDINGS_PIXELS)
        centre = 0.8 * np.array(ndi.center_of_mass(lesion)) + 0.2 * start
    return np.tanh(depth / 2 + 0.3 * grey)


def _usual_reach(marked: Mask, within: Mask) -> float:
    """The lesion's prior size, as a share of the field's. It rises with the stroke's length."""
    length = np.sqrt(np.trace(_covariance(marked)) / np.trace(_covariance(within)))
    return float(USUAL_REACH * np.clip(length / 0.18, 0.7, 2.2) ** 0.3)


def _cost(rays: Rays, field: _Field, outwardness: Image, usual: float) -> Image:
    """By ray, reach and radius, the cost of leaving the field, cutting the mark or an odd size."""
    outside = np.logical_or.accumulate(rays.sample(field.within) < 0.5, axis=1)
    marked = rays.sample(field.marked) > _MARKED
    cuts_mark = np.logical_or.accumulate(marked[:, ::-1], axis=1)[:, ::-1]
    # A fence is drawn long round a long lesion.
    ellipse = np.linalg.solve(4 * _covariance(field.within), rays.directions) * rays.directions
    towards_fence = RADII * np.sqrt(ellipse.sum(axis=0))[:, None, None]
    reaches = usual * REACHES[:, None]
    size_error = np.log(towards_fence / reaches) ** 2
    size_error += 0.1 * _cumulative(rays.sample(outwardness, 1)[:, None] - reaches)
    return (6 * outside + 4 * cuts_mark)[:, None] + SIZE_WEIGHT * field.size_weight * size_error


def _covariance(region: Mask) -> Image:
    """The covariance of a region's area, each pixel being a square."""
    return np.cov(np.argwhere(region).T, bias=True) + np.eye(2) / 12


def _cumulative(polar: Image) -> Image:
    """The sum out to each radius. Samples further out stand for more area."""
    return np.cumsum(polar * RADII / np.median(RADII), axis=-1)


def _slope(image: Image, within: Mask) -> Image:
    slope = np.array(np.gradient(image))
    return slope / (np.hypot(*slope)[within].mean() or 1)


def _edge(rays: Rays, slope: Image) -> Image:
    """From 0 to 1 for an edge that crosses the ray. Most lesions end in a fall of brightness."""
    down, right = (rays.sample(part) for part in slope)
    sine, cosine = rays.directions[..., None]
    outward, sideways = down * sine + right * cosine, down * cosine - right * sine
    strength = np.tanh(np.maximum(2 * np.abs(outward) - np.abs(sideways), 0))
    return np.where(outward < 0, strength, 0.75 * strength)


def _geodesic_contrast(image: Image, marked: Mask, within: Mask) -> Image:
    """From -1 to 1 as the way to the fence must climb and fall more than the way to the mark."""
    to_mark, to_fence = (
        reconstruction(np.where(source, image, image.max()), image, "erosion")
        - reconstruction(np.where(source, image, image.min()), image, "dilation")
        for source in (marked, ~ndi.binary_erosion(within))
    )
    noise = np.hypot(*np.gradient(image))[within].mean() or 1
    return (to_fence - to_mark) / (to_fence + to_mark + noise)
