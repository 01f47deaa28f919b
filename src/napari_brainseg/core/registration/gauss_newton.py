"""Gauss-Newton steps that move the template onto an image, whatever its contrast.

The image is modelled as a weighted sum of the template's tissue maps. Their coefficients and the
affine pose are fitted together, on a few thousand template points, in about a millisecond a step.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.ndimage.histogram import cauchy_weights
from napari_brainseg.core.ndimage.smoothing import along_axes
from napari_brainseg.core.registration.sampling import in_bounds, sample_linear
from napari_brainseg.core.registration.template import template

CENTRE = np.array([0.0, -20.0, 12.0])  # of the template's brain
TYPICAL_SIZE = 0.92  # The template is larger than most brains.
_RADIUS_MM = 70.0  # about that of the brain
_SCALP_MM = 13.0  # from the brain's surface to the skin
_SKULL_MM = 6.0  # and to the outside of the skull
# How far heads differ from the template in each stretch and shear, as logarithms.
_STRAIN = np.where(np.eye(3), 0.10, 0.03)
_INDEPENDENT_POINTS = 600  # the data's effective sample size, which weighs them against the prior
_TOLERANCE_MM = 0.15
_LONGEST_STEP_MM = 10.0
_FEWEST_POINTS = 60
_PITCH = [6, 9]  # the two of a step's twelve numbers that mix front and top
_INTERIOR_SIGMAS = 1.5  # the depth below which the blur hardly shows the brain's edge
_VAULT_SLOPE, _VAULT_Z_MM = 0.25, -5  # the line from nape to brow, as z over y
_OUTLINE_DEPTHS_MM = (-16, 30)  # the band around a silhouette's edge that is matched
_FLAT = 1e-4  # A smaller mean residual means that the image is constant there.
_BLUR_REACH_SIGMAS = 3.5  # how far beyond the skull its blurred image is still matched


@dataclass(frozen=True, eq=False)
class TemplatePoints:
    """Template points, and the maps whose weighted sum models the image there.

    Attributes
    ----------
    points : (4, n) ndarray
        Homogeneous, in mm from `CENTRE`, and symmetric about the midline.
    maps : (k, n) ndarray
        Those that move with the template, then those that model the bias field.
    gradients : (moving maps, 3, n) ndarray
    interior : (n,) ndarray of bool
        The points that the brain's edge does not blur.
    """

    points: Image
    maps: Image
    gradients: Image
    interior: Mask


def _template_points(
    maps: list[Image], region: Mask, sigma: float, stride: int, *, shading: bool
) -> TemplatePoints:
    model = template()
    lattice = (slice(region.shape[0] // 2 % stride, None, stride), *[slice(0, None, stride)] * 2)
    chosen = region[lattice]
    # Only the rows of each blur that fall on the lattice are computed.
    blurs, derivatives = [], []
    for size, step, rows in zip(region.shape, model.spacing, lattice, strict=True):
        blur = ndi.gaussian_filter1d(np.eye(size, dtype=np.float32), sigma / step, axis=0)
        blurs.append(blur[rows])
        derivatives.append(np.gradient(blur, step, axis=0)[rows])

    def blurred(each: Image) -> list[Image]:
        """A map at the points, and its slope along each axis."""
        across, derivative = (
            along_axes(each, [first, None, None]) for first in (blurs[0], derivatives[0])
        )
        steps = [(across, *blurs[1:]), (derivative, *blurs[1:])]
        steps += [(across, derivatives[1], blurs[2]), (across, blurs[1], derivatives[2])]
        return [along_axes(source, [None, *rest])[chosen] for source, *rest in steps]

    found = np.array([blurred(each) for each in maps])
    values, gradients = list(found[:, 0]), found[:, 1:]
    index = np.argwhere(chosen).T * stride + [[rows.start] for rows in lattice]
    points = model.affine @ np.vstack([index, np.ones(index.shape[1])])
    points[:3] -= CENTRE[:, None]
    values.append(points[3])
    if shading:
        place, tissue = points[:3] / _RADIUS_MM, values[0] + values[1]
        values += [*(tissue * place), *(tissue * place**2)]
    interior = model.maps["depth"][*index] > _INTERIOR_SIGMAS * sigma
    return TemplatePoints(
        points.astype(np.float32), np.array(values, np.float32), gradients.copy(), interior
    )


@cache
def _vault() -> Mask:
    """Where scalp and air follow the brain's shape: above a line from brow to nape."""
    model = template()
    _, y, z = np.ogrid[tuple(slice(size) for size in model.maps["depth"].shape)]
    y, z = (model.affine[axis, axis] * at + model.affine[axis, 3] for axis, at in ((1, y), (2, z)))
    return z > _VAULT_SLOPE * y + _VAULT_Z_MM


def _within(reach: float) -> Image:
    """1 up to `reach` mm beyond the brain, fading to 0."""
    return np.clip((template().maps["depth"] + reach) / 5 + 0.5, 0, 1)


@cache
def _outer_layers() -> list[Image]:
    """Bone and scalp over the vault, and whatever lies under the brain."""
    outside, bone = 1 - template().maps["brain"], _within(_SKULL_MM)
    return [outside * bone * _vault(), (_within(_SCALP_MM) - bone) * _vault(), outside * ~_vault()]


@cache
def outline_points(*, skull: bool) -> TemplatePoints:
    """The silhouette of a head or of a bare brain."""
    depth = template().maps["depth"] + (_SCALP_MM if skull else 0)
    region = (depth > _OUTLINE_DEPTHS_MM[0]) & (depth < _OUTLINE_DEPTHS_MM[1])
    if skull:
        region &= _vault() | (depth > _SCALP_MM)
    return _template_points([_within(_SCALP_MM if skull else 0)], region, 5.0, 6, shading=False)


@cache
def tissue_points(sigma: float, stride: int, *, skull: bool) -> TemplatePoints:
    """The tissues, and the layers around them, blurred by `sigma` mm."""
    maps = template().maps
    depth = maps["depth"]
    layers = [maps["grey"], maps["white"], maps["csf"]]
    region = depth > -_SKULL_MM
    if skull:
        layers += _outer_layers()
        region |= _vault() & (depth > -_SKULL_MM - _BLUR_REACH_SIGMAS * sigma)
    return _template_points(layers, region, sigma, stride, shading=True)


@dataclass(frozen=True, eq=False)
class Target:
    """An image to match, with the (3, 4) map from mm about its middle to its voxel index."""

    image: Image
    to_index: Image

    def sample(self, pose: Image, points: Image) -> tuple[Image, Mask]:
        """The image at posed template points, and which of them are in view."""
        index = (self.to_index @ pose).astype(np.float32) @ points
        return sample_linear(self.image, index), in_bounds(index, self.image.shape)


def _weighted_least_squares(design: Image, weights: Image, values: Image) -> Image:
    weighted = design * weights
    normal = (weighted @ design.T).astype(float)
    ridge = 1e-6 * np.trace(normal) / len(normal) + 1e-9
    return np.linalg.solve(normal + ridge * np.eye(len(normal)), weighted @ values)


def _regress(maps: Image, values: Image, seen: Mask) -> tuple[Image, Image, Image]:
    """Robust regression: the maps' coefficients, the residuals, and each point's robust weight."""
    weights = seen.astype(np.float32)
    for _ in range(2):
        coefficients = _weighted_least_squares(maps, weights, values).astype(np.float32)
        residuals = values - coefficients @ maps
        spread = np.abs(residuals) @ weights / weights.sum() + 1e-6
        weights = seen * cauchy_weights(residuals, 3 * spread)
    return coefficients, residuals, weights


def _strain_prior(pose: Image) -> tuple[Image, Image]:
    """The normal equations that draw the pose towards a rotation and a typical size."""
    squares, axes = np.linalg.eigh(pose[:3, :3].T @ pose[:3, :3] / TYPICAL_SIZE**2)
    strain = axes * np.log(squares) / 2 @ axes.T
    change = np.eye(12).reshape(12, 3, 4)[..., :3] / _RADIUS_MM
    design = ((change + change.transpose(0, 2, 1)) / 2 / _STRAIN).reshape(12, 9)
    return design @ design.T, design @ (strain / _STRAIN).ravel()


def fit_pose(
    target: Target, model: TemplatePoints, pose: Image, steps: int, *, fix_pitch: bool = False
) -> Image:
    """Improve a (4, 4) pose, which maps mm from the template's `CENTRE` to the target's mm."""
    units = np.array([1 / _RADIUS_MM] * 3 + [1], np.float32)
    scaled = model.points * units[:, None]
    for _ in range(steps):
        values, seen = target.sample(pose, model.points)
        if np.count_nonzero(seen) < _FEWEST_POINTS:
            break
        coefficients, residuals, weights = _regress(model.maps, values, seen)
        slope = np.tensordot(coefficients[: len(model.gradients)], model.gradients, 1)
        design = np.vstack([(slope[:, None] * scaled).reshape(12, -1), model.maps])
        weighted = design * weights
        normal, gradient = (weighted @ design.T).astype(float), (weighted @ residuals).astype(float)
        noise = float(weights @ residuals**2) / _INDEPENDENT_POINTS + 1e-6
        prior_normal, prior_gradient = _strain_prior(pose)
        normal[:12, :12] += noise * prior_normal
        gradient[:12] += noise * prior_gradient
        if fix_pitch:
            normal[_PITCH, _PITCH] += np.trace(normal[:12, :12])
        normal += np.eye(len(normal)) * (noise / _LONGEST_STEP_MM**2 + 1e-7 * np.trace(normal))
        step = -np.linalg.solve(normal, gradient)[:12].reshape(3, 4)
        length = float(np.linalg.norm(step))
        step *= _LONGEST_STEP_MM / max(length, _LONGEST_STEP_MM)
        pose = pose + pose[:, :3] @ (step * units)
        if length < _TOLERANCE_MM:
            break
    return pose


def tissue_correlation(target: Target, model: TemplatePoints, pose: Image) -> tuple[float, float]:
    """How well `tissue_points` explain the image: all over, and within the brain alone.

    Each is a correlation from 0 to 1. Any ellipsoid scores well on the first; the second needs
    ventricles and white matter in their places.
    """
    values, seen = target.sample(pose, model.points)
    within = seen & model.interior
    if np.count_nonzero(within) < _FEWEST_POINTS:
        return 0.0, 0.0
    constant = len(model.gradients)
    place = model.points[:3] / _RADIUS_MM
    shading = np.vstack([model.points[3:], place, place**2])
    return (
        _partial_correlation(model.maps[constant : constant + 1], model.maps, values, seen),
        _partial_correlation(shading, np.vstack([model.maps[:2], shading]), values, within),
    )


def outline_correlation(target: Target, model: TemplatePoints, pose: Image) -> float:
    """The correlation between `outline_points` and a silhouette, where it is in view."""
    values, seen = target.sample(pose, model.points)
    if np.count_nonzero(seen) < _FEWEST_POINTS or np.ptp(values[seen]) < 0.5:
        return 0.0
    return float(np.corrcoef(values[seen], model.maps[0, seen])[0, 1])


def _partial_correlation(reduced: Image, full: Image, values: Image, seen: Mask) -> float:
    before, after = (np.abs(_regress(maps, values, seen)[1]) @ seen for maps in (reduced, full))
    return float(np.sqrt(max(0, 1 - (after / before) ** 2))) if before > _FLAT * seen.sum() else 0.0
