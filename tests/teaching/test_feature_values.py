"""Users' models name features, so each one's values are pinned. An entry must never be changed."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import lessons
import numpy as np
import pytest
import slices

from napari_brainseg.core.anatomy.brain import working_grid_of
from napari_brainseg.core.detect.candidates import Candidates, Pieces
from napari_brainseg.core.detect.confidence import quality_features
from napari_brainseg.core.detect.detector import contrasts_of
from napari_brainseg.core.detect.outline import border_of
from napari_brainseg.core.detect.shipped import shipped_model
from napari_brainseg.core.head import CONTRASTS, Head
from napari_brainseg.core.learning.known_features import FEATURES_VERSION, unknown_features
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head
from napari_brainseg.core.teach.features import FineCandidates, coarse_features
from napari_brainseg.core.teach.model_input import BuiltInResult, ModelInput
from napari_brainseg.core.teach.prior import SpatialPrior

PINNED = Path(__file__).with_name(f"features_{FEATURES_VERSION}.json")
TOLERANCE = 0.02  # of a feature's root mean square


def summarised(features, voxels=()):
    """Each feature's root mean square, its mean, and how it slopes and bends along each axis."""
    trends = [(each - each.mean()) / each.std() for each in voxels]
    trends += [each**2 - 1 for each in trends]
    return {
        name: [np.sqrt(np.mean(np.square(x))), np.mean(x)]
        + [np.mean(x * trend) for trend in trends if np.ndim(x)]
        for name, x in features.items()
    }


def stages_of(head, brain, parts):
    """Every network's features. The truth stands in for the earlier networks' answers."""
    inputs = ModelInput.of(head, brain)
    grid, labels = inputs.grid, inputs.to_fine(parts)
    shares = [labels > 0, labels % 2 == 1, labels == 2, labels == 3]
    regions = np.stack([0.9 * gaussian(grid.downsample(x), 2, grid.spacing) for x in shares])
    candidates = Candidates.everywhere(grid, inputs.contrasts).narrowed(regions)
    yield (
        "context",
        summarised(candidates.features, np.unravel_index(candidates.index, grid.brain.shape)),
    )
    nested = regions[[0, 1, 3]]
    pieces = Pieces(candidates, nested, lambda pieces: np.array([0.9, 0.1], np.float32))
    yield "pieces", summarised(pieces.features)
    quality = quality_features(pieces, pieces.only(pieces.accepted)[0], nested[0], nested[0] > 0.5)
    yield "confidence", summarised(quality)

    proba = (255 * gaussian(labels > 0, 2, grid.fine_spacing).clip(0, 1)).astype(np.uint8)
    inputs = replace(inputs, built_in=BuiltInResult("tumour", labels, proba))
    views = {"taught": inputs} | (
        {"structure": inputs.with_deformation()} if parts.ndim == 3 else {}
    )
    for stage, inputs in views.items():
        fine = FineCandidates.of(inputs, coarse_features(inputs), regions[0])
        (features,) = fine.features([np.arange(len(fine.index))])
        if stage == "structure":
            blob = np.array([[9000, *lessons.CENTRES[0], *(8 * np.eye(3)).ravel()]], np.float32)
            features = SpatialPrior({7: blob}).added_to(features)
            features = {name: x for name, x in features.items() if name[:5] in ("prior", "place")}
        yield stage, summarised(features, np.unravel_index(fine.index, fine.proba.shape))

    grid, contrasts = working_grid_of(head, brain), contrasts_of(head, brain)
    candidates = Candidates.everywhere(grid, contrasts).narrowed(regions)
    border = border_of(head.images, candidates, nested, "adaptive-kmeans", 0)
    yield (
        "outline",
        summarised(border.features, np.unravel_index(border.index, border.regions.shape[1:])),
    )


@cache
def summaries():
    tumours = [Tumour(lessons.CENTRES[0], 16, 8), Tumour(lessons.CENTRES[1], 9, 4)]
    volume, cut = generate_head(spacing=3, tumours=tumours, scalp=False), slices.cut("two")
    heads = {
        "volume": (volume.head, volume.brain, volume.tumour),
        "slice": (Head({"flair": cut.images["flair"]}, slices.SPACING), cut.brain, cut.parts),
    }
    return {
        f"{kind}/{stage}/{name}": summary
        for kind, head in heads.items()
        for stage, features in stages_of(*head)
        for name, summary in features.items()
    }


def moved(found, pinned):
    return {
        name
        for name, expected in pinned.items()
        if not np.allclose(found[name], expected, 0, TOLERANCE * expected[0] + 1e-6)
    }


def test_each_feature_has_its_pinned_values():
    pinned = json.loads(PINNED.read_text("utf-8"))
    assert summaries().keys() == pinned.keys()
    assert not moved(summaries(), pinned)


def test_a_flipped_sign_would_be_noticed_in_any_feature():
    pinned = json.loads(PINNED.read_text("utf-8"))
    flipped = {name: [size, *np.negative(rest)] for name, (size, *rest) in pinned.items()}
    noticed = {name.split("/")[-1] for name in moved(flipped, pinned)}
    # A slice has no skew, so that is 0.
    assert {name.split("/")[-1] for name in pinned if pinned[name][0] > 1e-6} == noticed


def test_the_features_that_are_computed_are_the_known_ones():
    for key in summaries():
        _, stage, name = key.split("/")
        assert not unknown_features([name], CONTRASTS, taught=stage in ("taught", "structure"))


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("kind", ["tumour", "lesions"])
def test_the_detectors_use_only_pinned_features(kind, ndim):
    used = {name for network in shipped_model(kind, ndim).values() for name in network.names}
    assert not used - {key.split("/")[-1] for key in summaries()}
