"""The search on the working grid: score every voxel, the likely ones again, then each piece."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from napari_brainseg.core.anatomy.working_grid import WorkingGrid
from napari_brainseg.core.arrays import Image, Index, Labels, Mask
from napari_brainseg.core.detect.rules import CURRENT, Rules
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.learning.features import (
    Features,
    appearance,
    context,
    growth_maps,
    log_odds,
    rows_of,
)
from napari_brainseg.core.learning.networks import Network, Networks
from napari_brainseg.core.learning.normalising import Normalised
from napari_brainseg.core.ndimage.morphology import dilate, fill_holes
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.progress import announce

# These values were set by hand. They shape the features, so taught models depend on them.
# A voxel is scored again within the margin of this probability, or at half of it after smoothing.
_LIKELY, _MARGIN_MM, _SMOOTH_MM = 0.25, 2.5, 5
_GROWN_SHARE = 0.05  # or where this much of its neighbourhood is in the grown region
_PIECE_LEVEL = 0.35  # the probability at a piece's edge
_FRINGE_MM = 5.0  # kept around an accepted piece


@dataclass(frozen=True, eq=False)
class Candidates:
    """Some voxels of the working grid, by flat `index`, and their features."""

    grid: WorkingGrid
    contrasts: Mapping[str, Normalised]
    index: Index
    features: Features

    @classmethod
    def everywhere(cls, grid: WorkingGrid, contrasts: Mapping[str, Normalised]) -> "Candidates":
        announce("Computing features")
        index = np.flatnonzero(grid.brain)
        return cls(grid, contrasts, index, appearance(grid, contrasts, index))

    def scored(self, network: Network) -> Image:
        """The (R, ...) probability of each region, the whole lesion first. It is 0 elsewhere."""
        return network.probabilities(self.features, self.index, self.grid.brain.shape)

    def narrowed(self, regions: Image) -> "Candidates":
        """Those in and around what a pass found likely, with its findings as further features."""
        spacing = self.grid.spacing
        likely = regions[0] > _LIKELY
        near = dilate(likely, _MARGIN_MM, spacing)
        near |= gaussian(regions[0], _SMOOTH_MM, spacing) > _LIKELY / 2
        grown, flair = {}, self.contrasts.get("flair")
        # Only a tumour, whose model has several regions, is one solid mass.
        if flair is not None and flair.covered is None and len(regions) > 1:
            grown = growth_maps(self.grid, flair.image, regions[0])
            near |= grown.get("region 3", 0) > _GROWN_SHARE
        rows = np.flatnonzero(fill_holes(near).take(self.index))
        index = self.index[rows]
        features = rows_of(self.features, rows) | context(self.grid, self.contrasts, regions, index)
        features |= {f"grown {key}": each.take(index).astype("f4") for key, each in grown.items()}
        return Candidates(self.grid, self.contrasts, index, features)


@dataclass(frozen=True, eq=False)
class Pieces:
    """The separate pieces of the last pass's `regions`."""

    candidates: Candidates
    regions: Image
    classify: Callable[["Pieces"], Image]
    rules: Rules = CURRENT

    @cached_property
    def labels(self) -> Labels:
        return pieces_of(self.regions[0] > _PIECE_LEVEL)[0]

    @cached_property
    def features(self) -> Features:
        """Each piece's size and certainty, and the means of its voxels' features."""
        found = self.candidates
        piece = self.labels.take(found.index)
        rows = np.flatnonzero(piece)
        rows = rows[np.argsort(piece[rows], kind="stable")]
        sizes = np.bincount(piece[rows])[1:].astype(np.float32)
        starts = (np.cumsum(sizes) - sizes).astype(int)
        # With intensities, the network would overfit its few patients.
        shapes = {
            name: values
            for name, values in found.features.items()
            if name.endswith("given") or name.split()[0] not in found.contrasts
        }
        voxels = rows_of(shapes, rows)
        for number, region in enumerate(self.regions):
            voxels[f"odds {number}"] = log_odds(region.take(found.index[rows]))
        features: Features = {"size": np.log(sizes), "share": np.log(sizes / sizes.sum())}
        for name, values in voxels.items():
            if not isinstance(values, np.ndarray):
                features[name] = values
                continue
            features[name] = np.add.reduceat(values, starts) / sizes
            if name.startswith("odds"):
                features[f"highest {name}"] = np.maximum.reduceat(values, starts)
        return features | {"count": float(np.log1p(len(sizes)))}

    @cached_property
    def probas(self) -> Image:
        """The probability that each piece, from piece 1, is a true lesion."""
        return self.classify(self) if self.labels.any() else np.zeros(0, np.float32)

    @cached_property
    def accepted(self) -> Mask:
        """Which pieces are outlined. Beside a tumour, an enhancing one needs less evidence."""
        rules, t2 = self.rules, self.candidates.contrasts.get("t2")
        accepted = self.probas > rules.piece
        if len(self.regions) == 1 and t2 and t2.covered is None:
            brightness = ndi.mean(t2.image, self.labels, np.arange(len(accepted)) + 1)
            accepted &= brightness > rules.plaque_t2
        if len(self.regions) > 1 and accepted.any():
            if self.candidates.contrasts.keys() == {"flair"}:
                superficial = self.features["white"] < rules.deep_white
                accepted &= superficial | (self.probas > rules.deep_white_piece)
            least = rules.enhancing_piece
            enhances = self.features[f"highest odds {len(self.regions) - 1}"] > log_odds(least)
            accepted |= enhances & (self.probas > least)
        return accepted

    def only(self, kept: Mask) -> Image:
        """The regions in and around the pieces that are `kept`, from piece 1."""
        own = np.append(False, kept).take(self.labels)
        near = dilate(own, _FRINGE_MM, self.candidates.grid.spacing)
        return self.regions * (near & (own | (self.labels == 0)))


def search(candidates: Candidates, networks: Networks, rules: Rules = CURRENT) -> Pieces:
    """Score every candidate voxel, then the likely ones again with features of their context."""
    announce("Scoring the brain")
    regions = candidates.scored(networks["appearance"])
    announce("Scoring the candidates")
    candidates = candidates.narrowed(regions)
    # A common set of contrasts may have a network of its own.
    network = networks.get(" ".join(["context", *candidates.contrasts]), networks["context"])
    return Pieces(
        candidates,
        candidates.scored(network),
        lambda pieces: expit(networks["pieces"](pieces.features)[0]),
        rules,
    )
