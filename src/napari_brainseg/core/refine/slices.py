"""Strokes of 1 and 2 on a tumour in one slice, where the lesion's ring is traced."""

import numpy as np
from scipy import ndimage as ndi

from napari_brainseg.core.anatomy.slice_outline import outline_of_head
from napari_brainseg.core.arrays import Labels, Mask, Seed, Spacing
from napari_brainseg.core.detect.slice_network import predict
from napari_brainseg.core.detect.slices import outlining_contrasts, search_slice
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.morphology import depth_of, dilate, erode, touching
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.progress import announce
from napari_brainseg.core.refine.strokes import ADD, REMOVE, length_of, loops_of
from napari_brainseg.core.refine.tracing import trace, trace_unfenced

_MARGIN_MM = 1.0  # This and the values below were set by hand.
_EDGE_FOOT = 0.2  # of an edge's height
_CENTRE_LEVEL, _BODY_LEVEL = 0.8, 0.5  # of an object's greatest depth
_MAIN_SHARE, _LARGE_MM = 0.75, 15.0  # the main object's least share of the mask, and depth
_SOME_SIGN = 0.3  # Of 0.1 to 0.9, the highest that cost nothing on 81 T1ce slices.
_NETWORK_WEIGHT, _BLEND_LEVEL = 0.7, 0.45  # the best of six choices on 54 T1ce slices


def corrected_slice(head: Head, tumour: Mask, strokes: Labels, method: str, rng: Seed) -> Mask:
    """The outline after strokes. What a loop holds is drawn afresh; the rest is only amended."""
    lesion, healthy, loops = strokes == ADD, strokes == REMOVE, loops_of(strokes)
    fenced = np.logical_or.reduce([np.zeros_like(tumour), *loops])
    tumour = tumour & ~touching(tumour, fenced)
    tumour &= ~_lobes_under(tumour, _widened(head, tumour, healthy), lesion, head.spacing)
    for loop in loops:
        announce("Tracing the marked lesion")
        traced = trace(head, lesion & loop, loop & ~healthy, method, rng)
        tumour |= _with_network(head, traced, lesion & loop, ~loop | healthy)
    marks, count = pieces_of(dilate(lesion & ~fenced, 2, head.spacing))
    for number in range(1, count + 1):
        missed = (marks == number) & lesion & ~dilate(tumour, 2, head.spacing)
        if missed.any():
            announce("Tracing the marked lesion")
            traced = _trimmed(head, trace_unfenced(head, missed, ~healthy, method, rng))
            tumour |= touching(_with_network(head, traced, missed, healthy) | missed, missed)
    return (tumour | lesion) & ~healthy


def _with_network(head: Head, traced: Mask, marked: Mask, excluded: Mask) -> Mask:
    """Weigh a traced outline with the slice network's, which is given the strokes.

    Tracing follows any edge. The network knows only tumours in heads, so it is asked only where it
    saw some sign of one by itself.
    """
    if outline_of_head(head).fault or search_slice(head)[0][0][marked].max() < _SOME_SIGN:
        return traced
    guided = [predict(head, name, marked, excluded).tumour for name in outlining_contrasts(head)]
    soft = gaussian(traced, _MARGIN_MM, head.spacing)
    blend = _NETWORK_WEIGHT * np.mean(guided, axis=0) + (1 - _NETWORK_WEIGHT) * soft
    return (blend > _BLEND_LEVEL) & ~excluded


def _lobes_under(mask: Mask, rejected: Mask, accepted: Mask, spacing: Spacing) -> Mask:
    """What a stroke takes from a mask: the lobe that it lies on, up to its neck.

    An object's centre stays unless the body around it is `rejected`. What is `accepted` stays.
    Taking a large object that is the bulk of the mask needs a stroke as long as its radius, since
    a short one there cuts a hole.
    """
    from skimage.segmentation import watershed

    objects, _ = ndi.label(touching(mask, rejected))
    removed = np.zeros_like(mask)
    for number, box in enumerate(ndi.find_objects(objects), start=1):
        part = objects[box] == number
        depth = depth_of(part, spacing)
        centre = depth >= _CENTRE_LEVEL * depth.max()
        rejected_body = touching(depth >= _BODY_LEVEL * depth.max(), rejected[box])
        length = length_of(np.argwhere(rejected[box] & part), spacing)
        is_main = depth.max() > _LARGE_MM and part.sum() > _MAIN_SHARE * mask.sum()
        if is_main and rejected_body.any() and length < depth.max():
            removed[box] |= rejected[box] & part
            continue
        stays = accepted[box] | (centre & ~rejected_body)
        removed[box] |= watershed(-depth, np.where(stays, 1, 2 * rejected[box]), mask=part) == 2
    return removed


def _trimmed(head: Head, traced: Mask) -> Mask:
    """Tracing leaves a margin for a blurred edge. At a sharp one, that is plain surroundings."""
    inner = erode(traced, _MARGIN_MM, head.spacing)
    outer = dilate(traced, 2 * _MARGIN_MM, head.spacing) & ~traced
    if not (inner.any() and outer.any()):
        return traced
    lesion, around = (np.median(head.lead[each]) for each in (inner, outer))
    return inner | traced & (np.abs(head.lead - around) >= _EDGE_FOOT * abs(lesion - around))


def _widened(head: Head, tumour: Mask, healthy: Mask) -> Mask:
    """Strokes of 2, widened by their depth, so that a deep one reaches the centre."""
    inside = healthy & tumour
    if not inside.any():
        return inside
    distance, nearest = ndi.distance_transform_edt(~inside, head.spacing, return_indices=True)
    return distance <= depth_of(tumour, head.spacing)[tuple(nearest)]
