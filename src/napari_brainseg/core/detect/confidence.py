"""How good a result is likely to be, and why it may not be."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from napari_brainseg.core.arrays import Image, Labels, Mask, Spacing
from napari_brainseg.core.detect.candidates import Pieces
from napari_brainseg.core.doubts import PART_DOUBTS
from napari_brainseg.core.evaluate.lesions import volume_in_voxels
from napari_brainseg.core.learning.features import Features, log_odds
from napari_brainseg.core.learning.networks import Network, Networks

# Below this confidence a result is doubted. Experts agree less on plaques than on tumours.
_TRUSTED = {"tumour": 0.75, "lesions": 0.6}
# An error of about this volume costs a part half its Dice at most, even if it is empty. By hand.
_SLIGHT_MM3 = 1000.0
_CAUSES = {
    "edge": "its edge is indistinct",
    "piece": "this may be healthy tissue or another disease",
    "missed": "another area looks suspicious too",
    "size": "it is unusually small or large",
    "slices": "the slices are thick",
    "contrast": "these contrasts show it poorly; FLAIR with T1ce is best",
}


def quality_features(pieces: Pieces, kept: Image, drawn: Image, inside: Mask) -> Features:
    """The features of the confidence's networks. Each name starts with a key of `_CAUSES`.

    `kept` and `drawn` are the probability of lesion before and after the outline was drawn,
    and `inside` is that outline.
    """
    found, sizes = pieces.candidates, np.bincount(pieces.labels.ravel())[1:]
    probas, accepted = pieces.probas, pieces.accepted
    true = sizes * probas
    quality: Features = {f"contrast {name}": 1.0 for name in found.contrasts}
    quality["slices"] = found.features["thickness"]
    quality["missed piece"] = float(log_odds(probas[~accepted].max(initial=0)))
    quality["missed voxel"] = float((pieces.regions[0] - kept).max())
    if not inside.any():
        return quality
    return quality | {
        "edge": float(log_odds(2 * drawn[inside].sum() / (inside.sum() + drawn.sum()))),
        "piece": float(log_odds(true[accepted].sum() / (sizes[accepted].sum() + 1e-6))),
        "missed share": float(true[~accepted].sum() / (true.sum() + 1e-6)) ** 0.5,
        "size": float(np.log(kept.sum())),
    }


def part_confidences(parts: Sequence[Image], nesting: Labels, spacing: Spacing) -> dict[str, float]:
    """The Dice that the probabilities of the core and of enhancement expect of their outlines.

    Nothing is fitted here. There are none if `parts` is empty, or if nothing was outlined.
    """
    slight, confidences = volume_in_voxels(_SLIGHT_MM3, nesting.shape, spacing), {}
    for level, (name, part) in enumerate(zip(PART_DOUBTS, parts, strict=False), 2):
        inside = nesting >= level
        hits, sizes = 2 * part[inside].sum(), inside.sum() + part.sum()
        confidences[name] = float((hits + slight) / (sizes + slight))
    return confidences if nesting.any() else {}


def assess(
    quality: Features, networks: Networks, kind: str, *, empty: bool, prior: float = 1.0
) -> tuple[float, tuple[str, ...]]:
    """A result's confidence and, if that is low, a doubt that names the main cause.

    `prior` is the probability of a lesion, if the network's Dice takes it that there is one.
    """
    network = networks["absence" if empty else "dice"]
    confidence = prior * float(expit(network(quality))[0, 0])
    if confidence >= _TRUSTED[kind]:
        return confidence, ()
    said = "Something may have been missed" if empty else "The outline may be wrong"
    return confidence, (f"{said}: {cause_of_doubt(quality, network)}. Check it.",)


def cause_of_doubt(quality: Features, network: Network) -> str:
    """The group of features that most lowers the confidence, whose network is linear."""
    costs = {name.split()[0]: 0.0 for name in network.names}
    for name, usual, weight in zip(
        network.names, network.typical, network.layers[0][0], strict=False
    ):
        costs[name.split()[0]] += float(weight * (quality.get(name, 0.0) - usual))
    return _CAUSES[min(costs, key=costs.__getitem__)]
