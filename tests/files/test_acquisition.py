"""Timing, image type and sidecars outrank the words of a description or name."""

import json

import nibabel as nib
import numpy as np
import pytest
from dicom_files import enhanced, item, save, write_series

import napari_brainseg as bs


def filled(value, count=4):
    return np.full((count, 8, 8), value, np.uint16)


def timed(sequence, repetition, echo, inversion=None, **more):
    times = {"RepetitionTime": repetition, "EchoTime": echo, "InversionTime": inversion}
    return {"ScanningSequence": sequence.split(), **times, **more}


def taken(scan):
    return {name: int(image.max()) for name, image in scan.images.items()}


@pytest.mark.parametrize(
    ("description", "elements", "contrast"),
    [
        ("t1_tirm_tra_dark-fluid", timed("SE IR", 2000, 9, 900), "t1"),
        ("Ax FLAIR", timed("SE IR", 2200, 24, 860), "t1"),
        ("Ax FLAIR post", timed("SE IR", 2200, 24, 860), "t1ce"),
        ("T2 sag", timed("GR IR", 2000, 3, 900), "t1"),
        ("T1 ax", timed("SE", 4500, 100), "t2"),
        ("FLAIR", timed("SE", 4000, 100), "t2"),
        ("T2 ax", timed("SE IR", 9000, 120, 2500), "flair"),
        ("T1 ax", timed("SE IR", 9000, 120, 2500), "flair"),
        ("T2 ax", timed("SE", 500, 12), "t1"),
        # The inversion is missing from these headers, so the words still count.
        ("3D FLAIR", timed("SE", 4800, 290), "flair"),
        ("T1 FLAIR", timed("RM", 2000, 20), "t1"),
    ],
)
def test_timing_outranks_the_description(tmp_path, description, elements, contrast):
    write_series(tmp_path, filled(1), SeriesDescription=description, **elements)
    assert list(bs.read(tmp_path).images) == [contrast]


@pytest.mark.parametrize(
    ("elements", "said"),
    [
        (timed("GR", 21, 3.4, SequenceVariant="SP", AngioFlag="Y"), "an angiogram"),
        (timed("GR", 21, 3.4, SequenceVariant="SP", SeriesDescription="TOF_3D"), "tof 3d"),
        (timed("GR", 700, 20, SeriesDescription="Ax T2 GRE"), "T2*"),
        ({"Modality": "CT", "SeriesDescription": "T1 fusion"}, "a CT"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "P"], "SeriesDescription": "T1"}, "a phase image"),
    ],
)
def test_other_images_of_a_study_are_left_out_and_named(tmp_path, elements, said):
    write_series(tmp_path / "a", filled(1), SeriesDescription="FLAIR")
    write_series(tmp_path / "b", filled(2), **elements)
    scan = bs.read(tmp_path)
    assert taken(scan) == {"flair": 1}
    assert [note for note in scan.notes if note.startswith("Left out") and said in note]
    assert not scan.doubts


@pytest.mark.parametrize("term", ["P", "PHASE MAP", "R"])
def test_only_the_magnitude_of_a_series_is_read(tmp_path, term):
    shared = {"SeriesInstanceUID": "1.2", "SeriesDescription": "T1"}
    kind = ["ORIGINAL", "PRIMARY"]
    phase = write_series(tmp_path, filled(9), prefix="a", ImageType=[*kind, term], **shared)
    write_series(tmp_path, filled(1), prefix="b", ImageType=[*kind, "M"], **shared)
    assert taken(bs.read(tmp_path)) == taken(bs.read(phase[0])) == {"t1": 1}


def test_an_enhanced_image_has_its_timing_and_phase_in_functional_groups(tmp_path):
    file = enhanced(np.concatenate([filled(n, 2) for n in (2, 3, 9)]), [0, 2] * 3, [1] * 6)
    timing = [item(RepetitionTime=3000)]
    file.SharedFunctionalGroupsSequence[0].MRTimingAndRelatedParametersSequence = timing
    for at, own in enumerate(file.PerFrameFunctionalGroupsSequence):
        own.MREchoSequence = [item(EffectiveEchoTime=12.0 if at < 2 else 100.0)]
        component = "MAGNITUDE" if at < 4 else "PHASE"
        own.MRImageFrameTypeSequence = [item(ComplexImageComponent=component)]
    assert taken(bs.read(save(file, tmp_path / "a"))) == {"pd": 1, "t2": 2}


def nifti(path, value=1, **sidecar):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(filled(value), np.eye(4)), path)
    if sidecar:
        path.with_suffix(".json").write_text(json.dumps(sidecar))
    return path


@pytest.mark.parametrize(
    ("name", "sidecar", "contrast"),
    [
        ("sub-1_T1w", {"ContrastBolusIngredient": "GADOLINIUM"}, "t1ce"),
        ("sub-1_T1w", {"ContrastBolusAgent": "none"}, "t1"),
        ("sub-1_T1w", {"RepetitionTime": 2.3, "EchoTime": 0.003}, "t1"),
        ("sub-1_FLAIR", {"RepetitionTime": 2, "EchoTime": 0.009, "InversionTime": 0.9}, "t1"),
        ("sub-1_T2w", {"RepetitionTime": 9000, "EchoTime": 90, "InversionTime": 2500}, "flair"),
        ("series7", {"SeriesDescription": "t2_tse_tra"}, "t2"),
        ("sub-1_T1w", {"ImageType": ["ORIGINAL", "PRIMARY", "P"]}, "image"),
    ],
)
def test_a_sidecar_is_honoured(tmp_path, name, sidecar, contrast):
    assert list(bs.read(nifti(tmp_path / f"{name}.nii", **sidecar)).images) == [contrast]


def test_a_sidecar_is_inherited_and_overridden(tmp_path):
    (tmp_path / "acq-b_T1w.json").write_text('{"ContrastBolusIngredient": "GADOLINIUM"}')
    anat = tmp_path / "sub-1" / "ses-1" / "anat"
    files = [
        nifti(anat / "sub-1_ses-1_acq-a_T1w.nii"),
        nifti(anat / "sub-1_ses-1_acq-b_T1w.nii"),
        nifti(anat / "sub-1_ses-1_acq-b_run-2_T1w.nii", ContrastBolusIngredient="NONE"),
    ]
    assert [list(bs.read(file).images) for file in files] == [["t1"], ["t1ce"], ["t1"]]


def test_a_folder_gives_its_originals_and_names_the_rest(tmp_path):
    for value, name in enumerate(["FLAIR", "T1", "CT1", "T1_bias", "odd", "x_seg"], 1):
        nifti(tmp_path / f"{name}.nii", value)
    scan = bs.read(tmp_path)
    assert taken(scan) == {"flair": 1, "t1": 2, "t1ce": 3}
    left_out = [note for note in scan.notes if note.startswith("Left out")]
    assert left_out == ["Left out T1_bias.nii, likely T1.", "Left out odd.nii."]


@pytest.mark.parametrize(
    ("elements", "said"),
    [({"Modality": "CT"}, "is a CT"), (timed("GR IR", 2000, 3, 900), r"TE 3 ms.*that of a T1")],
)
def test_a_header_that_contradicts_is_refused_until_one_insists(tmp_path, sample, elements, said):
    plane = np.rot90(sample.scan.images["flair"][..., 50]).astype(np.uint16)
    write_series(tmp_path, [plane], PixelSpacing=[2, 2], **elements)
    scan = bs.read(flair=tmp_path)
    with pytest.raises(bs.InputError, match=f"{said}.*--insist"):
        bs.segment(scan)
    result = bs.segment(scan, insist=True)
    assert result.doubts[0] == scan.doubts[0]
    assert bs.Recipe.from_history(result.history).run(scan).doubts == result.doubts


def test_a_lower_case_dicomdir_stands_for_its_folder(tmp_path):
    index = write_series(tmp_path, filled(1, 1), prefix="index")[0]
    write_series(tmp_path / "a", filled(2), SeriesDescription="FLAIR")
    assert taken(bs.read(index.rename(tmp_path / "dicomdir"))) == {"flair": 2}
