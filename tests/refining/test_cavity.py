"""A resection cavity is no part of the tumour that strokes correct."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage as ndi

import napari_brainseg as bs


@cache
def operated():
    """The sample, with its core labelled as a cavity."""
    scan, truth = bs.sample(spacing=2)
    return scan, np.where(truth.labels == 1, 4, truth.labels).astype(np.uint8)


def refined(labels, region, value, half=3):
    """The labels after a short line through the thickest place of a region, and that line."""
    i, j, k = ndi.maximum_position(ndi.distance_transform_edt(region))
    line = np.zeros(region.shape, bool)
    line[i, j - half : j + half + 1, k] = True
    line &= region
    strokes = np.uint8(value) * line
    return bs.refine(labels, operated()[0], strokes, numbering="brats2024").labels, line


@pytest.mark.parametrize("value", [1, 11, 13])
def test_a_cavity_becomes_tumour_only_under_the_stroke(value):
    labels = operated()[1]
    after, line = refined(labels, labels == 4, value)
    assert np.isin(after[line], [1, 2, 3]).all()
    np.testing.assert_array_equal(after == 4, (labels == 4) & ~line)


def test_added_tumour_is_never_labelled_as_cavity():
    truth = operated()[1]
    labels = truth * (truth == 4)
    after, _ = refined(labels, truth == 3, 1)
    assert (after[truth == 3] > 0).mean() > 0.5
    np.testing.assert_array_equal(after == 4, labels == 4)


def test_removing_the_tumour_leaves_the_cavity_and_the_reverse():
    labels = operated()[1]
    after, _ = refined(labels, labels == 3, 2, half=8)
    np.testing.assert_array_equal(after == 4, labels == 4)
    after, _ = refined(labels, labels == 4, 2, half=8)
    assert (after == 4).sum() < (labels == 4).sum() / 2
    np.testing.assert_array_equal(after[labels != 4], labels[labels != 4])


def test_a_stroke_that_names_the_cavity_spreads():
    truth = operated()[1]
    labels = np.where(truth == 4, 1, truth).astype(np.uint8)
    after, _ = refined(labels, truth == 4, 14)
    assert (after[truth == 4] == 4).mean() > 0.5
