"""Signs that a volume is no MRI of a head, or that its stated voxel size is wrong."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Mask, Spacing
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.ndimage.smoothing import resample
from napari_brainseg.core.registration.affine import Registration
from napari_brainseg.core.registration.pyramid import coarse_shape
from napari_brainseg.core.registration.silhouette import silhouette_of
from napari_brainseg.core.registration.template import template
from napari_brainseg.core.registration.transforms import rescaling, voxel_size

_SAMPLES = 40_000
# Some converters leave out the intercept, so that water is stored as 1024.
_WATER = (0, 1024)
_AIR_HU, _BELOW_FAT_HU, _TISSUE_HU, _BONE_HU = -900, -200, (-10, 90), 300
_CT_AIR, _CT_TISSUE, _CT_BONE = 0.05, 0.35, 0.03  # least shares: of the image, and of the body
_SHORTEST_HEAD_MM, _FEWEST_SLICES, _TEXTURE_MM, _LARGEST_SIDE = 100, 10, 1.5, 160
_LAGS = (1, 2, 3, 5, 8, 13)  # voxels
_SHORT_SIDE = 0.7  # of the field of view's middle side
# Each pair is the limit of a doubt and of a refusal.
# Slabs of real heads reach a roughness of 1.33, and whole heads a distortion of 1.68.
_ROUGHNESS, _DISTORTION = (1.55, 1.7), (1.8, 1.95)
# A newborn's brain has about 400 mL, and a large adult's 1,900.
_LEAST_ML, _MOST_ML = (650, 300), (3200, 4000)
_ABRUPT = 0.5  # the change in area between slices, over the largest area, that shows a cut
_NORMAL_ROUGHNESS = 1.1
_ADULT_ML, _SOMEWHAT_DISTORTED = 700, 1.6
# Chosen on 359 real volumes, with slabs, thick slices and artefacts, and 125 generated limbs,
# balls, boxes and phantoms. Only real ones passed this fit or score.
_SURE_FIT, _SURE_SCORE = 0.4, 1.1
# The 95th percentile of detail over its median: 2.9 in random texture, over 6 in even parts with
# sharp edges, and between them in a brain.
_BRAIN_TAIL = 4.3
_FIT_WEIGHT, _TAIL_WEIGHT, _DISTORTION_WEIGHT = 0.5, 0.4, 0.3
# The limits of a doubt and of a refusal. Real volumes reached 0.83, and 0.76 with added ghosting.
DOUBTFUL_HEAD_SCORE, LEAST_HEAD_SCORE = 0.82, 0.75
_PRISM_MM, _PRISM_STEP_MM = 100, 4.0
_PRISM_SHARE = 0.94  # Real slabs reached 0.9, and cylinders and boxes at least 0.96.
_LEAST_IN_VIEW = 0.5  # Of the brain. Real slabs that show less may match as poorly as a phantom.
_DETAIL_SIGMAS, _DEPTHS_MM = (0.8, 3.0), (4, 8)  # The first are in template voxels.


class Objection(NamedTuple):
    """A reason to doubt an input. A `certain` one is a reason to refuse it."""

    text: str
    certain: bool


def is_in_hounsfield_units(image: Image) -> bool:
    """Whether an (M, N[, P]) image has air 1,000 below a narrow peak of tissue, as a CT does."""
    stride = int(np.ceil((image.size / _SAMPLES) ** (1 / image.ndim)))
    values = image[(slice(None, None, stride),) * image.ndim]
    for water in _WATER:
        units = values - water
        air, body = units < _AIR_HU, np.count_nonzero(units >= _AIR_HU)
        tissue = np.count_nonzero((units > _TISSUE_HU[0]) & (units < _TISSUE_HU[1]))
        # An MRI can have a peak near 1,024 too, but has no bone above it and no gap below.
        bone, between = np.sum(units > _BONE_HU), np.sum(~air & (units < _BELOW_FAT_HU))
        typical = not water or (bone > _CT_BONE * body and between < 0.5 * tissue)
        if air.mean() > _CT_AIR and tissue > _CT_TISSUE * body and typical:
            return True
    return False


def head_score(image: Image, spacing: Spacing, found: Registration) -> float:
    """The template's match, less what is unlike a brain in the texture and the proportions.

    Any round thing matches the template's outline, and a large tumour spoils its pattern, so
    neither tells a head by itself. It is 1 if the match is sure, or too little is in view to tell.
    """
    if found.fit > _SURE_FIT or found.score > _SURE_SCORE:
        return 1.0
    depth, shape = (
        template().maps["depth"],
        coarse_shape(image.shape, spacing, template().spacing[0]),
    )
    matrix = np.linalg.solve(found.to_template @ rescaling(image.shape, shape), template().affine)
    moved = ndi.affine_transform(
        resample(image, shape), matrix, 0, depth.shape, np.float32, order=1, cval=np.nan
    )
    brain, deep = (np.isfinite(moved) & (depth > mm) for mm in _DEPTHS_MM)
    if deep.sum() < _LEAST_IN_VIEW * np.sum(depth > _DEPTHS_MM[1]):
        return 1.0
    if _prism_share(image, spacing) > _PRISM_SHARE:
        return 0.0
    fine, broad = (
        ndi.gaussian_filter(np.where(brain, moved, 0), sigma)[deep]
        / ndi.gaussian_filter(brain.astype(np.float32), sigma)[deep]
        for sigma in _DETAIL_SIGMAS
    )
    median, high = np.percentile(np.abs(fine - broad), [50, 95]) + np.finfo(np.float32).tiny
    tail_error = abs(np.log(high / median / _BRAIN_TAIL))
    penalty = _TAIL_WEIGHT * tail_error + _DISTORTION_WEIGHT * np.log(found.distortion)
    return float(found.score + _FIT_WEIGHT * found.fit - penalty)


def _prism_share(image: Image, spacing: Spacing) -> float:
    """The most of a silhouette's cross-section that lasts along an axis: 1 in a cylinder or box."""
    shape = coarse_shape(image.shape, spacing, _PRISM_STEP_MM)
    solid, shares = silhouette_of(resample(image, shape)).solid, [0.0]
    for axis, mm in enumerate(np.multiply(image.shape, spacing) / shape):
        sections, length = np.moveaxis(solid, axis, 0), round(_PRISM_MM / mm)
        for start in range(len(sections) - length + 1):
            run = sections[start : start + length]
            # What fills the field of view has no outline of its own.
            if 0 < (covered := run.any(axis=0)).mean() < _PRISM_SHARE:
                shares.append(run.all(axis=0).sum() / covered.sum())
    return max(shares)


def _stated_size(spacing: Spacing) -> str:
    return f"The voxel size is stated as {' × '.join(f'{mm:.3g}' for mm in spacing)} mm"


def _roughness(image: Image, spacing: Spacing, axis: int) -> float:
    """How many mm within a slice change the image as much as one stated mm along `axis` does."""
    field = np.multiply(image.shape, spacing)
    shape = np.minimum(np.round(field / _TEXTURE_MM), np.minimum(image.shape, _LARGEST_SIDE))
    shape = np.maximum(shape, 1)
    shape[axis] = image.shape[axis]
    small, steps = resample(image, shape.astype(int).tolist()), field / shape

    def change(along: int, lag: int) -> float:
        lines = np.moveaxis(small, along, 0)
        return float(np.abs(lines[lag:] - lines[:-lag]).mean()) if lag < len(lines) else 0.0

    lag = max(1, round(_TEXTURE_MM / steps[axis]))
    across, distances = change(axis, lag), []
    for other in {0, 1, 2} - {axis}:
        changes = [0.0]
        while len(changes) <= len(_LAGS) and changes[-1] < across:
            changes.append(max(changes[-1], change(other, _LAGS[len(changes) - 1])))
        if changes[-1] < across:  # Nothing within a slice is as rough, so this is no anatomy.
            return 0.0
        distances.append(steps[other] * np.interp(across, changes, [0, *_LAGS][: len(changes)]))
    return float(min(distances) / (lag * steps[axis]))


def slices_too_thin(image: Image, spacing: Spacing) -> Objection | None:
    """Whether a stack too short for a head changes between slices as if they were thicker.

    A brain is about as rough in every direction, so this tells a squashed head from a slab of one.
    `image` is (M, N, P), and `spacing` is its stated voxel size in mm.
    """
    field = np.multiply(image.shape, spacing)
    axis = int(field.argmin())
    short = field[axis] < _SHORTEST_HEAD_MM < _SHORT_SIDE * np.median(field)
    if not short or min(image.shape) < _FEWEST_SLICES or spacing[axis] > _TEXTURE_MM:
        return None
    roughness = _roughness(image, spacing, axis)
    if roughness < _ROUGHNESS[0]:
        return None
    return Objection(
        f"{_stated_size(spacing)}, which makes the scan only {field[axis]:.0f} mm thick, but its "
        "slices differ as much thicker ones do. Its volumes would be too small.",
        roughness >= _ROUGHNESS[1],
    )


def _is_cut_off(image: Image, brain: Mask, axis: int) -> bool:
    """Whether the brain's image ends abruptly along an axis, and does not taper."""
    areas = np.moveaxis(brain & (image != 0), axis, 0).sum(axis=(1, 2))
    return bool(np.abs(np.diff(areas, prepend=0, append=0)).max() > _ABRUPT * areas.max())


def wrong_size(image: Image, brain: Mask, to_template: Image, spacing: Spacing) -> Objection | None:
    """Whether the stated `spacing` in mm gives the brain a size or shape that none has.

    `image` and `brain` are (M, N, P), and `to_template` takes their indices to template mm.
    """
    zoom = np.divide(voxel_size(to_template), spacing)
    standard = template().maps["brain"].sum() * np.prod(template().spacing) / 1000
    millilitres, distortion = standard / zoom.prod(), zoom.max() / zoom.min()
    # A small brain may be a child's, but not if it is also flattened.
    squashed = millilitres < _ADULT_ML and distortion > _SOMEWHAT_DISTORTED
    doubtful, certain = (
        squashed or distortion > most_distorted or not least < millilitres < most
        for most_distorted, least, most in zip(_DISTORTION, _LEAST_ML, _MOST_ML, strict=True)
    )
    if not doubtful:
        return None
    # The template may have shrunk to fit what is left of a brain, so the texture must agree.
    axis = int(zoom.argmax())
    cut = _LEAST_ML[0] < millilitres < _MOST_ML[0] and _is_cut_off(image, brain, axis)
    shown = image[bounding_box(brain & (image != 0))]  # The cut itself is rough.
    if cut and _roughness(shown, spacing, axis) < _NORMAL_ROUGHNESS:
        return None
    likely = " × ".join(f"{mm / 1.1:.2g}" for mm in voxel_size(to_template))
    return Objection(
        f"{_stated_size(spacing)}, which gives a brain of about {millilitres:,.0f} mL"
        f"{', and flattens it' * bool(distortion > _SOMEWHAT_DISTORTED)}. "
        f"An adult's would have voxels of about {likely} mm.",
        certain,
    )
