"""Which files make up which case, in folders that follow no specification."""

import ntpath
import tempfile
import unicodedata
from pathlib import Path

import dicom_files
import numpy as np
import pytest
from cohorts import found_in, visits_in
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_brainseg.cohort.cases import Case, with_distinct_folders
from napari_brainseg.cohort.layouts.search import find_cases

PLANES = np.ones((3, 4, 4), np.uint16)


@pytest.mark.parametrize(
    "files",
    [
        "flair.nii.gz t2.nii.gz t1.nii.gz t1ce.nii.gz truth.nii.gz",
        "X_flair.nii X_t2.nii X_t1.nii X_t1ce.nii X_seg.nii",
        "X-01-t2f.nii.gz X-01-t2w.nii.gz X-01-t1n.nii.gz X-01-t1c.nii.gz X-01-seg.nii.gz",
        "3_Ax_T2_FLAIR.NII 4_t2_tse.nrrd Sag_T1_pre.mgz T1_post_gd.mha GT.nii",
        "V.XX_Flair.54512.mha V.XX_T2.54515.mha V.XX_T1.54513.mha V.XX_T1c.54514.mha seg.mha",
        "301_FLAIR.nii 401_T2W.nii 501_T1W.nii 601_T1Wgd.nii seg.nii",
        "anna_flair.nii anna_t2.nii anna_t1.nii anna_t1ce.nii W39_Segm.nii",
        "FLAIR.nii T2.nii T1.nii CT1.nii seg_mask.nii",
        "U-4_FLAIR.nii U-4_T2.nii U-4_T1.nii U-4_T1c.nii U-4_tumor_segmentation.nii",
        "003_Ax_FLAIR.nii 004_Ax_T2.nii 005_Ax_T1.nii 009_Ax_T1+C.nii rater1_mask.nii",
        "t2_tirm_tra_dark-fluid.nii t2_tse_tra_p2.nii t1_se_sag_p3.nii t1_mprage_km.nii roi.nii",
        "x_flair_20200131101500_3.nii x_t2_20200131102000_4.nii x_t1_20200131103000_5.nii "
        "x_t1ce_20200131104000_6.nii x_label.nii",
    ],
)
def test_a_patients_folder(tmp_path, files):
    cases, left = found_in(tmp_path, " ".join(f"anna/{name}" for name in files.split()))
    roles = ["flair", "t2", "t1", "t1ce", "truth"]
    assert cases == {"anna": dict(zip(roles, files.split(), strict=True))}
    assert not left


def test_what_is_left_out_of_a_patients_folder(tmp_path):
    cases, left = found_in(
        tmp_path,
        "a/t1.hdr a/t1.img a/adc.nii a/brain_mask.nii a/notes.txt a/._t1.nii b/seg.nii .git/x.png",
    )
    assert cases == {"a": {"t1": "t1.hdr"}}
    assert sorted(left) == ["adc.nii", "brain_mask.nii", "notes.txt", "seg.nii"]


def test_patients_who_share_a_folder_are_not_mixed(tmp_path):
    cases, _ = found_in(tmp_path, "P1_flair.nii P1_t1_gd.nii P1_seg.nii P10_t1.nii P2flair.nii")
    assert cases == {
        "P1": {"flair": "P1_flair.nii", "t1ce": "P1_t1_gd.nii", "truth": "P1_seg.nii"},
        "P2": {"flair": "P2flair.nii"},
        "P10": {"t1": "P10_t1.nii"},
    }


def test_an_ambiguous_contrast_or_truth_is_never_guessed(tmp_path):
    found_in(tmp_path, "a/t1.nii a/t1.nii.gz a/t2.nii b/t1.nii b/seg.nii b/truth.nii")
    first, second = find_cases(tmp_path).cases
    assert "t1.nii and t1.nii.gz" in first.problem
    assert second.truth is None


def test_pictures_with_masks_beside_them_or_in_a_folder(tmp_path):
    cases, left = found_in(
        tmp_path, "images/1.png images/2.png images/2_mask.png masks/1.png masks/9.png"
    )
    assert cases == {
        "images_1": {"scan": "1.png", "truth": "1.png"},
        "images_2": {"scan": "2.png", "truth": "2_mask.png"},
    }
    assert left == ["9.png"]


def test_yes_and_no_folders(tmp_path):
    found_in(tmp_path, "Yes/1.jpg Yes/1.JPEG Yes/t1.jpg no/1.jpg other.png")
    expected = {case.name: case.expected for case in find_cases(tmp_path).cases}
    assert expected == {
        "Yes_1.jpg": True, "Yes_1.jpeg": True, "Yes_t1": True, "no_1": False, "other": None
    }  # fmt: skip


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("P1_flair", "P2_t1ce"),
        ("anna_flair", "bob_t1ce"),
        ("flair_P1", "t1ce_P2"),
        ("flair_anna", "t1ce_bob"),
        ("P1flair", "P2t1ce"),
        ("001_flair", "002_t1ce"),
        ("101_flair", "102_t1ce"),
        ("4711003_Ax_FLAIR", "4711009_Ax_T1_gd"),
        ("Study_A_001_flair", "Study_A_002_t1ce"),
        ("sub-01_FLAIR", "sub-02_ce-gad_T1w"),
        ("sub-01_ses-1_FLAIR", "sub-01_ses-2_ce-gad_T1w"),
        ("P1_flair_2020-01-31", "P1_t1ce_2021-01-31"),
        ("flair", "t1ce_followup"),
    ],
)
def test_two_patients_or_visits_are_not_one_because_no_contrast_repeats(tmp_path, first, second):
    cases, _ = found_in(tmp_path, f"site/{first}.nii site/{second}.nii")
    assert sorted(cases.values(), key=str) == [{"flair": f"{first}.nii"}, {"t1ce": f"{second}.nii"}]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.sampled_from(["P{}", "sub-0{}", "Case_00{}", "00{}", "UK-GBM-{}_11"]),
    st.sampled_from(["{who}_{what}", "site/{who}_{what}", "site/{what}_{who}", "{who}/{what}"]),
    st.dictionaries(
        st.integers(1, 9),
        st.sets(st.sampled_from(["flair", "t2", "t1", "t1ce"]), min_size=1),
        min_size=2,
    ),
    st.sets(st.integers(1, 9)),
)
def test_each_patient_gets_exactly_their_own_files(who, layout, contrasts, outlined):
    with tempfile.TemporaryDirectory() as scratch:
        root, expected = Path(scratch), []
        for number, roles in contrasts.items():
            names = {role: role for role in roles} | (
                {"truth": "seg"} if number in outlined else {}
            )
            files = {r: layout.format(who=who.format(number), what=n) for r, n in names.items()}
            found_in(root, " ".join(f"{name}.nii" for name in files.values()))
            expected.append({role: (root / f"{name}.nii",) for role, name in files.items()})
        found = [case.inputs for case in find_cases(root).cases]
        assert len(found) == len(expected)
        assert all(each in found for each in expected)


@pytest.mark.parametrize(
    ("files", "visits"),
    [
        ("a/T1/flair a/T1/t1 a/T2/flair a/T2/t2 a/T3/flair a/T3/t1", ["T1", "T2", "T3"]),
        ("a/T1/flair a/T2/flair", ["T1", "T2"]),
        ("a/T1/a_T1_flair a/T1/a_T1_t2 a/T2/a_T2_t1 a/T2/a_T2_t2", ["T1", "T2"]),
        ("a/week-000-1/flair a/week-044/flair", ["week-000-1", "week-044"]),
        ("a/a_flair a/a_flair_followup", ["", "followup"]),
        ("a/T1/t1 a/T2/t1", ["T1", "T2"]),
        ("a/T1/scan a/T2/scan a/T3/scan", ["T1", "T2", "T3"]),
        ("a/after/flair a/before/flair", ["after", "before"]),
        ("a/2019/flair a/2021/flair", ["2019", "2021"]),
        ("a/2019-03-01/t2 a/2019-11-20/t2", ["2019-03-01", "2019-11-20"]),
        ("a/flair a/t1 a/flair_followup", ["", "followup"]),
        ("a/flair a/t1 a/flair_2", ["", "2"]),
        ("a/3_flair a/5_t1 a/flair_followup", ["", "followup"]),
        ("a_week0_flair a_week0_t1 a_week12_flair", ["week0", "week12"]),
        ("a_visit1/flair a_visit2/flair", ["visit1", "visit2"]),
        ("baseline/a/flair followup/a/flair", ["baseline", "followup"]),
        ("baseline/a_flair followup/a_flair", ["baseline", "followup"]),
    ],
)
def test_one_subject_with_several_visits(tmp_path, files, visits):
    cases, left = found_in(tmp_path, " ".join(f"{name}.nii" for name in files.split()))
    assert sorted(visits_in(tmp_path)) == [("a", visit) for visit in visits]
    assert sum(map(len, cases.values())) == len(files.split())
    assert not left


def test_numbered_patients_are_not_years(tmp_path):
    found_in(tmp_path, "2019/t1.nii 20190301_t1.nii site/2020/t1.nii site/3000/t1.nii")
    assert {visit for _, visit in visits_in(tmp_path)} == {""}


def test_a_folder_for_each_contrast(tmp_path):
    cases, _ = found_in(
        tmp_path,
        "a/T1/0.nii a/T2/t2.nii a/FLAIR/x.nii a/seg.nii "
        "b/T1/1.nii b/T1/2.nii b/FLAIR/1.nii b/FLAIR/2.nii b/masks/2.nii",
    )
    assert cases == {
        "a": {"t1": "0.nii", "t2": "t2.nii", "flair": "x.nii", "truth": "seg.nii"},
        "b_1": {"t1": "1.nii", "flair": "1.nii"},
        "b_2": {"t1": "2.nii", "flair": "2.nii", "truth": "2.nii"},
    }


@pytest.mark.parametrize("place", ["", "site/", "U-4/"])
def test_copies_and_other_maps_are_no_second_patient(tmp_path, place):
    used = {"flair": "U-4_FLAIR", "t1ce": "U-4_T1c", "truth": "U-4_tumor_segmentation"}
    spare = ["FLAIR_bias", "T1c_N4", "ADC", "DTI_eddy_FA", "brain_segmentation", "defacemask"]
    spare = [f"U-4_{name}.nii" for name in spare]
    files = [*(f"{name}.nii" for name in used.values()), *spare]
    cases, left = found_in(tmp_path, " ".join(place + name for name in files))
    assert list(cases.values()) == [{role: f"{name}.nii" for role, name in used.items()}]
    assert sorted(left) == sorted(spare)


@pytest.mark.parametrize(
    "truth",
    [
        "images_segm/{}_segm.nii",
        "ground_truth/{}.nii",
        "tumor_masks/{}_mask.nii",
        "labels/{}/seg.nii",
        "manual_segmentations/{0}/{0}_seg.nii",
    ],
)
@pytest.mark.parametrize(
    "scan", ["images/{0}/{0}_FLAIR.nii", "{}/flair.nii", "images/{}_flair.nii"]
)
def test_truths_in_a_folder_of_their_own(tmp_path, scan, truth):
    files = [each.format(name) for name in ("U-1_11", "U-2_11") for each in (scan, truth)]
    automatic = "automated_segm/U-1_11_approx_segm.nii"
    _, left = found_in(tmp_path, " ".join([*files, scan.format("U-1_21"), automatic]))
    assert {case.scans["flair"]: case.truth for case in find_cases(tmp_path).cases} == {
        tmp_path / files[0]: tmp_path / files[1],
        tmp_path / files[2]: tmp_path / files[3],
        tmp_path / scan.format("U-1_21"): None,
    }
    assert left == [Path(automatic).name]


@pytest.mark.parametrize(
    "files",
    [
        "site/P1_flair.nii site/P2_seg.nii",
        "site/anna_flair.nii site/bob_seg.nii",
        "a/flair.nii a/seg_followup.nii",
        "a/flair.nii a/predicted_mask.nii",
        "yes/1.png no/1.png masks/1.png",
    ],
)
def test_a_truth_that_is_not_the_cases_own_is_left_out(tmp_path, files):
    cases, left = found_in(tmp_path, files)
    assert cases
    assert not any("truth" in case for case in cases.values())
    assert left == [Path(files.split()[-1]).name]


def test_a_sidecar_names_the_contrast_and_is_not_left_out(tmp_path):
    found_in(tmp_path, "a/5_t1.nii a/9_t1.nii")
    (tmp_path / "a/5_t1.json").write_text("{}")
    (tmp_path / "a/9_t1.json").write_text('{"ContrastBolusIngredient": "GADOLINIUM"}')
    assert found_in(tmp_path) == ({"a": {"t1": "5_t1.nii", "t1ce": "9_t1.nii"}}, [])


def test_dicom_studies(tmp_path):
    def series(folder, study, prefix="IM"):
        dicom_files.write_series(tmp_path / folder, PLANES, prefix=prefix, StudyInstanceUID=study)

    for folder in ("a/x/flair", "a/x/t1", "b", "d/pre", "d/post", "e/ses-1", "e/ses-2"):
        series(folder, "1.1")  # An anonymiser may give all the same UID.
    series("c/before", "1.2")
    series("c/after", "1.3")
    series("heap", "1.4", "A")
    series("heap", "1.5", "B")
    cases, _ = found_in(tmp_path, "a/seg.nii.gz")
    assert cases == {
        "a": {"scan": "a", "truth": "seg.nii.gz"},
        "b": {"scan": "b"},
        "c_after": {"scan": "after"},
        "c_before": {"scan": "before"},
        "d": {"scan": "d"},
        "e_ses-1": {"scan": "ses-1"},
        "e_ses-2": {"scan": "ses-2"},
        "heap_A1": {"study": "A1"},
        "heap_B1": {"study": "B1"},
    }
    assert {("c", "before"), ("c", "after"), ("a", "")} < set(visits_in(tmp_path))


def test_results_and_circular_links_are_not_searched(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/up").symlink_to(tmp_path)
    cases, left = found_in(tmp_path, "a/t1.nii out/cohort.json out/a/thumbnail.png")
    assert (list(cases), left) == (["a"], ["up", "out"])


AWKWARD = ["a", "A", "a.", "a/b", "a_b", "..", "é", "e\u0301", "metrics.csv", "x" * 300, "x" * 301]


@given(st.lists(st.sampled_from(AWKWARD) | st.text(min_size=1), unique=True))
def test_every_case_gets_a_folder_of_its_own(names):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        cases = [Case(name, {"t1": root / "t1.nii"}) for name in dict.fromkeys(AWKWARD + names)]
        folders = [case.folder for case in with_distinct_folders(cases, root)]
        folded = {unicodedata.normalize("NFC", each).casefold() for each in folders}
        assert len(folded - {"metrics.csv"}) == len(cases)
        for each in folders:
            (root / each).mkdir()
        assert len(list(root.iterdir())) == len(cases)


def test_no_case_takes_the_folder_of_earlier_runs():
    (case,) = with_distinct_folders([Case("Earlier", {"t1": Path("/earlier.png")})], Path("/"))
    assert case.folder == "Earlier.png"


def test_cases_on_another_drive_than_their_sheet_are_told_apart(monkeypatch):
    cases = [Case(name, {"t1": Path(f"D:/{name}/t1.nii")}) for name in ("anna", "Anna")]
    with monkeypatch.context() as patch:
        patch.setattr("os.path.relpath", ntpath.relpath)
        named = with_distinct_folders(cases, Path("C:/study"))
    assert len({case.folder.casefold() for case in named}) == 2
