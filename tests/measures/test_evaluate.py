from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_brainseg as bs
from napari_brainseg.api.evaluate import agreement

PARTS = np.zeros((12, 10, 8), np.uint8)
PARTS[2:10, 2:8, 2:6], PARTS[4:8, 3:7, 3:5], PARTS[5:7, 4:6, 3:5] = 2, 3, 1
BANDS = np.repeat(np.repeat([[0, 1, 2, 3]], 5, axis=0), [2, 3, 4, 5], axis=1)


def renumbered(labels, *values):
    return np.array([0, *values])[labels]


def by_region(*args, **keywords):
    return bs.evaluate(*args, **keywords).set_index("region")


def saved(path, labels, affine):
    nib.save(nib.Nifti1Image(labels.astype(np.uint8), affine), path)
    return path


def test_plain_labels_go_by_number_in_pixels():
    table = by_region(renumbered(PARTS, 1, 2, 10), PARTS)
    assert table["dice"].to_dict() == {"foreground": 1, "1": 1, "2": 1, "3": 0, "10": 0}
    assert list(table["outcome"][-2:]) == ["missed", "false alarm"]
    assert {"hd95_px", "volume_px"} <= set(table)
    assert not [column for column in table if column.endswith(("mm", "ml", "mm2"))]


@pytest.mark.parametrize(
    ("values", "stated", "core"),
    [
        ((1, 2, 3), None, "1+3"),
        ((1, 2, 4), None, "1+4"),
        ((2, 1, 3), "decathlon", "2+3"),
        ((2, 1, 3), "1=oedema,2=core,3=enhancing", "2+3"),
        ((2, 1, 3), "Edema: 1; necrosis: 2", "2+3"),
        ((2, 1, 3), {1: 2, 2: 1}, "2+3"),
        ((2, 1, 3), "0=0,1=2,2=1,3=3", "2+3"),
        ((30, 10, 20), {"core": [30, 31], "oedema": 10, "enhancing": 20}, "20+30"),
    ],
)
def test_tumour_numberings(values, stated, core):
    table = by_region(PARTS, renumbered(PARTS, *values), kind="tumour", truth_labels=stated)
    assert table["dice"].to_dict() == dict.fromkeys(["foreground", "whole", "core", "enhancing"], 1)
    assert table["truth_labels"]["core"] == core
    assert list(table["volume_px"]) == [192, 192, 32, 24]


@pytest.mark.parametrize("stated", ["1=2=3", "oedema", "1=core,1=oedema", "0=core", 5, "x=y"])
def test_unreadable_numbering_is_refused(stated):
    with pytest.raises(bs.InputError, match="cannot be read"):
        bs.evaluate(PARTS, PARTS, kind="tumour", truth_labels=stated)


@pytest.mark.parametrize(
    ("values", "keywords", "said"),
    [
        ((1, 2, 7), {}, r"\[7\] in the truth"),
        ((3, 2, 4), {}, "Both 3 and 4"),
        ((1, 2, 3), {"truth_labels": "1=fat"}, "no part"),
        ((1, 2, 3), {"kind": "organ"}, "no kind"),
    ],
)
def test_doubtful_numbering_gives_no_number(values, keywords, said):
    with pytest.raises(bs.InputError, match=said):
        bs.evaluate(PARTS, renumbered(PARTS, *values), **{"kind": "tumour", **keywords})


@pytest.mark.parametrize(
    ("labels", "kind", "regions"),
    [
        (PARTS, "tumour", ["foreground", "whole"]),
        (PARTS, None, ["foreground"]),
        (PARTS > 0, None, ["foreground", "1"]),
    ],
)
def test_a_black_and_white_mask_is_the_whole(labels, kind, regions):
    for pair in ((labels, 255 * (PARTS > 0)), (255 * (PARTS > 0), labels)):
        assert by_region(*pair, kind=kind)["dice"].to_dict() == dict.fromkeys(regions, 1)


def test_an_undivided_result_is_not_scored_on_parts(sample):
    whole = replace(
        sample.truth, labels=(sample.truth.labels > 0).astype("u1"), names={1: "tumour"}
    )
    assert by_region(whole, sample.truth)["dice"].to_dict() == {"foreground": 1, "whole": 1}


def test_missed_and_empty():
    truth, empty = np.zeros((2, 16, 16), int)
    truth[4:8, 4:8] = 1
    missed, absent = (bs.evaluate(empty, each).iloc[0] for each in (truth, empty))
    assert (missed["dice"], missed["outcome"]) == (0, "missed")
    assert np.isnan(missed["hd95_px"])
    assert np.isnan(missed["precision"])
    assert (absent["dice"], absent["hd95_px"], absent["outcome"]) == (1, 0, "absent")


@pytest.mark.parametrize("kind", ["tumour", "tissue", "lesions", "clusters", "mask"])
def test_every_kind_takes_empty_sides(kind):
    empty = np.zeros_like(PARTS)
    firsts = [
        bs.evaluate(*pair, kind=kind)["dice"][0]
        for pair in ((empty, empty), (empty, PARTS), (PARTS, empty))
    ]
    assert firsts == [1, 0, 0]


@given(st.permutations([1, 2, 3]))
def test_clusters_are_matched_first(order):
    table = by_region(renumbered(BANDS, *order), BANDS, kind="clusters")
    assert (table["dice"] == 1).all()
    assert list(table["labels"][1:]) == list(map(str, order))


def test_cluster_accuracy_counts_only_the_clustered_voxels():
    table = by_region(renumbered(BANDS, 2, 1, 1), BANDS, kind="clusters")
    assert table["outcome"]["2"] == "missed"
    assert table["overall_accuracy"]["1"] == pytest.approx(8 / 12)
    assert table["accuracy"]["3"] == pytest.approx(8 / 12)


def test_clusters_against_a_named_truth():
    result = bs.cluster(renumbered(BANDS, 90, 50, 20), "kmeans", 3, mask=BANDS > 0)
    table = by_region(result, BANDS, kind="tissue")
    assert table["labels"].to_dict() == {
        "foreground": "1+2+3",
        "csf": "3",
        "grey": "2",
        "white": "1",
    }


def test_tissue_truth_may_label_the_scalp():
    truth = np.where(BANDS == 0, 6, BANDS)
    assert (by_region(BANDS, truth, kind="tissue")["dice"] == 1).all()
    with pytest.raises(bs.InputError, match="State its numbering"):
        bs.evaluate(BANDS, BANDS * 50, kind="tissue")


def test_lesions_are_also_counted():
    truth, found = np.zeros((2, 9, 20), int)
    truth[0:7, [1, 5, 9]], found[2:9, [1, 15]] = 1, 1
    row = by_region(found, truth, kind="lesions").loc["lesions"]
    assert (row["lesions"], row["truth_lesions"]) == (2, 3)
    assert (row["lesion_sensitivity"], row["lesion_precision"]) == pytest.approx((1 / 3, 1 / 2))


def test_only_the_mask_counts():
    row = bs.evaluate(BANDS >= 2, BANDS == 3, mask=BANDS != 2).iloc[0]
    assert (row["dice"], row["tn"]) == (1, 25)


@given(st.permutations([0, 1, 2]), st.tuples(*[st.sampled_from([1, -1])] * 3))
def test_files_are_compared_in_world_space(tmp_path_factory, order, signs):
    folder, affine = tmp_path_factory.mktemp("world"), np.diag([1.0, 2, 3, 1])
    found = np.roll(PARTS, 1, axis=2)
    turned = nib.Nifti1Image(found, affine).as_reoriented(np.column_stack([order, signs]))
    nib.save(turned, folder / "found.nii")
    table = bs.evaluate(folder / "found.nii", saved(folder / "truth.nii", PARTS, affine))
    pd.testing.assert_frame_equal(table, bs.evaluate(found, PARTS, spacing=(1, 2, 3)))
    assert (table["hd95_mm"][0], table["volume_ml"][0]) == pytest.approx((3, 192 * 6 / 1000))


def test_an_array_takes_its_size_from_the_truth(tmp_path):
    table = bs.evaluate(PARTS, saved(tmp_path / "truth.nii", PARTS, np.diag([2.0, 2, 2, 1])))
    assert table["volume_ml"][0] == pytest.approx(192 * 8 / 1000)


def test_a_slice_has_an_area():
    assert bs.evaluate(BANDS, BANDS, spacing=(2, 1))["area_mm2"][0] == 120


def test_another_grid_is_refused():
    with pytest.raises(bs.InputError, match="another grid"):
        bs.evaluate(PARTS, PARTS[1:])


def test_agreement_map():
    found, truth = np.roll(PARTS, 1, axis=0), PARTS
    expected = np.select([(found > 0) & (truth > 0), truth > 0, found > 0], [1, 2, 3])
    np.testing.assert_array_equal(agreement(found, truth, kind="tumour").labels, expected)
    classes = agreement(renumbered(BANDS, 2, 1, 1), BANDS, kind="clusters").labels
    np.testing.assert_array_equal(classes, renumbered(BANDS, 1, 2, 1))


def test_a_scan_is_not_taken_for_labels():
    with pytest.raises(bs.InputError, match="suggests a scan"):
        bs.evaluate(np.ones((99, 99), int), np.arange(99 * 99).reshape(99, 99))


def test_a_new_painted_value_joins_the_whole_tumour(sample):
    painted = replace(sample.truth, labels=renumbered(sample.truth.labels, 1, 9, 3))
    assert (bs.evaluate(painted, sample.truth)["dice"] == 1).all()
