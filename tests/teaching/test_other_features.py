"""A taught model with two labels of its own, in `compare` and `follow`."""

import lessons
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import load
from distributed import LocalCluster
from phantoms import dice

import napari_brainseg as bs
from napari_brainseg.cli import brainseg
from napari_brainseg.cohort.compare import outputs

UNSEEN = 3


@pytest.fixture(scope="module")
def labels():
    """The model's and the pipeline's, for the patient that the model has not seen."""
    scan = lessons.scan(UNSEEN)
    return bs.segment(scan, model=lessons.model()).labels, bs.segment(scan).labels


@pytest.fixture(scope="module")
def whole_dice(labels):
    return [dice(each > 0, lessons.labels(UNSEEN) > 0) for each in labels]


@pytest.fixture
def scheduler():
    ports = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    with LocalCluster(1, 1, processes=False, host="127.0.0.1", protocol="tcp", **ports) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize(
    ("order", "stated"), [(1, None), (-1, lessons.NAMES), (1, "7=oedema,300=core")]
)
def test_a_model_and_a_pipeline_are_scored_on_the_whole(whole_dice, order, stated):
    methods = [lessons.model(), "tumour"][::order]
    table = bs.compare(lessons.scan(UNSEEN), lessons.labels(UNSEEN), methods, truth_labels=stated)
    assert list(table["dice"])[::order] == pytest.approx(whole_dice)
    assert min(whole_dice) > 0.7


def test_a_model_alone_is_scored_label_by_label(labels):
    truth = lessons.labels(UNSEEN)
    (row,) = bs.compare(lessons.scan(UNSEEN), truth, [lessons.model()]).to_dict("records")
    assert row["dice_mass"] == pytest.approx(dice(labels[0] == 300, truth == 300))
    assert row["dice"] == pytest.approx((row["dice_mass"] + row["dice_swelling"]) / 2)


def test_the_page_holds_neither_a_model_nor_its_folder(tmp_path):
    model, page = lessons.model(), tmp_path / "r.html"
    model.save(tmp_path / "ours.model")
    bs.compare(lessons.scan(UNSEEN), methods=[model, tmp_path / "ours.model"], report=page)
    text = page.read_text("utf-8")
    assert text.count(model.hash[:12]) == 2
    assert tmp_path.name not in text
    assert model.taught.content.hex()[:40] not in text


def test_the_command_compares_a_cohort_on_a_scheduler(tmp_path, scheduler, whole_dice, monkeypatch):
    monkeypatch.setattr(outputs, "summary_plots", lambda comparison: {})
    monkeypatch.chdir(tmp_path)
    lessons.cohort(tmp_path / "cases", [UNSEEN])
    lessons.model().save("ours.model")
    command = f"compare cases --methods ours.model,tumour --seeds 1 --scheduler {scheduler}"
    done = CliRunner().invoke(brainseg, f"{command} -o r.html")
    assert done.exit_code == 0, done.output
    assert "scored as one region" in done.output
    assert list(pd.read_csv("r_files/summary.csv")["dice"]) == pytest.approx(whole_dice, abs=1e-4)


@pytest.mark.slow
def test_a_cohort_on_a_scheduler_is_followed_as_one_patient_is(tmp_path, scheduler, labels):
    case = lessons.cohort(tmp_path, [UNSEEN], truths=False) / f"patient{UNSEEN}"
    for name in ("flair", "t1ce"):
        image = nib.load(case / f"{name}.nii")
        brighter = nib.Nifti1Image(image.get_fdata(dtype=np.float32) * 2, image.affine)
        nib.save(brighter, tmp_path / f"later_{name}.nii")
    visits = [
        {name: folder / f"{prefix}{name}.nii" for name in ("flair", "t1ce")}
        for folder, prefix in ((case, ""), (tmp_path, "later_"))
    ]
    sheet = pd.DataFrame(visits).assign(case=["a", "b"], subject="anna", visit=[1, 2])
    sheet.to_csv(tmp_path / "cases.csv", index=False)

    change = bs.follow(*(bs.read(**each) for each in visits), model=lessons.model())
    assert change.after.names == lessons.NAMES
    for value in lessons.NAMES:
        assert dice(change.after.labels == value, labels[0] == value) > 0.95

    out = tmp_path / "changes"
    table = bs.follow(
        tmp_path / "cases.csv",
        model=lessons.model(),
        output=out,
        scheduler=scheduler,
        progress=False,
    )
    assert set(table["cause"]) == {""}
    assert list(table["volume_ml"]) == pytest.approx(list(change.table["volume_ml"]))
    np.testing.assert_array_equal(load(out / "subjects/anna/visit-2.nii.gz"), change.after.labels)
