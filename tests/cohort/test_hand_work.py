"""No option, rerun, second pipeline or second process destroys a correction or a result."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import contents, correct, load, patients, save, slabs, statuses
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import napari_brainseg as bs
from napari_brainseg.cli.cohorts import batch
from napari_brainseg.cohort.batch.run import UnclaimedResults
from napari_brainseg.cohort.manifest import locked
from napari_brainseg.cohort.review import Review

pytestmark = pytest.mark.usefixtures("pool", "plain_report")
ALL_OK = {"p0": "ok", "p1": "ok", "p2": "ok"}
P1_CORRECTED = ALL_OK | {"p1": "corrected"}


def thresholded(recipe, scan, **inputs):
    labels = (scan.images["t1"] > 250).astype(np.uint8)
    return bs.Result(labels, scan.grid, "lesions", {1: "lesion"}, history=recipe.steps)


def said_by(cases, out, *flags):
    words = [str(cases), "-o", str(out), "--method=kmeans", "-k3", "--no-progress", *flags]
    return CliRunner().invoke(batch, words, catch_exceptions=False).output


def test_a_case_with_a_damaged_record_is_redone_alone(run, cases, out, pool):
    run()
    corrected = correct(out)
    (out / "p2/record.json").write_text("")
    pool.ran.clear()
    assert statuses(run()) == P1_CORRECTED
    assert "p0" not in pool.ran
    assert not list(out.glob("p2/edited-*"))

    correct(out, "p2")
    (out / "p2/record.json").write_text("")
    cause = run().set_index("case")["cause"]["p2"]
    assert "--redo" in cause
    assert "overwrite" not in cause
    pool.ran.clear()
    assert "2 ok, 1 corrected" in said_by(cases, out, "--redo=p2")
    assert pool.ran == ["p2"]
    np.testing.assert_array_equal(load(out / "p1/labels.nii.gz"), corrected)
    with pytest.raises(bs.InputError, match="no case 'p9'"):
        run(redo="p9")


@pytest.mark.parametrize("flag", ["--overwrite", "--redo=p1"])
@pytest.mark.parametrize("record", ["kept", "emptied", "removed"])
def test_a_replaced_correction_is_kept_and_named(run, cases, out, flag, record):
    run()
    corrected = correct(out)
    if record == "emptied":
        (out / "p1/record.json").write_text("")
    elif record == "removed":
        (out / "p1/record.json").unlink()
    said = said_by(cases, out, flag)
    (copy,) = out.glob("*/edited-*")
    np.testing.assert_array_equal(load(copy), corrected)
    assert "3 ok" in said
    assert str(copy) in said
    assert copy.name in (out / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "added",
    [
        "p1/t1_followup.nii.gz",
        "p1/t1_2.nii.gz",
        "p1/t1_bias.nii.gz",
        "p1/t1.nii",
        "p1/t2.nii.gz",
        "p1/later/t1.nii.gz",
        "p1/anna_t1.nii.gz",
        "P1/t1.nii.gz",
        "p1_t1.nii.gz",
    ],
)
def test_a_case_keeps_its_name_and_correction_as_files_are_added(run, cases, out, added):
    run()
    corrected = correct(out)
    save(slabs(4)[0], cases / added)
    first = statuses(run())
    assert first.items() >= P1_CORRECTED.items()
    assert statuses(run()) == first
    np.testing.assert_array_equal(load(out / "p1/labels.nii.gz"), corrected)


def test_a_patient_who_had_a_folder_alone_keeps_the_name_when_another_joins(run, tmp_path, out):
    save(slabs(0)[0], tmp_path / "in/site/P1_t1.nii")
    run(tmp_path / "in")
    correct(out, "site")
    save(slabs(1)[0], tmp_path / "in/site/P0_t1.nii")
    assert statuses(run(tmp_path / "in")) == {"site_P0": "ok", "site": "corrected"}


@pytest.mark.parametrize("how", ["folder", "sheet"])
def test_results_follow_a_case_that_the_user_renames(run, cases, out, tmp_path, how):
    run()
    corrected, source = correct(out), cases
    if how == "folder":
        (cases / "p1").rename(cases / "bob")
    else:
        source = tmp_path / "cases.csv"
        source.write_text("case,t1\np0,cases/p0\nbob,cases/p1/t1.nii.gz\np2,cases/p2/t1.nii.gz")
        (cases / "p0/truth.nii.gz").unlink()
    assert statuses(run(source)) == {"p0": "ok", "bob": "corrected", "p2": "ok"}
    np.testing.assert_array_equal(load(out / "bob/labels.nii.gz"), corrected)
    assert not (out / "p1").exists()


def test_results_that_no_case_claims_are_kept_and_reported(run, cases, out, tmp_path):
    run()
    corrected, table = correct(out), (out / "metrics.csv").read_bytes()
    (cases / "p1").rename(tmp_path / "away")
    with pytest.warns(UnclaimedResults, match="p1"):
        assert statuses(run()) == {"p0": "ok", "p2": "ok"}
    assert "p1 (labels corrected by hand)" in said_by(cases, out)
    assert "Unclaimed p1" in said_by(cases, out, "--dry-run")
    assert "no case claims: 1" in (out / "report.html").read_text("utf-8")
    assert next(out.glob("earlier/*/metrics.csv")).read_bytes() == table
    (tmp_path / "away").rename(cases / "p1")
    assert statuses(run()) == P1_CORRECTED
    np.testing.assert_array_equal(load(out / "p1/labels.nii.gz"), corrected)


@pytest.mark.filterwarnings("ignore::napari_brainseg.cohort.batch.run.UnclaimedResults")
@pytest.mark.parametrize("index", ["kept", "removed"])
@pytest.mark.parametrize("second", ["pipeline", "same names", "other names"])
def test_another_pipeline_or_cohort_is_refused_or_both_are_kept(
    run, cases, out, tmp_path, monkeypatch, second, index
):
    run()
    correct(out)
    if index == "removed":
        (out / "cohort.json").unlink()
    save(slabs(7)[0], tmp_path / "other" / ("p0" if second == "same names" else "q") / "t1.nii.gz")
    before = contents(out)

    def again(**options):
        if second == "pipeline":
            monkeypatch.setattr(bs.Recipe, "run", thresholded)
            return bs.batch(cases, out, "lesions", progress=False, **options)
        return run(tmp_path / "other", **options)

    with pytest.raises(bs.InputError, match=r"holds the results of (cluster|another cohort)"):
        again()
    assert contents(out) == before
    assert set(again(overwrite=True)["status"]) == {"ok"}
    assert set(before.values()) <= set(contents(out).values())


def test_a_cohort_that_was_moved_is_still_the_same(run, cases, out, tmp_path):
    run()
    correct(out)
    assert statuses(run(cases.rename(tmp_path / "elsewhere"))) == P1_CORRECTED


def test_a_damaged_index_costs_nothing_and_a_later_format_is_left_alone(run, out):
    run()
    correct(out)
    (out / "cohort.json").write_text("")
    assert statuses(run()) == P1_CORRECTED
    (out / "cohort.json").write_text('{"version": 99}')
    with pytest.raises(bs.InputError, match="later"):
        run(overwrite=True)


STEPS = ["correct", "rerun", "options", "overwrite", "redo", "new scan", "no record", "rename"]


@pytest.mark.filterwarnings("ignore::napari_brainseg.cohort.batch.run.UnclaimedResults")
@settings(derandomize=True, max_examples=8, deadline=None, suppress_health_check=list(HealthCheck))
@given(steps=st.lists(st.sampled_from(STEPS), min_size=3, max_size=6))
def test_no_sequence_of_steps_loses_any_labels(run, out, tmp_path, steps):
    for folder in (out, source := tmp_path / "one"):
        shutil.rmtree(folder, ignore_errors=True)
    run(patients(source, 1))
    for number, step in enumerate(["correct", *steps], 1):
        (patient,) = source.iterdir()
        results = sorted(out.glob("*/labels.nii.gz"))[-1]
        if step == "correct":
            save(np.roll(slabs()[1], number, axis=1), results)
        elif step == "new scan":
            save(slabs(number)[0], patient / "t1.nii.gz")
        elif step == "no record":
            results.with_name("record.json").unlink(missing_ok=True)
        elif step == "rename":
            patient = patient.rename(source / f"p{number}")
        options = {"options": {"n_clusters": 2}, "overwrite": {"overwrite": True}}
        before = {file.read_bytes() for file in out.rglob("*labels.nii.gz")}
        run(source, **options.get(step, {}), redo=[patient.name] * (step == "redo"))
        assert before <= {file.read_bytes() for file in out.rglob("*labels.nii.gz")}


def test_a_second_batch_is_refused_while_the_first_runs(run, out, pool, monkeypatch):
    work = pool.run

    def with_a_rival(*arguments, **options):
        before = contents(out)
        with pytest.raises(bs.InputError, match="Another batch"):
            run(n_clusters=2, overwrite=True)
        assert contents(out) == before
        return work(*arguments, **options)

    monkeypatch.setattr(pool, "run", with_a_rival)
    assert statuses(run()) == ALL_OK


def test_the_lock_holds_between_processes_and_ends_with_a_killed_one(run, out):
    out.mkdir(parents=True)
    script = (
        "import pathlib, sys; from napari_brainseg.cohort.manifest import locked\n"
        "with locked(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, out], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(bs.InputError, match="Another batch"):
            run()
        holder.kill()
    assert statuses(run()) == ALL_OK


def test_a_review_during_a_batch_saves_twice_and_leaves_the_table_alone(run, out):
    run()
    review, table = Review(out), (out / "metrics.csv").read_bytes()
    case = review.open(review.outcomes[1])
    painted = np.minimum(case.result.labels, 2)
    with locked(out):
        review.save(case, replace(case.result, labels=painted))
        review.refresh()
    assert (out / "metrics.csv").read_bytes() == table
    assert [(load(f) == painted).all() for f in out.glob("p1/*labels.nii.gz")] == [True, True]
    review.refresh()
    assert statuses(pd.read_csv(out / "metrics.csv")) == P1_CORRECTED
