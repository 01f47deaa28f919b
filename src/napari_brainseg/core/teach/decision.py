"""From the networks' probabilities to labels."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from napari_brainseg.core.arrays import Image, Labels
from napari_brainseg.core.detect.candidates import Candidates
from napari_brainseg.core.learning.features import Features
from napari_brainseg.core.learning.networks import Network
from napari_brainseg.core.teach.prior import SpatialPrior


def gate_probability(coarse: Candidates, gate: Network, prior: SpatialPrior) -> Image:
    """On the working grid, the probability that a voxel holds some of a label."""
    features = prior.added_to(coarse.features)
    return gate.probabilities(features, coarse.index, coarse.grid.share.shape)[0]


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
        The taught network's share of the probability. The rest is the built-in pipeline's.
    threshold : float
        The probability above which a voxel is labelled.
    """

    values: tuple[int, ...]
    matched: Mapping[int, int]
    weight: float
    threshold: float

    def blended(self, taught: Image, features: Features) -> Image:
        """The (R, n) probabilities of any label and, if there are several, of each."""
        blend = np.float32(self.weight) * taught
        for part, value in self.matched.items():
            share = (1 - self.weight) * np.float32(features.get(f"built-in label {part}", 0))
            blend[0] += share
            if len(self.values) > 1:
                blend[1 + self.values.index(value)] += share
        return blend

    def classes(self, blend: Image) -> Labels:
        """Each voxel's index into `values`, from 1, or 0 for background."""
        return (blend[0] > self.threshold) * (1 + blend[1:].argmax(axis=0) if len(blend) > 1 else 1)


def expected_dice(probability: Image, found: Labels, sample_weight: Image | float = 1.0) -> float:
    """The Dice of `found`, if each voxel's `probability` is calibrated."""
    probability, inside = probability * sample_weight, (found > 0) * sample_weight
    return float(2 * probability[found > 0].sum() / (probability.sum() + inside.sum() + 1e-6))
