"""Whether a file that is only called a mask outlines the brain or a lesion."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_brainseg.api.brain_mask import brain_mask
from napari_brainseg.api.scan import Scan
from napari_brainseg.cohort.cases import Case
from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.scans.labels import labels_on

# As shares of the brain. A hemisphere passes for one; the largest tumours fill about a quarter.
_LEAST_OF_A_BRAIN, _SURELY_THE_BRAIN = 0.35, 0.75
# As shares of the bright voxels. Beyond these, there is no need to find the brain.
_TINY, _HUGE = 0.1, 0.9


def with_mask_settled(case: Case, scan: Scan, steps: Sequence[dict[str, Any]]) -> Case:
    """A mask is the brain if it covers the brain, and otherwise never.

    Clustering is free to use any mask, and any truth.
    """
    segments = steps[-1]["step"] == "segment"
    if case.unsure == "mask" and case.mask:
        strips = any("mask" in step["inputs"] for step in steps[:-1])
        if segments or strips:
            share = _share_of_brain(labels_on(case.mask, scan.grid) != 0, scan)
            if share < _LEAST_OF_A_BRAIN:
                raise InputError(
                    f"A mask outlines the brain, and {case.mask} covers {share:.0%} of it. If it "
                    "outlines a lesion, name its column 'truth'; to insist, name it 'brain_mask'."
                )
    elif case.unsure == "truth" and case.truth and segments:
        try:
            labels = labels_on(case.truth, scan.grid)
        except InputError:
            return case  # Scoring says what is wrong, once the labels are safe.
        inside = labels != 0
        if _share_of_brain(inside, scan) > _SURELY_THE_BRAIN and not np.ptp(labels[inside]):
            return replace(case, truth=None, mask=case.truth)
    return case


def _share_of_brain(mask: Mask, scan: Scan) -> float:
    image = next(iter(scan.images.values()))
    share = int(mask.sum()) / max(int((image > np.nanmean(image)).sum()), 1)
    if not _TINY < share < _HUGE:
        return share
    brain = brain_mask(scan, insist=True).labels != 0
    return int((mask & brain).sum()) / max(int(brain.sum()), 1)
