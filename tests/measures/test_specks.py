"""One definition of a lesion: specks are measured with the total, and never counted."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.api.result import Result
from napari_brainseg.core.detect.specks import without_specks
from napari_brainseg.core.evaluate.lesions import find_lesions
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.core.grid import Grid
from napari_brainseg.plugin.editing.lesions import measures_of

SHAPE, MM = (90, 70, 60), (1.0, 1.0, 1.0)


def ball(centre, diameter):
    offsets = np.indices(SHAPE) - np.reshape(centre, (3, 1, 1, 1))
    return np.linalg.norm(offsets, axis=0) <= diameter / 2


@pytest.fixture(scope="module")
def glioma():
    """A tumour with a fragment beside it, three specks, and a metastasis of 4 mm."""
    labels = np.zeros(SHAPE, np.uint8)
    labels[ball((25, 30, 30), 36)] = 2
    labels[ball((25, 30, 30), 16)] = 3
    labels[ball((50, 30, 30), 7)] = 2
    labels[70, 10, 10] = labels[70:72, 20:22, 10:12] = 3
    labels[70:73, 40:43, 10:13] = 2
    labels[ball((75, 55, 45), 4)] = 3
    return Result(labels, Grid(SHAPE, np.eye(4), sized=True), "tumour", TUMOUR_PARTS)


def test_every_interface_counts_the_same_lesions(glioma):
    table = bs.describe(glioma)
    assert table["lesions"].tolist() == [2, 2]
    assert np.bincount(glioma.lesions.ravel())[1:] == pytest.approx(1000 * table["volume_ml"])
    assert glioma.lesions[50, 30, 30] == 1
    assert glioma.lesions[75, 55, 45] == 2
    scores = bs.evaluate(glioma, glioma).iloc[0]
    assert (scores["lesions"], scores["truth_lesions"], scores["lesion_precision"]) == (2, 2, 1)
    titles = [row.title.partition(":")[0] for row in measures_of(glioma).lesions]
    assert titles == ["Lesion 1", "Lesion 2", "3 specks"]


def test_specks_stay_in_the_total(glioma):
    total, table = np.count_nonzero(glioma.labels) / 1000, bs.describe(glioma)
    assert table["total_ml"].tolist() == pytest.approx([total] * 2)
    assert table["volume_ml"].sum() == pytest.approx(total - 0.036)
    assert bs.measure(glioma)["volume_ml"][0] == pytest.approx(total)


def test_plaques_of_3_mm_count_even_beside_a_large_one():
    mask = ball((25, 30, 30), 36) | ball((47, 30, 30), 3) | ball((70, 30, 30), 3)
    mask[80, 60, 50] = True
    labels = mask.astype(np.uint8)
    assert len(bs.describe(labels, kind="lesions", spacing=MM)) == 3
    regions = bs.measure(labels, kind="lesions", spacing=MM)["region"]
    assert regions.str.match(r"lesion \d").sum() == 3


def test_masses_of_like_size_stay_apart():
    assert find_lesions(ball((20, 30, 30), 20) | ball((43, 30, 30), 20), MM, tumour=True).count == 2


def test_labels_of_specks_alone_have_a_total_and_no_lesion():
    labels = np.zeros(SHAPE, np.uint8)
    labels[5, 5, 5:8] = 1
    table = bs.describe(labels, spacing=MM)
    assert table.empty
    assert table.attrs["total"] == {"volume_ml": pytest.approx(0.003)}


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.permutations(range(3)), st.sets(st.integers(0, 2)), st.integers(0, 2))
def test_flips_axis_order_and_voxel_size_do_not_change_the_count(glioma, order, flips, finer):
    labels = np.flip(glioma.labels.transpose(order), tuple(flips)).repeat(2, finer)
    spacing = tuple(0.5 if axis == finer else 1.0 for axis in range(3))
    found = find_lesions(labels > 0, spacing, tumour=True, enhancing=labels == 3)
    assert (found.count, len(found.sizes)) == (2, 5)


def test_an_outline_loses_specks_and_keeps_what_is_evident():
    mass, metastasis, nodule = ball((25, 30, 30), 40), ball((70, 20, 20), 5), ball((15, 30, 30), 5)
    stray, fleck = ball((70, 50, 40), 7), ball((25, 42, 30), 5)
    clean = np.where(metastasis | nodule | ball((30, 25, 30), 14), 3, mass).astype(np.uint8)
    specked = np.where(fleck | ball((53, 30, 30), 5), 3, clean | stray).astype(np.uint8)
    enhancing = np.where(nodule, 0.99, 0.8 * (specked == 3))
    np.testing.assert_array_equal(without_specks(specked, enhancing, MM), clean)


def test_the_automatic_labels_of_one_tumour_are_one_piece():
    scan, _ = bs.sample(spacing=2)
    assert ndi.label(bs.segment(scan).labels, np.ones((3, 3, 3)))[1] == 1


def test_follow_counts_no_speck_as_new_and_keeps_it_in_the_total():
    scan, truth = bs.sample(spacing=3)
    later = truth.labels.copy()
    free = ndi.distance_transform_edt(later == 0) * (scan.images["flair"] > 0)
    later[np.unravel_index(free.argmax(), free.shape)] = 2
    after = Result(later, truth.grid, truth.kind, truth.names)
    table = bs.follow(scan, scan, labels=[truth, after]).table.query("region == 'whole'")
    assert table["lesion"].unique().tolist() == ["all", "1"]
    assert table["change_ml"].dropna().tolist() == pytest.approx([0.027, 0])
