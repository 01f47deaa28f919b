"""Random batches of pictures, varied as scanners, exporters and people's strokes vary them."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import ndimage as ndi
from skimage import draw, transform
from torch import Tensor
from torch.nn import functional

from napari_brainseg.core.arrays import Image
from training.slices.pictures import AXIAL, SIDE, Picture

CROP = 160
IMAGE, TUMOUR, ENHANCING, BRAIN = range(4)
_HEAD_PIXELS = (150, 215)
_STRIPPED = ("glioma", "africa")
# Web pictures are seldom plain T1, and there are few whole heads in T2 to fit to.
_CONTRAST_WEIGHTS = {"flair": 1.0, "t2": 2.0, "t1ce": 1.5, "t1": 0.5, "pd": 1.0}
_WITH_STROKES = 0.2


class Pool:
    """Pictures to draw from. A patient with many counts for little more than one with few."""

    def __init__(self, pictures: Sequence[Picture], keep: Callable[[Picture], bool]) -> None:
        self.pictures = list(filter(keep, pictures))
        counts = Counter(each.patient for each in self.pictures)
        weights = [_CONTRAST_WEIGHTS[p.contrast] / counts[p.patient] ** 0.4 for p in self.pictures]
        self.chances = np.divide(weights, sum(weights))

    def draw(self, rng: np.random.Generator) -> Picture:
        return self.pictures[rng.choice(len(self.pictures), p=self.chances)]


class Batches:
    """The same `step` always gives the same batch, so a fit can be resumed."""

    def __init__(self, pictures: Sequence[Picture]) -> None:
        def pool(sets: Sequence[str], tumour: bool) -> Pool:
            return Pool(pictures, lambda each: each.set in sets and each.has_tumour == tumour)

        others = {each.set for each in pictures} - {"slice", "head", "generated", *_STRIPPED}
        self.slices, self.generated = pool(["slice"], True), Pool(pictures, _is_generated)
        self.recipe = [
            *[self.slices] * 7,
            *[pool(["head"], True)] * 2,
            *[pool(_STRIPPED, True)] * 3,
            pool(["head"], False),
            pool(_STRIPPED, False),
            *[pool(list(others), False)] * 2,
        ]
        self.hosts = {
            axis: Pool(pictures, lambda each, axis=axis: each.axis == axis and _has_scalp(each))
            for axis in range(3)
        }

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor, Tensor]:
        """(n, 3, CROP, CROP) inputs, (n, 2, CROP, CROP) truths, and whose parts are labelled."""
        rng = np.random.default_rng(step)
        extra, host = (self.generated, self.recipe[-3])[step % 2], self.recipe[-2 - step % 3]
        drawn = [pool.draw(rng) for pool in (*self.recipe, extra, host)]
        planes = [self._in_a_head(picture, rng) for picture in drawn]
        planes[-1] = _grafted(planes[-1], _planes_of(self.slices.draw(rng)), rng)
        moved = _moved(torch.from_numpy(np.stack(planes)), rng)
        marks = torch.from_numpy(np.stack([_strokes(each[TUMOUR].numpy(), rng) for each in moved]))
        has_parts = [each.axis is not None and each.contrast == "t1ce" for each in drawn[:-1]]
        inputs = torch.cat([_rescanned(moved[:, :1], rng), marks], 1)
        return inputs, moved[:, TUMOUR:BRAIN], torch.tensor([*has_parts, False])

    def _in_a_head(self, picture: Picture, rng: np.random.Generator) -> Image:
        """Give most stripped brains another patient's scalp, and strip a few whole heads."""
        planes = _planes_of(picture)
        if picture.axis is not None and picture.set not in _STRIPPED and rng.random() < 0.1:
            planes[IMAGE] *= planes[BRAIN]
        if picture.set not in _STRIPPED or rng.random() < 0.25:
            return planes
        host = _planes_of(self.hosts[picture.axis].draw(rng))
        brain = _pasted(planes, _box_of(planes[BRAIN]), _box_of(host[BRAIN]))
        scalp = host[IMAGE] * (1 - host[BRAIN]) * rng.uniform(0.4, 1.3)
        gain = rng.uniform(0.5, 1.0) if picture.contrast.startswith("t1") else 1.0
        brain[IMAGE] = scalp * (1 - brain[BRAIN]) + gain * brain[IMAGE]
        return brain


def _is_generated(picture: Picture) -> bool:
    return picture.set == "generated"


def _has_scalp(picture: Picture) -> bool:
    image, brain = picture.planes[IMAGE], picture.planes[BRAIN] > 127
    least = 0.35 if picture.axis == AXIAL else 0.2
    return brain.mean() > least and image[~brain].sum() > 0.15 * image[brain].sum()


def _planes_of(picture: Picture) -> Image:
    return picture.planes / np.float32(255)


def _box_of(mask: Image) -> tuple[slice, ...]:
    return ndi.find_objects((mask >= mask.max() / 2).view(np.uint8))[0]


def _pasted(planes: Image, source: tuple[slice, ...], target: tuple[slice, ...]) -> Image:
    """Empty planes, with the `source` box of the given ones stretched over the `target` box."""
    pasted = np.zeros_like(planes)
    part = torch.from_numpy(planes[None, :, *source])
    pasted[:, *target] = functional.interpolate(part, pasted[0][target].shape, mode="bilinear")[0]
    return pasted


def _grafted(host: Image, donor: Image, rng: np.random.Generator) -> Image:
    """Set the donor's tumour in the host's brain, at a brightness that any contrast might show."""
    brain, size = host[BRAIN] > 0.5, rng.integers(18, 60, 2) // 2 + rng.integers(8)
    places = np.argwhere(ndi.minimum_filter(brain, size.max() * 3 // 2, mode="constant"))
    if not len(places):
        return host
    centre = np.clip(rng.choice(places), size, SIDE - size)
    target = tuple(map(slice, centre - size, centre + size))
    graft = _pasted(donor, _box_of(donor[TUMOUR]), target)
    mass = ndi.gaussian_filter(graft[TUMOUR] * brain, rng.uniform(0.3, 1))
    texture = graft[IMAGE] / (np.median(graft[IMAGE][graft[TUMOUR] > 0.5]) + 1e-3)
    level = np.median(host[IMAGE][brain]) * rng.uniform(1.25, 2.4)
    host[IMAGE] += mass * (level * texture ** rng.uniform(0.4, 1.2) - host[IMAGE])
    host[TUMOUR] = mass
    return host


def _uniform(rng: np.random.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.from_numpy(rng.uniform(low, high, shape).astype(np.float32))


def _smooth_field(rng: np.random.Generator, count: int, channels: int, knots: int) -> Tensor:
    coarse = _uniform(rng, -1, 1, count, channels, knots, knots)
    return functional.interpolate(coarse, CROP, mode="bilinear", align_corners=True)


def _moved(planes: Tensor, rng: np.random.Generator) -> Tensor:
    """Turn, mirror, stretch, bend and crop each picture."""
    matrices = []
    for _ in planes:
        scale = CROP / rng.uniform(*_HEAD_PIXELS) * np.exp(rng.uniform(-0.1, 0.1, 2))
        angle = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.15)
        shift = rng.uniform(-1, 1, 2) * (0.04 + 0.6 * np.abs(1 - scale))
        affine = transform.AffineTransform(scale=scale, rotation=angle, translation=shift)
        matrices.append(affine.params[:2] * [rng.choice([-1, 1]), 1, 1])
    theta = torch.tensor(np.array(matrices), dtype=torch.float32)
    grid = functional.affine_grid(theta, [len(planes), 1, CROP, CROP], align_corners=False)
    grid += 0.035 * _smooth_field(rng, len(planes), 2, 6).permute(0, 2, 3, 1)
    return functional.grid_sample(planes[:, :BRAIN], grid, align_corners=False)


def _rescanned(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Change each image's shading, sharpness, contrast curve, window and noise."""
    each = (len(images), 1, 1, 1)
    images = images * (1 + 0.2 * _smooth_field(rng, len(images), 1, 3))
    blurred = functional.avg_pool2d(images, 3, 1, 1)
    images = torch.lerp(images, blurred, _uniform(rng, -1.0, 0.8, *each)).clamp(min=0)
    images = images ** _uniform(rng, -0.45, 0.4, *each).exp()
    black = _uniform(rng, -0.1, 0.12, *each).clamp(min=0)
    images = (images - black) * (0.9 + 0.9 * _uniform(rng, 0, 1, *each) ** 3)
    noise = torch.from_numpy(rng.standard_normal(images.shape, np.float32))
    return (images + 0.05 * _uniform(rng, 0, 1, *each) ** 3 * noise).clamp(0, 1)


def _strokes(tumour: Image, rng: np.random.Generator) -> Image:
    """Mostly no marks; or a line in the tumour, often with all beyond a loose loop ruled out."""
    marks = np.zeros((2, *tumour.shape), np.float32)
    inner = ndi.minimum_filter(tumour > 0.5, 3) if rng.random() < _WITH_STROKES else marks[0]
    if not inner.any():
        return marks
    start, end = rng.choice(np.argwhere(inner), 2)
    line = draw.line(*start, *end)
    marks[0][line] = inner[line]
    marks[0] = ndi.maximum_filter(marks[0], 3)
    if rng.random() < 0.7:
        low, high = np.transpose([(side.start, side.stop) for side in _box_of(tumour)])
        before, after = 1 + rng.uniform(0.05, 1.2, (2, 2)) * (high - low)
        low, high = low - before, high + after
        offsets = (np.indices(tumour.shape).T - (low + high) / 2) / (high - low) * 2
        roundness = rng.choice([2, 4, np.inf, np.inf])
        marks[1] = (np.linalg.norm(offsets, roundness, axis=-1).T > 1) & (tumour < 0.1)
    return marks
