"""The tumour pipeline on generated volumes, whose truth is known."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import dice
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.ndimage.neighbourhoods import enclosure, maximum_filter, minimum_filter
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head

CONTRASTS = ("flair", "t2", "t1ce", "t1")
SUBSETS = [each for size in range(1, 5) for each in combinations(CONTRASTS, size)]
TWO = (Tumour(), Tumour(centre=(-35, 25, 10), radius=11, oedema=6))

generated = cache(generate_head)


def scan_of(head, contrasts=("flair",)):
    return bs.read(**{name: head.images[name] for name in contrasts}, spacing=head.spacing)


def by_side(head):
    """1 in the tumour on the left, and 2 in that on the right."""
    sides = (head.tumour > 0).astype(int)
    sides[len(sides) // 2 :] *= 2
    return sides


@cache
def flair_labels():
    return bs.segment(scan_of(generated())).labels


def test_the_three_parts_are_found(sample):
    found, truth = bs.segment(sample.scan).labels, sample.truth.labels
    assert dice(found, truth) > 0.9
    assert dice(np.isin(found, (1, 3)), np.isin(truth, (1, 3))) > 0.85
    assert dice(found == 3, truth == 3) > 0.75


@pytest.mark.parametrize("contrasts", SUBSETS, ids="+".join)
@pytest.mark.slow
def test_any_contrasts_will_do(contrasts, request):
    if contrasts == ("t1ce", "t1"):
        request.applymarker(pytest.mark.xfail(strict=True, reason="Most oedema is left out."))
    head = generated()
    result = bs.segment(scan_of(head, contrasts))
    truth = np.isin(head.tumour, (1, 3)) if contrasts == ("t1ce",) else head.tumour
    assert dice(result.labels, truth) > 0.7
    has_parts = "t1ce" in contrasts and len(contrasts) > 1
    assert set(np.unique(result.labels)) == ({0, 1, 2, 3} if has_parts else {0, 1})


@pytest.mark.parametrize("contrast", CONTRASTS)
def test_a_healthy_head_has_none(contrast):
    result = bs.segment(scan_of(generated(tumours=(), rng=1), [contrast]))
    assert not result.labels.any()
    assert not result.probabilities.any()


def test_white_matter_lesions_are_no_tumour():
    assert not bs.segment(scan_of(generated(tumours=(), lesions=25, rng=2))).labels.any()


def test_a_confluent_plaque_deep_in_white_matter_is_no_tumour():
    head = generated(tumours=())
    white = ndi.gaussian_filter((head.tissue == 3).astype(float), 3)
    centre = np.unravel_index(white.argmax(), white.shape)
    plaque = (np.linalg.norm(np.indices(white.shape).T - centre, axis=-1).T < 4.5) & (white > 0.8)
    flair = head.images["flair"] * (1 + 0.6 * plaque)
    assert not bs.segment(bs.read(flair=flair, spacing=head.spacing)).labels.any()


def test_a_tumour_that_does_not_enhance_has_no_enhancing_part():
    head = generated(tumours=(Tumour(enhancing=False),))
    assert set(np.unique(bs.segment(scan_of(head, CONTRASTS)).labels)) == {0, 1, 2}


def test_two_tumours_are_both_found():
    head = generated(tumours=TWO)
    found = bs.segment(scan_of(head)).labels > 0
    assert min(ndi.mean(found, by_side(head), [1, 2])) > 0.8


def test_a_tumour_centred_on_the_midline_is_found():
    head = generated(tumours=(Tumour(centre=(0, 25, 20), radius=12, oedema=6),))
    assert dice(bs.segment(scan_of(head)).labels, head.tumour) > 0.8


@pytest.mark.parametrize(
    "scanning",
    [{"spacing": (1.5, 1.5, 6.0)}, {"scalp": False}, {"tilt": (12, 8, -15)}, {"bias": 0.5}],
    ids=str,
)
def test_how_the_head_was_scanned_matters_little(scanning):
    head = generate_head(contrasts=("flair",), **scanning)
    assert dice(bs.segment(scan_of(head)).labels, head.tumour) > 0.85


@pytest.mark.parametrize("method", METHODS)
def test_every_method_can_be_the_engine(sample, method):
    result = bs.segment(sample.scan, method=method)
    assert dice(result.labels, sample.truth.labels) > 0.9
    assert dice(result.labels == 3, sample.truth.labels == 3) > 0.6


def test_the_method_really_draws_the_outline(sample):
    first, second = (bs.segment(sample.scan, method=name) for name in ("kmeans", "em"))
    assert not np.array_equal(first.probabilities, second.probabilities)


@settings(max_examples=5)
@given(
    order=st.permutations(range(3)),
    flips=st.sets(st.integers(0, 2)),
    gain=st.floats(1e-3, 1e3),
    size=st.floats(0.9, 1.1),
)
def test_flips_axis_order_intensity_and_voxel_size_do_not_matter(order, flips, gain, size):
    def turned(image):
        return np.flip(image, tuple(flips)).transpose(order)

    head = generated()
    result = bs.segment(bs.read(flair=turned(head.images["flair"]) * gain, spacing=(2 * size,) * 3))
    assert dice(result.labels, turned(flair_labels())) > 0.98


def test_the_probability_map_agrees_with_the_labels(sample):
    result = bs.segment(sample.scan)
    # Each piece is cut at a probability from 0.2 to 0.5.
    assert result.labels[result.probabilities[0] > 0.5].all()
    assert not result.labels[result.probabilities[0] < 0.2].any()
    assert ((result.probabilities > 0.1) & (result.probabilities < 0.9)).any()


def test_the_stages_show_the_search(sample):
    stages, truth = bs.segment(sample.scan).stages, sample.truth.labels > 0
    assert dice(stages["rough outline"], truth) > 0.8
    assert stages["signal"][truth].mean() > 0.8 > 0.01 > stages["signal"][~truth].mean()
    assert stages["brain"][truth].all()


def test_a_faint_tumour_is_flagged_and_a_plain_one_is_not():
    plain, healthy = generated(), generated(tumours=())
    assert not bs.segment(scan_of(plain)).doubts
    level = np.median(healthy.images["flair"][healthy.brain])
    doubts = []
    for brighter in (0.18, 0.19, 0.2):  # About where it is first found.
        flair = healthy.images["flair"] + brighter * level * (plain.tumour > 0)
        doubts += bs.segment(bs.read(flair=flair, spacing=plain.spacing)).doubts
    assert any("healthy tissue or another disease" in doubt for doubt in doubts)


def line_through(region, value):
    """A stroke across the middle of a region, on one slice."""
    i, j, k = np.round(ndi.center_of_mass(region)).astype(int)
    strokes = np.zeros(region.shape, np.uint8)
    strokes[i - 3 : i + 4, j, k] = value
    return strokes


def test_a_stroke_removes_one_tumour_in_every_slice_and_keeps_the_other():
    head = generated(tumours=TWO)
    scan, tumours = scan_of(head), by_side(head)
    before = bs.segment(scan).labels
    after = bs.segment(scan, strokes=line_through(tumours == 1, 2)).labels
    kept = ndi.binary_dilation(tumours == 2, iterations=4)
    assert not after[tumours == 1].any()
    assert dice(after * kept, before * kept) > 0.97


def test_a_dab_cuts_a_hole_in_the_only_tumour_and_a_long_stroke_removes_it():
    head = generated()
    scan, strokes = scan_of(head), np.zeros_like(head.tumour)
    i, j, k = np.round(ndi.center_of_mass(head.tumour > 0)).astype(int)
    strokes[i : i + 2, j : j + 2, k] = 2
    assert dice(bs.segment(scan, strokes=strokes).labels, flair_labels()) > 0.98
    strokes[i - 8 : i + 8, j, k] = 2
    assert not bs.segment(scan, strokes=strokes).labels.any()


def test_a_stroke_adds_a_missed_tumour_in_every_slice_and_keeps_the_other():
    head = generated(tumours=(Tumour(), Tumour(centre=(-30, 25, 15), radius=4, oedema=3)))
    scan, tumours = scan_of(head), by_side(head)
    small = tumours == 1
    near = ndi.binary_dilation(small, iterations=5)
    before = bs.segment(scan).labels
    after = bs.segment(scan, strokes=line_through(small, 1) * small).labels
    assert not before[small].any()
    assert dice(after * near, small) > 0.7
    assert dice(after * ~near, before) > 0.97


@pytest.mark.parametrize("value", [1, 2])
def test_a_stroke_outside_the_head_changes_only_itself(sample, value):
    strokes = np.zeros_like(sample.truth.labels)
    strokes[1:4, 1, 1] = value
    before, after = (bs.segment(sample.scan, strokes=each) for each in (None, strokes))
    np.testing.assert_array_equal(after.labels > 0, (before.labels > 0) | (strokes == 1))
    expected = np.where(strokes, strokes == 1, before.probabilities[0])
    np.testing.assert_array_equal(after.probabilities[0], expected)


def test_noise_is_no_head():
    with pytest.raises(bs.InputError, match="head"):
        bs.segment(np.random.default_rng(0).random((60, 70, 60)), spacing=(3, 3, 3))


@pytest.mark.parametrize("shape", [(16, 16, 16), (40, 40, 2), (3, 3, 3)])
def test_any_volume_is_taken_with_a_mask(shape):
    image = np.random.default_rng(0).normal(100, 1, shape)
    result = bs.segment(bs.read(flair=image, t1ce=image), mask=np.ones(shape, bool))
    assert result.labels.shape == shape
    assert not result.labels.any()


def test_a_contrast_with_no_signal_in_the_brain_is_refused():
    head = generated()
    scan = bs.read(flair=head.images["flair"], t2=head.images["t2"] * ~head.brain)
    with pytest.raises(bs.InputError, match="t2 has next to no signal"):
        bs.segment(scan, mask=head.brain)


@pytest.mark.parametrize("partial", ["t2", "t1ce", "t1"])
def test_a_contrast_that_covers_half_the_head_does_no_harm(partial):
    head = generated()
    images = head.images | {partial: head.images[partial] * (np.arange(head.brain.shape[2]) > 52)}
    assert dice(bs.segment(bs.read(**images, spacing=head.spacing)).labels, head.tumour) > 0.9


def test_the_darkest_then_the_brightest_near_is_a_grey_opening():
    image = np.random.default_rng(0).random((9, 8, 7))
    np.testing.assert_array_equal(
        maximum_filter(minimum_filter(image)), ndi.grey_opening(image, size=3)
    )


def test_enclosure_counts_the_rays_that_meet_a_broken_ring():
    ring = np.pad(np.zeros((5, 5), bool), 1, constant_values=True)
    assert enclosure(ring)[3, 3] == 1
    ring[0] = False
    assert enclosure(ring)[3, 3] == 5 / 8
    assert enclosure(ring, reach=2)[3, 3] == 0
