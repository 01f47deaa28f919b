"""Exporting a batch as BIDS derivatives or an nnU-Net data set."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from bids import BIDSLayout
from click.testing import CliRunner
from cohorts import AFFINE, contents, correct, load, save, slabs, statuses
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import napari_brainseg as bs
from napari_brainseg.cli import brainseg
from napari_brainseg.cohort.batch.records import Record
from napari_brainseg.cohort.export.selection import plain_names
from napari_brainseg.cohort.export.staging import staging
from napari_brainseg.cohort.layouts.search import find_cases
from napari_brainseg.cohort.review import Review

pytestmark = pytest.mark.usefixtures("plain_report")


@pytest.fixture
def data(tmp_path):
    return tmp_path / "Dataset001_Ours"


def names_in(folder):
    return sorted(file.name for file in folder.iterdir())


def test_nnunet_gets_only_what_a_person_has_checked(run, cases, out, data):
    for case in ("p0", "p1", "p2"):
        # Another axis order, so that the export has to align it.
        flair = nib.load(shutil.copy(cases / case / "t1.nii.gz", cases / case / "flair.nii.gz"))
        nib.save(flair.as_reoriented([[1, -1], [0, 1], [2, 1]]), cases / case / "t1.nii.gz")
    run()
    with pytest.raises(bs.InputError, match="Nobody has checked"):
        bs.export(out, data, "nnunet")
    assert not data.exists()

    painted = correct(out, "p1")
    table = bs.export(out, data, to="nnunet", accept="p2")
    assert table["labels"].tolist() == ["automated", "corrected", "accepted"]
    assert table["status"].tolist() == ["left out", "exported", "exported"]
    assert names_in(data / "imagesTr") == [f"p{c}_000{n}.nii.gz" for c in "12" for n in "01"]
    assert pd.read_csv(data / "origins.csv")["labels"].tolist() == ["corrected", "accepted"]
    about = json.loads((data / "dataset.json").read_text())
    assert about["channel_names"] == {"0": "FLAIR", "1": "T1"}
    assert about["labels"] == {"background": 0, "cluster 1": 1, "cluster 2": 2, "cluster 3": 3}
    assert (about["numTraining"], about["file_ending"]) == (2, ".nii.gz")
    assert "overwrite_image_reader_writer" not in about

    assert_array_equal(load(data / "labelsTr/p1.nii.gz"), painted)
    files = [*(data / "imagesTr").glob("p1*"), data / "labelsTr/p1.nii.gz"]
    read = [sitk.ReadImage(file) for file in files]
    assert len({(i.GetSize(), i.GetSpacing(), i.GetOrigin(), i.GetDirection()) for i in read}) == 1
    assert_array_equal(load(files[0]), load(files[1]))
    found = find_cases(data).cases
    assert [(c.name, sorted(c.scans), bool(c.truth)) for c in found] == [
        (name, ["flair", "t1"], True) for name in ("p1", "p2")
    ]


def test_unreviewed_labels_go_only_when_asked_for_and_say_so(run, out, data):
    run()
    bs.export(out, data, "nnunet", unreviewed=True)
    assert "3 automated" in json.loads((data / "dataset.json").read_text())["description"]
    assert set(pd.read_csv(data / "origins.csv")["labels"]) == {"automated"}


def test_neither_saving_again_nor_an_interrupted_batch_makes_a_correction(run, out, data):
    run()
    again = nib.load(out / "p0/labels.nii.gz").as_reoriented([[2, -1], [0, 1], [1, 1]])
    nib.save(nib.Nifti1Image(again.get_fdata(), again.affine), out / "p0/labels.nii.gz")
    record = Record.load(out / "p1")
    record.replacing, record.run.labels, record.run.voxels = record.run.labels, "new", "new"
    record.save(out / "p1")
    table = bs.export(out, data, "bids").set_index("case")
    assert table.loc["p0", "labels"] == "automated"
    assert "not finished" in table.loc["p1", "cause"]


def test_channels_are_those_of_most_cases_unless_chosen(run, cases, out, data):
    for case in ("p0", "p1"):
        shutil.copy(cases / case / "t1.nii.gz", cases / case / "t2.nii.gz")
    run()
    table = bs.export(out, data, "nnunet", unreviewed=True)
    assert "no t2" in table["cause"][2]
    assert names_in(data / "labelsTr") == ["p0.nii.gz", "p1.nii.gz"]
    assert len(names_in(data / "imagesTr")) == 4
    bs.export(out, data, "nnunet", unreviewed=True, contrasts="T1", overwrite=True)
    assert names_in(data / "imagesTr") == [f"p{n}_0000.nii.gz" for n in range(3)]
    before = contents(data)
    with pytest.raises(bs.InputError, match="It has no pd"):
        bs.export(out, data, "nnunet", unreviewed=True, contrasts=["pd"], overwrite=True)
    assert contents(data) == before


def test_labels_of_another_meaning_are_left_out(run, cases, out, data):
    save(slabs()[0].clip(max=150).round(-2), cases / "p2/t1.nii.gz")
    run(n_clusters="auto")
    labels = load(out / "p1/labels.nii.gz").copy()
    labels[2, 2, 2] = 9
    save(labels, out / "p1/labels.nii.gz")
    causes = bs.export(out, data, "nnunet", unreviewed=True)["cause"]
    assert "9, which has no meaning" in causes[1]
    assert "unlike those of most cases" in causes[2]
    assert names_in(data / "labelsTr") == ["p0.nii.gz"]


def test_turned_and_non_finite_scans_suit_nnunet(run, cases, out, data):
    image = slabs()[0]
    image[5, 5, 5] = np.nan
    nib.save(nib.Nifti1Image(image, AFFINE[:, [1, 2, 0, 3]]), cases / "p0/t1.nii.gz")
    (cases / "p0/truth.nii.gz").unlink()
    run()
    bs.export(out, data, "nnunet", unreviewed=True)
    assert_array_equal(load(data / "imagesTr/p0_0000.nii.gz"), np.nan_to_num(image))
    about = json.loads((data / "dataset.json").read_text())
    assert about["overwrite_image_reader_writer"] == "NibabelIOWithReorient"


@pytest.fixture
def derivatives(run, tmp_path, out, data):
    """Awkward names, visits, a repeated visit, a picture and a scan with no orientation."""
    image = slabs()[0]
    save(image, tmp_path / "a.nii.gz")
    save(image[..., 4] / 2, tmp_path / "b.png")
    nib.save(nib.Nifti1Image(image, None), tmp_path / "c.nii.gz")
    (tmp_path / "cases.csv").write_text(
        "case,subject,visit,t1,t1ce,scan\n"
        "one,sub-01,ses-pre,a.nii.gz,a.nii.gz,\ntwo,sub-01,week 6,a.nii.gz,,\n"
        "three,Zoë_1,,c.nii.gz,,\nfour,Zoë_1,,a.nii.gz,,\nfive,李,,,,b.png\n",
        "utf-8",
    )
    run(tmp_path / "cases.csv", method="fcm", keep="probabilities")
    painted = correct(out, "one")
    table = bs.export(out, data, "bids", accept=["two"])
    assert set(table["status"]) == {"exported"}
    assert table["not_in_template"].str.contains("too few voxels|one slice").all()
    return painted


def test_pybids_indexes_the_derivatives(derivatives, data):
    layout = BIDSLayout(data, is_derivative=True)
    assert sorted(layout.get_sessions(subject="01")) == ["pre", "week6"]
    assert sorted(layout.get_runs(subject="Zoe1")) == [1, 2]
    found = layout.get(suffix="dseg", extension=".nii.gz")
    said = {
        f.get_metadata()["Case"]: (f.entities["desc"], f.get_metadata()["Manual"]) for f in found
    }
    assert said.pop("one") == ("corrected", True)
    assert said.pop("two") == ("accepted", False)
    assert said == dict.fromkeys(["three", "four", "five"], ("automated", False))
    (labels,) = layout.get(desc="corrected", extension=".nii.gz")
    assert_array_equal(labels.get_image().dataobj, derivatives)
    assert_allclose(labels.get_image().affine, AFFINE)
    (names,) = layout.get(desc="corrected", extension=".tsv")
    assert names.get_df(adjust_onset=False)["name"].tolist() == [f"cluster {n}" for n in "123"]
    assert len(layout.get(session="pre", suffix="T1w", extension=".nii.gz")) == 2
    (second,) = layout.get(session="week6", label="cluster2", extension=".nii.gz")
    assert_array_equal(second.get_image().get_fdata() > 0.5, slabs()[1] == 2)
    assert str(data.parent).encode() not in b"".join(contents(data).values())


def test_the_bids_validator_passes_them(derivatives, data):
    validator = shutil.which("bids-validator-deno", path=Path(sys.executable).parent)
    if validator is None:
        pytest.skip("bids-validator-deno is not installed")
    done = subprocess.run([validator, data, "--json"], capture_output=True, text=True, check=False)
    report = json.loads(done.stdout)
    assert [each for each in report["issues"]["issues"] if each["severity"] == "error"] == []
    assert len(report["summary"]["subjects"]) == 3


def test_our_search_takes_no_automatic_export_for_a_truth(run, tmp_path, out):
    raw = tmp_path / "raw"
    for subject in "12":
        save(slabs()[0], raw / f"sub-{subject}/anat/sub-{subject}_T1w.nii.gz")
    run(raw)
    correct(out, "sub-1")
    bs.export(out, raw / "derivatives/labels", "bids")
    assert [bool(case.truth) for case in find_cases(raw).cases] == [True, False]
    about = json.loads((raw / "derivatives/labels/dataset_description.json").read_text())
    assert [each["Name"] for each in about["GeneratedBy"]] == ["napari-brainseg"]


def test_a_head_and_a_bare_brain_are_told_apart(run, sample, tmp_path, out, data):
    head = bs.read(t1=sample.scan.to_nibabel("t1"))
    (scans := tmp_path / "scans").mkdir()
    head.save(scans / "head_t1.nii")
    bs.preprocess(head, strip=True).save(scans / "bare_t1.nii")
    run(scans)
    bs.export(out, data, "bids", template=False)
    said = [
        json.loads(file.read_text())["SkullStripped"] for file in sorted(data.rglob("*T1w.json"))
    ]
    assert said == [True, False]


@given(st.lists(st.text("aA1_-é李 ", max_size=3), max_size=30))
def test_names_are_plain_and_distinct(names):
    plain = plain_names(names)
    assert len({each.lower() for each in plain.values()}) == len(set(names))
    assert all(each.isascii() and each.isalnum() for each in plain.values())


def test_nobodys_files_are_replaced(run, cases, out, data):
    run()
    for folder, said in ((cases, "is an input"), (out, "is an input"), (out / "p0", "other files")):
        with pytest.raises(bs.InputError, match=said):
            bs.export(out, folder, "bids", overwrite=True)
    bs.export(out, data, "nnunet", unreviewed=True)
    with pytest.raises(bs.InputError, match="earlier export"):
        bs.export(out, data, "bids")
    save(slabs(5)[1], data / "labelsTr/p0.nii.gz")
    before = contents(data)
    with pytest.raises(bs.InputError, match=r"p0\.nii\.gz was changed"):
        bs.export(out, data, "bids", overwrite=True)
    assert contents(data) == before
    (data / "labelsTr/p0.nii.gz").unlink()
    bs.export(out, data, "bids", overwrite=True)
    assert not (data / "imagesTr").exists()


def test_the_command_goes_on_past_a_case_whose_scan_has_changed(run, cases, out, data):
    run()
    save(slabs(7)[0], cases / "p2/t1.nii.gz")
    line = ["export", str(out), "--to", "nnunet", "-o", str(data), "--accept", "p0", "--accept"]
    assert "no case 'p9'" in CliRunner().invoke(brainseg, [*line, "p9"]).output
    done = CliRunner().invoke(brainseg, [*line, "p2"])
    assert done.exit_code == 1
    assert "Failed: p2. Its scans have changed" in done.stderr
    assert "Exported 1 of 3 cases: 1 accepted." in done.stdout


def test_a_batch_keeps_further_images_without_touching_a_correction(run, out, pool, cases):
    run(method="fcm")
    painted = correct(out, "p1")
    assert statuses(run(method="fcm", keep="probabilities"))["p1"] == "corrected"
    assert_array_equal(load(out / "p1/labels.nii.gz"), painted)
    expected = bs.cluster(cases / "p1/t1.nii.gz", "fcm", 3).probabilities
    assert_array_equal(np.moveaxis(load(out / "p1/probabilities.nii.gz"), 3, 0), expected)
    (out / "p2/probabilities.nii.gz").unlink()
    pool.ran.clear()
    run(method="fcm", keep=["probabilities"])
    assert pool.ran == ["p2"]

    save(painted, out / "p2/probabilities.nii.gz")
    run(keep="probabilities")  # K-means has none, and those of other labels must not stay.
    assert not (out / "p0/probabilities.nii.gz").exists()
    assert_array_equal(load(next((out / "p2").glob("edited-*-probabilities.nii.gz"))), painted)
    with pytest.raises(bs.InputError, match="no image to keep called 'skull'"):
        run(keep="brain,skull")


def test_the_brain_and_the_corrected_images_are_the_pipelines(pool, sample, tmp_path, out, data):
    (folder := tmp_path / "scans/anna").mkdir(parents=True)
    for name in ("t1", "flair"):
        nib.save(sample.scan.to_nibabel(name), folder / f"{name}.nii")
    line = ["batch", str(folder.parent), "-o", str(out), "--pipeline", "tissue", "--keep"]
    assert CliRunner().invoke(brainseg, [*line, "brain,corrected"]).exit_code == 0
    result = bs.segment(bs.read(t1=folder / "t1.nii", flair=folder / "flair.nii"), "tissue")
    assert_array_equal(load(out / "anna/brain_mask.nii.gz"), result.stages["brain"])
    assert_array_equal(load(out / "anna/corrected_t1.nii.gz"), result.stages["corrected t1"])
    alone = bs.preprocess(folder / "flair.nii", bias=True, mask=result.stages["brain"])
    assert_array_equal(load(out / "anna/corrected_flair.nii.gz"), alone.images["flair"])
    bs.export(out, data, "bids", template=False)
    exported = names_in(data / "sub-anna/anat")
    for name in ("brain_mask", "biascorrected_T1w", "biascorrected_FLAIR"):
        assert f"sub-anna_desc-{name}.nii.gz" in exported


def test_a_killed_export_leaves_no_trace_of_a_case_rejected_since(run, out, data):
    run()
    script = (
        "import os, sys, napari_brainseg as bs\n"
        "from napari_brainseg.cohort.export.bids import Bids\n"
        "Bids.describe = lambda *_: os._exit(9)\n"
        "bs.export(*sys.argv[1:], 'bids', template=False)"
    )
    assert subprocess.run([sys.executable, "-c", script, out, data], check=False).returncode == 9
    assert list(data.rglob("*p1*"))
    review = Review(out, "ada")
    review.judge(review.open(next(o for o in review.outcomes if o.name == "p1")), rejected=True)
    bs.export(out, data, "bids")
    assert not list(data.rglob("*p1*"))
    assert [path.name for path in data.rglob(".*")] == [".brainseg-export.json"]
    assert "p1" not in (data / ".brainseg-export.json").read_text()


def test_an_export_does_not_disturb_a_running_one(run, out, data):
    run()
    with staging(data, [], overwrite=False) as root:
        (root / "first.txt").write_text("first")
        with pytest.raises(bs.InputError, match="Another export"):
            bs.export(out, data, "bids")
    assert (data / "first.txt").read_text() == "first"


def test_only_what_an_export_wrote_is_removed(run, out, data):
    run()
    theirs = [data / name for name in ("code/.git/HEAD", "sub-p0/.notes", ".partial-draft/a.txt")]
    for file in theirs:
        file.parent.mkdir(parents=True)
        file.write_text("mine")
    (data / "sourcedata").mkdir()
    bs.export(out, data, "bids")
    bs.export(out, data, "nnunet", unreviewed=True, overwrite=True)
    assert [file.read_text() for file in theirs] == ["mine"] * 3
    assert (data / "sourcedata").is_dir()
    assert names_in(data / "sub-p0") == [".notes"]
    assert not (data / "sub-p1").exists()


@pytest.mark.parametrize("second", ["anna/visit2", "dan/visit1"])
def test_no_subject_is_on_both_sides_of_a_fold(run, tmp_path, out, data, second):
    for at, case in enumerate(["anna/visit1", second, "bob/visit1", "cara/visit1"]):
        save(slabs(at)[0], tmp_path / "visits" / case / "t1.nii.gz")
    run(tmp_path / "visits")
    bs.export(out, data, "nnunet", unreviewed=True)
    subject = pd.read_csv(data / "origins.csv").set_index("identifier")["subject"]
    folds = json.loads((data / "splits_final.json").read_text())
    assert sorted(name for fold in folds for name in fold["val"]) == sorted(subject.index)
    for fold in folds:
        assert len(fold["train"] + fold["val"]) == 4
        assert not set(subject[fold["train"]]) & set(subject[fold["val"]])
