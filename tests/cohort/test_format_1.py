"""A folder that release 0.1.0 wrote from generated heads, kept in ``format_1``.

Its records say that it lay in /study. bob and dan_bias were corrected in Review. cara was
corrected in another program afterwards, and her CT1 was not recognised as a T1ce.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cohorts import contents, load, statuses

import napari_brainseg as bs
from napari_brainseg.cohort.batch import run as running
from napari_brainseg.cohort.review import Review

pytestmark = pytest.mark.usefixtures("pool", "plain_report")
STORED = Path(__file__).parent / "format_1"
CORRECTED = ["bob", "cara", "dan_bias"]


@pytest.fixture
def moved(tmp_path):
    return shutil.copytree(STORED, tmp_path / "study")


@pytest.fixture
def in_place(moved):
    for record in moved.glob("out/*/record.json"):
        record.write_text(record.read_text().replace('"/study/', f'"{moved.as_posix()}/'))
    return moved


def test_it_opens_whole_in_a_review(in_place):
    out, before = in_place / "out", contents(in_place)
    review = Review(out)
    assert {each.name: each.status for each in review.outcomes} == {
        "anna": "ok", "dan_flair": "ok", **dict.fromkeys(CORRECTED, "corrected")
    }  # fmt: skip
    for outcome in review.outcomes:
        case = review.open(outcome)
        np.testing.assert_array_equal(case.result.labels, load(case.folder / "labels.nii.gz"))
    assert contents(in_place) == before

    anna = review.open(next(each for each in review.outcomes if each.name == "anna"))
    review.save(anna, replace(anna.result, labels=np.zeros_like(anna.result.labels)))
    assert (out / "anna/automated.nii.gz").read_bytes() == before["out/anna/labels.nii.gz"]
    review.refresh()
    table = pd.read_csv(out / "metrics.csv").drop_duplicates("case").set_index("subject")
    assert list(table.index[table["status"] == "corrected"]) == ["anna", *CORRECTED]
    for name, voxels in table["voxels"].items():
        assert voxels == np.count_nonzero(load(out / name / "labels.nii.gz"))
    assert not list(out.rglob("edited-*"))


@pytest.mark.parametrize(("place", "dan"), [("in_place", "dan_flair"), ("moved", "dan")])
def test_a_later_release_keeps_its_hand_work_and_its_results(request, monkeypatch, place, dan):
    study = request.getfixturevalue(place)
    out, before = study / "out", contents(study / "out")
    monkeypatch.setattr(running, "__version__", "99")
    with pytest.warns(running.UnclaimedResults, match=r"dan_bias \(labels corrected by hand\)"):
        frame = bs.batch(study / "patients", out, progress=False)
    assert statuses(frame) == {"anna": "ok", "bob": "corrected", "cara": "corrected", dan: "ok"}
    after = contents(out)
    for name in CORRECTED:
        assert after[f"{name}/labels.nii.gz"] == before[f"{name}/labels.nii.gz"]
    (earlier,) = out.glob("earlier/*")
    for name in ("metrics.csv", "anna/labels.nii.gz", "anna/record.json"):
        assert (earlier / name).read_bytes() == before[name]
