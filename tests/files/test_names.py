import pytest

from napari_brainseg.files.acquisition import Acquisition
from napari_brainseg.files.formats import is_image_path
from napari_brainseg.files.names import contrast_from_name, is_truth_name
from napari_brainseg.files.patients import NamedImage, group

NAMES = {
    "flair": [
        "Ax T2 FLAIR",
        "t2_tirm_tra_dark-fluid",
        "BraTS-GLI-00001-000-t2f.nii.gz",
        "3DFLAIR",
        "t1_visit_flair",
        "sub-01_space-T1w_FLAIR",
        "t2_space-flair_sag",
        "FLAIR post-contrast",
    ],
    "t2": [
        "t2_tse_tra",
        "sub-01_T2w.nii.gz",
        "eT2W_TSE",
        "AxT2",
        "case7t2.nii",
        "post-op T2",
        "sub-01_space-T1w_T2w",
    ],
    "t1": [
        "T1",
        "x-t1n.nii",
        "MPRAGE",
        "Ax T1 FLAIR",
        "Ax T1 FS FLAIR",
        "t1_tirm_tra_dark-fluid",
        "T1 pre contrast",
        "sT1W_3D_TFE",
        "t1_postop",
        "T1 post-op",
        "sub-c_T1w",
        "patient_C_t1",
        "ses-post_T1w.nii",
        "Ax T1 w/o contrast",
        "Ax T1 w_o contrast",
        "T1 W/O IV CONTRAST",
        "T1 w/out contrast",
        "T1 non-contrast",
        "t1_nocontrast",
        "T1noGd",
        "T1 non-enhanced",
        "T1 contrast-free",
        "Ax T1 -C",
        "T1 C-",
        "CTE_07_t1",
        "T1 un-enhanced",
        "T1 C(-)",
        "T1 Gd (−)",
        "T1 без контраста",
        "T1 非造影",
        "T1 -Gd",
        "t1_se_tra ohne KM",
        "T1 vor KM",
        "T1 sans gado",
        "T1 sans injection de gadolinium",
        "T1 sin contraste",
        "T1 s/ contraste",
        "T1 senza mdc",
        "T1 senza mezzo di contrasto",
        "T1 sem contraste",
        "T1 zonder contrast",
        "T1 bez kontrastu",
        "T1 before contrast",
        "post_t1_native",
        "BRAIN W/WO CONTRAST AX T1",
        "Brain with and without contrast T1 pre",
        "sub-01_ce-none_T1w",
        "sub-01_ce-nogad_T1w.nii.gz",
        "sub-01_ce-pre_T1w",
        "sub-01_space-flair_T1w",
        "sub-01_space-T2w_desc-preproc_T1w",
        "sub-01_space-dwi_T1w_brain",
        "P1_space-flair_T1w.nii",
        "P1_pre-contrast.nii.gz",
        "PreGd",
    ],
    "t1ce": [
        "t1ce",
        "x-t1c.nii",
        "T1Gd",
        "Ax T1 +C",
        "sub-1_ce-gad_T1w",
        "T1 post",
        "T1_KM",
        "ceT1",
        "CT1.nii.gz",
        "P3_cT1",
        "cet1w",
        "Ax T1 FS FLAIR +C",
        "pre-op_t1_gd",
        "T1PostContrast",
        "ses-pre_ce-gad_T1w",
        "T1 C+",
        "UNC_07_t1ce",
        "T1 Gd(+)",
        "T1 +CM",
        "T1 с контрастом",
        "T1 造影",
        "t1-c",
        "Ax T1 w/ contrast",
        "T1 +C no FS",
        "T1 w/o fat sat post",
        "T1 mit KM",
        "T1 con contraste",
        "T1 con mdc",
        "T1 avec injection",
        "t1ce_native",
        "pre_t1ce",
        "patient no 5 t1 gd",
        "BRAIN W/WO CONTRAST AX T1 POST",
        "sub-01_ce-dotarem_T1w",
        "sub-01_acq-post_T1w",
        "sub-01_ce-gad_space-flair_T1w",
        "P1_post-contrast.nii.gz",
        "postgad",
    ],
    "pd": ["sub-1_PDw", "pd", "proton density"],
    None: [
        "image",
        "patient1",
        "test2",
        "t12",
        "pd+t2",
        "t1_t2",
        "T2*",
        "T2star",
        "T1map",
        "t1_tof_3d",
        "ct12",
        "update",
        "PD_012",
        "sub-PD_scan",
        "sub-01_space-T1w_FA",
        "sub-01_part-phase_T1w",
        "DWI post-contrast",
    ],
}


@pytest.mark.parametrize(
    ("name", "contrast"), [(n, c) for c, names in NAMES.items() for n in names]
)
def test_contrast_from_name(name, contrast):
    assert contrast_from_name(name) == contrast


def test_truth_and_image_names():
    assert all(map(is_truth_name, ["x_seg.nii.gz", "truth.png", "brainmask.mgz", "GT1.nii"]))
    assert not any(map(is_truth_name, ["flair.nii", "segovia_t1.nii", "length.png"]))
    assert all(map(is_image_path, ["a.NII.GZ", "a.hdr", "a.Jpeg"]))
    assert not any(map(is_image_path, ["a.img", "a.raw", "._a.nii", "a.gz"]))


def test_only_a_negated_agent_overrules_the_header():
    said = {"Ax T1 w/o": "t1", "T1 ohne KM": "t1", "Ax T1 no FS": "t1ce", "Brain w/wo T1": "t1ce"}
    assert {text: Acquisition(description=text, agent=True).contrast() for text in said} == said


@pytest.mark.parametrize(
    "t1s",
    [("pre-contrast", "post-contrast"), ("PreGd", "PostGd"), ("T1_ohne_KM", "T1_mit_KM")],
)
def test_both_t1s_go_with_their_patients_flair(t1s):
    names = [f"{patient}_{end}" for patient in ("P1", "P2") for end in ("FLAIR", *t1s)]
    groups = group(
        [NamedImage(name, name, contrast_from_name(name)) for name in names], shared=True
    )
    found = {each.name: [image.contrast for image in each.images] for each in groups}
    assert found == {"P1": ["flair", "t1", "t1ce"], "P2": ["flair", "t1", "t1ce"]}
