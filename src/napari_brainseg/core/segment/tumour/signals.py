"""How like tumour each voxel looks, contrast by contrast.

Every signal is about 0 in healthy tissue and 3 or more in a plain tumour.
"""

import numpy as np

from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.morphology import dilate
from napari_brainseg.core.preprocess.levels import peak
from napari_brainseg.core.segment.tumour.local import brightest_near, without_thin
from napari_brainseg.core.segment.tumour.survey import Survey

_FLUID = 10.0  # the signal of pure CSF, where that is not suppressed
_VENTRICLE_REACH = 10.0
_VENTRICLE_DEPTH = 20.0
K = dict(gl=1.0, vent=0.8, cap=0.6)


def tumour_signal(survey: Survey, contrast: str, z: Image, healthy: Mask) -> Image:
    """The signal of one contrast's z-scores."""
    return z if contrast == "flair" else _wetness(survey, z, healthy, contrast in ("t2", "pd"))


def _wetness(survey: Survey, z: Image, healthy: Mask, bright: bool) -> Image:
    """How far a voxel lies from its expected tissue towards CSF, if it is not CSF itself.

    Only FLAIR sets a tumour apart from CSF by intensity. Here sulci go because they are thin,
    and ventricles because the template expects them.
    """
    wet = z if bright else -z
    ventricles = survey.brain & (survey.csf > 0.5) & (survey.depth > _VENTRICLE_DEPTH)
    white = peak(_sample(wet, healthy & (survey.white > 0.9), survey.brain))[0]
    grey = np.median(_sample(wet, healthy & (survey.white + survey.csf < 0.2), survey.brain))
    fluid = max(np.percentile(_sample(wet, ventricles, survey.brain), 85), white + 3)
    share = (wet - white) / np.float32(fluid - white)
    in_ventricle = dilate(ventricles, _VENTRICLE_REACH, survey.spacing) & (share > K["vent"])
    share *= survey.brain & ~dilate(in_ventricle, min(survey.spacing), survey.spacing)
    share = np.minimum(share, brightest_near(without_thin(np.minimum(share, K["cap"]))))
    expected = np.float32(max(grey - white, 0) / (fluid - white)) * (1 - survey.white)
    return _FLUID * (share - K["gl"] * expected) * survey.brain


def _sample(image: Image, wanted: Mask, otherwise: Mask) -> Image:
    """The values in a region, which a slab of a few slices may lack."""
    return image[wanted if wanted.any() else otherwise]
