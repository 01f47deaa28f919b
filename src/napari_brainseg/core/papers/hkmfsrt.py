"""The pipeline of Simaiya, Lilhore, Prasad and Verma (2021)."""

import itertools
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.arrays import Image, Labels, Mask, Seed, Spacing
from napari_brainseg.core.cluster.fitting import TooFewValuesError, fit
from napari_brainseg.core.cluster.fuzzy import fcm_memberships, weighted_centres
from napari_brainseg.core.cluster.lloyd import lloyd
from napari_brainseg.core.cluster.summary import count_distinct, evenly_ranked
from napari_brainseg.core.evaluate.validity import Points
from napari_brainseg.core.filters.super_resolve import RuleTree
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.ndimage.morphology import fill_holes, largest_component
from napari_brainseg.core.ndimage.resampling import in_plane_axes
from napari_brainseg.core.options import Option
from napari_brainseg.core.papers.brain import BRIGHT_CLUSTERS, Brain
from napari_brainseg.core.papers.picture import (
    BRIGHTEST_OBJECT,
    AsPublished,
    ClusterCount,
    Picture,
    brightest_object,
    published_result,
)
from napari_brainseg.core.papers.regions.objects import away_from_skull, count_objects
from napari_brainseg.core.papers.regions.rule import (
    LEAST_DIAMETER_MM,
    LEAST_EVIDENCE,
    LeastDiameter,
    LeastEvidence,
)
from napari_brainseg.core.progress import announce

K = 3  # dark, normal and bright
ADJUSTED_PERCENTILES = (1, 99)  # what MATLAB's imadjust stretches to black and white

# As published. None of these is tuned.
PATCHES_A_SIDE = 4  # "evenly split into several patches"
SHARES = (0, 0.5, 1)  # thresholds, from the bright cluster's lower edge to its centre
LEAST_INPUTS = 2  # "identified at least once or twice"

# The default form's values were set by hand.
THINNEST_SLICE_MM = 3.0
# A patch is examined if it has this many mm² at this z.
LEAST_BRIGHT_MM2, BRIGHT_Z = 10.0, 2.5
SUMMARY_SIZE = 512
FUZZY_ROUNDS = 10  # k-means finishes the fit
THRESHOLDS = (0.1, 0.4, 0.7)  # of the way from the middle centre to the top one

_MEAN = "A second input is the picture with each pixel replaced by the mean of its neighbourhood."
_FILLED = "A third input is made from the brightest cluster, with its holes filled."
_RATIO = "A fourth input is the mean-filtered picture divided by the contrast-adjusted one."
_VOTES = (
    "Each input was enlarged by the rule tree and clustered again. In each patch, the thickest "
    "object above each of three thresholds got {}."
)
_DEEP = "The objects that lie along the skull were removed as false tumours."


def hkmfsrt(
    head: Head,
    *,
    mask: Mask | None = None,
    rng: Seed = 0,
    as_published: AsPublished = False,
    method: Annotated[
        Literal["hierarchical-kmeans", "kmeans", "fcm"], Option("The first clustering's method.")
    ] = "hierarchical-kmeans",
    n_clusters: ClusterCount = K,
    baseline: Annotated[bool, Option("Use plain k-means alone, as the paper's baseline.")] = False,
    patch: Annotated[float, Option("A patch's side in mm.", least=16, most=256, ours=True)] = 32.0,
    inputs: Annotated[
        Literal["plain", "all"],
        Option(
            "The image and its mean, or also the filled k-means mask and the ratio image. "
            "The published form always has all four.",
            ours=True,
        ),
    ] = "plain",
    votes: Annotated[
        int, Option("How many of every 6 votes a voxel needs.", 1, most=6, ours=True)
    ] = 2,
    least_evidence: LeastEvidence = LEAST_EVIDENCE,
    least_diameter: LeastDiameter = LEAST_DIAMETER_MM / 2,
) -> Segmentation:
    """Simaiya 2021: hierarchical k-means, then fuzzy c-means votes in super-resolved patches."""
    method = "kmeans" if baseline else method
    if as_published:
        run = _published_baseline if baseline else _as_published
        return run(head, mask, method, n_clusters, rng)
    brain = Brain.of(head, mask, thinnest=THINNEST_SLICE_MM)
    clusters, model = brain.clustered(brain.points(brain.images), method, n_clusters, rng)
    lead, (smooth,) = brain.images[0], brain.filtered("mean", brain.images[:1])
    z, stages = brain.z(smooth), brain.first_stage
    stages["clusters"] = brain.cluster_stage(clusters, method)
    stages["mean"] = brain.stage(smooth, _MEAN)
    if baseline:
        candidates, said = brain.bright(clusters, model), BRIGHT_CLUSTERS
    else:
        voters = [lead, smooth]
        if inputs == "all":
            levels = model.centres[-2:, 0].astype(np.float32)
            filled = levels[fill_holes(clusters == clusters.max()).view(np.uint8)]
            voters += [filled, ratio := _ratio(smooth, lead, brain.mask)]
            stages["filled mask"] = brain.stage(filled, _FILLED)
            stages["ratio"] = brain.stage(ratio, _RATIO)
        tally = _tally(voters, brain, z, model.centres[:, :1], patch, rng)
        stages["votes"] = brain.stage(tally, _VOTES.format("a vote"))
        candidates = 2 * tally >= votes * len(voters)
        said = f"The pixels with at least {votes} of every 6 votes were kept."
    stages["candidates"] = brain.stage(candidates, said)
    tumour = brain.select_tumour(candidates, z, least_evidence, least_diameter, skull_test=True)
    return brain.result(head, tumour, stages)


def _published_baseline(
    head: Head, mask: Mask | None, method: str, n_clusters: int, rng: Seed
) -> Segmentation:
    picture = Picture.as_published(head, mask, resize="down to")
    clusters, _ = picture.clustered(picture.points(picture.images), method, n_clusters, rng)
    tumour = brightest_object(clusters)
    stages = picture.first_stage | {
        "clusters": picture.cluster_stage(clusters, method),
        "brightest object": picture.stage(tumour, BRIGHTEST_OBJECT),
    }
    return published_result(head, picture, tumour, stages)


def _as_published(
    head: Head, mask: Mask | None, method: str, n_clusters: int, rng: Seed
) -> Segmentation:
    picture = Picture.as_published(head, mask, resize="down to")
    # The paper clusters first, and removes the skull afterwards.
    whole = Picture.as_published(head, np.ones_like(picture.whole), resize="down to")
    clusters, model = whole.clustered(whole.points(whole.images), method, n_clusters, rng)
    (lead,), (smooth,), brain = picture.images, picture.filtered("mean"), picture.mask
    bright = model.predict(lead.ravel()).reshape(lead.shape) == len(model.centres) - 1
    filled = fill_holes(largest_component(bright & brain))
    ratio = _ratio(smooth, lead, brain)

    tree = RuleTree.learn(_slices(lead, picture), rng)
    tally = np.zeros(brain.shape, np.uint8)
    for image in (lead, smooth, filled.astype(np.float32), ratio):
        large = tree.enlarge(_slices(image, picture))
        inside = _slices(brain, picture).repeat(2, axis=1).repeat(2, axis=2)
        thresholds = _thresholds(large[inside], model.centres, rng)
        for plane, image_plane, within in zip(_slices(tally, picture), large, inside, strict=True):
            plane += _halved(_objects_in_patches(image_plane, within, thresholds))
    candidates = brain & (tally >= LEAST_INPUTS)
    tumour = away_from_skull(candidates, brain, spacing=picture.spacing)
    kept = f"The pixels that at least {LEAST_INPUTS} of the 4 inputs voted for were kept."
    stages = {
        "clusters": whole.cluster_stage(clusters, method),
        **picture.first_stage,
        "mean": picture.stage(smooth, _MEAN),
        "filled mask": picture.stage(filled, _FILLED),
        "ratio": picture.stage(ratio, _RATIO),
        "votes": picture.stage(tally, _VOTES.format("that input's vote")),
        "candidates": picture.stage(candidates, kept),
        "skull distance": picture.stage(tumour, _DEEP),
    }
    return published_result(head, picture, tumour, stages)


def _thresholds(values: Image, start: Points, rng: Seed) -> Image:
    """The levels at which an input's bright cluster is cut, after fuzzy c-means and k-means."""
    try:
        fuzzy = fit(values, "fcm", start=start, rng=rng).centres[:, 0]
        hard = fit(values, "kmeans", start=fuzzy, rng=rng).centres[:, 0]
    except TooFewValuesError:
        fuzzy = hard = np.array([values.min(), values.max()])
    # What k-means rejects still counts if fuzzy c-means accepts it.
    edge = min(fuzzy[-2:].mean(), hard[-2:].mean())
    return edge + np.multiply(SHARES, hard[-1] - edge)


def _objects_in_patches(plane: Image, inside: Mask, thresholds: Image) -> Mask:
    """In each of a slice's patches, the object above each threshold that outlasts the others."""
    announce("Counting objects in patches")
    found = np.zeros_like(inside)
    cuts = [np.linspace(0, size, PATCHES_A_SIDE + 1).astype(int) for size in plane.shape]
    for rows, columns in itertools.product(*map(itertools.pairwise, cuts)):
        box = slice(*rows), slice(*columns)
        for level in thresholds:
            if (above := inside[box] & (plane[box] > level)).any():
                found[box] |= count_objects(above, spacing=(1, 1))[1]
    return found


def _slices(image: NDArray[Any], picture: Picture) -> NDArray[Any]:
    """A view of an image of the picture's shape as (slices, M, N)."""
    planes = np.moveaxis(image, in_plane_axes(picture.spacing), (-2, -1))
    return planes if planes.ndim == 3 else planes[None]


def _halved(large: Mask) -> Mask:
    """Each 2 × 2 block that is at least half full."""
    rows = large[::2].view(np.uint8) + large[1::2].view(np.uint8)
    return rows[:, ::2] + rows[:, 1::2] >= 2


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
    steps = tuple(brain.spacing[axis] for axis in in_plane_axes(brain.spacing))
    stacked = partial(_slices, picture=brain)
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
    if count_distinct(summary, len(start)) == len(start):
        for _ in range(FUZZY_ROUNDS):
            centres = weighted_centres(summary, fcm_memberships(summary, centres) ** 2)
        centres = lloyd(summary, centres)
    *_, middle, top = np.sort(centres[:, 0])
    cast = np.zeros((len(large) // 2, large.shape[1] // 2), np.uint8)
    for share in THRESHOLDS:
        above = inside & (large > middle + share * (top - middle))
        cast += _halved(count_objects(above, spacing=steps)[1])
    return cast
