import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import ball
from scipy import ndimage as ndi

from napari_brainseg import InputError
from napari_brainseg.core.filters import FILTERS, windows
from napari_brainseg.core.filters.edges import deriche_gradient, slide
from napari_brainseg.core.filters.noise import noise_level

W = np.array([[1, 2, 9], [3, 4, 9], [2, 8, 9]])
STEP = np.repeat([[0.0] * 32 + [1.0] * 32], 64, axis=0)
MM = (1.0, 1.0)
every_filter = pytest.mark.parametrize("name", FILTERS)


def noise(shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "options", "centre"),
    [("mean", {}, 5.2222), ("median", {}, 4), ("snn", {"passes": 1}, 2)],
)
def test_centre_of_the_window(name, options, centre):
    assert FILTERS[name](W, spacing=MM, **options)[1, 1] == pytest.approx(centre, abs=1e-4)


def test_gaussian_of_an_impulse():
    impulse = np.pad([[1.0]], 8)
    assert FILTERS["gaussian"](impulse, spacing=MM).max() == pytest.approx(0.1592, abs=1e-4)


@pytest.mark.parametrize(
    ("shape", "spacing", "radius", "size"),
    [
        ((200, 190), MM, 1, 3),
        ((30, 31), MM, 2, 5),
        ((30, 31), (0.5, 1), 2, (9, 5)),
        ((30, 31), (3, 3), 1, 3),
        ((3, 190, 200), (1, 1, 1), 1, 3),
        ((12, 13, 5), (1, 1, 5), 1, (3, 3, 1)),
    ],
)
def test_mean_and_median_equal_scipy(shape, spacing, radius, size):
    image = noise(shape)
    mean, median = (FILTERS[n](image, spacing=spacing, radius=radius) for n in ("mean", "median"))
    np.testing.assert_allclose(mean, ndi.uniform_filter(image, size), atol=1e-5)
    np.testing.assert_array_equal(median, ndi.median_filter(image, size))


def test_nl_means_restores_a_noisy_step():
    noisy = STEP + 0.1 * noise(STEP.shape)
    assert noise_level(noisy, MM, order=1) == pytest.approx(0.1, rel=0.05)
    assert np.mean((FILTERS["nl-means"](noisy, spacing=MM) - STEP) ** 2) == pytest.approx(
        6e-4, rel=0.1
    )


@pytest.mark.parametrize("shape", [(11, 12), (6, 7, 8)])
def test_nl_means_equals_its_definition(shape):
    image, spacing = noise(shape), (1,) * len(shape)
    sigma, padded = noise_level(image, spacing, order=1), np.pad(image, 3, "symmetric")
    total, weights = np.zeros_like(padded), np.zeros_like(padded)
    for offset in itertools.product(range(-2, 3), repeat=len(shape)):
        other = np.roll(padded, offset, range(len(shape)))
        distance = ndi.uniform_filter((padded - other) ** 2, 3)
        weight = np.exp(-np.maximum(distance - 2 * sigma**2, 0) / (0.8 * sigma) ** 2)
        total, weights = total + weight * other, weights + weight
    expected = (total / weights)[(slice(3, -3),) * len(shape)]
    filtered = FILTERS["nl-means"](image, spacing=spacing, search=2)
    np.testing.assert_allclose(filtered, expected, atol=1e-4)


def test_snn_keeps_a_straight_step():
    np.testing.assert_array_equal(FILTERS["snn"](STEP, spacing=MM), STEP)


def test_perona_malik_step():
    diffused = FILTERS["perona-malik"](np.array([0, 0, 1, 1.0]), spacing=(1,), kappa=1, steps=1)
    np.testing.assert_allclose(diffused, [0, 0.092, 0.908, 1], atol=1e-3)


def test_perona_malik_conserves_the_sum_and_smooths():
    image = noise((9, 10, 11)) + 5
    diffused = FILTERS["perona-malik"](image, spacing=(1, 2, 0.5), kappa=1)
    assert diffused.sum() == pytest.approx(image.sum(), rel=1e-5)
    assert diffused.std() < image.std() / 2


@pytest.mark.parametrize("step", [0.5, 1, 2])
def test_deriche_gradient_of_a_ramp_is_its_slope_per_mm(step):
    ramp = np.tile(3.0 * step * np.arange(81), (5, 1))
    assert deriche_gradient(ramp, spacing=(1, step))[2, 40] == pytest.approx(3, abs=1e-3)


def test_deriche_gradient_of_a_step():
    assert deriche_gradient(STEP, spacing=MM).max() == pytest.approx(0.2311, abs=1e-4)


def test_toboggan_sharpens_a_slope():
    slope = np.array([0, 0, 1, 4, 8, 10, 10.0])
    assert slide(slope, np.abs(np.gradient(slope))).tolist() == [0, 0, 0, 0, 10, 10, 10]
    blurred = ndi.gaussian_filter(STEP, 2)
    np.testing.assert_allclose(FILTERS["toboggan"](blurred, spacing=MM), STEP, atol=1e-3)


@every_filter
@pytest.mark.parametrize("shape", [(6, 7), (1, 9), (4, 5, 1), (4, 5, 6)])
def test_a_constant_is_unchanged(name, shape):
    filtered = FILTERS[name](np.full(shape, 200, np.uint8), spacing=(1,) * len(shape))
    assert filtered.dtype == np.float32
    np.testing.assert_allclose(filtered, np.full(shape, 200), rtol=1e-6)


@every_filter
def test_nothing_crosses_the_mask(name):
    image, mask = noise((40, 40)), ball((40, 40), (20, 18), 12)
    glaring = np.where(mask, image, np.float32(1e4))
    glaring.flags.writeable = False
    filtered = FILTERS[name](glaring, spacing=MM, mask=mask)
    np.testing.assert_array_equal(filtered[~mask], glaring[~mask])
    np.testing.assert_array_equal(filtered[mask], FILTERS[name](image, spacing=MM, mask=mask)[mask])
    assert not np.allclose(filtered[mask], image[mask])


@every_filter
@given(axes=st.permutations(range(3)), flip=st.integers(0, 2), gain=st.sampled_from([2**-9, 1, 64]))
def test_axis_order_flips_and_gain_do_not_matter(name, axes, flip, gain):
    image, spacing = noise((9, 10, 11)), np.array([0.9, 1.0, 1.6])
    turned = np.flip(image.transpose(axes), flip).copy() * gain
    expected = np.flip(FILTERS[name](image, spacing=tuple(spacing)).transpose(axes), flip)
    filtered = FILTERS[name](turned, spacing=tuple(spacing[axes])) / gain
    np.testing.assert_allclose(filtered, expected, atol=1e-4)


@every_filter
def test_runs_join_without_seams(name):
    plane = noise((60, 70))
    stack = np.repeat(plane[None], 2 + 2 * windows._RUN // plane.size, axis=0)
    filtered = FILTERS[name](stack, spacing=(2, 1, 1))
    np.testing.assert_allclose(filtered, np.broadcast_to(filtered[0], stack.shape), atol=1e-4)


def test_faults_name_their_remedy():
    with pytest.raises(InputError, match="above 0 and at most 10"):
        FILTERS.settings("median", {"radius": -1})
    with pytest.raises(InputError, match="one spacing for each"):
        FILTERS["mean"](W, spacing=(1, 1, 1))
    with pytest.raises(InputError, match="voxel size is in mm"):
        FILTERS["median"](W, spacing=(0.001, 0.001))
