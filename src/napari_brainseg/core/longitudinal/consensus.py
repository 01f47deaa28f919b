"""Outlining visits together: tissue that looks the same in several gets one label in them all.

`pairs` join consecutive visits, so there is one fewer than there are `outlines`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from napari_brainseg.core.arrays import Image, Index, Labels, Mask
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.longitudinal.outline import Outline
from napari_brainseg.core.longitudinal.pair import Pair
from napari_brainseg.core.longitudinal.tracks import touched
from napari_brainseg.core.ndimage.morphology import dilate
from napari_brainseg.core.progress import announce
from napari_brainseg.core.registration.sampling import (
    nearest_index,
    sample_linear,
    sample_nearest,
    voxels_in,
)
from napari_brainseg.core.threads import in_parallel

# A user's outline outweighs any automatic ones, and a nearer visit's outweighs a farther one's.
_GIVEN_WEIGHT, _PER_VISIT = 1e100, 0.1
_REACH_MM = 2.0  # around any visit's outline, where voxels are voted on
_SMALL_PIECE_MM3 = 500.0
# On four treated patients, over half of each nodule that was painted in was distinct, and at most
# 0.05 of each false piece over 0.1 mL. A piece is judged only if enough of it is in view.
_DISTINCT_SHARE, _SEEN_SHARE = 0.2, 0.25


def agreed(outlines: Sequence[Outline], pairs: Sequence[Pair], speck: float) -> list[Outline]:
    """Each visit's outline, with the lesions in the difference images, after a vote among visits.

    A near tie leaves specks, so pieces under `speck` mm³ go, unless a user drew one as small.
    """
    speck = min([speck, *(_smallest(each) / 2 for each in outlines if each.given)])
    outlines = [_with_spots(each, pairs, visit) for visit, each in enumerate(outlines)]
    reached = [outline.mask.copy() for outline in outlines]
    for visit, outline in enumerate(outlines):
        for other, _, places in _traced_points(pairs, visit, outline.points):
            reached[other][nearest_index(places, reached[other].shape)] = True
    voted = in_parallel(
        lambda visit: _without_specks(_voted(outlines, pairs, visit, reached[visit]), speck),
        range(len(outlines)),
    )
    # A correction reaches each visit through those between, so the nearest come first.
    given = [visit for visit, outline in enumerate(outlines) if outline.given]
    for start, step in product(given, (-1, 1)):
        for visit in range(start + step, len(voted) if step > 0 else -1, step):
            if visit in given:
                break
            pair, side = pairs[min(visit, visit - step)], int(step > 0)
            voted[visit] = _without_excluded(voted, pair, side, visit)
    return [_without_unmatched(voted, pairs, visit) for visit in range(len(voted))]


def _pairs_with(pairs: Sequence[Pair], visit: int) -> list[tuple[Pair, int]]:
    """The pairs that hold a visit, and its side in each."""
    return [(pairs[visit - side], side) for side in (0, 1) if 0 <= visit - side < len(pairs)]


def _traced_points(
    pairs: Sequence[Pair], start: int, points: Image
) -> Iterator[tuple[int, Index, Image]]:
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
    for pair, side in _pairs_with(pairs, visit):
        if outline.given or not pair.spots[side].any():
            continue
        spots = np.zeros(outline.mask.shape, bool)
        spots[nearest_index(pair.in_visit(side, voxels_in(pair.spots[side])), spots.shape)] = True
        near = _around(spots, _REACH_MM, outline)
        middle, _ = pair.halfway(side, voxels_in(near))
        spots[near] = sample_linear(pair.spots[side].astype(np.float32), middle) > 0.5
        names = list(outline.regions)[: None if pair.enhancing else 1]
        regions = {**outline.regions, **{name: outline.regions[name] | spots for name in names}}
        probability = (
            None if outline.probability is None else np.maximum(outline.probability, spots)
        )
        outline = replace(outline, regions=regions, probability=probability)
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
    index = np.ravel_multi_index(tuple(points.astype(np.intp)), near.shape)
    margins = {name: own.confidence * margin for name, margin in own.margins(points).items()}
    tally: defaultdict[int, Image] = defaultdict(lambda: np.zeros(len(index)))
    tally |= {value: own.confidence * votes for value, votes in own.class_votes(points)}
    for other, which, places in _traced_points(pairs, visit, points):
        voter = outlines[other]
        weight = voter.confidence
        if voter.given:
            weight = _GIVEN_WEIGHT * _PER_VISIT ** abs(other - visit)
        for name, margin in voter.margins(places).items():
            if name in margins:
                margins[name][which] += weight * margin
        for value, votes in voter.class_votes(places):
            tally[value][which] += weight * votes
    regions, inside = {}, np.ones(points.shape[1], bool)
    for name, margin in margins.items():
        inside &= margin > 0
        regions[name] = np.zeros(near.shape, bool)
        regions[name].put(index[inside], True)
    if own.classes is None or not tally:
        return replace(own, regions=regions)
    values, classes = sorted(tally), np.zeros(near.shape, own.classes.dtype)
    classes.put(index, np.take(values, np.argmax([tally[value] for value in values], axis=0)))
    return replace(own, regions=regions, classes=classes)


def _pruned(outline: Outline, unwanted: Callable[[Labels, Image], Mask]) -> Outline:
    """An automatic outline without the pieces that are `unwanted`, by their ids and points."""
    if outline.given or not outline.mask.any():
        return outline
    pieces, _ = pieces_of(inside := outline.mask[outline.box])
    dropped = unwanted(pieces[inside], outline.points)
    if not dropped[1:].any():
        return outline
    regions = {name: mask.copy() for name, mask in outline.regions.items()}
    for mask in regions.values():
        mask[outline.box] &= ~dropped[pieces]
    return replace(outline, regions=regions)


def _smallest(outline: Outline) -> float:
    """The volume of the smallest piece."""
    sizes = np.bincount(pieces_of(outline.mask[outline.box])[0].ravel())[1:]
    return float(sizes.min() * np.prod(outline.spacing)) if sizes.size else np.inf


def _without_specks(outline: Outline, least: float) -> Outline:
    return _pruned(outline, lambda ids, _: np.bincount(ids) * np.prod(outline.spacing) < least)


def _without_excluded(outlines: Sequence[Outline], pair: Pair, side: int, visit: int) -> Outline:
    """Drop a piece that the other visit shows too, but that the user's labels leave out.

    The vote removes only what looks the same. A vein or a cavity's wall never quite does, and the
    rest of it would pass for a new lesion.
    """
    if (distinct := pair.distinct) is None:
        return outlines[visit]

    def excluded(ids: Labels, points: Image) -> Mask:
        own = sample_nearest(distinct[side], pair.halfway(side, points)[0])
        met = touched(outlines[visit + 1 - 2 * side].mask, pair.across(side, points)[0])
        seen, new, matches = (np.bincount(ids, x) for x in (~np.isnan(own), own == 1, met))
        least = np.minimum(
            _DISTINCT_SHARE * seen, _SMALL_PIECE_MM3 / np.prod(outlines[visit].spacing)
        )
        judged = seen >= _SEEN_SHARE * np.bincount(ids)
        return (matches == 0) & judged & (new < least)

    return _pruned(outlines[visit], excluded)


def _without_unmatched(outlines: Sequence[Outline], pairs: Sequence[Pair], visit: int) -> Outline:
    """Drop a small piece that a neighbouring visit lacks although it looks the same there.

    It fell between that visit's voxels, and would pass for a lesion that came or went.
    """

    def is_unmatched(ids: Labels, points: Image) -> Mask:
        sizes = np.bincount(ids)
        small = (sizes * np.prod(outlines[visit].spacing) < _SMALL_PIECE_MM3)[ids]
        found = np.zeros(len(sizes), bool)
        for pair, side in _pairs_with(pairs, visit):
            places, same = pair.across(side, points[:, small])
            met = touched(outlines[visit + 1 - 2 * side].mask, places)
            unchanged, matches = (np.bincount(ids[small], x, len(sizes)) for x in (same, met))
            found |= (matches == 0) & (unchanged > sizes / 2)
        return found

    return _pruned(outlines[visit], is_unmatched)
