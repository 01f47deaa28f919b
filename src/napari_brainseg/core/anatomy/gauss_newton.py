"""Gauss-Newton steps that move the template onto an image, whatever its contrast.

The image is modelled as a weighted sum of the template's tissue maps. The weights and the affine
pose are fitted together, on a few thousand template points, so a step takes about a millisecond.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.anatomy.template import template
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.ndimage.smoothing import along_axes

CENTRE = np.array([0.0, -20.0, 12.0])  # of the template's brain
TYPICAL_SIZE = 0.92  # The template is larger than most brains.
_RADIUS_MM = 70.0
_SCALP_MM = 13.0
_SKULL_MM = 6.0
# How far heads differ from the template in each stretch and shear, as logarithms.
_STRAIN = np.where(np.eye(3), 0.10, 0.03)
_INDEPENDENT_POINTS = 600
_SETTLED_MM = 0.15
_LONGEST_STEP_MM = 10.0
_FEWEST_POINTS = 60
_PITCH = [6, 9]  # the two of a step's twelve numbers that mix front and top


@dataclass(frozen=True, eq=False)
class Probe:
    """Template points, and the maps whose weighted sum should be the image there.

    Attributes
    ----------
    points : (4, n) ndarray
        Homogeneous, in mm from `CENTRE`, and symmetric about the midline.
    maps : (k, n) ndarray
        Those that move with the template, then those that stand for shading.
    slopes : (moving maps, 3, n) ndarray
    interior : (n,) ndarray of bool
        The points that the brain's edge does not blur.
    """

    points: Image
    maps: Image
    slopes: Image
    interior: Mask


def _probe(maps: list[Image], region: Mask, sigma: float, stride: int, *, shading: bool) -> Probe:
    model = template()
    lattice = (slice(region.shape[0] // 2 % stride, None, stride), *[slice(0, None, stride)] * 2)
    chosen = region[lattice]
    # Only the rows of each blur that fall on the lattice are worked out.
    blurs, rates = [], []
    for size, step, rows in zip(region.shape, model.spacing, lattice, strict=True):
        blur = ndi.gaussian_filter1d(np.eye(size, dtype=np.float32), sigma / step, axis=0)
        blurs.append(blur[rows])
        rates.append(np.gradient(blur, step, axis=0)[rows])

    def blurred(each: Image) -> list[Image]:
        """A map at the points, and its slope along each axis."""
        across, rate = (along_axes(each, [first, None, None]) for first in (blurs[0], rates[0]))
        steps = [(across, *blurs[1:]), (rate, *blurs[1:])]
        steps += [(across, rates[1], blurs[2]), (across, blurs[1], rates[2])]
        return [along_axes(source, [None, *rest])[chosen] for source, *rest in steps]

    found = np.array([blurred(each) for each in maps])
    values, slopes = list(found[:, 0]), found[:, 1:]
    index = np.argwhere(chosen).T * stride + [[rows.start] for rows in lattice]
    points = model.affine @ np.vstack([index, np.ones(index.shape[1])])
    points[:3] -= CENTRE[:, None]
    values.append(points[3])
    if shading:
        place, tissue = points[:3] / _RADIUS_MM, values[0] + values[1]
        values += [*(tissue * place), *(tissue * place**2)]
    interior = model.maps["depth"][*index] > 1.5 * sigma
    return Probe(points.astype(np.float32), np.array(values, np.float32), slopes.copy(), interior)


@cache
def _vault() -> Mask:
    """Where scalp and air follow the brain's shape: above a line from brow to nape."""
    model = template()
    _, y, z = np.ogrid[tuple(slice(size) for size in model.maps["depth"].shape)]
    y, z = (model.affine[axis, axis] * at + model.affine[axis, 3] for axis, at in ((1, y), (2, z)))
    return z > 0.25 * y - 5


def _within(reach: float) -> Image:
    """1 up to `reach` mm beyond the brain, fading to 0."""
    return np.clip((template().maps["depth"] + reach) / 5 + 0.5, 0, 1)


@cache
def _coverings() -> list[Image]:
    """Bone and scalp over the vault, and whatever lies under the brain."""
    outside, bone = 1 - template().maps["brain"], _within(_SKULL_MM)
    return [outside * bone * _vault(), (_within(_SCALP_MM) - bone) * _vault(), outside * ~_vault()]


@cache
def outline_probe(*, skull: bool) -> Probe:
    """The silhouette of a head or of a bare brain."""
    depth = template().maps["depth"] + (_SCALP_MM if skull else 0)
    region = (depth > -16) & (depth < 30)
    if skull:
        region &= _vault() | (depth > _SCALP_MM)
    return _probe([_within(_SCALP_MM if skull else 0)], region, 5.0, 6, shading=False)


@cache
def tissue_probe(sigma: float, stride: int, *, skull: bool) -> Probe:
    """The tissues, and the layers around them, blurred by `sigma` mm."""
    maps = template().maps
    depth = maps["depth"]
    layers = [maps["grey"], maps["white"], maps["csf"]]
    region = depth > -_SKULL_MM
    if skull:
        layers += _coverings()
        region |= _vault() & (depth > -_SKULL_MM - 3.5 * sigma)
    return _probe(layers, region, sigma, stride, shading=True)


@dataclass(frozen=True, eq=False)
class Target:
    """An image to match, with the (3, 4) map from mm about its middle to its voxel index."""

    image: Image
    to_index: Image

    def sample(self, pose: Image, points: Image) -> tuple[Image, Mask]:
        """The image at posed template points, and which of them are in view."""
        index = (self.to_index @ pose).astype(np.float32) @ points
        half = np.array(self.image.shape, np.float32)[:, None] / 2
        seen = np.logical_and.reduce(np.abs(index + 0.5 - half) <= half)
        return ndi.map_coordinates(self.image, index, order=1, mode="nearest"), seen


def _solve(design: Image, weights: Image, values: Image) -> Image:
    weighted = design * weights
    normal = (weighted @ design.T).astype(float)
    ridge = 1e-6 * np.trace(normal) / len(normal) + 1e-9
    return np.linalg.solve(normal + ridge * np.eye(len(normal)), weighted @ values)


def _explain(maps: Image, values: Image, seen: Mask) -> tuple[Image, Image, Image]:
    """The maps' weights, the residuals, and each point's influence, which is small in a tumour."""
    influence = seen.astype(np.float32)
    for _ in range(2):
        weights = _solve(maps, influence, values).astype(np.float32)
        residuals = values - weights @ maps
        spread = np.abs(residuals) @ influence / influence.sum() + 1e-6
        influence = seen / (1 + (residuals / (3 * spread)) ** 2)
    return weights, residuals, influence


def _strain_prior(pose: Image) -> tuple[Image, Image]:
    """The normal equations that pull the pose towards a rotation and a typical size."""
    squares, axes = np.linalg.eigh(pose[:3, :3].T @ pose[:3, :3] / TYPICAL_SIZE**2)
    strain = axes * np.log(squares) / 2 @ axes.T
    change = np.eye(12).reshape(12, 3, 4)[..., :3] / _RADIUS_MM
    design = ((change + change.transpose(0, 2, 1)) / 2 / _STRAIN).reshape(12, 9)
    return design @ design.T, design @ (strain / _STRAIN).ravel()


def refine(
    target: Target, probe: Probe, pose: Image, steps: int, *, steady_pitch: bool = False
) -> Image:
    """Improve a (4, 4) pose, which maps mm from the template's `CENTRE` to the target's mm."""
    units = np.array([1 / _RADIUS_MM] * 3 + [1], np.float32)
    levers = probe.points * units[:, None]
    for _ in range(steps):
        values, seen = target.sample(pose, probe.points)
        if np.count_nonzero(seen) < _FEWEST_POINTS:
            break
        weights, residuals, influence = _explain(probe.maps, values, seen)
        slope = np.tensordot(weights[: len(probe.slopes)], probe.slopes, 1)
        design = np.vstack([(slope[:, None] * levers).reshape(12, -1), probe.maps])
        weighted = design * influence
        normal, pull = (weighted @ design.T).astype(float), (weighted @ residuals).astype(float)
        noise = float(influence @ residuals**2) / _INDEPENDENT_POINTS + 1e-6
        stiffness, tension = _strain_prior(pose)
        normal[:12, :12] += noise * stiffness
        pull[:12] += noise * tension
        if steady_pitch:
            normal[_PITCH, _PITCH] += np.trace(normal[:12, :12])
        normal += np.eye(len(normal)) * (noise / _LONGEST_STEP_MM**2 + 1e-7 * np.trace(normal))
        step = -np.linalg.solve(normal, pull)[:12].reshape(3, 4)
        length = float(np.linalg.norm(step))
        step *= _LONGEST_STEP_MM / max(length, _LONGEST_STEP_MM)
        pose = pose + pose[:, :3] @ (step * units)
        if length < _SETTLED_MM:
            break
    return pose


def agreement(target: Target, probe: Probe, pose: Image) -> tuple[float, float]:
    """How well a `tissue_probe` explains the image: all over, and within the brain alone.

    Each is a correlation from 0 to 1. Any egg scores well on the first; the second needs
    ventricles and white matter in their places.
    """
    values, seen = target.sample(pose, probe.points)
    within = seen & probe.interior
    if np.count_nonzero(within) < _FEWEST_POINTS:
        return 0.0, 0.0
    constant = len(probe.slopes)
    place = probe.points[:3] / _RADIUS_MM
    shading = np.vstack([probe.points[3:], place, place**2])
    return (
        _gain(probe.maps[constant : constant + 1], probe.maps, values, seen),
        _gain(shading, np.vstack([probe.maps[:2], shading]), values, within),
    )


def overlap(target: Target, probe: Probe, pose: Image) -> float:
    """The correlation between an `outline_probe` and a silhouette, where it is in view."""
    values, seen = target.sample(pose, probe.points)
    if np.count_nonzero(seen) < _FEWEST_POINTS or np.ptp(values[seen]) < 0.5:
        return 0.0
    return float(np.corrcoef(values[seen], probe.maps[0, seen])[0, 1])


def _gain(plain: Image, full: Image, values: Image, seen: Mask) -> float:
    before, after = (np.abs(_explain(maps, values, seen)[1]) @ seen for maps in (plain, full))
    return float(np.sqrt(max(0, 1 - (after / before) ** 2))) if before > 1e-4 * seen.sum() else 0.0
