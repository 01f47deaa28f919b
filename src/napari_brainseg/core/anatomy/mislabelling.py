"""Whether each image of a head looks like the contrast that it is given as."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from napari_brainseg.core.anatomy.appearance import CLASSES, SliceSample, logits_of, network_input
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.head import CONTRASTS, Head

_FEW_SLICES, _MANY_SLICES = 2, 16
_T1S = ("t1", "t1ce")
# Log odds, set above what right scans reach under cross-validation. Each pair is the limit of a
# doubt and of a refusal, by the image's number of axes.
_ANOTHER = {3: (1.2, 2.2), 2: (3.6, 4.5)}
_SWAPPED = {3: (0.8, 1.8), 2: (1.5, 3.0)}
_ENHANCED, _UNENHANCED = 6.0, -3.0  # log odds of T1ce against T1, for either one alone
# By (given, seen). A PD's fluid may be as dark as a FLAIR's or as bright as a T2's, and a swollen
# brain on T2 may show almost none.
_ALLOWANCES = {
    ("pd", "flair"): 3.0, ("flair", "pd"): 3.0, ("pd", "t2"): 3.0, ("t2", "pd"): 3.0,
    ("t2", "flair"): 1.0,
}  # fmt: skip
# An image within this margin of a limit on few slices is classified again on many.
_MARGIN = 2.5
_LEAST_AUTOCORRELATION = 0.45  # between neighbouring pixels; less is noise
_SPOTS, _SPOTS_WEIGHT = "spots", 2.0

# The log odds of each of `CLASSES`. A T1ce beside a T1 also has those of being the brighter.
Logits = dict[str, float]


class Mismatch(NamedTuple):
    """An image `given` as one contrast and `predicted` as another. A `certain` one is refused."""

    given: str
    predicted: str
    certain: bool


def mismatches(head: Head, brain: Mask) -> list[Mismatch]:
    """The images that look like another contrast, or a T1 and a T1ce that look like each other.

    Only the (M, N[, P]) `brain` is classified.
    """
    ndim = brain.ndim
    logits = _classify(head, brain, list(head.images), _FEW_SLICES if ndim == 3 else 1)
    if ndim == 3 and (unsure := [each.given for each in _mismatches_in(logits, ndim, _MARGIN)]):
        unsure += [name for name in _T1S if name in logits and set(unsure) & set(_T1S)]
        logits |= _classify(head, brain, list(dict.fromkeys(unsure)), _MANY_SLICES)
    return list(_mismatches_in(logits, ndim, 0))


def _classify(head: Head, brain: Mask, names: list[str], count: int) -> dict[str, Logits]:
    slices = SliceSample.through(brain, head.spacing, count)
    inside = slices.of(brain) > 0.5
    inputs = {name: network_input(slices.of(head.images[name]), inside) for name in names}
    seen = {
        name: each for name, each in inputs.items() if each is not None and _has_structure(each)
    }
    logits = {name: dict.fromkeys(CLASSES, 0.0) for name in names}
    for name, each in seen.items():
        logits[name] = dict(zip(CLASSES, logits_of(each).tolist(), strict=True))
    if all(name in seen for name in _T1S):
        brighter = _brighter_spots(seen["t1ce"], seen["t1"]) - _brighter_spots(
            seen["t1"], seen["t1ce"]
        )
        logits["t1ce"][_SPOTS] = _SPOTS_WEIGHT * brighter
    return logits


def _has_structure(image: Image) -> bool:
    """Whether neighbouring pixels are alike, as they are in anything but noise."""
    values = image[..., 0]
    return bool(np.sum(values[:, 1:] * values[:, :-1]) > _LEAST_AUTOCORRELATION * np.sum(values**2))


def _brighter_spots(image: Image, other: Image) -> float:
    """The log of how far one image's brightest spots stand above another's. An agent only adds."""
    both = image[..., 1] * other[..., 1]
    ours, theirs = (np.sinh(each[..., 0]) for each in (image, other))
    excess = (np.minimum(ours - theirs, ours) * both).ravel()
    count = int(both.sum()) // 200 + 1
    return float(np.log(max(np.partition(excess, -count)[-count:].mean(), 1e-3)))


def _odds_against(name: str, logits: Logits) -> tuple[str, float]:
    """The likeliest contrast of another weighting, and its log odds against `name`."""
    own = _T1S if name in _T1S else (name,)
    others = (other for other in CONTRASTS if other not in own)
    rivals = {other: logits[other] - _ALLOWANCES.get((name, other), 0) for other in others}
    rival = max(rivals, key=rivals.__getitem__)
    return rival, rivals[rival] - max(logits[each] for each in (*own, CLASSES[-1]))


def _mismatches_in(logits: Mapping[str, Logits], ndim: int, margin: float) -> Iterator[Mismatch]:
    enhancement = {}
    for name, own in logits.items():
        rival, odds = _odds_against(name, own)
        if odds + margin > _ANOTHER[ndim][0]:
            yield Mismatch(name, rival, odds > _ANOTHER[ndim][1])
        elif name in _T1S and max(CLASSES, key=own.__getitem__) != CLASSES[-1]:
            enhancement[name] = own["t1ce"] - own["t1"]
    if len(enhancement) == len(_T1S):
        # Side by side, the two are told apart far more surely than either is alone.
        odds = enhancement["t1"] - enhancement["t1ce"] - logits["t1ce"].get(_SPOTS, 0)
        if odds + margin > _SWAPPED[ndim][0]:
            yield from (Mismatch(*pair, odds > _SWAPPED[ndim][1]) for pair in (_T1S, _T1S[::-1]))
    elif enhancement.get("t1", -np.inf) + margin > _ENHANCED:
        yield Mismatch("t1", "t1ce", False)
    elif enhancement.get("t1ce", np.inf) - margin < _UNENHANCED:
        yield Mismatch("t1ce", "t1", False)
