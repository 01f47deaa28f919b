"""Comparing the visit before a resection with the one after it."""

from dataclasses import replace

import numpy as np

from napari_brainseg.core.longitudinal.common_space import CommonSpace
from napari_brainseg.core.longitudinal.outline import Outline
from napari_brainseg.core.longitudinal.pair import Pair
from napari_brainseg.core.ndimage.morphology import dilate

# Of the cavity or the tumour, whichever is smaller, and of the cavity. Set by hand, not tuned.
_LEAST_OVERLAP, _LEAST_CHANGED = 0.25, 0.25
_WALL_MM = 4.0  # around the cavity, where tissue has shifted; not tuned


def across_resection(pair: Pair, space: CommonSpace, before: Outline, after: Outline) -> Pair:
    """The pair, marked as `resected` if the later visit's cavity has taken the tumour's place.

    Necrosis and a cavity can look alike. So the cavity counts as changed, or the later labels
    would remove the tumour from the earlier visit.
    """
    if after.cavity is None:
        return pair
    tumour, cavity = space.placed([before.mask, after.cavity])
    if np.sum(tumour & cavity) <= _LEAST_OVERLAP * min(tumour.sum(), cavity.sum()):
        return pair
    # An automatic outline can take an old cavity for necrosis, so the images must differ too.
    if not before.given and pair.changed[cavity].mean() < _LEAST_CHANGED:
        return pair
    wound = dilate(cavity, _WALL_MM, space.spacing)
    distinct = None if pair.distinct is None else np.where(wound, np.float32(1), pair.distinct)
    return replace(pair, changed=pair.changed | wound, distinct=distinct, resected=True)
