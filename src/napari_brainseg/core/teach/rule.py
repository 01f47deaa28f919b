"""A taught rule: a network that shortlists voxels, one that labels them, and how it decides."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from napari_brainseg.core.arrays import Image, Labels
from napari_brainseg.core.detect.candidates import Candidates
from napari_brainseg.core.learning.features import Features
from napari_brainseg.core.learning.networks import Network
from napari_brainseg.core.teach.prior import Prior


def chance_of(coarse: Candidates, gate: Network, prior: Prior) -> Image:
    """On the working grid, the probability that a voxel holds some of a label."""
    chance = np.zeros(coarse.grid.share.shape, np.float32)
    chance.put(coarse.index, expit(gate(prior.added_to(coarse.features))[0]))
    return chance


@dataclass(frozen=True)
class Decision:
    """How probabilities become labels.

    Attributes
    ----------
    values : tuple of int
        The user's labels.
    matched : mapping of int to int
        The user's label for each of the built-in pipeline's that has one.
    weight : float
        The taught network's share of the answer. The rest is the built-in pipeline's.
    cut : float
        The probability above which a voxel is labelled.
    """

    values: tuple[int, ...]
    matched: Mapping[int, int]
    weight: float
    cut: float

    def blended(self, taught: Image, features: Features) -> Image:
        """The (R, n) probabilities of any label and, if there are several, of each."""
        blend = np.float32(self.weight) * taught
        for part, value in self.matched.items():
            share = (1 - self.weight) * np.float32(features.get(f"built-in label {part}", 0))
            blend[0] += share
            if len(self.values) > 1:
                blend[1 + self.values.index(value)] += share
        return blend

    def numbers(self, blend: Image) -> Labels:
        """Each voxel's place among the `values`, from 1, or 0."""
        return (blend[0] > self.cut) * (1 + blend[1:].argmax(axis=0) if len(blend) > 1 else 1)


def expected_dice(chance: Image, found: Labels, counts: Image | float = 1.0) -> float:
    """The Dice of what was `found`, if each voxel's `chance` is right. Each stands for `counts`."""
    chance, inside = chance * counts, (found > 0) * counts
    return float(2 * chance[found > 0].sum() / (chance.sum() + inside.sum() + 1e-6))
