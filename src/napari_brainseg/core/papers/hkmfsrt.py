"""The pipeline of Simaiya, Lilhore, Prasad and Verma (2021)."""

import itertools
from typing import Annotated, Literal

import numpy as np

from napari_brainseg.core.arrays import Image, Labels, Mask, Seed, Spacing
from napari_brainseg.core.cluster.fuzzy import fcm_memberships, weighted_centres
from napari_brainseg.core.cluster.lloyd import lloyd
from napari_brainseg.core.cluster.summary import count_distinct, evenly_ranked
from napari_brainseg.core.evaluate.validity import Points
from napari_brainseg.core.filters.super_resolve import RuleTree
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.ndimage.morphology import fill_holes
from napari_brainseg.core.ndimage.resampling import in_plane_axes
from napari_brainseg.core.options import Option
from napari_brainseg.core.papers.brain import Brain
from napari_brainseg.core.papers.regions.objects import count_objects
from napari_brainseg.core.papers.regions.rule import (
    LEAST_DIAMETER_MM,
    LEAST_EVIDENCE,
    LeastDiameter,
    LeastEvidence,
)
from napari_brainseg.core.papers.result import paper_result
from napari_brainseg.core.progress import announce

K = 3  # dark, normal and bright
# The values below were set by hand.
THINNEST_SLICE_MM = 3.0
# A patch is examined if it has this many mm² at this z.
LEAST_BRIGHT_MM2, BRIGHT_Z = 10.0, 2.5
SUMMARY_SIZE = 512
FUZZY_ROUNDS = 10  # k-means finishes the fit
ADJUSTED_PERCENTILES = (1, 99)  # what the contrast adjustment stretches to black and white
THRESHOLDS = (0.1, 0.4, 0.7)  # of the way from the middle centre to the top one


def hkmfsrt(
    head: Head,
    *,
    mask: Mask | None = None,
    rng: Seed = 0,
    patch: Annotated[float, Option("A patch's side in mm.", least=16, most=256)] = 32.0,
    inputs: Annotated[
        Literal["plain", "all"],
        Option("The image and its mean, or also the filled k-means mask and the ratio image."),
    ] = "plain",
    votes: Annotated[int, Option("How many of every 6 votes a voxel needs.", 1, most=6)] = 2,
    baseline: Annotated[bool, Option("Use plain k-means alone, as the paper's baseline.")] = False,
    least_evidence: LeastEvidence = LEAST_EVIDENCE,
    least_diameter: LeastDiameter = LEAST_DIAMETER_MM / 2,
) -> Segmentation:
    """Simaiya 2021: hierarchical k-means, then fuzzy c-means votes in super-resolved patches."""
    brain = Brain.of(head, mask, thinnest=THINNEST_SLICE_MM)
    method = "kmeans" if baseline else "hierarchical-kmeans"
    clusters, model = brain.clustered(brain.points(brain.images), method, K, rng)
    lead, (smooth,) = brain.images[0], brain.filtered("mean", brain.images[:1])
    z, stages = brain.z(smooth), {"clusters": clusters, "mean": smooth}
    if baseline:
        candidates = brain.bright(clusters, model)
    else:
        derived = {}
        if inputs == "all":
            levels = model.centres[-2:, 0].astype(np.float32)
            derived["filled mask"] = levels[fill_holes(clusters == clusters.max()).view(np.uint8)]
            derived["ratio"] = _ratio(smooth, lead, brain.mask)
        voters = [lead, smooth, *derived.values()]
        tally = _tally(voters, brain, z, model.centres[:, :1], patch, rng)
        candidates = 2 * tally >= votes * len(voters)
        stages |= derived | {"votes": tally}
    tumour = brain.select_tumour(candidates, z, least_evidence, least_diameter, skull_test=True)
    return paper_result(head, brain, tumour, stages | {"candidates": candidates})


def _ratio(smooth: Image, lead: Image, mask: Mask) -> Image:
    """The filtered image over the contrast-adjusted one, on about the lead's scale."""
    low, high = np.percentile(lead[mask], ADJUSTED_PERCENTILES)
    low, span = np.float32(low), np.float32(high - low or 1)
    # Both lie between 1 and 2 or so, so that nothing is divided by 0.
    ratio = (1 + (smooth - low) / span) / (1 + ((lead - low) / span).clip(0, 1))
    spread = lead[mask].std() / (ratio[mask].std() or 1)
    return (ratio - ratio[mask].mean()) * spread + lead[mask].mean()


def _tally(
    voters: list[Image], brain: Brain, z: Image, start: Points, patch: float, rng: Seed
) -> Labels:
    """Each voxel's votes: up to three from each of the `voters`, of which the lead is the first."""
    axes = in_plane_axes(brain.spacing)
    steps = tuple(brain.spacing[axis] for axis in axes)

    def stacked(image: np.ndarray) -> np.ndarray:
        planes = np.moveaxis(image, axes, (-2, -1))
        return planes if planes.ndim == 3 else planes[None]

    tally, inside = np.zeros(z.shape, np.uint8), stacked(brain.mask)
    bright = stacked(brain.mask & (z >= BRIGHT_Z))
    tree = RuleTree.learn(stacked(voters[0]), rng)
    everywhere = patches(inside.shape[1:], patch, steps)
    for index, plane in enumerate(bright):
        boxes = [box for box in everywhere if plane[box].sum() * np.prod(steps) >= LEAST_BRIGHT_MM2]
        if not boxes:
            continue
        large_inside = inside[index].repeat(2, axis=0).repeat(2, axis=1)
        for large in tree.enlarge(np.stack([stacked(voter)[index] for voter in voters])):
            best = np.zeros(plane.shape, np.uint8)
            for box in boxes:
                announce("Voting in patches")
                doubled = tuple(slice(2 * side.start, 2 * side.stop) for side in box)
                cast = _votes(large[doubled], large_inside[doubled], start, steps)
                np.maximum(best[box], cast, out=best[box])
            stacked(tally)[index] += best
    return tally


def patches(shape: tuple[int, ...], side: float, steps: Spacing) -> list[tuple[slice, ...]]:
    """Boxes of `side` mm that cover a slice, each overlapping the next by at least half."""
    spans = []
    for size, step in zip(shape, steps, strict=True):
        length = min(max(round(side / step), 2), size)
        starts = np.linspace(0, size - length, -(-2 * (size - length) // length) + 1)
        spans.append([slice(start, start + length) for start in starts.round().astype(int)])
    return list(itertools.product(*spans))


def _votes(large: Image, inside: Mask, start: Points, steps: Spacing) -> Labels:
    """From 0 to 3 for each voxel of a patch, which is given at twice its size."""
    summary = evenly_ranked(large[inside][:, None], SUMMARY_SIZE)
    centres = start
    if count_distinct(summary, K) == K:
        for _ in range(FUZZY_ROUNDS):
            centres = weighted_centres(summary, fcm_memberships(summary, centres) ** 2)
        centres = lloyd(summary, centres)
    _, middle, top = np.sort(centres[:, 0])
    cast = np.zeros((len(large) // 2, large.shape[1] // 2), np.uint8)
    for share in THRESHOLDS:
        above = inside & (large > middle + share * (top - middle))
        thickest = count_objects(above, spacing=steps)[1].view(np.uint8)
        rows = thickest[::2] + thickest[1::2]
        cast += rows[:, ::2] + rows[:, 1::2] >= 2
    return cast
