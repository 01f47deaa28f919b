"""Outlining visits together: tissue that looks the same in several gets one label in them all.

`pairs` join consecutive visits, so there is one fewer than there are `outlines`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from napari_brainseg.core.arrays import Image, Index, Mask
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.following.outline import Outline
from napari_brainseg.core.following.pair import Pair
from napari_brainseg.core.following.sampling import linear, nearest_index, voxels_in
from napari_brainseg.core.following.tracks import touched
from napari_brainseg.core.ndimage.morphology import bounding_box, dilate
from napari_brainseg.core.progress import announce

# A user's outline outweighs any automatic ones, and a nearer visit's outweighs a farther one's.
_GIVEN_WEIGHT, _PER_VISIT = 1e100, 0.1
_REACH_MM = 2.0
_SPECK_MM3 = 50.0


def agreed(outlines: Sequence[Outline], pairs: Sequence[Pair]) -> list[Outline]:
    """Each visit's outline, with what the differences show, after a vote among the visits."""
    outlines = [_with_spots(each, pairs, visit) for visit, each in enumerate(outlines)]
    reached = [outline.mask.copy() for outline in outlines]
    for visit, outline in enumerate(outlines):
        for other, _, places in _traced(pairs, visit, voxels_in(outline.mask)):
            reached[other][nearest_index(places, reached[other].shape)] = True
    voted = [_voted(outlines, pairs, visit, each) for visit, each in enumerate(reached)]
    return [_without_strays(voted, pairs, visit) for visit in range(len(voted))]


def _beside(pairs: Sequence[Pair], visit: int) -> list[tuple[Pair, int]]:
    """The pairs that hold a visit, and its side in each."""
    return [(pairs[visit - side], side) for side in (0, 1) if 0 <= visit - side < len(pairs)]


def _traced(pairs: Sequence[Pair], start: int, points: Image) -> Iterator[tuple[int, Index, Image]]:
    """For each other visit: its number, which points are unchanged up to it, and where they lie."""
    for side, others in enumerate((range(start + 1, len(pairs) + 1), range(start - 1, -1, -1))):
        which, places = np.arange(points.shape[1]), points
        for other in others:
            places, same = pairs[other - 1 + side].across(side, places)
            which, places = which[same], places[:, same]
            yield other, which, places


def _around(mask: Mask, reach: float, outline: Outline) -> Mask:
    return dilate(mask, max(reach, *outline.spacing), outline.spacing)


def _with_spots(outline: Outline, pairs: Sequence[Pair], visit: int) -> Outline:
    for pair, side in _beside(pairs, visit):
        if outline.given or not pair.spots[side].any():
            continue
        spots = np.zeros(outline.mask.shape, bool)
        spots[nearest_index(pair.in_visit(side, voxels_in(pair.spots[side])), spots.shape)] = True
        near = _around(spots, _REACH_MM, outline)
        middle, _ = pair.halfway(side, voxels_in(near))
        spots[near] = linear(pair.spots[side][None].astype(np.float32), middle)[0] > 0.5
        names = list(outline.regions)[: None if pair.enhancing else 1]
        regions = {**outline.regions, **{name: outline.regions[name] | spots for name in names}}
        chance = None if outline.probability is None else np.maximum(outline.probability, spots)
        outline = replace(outline, regions=regions, probability=chance)
    return outline


def _voted(
    outlines: Sequence[Outline], pairs: Sequence[Pair], visit: int, reached: Mask
) -> Outline:
    announce("Outlining the visits together")
    own = outlines[visit]
    if own.given:
        return own
    near = _around(reached, _REACH_MM, own)
    points = voxels_in(near)
    leads = {name: own.confidence * lead for name, lead in own.leads(points).items()}
    for other, which, places in _traced(pairs, visit, points):
        voter = outlines[other]
        weight = voter.confidence
        if voter.given:
            weight = _GIVEN_WEIGHT * _PER_VISIT ** abs(other - visit)
        for name, lead in voter.leads(places).items():
            if name in leads:
                leads[name][which] += weight * lead
    regions, inside = {}, np.ones(points.shape[1], bool)
    for name, lead in leads.items():
        inside &= lead > 0
        regions[name] = np.zeros(near.shape, bool)
        regions[name][near] = inside
    return replace(own, regions=regions)


def _without_strays(outlines: Sequence[Outline], pairs: Sequence[Pair], visit: int) -> Outline:
    """Drop a speck that fell between the voxels of a visit that looks the same there.

    It would pass for a lesion that came or went.
    """
    own = outlines[visit]
    if own.given or not own.mask.any():
        return own
    box = bounding_box(own.mask, 0, own.spacing)
    pieces, count = pieces_of(own.mask[box])
    sizes = np.bincount(pieces.ravel())
    small = (sizes * np.prod(own.spacing) < _SPECK_MM3)[pieces] & own.mask[box]
    points = voxels_in(small) + np.float32([side.start for side in box])[:, None]
    stray = np.zeros(count + 1, bool)
    for pair, side in _beside(pairs, visit):
        places, same = pair.across(side, points)
        met = touched(outlines[visit + 1 - 2 * side].mask, places)
        unchanged, found = (np.bincount(pieces[small], each, count + 1) for each in (same, met))
        stray |= (found == 0) & (unchanged > sizes / 2)
    regions = {name: mask.copy() for name, mask in own.regions.items()}
    for mask in regions.values():
        mask[box] &= ~stray[pieces]
    return replace(own, regions=regions)
