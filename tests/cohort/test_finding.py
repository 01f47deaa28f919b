import tempfile
import unicodedata
from pathlib import Path

import dicom_files
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_brainseg as bs
from napari_brainseg.cohort.cases import Case, with_distinct_folders
from napari_brainseg.cohort.finding import find_cases

PLANES = np.ones((3, 4, 4), np.uint16)


def found_in(root, names=""):
    for name in names.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    cohort = find_cases(root)
    cases = {
        case.name: {role: paths[0].name for role, paths in case.inputs.items()}
        for case in cohort.cases
    }
    assert len(cases) == len(cohort.cases)
    return cases, [Path(what).name for what, _ in cohort.left_out]


@pytest.mark.parametrize(
    "files",
    [
        "flair.nii.gz t2.nii.gz t1.nii.gz t1ce.nii.gz truth.nii.gz",
        "X_flair.nii X_t2.nii X_t1.nii X_t1ce.nii X_seg.nii",
        "X-01-t2f.nii.gz X-01-t2w.nii.gz X-01-t1n.nii.gz X-01-t1c.nii.gz X-01-seg.nii.gz",
        "3_Ax_T2_FLAIR.NII 4_t2_tse.nrrd Sag_T1_pre.mgz T1_post_gd.mha GT.nii",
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


def test_bids(tmp_path):
    one, two = "sub-1/anat/sub-1", "sub-2/ses-t1/anat/sub-2_ses-t1"
    cases, left = found_in(
        tmp_path,
        f"{one}_T1w.nii.gz {one}_T1w.json {one}_ce-gad_T1w.nii.gz {one}_FLAIR.nii.gz "
        f"{one}_part-phase_T2w.nii {two}_run-2_T2w.nii {two}_run-1_T2w.nii {two}_T2starw.nii "
        f"sub-1/func/sub-1_bold.nii derivatives/labels/{one}_label-lesion_mask.nii "
        f"derivatives/fmriprep/{one}_dseg.nii derivatives/fmriprep/{one}_desc-preproc_T1w.nii",
    )
    assert cases == {
        "sub-1": {
            "t1": "sub-1_T1w.nii.gz",
            "t1ce": "sub-1_ce-gad_T1w.nii.gz",
            "flair": "sub-1_FLAIR.nii.gz",
            "truth": "sub-1_label-lesion_mask.nii",
        },
        "sub-2_ses-t1": {"t2": "sub-2_ses-t1_run-1_T2w.nii"},
    }
    assert {"func", "sub-2_ses-t1_run-2_T2w.nii", "sub-1_part-phase_T2w.nii"} <= set(left)


def test_dicom_studies(tmp_path):
    def series(folder, study, prefix="IM"):
        dicom_files.write_series(tmp_path / folder, PLANES, prefix=prefix, StudyInstanceUID=study)

    for folder in ("a/x/flair", "a/x/t1", "b"):  # An anonymiser may give all the same UID.
        series(folder, "1.1")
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
        "heap_A1": {"study": "A1"},
        "heap_B1": {"study": "B1"},
    }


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


@pytest.mark.parametrize(
    "text",
    [
        "case,flair,t1ce\n007,a b/f.nii,\n",
        "\ufeffCase;FLAIR;T1 CE;age\r\n007;a b\\f.nii;NA;3,5\r\n;;;\r\n",
        "sep=;\nThe FLAIR study;;\n\n;flair;case\n;a b/f.nii;007\n",
        'case\tflair\n 007 \t"""a b/f.nii"""',
    ],
)
def test_a_sheet_as_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "cases.csv").write_bytes(text.encode())
    expected = Case("007", {"flair": tmp_path / "a b/f.nii"})
    assert find_cases(tmp_path / "cases.csv").cases == [expected]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"case,t1\na,1.nii\na,2.nii", "Lines 2 and 3"),
        (b"case,t1\n,1.nii", "Line 2 .* no name"),
        (b"case,t1\nSmith, J,1.nii", "more cells"),
        (b"case,t1,T1\na,1.nii,2.nii", "two columns"),
        (b"name,path\na,1.nii", "no header row"),
        ("case,t1\nMüller,1.nii".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_a_faulty_sheet_is_refused(tmp_path, content, message):
    (tmp_path / "cases.csv").write_bytes(content)
    with pytest.raises(bs.InputError, match=message):
        find_cases(tmp_path / "cases.csv")
