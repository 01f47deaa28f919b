"""Quantitative maps: aligned and measured, and never used to outline."""

import nibabel as nib
import numpy as np
import pytest
from dicom_files import write_series

import napari_brainseg as bs


@pytest.fixture(scope="module")
def head():
    scan, truth = bs.sample(spacing=4)
    return scan.to_nibabel("flair"), scan.to_nibabel("t2"), truth


def test_a_moved_slab_is_registered_and_only_what_it_covers_is_measured(head):
    flair, t2, truth = head
    top = int(np.argwhere(truth.labels)[:, 2].mean()) + 1
    slab = t2.slicer[:, :, :top]
    affine = slab.affine + np.pad([[5.0], [-6.0]], ((0, 2), (3, 0)))
    scan = bs.read(flair=flair, maps={"adc": nib.Nifti1Image(slab.get_fdata(), affine)})
    assert list(scan.images) == ["flair"]
    assert any("adc map was registered" in note for note in scan.notes)
    assert np.isnan(scan.maps["adc"][:, :, top + 1 :]).all()
    inside = truth.labels[:, :, :top] > 0
    row = bs.measure(truth, scan).iloc[0]
    assert row.coverage_adc == pytest.approx(inside.sum() / np.count_nonzero(truth.labels))
    assert row.mean_adc == pytest.approx(slab.get_fdata()[inside].mean(), rel=0.02)
    assert row.median_adc == pytest.approx(np.median(slab.get_fdata()[inside]), rel=0.02)


def test_a_map_changes_no_label_and_follows_a_resampled_scan(head):
    flair, t2, _ = head
    scan = bs.read(flair=flair, maps={"adc": t2})
    np.testing.assert_array_equal(scan.maps["adc"], t2.dataobj)
    with_map, without = (bs.cluster(each, "kmeans").labels for each in (scan, bs.read(flair=flair)))
    np.testing.assert_array_equal(with_map, without)
    assert list(bs.read(scan).maps) == ["adc"]
    coarse = bs.preprocess(scan, resample=6, normalise="zscore")
    assert coarse.maps["adc"].shape == coarse.grid.shape
    assert np.nanmean(coarse.maps["adc"]) == pytest.approx(t2.get_fdata().mean(), rel=0.03)


def test_a_map_without_anatomy_stays_where_its_header_says_with_a_doubt(head):
    flair = head[0]
    noise = np.random.default_rng(0).uniform(1, 2, flair.shape)
    scan = bs.read(flair=flair, maps={"cbv": nib.Nifti1Image(noise, flair.affine)})
    np.testing.assert_allclose(scan.maps["cbv"], noise)
    assert "could not be registered" in scan.doubts[0]


def test_a_map_is_taken_from_a_study_by_its_series_name(tmp_path):
    planes = np.random.default_rng(0).integers(1, 99, (4, 8, 8)).astype(np.uint16)
    for number, name in enumerate(["flair", "DWI_ADC"], 1):
        named = {"SeriesNumber": number, "SeriesDescription": name}
        write_series(tmp_path, planes * number, np.arange(4.0), prefix=name, **named)
    scan = bs.read(tmp_path, maps={"adc": tmp_path})
    np.testing.assert_array_equal(scan.maps["adc"], 2 * scan.images["flair"])
    with pytest.raises(bs.InputError, match="No series"):
        bs.read(tmp_path, maps={"cbv": tmp_path})


@pytest.mark.parametrize("maps", [["adc"], {"t2": 0}, {"my map": 0}, {"adc": 0, "ADC": 0}])
def test_a_map_needs_a_name_of_its_own(maps):
    with pytest.raises(bs.InputError, match=r"name"):
        bs.read(np.ones((4, 4)), maps=maps)
