"""What label values mean, in every function that reads labels."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.core.evaluate.arrangement import contradiction
from napari_brainseg.core.evaluate.label_names import part_named


@pytest.fixture(scope="module")
def case():
    scan, truth = bs.sample(spacing=3)
    return scan, truth


def renumbered(labels, *values):
    return np.array([0, *values], np.int16)[labels]


def millilitres(labels, *values):
    return pytest.approx(np.isin(labels, values).sum() * 27 / 1000)


@pytest.mark.parametrize(
    ("name", "part"),
    [
        *[(name, "oedema") for name in ("Ödem", "Œdème", "edema_mask", "отёк", "水肿", "부종")],
        *[(name, "necrotic") for name in ("Nécrose", "NCR/NET", "Non-enhancing tumor", "壊死")],
        *[(name, "cavity") for name in ("Resection cavity", "Resektionshöhle", "RC")],
        *[(name, "tumour") for name in ("GTV", "GTV_1", "Tumeur", "肿瘤")],
        *[(name, None) for name in ("Segment_1", "label 0", "cochlea", "")],
    ],
)
def test_names_in_several_languages(name, part):
    assert part_named(name) == part


@pytest.mark.parametrize("values", [(2, 1, 3), (3, 1, 2), (2, 3, 1), (1, 3, 2), (3, 2, 1)])
def test_another_order_of_the_parts_is_noticed_and_can_be_stated(case, values):
    scan, truth = case
    theirs = renumbered(truth.labels, *values)
    for function in (bs.describe, bs.measure):
        with pytest.raises(bs.InputError, match=r"cannot be numbered as usual.*--numbering"):
            function(theirs, scan, kind="tumour")
    stated = dict(zip(values, ("core", "oedema", "enhancing"), strict=True))
    table = bs.describe(theirs, scan, numbering=stated)
    assert table["oedema_ml"].sum() == millilitres(truth.labels, 2)
    assert table["enhancing_ml"].sum() == millilitres(truth.labels, 3)


def test_a_cavity_is_in_no_region(case):
    scan, truth = case
    theirs = renumbered(truth.labels, 4, 2, 3)
    with pytest.raises(bs.InputError, match="resection cavity"):
        bs.describe(theirs, scan)
    table = bs.describe(theirs, scan, numbering="brats2024")
    assert table["volume_ml"].sum() == millilitres(truth.labels, 2, 3)
    named = replace(truth, labels=theirs, names={2: "oedema", 3: "enhancing", 4: "cavity"})
    assert not named.lesions[theirs == 4].any()
    sizes = bs.measure(named).set_index("region")["volume_ml"]
    assert sizes["whole"] == millilitres(truth.labels, 2, 3)
    assert sizes["core"] == millilitres(truth.labels, 3)


def test_a_four_is_enhancing_unless_the_scan_shows_fluid(case):
    scan, truth = case
    older = bs.describe(renumbered(truth.labels, 1, 2, 4), scan)
    assert older["enhancing_ml"].sum() == millilitres(truth.labels, 3)
    with pytest.raises(bs.InputError, match="darker in the T1ce"):
        bs.describe(renumbered(truth.labels, 4, 2, 2), scan)


def test_one_patient_has_one_numbering(case):
    scan, truth = case
    first, resected = truth.labels, renumbered(truth.labels, 4, 2, 4)
    with pytest.raises(bs.InputError, match="brats2024"):
        bs.follow(scan, scan, labels=[first, resected])
    change = bs.follow(scan, scan, labels=[first, resected], numbering="brats2024")
    totals = change.table.query("lesion == 'all' and visit == 2").set_index("region")
    assert totals["volume_ml"]["whole"] == millilitres(first, 2)
    assert totals["change_percent"]["enhancing"] == -100
    assert not change.after.lesions[resected == 4].any()


@pytest.mark.parametrize("classes", [1, 3])
def test_a_mask_of_the_brain_or_its_tissues_is_no_lesion(case, classes, tmp_path):
    scan, _ = case
    tissues = np.minimum(bs.segment(scan, "tissue").labels, classes)
    nib.save(nib.Nifti1Image(tissues, scan.grid.affine), path := tmp_path / "labels.nii.gz")
    for call in (
        lambda: bs.describe(path),
        lambda: bs.describe(path, scan, kind="lesions"),
        lambda: bs.write_report(path, scan, tmp_path / "report.html"),
        lambda: bs.follow(scan, scan, labels=path),
        lambda: bs.refine(path, scan, np.zeros_like(tissues)),
    ):
        with pytest.raises(bs.InputError, match="Most of the brain"):
            call()


def test_freesurfer_values_are_tissues():
    tissues = np.repeat(np.repeat([[0, 1, 2, 3]], 6, axis=0), 3, axis=1)
    for left, right in [((4, 3, 2), (43, 42, 41)), ((24, 1007, 2), (14, 2035, 41))]:
        truth = np.vstack([renumbered(tissues[:3], *left), renumbered(tissues[3:], *right)])
        assert (bs.evaluate(tissues, truth, kind="tissue")["dice"] == 1).all()
    with pytest.raises(bs.InputError, match=r"Values \[70\]"):
        bs.evaluate(tissues, renumbered(tissues, 1, 2, 70), kind="tissue")


def test_every_structure_of_a_freesurfer_aseg_is_its_tissue():
    # From FreeSurferColorLUT.txt. A pair is the left and the right side.
    ventricles, choroid_plexus = [4, 43, 5, 44, 14, 15, 72], [31, 63]
    cortex, thalamus, basal_ganglia = [3, 42, 8, 47], [10, 49], [11, 50, 12, 51, 13, 52, 26, 58]
    hippocampus, amygdala, ventral_diencephalon = [17, 53], [18, 54], [28, 60]
    white, brainstem, chiasm, callosum = [2, 41, 7, 46, 77], [16], [85], [251, 252, 253, 254, 255]
    values = [
        [*ventricles, *choroid_plexus, 24],
        [*cortex, *thalamus, *basal_ganglia, *hippocampus, *amygdala, *ventral_diencephalon],
        [*white, *brainstem, *chiasm, *callosum],
    ]
    aseg = np.tile(np.concatenate(values), (4, 1))
    tissues = np.tile(np.repeat([1, 2, 3], [len(each) for each in values]), (4, 1))
    assert (bs.evaluate(tissues, aseg, kind="tissue")["dice"] == 1).all()


@pytest.mark.parametrize(("level", "fluid"), [(65, True), (75, False)])
def test_a_part_is_fluid_by_the_brain_beyond_the_tumours_blurred_edge(level, fluid):
    labels = np.pad(np.pad(np.full((4, 4, 4), 4), 2, constant_values=2), 4)
    flair = np.where(ndi.maximum_filter(labels, 3), 150.0, 100.0)
    flair[labels == 4] = level
    said = contradiction(labels, "tumour", {2: "oedema", 4: "enhancing"}, {"flair": flair})
    assert ("darker in the FLAIR" in (said or "")) == fluid


def test_a_tumour_beside_its_oedema_is_the_core(case):
    scan, truth = case
    named = replace(truth, labels=renumbered(truth.labels, 2, 1, 2), names={1: "Ödem", 2: "Tumor"})
    scores = bs.evaluate(named, truth).set_index("region")["dice"]
    assert scores.to_dict() == {"foreground": 1, "whole": 1, "core": 1}
    row = bs.describe(named, scan).iloc[0]
    assert row["long_mm"] == bs.describe(truth, scan)["core_long_mm"][0]
    assert np.isnan(row["enhancing_ml"])


def test_refine_takes_a_numbering(case):
    scan, truth = case
    theirs = renumbered(truth.labels, 2, 1, 3)
    refined = bs.refine(theirs, scan, np.zeros_like(theirs), numbering="decathlon")
    assert (bs.evaluate(refined, truth)["dice"] == 1).all()


@pytest.mark.parametrize("values", [(2, 1, 3), (3, 1, 2), (2, 3, 1), (1, 3, 2), (3, 2, 1)])
def test_either_side_of_a_score_can_be_stated(case, values):
    _, truth = case
    theirs = renumbered(truth.labels, *values)
    stated = dict(zip(values, ("core", "oedema", "enhancing"), strict=True))
    for pair, option in (((theirs, truth), "numbering"), ((truth, theirs), "truth_labels")):
        with pytest.raises(bs.InputError, match=f"{option}="):
            bs.evaluate(*pair, kind="tumour")
        assert (bs.evaluate(*pair, **{option: stated})["dice"] == 1).all()
    sizes = bs.measure(theirs, numbering=stated, spacing=3).set_index("region")["volume_ml"]
    assert sizes["necrotic"] == millilitres(truth.labels, 1)


def test_another_tools_numbering_in_compare(case, tmp_path):
    scan, truth = case
    theirs = nib.Nifti1Image(renumbered(truth.labels, 2, 1, 3), scan.grid.affine)
    nib.save(theirs, path := tmp_path / "theirs.nii")
    for true in (truth, truth.labels):
        with pytest.raises(bs.InputError, match="necrosis would lie around oedema"):
            bs.compare(scan, true, [path], kind="tumour")
        assert (
            bs.compare(scan, true, [path], kind="tumour", numbering="decathlon")["dice_core"][0]
            == 1
        )


def test_tissues_in_spms_order_are_noticed(case):
    tissues = bs.segment(case[0], "tissue")
    spm = renumbered(tissues.labels, 3, 1, 2)
    with pytest.raises(bs.InputError, match="--truth-labels"):
        bs.evaluate(tissues, spm)
    assert (bs.evaluate(tissues, spm, truth_labels="1=GM,2=WM,3=CSF")["dice"] == 1).all()
