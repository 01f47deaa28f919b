"""Reading a case's scan, and deciding what its mask and truth cover."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from napari_brainseg.api.brain_mask import brain_mask
from napari_brainseg.api.read import read
from napari_brainseg.api.scan import Scan
from napari_brainseg.cohort.cases import UNNAMED, Case
from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.label_names import IGNORE
from napari_brainseg.files.scans.labels import labels_on
from napari_brainseg.files.scans.maps import holds_map, with_maps

# As shares of the brain, set by hand: a hemisphere is a half, and the largest tumours a quarter.
_LEAST_MASK_SHARE, _BRAIN_MASK_SHARE = 0.35, 0.75
# As shares of the bright voxels, not tuned. Outside this range, the brain need not be found.
_CLEARLY_SMALL, _CLEARLY_LARGE = 0.1, 0.9


def read_case(case: Case, options: Mapping[str, Any]) -> Scan:
    """The case's scan, as `read` gives it with these options."""
    contrasts: dict[str, Any] = dict(case.scans)
    source = contrasts.pop(UNNAMED, None) or list(case.study) or None
    reading = dict(options)
    if reading.get("series") is None and case.volumes:
        reading["series"] = case.volumes.get(UNNAMED) or case.volumes
    scan = read(source, **contrasts, **reading)
    guessed = scan.guessed.union(contrasts if case.guessed else ())
    return replace(scan, name=case.name, guessed=guessed)


def with_maps_of_case(scan: Scan, case: Case, options: Mapping[str, Any]) -> Scan:
    """The scan with the case's maps. A study that has no series of a map's name gives none."""
    maps = {
        n: path for n, path in case.maps.items() if path not in case.images or holds_map(path, n)
    }
    return with_maps(scan, maps, options.get("spacing")) if maps else scan


def scored_voxels(truth: Labels, case: Case) -> Mask | None:
    """The voxels that count, if the data set says that some do not."""
    ignored = [value for value, name in case.truth_names.items() if name == IGNORE]
    return ~unjudged if ignored and (unjudged := np.isin(truth, ignored)).any() else None


def with_mask_settled(case: Case, scan: Scan, *, segments: bool, strips: bool = False) -> Case:
    """Decide whether a file that is only called a mask outlines the brain or a lesion.

    That matters if the work `segments` the scan, or `strips` its skull by the mask. Clustering can
    use any mask and any truth.
    """
    if case.unsure == "mask" and case.mask:
        if segments or strips:
            share = _share_of_brain(labels_on(case.mask, scan.grid) != 0, scan)
            if share < _LEAST_MASK_SHARE:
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
        if _share_of_brain(inside, scan) > _BRAIN_MASK_SHARE and not np.ptp(labels[inside]):
            return replace(case, truth=None, mask=case.truth)
    return case


def _share_of_brain(mask: Mask, scan: Scan) -> float:
    image = next(iter(scan.images.values()))
    share = int(mask.sum()) / max(int((image > np.nanmean(image)).sum()), 1)
    if not _CLEARLY_SMALL < share < _CLEARLY_LARGE:
        return share
    brain = brain_mask(scan, insist=True).labels != 0
    return int((mask & brain).sum()) / max(int(brain.sum()), 1)
