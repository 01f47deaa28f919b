"""One labelling from structures that were each outlined by themselves, and have only a name."""

import re
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

import numpy as np

from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.evaluate.label_names import CAVITY, part_among
from napari_brainseg.files.names import is_truth_name, stem

# So that a part has one value in all cases, even if some case lacks another part.
_TUMOUR = {"necrotic": 1, "oedema": 2, "enhancing": 3, CAVITY: 4, "tumour": 5}
_TISSUES = {"csf": 1, "grey": 2, "white": 3}


def tumour_part(name: str) -> str | None:
    """The part of a tumour that a structure's name speaks of."""
    part = part_among(name, {*_TUMOUR})
    return part if part in _TUMOUR else None


def values_for(names: Sequence[str]) -> list[int]:
    """A value for each structure: ours for a tumour's parts or the tissues, and else in turn."""
    for usual in (_TUMOUR, _TISSUES) if len(names) > 1 else ():
        parts = [part_among(name, {*usual}) or "" for name in names]
        if usual.keys() & parts:
            free, spare = dict(usual), count(len(usual) + 1)
            return [free.pop(part, 0) or next(spare) for part in parts]
    return list(range(1, len(names) + 1))


def stacked(masks: Mapping[int, Mask], shape: Sequence[int]) -> Labels:
    """The masks as their values. A smaller one lies on top, as a core does within its oedema."""
    labels = np.zeros(shape, np.min_scalar_type(max(masks, default=0)))
    for value in sorted(masks, key=lambda each: -np.count_nonzero(masks[each])):
        labels[masks[value]] = value
    return labels


def names_of(files: Sequence[Path]) -> list[str]:
    """What tells each file from the others, such as "edema" in ``P1_edema_mask.nii``."""
    words = [re.findall(r"[^\W_]+", stem(file)) for file in files]
    shared = set.intersection(*map(set, words))
    own = [[word for word in each if word not in shared] for each in words]
    # Beside "tumor_core", "tumor" has no word to itself.
    own = [mine or list(filter(tumour_part, each)) for mine, each in zip(own, words, strict=True)]
    return [" ".join(word for word in each if not is_truth_name(word)) for each in own]


def are_structures(files: Sequence[Path]) -> bool:
    """Whether files are named as different parts of one tumour or brain, and not as rivals."""
    if len(files) < 2:
        return False
    names = names_of(files)
    found = ([part_among(name, {*usual}) for name in names] for usual in (_TUMOUR, _TISSUES))
    return any(len({*parts} & {*_TUMOUR, *_TISSUES}) == len(files) for parts in found)
