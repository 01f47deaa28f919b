"""Radiomics against IBSI's reference values, and against MIRP's own way from image to table."""

import json
import logging
from importlib import metadata

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from ibsi_phantom import IMAGE, MASK, REFERENCE
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.cli import brainseg

AFFINE = np.diag([1.3, 1.7, 3.0, 1.0])
SHAPE = (24, 22, 12)


def nifti(array, affine=AFFINE):
    return nib.Nifti1Image(array.astype(np.uint8 if array.dtype == bool else array.dtype), affine)


def textured(seed=0):
    noise = ndi.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 0.8)
    return (500 + 400 * noise).astype(np.float32)


def blob():
    i, j, k = np.indices(SHAPE)
    return ((i - 8) / 5.2) ** 2 + ((j - 9 + 0.3 * i - 2) / 4.1) ** 2 + ((k - 5) / 2.6) ** 2 < 1


def features(image, mask, affine=AFFINE, **options):
    options = {"mask": nifti(np.ones(image.shape, bool), affine), "voxel_mm": 2} | options
    table = bs.radiomics(nifti(mask, affine), bs.read(flair=nifti(image, affine)), **options)
    return table.loc[0, list(table.attrs["features"])].astype(float)


@pytest.fixture(scope="module")
def plain():
    return features(textured(), blob())


def test_every_feature_has_ibsis_value_on_the_digital_phantom():
    affine = np.diag([2.0, 2, 2, 1])
    found = features(IMAGE.astype(np.float32), MASK > 0, affine, bins=6, normalise=False)
    # The reference counts these in the phantom's own levels, each of which is 200 of our bins.
    found[["ivh_i10", "ivh_i90"]] = 1 + np.ceil((found[["ivh_i10", "ivh_i90"]] - 1) / 200)
    found["ivh_diff_i10_i90"] /= 200
    assert sorted(found.index) == sorted(REFERENCE)
    assert len(found) == 167
    wrong = {
        name: (found[name], value)
        for name, (value, tolerance) in REFERENCE.items()
        if not abs(found[name] - value) <= tolerance
    }
    assert not wrong


def test_resampling_cropping_and_normalising_equal_mirps_on_the_whole_image(plain):
    import mirp
    from mirp._images.generic_image import GenericImage
    from mirp._masks.base_mask import BaseMask

    image, mask = textured(), blob()
    healthy = image[~mask].astype(float)
    scaled = 300 + 100 * (image - healthy.mean()) / healthy.std()
    geometry = {"image_origin": (0, 0, 0), "image_orientation": np.eye(3), "sample_name": "a"}
    geometry |= {"image_spacing": (3.0, 1.7, 1.3), "image_dimensions": SHAPE[::-1]}
    families = ["statistical", "local_intensity", "glcm", "glrlm", "gldzm", "ngtdm"]
    logging.getLogger().addHandler(handler := logging.NullHandler())
    try:
        (theirs,) = mirp.extract_features(
            image=GenericImage(scaled.T, image_modality="generic", **geometry),
            mask=BaseMask("a", image_data=mask.T, image_modality="generic_mask", **geometry),
            new_spacing=2.0,
            spline_order=1,
            anti_aliasing=False,
            base_feature_families=families,
            base_discretisation_method="fixed_bin_number",
            base_discretisation_n_bins=32,
        )
    finally:
        logging.getLogger().removeHandler(handler)
    theirs = theirs.iloc[0].rename(lambda name: name.split("_d1_")[0].split("_3d_")[0])
    shared = plain.index.intersection(theirs.index)
    assert len(shared) == 82
    pd.testing.assert_series_equal(plain[shared], theirs[shared].astype(float), rtol=1e-4)


@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3), st.integers(-3, 3))
def test_axis_order_flips_and_intensity_scale_change_nothing(plain, order, flips, power):
    turn = np.column_stack([order, flips])
    image, mask = (nifti(each).as_reoriented(turn) for each in (textured() * 4.0**power, blob()))
    found = features(np.asarray(image.dataobj), np.asarray(mask.dataobj), image.affine)
    pd.testing.assert_series_equal(found, plain, rtol=1e-6)


def test_a_tumour_has_a_row_per_region_and_image_and_maps_keep_their_values():
    labels = 2 * blob().astype(np.uint8)
    labels[8:10, 8:10, 5:7] = 4
    adc = np.full(SHAPE, 800, np.float32)
    adc[:6] = np.nan
    scan = bs.read(flair=nifti(textured()), maps={"ADC": nifti(adc)})
    handlers = list(logging.getLogger().handlers)
    table = bs.radiomics(nifti(labels), scan, mask=np.ones(SHAPE, bool), voxel_mm=2)
    assert logging.getLogger().handlers == handlers
    rows = table.set_index(["region", "contrast"])
    regions = ["whole", "core", "enhancing", "necrotic", "oedema"]
    assert list(rows.index) == [(region, image) for region in regions for image in ("flair", "adc")]
    whole = rows.loc["whole"]
    assert whole.stat_mean["adc"] == pytest.approx(800)
    assert whole.voxels["adc"] < whole.voxels["flair"]
    assert "has no value in" in whole.doubts["adc"]
    assert whole.doubts["flair"] == ""
    assert whole.morph_volume["adc"] == whole.morph_volume["flair"]
    assert whole.morph_vol_approx["flair"] == pytest.approx(blob().sum() * 1.3 * 1.7 * 3, rel=0.06)
    assert "too few voxels" in rows.doubts["core", "flair"]
    assert rows.loc["necrotic"].voxels.eq(0).all()
    assert rows.loc["necrotic", list(table.attrs["features"])].isna().all(axis=None)


def test_a_picture_gets_texture_in_its_plane_and_no_shape():
    image, mask = textured()[..., 5], blob()[..., 5]
    row = bs.radiomics(mask, image, normalise=False).iloc[0]
    assert (row.dimensions, row.voxels) == (2, mask.sum())
    assert row.stat_mean == pytest.approx(image[mask].mean())
    assert row.ngl_dc_perc == 1
    assert np.isfinite(row.cm_contrast)
    assert "morph_volume" not in row
    assert "not resampled" in row.doubts


def test_one_voxel_in_thick_slices_is_doubted_and_raises_nothing():
    mask = np.zeros(SHAPE, bool)
    mask[0, 0, 0] = True
    affine = np.diag([2.0, 2, 8, 1])
    table = bs.radiomics(
        nifti(mask, affine), nifti(textured(), affine), voxel_mm=2, normalise=False
    )
    assert "interpolation" in table.doubts[0]
    assert "too few voxels" in table.doubts[0]


def test_the_command_saves_the_table_and_its_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in {"flair": textured(), "seg": blob(), "adc": textured(1)}.items():
        nifti(array).to_filename(f"{name}.nii")
    line = "radiomics flair.nii --labels seg.nii --map adc=adc.nii --no-normalise --voxel-mm 3"
    outcome = CliRunner().invoke(brainseg, [*line.split(), "--bins", "8", "-o", "r.csv"])
    assert outcome.exit_code == 0, outcome.output
    table = pd.read_csv("r.csv")
    assert table[["contrast", "ih_max"]].to_numpy().tolist() == [["flair", 8], ["adc", 8]]
    record = json.loads((tmp_path / "r_settings.json").read_text())["settings"]
    assert (record["voxel_mm"], record["bins"], record["normalise"]) == (3, 8, False)
    assert record["library"] == f"MIRP {metadata.version('mirp')}"


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch, tmp_path):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", missing)
    with pytest.raises(bs.InputError, match=r"napari-brainseg\[radiomics\]"):
        bs.radiomics(blob(), textured())
    with pytest.raises(bs.InputError, match=r"napari-brainseg\[radiomics\]"):
        bs.batch(tmp_path, tmp_path / "out", radiomics=True)
    assert not (tmp_path / "out").exists()
