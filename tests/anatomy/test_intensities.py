"""The histogram's peak, noise, bias, contrast and voxel size."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_brainseg.core.anatomy.contrast import judge_contrast
from napari_brainseg.core.anatomy.voxel_size import estimate_spacing
from napari_brainseg.core.filters.bias import correct_bias
from napari_brainseg.core.filters.noise import noise_level, suppress_noise
from napari_brainseg.core.ndimage.histogram import peak
from napari_brainseg.core.phantom.head import generate_head

MM = (1.0, 1.0, 1.0)


@cache
def stack():
    return generate_head(spacing=(1.2, 1.2, 6), noise=0.02)


@given(st.floats(-1e3, 1e3), st.floats(0.01, 100))
def test_the_peak_is_that_of_the_commonest_tissue(mode, width):
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(0, 1, 20_000), rng.normal(8, 2, 4000), 1e6]
    found = peak(mode + width * values)
    assert found[0] == pytest.approx(mode, abs=0.15 * width)
    assert found[1] == pytest.approx(width, rel=0.1)


def test_whole_numbers_do_not_narrow_the_peak():
    values = np.random.default_rng(0).normal(60, 2.5, 50_000).round().astype(np.uint8)
    assert peak(values) == pytest.approx((60, 2.5), abs=0.3)


@pytest.mark.parametrize("values", [[7], [7, 7, 7], [7, 7.000001, 7.0000005, 6.9999995]])
def test_a_peak_without_spread_still_has_a_width(values):
    mode, width = peak(np.array(values, np.float32))
    assert mode == pytest.approx(7)
    assert width > 0


def shaded_cube():
    image = np.pad(np.full((24, 24, 24), 500, np.float32), 4)
    return image * np.linspace(0.8, 1.2, 32, dtype=np.float32), image > 0


def test_a_ramp_is_flattened_despite_negative_voxels():
    image, cube = shaded_cube()
    image[15, 6:26, 15] = -300
    flat = correct_bias(image, mask=cube, spacing=MM)[image > 0]
    assert flat.std() / flat.mean() < 0.015
    assert flat.mean() == pytest.approx(500, rel=0.03)


def test_a_tumour_does_not_bend_the_field():
    image, cube = shaded_cube()
    image[6:16, 6:16, 6:16] *= 1.6
    flat = correct_bias(image, mask=cube, spacing=MM)
    assert flat[10, 10, 10] / flat[22, 22, 22] == pytest.approx(1.6, rel=0.03)


def test_noise_is_measured_and_halved_without_blurring_an_edge():
    clean = np.where(np.indices((40, 40, 40))[0] < 20, 100, 200).astype(np.float32)
    noisy = clean + np.random.default_rng(0).normal(0, 5, clean.shape).astype(np.float32)
    everywhere = np.ones(clean.shape, bool)
    assert noise_level(noisy, MM) == pytest.approx(5, rel=0.1)
    error = suppress_noise(noisy, everywhere, MM) - clean
    assert error.std() < 2.5
    assert abs(error[19].mean()) < 1


@pytest.mark.parametrize("contrast", ["flair", "t2", "t1"])
def test_the_contrast_is_judged(contrast):
    head = stack()
    image = head.images[contrast]
    assert judge_contrast(image, head.spacing) == contrast
    assert judge_contrast(image * head.brain / 1000, head.spacing) == contrast
    assert judge_contrast(image[..., 19], head.spacing[:2]) == contrast


def test_the_voxel_size_is_estimated():
    head = stack()
    image = head.images["t1"]
    assert estimate_spacing(image) == pytest.approx(head.spacing, rel=0.2)
    assert estimate_spacing((image * head.brain).T) == pytest.approx(head.spacing[::-1], rel=0.2)
    assert estimate_spacing(image[..., 16]) == pytest.approx(head.spacing[:2], rel=0.1)


@pytest.mark.parametrize("shape", [(5, 4), (5, 4, 3), (40, 40, 2)])
@pytest.mark.parametrize("spread", [0, 1])
def test_an_image_without_clues_gets_usable_guesses(shape, spread):
    image = np.random.default_rng(0).normal(1, spread, shape).astype(np.float32)
    spacing = estimate_spacing(image)
    assert len(spacing) == len(shape)
    assert 0 < min(spacing) <= max(spacing) < np.inf
    assert judge_contrast(image, spacing) in ("flair", "t2", "t1ce", "t1", "pd")
