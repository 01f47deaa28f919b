"""BIDS, nnU-Net and Decathlon data sets, as their specifications lay them out."""

import json
from pathlib import Path

import numpy as np
import pytest
from cohorts import found_in, save, slabs, statuses, visits_in

import napari_brainseg as bs
from napari_brainseg.api.result import Result
from napari_brainseg.cohort.layouts.search import find_cases
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS

pytestmark = pytest.mark.usefixtures("pool", "plain_report")
AGENT = {"ContrastBolusIngredient": "GADOLINIUM"}
CHANNELS = {"0": "FLAIR", "1": "T1w", "2": "t1gd", "3": "T2w"}
DECATHLON = {"1": "edema", "2": "non-enhancing tumor", "3": "enhancing tumour"}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def test_bids(tmp_path):
    one, two = "sub-1/anat/sub-1", "sub-2/ses-t1/anat/sub-2_ses-t1"
    write(tmp_path / f"{one}_T1w.json", {})
    (tmp_path / "participants.tsv").write_text("participant_id\tage\nsub-1\t54\nsub-2\tn/a\n")
    cases, left = found_in(
        tmp_path,
        f"{one}_T1w.nii.gz {one}_ce-gad_T1w.nii.gz {one}_FLAIR.nii.gz "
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
    assert not [name for name in left if name.endswith((".json", ".tsv"))]
    assert visits_in(tmp_path) == [("sub-1", ""), ("sub-2", "ses-t1")]
    assert [case.columns for case in find_cases(tmp_path).cases] == [{"age": "54"}, {"age": ""}]


@pytest.mark.parametrize(
    "mask",
    [
        "sub-1/anat/sub-1_mod-T1w_defacemask",
        "derivatives/manual/sub-1/anat/sub-1_desc-brain_mask",
        "derivatives/manual/sub-1/anat/sub-1_label-brain_mask",
        "derivatives/manual/sub-1/anat/sub-1_label-GM_probseg",
        "derivatives/manual/sub-2/anat/sub-2_dseg",
    ],
)
def test_what_bids_does_not_mean_as_a_truth(tmp_path, mask):
    cases, left = found_in(tmp_path, f"sub-1/anat/sub-1_T1w.nii {mask}.nii")
    assert cases == {"sub-1": {"t1": "sub-1_T1w.nii"}}
    assert left == [f"{Path(mask).name}.nii"]


def test_a_bids_derivative_that_says_it_was_drawn_by_hand(tmp_path):
    description = {"GeneratedBy": [{"Name": "Manual"}]}
    write(tmp_path / "derivatives/tumours/dataset_description.json", description)
    drawn = "derivatives/tumours/sub-1/anat/sub-1"
    cases, _ = found_in(
        tmp_path, f"sub-1/anat/sub-1_T1w.nii {drawn}_dseg.nii {drawn}_space-MNI305_dseg.nii"
    )
    assert cases["sub-1"]["truth"] == "sub-1_dseg.nii"


def test_bids_as_pybids_reads_it(tmp_path):
    from bids import BIDSLayout

    write(tmp_path / "dataset_description.json", {"Name": "x", "BIDSVersion": "1.10.0"})
    write(tmp_path / "acq-late_T1w.json", AGENT)  # Inherited by every such image.
    write(tmp_path / "sub-flair/ses-t2/anat/sub-flair_ses-t2_run-2_T1w.json", AGENT)
    endings = {
        ("flair", "t2"): ["run-1_T1w", "run-2_T1w", "mod-T1w_defacemask"],
        ("mask", "1"): ["T1w", "acq-late_T1w", "acq-t1_FLAIR"],
        ("mask", "2"): ["acq-late_T1w", "T2w", "T1map"],
    }
    for (subject, session), names in endings.items():
        start = f"sub-{subject}/ses-{session}/anat/sub-{subject}_ses-{session}"
        found_in(tmp_path, " ".join(f"{start}_{name}.nii.gz" for name in names))
    expected, roles = {}, {"T1w": "t1", "T2w": "t2", "FLAIR": "flair"}
    for file in BIDSLayout(tmp_path).get(suffix=list(roles), extension=".nii.gz"):
        facts = file.get_entities(metadata=None)
        role = "t1ce" if "ContrastBolusIngredient" in facts else roles[facts["suffix"]]
        visit = f"sub-{facts['subject']}", f"ses-{facts['session']}"
        expected.setdefault(visit, {})[role] = Path(file.path)
    cases = find_cases(tmp_path).cases
    assert {(case.subject, case.visit): case.scans for case in cases} == expected
    assert [sorted(case.scans).count("t1ce") for case in cases] == [1, 1, 1]
    assert not any(case.truth for case in cases)


@pytest.mark.parametrize("given", ["", "dataset.json", "imagesTr"])
@pytest.mark.parametrize("version", [1, 2])
def test_nnunet(tmp_path, given, version):
    channels = {"0": "T2", "1": "ADC", "2": "T1ce", "3": "FLAIR"}
    listed = [{"image": "./imagesTr/x_1.nii.gz", "label": "./labelsTr/x_1.nii.gz"}]
    description = {
        1: {"modality": channels, "labels": {"0": "background", "1": "a"}, "training": listed},
        2: {"channel_names": channels, "labels": {"background": 0, "a": 1}},
    }
    write(tmp_path / "dataset.json", description[version])
    files = [f"imagesTr/x_1_000{channel}.nii.gz" for channel in range(4)]
    found_in(tmp_path, " ".join([*files, "labelsTr/x_1.nii.gz", "imagesTs/y_0003.nii.gz"]))
    cases, left = found_in(tmp_path / given)
    assert cases.pop("x_1") == {
        "t2": "x_1_0000.nii.gz",
        "t1ce": "x_1_0002.nii.gz",
        "flair": "x_1_0003.nii.gz",
        "truth": "x_1.nii.gz",
    }
    assert cases == ({} if given == "imagesTr" else {"y": {"flair": "y_0003.nii.gz"}})
    assert left == ["dataset.json: channel 1, ADC"]


def test_nnunet_with_its_files_listed_anywhere(tmp_path):
    listed = {"a": {"images": ["raw/1.nii", "raw/2.nii"], "label": "raw/3.nii"}}
    write(tmp_path / "dataset.json", {"channel_names": {"0": "T1", "1": "T2"}, "dataset": listed})
    cases, left = found_in(tmp_path, "raw/1.nii raw/2.nii raw/3.nii raw/4.nii")
    assert (cases, left) == ({"a": {"t1": "1.nii", "t2": "2.nii", "truth": "3.nii"}}, ["4.nii"])


@pytest.mark.parametrize(
    ("text", "message"), [(None, "is missing"), ("{", "Repair"), ("{}", "Rep")]
)
def test_channels_with_no_description_are_not_taken_for_patients(tmp_path, text, message):
    if text:
        (tmp_path / "dataset.json").write_text(text)
    with pytest.raises(bs.InputError, match=message):
        found_in(tmp_path, "imagesTr/x_0000.nii imagesTr/x_0001.nii")


@pytest.fixture
def perfect(monkeypatch):
    """A pipeline that finds the slabs as our three parts, and notes the scans that it is given."""
    seen = []

    def label(recipe, scan, **inputs):
        seen.append(scan)
        return Result(slabs()[1], scan.grid, "tumour", TUMOUR_PARTS, history=recipe.steps)

    monkeypatch.setattr(bs.Recipe, "run", label)
    return seen


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        ({"0": "background", **DECATHLON}, [2, 1, 3]),
        ({"background": 0, "Enhancing Tumor": 1, "Necrosis": 2, "Peritumoral_Edema": 3}, [2, 3, 1]),
        ({"background": 0, "SNFH": 1, "ET": 2, "NETC": 3, "RC": 4}, [3, 1, 2]),
        ({"whole tumor": [1, 2, 3], "tumor core": [2, 3], "enhancing tumor": 3}, [2, 1, 3]),
        ({"1": "edema", "2": "non-enhancing", "3": "empty", "4": "enhancing"}, [2, 1, 4]),
    ],
)
def test_a_truth_is_read_by_its_data_sets_names(tmp_path, out, perfect, labels, values):
    image, truth = slabs()
    write(tmp_path / "in/dataset.json", {"channel_names": {"0": "FLAIR"}, "labels": labels})
    save(image, tmp_path / "in/imagesTr/x_0000.nii.gz")
    save(np.array([0, *values], np.uint8)[truth], tmp_path / "in/labelsTr/x.nii.gz")
    frame = bs.batch(tmp_path / "in", out, progress=False).dropna(subset="dice")
    assert dict(zip(frame["region"], frame["dice"], strict=True)) == dict.fromkeys(
        ["foreground", "whole", "core", "enhancing"], 1
    )


@pytest.mark.parametrize(
    ("labels", "dice"),
    [({"schwannoma": 1, "ignore": 2}, [1, 1]), ({"tumour": 1, "cochlea": 2}, "'cochlea'")],
)
def test_labels_that_are_no_part_of_a_tumour(tmp_path, out, perfect, labels, dice):
    image, truth = slabs()
    write(tmp_path / "in/dataset.json", {"channel_names": {"0": "MRI"}, "labels": labels})
    save(image, tmp_path / "in/imagesTr/x_0000.nii.gz")
    truth = np.minimum(truth, 1)
    truth[:3] = 2
    save(truth, tmp_path / "in/labelsTr/x.nii.gz")
    frame = bs.batch(tmp_path / "in", out, progress=False)
    if isinstance(dice, str):
        assert dice in frame["cause"][0]
    else:
        assert list(frame["dice"].dropna()) == dice


def test_the_decathlon(tmp_path, out, perfect):
    image, truth = slabs()
    training = [{"image": "./imagesTr/B_0001.nii.gz", "label": "./labelsTr/B_0001.nii.gz"}]
    description = {"modality": CHANNELS, "labels": DECATHLON, "training": training}
    write(tmp_path / "in/dataset.json", description | {"test": ["./imagesTs/B_0002.nii.gz"]})
    for name in ("imagesTr/B_0001", "imagesTs/B_0002"):
        save(np.stack([image * n for n in (1, 2, 3, 4)], -1), tmp_path / f"in/{name}.nii.gz")
    save(np.array([0, 2, 1, 3], np.uint8)[truth], tmp_path / "in/labelsTr/B_0001.nii.gz")
    frame = bs.batch(tmp_path / "in", out, progress=False)
    assert statuses(frame) == {"B_0001": "ok", "B_0002": "ok"}
    assert list(frame["dice"].dropna()) == [1] * 4
    factors = {name: round(each.max() / image.max()) for name, each in perfect[0].images.items()}
    assert factors == {"flair": 1, "t1": 2, "t1ce": 3, "t2": 4}
