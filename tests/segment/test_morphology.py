import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage as ndi

from napari_brainseg.core.ndimage import morphology


def ellipsoid(radius, spacing):
    reaches = [int(np.floor(radius / step + 0.5)) for step in spacing]
    offsets = np.meshgrid(*(np.arange(-n, n + 1) / max(n, 1) for n in reaches), indexing="ij")
    return np.sum(np.square(offsets), axis=0) <= 1 + 1e-9


@settings(max_examples=60)
@given(
    shape=st.sampled_from([(9, 64), (70, 130), (1, 63), (5, 12, 65), (20, 3, 9), (130,)]),
    spacing=st.tuples(*[st.sampled_from([0.7, 1.0, 2.0, 6.0])] * 3),
    radius=st.sampled_from([0, 1, 2, 3.4, 5]),
    share=st.sampled_from([0.01, 0.5, 0.99]),
    turned=st.booleans(),
)
def test_morphology_equals_scipy(shape, spacing, radius, share, turned):
    mask = np.random.default_rng(0).random(shape) < share
    mask = mask.T[::-1] if turned else mask
    mask.flags.writeable = False
    spacing = spacing[: mask.ndim]
    ball = ellipsoid(radius, spacing)
    dilated = ndi.binary_dilation(mask, ball)
    eroded = ndi.binary_erosion(mask, ball, border_value=1)
    expected = {
        morphology.dilate: dilated,
        morphology.erode: eroded,
        morphology.opening: ndi.binary_dilation(eroded, ball),
        morphology.closing: ndi.binary_erosion(dilated, ball, border_value=1),
    }
    for step, oracle in expected.items():
        np.testing.assert_array_equal(step(mask, radius, spacing), oracle)


@pytest.mark.parametrize("shape", [(30, 40), (9, 10, 11)])
@pytest.mark.parametrize("share", [0, 0.1, 0.7, 1])
def test_fill_holes_equals_scipy(shape, share):
    mask = np.random.default_rng(0).random(shape) < share
    for view in (mask, mask.T[::-1]):
        np.testing.assert_array_equal(morphology.fill_holes(view), ndi.binary_fill_holes(view))


def test_bounding_box_has_its_margin_in_mm_and_stays_in_the_image():
    mask = np.zeros((20, 30), bool)
    assert morphology.bounding_box(mask, 4, (1, 2)) == np.s_[0:20, 0:30]
    mask[2:5, 10:12] = True
    assert morphology.bounding_box(mask, 4, (1, 2)) == np.s_[0:9, 8:14]


def test_largest_component():
    mask = np.array([[1, 0, 1, 1], [0, 1, 0, 0]], bool)
    assert morphology.largest_component(mask).tolist() == [[0, 0, 1, 1], [0, 0, 0, 0]]
    assert not morphology.largest_component(np.zeros((3, 3), bool)).any()


def test_a_negative_radius_is_refused():
    with pytest.raises(ValueError, match="at least 0"):
        morphology.dilate(np.eye(3, dtype=bool), -2, (1, 1))
