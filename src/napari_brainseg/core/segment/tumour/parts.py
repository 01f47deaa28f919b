"""Splitting a tumour into its enhancing part, the rest of its core, and oedema."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Labels, Mask, Seed, Spacing
from napari_brainseg.core.cluster.summary import evenly_ranked
from napari_brainseg.core.morphology import bounding_box
from napari_brainseg.core.progress import announce
from napari_brainseg.core.segment.tumour.local import enclosure
from napari_brainseg.core.segment.tumour.outline import clusters_of
from napari_brainseg.core.smoothing import gaussian, resample

CORE, OEDEMA, ENHANCING = 1, 2, 3
NAMES = {CORE: "core", OEDEMA: "oedema", ENHANCING: "enhancing"}
K = dict(t1=0.5, floor=0.8, cap=3.0, small=0.1, ray=0.65, little=0.08, sm=0.5, dep=1.0)


def split(
    images: Mapping[str, Image], tumour: Mask, brain: Mask, spacing: Spacing, *, method: str, rng: Seed
) -> Labels:
    announce("Splitting the tumour")
    box = bounding_box(tumour, 4.0, spacing)
    whole = np.ascontiguousarray(tumour[box])
    some = (slice(None, None, 3 if tumour.ndim == 3 else 1),) * tumour.ndim
    healthy = brain[some] & ~tumour[some]

    def z(name: str, sigma: float) -> Image:
        values = images[name][some][healthy]
        middle = np.median(values)
        spread = 1.4826 * np.median(np.abs(values - middle))
        return np.ascontiguousarray(gaussian(images[name][box], sigma, spacing) - middle) / spread

    uptake = z("t1ce", K["sm"]) - (K["t1"] * z("t1", K["sm"]) if "t1" in images else 0)
    level = _divide(np.minimum(uptake[whole], K["cap"]), method, rng)
    enhancing = whole & (uptake > max(level, K["floor"]))
    parts, _ = ndi.label(enhancing)
    sizes = np.bincount(parts[enhancing], minlength=2)
    enhancing &= (sizes >= K["small"] * sizes.max()).take(parts)
    shape = tuple(np.clip(np.round(np.multiply(whole.shape, spacing) / 2), 1, whole.shape).astype(int))
    core = enhancing | whole & (resample(enclosure(resample(enhancing, shape) > 0.3), whole.shape) > K["ray"])
    if core.sum() < K["little"] * whole.sum():
        wet = sum(sign * z(name, 2.0) for name, sign in (("t2", 1), ("t1" if "t1" in images else "t1ce", -1)) if name in images)
        small = tuple(np.multiply(spacing, whole.shape) / shape)
        depth = resample(ndi.distance_transform_edt(resample(whole | ~brain[box], shape) > 0.5, small), whole.shape)
        score = wet / wet[whole].std() + K["dep"] * depth / depth[whole].std()
        core |= whole & (score > _divide(score[whole], method, rng))
    labels = np.zeros_like(tumour, np.uint8)
    labels[box] = np.select([enhancing, core, whole], [ENHANCING, CORE, OEDEMA])
    return labels


def _divide(values: Image, method: str, rng: Seed) -> float:
    points = evenly_ranked(values[:, None], 2000)
    upper = clusters_of(points, method, 2, rng) > 0
    return float(np.quantile(points, 1 - upper.mean()))
