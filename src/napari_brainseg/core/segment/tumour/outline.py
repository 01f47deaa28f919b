"""Clustering draws the outline, in a slice or a volume.

The tumour's voxels are clustered, and so are those around it. Each voxel near the border then
goes to the side whose clusters explain it better, with its neighbours as a prior.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from napari_brainseg.core.arrays import Image, Mask, Seed, Spacing
from napari_brainseg.core.cluster.fitting import TooFewValuesError, fit, needs_known
from napari_brainseg.core.cluster.summary import evenly_ranked
from napari_brainseg.core.morphology import dilate, erode
from napari_brainseg.core.progress import announce
from napari_brainseg.core.segment.tumour.local import mean_within
from napari_brainseg.core.smoothing import gaussian

_SAMPLES = 2000
K = dict(k=3, sg=3.0, it=2, w=1.0, cap=4.0, ps=0.6, bw=10.0, off=0.0, reg=0.1, pc=0.01, band=6.0)


def clusters_of(points: Image, method: str, k: int, rng: Seed) -> np.ndarray:
    """Each of the (n, D) points' cluster, from 0 by rising first channel."""
    known = None
    if needs_known(method):
        # No class is truly known, so the two ends of the first channel stand in.
        low, high = np.percentile(points[:, 0], [15, 85])
        known = (points[:, 0] <= low) + 2 * (points[:, 0] > high)
    try:
        if known is not None and known.max() < 2:
            raise TooFewValuesError
        return fit(points, method, k, known=known, rng=rng).predict(points)
    except TooFewValuesError:
        return np.zeros(len(points), np.uint8)


def _log_likelihood(features: Image, side: Mask, targets: Image, method: str, rng: Seed) -> Image:
    """How well the (D, n) `targets` fit one Gaussian per cluster of the `side`'s features."""
    points = evenly_ranked(features[:, side].T, _SAMPLES)
    clusters = clusters_of(points, method, K["k"], rng)
    density = np.full(targets.shape[1], 1e-9, np.float32)
    for cluster in np.unique(clusters):
        members = points[clusters == cluster]
        mean = members.mean(axis=0)
        spread = np.cov(members.T, ddof=0) + K["reg"] * np.eye(len(mean))
        whiten = np.linalg.inv(np.linalg.cholesky(spread)).astype(np.float32)
        offsets = whiten @ targets
        offsets -= (whiten @ mean).astype(np.float32)[:, None]
        distances = np.minimum(np.einsum("dn,dn->n", offsets, offsets), 100)
        height = len(members) / len(points) * np.prod(np.diag(whiten))
        density += np.float32(height) * np.exp(-0.5 * distances)
    return np.log(density)


def draw_outline(
    images: Sequence[Image], region: Mask, brain: Mask, spacing: Spacing, *, method: str, rng: Seed
) -> Image:
    """Move a rough outline to where the intensities say that it is.

    Parameters
    ----------
    images : sequence of (M, N[, P]) ndarray
        The contrasts, in units of about one standard deviation of healthy tissue.
    region, brain : (M, N[, P]) ndarray of bool
        The rough tumour, and where tumour may be.
    spacing : tuple of float
    method : str
        The clustering method.
    rng : int or Generator

    Returns
    -------
    probability : (M, N[, P]) ndarray of float32
        Above one half in the tumour.
    """
    near = dilate(region, K["bw"], spacing) & brain
    features = np.stack([np.clip(image[near], -8, 10) for image in images])
    border = dilate(region, K["band"], spacing) & ~erode(region | ~brain, K["band"], spacing) & brain
    targets = features[:, border[near]]
    probability = region.astype(np.float32)
    for _ in range(K["it"]):
        announce("Drawing the outline")
        inside = region[near]
        if inside.all() or not inside.any():
            break
        tumour, rest = (
            _log_likelihood(features, side, targets, method, rng) for side in (inside, ~inside)
        )
        prior = mean_within(region, brain, K["sg"], spacing)
        odds = logit(np.clip(prior, K["pc"], 1 - K["pc"]))
        odds[border] += K["w"] * np.clip(tumour - rest, -K["cap"], K["cap"]) + K["off"]
        odds = gaussian(odds, K["ps"], spacing)
        region = near & (odds > 0)
        probability = expit(odds) * near
    return probability
