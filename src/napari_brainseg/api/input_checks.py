"""Checking that a scan is what it was given as, before a pipeline runs on it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from napari_brainseg.api.preparation import Prepared, prepare, prepare_as
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.anatomy import plausibility
from napari_brainseg.core.anatomy.brain import brain_of
from napari_brainseg.core.anatomy.mislabelling import Mismatch, mismatches
from napari_brainseg.core.anatomy.plausibility import Objection
from napari_brainseg.core.anatomy.volume import NO_HEAD, anatomy_of, mask_key
from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import CONTRASTS, Head
from napari_brainseg.files.acquisition import Contradiction
from napari_brainseg.files.names import SPELLING

# A user's mask may hold anything: below this fit to the template, no size is checked. Set by hand.
_FITS_A_BRAIN = 0.3


def checked(
    scan: Scan, *, mask: Mask | None = None, insist: bool = False, contrasts: bool = True
) -> Prepared:
    """A scan ready for a pipeline, with a doubt for each sign that it is not what it is given as.

    Parameters
    ----------
    scan : Scan
    mask : ndarray of bool, optional
        The user's brain mask, with the core's axes.
    insist : bool
        Whether a certain contradiction is only a doubt. Otherwise it raises `InputError`.
    contrasts : bool
        Whether the contrasts matter.
    """
    said = [note for note in scan.notes if isinstance(note, Contradiction)]
    labels = [f"{scan.name!r} holds labels, not a scan."] if scan.legend else []
    _refuse_or_doubt([Objection(text, True) for text in (*said, *labels)], insist)
    key = ("checked", mask_key(mask), insist, contrasts)
    # What is remembered does not refer to the head, so that the head is freed with its scan.
    renamed, doubts = prepare(scan).head.remember(
        key, lambda: _check(scan, mask, insist, contrasts)
    )
    prepared = renamed or prepare(scan)
    return replace(prepared, doubts=(*labels, *doubts, *prepared.doubts))


def _refuse_or_doubt(objections: Sequence[Objection], insist: bool) -> list[str]:
    if not insist and (certain := [each.text for each in objections if each.certain]):
        raise InputError(
            f"{' '.join(certain)} Correct the input or, if it is right, insist: --insist, "
            "insist=True in Python, or Insist under Options in napari."
        )
    return [each.text for each in objections]


def _check(
    scan: Scan, mask: Mask | None, insist: bool, contrasts: bool
) -> tuple[Prepared | None, list[str]]:
    """The doubts, and the scan under other contrasts if its pixels overrule its names."""
    prepared = prepare(scan)
    head, sized = prepared.head, scan.grid.sized and prepared.head.lead.ndim == 3
    doubts = _refuse_or_doubt(list(_before_registering(head, sized)), insist)
    if mask is not None and mask.all():  # That is no brain, and may be no head.
        return None, doubts
    try:
        brain = brain_of(head, mask)
    except InputError:
        return None, doubts  # A pipeline that needs the brain will say so itself.
    if mask is None and head.lead.ndim == 3 and not anatomy_of(head).headlike:
        _refuse_or_doubt(
            [Objection(NO_HEAD, True)], insist
        )  # It is among the anatomy's own doubts.
    if sized and (anatomy := anatomy_of(head, mask)).fit > _FITS_A_BRAIN * (mask is not None):
        size = plausibility.wrong_size(head.lead, brain, anatomy.to_template, head.spacing)
        doubts += _refuse_or_doubt([size] if size else [], insist)
    # The contrast of a lone, unnamed slice is a guess that the pipelines already allow for.
    if not contrasts or (head.lead.ndim == 2 and not scan.images.keys() & CONTRASTS):
        return None, doubts

    found = mismatches(head, brain)
    judged = {each for each in found if prepared.keys[each.given] not in CONTRASTS}
    guessed = {each for each in found if each.certain and prepared.keys[each.given] in scan.guessed}
    overruled = {each.given: each.predicted for each in judged | (set() if insist else guessed)}
    renamed = None
    if overruled and len({overruled.get(name, name) for name in head.images}) == len(head.images):
        renamed = prepare_as(scan, {prepared.keys[old]: new for old, new in overruled.items()})
        found = [each for each in found if each.given not in overruled]
    objections = [_objection(each) for each in found if each not in judged]
    return renamed, doubts + _refuse_or_doubt([*objections, *_duplicate_images(head)], insist)


def _before_registering(head: Head, sized: bool) -> Iterator[Objection]:
    if any(map(plausibility.is_in_hounsfield_units, head.images.values())):
        yield Objection("The image is in Hounsfield units, so it is a CT and not an MRI.", True)
    if sized and (thin := plausibility.slices_too_thin(head.lead, head.spacing)):
        yield thin


def _objection(mismatch: Mismatch) -> Objection:
    given, looks = SPELLING[mismatch.given], SPELLING[mismatch.predicted]
    if mismatch.certain:
        return Objection(f"The image given as the {given} looks like a {looks}.", True)
    return Objection(f"The image given as the {given} may be a {looks}. Check which it is.", False)


def _duplicate_images(head: Head) -> Iterator[Objection]:
    sparse = (slice(None, None, 9),) * head.lead.ndim
    for (first, one), (second, other) in combinations(head.images.items(), 2):
        if np.array_equal(one[sparse], other[sparse]) and np.array_equal(one, other):
            said = f"The {SPELLING[first]} and the {SPELLING[second]} are the same image."
            yield Objection(f"{said} Give each contrast once.", False)
