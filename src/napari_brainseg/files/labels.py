"""Integer labels from masks as they are stored: as floats, or as one mask per structure."""

import re
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Labels, Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.label_names import CAVITY, part_among
from napari_brainseg.files.names import is_truth_name, stem

# Storing labels in 8 bits with a slope moves them by a few hundredths.
_ROUNDING = 0.1
# With more values than this, a file is taken for an image whatever its name says. Set by hand.
_MOST_LABELS = 128
# Fixed values, so that a part has the same one in every case, whichever other parts are present.
_TUMOUR = {"necrotic": 1, "oedema": 2, "enhancing": 3, CAVITY: 4, "tumour": 5}
_TISSUES = {"csf": 1, "grey": 2, "white": 3}
_LARGE_IMAGE, _STRIDE = 2**16, 7  # Of more voxels, a sample shows whether they are labels.


def whole_numbers(array: NDArray[Any], name: object) -> Labels:
    """Labels as integers. Floats are rounded if they are nearly whole, and otherwise refused."""
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind == "b":
        return array.astype(np.uint8)
    array = np.where(np.isnan(array), 0, array)  # SPM and MATLAB save the background as NaN.
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise InputError(f"{name} holds infinite values, not whole-number labels. Set them to 0.")
    rounded = np.rint(array)
    error = array - rounded
    np.abs(error, out=error)
    too_small = 0 < high <= _ROUNDING  # Rounding would silently empty it.
    if too_small or error.max() > _ROUNDING or max(-low, high) >= 2**31:
        example = high if too_small else array.flat[error.argmax()]
        raise InputError(
            f"{name} holds values such as {example:.4g}, not whole-number labels. Threshold a "
            "probability map first, and resample labels by nearest neighbour."
        )
    return rounded.astype(np.uint8 if low >= -_ROUNDING and high < 255.5 else np.int32)


def could_be_labels(array: NDArray[Any], most: int = _MOST_LABELS) -> bool:
    """Whether an image holds at most `most` values beside 0 and NaN, all nearly whole."""
    some = array.ravel("K")[:: _STRIDE if array.size > _LARGE_IMAGE else 1]
    values = np.unique(some[(some != 0) & ~np.isnan(some)])
    return values.size <= most and bool((np.abs(values - np.rint(values)) <= _ROUNDING).all())


def labels_from_segments(segments: Mapping[int, NDArray[np.intp]], shape: Sequence[int]) -> Labels:
    """One label image from each segment's flat indices.

    Where they overlap the highest number wins, but a segment is never hidden by one around it.
    """
    labels = np.zeros(shape, np.min_scalar_type(max(segments, default=0)))
    flat = labels.reshape(-1)
    for number in sorted(segments):
        flat[segments[number]] = number
    for number in sorted(segments, key=lambda each: -len(segments[each])):
        if not (flat[segments[number]] == number).any():
            inner = [n for n in segments if len(segments[n]) < len(segments[number])]
            over = segments[number]
            flat[over[~np.isin(flat[over], inner)]] = number
    return labels


def tumour_part(name: str) -> str | None:
    """The part of a tumour that a structure's name refers to."""
    part = part_among(name, {*_TUMOUR})
    return part if part in _TUMOUR else None


def structure_values(names: Sequence[str]) -> list[int]:
    """A value for each structure: ours for a tumour's parts or the tissues, and else in turn."""
    for usual in (_TUMOUR, _TISSUES) if len(names) > 1 else ():
        parts = [part_among(name, {*usual}) or "" for name in names]
        if usual.keys() & parts:
            free, spare = dict(usual), count(len(usual) + 1)
            return [free.pop(part, 0) or next(spare) for part in parts]
    return list(range(1, len(names) + 1))


def labels_from_masks(masks: Mapping[int, Mask], shape: Sequence[int]) -> Labels:
    """The masks as their values. A smaller one lies on top, as a core does within its oedema."""
    labels = np.zeros(shape, np.min_scalar_type(max(masks, default=0)))
    for value in sorted(masks, key=lambda each: -np.count_nonzero(masks[each])):
        labels[masks[value]] = value
    return labels


def structure_names(files: Sequence[Path]) -> list[str]:
    """What tells each file from the others, such as "edema" in ``P1_edema_mask.nii``."""
    words = [re.findall(r"[^\W_]+", stem(file)) for file in files]
    shared = set.intersection(*map(set, words))
    own = [[word for word in each if word not in shared] for each in words]
    # Beside "tumor_core", "tumor" has no word to itself.
    own = [mine or list(filter(tumour_part, each)) for mine, each in zip(own, words, strict=True)]
    return [" ".join(word for word in each if not is_truth_name(word)) for each in own]


def are_structures(files: Sequence[Path]) -> bool:
    """Whether files are named as different parts of one tumour or brain, not as alternatives."""
    if len(files) < 2:
        return False
    names = structure_names(files)
    found = ([part_among(name, {*usual}) for name in names] for usual in (_TUMOUR, _TISSUES))
    return any(len({*parts} & {*_TUMOUR, *_TISSUES}) == len(files) for parts in found)
