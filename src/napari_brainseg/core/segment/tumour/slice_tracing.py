"""The outline of a lesion that a person has marked, which may be bright, dark or a ring."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi
from skimage.morphology import reconstruction

from napari_brainseg.core.arrays import Image, Mask, Seed
from napari_brainseg.core.head import Head
from napari_brainseg.core.morphology import bounding_box
from napari_brainseg.core.preprocess.slice_polar import Rays, best_ring
from napari_brainseg.core.preprocess.slice_view import View
from napari_brainseg.core.segment.regions.objects import depth_of
from napari_brainseg.core.segment.tumour.slice_drawing import draw
from napari_brainseg.core.smoothing import gaussian

# The field is resampled to about this many pixels across, whatever its true size.
FIELD_PIXELS = 80
PIXEL = (1.0, 1.0)
RAYS = 48
RADII = np.geomspace(3, 70, 64)
ROUNDS = 2
GREY_LEVELS = 32
# Weights against a sharp edge, which is worth 1 on each ray.
STIFFNESS = 0.04
REGION_WEIGHT = 0.06
EDGE_CROSSED = 0.03
# Where no edge shows, the outline lies about this far towards the fence.
USUAL_REACH = 0.43
# Some people draw closer, and are believed if the wider outline is sharper by this much.
TIGHT_REACH, SHARPER = 0.6, 0.1
# People outline the foot of an edge, not its middle.
MARGIN_MM = 0.6


@dataclass(frozen=True, eq=False)
class _Task:
    """The field in its own pixels. `size_weight` is how much its size says of the lesion's."""

    images: list[Image]
    shelter: Image
    marked: Mask
    within: Mask
    margin: float
    size_weight: float


def trace(
    head: Head, mark: Mask, field: Mask, method: str, rng: Seed, *, fenced: bool = True
) -> Mask:
    """The lesion round `mark` within `field`, whose size is a clue only if a person `fenced` it."""
    box = bounding_box(field, 2 * max(head.spacing), head.spacing)
    extent = np.multiply(field[box].shape, head.spacing)
    step = np.sqrt(extent.prod()) / FIELD_PIXELS
    view = View(field.shape, box, tuple(np.maximum(np.rint(extent / step), 3).astype(int).tolist()))
    cover = view.take(mark)
    marked = cover >= cover.max() / 2
    within = (view.take(field) > 0.5) | marked
    images = [gaussian(view.take(image), 0.7, PIXEL) for image in head.images.values()]
    shelter = np.mean([_shelter(image, marked, within) for image in images], axis=0)
    task = _Task(images, shelter, marked, within, MARGIN_MM / step, 1 if fenced else 0.15)
    likeness, sharpness = _ring(task, USUAL_REACH)
    if fenced:
        wider, wider_sharpness = _ring(task, TIGHT_REACH)
        if wider_sharpness > sharpness + SHARPER:
            likeness = wider
    drawn = draw(likeness, np.abs(likeness) < 0.995, method, rng)
    return field & (view.give(gaussian(drawn, 1, PIXEL)) > 0.5)


def _ring(task: _Task, reach: float) -> tuple[Image, float]:
    """Each pixel's likeness to the lesion that the best ring holds, and that ring's sharpness."""
    images, marked, within = task.images, task.marked, task.within
    slopes = [_slope(image, within) for image in images]
    from_mark = ndi.distance_transform_edt(~marked)
    from_fence = depth_of(within, PIXEL)
    lesion, surroundings = from_mark <= from_fence / 9, within & (from_mark > from_fence)
    centre = start = np.array(ndi.center_of_mass(marked))
    for _ in range(ROUNDS):
        likeness = np.mean([_likeness(image, lesion, surroundings) for image in images], axis=0)
        rays = Rays(centre, RADII, RAYS)
        edge = np.mean([_edge(rays, slope) for slope in slopes], axis=0)
        # Samples further out stand for more area.
        worth = rays.sample(likeness + task.shelter) * np.sqrt(RADII / np.median(RADII))
        gain = edge + np.cumsum(REGION_WEIGHT * worth - EDGE_CROSSED * edge, axis=1)
        ring = best_ring(gain - _cost(rays, task, reach), STIFFNESS, jump=4)
        depth = rays.depth(ring, marked.shape) + task.margin
        lesion = (depth > 0) & within | marked
        surroundings = within & ~lesion
        centre = 0.7 * np.array(ndi.center_of_mass(lesion)) + 0.3 * start
    return np.tanh(depth / 2 + 0.3 * likeness), float(edge[np.arange(RAYS), ring].mean())


def _slope(image: Image, within: Mask) -> Image:
    slope = np.array(np.gradient(image))
    return slope / (np.hypot(*slope)[within].mean() or 1)


def _edge(rays: Rays, slope: Image) -> Image:
    """From 0 to 1 for an edge that crosses the ray. Most lesions end in a fall of brightness."""
    down, right = (rays.sample(part) for part in slope)
    sine, cosine = np.sin(rays.angles)[:, None], np.cos(rays.angles)[:, None]
    outward, sideways = down * sine + right * cosine, down * cosine - right * sine
    strength = np.tanh(np.maximum(2 * np.abs(outward) - np.abs(sideways), 0))
    return np.where(outward < 0, strength, strength / 2)


def _shelter(image: Image, marked: Mask, within: Mask) -> Image:
    """From -1 to 1 as the way to the fence must climb and fall more than the way to the mark."""
    to_mark, to_fence = (
        reconstruction(np.where(source, image, image.max()), image, "erosion")
        - reconstruction(np.where(source, image, image.min()), image, "dilation")
        for source in (marked, ~ndi.binary_erosion(within))
    )
    noise = np.hypot(*np.gradient(image))[within].mean() or 1
    return (to_fence - to_mark) / (to_fence + to_mark + noise)


def _likeness(image: Image, lesion: Mask, surroundings: Mask) -> Image:
    """From -1 to 1 as each pixel's grey level is commoner in the lesion than round it."""
    levels = np.rint((image - image.min()) / (np.ptp(image) or 1) * (GREY_LEVELS - 1)).astype(int)
    ours, theirs = (
        ndi.gaussian_filter1d(np.bincount(values, minlength=GREY_LEVELS) / (values.size or 1), 1.5)
        for values in (levels[lesion], levels[surroundings])
    )
    return ((ours - theirs) / (ours + theirs + 0.005))[levels]


def _cost(rays: Rays, task: _Task, reach: float) -> Image:
    """The price of leaving the field, cutting the mark, or straying from `reach`."""
    marked, within = task.marked, task.within
    outside = np.logical_or.accumulate(rays.sample(within) < 0.5, axis=1)
    cuts_mark = np.logical_or.accumulate(rays.sample(marked)[:, ::-1] > 0.3, axis=1)[:, ::-1]
    along_ray = RADII[np.maximum((~outside).sum(axis=1) - 1, 0), None]
    on_average = np.sqrt(within.sum() / np.pi)
    straying = np.log(RADII / (reach * np.sqrt(along_ray * on_average))) ** 2
    return 3 * outside + 2 * cuts_mark + task.size_weight * straying
