"""From a head to its lesions: anatomy, features, search, outline and confidence.

On the working grid, one network scores every voxel, a second scores the likely ones again from
their surroundings, and a third judges each connected piece (`candidates`). Clustering then draws
the outline at full resolution (`outline`), and small pieces are dropped (`specks`). The thresholds
are in `rules`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from napari_brainseg.core.anatomy.brain import remarks_on_brain, working_grid_of
from napari_brainseg.core.anatomy.volume import mask_key
from napari_brainseg.core.anatomy.working_grid import Window
from napari_brainseg.core.arrays import Image, Labels, Mask, Seed
from napari_brainseg.core.detect import METHOD, shows_parts
from napari_brainseg.core.detect.candidates import Candidates, Pieces, search
from napari_brainseg.core.detect.captions import IN_VOLUME
from napari_brainseg.core.detect.confidence import assess, part_confidences, quality_features
from napari_brainseg.core.detect.outline import best_dice_mask, border_of, clustered_outline
from napari_brainseg.core.detect.rules import CURRENT, Rules
from napari_brainseg.core.detect.specks import without_specks
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.lesions import volume_in_voxels
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.head import Head, Kind, Segmentation
from napari_brainseg.core.learning.features import Features, log_odds
from napari_brainseg.core.learning.networks import Networks
from napari_brainseg.core.learning.normalising import Normalised, by_role, normalise
from napari_brainseg.core.ndimage.morphology import touching
from napari_brainseg.core.progress import announce
from napari_brainseg.core.threads import in_parallel


@dataclass(frozen=True, eq=False)
class FineOutline:
    """Within a window: the lesion's `probability`, and how many regions hold each voxel."""

    window: Window
    probability: Image
    nesting: Labels
    quality: Features
    part_confidences: Mapping[str, float]

    def labels(self) -> Labels:
        whole = np.zeros(self.window.head_shape, np.uint8)
        whole[self.window.box] = self.nesting
        return whole


def outline_of(
    head: Head,
    pieces: Pieces,
    kept: Image,
    networks: Networks,
    method: str,
    rng: Seed,
    threshold_offset: float = 0.0,
) -> FineOutline:
    """Draw the (R, ...) `kept` regions of the working grid at the head's resolution.

    `threshold_offset` is subtracted from every voxel's log odds.
    """
    images, drawn, regions, rules = by_role(head.images), None, kept, pieces.rules
    if len(kept) > 1 and images.keys() == {"flair"} and kept.any():
        drawn = clustered_outline(images, pieces.candidates, kept[0], method, rng)
        regions = np.stack([(kept[0] + pieces.candidates.grid.downsample(drawn)) / 2, *kept[1:]])
    border = border_of(images, pieces.candidates, regions, method, rng)
    fine = border.drawn(networks["outline"])
    whole, *parts = (np.ascontiguousarray(border.window.restored(each)) for each in fine)
    if drawn is None:
        offset = threshold_offset + (0 if parts else rules.plaque_offset)
        shifted = expit(log_odds(whole) - offset) if offset else whole
        lesions = pieces_of(touching(*(shifted > level for level in rules.hysteresis)))[0]
        inside = best_dice_mask(shifted, lesions)
    else:
        inside = drawn[border.window.box]
        lesions = pieces_of(inside)[0]
    nesting: Labels = inside.astype(np.uint8)
    for number, part in enumerate(parts, 2):
        within = best_dice_mask(part, lesions) & inside
        if number == len(fine):
            ample = volume_in_voxels(rules.ample_enhancement_mm3, part.shape, head.spacing)
            is_ample = np.bincount(lesions[within], part[within]) > ample
            within[within] = (part[within] > rules.enhancement) | ~is_ample[lesions[within]]
        nesting[within] = number
    if parts and rules.drops_specks:
        nesting = without_specks(nesting, parts[-1], head.spacing, rules)
    quality = quality_features(pieces, kept[0], whole, nesting > 0)
    shown = parts if shows_parts(head.images) else []
    confidences = part_confidences(shown, nesting, head.spacing)
    return FineOutline(border.window, whole, nesting, quality, confidences)


def run_detector(
    head: Head,
    networks: Networks,
    mask: Mask | None,
    method: str = METHOD,
    rng: Seed = 0,
    threshold_offset: float = 0.0,
    rules: Rules = CURRENT,
) -> tuple[Pieces, Image, FineOutline]:
    """All pieces, the accepted ones' (R, ...) regions on the working grid, and their outline."""
    grid, key = working_grid_of(head, mask), (id(networks), mask_key(mask), rules)
    pieces = head.remember(
        key, lambda: search(Candidates.everywhere(grid, contrasts_of(head, mask)), networks, rules)
    )
    kept = pieces.only(pieces.accepted)
    if np.count_nonzero(kept[0] > 0.5) > rules.most_of_brain * np.count_nonzero(grid.brain):
        raise InputError(
            "Most of the brain looks abnormal, which cannot be right, so nothing was outlined. "
            "Check that each contrast is what it is said to be, and that any mask is the brain."
        )
    options = (method, rng, threshold_offset)
    draw = partial(outline_of, head, pieces, kept, networks, *options)
    return pieces, kept, head.remember((key, *options), draw)


def detect(
    head: Head,
    kind: Kind,
    networks: Networks,
    *,
    mask: Mask | None,
    method: str,
    rng: Seed,
    threshold_offset: float = 0.0,
    rules: Rules = CURRENT,
) -> Segmentation:
    """Find what the `networks` were fitted to, within a `mask` of the head's shape or the brain.

    The labels are a nesting level: how many of the nested regions, such as a tumour's whole, core
    and enhancing part, hold each voxel.
    """
    pieces, kept, outline = run_detector(head, networks, mask, method, rng, threshold_offset, rules)
    grid = pieces.candidates.grid
    labels = outline.labels()

    def probabilities() -> Image:
        # A voxel of a piece is lesion only if the piece is one at all.
        doubted = np.pad(pieces.probas * ~pieces.accepted, (1, 0)).take(pieces.labels)
        whole, box = grid.upsample(pieces.regions[0] * doubted), outline.window.box
        whole[box] = np.maximum(whole[box], outline.probability)
        return whole[None]

    confidence, own_doubts = assess(outline.quality, networks, kind, empty=not labels.any())
    notes, doubts = remarks_on_brain(head, mask)
    lead = next(iter(pieces.candidates.contrasts.values()))
    return Segmentation(
        labels,
        kind,
        {},
        probabilities=probabilities,
        stages={
            "brain": lambda: grid.fine_brain.astype(np.uint8),
            "z": lambda: grid.upsample(lead.image),
            "signal": lambda: grid.upsample(pieces.regions[0]),
            "rough outline": lambda: (grid.upsample(kept[0]) > 0.5).astype(np.uint8),
        },
        captions=IN_VOLUME,
        notes=notes,
        doubts=(*doubts, *own_doubts),
        confidence=confidence,
        part_confidences=outline.part_confidences,
    )


def contrasts_of(head: Head, mask: Mask | None) -> dict[str, Normalised]:
    """A head's images on one scale on the working grid, found once per head and mask."""
    grid, images = working_grid_of(head, mask), by_role(head.images)

    def find() -> dict[str, Normalised]:
        announce("Normalising")
        normalised = in_parallel(lambda name: normalise(grid, images[name], name), images)
        return dict(zip(images, normalised, strict=True))

    return head.remember(("contrasts", mask_key(mask)), find)
