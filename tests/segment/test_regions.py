import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import ball, dice, phantom
from scipy import ndimage as ndi
from skimage import segmentation
from skimage.segmentation import morphsnakes

from napari_brainseg import InputError, regions

MM = (1.0, 1.0)


def disc(radius, centre=(32, 32)):
    return ball((64, 64), centre, radius)


def noisy(mask):
    return mask + np.random.default_rng(0).normal(0, 0.1, mask.shape)


def test_direct_threshold():
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    assert regions.direct_threshold(ramp).sum() == 75
    assert ramp[regions.direct_threshold(ramp, mask=ramp <= 10, level=0.75)].tolist() == [8, 9, 10]


def test_upper_half():
    assert regions.upper_half(np.arange(6), [1, 2, 3, 6, 9]).tolist() == [0, 0, 0, 0, 1, 1]


def test_region_growing_is_a_flood_fill_that_leaves_a_detached_disc_out():
    image, seed = noisy(disc(6) | disc(2, (32, 43))), disc(4)
    alike = np.abs(image - image[seed].mean()) <= 2.5 * image[seed].std()
    filled = segmentation.flood((alike | seed).astype(int), (32, 32), connectivity=1)
    grown = regions.grow_region(image, seed, spacing=MM)
    np.testing.assert_array_equal(grown, filled)
    assert dice(grown, disc(6)) > 0.97


def test_region_growing_stops_at_its_reach_and_the_mask():
    left = np.indices((64, 64))[1] <= 32
    grown = regions.grow_region(np.ones((64, 64)), disc(0), spacing=(2, 2), mask=left)
    np.testing.assert_array_equal(grown, disc(5) & left)


def test_level_set_finds_a_disc():
    assert dice(regions.level_set(noisy(disc(12)), disc(6), spacing=MM), disc(12)) > 0.98


@pytest.mark.parametrize("ndim", [2, 3])
def test_level_set_equals_scikit_image(ndim):
    shape, centre = (24,) * ndim, (12,) * ndim
    image, start = noisy(0.4 * ball(shape, centre, 7)), ball(shape, centre, 4)
    expected = morphsnakes.morphological_chan_vese(image, 6, init_level_set=start)
    moved = regions.level_set(image, start, spacing=(1,) * ndim, iterations=6)
    np.testing.assert_array_equal(moved, expected)


def test_level_set_keeps_a_region_that_lies_in_one_thick_slice():
    truth, start = (np.pad(disc(radius)[None], [(2, 2), (0, 0), (0, 0)]) for radius in (12, 6))
    assert dice(regions.level_set(noisy(truth), start, spacing=(5, 1, 1)), truth) > 0.98


def test_object_counting_returns_the_thickest_object_whole():
    mask = disc(6) | disc(3, (10, 10))
    count, thickest = regions.count_objects(mask, spacing=MM)
    assert count == 2
    np.testing.assert_array_equal(thickest, disc(6))
    mask[-4:] = True  # larger, but thinner
    np.testing.assert_array_equal(regions.count_objects(mask, spacing=MM)[1], disc(6))


@pytest.mark.parametrize(("thickness", "stays"), [(2, False), (4, False), (7, True)])
def test_skull_distance_drops_a_rim(thickness, stays):
    _, brain, tumour, _ = phantom()
    rim = brain & ~ball(brain.shape, (64, 64), 56 - thickness)
    deep = regions.away_from_skull(rim | tumour, brain, spacing=MM)
    np.testing.assert_array_equal(deep, tumour | (rim & stays))


def test_boundary():
    assert regions.boundary(np.pad(np.ones((5, 5), bool), 2)).sum() == 16
    mask = np.random.default_rng(0).random((8, 9, 7)) < 0.8
    expected = segmentation.find_boundaries(mask, connectivity=1, mode="inner")
    np.testing.assert_array_equal(regions.boundary(mask), expected)


def test_gradient_growing_stops_at_a_blurred_edge():
    image = ndi.gaussian_filter(disc(10).astype(float), 1.5)
    grown = regions.grow_by_gradient(image, disc(3), spacing=MM, reach=13, erosion=0)
    assert dice(grown, disc(10)) > 0.965


def test_gradient_growing_keeps_a_seed_too_thin_to_erode():
    seed = disc(8) | disc(1, (8, 8))
    assert regions.grow_by_gradient(noisy(seed), seed, spacing=MM)[8, 8]


@given(flip=st.booleans(), transpose=st.booleans(), gain=st.sampled_from([1, 1000]))
def test_fast_bounding_box_frames_the_tumour(flip, transpose, gain):
    image, brain, tumour, _ = phantom()
    image, brain, tumour = (
        (each[:, ::-1] if flip else each).transpose((1, 0) if transpose else (0, 1))
        for each in (image, brain, tumour)
    )
    box = regions.fast_bounding_box(image * gain, mask=brain, axis=0 if transpose else 1)
    for side, true in zip(box, ndi.find_objects(tumour.astype(int))[0], strict=True):
        assert (side.start, side.stop) == pytest.approx((true.start, true.stop), abs=2)


def test_a_symmetric_brain_has_no_box():
    image, brain, *_ = phantom(radius=0)
    assert regions.fast_bounding_box(image, mask=brain, least_drop=0.01) is None


@pytest.mark.parametrize("step", [regions.grow_region, regions.level_set, regions.grow_by_gradient])
def test_an_empty_seed_stays_empty(step):
    assert not step(noisy(disc(9)), np.zeros((64, 64), bool), spacing=MM).any()


def by_rule(image, brain):
    z = regions.z_scores(image, mask=brain)
    return regions.tumour_rule(z > 2, z, mask=brain, spacing=MM, least_diameter=6)


@given(gain=st.sampled_from([1e-3, 1, 4000]), offset=st.sampled_from([-5, 0, 3]))
def test_tumour_rule_finds_the_tumour_on_any_scale(gain, offset):
    image, brain, tumour, _ = phantom()
    found = by_rule(gain * (image + offset), brain)
    assert dice(found, tumour) > 0.97
    np.testing.assert_array_equal(found, by_rule(image, brain))


def test_tumour_rule_rejects_a_lone_bright_voxel_and_a_bright_cortex():
    image, brain, *_ = phantom(radius=0)
    image[50, 85] = 100
    assert not by_rule(image, brain).any()


@pytest.mark.parametrize(("centre", "radius", "kept"), [((85, 45), 10, True), ((85, 45), 5, False)])
def test_tumour_rule_keeps_a_second_tumour_only_if_it_is_comparable(centre, radius, kept):
    image, brain, *_ = phantom()
    image[ball(image.shape, centre, radius)] = 0.9
    found = by_rule(image, brain)
    assert found[50, 85]
    assert found[centre] == kept


def test_tumour_rule_finds_a_bright_tumour_on_the_midline():
    image, brain, *_ = phantom(radius=0)
    tumour = ball(image.shape, (64, 64), 12)
    image[tumour] = 0.9
    assert dice(by_rule(image, brain), tumour) > 0.95


def test_an_empty_mask_keeps_nothing_and_sets_no_scale():
    image, nothing = noisy(disc(9)), np.zeros((64, 64), bool)
    assert not regions.direct_threshold(image, mask=nothing).any()
    with pytest.raises(InputError, match="mask is empty"):
        regions.z_scores(image, mask=nothing)
