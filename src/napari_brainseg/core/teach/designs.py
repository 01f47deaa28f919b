"""The size and the features of a model's two networks, for each thing that it may be taught."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_brainseg.core.learning.fitting import Design
from napari_brainseg.core.teach.lesson import Lesson
from napari_brainseg.core.teach.prior import consistency


class Designs(NamedTuple):
    """For the network that shortlists, and for the one that labels."""

    gate: Design
    voxels: Design


_CONTRAST = r"(flair|t2|t1ce|t1|pd)"
# What is the same all over a scan, or is a bare place, lets a network recognise its few patients.
_GATE = Design((24,), 8e4, 1e-3, 256, r"(?!thickness|breadth|symmetry|place).*")
_AROUND = rf"fine.*|{_CONTRAST} (2|4|mirror 4)|white|csf|depth"
# Features over more than a voxel or two miss the inside of a structure wider than those taught.
_NEAR = rf"fine white.*|fine {_CONTRAST}( 1.*| 2 (slope|across|out|forward|up))?"

# The built-in answer is good already, and only has to be adjusted.
ADJUSTING = Designs(
    _GATE,
    Design((32, 16), 3e5, 4e-3, 384, rf"{_AROUND}|built-in.*|region . (0|2|4|enclosed)|.*relative"),
)
_AFRESH = Design((48, 24), 8e5, 1e-3, 384, rf"{_AROUND}|ventricle.*|white 5|csf 5|aside")
LESION = Designs(replace(_GATE, hidden=(32, 16), rows_seen=1.6e5), _AFRESH)
# Lesions that favour some places, as those of age do.
SCATTERED = LESION._replace(voxels=replace(_AFRESH, features=rf"{_AFRESH.features}|place [12]"))
STRUCTURE = Designs(
    Design((32, 16), 1e5, 1e-3, 256, rf"(prior|built-in).*|{_CONTRAST} (0|2|low|high)"),
    Design((48, 24), 5e5, 4e-3, 384, rf"(prior|built-in).*|{_NEAR}"),
)

_GOOD, _GOOD_OF_TUMOUR = 0.7, 0.4  # a built-in pipeline's Dice
# How alike the labels must lie in two patients, or in one's two hemispheres.
_AS_STRUCTURE, _AS_SCATTERED = (0.7, 0.9), (0.3, 0.6)


def designs_for(
    lessons: Sequence[Lesson], pipeline: str | None, agreement: float, structure: bool | None
) -> Designs:
    """`agreement` is the pipeline's Dice, and `structure` is what the user said, if anything."""
    clouds = {
        lesson.patient: np.hstack([points for points, _ in lesson.clouds.values()])
        for lesson in lessons
        if lesson.clouds
    }
    alike, alone = consistency(list(clouds.values())) if clouds else 0, len(clouds) == 1
    if structure is None:
        in_all = all(lesson.clouds for lesson in lessons)
        structure = pipeline is None and in_all and alike > _AS_STRUCTURE[alone]
    if structure and clouds:
        return STRUCTURE
    if agreement > (_GOOD_OF_TUMOUR if pipeline == "tumour" else _GOOD):
        return ADJUSTING
    return SCATTERED if pipeline == "lesions" or alike > _AS_SCATTERED[alone] else LESION
