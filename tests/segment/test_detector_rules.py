"""Each of the detector's rules on both sides of its threshold, with the networks replaced."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from phantoms import ball, dice

from napari_brainseg.core.anatomy.working_grid import volume_grid
from napari_brainseg.core.cluster.fitting import fit
from napari_brainseg.core.detect.candidates import Candidates, Pieces
from napari_brainseg.core.detect.confidence import cause_of_doubt
from napari_brainseg.core.detect.detector import outline_of
from napari_brainseg.core.detect.outline import Border, border_of, clustered_outline
from napari_brainseg.core.detect.rules import CURRENT
from napari_brainseg.core.detect.specks import without_specks
from napari_brainseg.core.head import Head
from napari_brainseg.core.learning.features import context
from napari_brainseg.core.learning.networks import Network
from napari_brainseg.core.learning.normalising import Normalised

# A cube of brain in voxels of 2.2 mm, which is its own working grid.
SHAPE = (24, 24, 24)
GRID = volume_grid(np.ones(SHAPE, bool), np.diag([2.2, 2.2, 2.2, 1]))
NOISE = np.random.default_rng(0).normal(0, 0.3, SHAPE).astype(np.float32)
FIRST, SECOND = np.s_[3:7, 3:7, 3:7], np.s_[15:19, 15:19, 15:19]


def painted(*boxes, background=0.0):
    """An image with the value of each (box, value)."""
    image = np.full(SHAPE, background, np.float32)
    for box, value in boxes:
        image[box] = value
    return image


def candidates_of(**images):
    contrasts = {name: Normalised(x, None, 0, np.ones_like(x), 0) for name, x in images.items()}
    return Candidates.everywhere(GRID, contrasts)


def in_context(whole, **images):
    """Every voxel, with the features that the outline needs from a first pass."""
    found = candidates_of(**images)
    around = context(GRID, found.contrasts, whole[None], found.index)
    return replace(found, features=found.features | around)


def judged(candidates, regions, probabilities):
    return Pieces(candidates, np.stack(regions), lambda _: np.array(probabilities, np.float32))


@pytest.mark.parametrize(
    ("box", "probability", "expected"),
    [
        (np.s_[12, 12, 12], 0.24, 0),
        (np.s_[12, 12, 12], 0.26, 7),
        (np.s_[:], 0.12, 0),
        (np.s_[:], 0.13, 24**3),
    ],
)
def test_a_likely_voxel_with_its_neighbours_and_a_wide_faint_region_are_scored_again(
    box, probability, expected
):
    again = candidates_of(t2=NOISE).narrowed(painted((box, probability))[None])
    assert len(again.index) == expected


def test_a_piece_ends_at_a_probability_of_35_percent_and_keeps_5_mm_around_it():
    whole = painted((FIRST, 0.36), (SECOND, 0.9), background=0.34)
    pieces = judged(candidates_of(t2=NOISE), [whole], [0.9, 0.1])
    assert_array_equal(pieces.labels, painted((FIRST, 1), (SECOND, 2)))
    kept = pieces.only(np.array([True, False]))[0]
    assert np.flatnonzero(kept[:, 5, 5]).tolist() == list(range(1, 9))
    assert not kept[SECOND].any()


@pytest.mark.parametrize(
    ("contrasts", "probabilities", "white", "enhancing", "expected"),
    [
        ("flair t1ce", (0.9, 0.51), 1, 0, True),
        ("flair t1ce", (0.9, 0.49), 0, 0, False),
        # An enhancing piece needs less evidence, but only beside a tumour.
        ("flair t1ce", (0.9, 0.21), 0, 0.21, True),
        ("flair t1ce", (0.9, 0.19), 0, 0.9, False),
        ("flair t1ce", (0.9, 0.49), 0, 0.19, False),
        ("flair t1ce", (0.49, 0.49), 0, 0.9, False),
        # On FLAIR alone, a piece in white matter needs more.
        ("flair", (0.9, 0.51), 0.69, 0, True),
        ("flair", (0.9, 0.84), 0.71, 0, False),
        ("flair", (0.9, 0.86), 1, 0, True),
    ],
)
def test_which_pieces_are_tumour(contrasts, probabilities, white, enhancing, expected):
    found = candidates_of(**dict.fromkeys(contrasts.split(), NOISE))
    found = replace(found, features={"white": painted((SECOND, white)).ravel()})
    regions = [painted((FIRST, 0.9), (SECOND, 0.9)), *[painted((SECOND, enhancing))] * 2]
    assert judged(found, regions, probabilities).accepted[1] == expected


def test_a_plaque_must_be_bright_on_t2():
    found = candidates_of(flair=NOISE, t2=painted((FIRST, 0.45), (SECOND, 0.55)))
    pieces = judged(found, [painted((FIRST, 0.9), (SECOND, 0.9))], [0.9, 0.9])
    assert pieces.accepted.tolist() == [False, True]


def outlined(whole):
    """The outline by a network that changes no probability."""
    model = {"outline": Network(("odds 0",), np.zeros(1), (np.array([[1.0, 0]]),))}
    pieces = judged(in_context(whole, t2=NOISE), [whole], [0.9, 0.9])
    head = Head({"t2": NOISE}, GRID.spacing)
    return outline_of(
        head, pieces, whole[None], model, "kmeans", 0, -CURRENT.plaque_offset
    ).labels()


def test_a_lesion_needs_a_voxel_that_is_more_likely_than_not_and_then_takes_faint_ones():
    whole = painted((FIRST, 0.23), (np.s_[5, 5, 5], 0.51), (SECOND, 0.49))
    whole[7, 3:7, 3:7] = 0.19
    assert_array_equal(outlined(whole), painted((FIRST, 1)))


@pytest.mark.parametrize(("regions", "expected"), [(1, [0, 0.86]), (3, [0, 0])])
def test_the_outline_network_cannot_hollow_a_plaque_but_can_a_tumour(regions, expected):
    coarse = np.tile(np.float32([0.84, 0.86]), (regions, 1))
    border = Border(GRID.window(GRID.brain), coarse, np.arange(2), {})
    assert border.drawn(lambda _: np.full((regions, 2), -30))[0] == pytest.approx(expected)


@pytest.mark.parametrize(("voxels", "clustered"), [(7, False), (8, True)])
def test_a_lesion_of_eight_voxels_has_clusters_of_its_own(voxels, clustered):
    lesion = np.s_[8 : 8 + voxels, 12, 12]
    image, whole = NOISE + painted((lesion, 4)), painted((lesion, 0.9), background=0.1)
    border = border_of({"t2": image}, in_context(whole, t2=image), whole[None], "kmeans", 0)
    assert_array_equal(border.features["clusters 0"] > 1, (whole > 0.5).ravel() & clustered)


@pytest.mark.parametrize("probability", [0.3, 1.0])
@pytest.mark.parametrize("radius", [6, 8])
def test_clusters_move_a_rough_outline_to_the_edge_and_keep_a_cyst(radius, probability):
    tumour, cyst, rough = (ball(SHAPE, (12, 12, 12), each) for each in (7, 3, radius))
    image, whole = NOISE + 3 * (tumour & ~cyst), np.float32(probability) * (rough & ~cyst)
    drawn = clustered_outline({"flair": image}, in_context(whole, flair=image), whole, "kmeans", 0)
    assert dice(drawn, tumour) > 0.95 > dice(rough, tumour)
    assert drawn[cyst].all()


def test_only_voxels_that_the_coarse_pass_is_unsure_of_are_scored_again():
    whole = painted((FIRST, 0.01), (SECOND, 0.99), (np.s_[10], 0.97), background=0.03)
    border = border_of({"t2": NOISE}, in_context(whole, t2=NOISE), whole[None], "kmeans", 0)
    assert_array_equal(border.index, np.flatnonzero(painted((FIRST, 0), (SECOND, 0), background=1)))


def test_a_method_that_needs_examples_gets_a_quarter_of_the_range_at_each_end(monkeypatch):
    given = []

    def fit_noting_examples(points, method, k, *, known, rng):
        given.append(known)
        return fit(points, "kmeans", k, rng=rng)

    monkeypatch.setattr("napari_brainseg.core.detect.outline.fit", fit_noting_examples)
    ramp = np.linspace(0, 0.5, NOISE.size, dtype=np.float32).reshape(SHAPE)
    whole = painted(background=0.1)
    border_of({"t2": ramp}, in_context(whole, t2=ramp), whole[None], "semi-mrimoo", 0)
    # The range leaves out 1% of the voxels at each end.
    shares = np.bincount(given[0]) / len(given[0])
    assert shares == pytest.approx([0.49, 0.255, 0.255], abs=0.004)


def on_fine_voxels(image, whole, brain, mm):
    """What `border_of` takes, for a FLAIR whose voxels are smaller than the working grid's."""
    grid = volume_grid(brain, np.diag([mm, mm, mm, 1]))
    flair, whole = grid.downsample(image), grid.downsample(whole)
    contrasts = {"flair": Normalised(flair, None, 0, np.ones_like(flair), 0)}
    candidates = Candidates.everywhere(grid, contrasts).narrowed(whole[None])
    return {"flair": image.astype(np.float32)}, candidates, whole


def test_an_outline_reaches_the_brains_edge_in_very_small_voxels():
    brain = painted((np.s_[:, :, :21], 1)) > 0
    images, candidates, whole = on_fine_voxels(NOISE, 0.9 * brain, brain, 0.5)
    border = border_of(images, candidates, whole[None], "kmeans", 0)
    assert (border.window.restored(border.regions[0])[brain] > 0.5).all()


def test_outlines_by_clusters_have_their_pinned_sizes_where_no_edge_is_plain():
    shape = (40, 40, 40)

    def box(start, stop, half):
        image = np.zeros(shape, np.float32)
        image[start:stop, 20 - half : 20 + half, 20 - half : 20 + half] = 1
        return image

    def size(image, whole):
        image = image + np.random.default_rng(0).normal(0, 0.3, shape)
        inputs = on_fine_voxels(image, whole, np.ones(shape, bool), 1.1)
        return clustered_outline(*inputs, "kmeans", 0).sum()

    radius = np.linalg.norm(np.indices(shape) - 19.5, axis=0)
    fading, band = 3 * np.exp(-((radius / 9) ** 2)), 4 * box(0, 40, 8)
    sizes = [
        size(band, 0.9 * box(10, 24, 8)),
        size(fading, np.exp(-((radius / 7) ** 2))),
        size(fading, 0.4 * box(8, 32, 12) + 0.6 * box(32, 34, 14)),
    ]
    # Noise of 0.001 moves these by one voxel.
    assert sizes == pytest.approx([3886, 1407, 8902], abs=10)


@pytest.mark.parametrize(
    ("mass", "piece", "mm", "kept"),
    [
        (8000, 249, 1, False),
        (8000, 251, 1, True),
        (1000, 99, 1, False),
        (1000, 101, 1, True),
        (50, 9, 1, False),
        (50, 11, 1, True),
        (5, 1, 3, False),
        (5, 2, 3, True),
    ],
)
def test_a_separate_piece_stays_if_it_has_250_mm3_or_a_tenth_of_the_largest(mass, piece, mm, kept):
    depth = np.zeros((3, 2, mass), np.uint8)
    depth[0, 0], depth[2, 0, :piece] = 1, 1
    cleaned = without_specks(depth, None, (mm,) * 3)
    assert cleaned.sum(axis=(1, 2)).tolist() == [mass, 0, piece * kept]


@pytest.mark.parametrize(
    ("voxels", "probability", "kept"),
    [(21, 0.6, True), (19, 0.97, False), (11, 0.99, True), (9, 0.99, False)],
)
def test_enhancement_stays_if_it_is_certain_or_a_fiftieth_of_its_lesion(voxels, probability, kept):
    depth = np.ones((10, 10, 10), np.uint8)
    depth.flat[:voxels] = 3
    cleaned = without_specks(depth, probability * (depth == 3), (1, 1, 1))
    assert_array_equal(cleaned, depth if kept else np.ones_like(depth))


@pytest.mark.parametrize(
    ("quality", "cause"),
    [
        ({"edge": 1, "missed piece": 1, "missed voxel": 1}, "edge is indistinct"),
        ({"edge": 2.5, "missed piece": 2, "missed voxel": 2}, "another area"),
    ],
)
def test_a_doubt_names_the_kind_of_sign_that_lowers_the_confidence_most(quality, cause):
    names = ("edge", "missed piece", "missed voxel")
    network = Network(names, np.array([4.0, 1, 1]), (np.array([[1.0, -1, -1, 0]]),))
    assert cause in cause_of_doubt(quality, network)
