import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.feature import graycomatrix, graycoprops

import napari_brainseg as bs
from napari_brainseg.core.evaluate import texture
from napari_brainseg.files.scans import labels as label_sources
from napari_brainseg.measures.sizes import size_in_words, sizes

HARALICK = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [0, 2, 2, 2], [2, 2, 3, 3]], np.uint8)
ORACLE = [
    *(0.4167, 0.3549, 0.3333, 6, 23.7047, 1.6262, 0.5833, 0.7195, 0.8240, 0.4097, 0.4167),
    *(0.1458, 2.0947, 0.8083, -0.4275, 0.8245, 0.8194, 0.25, 4.5833, 1.7046, 1.0399, 3.5764),
]


def test_texture_oracle():
    first = list(texture.texture_features(HARALICK / 3, HARALICK >= 0).values())[:3]
    across = graycomatrix(HARALICK, [1], [0], levels=4, symmetric=True)[None, :, :, 0, 0]
    assert [*first, *texture.glcm_features(across)[0]] == pytest.approx(ORACLE, abs=6e-5)


def test_texture_agrees_with_scikit_image_inside_a_mask():
    rng = np.random.default_rng(0)
    levels, mask = rng.integers(8, size=(30, 40)), rng.random((30, 40)) > 0.3
    counts = graycomatrix(np.where(mask, levels, 8), [1], [0, np.pi / 2], 9, symmetric=True)
    pooled = counts[:8, :8].sum(axis=3, keepdims=True)
    row = bs.measure(mask, 100 + 13.0 * levels).iloc[0]
    theirs = {"energy": "ASM", "sum_of_squares": "variance"}
    for name in ("contrast", "correlation", "dissimilarity", "entropy", "homogeneity", *theirs):
        assert row[name] == pytest.approx(graycoprops(pooled, theirs.get(name, name)).item())


@given(st.integers(0, 999), st.permutations([0, 1, 2]))
def test_texture_ignores_axis_order_and_intensity_scale(seed, order):
    rng = np.random.default_rng(seed)
    image, mask = rng.integers(100, size=(6, 7, 8)), rng.random((6, 7, 8)) > 0.2
    one = bs.measure(mask, image)
    other = bs.measure(mask.transpose(order)[::-1], 4 * image.transpose(order)[::-1] + 64)
    np.testing.assert_allclose(one[list(texture.FEATURES)], other[list(texture.FEATURES)])


def test_each_tile_equals_that_region_alone():
    rng = np.random.default_rng(1)
    image, mask = rng.random((12, 12)), rng.random((12, 12)) > 0.2
    tiles = np.kron(np.arange(1, 10).reshape(3, 3), np.ones((4, 4), int))
    mask[tiles == 9] = False
    alone = [texture.texture_features(image, mask & (tiles == n)).values() for n in range(1, 10)]
    np.testing.assert_allclose(texture.tile_features(image, mask, tiles), list(map(list, alone)))


def test_constant_and_non_finite_regions():
    image = np.full((6, 6), 7.0)
    image[0, :2] = np.nan, np.inf
    row = bs.measure(np.ones((6, 6), int), image, kind="clusters").iloc[0]
    assert (row["mean_image"], row["correlation"], row["information_correlation_1"]) == (7, 1, 0)
    assert (row["mse"], row["psnr_db"]) == (0, np.inf)


@pytest.mark.parametrize("spike", [1e4, -1e4, 400])
def test_a_spike_does_not_move_the_quality_of_a_clustering(spike):
    rng = np.random.default_rng(0)
    labels = rng.integers(1, 4, (50, 50))
    image = 50.0 * labels + rng.normal(0, 8, labels.shape)
    scaled = 255 * (image - image.min()) / np.ptp(image)
    mse = sum(scaled[labels == n].var() * (labels == n).mean() for n in (1, 2, 3))
    clean = bs.measure(labels, image, kind="clusters").iloc[0]
    assert clean["mse"] == pytest.approx(mse, rel=1e-5)
    image[7, 7] = spike
    row = bs.measure(labels, image, kind="clusters").iloc[0]
    for name in ("mse", "psnr_db", "xie_beni"):
        assert row[name] == pytest.approx(clean[name], rel=0.01)


def test_area_oracle():
    rows, columns = np.ogrid[:128, :128]
    disc = (rows - 50) ** 2 + (columns - 85) ** 2 <= 100
    row = bs.measure(disc, spacing=(1, 1), mask=np.broadcast_to(rows < 64, disc.shape)).iloc[0]
    assert (row["area_mm2"], row["diameter_mm"]) == (317, 21)
    assert (row["centre_0"], row["centre_1"]) == (50, 85)
    assert (row["percent_of_image"], row["percent_of_brain"]) == pytest.approx((1.935, 3.87), 1e-3)


def test_a_tumour_has_a_row_for_each_label(sample):
    table = bs.measure(sample.truth, sample.scan, contrast="t1ce").set_index("region")
    assert list(table.index) == ["foreground", "whole", "core", "enhancing", "necrotic", "oedema"]
    for _, row in table.dropna(subset="label").iterrows():
        inside = sample.truth.labels == row["label"]
        assert row["volume_ml"] == pytest.approx(inside.sum() * 8 / 1000)
        assert row["mean_t2"] == pytest.approx(sample.scan.images["t2"][inside].mean(), 1e-5)
    assert (table["axial_diameter_mm"] <= table["diameter_mm"]).all()
    assert table["centre_x_mm"]["whole"] > 20
    with pytest.raises(bs.InputError, match="Choose from flair"):
        bs.measure(sample.truth, sample.scan, contrast="pd")


def test_lesions_get_a_row_each_and_no_diameter_spans_two():
    labels = np.zeros((40, 9, 9), np.uint8)
    labels[2:8, 4, 4], labels[20:30, 3, 3] = 1, 1
    table = bs.measure(labels, kind="lesions", spacing=(2, 1, 1)).set_index("region")
    assert table["diameter_mm"].to_dict() == {
        "foreground": 20,
        "lesions": 20,
        "lesion 1": 20,
        "lesion 2": 12,
    }
    assert list(table["centre_0"][2:]) == [24.5, 4.5]


def test_lesions_that_touch_by_a_corner_are_one():
    assert list(bs.measure(np.eye(8, dtype=int), kind="lesions")["region"][2:]) == ["lesion 1"]


def test_quality_of_a_clustering():
    image, split = np.array([[0, 1, 2], [7, 10, 12.0]]), np.array([[1] * 3, [2] * 3])
    row = bs.measure(split, image, kind="clusters").iloc[0]
    assert row["mse"] == pytest.approx(2.4444 * (255 / 12) ** 2, 1e-4)
    assert row["xie_beni"] == pytest.approx(0.03254, 1e-3)


def test_nothing_found():
    row = bs.measure(np.zeros((5, 5, 5), int), np.ones((5, 5, 5)), kind="tumour").iloc[0]
    assert (row["volume_px"], row["diameter_px"]) == (0, 0)
    assert np.isnan(row["entropy"])


def test_sizes_in_words():
    labels = np.ones((41, 1, 1), int).repeat(2, 1).repeat(2, 2)
    assert size_in_words(sizes(labels, spacing=(1, 3, 3))[0]) == "1.5 mL"
    assert size_in_words(sizes(labels[:, :, 0])[0]) == "82 pixels"
    assert size_in_words(sizes(labels[:1], spacing=(1, 1, 1))[0]) == "4.0 mm²"
    assert size_in_words({"volume_ml": 0.004}) == "0.004 mL"


def test_sizes_load_neither_pandas_nor_matplotlib():
    code = (
        "import sys, numpy, napari_brainseg.render.colours, napari_brainseg.measures.sizes as s;"
        "s.sizes(numpy.eye(4, dtype=int)); print({'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "use",
    [
        lambda file, image: bs.measure(file, image),
        lambda file, image: bs.describe(file, image),
        lambda file, image: bs.evaluate((image > 2).astype(int), file),
        lambda file, image: bs.compare(image, file, ["kmeans"], n_clusters=2),
    ],
    ids=["measure", "describe", "evaluate", "compare"],
)
def test_a_label_file_is_read_once(tmp_path, monkeypatch, use):
    image = np.random.default_rng(0).uniform(1, 4, (8, 8, 8))
    file = tmp_path / "labels.nii"
    nib.save(nib.Nifti1Image((image > 2).astype(np.uint8), np.diag([2, 2, 2, 1.0])), file)
    opened, choices_in = [], label_sources.choices_in

    def counted(source, **options):
        opened.append(source is file)
        return choices_in(source, **options)

    monkeypatch.setattr(label_sources, "choices_in", counted)
    use(file, image)
    assert sum(opened) == 1


@pytest.mark.parametrize("outlier", [5000, -5000])
@pytest.mark.parametrize(("side", "tolerance"), [(20, 0.03), (8, 0.2)])
def test_one_outlying_voxel_barely_moves_the_texture(outlier, side, tolerance):
    image = np.random.default_rng(0).normal(100, 10, (side,) * 3) + np.linspace(0, 40, side)
    spoiled = image.copy()
    spoiled[4, 4, 4] = outlier
    names = [name for name in texture.FEATURES if name != "cluster_shade"]  # That is near 0.
    clean, found = (
        bs.measure(np.ones(image.shape, int), each).loc[0, names].tolist()
        for each in (image, spoiled)
    )
    assert found == pytest.approx(clean, rel=tolerance)
