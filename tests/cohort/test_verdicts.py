"""Unseen, accepted, corrected and rejected cases, through reruns, the table and exports."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from cohorts import correct, load, patients, save, slabs

import napari_brainseg as bs
from napari_brainseg.api.teach.examples import examples_in
from napari_brainseg.cohort.batch.records import Verdicts
from napari_brainseg.cohort.digests import digest_of_voxels
from napari_brainseg.cohort.review import Review

pytestmark = pytest.mark.usefixtures("pool", "plain_report")
JUDGED = {"p0": "accepted", "p1": "corrected", "p2": "rejected", "p3": "unseen"}


def reviews(frame):
    return dict(zip(frame["case"], frame["review"], strict=True))


def opened(review, name):
    return review.open(next(each for each in review.outcomes if each.name == name))


@pytest.fixture
def review(run, cases, out):
    run(patients(cases, 4))
    review = Review(out, "=Ada <b>")
    review.judge(opened(review, "p0"), rejected=False)
    case = opened(review, "p1")
    review.save(case, replace(case.result, labels=np.minimum(case.result.labels, 2)))
    review.judge(case, rejected=False)
    review.judge(opened(review, "p2"), rejected=False)
    review.judge(opened(review, "p2"), rejected=True)
    return review


def test_the_table_and_report_tell_the_four_apart(review, out):
    assert {each.name: each.review for each in review.outcomes} == JUDGED
    Review(out).refresh()  # As after a crash.
    table = pd.read_csv(out / "metrics.csv").drop_duplicates("case")
    assert reviews(table) == JUDGED
    assert list(table["reviewer"].fillna("")) == ["'=Ada <b>"] * 3 + [""]
    for time in table["reviewed_at"][:3]:
        assert abs(datetime.now(UTC) - datetime.fromisoformat(time)) < timedelta(hours=1)
    page = (out / "report.html").read_text("utf-8")
    for state in ("accepted", "corrected", "rejected"):
        assert f"Review: {state} by =Ada &lt;b&gt;, 20" in page
    assert "Review: unseen" in page


def test_a_correction_is_judged_on_the_voxels_that_its_file_holds(review, out):
    (judged,) = Verdicts.load(out / "p1").given
    assert judged.voxels == digest_of_voxels(out / "p1/labels.nii.gz")


def test_a_change_with_no_verdict_is_kept_but_not_taken_for_reviewed(review, run, out, tmp_path):
    signed, changed = load(out / "p1/labels.nii.gz"), ["p1", "p3"]
    for name in changed:
        case = opened(review, name)
        review.save(case, replace(case.result, labels=np.minimum(case.result.labels, 1)))
    np.testing.assert_array_equal(load(next(out.glob("p1/edited-*"))), signed)
    table = run().drop_duplicates("case").set_index("case").loc[changed]
    assert (
        table[["status", "review", "reviewer"]].to_numpy().tolist()
        == [["corrected", "unseen", ""]] * 2
    )
    assert len(examples_in(out)[0]) == 1
    exported = bs.export(out, tmp_path / "data", "nnunet", unreviewed=True, accept="p3")
    assert list(exported["status"]) == ["exported", "left out", "left out", "exported"]
    assert exported["labels"][3] == "corrected"


@pytest.mark.parametrize("kept_at_first", [True, False])
def test_the_automatic_labels_outlast_corrections_and_reruns(run, cases, out, kept_at_first):
    run(patients(cases, 2))
    automatic = (out / "p1/labels.nii.gz").read_bytes()
    if not kept_at_first:  # As in a folder of an earlier release.
        (out / "p1/automated.nii.gz").unlink()
        run()
    theirs = correct(out)
    run()
    case = opened(review := Review(out), "p1")
    review.save(case, replace(case.result, labels=case.automatic()))
    assert (out / "p1/labels.nii.gz").read_bytes() == automatic
    np.testing.assert_array_equal(load(next(out.glob("p1/edited-*"))), theirs)
    assert set(run()["status"]) == {"ok"}
    correct(out)
    run(n_clusters=2, redo="p1")
    assert next(out.glob("earlier/*/p1/automated.nii.gz")).read_bytes() == automatic
    assert (out / "p1/automated.nii.gz").read_bytes() == (out / "p1/labels.nii.gz").read_bytes()


def test_a_verdict_outlasts_reruns_but_not_other_labels_or_scans(review, run, cases, out):
    assert reviews(run()) == reviews(run(redo=["p0", "p2"])) == JUDGED
    remade = run(n_clusters=2)
    assert reviews(remade) == dict.fromkeys(JUDGED, "unseen") | {"p1": "corrected"}
    assert "changed since =Ada" in remade["doubts"][0]
    assert reviews(run()) == JUDGED
    save(slabs(3)[0], cases / "p0/t1.nii.gz")  # Other noise, and the same labels.
    correct(out, "p2")
    frame = run().drop_duplicates("case")
    assert reviews(frame) == JUDGED | {"p0": "unseen", "p2": "corrected"}
    assert list(frame["reviewer"]) == ["", "=Ada <b>", "", ""]


def test_labels_that_changed_while_they_were_shown_get_no_verdict(review, run):
    case = opened(review, "p3")
    run(n_clusters=2)
    with pytest.raises(bs.InputError, match="since it was opened"):
        review.judge(case, rejected=False)


def test_labels_are_not_shown_over_a_scan_that_took_the_place_of_theirs(review, cases):
    save(slabs(1)[0], cases / "p3/t1.nii.gz")
    with pytest.raises(bs.InputError, match="scans have changed"):
        opened(review, "p3")


def test_an_export_follows_the_verdicts(review, out, tmp_path):
    table = bs.export(out, tmp_path / "data", "nnunet", accept="p2")
    assert list(table["labels"]) == ["accepted", "corrected", "rejected", "automated"]
    assert list(table["status"]) == ["exported", "exported", "left out", "left out"]


def test_damaged_verdicts_are_told_of_and_kept(review, run, out, tmp_path):
    (out / "p2/review.json").write_text("{")
    assert "review.json is damaged" in run().set_index("case")["doubts"]["p2"].iloc[0]
    assert bs.export(out, tmp_path / "data", "bids")["status"][2] == "failed"
    review.judge(opened(review, "p2"), rejected=True)
    assert reviews(run()) == JUDGED
    assert next(out.glob("p2/edited-*-review.json")).read_text() == "{"
