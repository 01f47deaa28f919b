"""The hyperparameters of a model's two networks, for each kind of label that it may be taught.

Every value here was set by hand, on the scans that docs/teaching.md scores.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_brainseg.core.learning.fitting import Hyperparameters
from napari_brainseg.core.teach.prior import spatial_overlap
from napari_brainseg.core.teach.training_case import TrainingCase


class Preset(NamedTuple):
    """For the `gate`, which selects candidate voxels, and for the network that labels them."""

    gate: Hyperparameters
    voxels: Hyperparameters


_CONTRAST = r"(flair|t2|t1ce|t1|pd)"
# With whole-scan features or raw coordinates, a network overfits its few patients.
_GATE = Hyperparameters((24,), 8e4, 1e-3, 256, r"(?!thickness|breadth|symmetry|place).*")
_CONTEXT = rf"fine.*|{_CONTRAST} (2|4|mirror 4)|white|csf|depth"
# With wider features, a structure larger than those taught gets a hollow centre.
_LOCAL = rf"fine white.*|fine {_CONTRAST}( 1.*| 2 (slope|across|out|forward|up))?"

# For a built-in result that is good already.
_BUILT_IN = r"built-in.*|region . (0|2|4|enclosed)|.*relative"
ADJUSTMENT = Preset(_GATE, Hyperparameters((32, 16), 3e5, 4e-3, 384, f"{_CONTEXT}|{_BUILT_IN}"))
_ANATOMY = rf"{_CONTEXT}|ventricle.*|white 5|csf 5|aside"
_FROM_SCRATCH = Hyperparameters((48, 24), 8e5, 1e-3, 384, _ANATOMY)
LESION = Preset(replace(_GATE, hidden=(32, 16), samples_seen=1.6e5), _FROM_SCRATCH)
# Lesions that favour some locations, as age-related ones do.
SCATTERED = LESION._replace(voxels=replace(_FROM_SCRATCH, features=f"{_ANATOMY}|place [12]"))
STRUCTURE = Preset(
    Hyperparameters((32, 16), 1e5, 1e-3, 256, rf"(prior|built-in).*|{_CONTRAST} (0|2|low|high)"),
    Hyperparameters((48, 24), 5e5, 4e-3, 384, rf"(prior|built-in).*|{_LOCAL}"),
)

# Above this Dice, a built-in pipeline's result is only adjusted.
_GOOD_DICE, _GOOD_TUMOUR_DICE = 0.7, 0.4
# The least `spatial_overlap` of the labels: between patients, and between one's hemispheres.
_AS_STRUCTURE, _AS_SCATTERED = (0.7, 0.9), (0.3, 0.6)


def choose_preset(
    cases: Sequence[TrainingCase], pipeline: str | None, dice: float, structure: bool | None
) -> Preset:
    """`dice` is the pipeline's Dice, and `structure` is what the user said, if anything."""
    clouds = {
        case.patient: np.hstack([points for points, _ in case.clouds.values()])
        for case in cases
        if case.clouds
    }
    overlap, single = spatial_overlap(list(clouds.values())) if clouds else 0, len(clouds) == 1
    if structure is None:
        in_all = all(case.clouds for case in cases)
        structure = pipeline is None and in_all and overlap > _AS_STRUCTURE[single]
    if structure and clouds:
        return STRUCTURE
    if dice > (_GOOD_TUMOUR_DICE if pipeline == "tumour" else _GOOD_DICE):
        return ADJUSTMENT
    return SCATTERED if pipeline == "lesions" or overlap > _AS_SCATTERED[single] else LESION
