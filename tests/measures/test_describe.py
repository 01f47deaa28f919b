from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.core.ndimage.smoothing import gaussian
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head
from napari_brainseg.core.registration.template import read_map

# Landmarks in MNI mm, and what is there. Each gets a ball that is smaller than the last.
LANDMARKS = [
    ((-30, 40, 25), "left", "frontal", "juxtacortical"),
    ((55, -20, -15), "right", "temporal", "juxtacortical"),
    ((-35, -60, 50), "left", "parietal", "juxtacortical"),
    ((20, -92, 5), "right", "occipital", "juxtacortical"),
    ((-25, -65, -38), "left", "cerebellum", "infratentorial"),
    ((0, -26, -34), "both", "brainstem", "infratentorial"),
    ((18, 30, 4), "right", "frontal", "periventricular"),
    ((-14, -19, 6), "left", "deep nuclei", "deep"),
    ((27, -6, 36), "right", "frontal", "deep"),
]
RADII = [10, 9, 8, 7, 6, 5.2, 4.6, 4, 3]


@pytest.fixture(scope="module")
def head():
    """The template itself at 2 mm, so that the world is MNI space, and balls at the landmarks."""
    t1, affine = read_map("t1")
    image = (gaussian(t1.astype(np.float32), 0.7, (1, 1, 1)) * (t1 > 0))[::2, ::2, ::2]
    affine = affine @ np.diag([2, 2, 2, 1])
    world = apply_affine(affine, np.moveaxis(np.indices(image.shape), 0, -1))
    labels = np.zeros(image.shape, np.uint8)
    for (centre, *_), radius in zip(LANDMARKS, RADII, strict=True):
        labels[np.linalg.norm(world - centre, axis=-1) <= radius] = 1
    return image, labels, affine, world


def saved(folder, image, labels, affine, turn=lambda image: image):
    for name, array in {"t1": image, "labels": labels}.items():
        nib.save(turn(nib.Nifti1Image(array, affine)), folder / f"{name}.nii")
    return folder / "labels.nii", bs.read(folder / "t1.nii")


@pytest.fixture(scope="module")
def files(head, tmp_path_factory):
    return saved(tmp_path_factory.mktemp("upright"), *head[:3])


@pytest.fixture(scope="module")
def upright(files):
    return bs.describe(*files)


def test_landmarks_are_named_and_placed(upright):
    assert upright["lesion"].tolist() == list(range(1, 10))
    assert set(upright["lesions"]) == {9}
    places = upright[["side", "lobe", "location"]].to_numpy().tolist()
    assert places == [list(each[1:]) for each in LANDMARKS]
    centres = [each[0] for each in LANDMARKS]
    np.testing.assert_allclose(upright[["mni_x", "mni_y", "mni_z"]], centres, atol=2.5)
    assert upright["structures"][7].startswith("thalamus")
    assert (upright["structures"][:6] == "").all()
    assert upright["lobes"][0] == "frontal 100%"
    assert upright["midline_shift_mm"][0] < 1


def test_the_distance_to_the_ventricles(head, upright):
    # The oracle: the largest pool of fluid in this part of the template's own tissue maps.
    (grey, affine), white = read_map("gm"), read_map("wm")[0]
    ends = apply_affine(np.linalg.inv(affine), [(3, -40, 0), (30, 35, 32)]).astype(int)
    box = tuple(map(slice, *ends))
    pools = ndi.label(grey[box] / 255 + white[box] / 255 < 0.5)[0]
    largest = np.argwhere(pools == np.bincount(pools[pools > 0]).argmax())
    ventricle = apply_affine(affine, largest + ends[0])
    for at in (6, 8):
        gap = np.linalg.norm(ventricle - LANDMARKS[at][0], axis=1).min() - RADII[at] - 0.5
        assert upright["ventricle_mm"][at] == pytest.approx(max(gap, 0), abs=2.5)


def test_storage_order_and_an_oblique_header_change_nothing(head, upright, tmp_path):
    image, labels, affine, _ = head
    tilted = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.3, -0.2, 0.25), (40, -9, 7))
    files = saved(
        tmp_path,
        image,
        labels,
        tilted @ affine,
        lambda x: x.as_reoriented([[2, -1], [0, -1], [1, 1]]),
    )
    words = upright.select_dtypes(exclude="number").columns.drop("midline_shift_to")
    table = bs.describe(*files)
    pd.testing.assert_frame_equal(table[words], upright[words])
    numbers = upright.select_dtypes("number").columns
    np.testing.assert_allclose(table[numbers], upright[numbers], atol=0.3, rtol=0.01)


def test_a_bare_array_has_lobes_but_no_side_and_no_millimetres(head, upright):
    image, labels = (np.flip(each, 0).T for each in head[:2])
    table = bs.describe(labels, bs.read(t1=image))
    assert table["lobe"].tolist() == upright["lobe"].tolist()
    assert set(table["side"]) == {"unknown"}
    assert table.filter(regex="_m[lm]2?$|mni_x").isna().all(axis=None)
    np.testing.assert_allclose(2 * table["long_px"], upright["long_mm"])


def test_a_header_that_the_head_contradicts_gives_no_side(sample, tmp_path):
    scan, truth = sample
    backwards = np.diag([-1, -1, 1, 1]) @ scan.grid.affine
    table = bs.describe(*saved(tmp_path, scan.images["t1"], truth.labels, backwards))
    assert set(table["side"]) == set(table["midline_shift_to"]) == {"unknown"}
    assert table["mni_y"][0] == pytest.approx(Tumour().centre[1], abs=4)


@pytest.mark.parametrize(("mm", "side"), [(9, "right"), (-5, "left")])
def test_a_known_midline_shift(head, tmp_path, mm, side):
    image, labels, affine, world = head
    distance = np.linalg.norm(world - (0, 0, 14), axis=-1)
    index = np.indices(image.shape, dtype=float)
    index[0] -= mm / 2 * np.cos(np.pi / 2 * np.clip((distance - 15) / 45, 0, 1)) ** 2
    pushed = ndi.map_coordinates(image, index, order=1)
    row = bs.describe(*saved(tmp_path, pushed, labels, affine)).iloc[0]
    assert row["midline_shift_mm"] == pytest.approx(abs(mm), abs=1)
    assert row["midline_shift_to"] == side


@pytest.mark.parametrize("flip", [1, -1])
def test_one_slice_has_a_side_if_its_header_does(head, tmp_path, flip):
    image, labels, affine, world = head
    at = np.abs(world[0, 0, :, 2] - 25).argmin()
    one = np.s_[..., at : at + 1]
    files = saved(tmp_path, image[one], labels[one], np.diag([flip, 1, 1, 1]) @ affine)
    row = bs.describe(*files).iloc[0]
    assert (row["side"], row["lobe"]) == ("left" if flip == 1 else "right", "unknown")
    assert row["long_mm"] == pytest.approx(20, abs=2)


def test_the_ids_are_the_results_and_no_lesion_is_no_row(sample):
    scan, truth = sample
    labels = truth.labels.copy()
    labels[20:23, 30:33, 50:53], labels[30:32, 80:82, 50:52] = 2, 3
    result = replace(truth, labels=labels)
    table = bs.describe(result, scan)
    voxels = np.bincount(result.lesions.ravel())[table["lesion"]]
    np.testing.assert_allclose(table["volume_ml"], voxels * 0.008)
    assert table["side"].tolist() == ["right", "left", "left"]
    assert table["long_mm"].isna().tolist() == [False, True, False]

    empty = bs.describe(replace(truth, labels=0 * labels), scan)
    assert empty.empty
    assert empty.columns.tolist() == table.columns.tolist()
    assert empty.attrs["midline_shift_mm"] < 3


def test_a_bare_brain_that_lies_back_to_front_keeps_its_lobe():
    tumour = Tumour(centre=(25, 35, 20), radius=8, oedema=4)
    head = generate_head(contrasts=["t1"], tumours=[tumour], scalp=False)
    t1, labels = (
        nib.Nifti1Image(x[::-1, ::-1], head.affine) for x in (head.images["t1"], head.tumour)
    )
    table = bs.describe(labels, bs.read(t1=t1))
    assert table.loc[0, ["lobe", "side"]].tolist() == ["frontal", "unknown"]
    assert any("orientation does not fit" in note for note in table.attrs["notes"])
