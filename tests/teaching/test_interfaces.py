import json
import shutil
import zipfile
from pathlib import Path

import lessons
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import InProcess, contents, load
from distributed import LocalCluster

import napari_brainseg as bs
from napari_brainseg.api.model import Model
from napari_brainseg.api.teach import teach
from napari_brainseg.cli import brainseg

FORMAT_1 = Path(__file__).parent / "format_1" / "tumour.model"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("napari_brainseg.cohort.batch.report._plots", lambda distributions: ())
    return tmp_path


@pytest.fixture(scope="module")
def made():
    scan = lessons.scan(3)
    return scan, bs.segment(scan, model=lessons.model())


def run(line, status=0):
    outcome = CliRunner().invoke(brainseg, line, catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome.output


def test_a_recipe_and_a_script_carry_the_model(made):
    scan, result = made
    bs.Recipe.from_history(result.history).save("recipe.json")
    recipe = bs.Recipe.load("recipe.json")
    np.testing.assert_array_equal(recipe.run(scan).labels, result.labels)
    exec("\n".join(recipe.calls()), namespace := {"bs": bs, "scan": scan})
    np.testing.assert_array_equal(namespace["result"].labels, result.labels)


def test_a_recipe_from_a_record_must_be_given_its_own_model(made):
    scan, result = made
    recipe = bs.Recipe.from_history(json.loads(json.dumps(result.history)))
    with pytest.raises(bs.InputError, match=lessons.model().hash[:12]):
        recipe.run(scan)
    with pytest.raises(bs.InputError, match="was made with the model"):
        recipe.run(scan, model=FORMAT_1)
    np.testing.assert_array_equal(recipe.run(scan, model=lessons.model()).labels, result.labels)


def test_a_recipe_names_no_file(folder):
    steps = [{"step": "segment", "options": {"model": str(FORMAT_1)}}]
    stored = {"format": "napari-brainseg recipe", "version": 1, "steps": steps}
    (folder / "recipe.json").write_text(json.dumps(stored))
    with pytest.raises(bs.InputError, match="names no file"):
        bs.Recipe.load("recipe.json")


def test_the_commands_teach_and_label(folder):
    lessons.cohort(folder / "cases", [0])
    lessons.cohort(folder / "cases", [1], truths=False)
    said = run("teach cases --names 7+300=tumour --contrasts flair -o m.model --table t.csv")
    assert "Taught on 1 patient, in FLAIR." in said
    assert "Left out (no truth): patient1." in said
    assert pd.read_csv("t.csv")["region"].tolist() == ["whole"]
    with zipfile.ZipFile("m.model") as archive:
        inside = b"".join(map(archive.read, archive.namelist()))
    assert not any(word.encode() in inside for word in ("patient0", "patient1", folder.name))
    assert "already exists" in run("teach cases -o m.model", 2)

    said = run("segment cases/patient1/flair.nii --model m.model -o l.nii --script again.py")
    assert "Tumour in" in said
    assert np.unique(load("l.nii")).tolist() == [0, 7]
    exec((folder / "again.py").read_text(), namespace := {})
    np.testing.assert_array_equal(namespace["result"].labels, load("l.nii"))


def test_dask_workers_are_sent_the_model_and_another_makes_cases_stale(folder, made, monkeypatch):
    cases, path = lessons.cohort(folder / "cases", [3]), folder / "ours.model"
    lessons.model().save(path)
    with LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        frame = bs.batch(cases, "out", model=path, scheduler=cluster, progress=False)
    np.testing.assert_array_equal(load("out/patient3/labels.nii.gz"), made[1].labels)
    assert frame["dice"].min() > 0.85
    assert frame["confidence"][0] == pytest.approx(made[1].confidence)

    pool = InProcess().install(monkeypatch)
    run("batch cases -o out --model ours.model --no-progress")
    assert pool.ran == []
    shutil.copyfile(FORMAT_1, path)
    run("batch cases -o out --model ours.model --no-progress")
    assert pool.ran == ["patient3"]
    assert Model.load(FORMAT_1).hash in (folder / "out/patient3/record.json").read_text()

    before = contents(folder)
    with pytest.raises(bs.InputError, match="accepted or corrected"):
        teach("out")
    assert contents(folder) == before
