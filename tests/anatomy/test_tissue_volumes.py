"""Partial, intracranial, hemisphere and ventricle volumes, against generated heads."""

import pickle
from dataclasses import replace
from functools import cache
from unittest import mock

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from phantoms import ball, dice
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.cli import brainseg
from napari_brainseg.cohort.batch.case_rows import json_rows
from napari_brainseg.cohort.batch.case_table import CaseTable
from napari_brainseg.cohort.batch.outcomes import Outcome
from napari_brainseg.cohort.batch.records import IndexEntry
from napari_brainseg.core.anatomy.atlas import LOBES
from napari_brainseg.core.phantom import head as phantom
from napari_brainseg.core.phantom.materials import Material
from napari_brainseg.core.registration.template import read_map
from napari_brainseg.measures.sizes import sizes
from napari_brainseg.measures.tissue_volumes import STANDARD_CAVITY_ML

VOXEL_ML = 0.008
SIDED = ["left_ml", "right_ml", "left_hemisphere_ml", "right_ventricle_ml"]
NEEDS_SKULL = ["intracranial_ml", "normalised_brain_ml", "normalised_ml"]


@cache
def head():
    return phantom.generate_head(contrasts=("t1", "t2", "flair"), tumours=(), rng=2)


@cache
def true_fractions():
    """The same head, scanned so that each of three contrasts shows one tissue alone."""
    tissues = {"flair": Material.CSF, "t2": Material.GREY, "t1": Material.WHITE}
    alone = np.eye(len(Material), dtype=np.float32)
    with mock.patch.object(phantom, "brightness", lambda name: alone[tissues[name]]):
        clean = phantom.generate_head(contrasts=tissues, tumours=(), noise=0, bias=0, rng=2)
    # The eyes hold fluid too.
    return np.stack(list(clean.images.values())) * ndi.binary_dilation(clean.brain, iterations=3)


def scan_of(image, affine=None, contrast="t1"):
    affine = head().affine if affine is None else affine
    return bs.read(**{contrast: nib.Nifti1Image(image.astype(np.float32), affine)})


def volumes(image, affine=None):
    result = bs.segment(scan_of(image, affine), "tissue", exclude_lesions=False)
    return bs.measure(result).iloc[0]


@cache
def segmented(contrast="t1"):
    scan = scan_of(head().images[contrast], contrast=contrast)
    result = bs.segment(scan, "tissue")
    return scan, result, bs.measure(result).set_index("region")


def whole():
    return segmented()[2].loc["foreground"]


@pytest.mark.parametrize("contrast", ["t1", "t2"])
def test_partial_volumes_are_the_true_fractions(contrast):
    _, result, table = segmented(contrast)
    truth, brain = true_fractions(), head().brain
    error, hard = (
        np.sqrt(np.mean((maps - truth)[:, brain] ** 2))
        for maps in (result.probabilities, np.stack([result.labels == k for k in (1, 2, 3)]))
    )
    assert error < min(0.08, hard / 2)
    found = table.loc[["grey", "white"], "partial_volume_ml"].tolist()
    assert found == pytest.approx(truth[1:].sum(axis=(1, 2, 3)) * VOXEL_ML, rel=0.05)
    np.testing.assert_allclose(result.probabilities.sum(axis=0), result.labels > 0, atol=1e-5)


@pytest.mark.parametrize("contrast", ["t1", "t2"])
def test_the_cavity_reaches_the_inner_table(contrast):
    _, result, table = segmented(contrast)
    cavity = true_fractions().sum(axis=0)
    assert table["intracranial_ml"].iloc[0] == pytest.approx(cavity.sum() * VOXEL_ML, rel=0.03)
    assert dice(result.stages["intracranial"], cavity > 0.5) > 0.975
    assert (result.labels[result.stages["brain"] == 0] <= 1).all()


@pytest.mark.slow
def test_fluid_around_a_shrunken_brain_lowers_its_normalised_volume(monkeypatch):
    usual = whole()  # It is cached, so it must be made before the layers change.
    for layer in ("FLUID_MM", "_INNER_TABLE_MM", "_MARROW_MM", "_SKULL_MM", "_SCALP_MM"):
        monkeypatch.setattr(phantom.anatomy, layer, getattr(phantom.anatomy, layer) + 3)
    row = volumes(phantom.generate_head(contrasts=["t1"], tumours=(), rng=2).images["t1"])
    assert row.brain_ml == pytest.approx(usual.brain_ml, rel=0.02)
    assert row.normalised_brain_ml < 0.91 * usual.normalised_brain_ml


def test_the_standard_cavity_is_the_templates():
    assert np.count_nonzero(read_map("t1")[0]) / 1000 == pytest.approx(STANDARD_CAVITY_ML, abs=1)


def test_a_smaller_head_has_the_same_normalised_volume():
    small = volumes(head().images["t1"], head().affine @ np.diag([0.9, 0.9, 0.9, 1]))
    assert small.brain_ml == pytest.approx(0.9**3 * whole().brain_ml, rel=0.01)
    assert small.normalised_brain_ml == pytest.approx(whole().normalised_brain_ml, rel=0.015)


def test_an_enlarged_ventricle_is_found_on_its_own_side():
    image, affine = head().images["t1"].copy(), head().affine.copy()
    added = ball(image.shape, np.array([-17, -12, 27]) - affine[:3, 3], 15, head().spacing)
    image[added] = 140
    lost = true_fractions()[1:, added].sum() * VOXEL_ML
    affine[0] = -2, 0, 0, affine[0, 3] + 2 * (len(image) - 1)  # stored from right to left
    change = volumes(image[::-1], affine)["intracranial_ml":"lesion_ml"] - whole()
    assert change.left_ventricle_ml == pytest.approx(lost, rel=0.2)
    assert abs(change.right_ventricle_ml) < 2
    assert change.right_hemisphere_ml - change.left_hemisphere_ml == pytest.approx(lost, abs=5)
    assert change.normalised_brain_ml < 0


def test_the_hemispheres_leave_out_the_cerebellum():
    row = whole()
    assert 0.84 < (row.left_hemisphere_ml + row.right_hemisphere_ml) / row.brain_ml < 0.9


def test_an_array_has_no_sides_and_no_millilitres():
    result = bs.segment(bs.read(t1=head().images["t1"]), "tissue", exclude_lesions=False)
    row = bs.measure(result).iloc[0]
    assert not [name for name in row.index if name.endswith("_ml")]
    assert row.filter(regex="left|right").isna().all()
    assert row.intracranial_px == pytest.approx(whole().intracranial_ml / VOXEL_ML, rel=0.02)


def test_a_header_that_the_head_contradicts_gives_no_sides():
    row = volumes(head().images["t1"][:, ::-1])
    assert row[SIDED].isna().all()
    assert row.ventricles_ml == pytest.approx(whole().ventricles_ml, rel=0.1)


@pytest.mark.parametrize("noise", [0, 10])
def test_a_stripped_scan_has_no_intracranial_volume(noise):
    background = np.random.default_rng(0).rayleigh(noise, head().brain.shape)
    row = volumes(np.where(head().brain, head().images["t1"], background))
    assert row[NEEDS_SKULL].isna().all()
    assert row.brain_ml == pytest.approx(whole().brain_ml, rel=0.03)


@pytest.mark.parametrize("cut", ["top", "bottom", "oblique and padded"])
def test_a_cut_off_scan_has_no_totals(cut):
    image = head().images["t1"]
    x, _, z = np.indices(image.shape, sparse=True)
    cuts = {"top": image[..., :68], "bottom": image[..., 20:]}
    row = volumes(cuts.get(cut, image * (x + z < 122)))
    assert row[[*NEEDS_SKULL, *SIDED, "brain_ml"]].isna().all()
    assert row.partial_volume_ml > 1000


def test_a_mask_of_part_of_the_brain_gives_no_totals():
    half = head().brain & (np.indices(head().brain.shape)[0] < 45)
    result = bs.segment(segmented()[0], "tissue", mask=half, exclude_lesions=False)
    assert bs.measure(result).iloc[0][["brain_ml", *NEEDS_SKULL]].isna().all()


def test_a_healthy_head_loses_nothing():
    result = bs.segment(bs.read(**head().images, spacing=head().spacing), "tissue")
    for each in (result, segmented()[1], segmented("t2")[1]):
        assert each.labels[each.stages["brain"] > 0].all()
        assert not each.doubts


def test_a_tumour_and_lesions_are_no_tissue():
    ill = phantom.generate_head(contrasts=("t1", "flair"), lesions=15, rng=2)
    scan = bs.read(**ill.images, spacing=ill.spacing)
    result = bs.segment(scan, "tissue")
    assert np.mean(result.labels[ill.tumour > 0] > 0) < 0.1
    assert np.mean(result.labels[ill.lesions > 0] > 0) < 0.3
    assert not result.probabilities[:, result.stages["lesions"] > 0].any()
    true_ml = np.count_nonzero(ill.tumour | ill.lesions) * VOXEL_ML
    alone, with_scan = (bs.measure(result, each).lesion_ml[0] for each in (None, scan))
    assert alone == with_scan == pytest.approx(true_ml, rel=0.2)
    assert bs.segment(scan, "tissue", exclude_lesions=False).labels[ill.tumour > 0].all()


def test_corrected_labels_are_measured_as_they_are():
    scan, result, _ = segmented()
    erased = ball(result.labels.shape, (58, 60, 55), 4)
    corrected = replace(result, labels=result.labels * ~erased)
    row = bs.measure(corrected, scan).iloc[0]
    assert row.lesion_ml == pytest.approx(erased.sum() * VOXEL_ML)
    assert row.brain_ml == pytest.approx(whole().brain_ml - row.lesion_ml, abs=1)
    painted = replace(result, labels=np.where(erased, 1, result.labels))
    assert "brain_ml" not in bs.measure(painted)


def test_labels_of_another_scan_get_no_partial_volumes():
    scan, result, _ = segmented()
    table = bs.measure(np.roll(result.labels, 4, axis=1), scan, kind="tissue")
    assert "volume_ml" in table
    assert "partial_volume_ml" not in table


def test_a_pickled_result_keeps_its_volumes():
    _, result, table = segmented()
    copied = bs.measure(pickle.loads(pickle.dumps(result)))
    pd.testing.assert_frame_equal(copied.set_index("region"), table)


@pytest.mark.slow
def test_the_command_and_a_cohort_give_the_same_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scans/anna").mkdir(parents=True)
    nib.save(segmented()[0].to_nibabel("t1"), "scans/anna/t1.nii")
    for line in (
        "segment scans/anna/t1.nii --pipeline tissue -o tissues.nii --table one.csv",
        "batch scans -o out --pipeline tissue --workers 1",
    ):
        assert CliRunner().invoke(brainseg, line, catch_exceptions=False).exit_code == 0
    expected = segmented()[2].filter(regex="_ml$")
    for path in ("one.csv", "out/metrics.csv"):
        table = pd.read_csv(path, index_col="region")
        np.testing.assert_allclose(table[expected.columns], expected, rtol=1e-3)


def test_a_tissues_volume_is_its_partial_volume_wherever_it_is_shown():
    scan, result, table = segmented()
    expected = result.probabilities.sum(axis=(1, 2, 3), dtype=float) * VOXEL_ML
    assert table["voxels"]["grey"] * VOXEL_ML != pytest.approx(expected[1], rel=0.01)
    from_labels = bs.measure(result.to_nibabel(), scan)
    for shown in (table, pd.DataFrame(sizes(result)), from_labels):
        assert shown["volume_ml"].tolist() == pytest.approx([expected.sum(), *expected], rel=0.005)
    shares = 100 * expected / VOXEL_ML / result.labels.size
    assert table["percent_of_image"].tolist()[1:] == pytest.approx(shares)


def test_the_lobes_share_out_each_tissue():
    _, result, table = segmented()
    lobes = table[[f"{name.replace(' ', '_')}_ml" for name in LOBES]]
    np.testing.assert_allclose(lobes.sum(axis=1), table["partial_volume_ml"], rtol=1e-4)
    assert lobes.loc["grey"].idxmax() == "frontal_ml"
    outcome = Outcome(name="a", folder="a", status="ok")
    case = CaseTable().row(IndexEntry("a", "a"), outcome, json_rows(table.reset_index()))
    assert case["grey_frontal_ml"] == pytest.approx(lobes["frontal_ml"]["grey"])
    landmarks = {"frontal": (-30, 40, 25), "occipital": (20, -85, 5), "cerebellum": (25, -65, -38)}
    for name, point in landmarks.items():
        voxel = np.rint((point - head().affine[:3, 3]) / head().spacing).astype(int)
        assert LOBES[result.stages["lobes"][tuple(voxel)] - 1] == name
