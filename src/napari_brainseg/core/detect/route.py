"""The one route from a head to its lesions: anatomy, features, scorer, outline, confidence."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from napari_brainseg.core.anatomy.brain import remarks_on_brain, working_grid_of
from napari_brainseg.core.anatomy.volume import mask_key
from napari_brainseg.core.anatomy.working_grid import Window
from napari_brainseg.core.arrays import Image, Labels, Mask, Seed
from napari_brainseg.core.detect import METHOD
from napari_brainseg.core.detect.candidates import Candidates, Pieces, search
from napari_brainseg.core.detect.confidence import rated, signs_of
from napari_brainseg.core.detect.outline import border_of, clustered_outline, likeliest
from napari_brainseg.core.detect.specks import without_specks
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.head import Head, Kind, Segmentation
from napari_brainseg.core.learning.features import Features, log_odds
from napari_brainseg.core.learning.networks import Model
from napari_brainseg.core.learning.normalising import Normalised, by_role, normalise
from napari_brainseg.core.ndimage.morphology import touching
from napari_brainseg.core.progress import announce
from napari_brainseg.core.threads import in_parallel

# Dice is highest when the cut is half the Dice itself, which for scattered plaques is about 0.7.
STRICTNESS = {"tumour": 0.0, "lesions": -0.6}
_MOST_OF_BRAIN = 0.5


@dataclass(frozen=True, eq=False)
class Outline:
    """Within a window: the lesion's `probability`, and how many regions hold each voxel."""

    window: Window
    probability: Image
    depth: Labels
    signs: Features

    def labels(self) -> Labels:
        whole = np.zeros(self.window.head_shape, np.uint8)
        whole[self.window.box] = self.depth
        return whole


def outline_of(
    head: Head,
    pieces: Pieces,
    kept: Image,
    model: Model,
    method: str,
    rng: Seed,
    strictness: float = 0.0,
) -> Outline:
    """Draw the `kept` regions at full resolution. `strictness` is taken from every log odds."""
    images, drawn, regions = by_role(head.images), None, kept
    if len(kept) > 1 and images.keys() == {"flair"} and kept.any():
        drawn = clustered_outline(images, pieces.candidates, kept[0], method, rng)
        regions = np.stack([(kept[0] + pieces.candidates.grid.shrunk(drawn)) / 2, *kept[1:]])
    border = border_of(images, pieces.candidates, regions, method, rng)
    fine = border.drawn(model["outline"])
    whole, *parts = (np.ascontiguousarray(border.window.restored(each)) for each in fine)
    strict = expit(log_odds(whole) - strictness) if strictness else whole
    if drawn is None:
        lesions = pieces_of(touching(strict > 0.2, strict > 0.5))[0]
        inside = likeliest(strict, lesions)
    else:
        inside = drawn[border.window.box]
        lesions = pieces_of(inside)[0]
    depth: Labels = inside.astype(np.uint8)
    for number, part in enumerate(parts, 2):
        depth[likeliest(part, lesions) & inside] = number
    if parts:
        depth = without_specks(depth, parts[-1], head.spacing)
    signs = signs_of(pieces, kept[0], whole, depth > 0)
    return Outline(border.window, whole, depth, signs)


def examine(
    head: Head,
    kind: Kind,
    model: Model,
    mask: Mask | None,
    method: str = METHOD,
    rng: Seed = 0,
    strictness: float = 0.0,
) -> tuple[Pieces, Image, Outline]:
    """All pieces, the regions of the accepted ones, and their outline. A head remembers them."""
    key = (kind, id(model), mask_key(mask))
    pieces = head.remember(key, partial(_search, head, mask, model))
    grid, kept = pieces.candidates.grid, pieces.only(pieces.accepted)
    if np.count_nonzero(kept[0] > 0.5) > _MOST_OF_BRAIN * np.count_nonzero(grid.brain):
        raise InputError(
            "Most of the brain looks abnormal, which cannot be right, so nothing was outlined. "
            "Check that each contrast is what it is said to be, and that any mask is the brain."
        )
    options = (method, rng, STRICTNESS[kind] + strictness)
    draw = partial(outline_of, head, pieces, kept, model, *options)
    return pieces, kept, head.remember((key, *options), draw)


def detect(
    head: Head,
    kind: Kind,
    model: Model,
    *,
    mask: Mask | None,
    method: str,
    rng: Seed,
    strictness: float = 0.0,
) -> Segmentation:
    """Find what `model` was fitted to. The labels count how many of its regions hold a voxel."""
    pieces, kept, outline = examine(head, kind, model, mask, method, rng, strictness)
    grid = pieces.candidates.grid
    labels = outline.labels()

    def probabilities() -> Image:
        # A voxel of a piece is lesion only if the piece is one at all.
        doubted = np.pad(pieces.chances * ~pieces.accepted, (1, 0)).take(pieces.labels)
        whole, box = grid.enlarged(pieces.regions[0] * doubted), outline.window.box
        whole[box] = np.maximum(whole[box], outline.probability)
        return whole[None]

    confidence, own_doubts = rated(outline.signs, model, kind, empty=not labels.any())
    notes, doubts = remarks_on_brain(head, mask)
    lead = next(iter(pieces.candidates.contrasts.values()))
    return Segmentation(
        labels,
        kind,
        {},
        probabilities=probabilities,
        stages={
            "brain": lambda: grid.fine_brain.astype(np.uint8),
            "z": lambda: grid.enlarged(lead.image),
            "signal": lambda: grid.enlarged(pieces.regions[0]),
            "rough outline": lambda: (grid.enlarged(kept[0]) > 0.5).astype(np.uint8),
        },
        notes=notes,
        doubts=(*doubts, *own_doubts),
        confidence=confidence,
    )


def contrasts_of(head: Head, mask: Mask | None) -> dict[str, Normalised]:
    """A head's images on one scale, found once per head and mask."""
    grid, images = working_grid_of(head, mask), by_role(head.images)

    def find() -> dict[str, Normalised]:
        announce("Normalising")
        normalised = in_parallel(lambda name: normalise(grid, images[name], name), images)
        return dict(zip(images, normalised, strict=True))

    return head.remember(("contrasts", mask_key(mask)), find)


def _search(head: Head, mask: Mask | None, model: Model) -> Pieces:
    candidates = Candidates.everywhere(working_grid_of(head, mask), contrasts_of(head, mask))
    return search(candidates, model)
