"""The outline at the scan's own resolution, drawn by clustering.

The lesion's surroundings and each of its parts are clustered in all contrasts. How much better one
side's clusters explain a voxel than the other's is weighed with the networks' coarse probability.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from napari_brainseg.core.anatomy.working_grid import STEP_MM, Window
from napari_brainseg.core.arrays import Image, Index, Labels, Mask, Seed
from napari_brainseg.core.cluster.fitting import TooFewValuesError, fit, needs_known
from napari_brainseg.core.cluster.summary import evenly_ranked
from napari_brainseg.core.detect.candidates import Candidates
from napari_brainseg.core.learning.features import Features, log_odds, relative, rows_of
from napari_brainseg.core.learning.networks import Network
from napari_brainseg.core.ndimage.morphology import erode
from napari_brainseg.core.ndimage.neighbourhoods import enclosed_by
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.progress import announce
from napari_brainseg.core.threads import in_parallel

# These values were set by hand. They shape the features, so taught models depend on them.
_SAMPLES, _FEWEST_SAMPLES = 400, 8
_CLUSTERS = 2  # in each part
_PRIOR_MM = 3.0
_LEAST_VARIANCE = 0.05
_SURE = 0.02  # A coarse probability within this of 0 or 1 is not scored again.
_LOWEST_THRESHOLD = 0.2
_SOLID_PLAQUE = 0.85  # Above this, a plaque keeps its coarse probability.
# A voxel is within a solid tumour if this share of its rays meet this probability.
_ENCLOSED, _WALL = 0.7, 0.4
_COARSE_FEATURES = ("white 5", "csf 5", "depth", "brain 2", "thickness", "region 0 8")
_COARSE_OF_CONTRAST = ("given", "2", "low", "high", "healthy", "lesion", "part")


@dataclass(frozen=True, eq=False)
class Border:
    """The voxels of a window, by flat `index`, of which the coarse `regions` are unsure."""

    window: Window
    regions: Image
    index: Index
    features: Features

    def drawn(self, network: Network) -> Image:
        """The (R, ...) probabilities in the window."""
        regions = self.regions.copy()
        for region, odds in zip(regions, network(self.features), strict=True):
            region.put(self.index, expit(odds))
        # The network has seen no plaque's interior beyond a few mm, and must not hollow one.
        solid = (self.regions > _SOLID_PLAQUE) & (len(regions) == 1)
        np.copyto(regions, self.regions, where=solid)
        return regions


def best_dice_mask(probability: Image, pieces: Labels) -> Mask:
    """In each piece, the voxels that give the highest Dice to expect.

    The threshold is half that Dice (Lipton, Elkan and Naryanaswamy 2014), so it is lower in a
    small or faint lesion, where no voxel is sure.
    """
    index = np.flatnonzero((pieces > 0) & (probability > _SURE))
    piece, proba = pieces.take(index), probability.take(index)
    total = partial(np.bincount, minlength=piece.max(initial=0) + 1)
    expected = total(piece, proba)
    # It never passes a half, so only the voxels below that need be counted again.
    low = np.flatnonzero(proba <= 0.5)
    low_piece, low_proba = piece[low], proba[low]
    sure_hits, sure = expected - total(low_piece, low_proba), total(piece) - total(low_piece)
    kept = low_proba > _LOWEST_THRESHOLD
    for _ in range(3):
        hits, taken = sure_hits + total(low_piece, low_proba * kept), sure + total(low_piece, kept)
        threshold = np.maximum(hits / (taken + expected + 1e-6), _LOWEST_THRESHOLD)
        kept = low_proba > threshold[low_piece]
    found = np.zeros(pieces.shape, bool)
    found.put(np.delete(index, low[~kept]), True)
    return found


def border_of(
    images: Mapping[str, Image], candidates: Candidates, regions: Image, method: str, rng: Seed
) -> Border:
    """Bring the working grid's `regions` to the resolution of the head's `images`."""
    announce("Drawing the outline")
    grid = candidates.grid
    window = grid.window(regions[0] > _SURE, STEP_MM)
    brain = window.cut(grid.fine_brain) >= 0.5
    fine = np.stack([window.upsample(region) * brain for region in regions])
    near = np.flatnonzero(fine[0] > _SURE)
    shares = np.stack([region.take(near) for region in fine])
    unsure = np.flatnonzero((np.abs(shares - 0.5) < 0.5 - _SURE).any(axis=0))
    index, under = near[unsure], window.nearest().take(near)
    # A voxel just beyond the candidates takes the coarse features of the next one.
    rows = np.searchsorted(candidates.index, under[unsure]).clip(max=len(candidates.index) - 1)
    wanted = [f"{name} {key}" for name in images for key in _COARSE_OF_CONTRAST]
    wanted = [name for name in (*_COARSE_FEATURES, *wanted) if name in candidates.features]
    features = rows_of({name: candidates.features[name] for name in wanted}, rows)
    for number, region in enumerate(regions):
        features[f"odds {number}"] = log_odds(shares[number, unsure])
        features[f"around {number}"] = gaussian(region, 2.5, grid.spacing).take(under[unsure])

    def sampled(name: str) -> tuple[Image, Image]:
        contrast = candidates.contrasts[name]
        image = contrast.within(window, images[name]) * brain
        covered = 1 if contrast.covered is None else contrast.covered.take(under)
        return image.take(near) * covered, gaussian(image, 1, window.spacing).take(near) * covered

    points, names = [], list(candidates.contrasts)
    for name, (plain, smooth) in zip(names, in_parallel(sampled, names), strict=True):
        points.append((plain + smooth) / 2)
        features[f"{name} 0"], features[f"{name} 1"] = plain[unsure], smooth[unsure]
        features[f"{name} relative"] = relative(
            points[-1][unsure], features[f"{name} healthy"], features[f"{name} lesion"]
        )
    features |= _cluster_odds(np.stack(points), shares, unsure, method, rng)
    return Border(window, fine, index, features)


def clustered_outline(
    images: Mapping[str, Image], candidates: Candidates, whole: Image, method: str, rng: Seed
) -> Mask:
    """A solid tumour on the head's grid, whose edge the clusters alone decide.

    In FLAIR alone this beats the fitted outline, which leaves out cysts and faint tumour.
    """
    grid, drawn = candidates.grid, np.zeros_like(candidates.grid.fine_brain)
    whole = np.minimum(whole / np.percentile(whole[whole >= whole.max() / 3], 75), 1)
    for _ in range(2):
        inside = erode(enclosed_by(whole > _WALL) > _ENCLOSED, STEP_MM, grid.spacing) & grid.brain
        prior = gaussian(np.where(inside, 0.99, whole), _PRIOR_MM, grid.spacing)
        border = border_of(images, candidates, prior[None], method, rng)
        odds = border.features["odds 0"] + np.clip(border.features["clusters 0"], -4, 4)
        border.regions[0].put(border.index, expit(odds))
        smooth = gaussian(border.regions[0], 0.8, border.window.spacing)
        drawn[border.window.box] = border.window.restored(smooth) > 0.5
        whole = grid.downsample(drawn)
    return drawn & grid.fine_brain


def _cluster_odds(points: Image, shares: Image, unsure: Index, method: str, rng: Seed) -> Features:
    """For each region, how much better its clusters explain the `unsure` of the (D, n) points
    than do those of the rest. The regions lie one within another."""
    nesting = np.cumprod(shares > 0.5, axis=0).sum(axis=0)
    targets = points[:, unsure]
    densities = np.full((len(shares) + 1, len(unsure)), 1e-4, np.float32)
    for part, density in enumerate(densities):
        members = np.flatnonzero(nesting == part)
        if len(members) >= _FEWEST_SAMPLES:
            announce("Drawing the outline")
            sample = evenly_ranked(points[:, members].T, _SAMPLES)
            density += _density(sample, targets, method, rng)
    return {
        f"clusters {part}": np.log(densities[part + 1 :].max(0) / densities[: part + 1].max(0))
        for part in range(len(shares))
    }


def _density(sample: Image, targets: Image, method: str, rng: Seed) -> Image:
    """One Gaussian for each cluster of the (n, D) sample, summed at the (D, m) targets."""
    clusters = _clusters_of(sample, method, _CLUSTERS, rng)
    density = np.zeros(targets.shape[1], np.float32)
    for cluster in np.unique(clusters):
        members = sample[clusters == cluster]
        mean = members.mean(axis=0)
        spread = np.cov(members.T, ddof=0) + _LEAST_VARIANCE * np.eye(len(mean))
        whiten = np.linalg.inv(np.linalg.cholesky(spread)).astype(np.float32)
        offsets = whiten @ targets
        offsets -= (whiten @ mean).astype(np.float32)[:, None]
        distances = np.minimum(np.einsum("dn,dn->n", offsets, offsets), 100)
        height = len(members) / len(sample) * np.prod(np.diag(whiten))
        density += np.float32(height) * np.exp(-0.5 * distances)
    return density


def _clusters_of(points: Image, method: str, k: int, rng: Seed) -> Labels:
    """Each of the (n, D) points' cluster, from 0 by rising first channel."""
    known = None
    if needs_known(method):
        # No class is truly known, so the two ends of the first channel stand in.
        low, high = np.percentile(points[:, 0], [1, 99])
        quarter = (high - low) / 4
        known = (points[:, 0] < low + quarter) + 2 * (points[:, 0] > high - quarter)
    if known is not None and not known.any():
        return np.zeros(len(points), np.uint8)
    try:
        return fit(points, method, k, known=known, rng=rng).predict(points)
    except TooFewValuesError:
        return np.zeros(len(points), np.uint8)
