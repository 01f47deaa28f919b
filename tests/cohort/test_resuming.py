"""What a batch does, keeps and replaces."""

import json
import os
import shutil
from pathlib import Path

import dicom_files
import numpy as np
import pandas as pd
import pytest
from cohorts import correct, load, save, slabs, statuses

import napari_brainseg as bs
from napari_brainseg.cohort.batch.records import Record
from napari_brainseg.cohort.reading import read_case

pytestmark = pytest.mark.usefixtures("pool", "plain_report")
ALL_OK = {"p0": "ok", "p1": "ok", "p2": "ok"}


def test_labels_table_and_record(run, out):
    frame = run()
    assert statuses(frame) == ALL_OK
    for number in range(3):
        truth = slabs(number)[1]
        np.testing.assert_array_equal(load(out / f"p{number}/labels.nii.gz"), truth)
        rows = frame[frame["case"] == f"p{number}"]
        assert list(rows["dice"]) == [1] * 4
        assert rows["volume_ml"].iloc[-1] == pytest.approx((truth == 3).sum() * 0.01)
    written = pd.read_csv(out / "metrics.csv")
    pd.testing.assert_series_equal(written["volume_ml"], frame["volume_ml"])
    record = json.loads((out / "p0/record.json").read_text())
    again = bs.Recipe.from_history(record["run"]["history"]).run(record["case"]["scans"]["t1"])
    np.testing.assert_array_equal(again.labels, slabs(0)[1])


def test_a_contrast_from_a_name_is_a_guess_as_in_a_single_run(run, cases, out):
    run()
    record = Record.load(out / "p0")
    assert (
        read_case(record.case, record.job.reading).guessed
        == bs.read(cases / "p0").guessed
        == {"t1"}
    )


def test_only_what_is_missing_is_done(run, out, pool):
    first = run()
    (out / "p1/labels.nii.gz").unlink()
    pool.ran.clear()
    pd.testing.assert_frame_equal(run(), first)
    assert pool.ran == ["p1"]


def test_a_copied_input_or_a_new_truth_is_not_labelled_again(run, cases, out):
    run()
    before = [path.stat().st_ino for path in sorted(out.glob("*/labels.nii.gz"))]
    (cases / "p0/t1.nii.gz").touch()
    save(slabs(2)[1], cases / "p1/truth.nii.gz")
    frame = run()
    assert [path.stat().st_ino for path in sorted(out.glob("*/labels.nii.gz"))] == before
    assert set(frame.loc[frame["dice"] < 1, "case"]) == {"p1"}


def test_a_changed_input_is_noticed_though_its_size_and_time_are_kept(run, cases, out):
    (cases / "p0/t1.nii.gz").unlink()
    path = save(slabs(0)[0], cases / "p0/t1.nii")
    run()
    before = path.stat()
    os.utime(save(slabs(2)[0], path), ns=(before.st_atime_ns, before.st_mtime_ns))
    run()
    np.testing.assert_array_equal(load(out / "p0/labels.nii.gz"), slabs(2)[1])


def test_a_correction_is_measured_and_kept_until_overwrite(run, out):
    run()
    corrected = correct(out)
    frame = run()
    assert statuses(frame) == ALL_OK | {"p1": "corrected"}
    assert frame.query("case == 'p1'")["volume_ml"].iloc[0] == pytest.approx(
        np.count_nonzero(corrected) * 0.01
    )
    frame = run(n_clusters=2)
    assert load(out / "p0/labels.nii.gz").max() == 2
    np.testing.assert_array_equal(load(out / "p1/labels.nii.gz"), corrected)
    assert "options changed" in frame.query("case == 'p1'")["doubts"].iloc[0]
    assert statuses(run(overwrite=True)) == ALL_OK
    np.testing.assert_array_equal(load(out / "p1/labels.nii.gz"), slabs(1)[1])
    np.testing.assert_array_equal(load(next(out.glob("p1/edited-*"))), corrected)


@pytest.mark.parametrize("mishap", ["new scan", "scan away", "no record", "damaged record"])
def test_a_correction_outlives_every_mishap(run, cases, out, mishap):
    run()
    corrected, scan = correct(out), cases / "p1/t1.nii.gz"
    {
        "new scan": lambda: save(slabs(5)[0], scan),
        "scan away": lambda: scan.write_bytes(b""),
        "no record": (out / "p1/record.json").unlink,
        "damaged record": lambda: (out / "p1/record.json").write_text("{}"),
    }[mishap]()
    assert statuses(run()) == ALL_OK | {"p1": "failed"}
    save(slabs(1)[0], scan)
    run()
    np.testing.assert_array_equal(load(out / "p1/labels.nii.gz"), corrected)


@pytest.mark.parametrize("stop_at", range(1, 15))
def test_an_interrupt_before_any_rename_loses_nothing(run, cases, out, monkeypatch, stop_at):
    for name in ("p1", "p2"):
        shutil.rmtree(cases / name)
    run(n_clusters=2)
    first = load(out / "p0/labels.nii.gz")
    renames, rename = iter(range(1, 99)), Path.replace

    def interrupted(path, target):
        if next(renames) == stop_at:
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run()
    # The first six copy the old tables and save the index; until then the old run stands.
    assert statuses(pd.read_csv(out / "metrics.csv")) == {"p0": "pending" if stop_at > 6 else "ok"}
    assert statuses(run()) == {"p0": "ok"}
    np.testing.assert_array_equal(load(out / "p0/labels.nii.gz"), slabs(0)[1])
    np.testing.assert_array_equal(load(next(out.glob("earlier/*/p0/labels.nii.gz"))), first)
    assert not list(out.rglob(".*"))


def test_a_bad_case_is_recorded_and_the_rest_go_on(run, cases, out):
    (cases / "p0/t1.nii.gz").write_text("no image")
    save(np.ones((5, 5, 5), np.uint8), cases / "p1/truth.nii.gz")
    frame = run().drop_duplicates("case").set_index("case")
    assert list(frame["status"]) == ["failed", "failed", "ok"]
    assert "t1.nii.gz" in frame["cause"]["p0"]
    assert "another grid" in frame["cause"]["p1"]
    assert (out / "p1/labels.nii.gz").exists()


def test_a_table_that_is_not_ours_or_was_edited_is_not_lost(run, out):
    out.mkdir(parents=True)
    (out / "metrics.csv").write_text("mine")
    with pytest.raises(bs.InputError, match="overwrite"):
        run()
    (out / "metrics.csv").unlink()
    run()
    (out / "metrics.csv").write_text("edited")
    run()
    assert [path.read_text() for path in out.glob("edited-*")] == ["edited"]


def test_an_input_is_never_replaced(run, cases, out, tmp_path):
    run()
    sheet = tmp_path / "cases.csv"
    sheet.write_text(
        f"case,t1,truth\np0,{cases}/p0/t1.nii.gz,\nx,{cases}/p1/t1.nii.gz,{out}/p0/labels.nii.gz"
    )
    with pytest.raises(bs.InputError, match="never replaced"):
        bs.batch(sheet, out, method="fcm", overwrite=True)
    with pytest.raises(bs.InputError, match="holds the cases"):
        bs.batch(cases, cases, method="fcm", overwrite=True)


def test_a_recipe_that_resamples_and_a_mask_from_the_sheet(cases, out, tmp_path):
    scan, mask = cases / "p0/t1.nii.gz", cases / "p0/truth.nii.gz"
    single = bs.cluster(bs.preprocess(scan, mask=mask, strip=True, resample=1), "fcm", 3)
    (tmp_path / "cases.csv").write_text(f"case,t1,mask\na,{scan},{mask}")
    recipe = bs.Recipe.from_history(single.history)
    assert statuses(bs.batch(tmp_path / "cases.csv", out, recipe=recipe)) == {"a": "ok"}
    np.testing.assert_array_equal(load(out / "a/labels.nii.gz"), single.labels)


@pytest.mark.parametrize("spacing", [None, (0.5, 0.5)])
def test_pictures_under_any_name(tmp_path, out, spacing):
    image, truth = (each[:, :, 4] for each in slabs())
    name = os.fsdecode(b"caf\xe9")
    save(image * 0.7, tmp_path / "flat" / f"{name}.png")
    save(truth, tmp_path / "flat" / f"{name}_mask.png")
    frame = bs.batch(tmp_path / "flat", out, method="kmeans", n_clusters=3, spacing=spacing)
    assert list(frame["dice"]) == [1] * 4
    assert ("area_mm2" if spacing else "area_px") in frame


def test_no_identity_from_dicom_is_written(tmp_path, out):
    planes = slabs()[0].astype(np.uint16)
    dicom_files.write_series(
        tmp_path / "in/a/s", planes, PatientName="Doe^Jane", PatientID="ID4711"
    )
    assert statuses(bs.batch(tmp_path / "in", out, method="kmeans")) == {"a": "ok"}
    written = b"".join(path.read_bytes() for path in out.rglob("*.*"))
    assert b"Jane" not in written
    assert b"ID4711" not in written


@pytest.mark.parametrize(
    "options", [{"m": 2}, {"workers": 0}, {"kind": "x"}, {"workers": 1, "scheduler": "x"}]
)
def test_bad_options_are_refused_before_anything_is_written(run, out, options):
    with pytest.raises(bs.InputError):
        run(**options)
    assert not out.parent.exists()
