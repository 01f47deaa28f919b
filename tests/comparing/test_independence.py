"""Scores that are no measure of accuracy say so, and what is shared names no machine."""

import shutil
from dataclasses import replace

import lessons
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import load, save

import napari_brainseg as bs
from napari_brainseg.cli import brainseg
from napari_brainseg.cohort.review import Review

pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("napari_brainseg.cohort.batch.report._plots", lambda distributions: ())


@pytest.mark.slow
def test_a_model_is_marked_on_the_cases_that_it_was_taught_from(tmp_path):
    cases, page = lessons.cohort(tmp_path / "cases", [0, 3]), tmp_path / "r.html"
    (cases / "patient0").rename(cases / "renamed")
    for path in (cases / "renamed").iterdir():
        image = nib.load(path, mmap=False).as_reoriented([[1, -1], [0, 1], [2, 1]])
        voxels = np.asarray(image.dataobj) * (1 if path.stem == "seg" else 4)
        nib.save(nib.Nifti1Image(voxels, image.affine), path)
    table = bs.compare(cases, methods=[lessons.model(), "tumour"], seeds=1, report=page)
    assert (
        table["taught_on"].tolist()
        == table.brief().sort_values("method")["taught_on"].tolist()
        == [1, 0]
    )
    assert table.runs.dropna(subset="taught_on")["case"].tolist() == ["renamed"]
    assert "model (taught on: 1 of 2)" in table.latex()
    assert "Entries: model. Cases: 1 of 2." in page.read_text("utf-8")

    frame = bs.batch(cases, tmp_path / "out", model=lessons.model(), progress=False)
    assert set(frame.dropna(subset="taught_on")["case"]) == {"renamed"}
    assert "overstates its accuracy" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize("number", [0, 3])
def test_so_it_is_on_one_scan(number):
    table = bs.compare(lessons.scan(number), lessons.labels(number), [lessons.model()])
    assert ("taught_on" in table) == (number == 0)


@pytest.mark.slow
def test_accepted_cases_promise_no_dice_and_are_marked_as_truths(tmp_path):
    cases, out = lessons.cohort(tmp_path / "cases", [0, 1], truths=False), tmp_path / "out"
    bs.batch(cases, out, model=lessons.model(), progress=False)
    review = Review(out, "ada")
    for outcome in list(review.outcomes):
        review.judge(review.open(outcome), rejected=False)
    model = bs.teach(out)
    assert model.scores[["dice", "built_in_dice"]].isna().all(axis=None)
    assert "Dice to expect" not in str(model)
    assert "no person drew" in bs.segment(lessons.scan(3), model=model).doubts[-1]

    drawn = nib.Nifti1Image(lessons.labels(1), lessons.head(1).affine)
    nib.save(drawn, out / "patient1/labels.nii.gz")
    assert set(bs.teach(out).scores["patients"]) == {1}

    labels = out / "patient0/labels.nii.gz"
    said = CliRunner().invoke(brainseg, ["evaluate", str(labels), str(labels)]).output
    assert "agreement, not accuracy" in said
    shutil.copyfile(labels, cases / "patient0/seg.nii.gz")
    nib.save(drawn, cases / "patient1/seg.nii.gz")
    frame = bs.batch(cases, tmp_path / "again", model=lessons.model(), progress=False)
    assert set(frame.dropna(subset="unedited_truth")["case"]) == {"patient0"}
    table = bs.compare(cases, methods=["kmeans", lessons.model()], seeds=1)
    assert table["unedited_truth"].tolist() == [1, 1]


def test_a_model_of_one_label_gives_a_table_of_lesions(tmp_path):
    model = bs.teach([(lessons.scan(0), lessons.labels(0) > 0)], names={1: "infarct"})
    frame = bs.batch(
        lessons.cohort(tmp_path / "in", [3], truths=False), tmp_path / "out", model=model
    )
    lesions = pd.read_csv(tmp_path / "out/lesions.csv")
    assert (model.kind, lesions["side"][0]) == ("taught", "right")
    assert lesions["volume_ml"][0] == pytest.approx(frame["volume_ml"][0], rel=0.02)


def test_clustering_keeps_to_the_brain_unless_asked():
    scan, truth = bs.sample(spacing=4)
    brain = bs.cluster(scan, "kmeans", 5, mask=bs.brain_mask(scan))
    np.testing.assert_array_equal(
        bs.cluster(scan, "kmeans", 5, within="brain").labels, brain.labels
    )
    for within, alone in ((None, brain), ("image", bs.cluster(scan, "kmeans", 5))):
        table = bs.compare(scan, truth, ["kmeans"], n_clusters=5, within=within)
        assert table["mse"][0] == pytest.approx(bs.measure(alone, scan)["mse"][0])


def test_no_table_or_page_holds_a_machine_path(tmp_path, cases):
    theirs = tmp_path / "other tool" / "labels"
    save(load(cases / "p0/truth.nii.gz"), theirs / "p0.nii.gz")
    save(np.ones((3, 3, 3), np.uint8), theirs / "p1.nii.gz")
    (cases / "p3").mkdir()
    for name in ("t1", "truth"):
        (cases / f"p3/{name}.nii.gz").write_text("damaged")
    table = bs.compare(cases, methods=[theirs, "kmeans"], seeds=1, report=tmp_path / "r.html")
    assert table.runs["labels_file"][0] == "labels/p0.nii.gz"
    assert (len(table.failures()), len(table.left_out)) == (2, 1)
    bs.batch(cases, tmp_path / "out", method="kmeans", progress=False)
    shared = [path for path in tmp_path.rglob("*") if path.suffix in (".csv", ".html", ".tex")]
    assert len(shared) == 10
    assert not [path for path in shared if tmp_path.name in path.read_text("utf-8")]


def test_a_result_is_an_unedited_truth_until_it_is_changed():
    result = bs.segment(lessons.scan(0))
    assert bs.evaluate(lessons.labels(0) > 0, result)["unedited_truth"].all()
    for other in (replace(result, labels=lessons.head(0).tumour), lessons.head(0).tumour):
        assert "unedited_truth" not in bs.evaluate(result, other)
