import json
import pickle
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

import napari_brainseg as bs
from napari_brainseg.api.recipe import FORMAT
from napari_brainseg.api.scripts import Code

IMAGE = np.random.default_rng(0).normal(np.repeat([100, 140, 180], 8), 25, (20, 10, 24))
MASK = np.indices(IMAGE.shape)[0] > 3
STROKES = np.zeros(IMAGE.shape, np.uint8)
STROKES[10, 5, [2, 3, 20, 21]] = 1, 1, 2, 2


def made_from(scan, **inputs):
    clean = bs.preprocess(scan, denoise="median", normalise="zscore")
    return bs.cluster(clean, "fcm", m=1.5, rng=np.random.default_rng(4), **inputs)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / 'Schädel\'s "1".nii.gz'
    nib.save(nib.Nifti1Image(IMAGE, np.diag([-2.0, 1, 1, 1])), path)
    return path


def test_a_saved_recipe_repeats_its_result(path, tmp_path):
    result = made_from(path, mask=MASK)
    bs.Recipe.from_history(result.history).save(tmp_path / "recipe.json")
    recipe = pickle.loads(pickle.dumps(bs.Recipe.load(tmp_path / "recipe.json")))
    again = recipe.run(path, mask=MASK)
    np.testing.assert_array_equal(again.probabilities, result.probabilities)
    assert (again.history, again.notes) == (result.history, result.notes)
    assert "with a mask" in recipe.run(path).doubts[0]
    with pytest.raises(bs.InputError, match="already exists"):
        recipe.save(tmp_path / "recipe.json")


def test_a_script_repeats_its_result_in_a_new_process(path, tmp_path):
    result = made_from(bs.read(t2=path), mask=MASK, strokes=STROKES)
    recipe = bs.Recipe.from_history(result.history)
    script = recipe.script({"t2": path}, mask=MASK, strokes=STROKES, output=tmp_path / "out.nii")
    (tmp_path / "again.py").write_text(script, "utf-8")
    subprocess.run([sys.executable, tmp_path / "again.py"], check=True)
    np.testing.assert_array_equal(nib.load(tmp_path / "out.nii").dataobj, result.labels)
    with pytest.raises(bs.InputError, match="run with strokes="):
        recipe.script(path, mask=MASK)


def test_a_script_takes_expressions_and_the_keywords_of_read():
    result = made_from(bs.read(IMAGE, spacing=(1, 2, 3)))
    given = {"source": Code("image"), "spacing": np.array([1, 2, 3])}
    names = {"image": IMAGE}
    exec(bs.Recipe.from_history(result.history).script(given), names)
    np.testing.assert_array_equal(names["result"].labels, result.labels)


def test_a_pipeline_is_repeated(sample):
    result = bs.segment(sample.scan)
    again = bs.Recipe.from_history(json.loads(json.dumps(result.history))).run(sample.scan)
    np.testing.assert_array_equal(again.labels, result.labels)


def stored(*steps, version=1):
    return json.dumps({"format": FORMAT, "version": version, "steps": steps})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "could not be read"),
        ('{"format": ', "damaged"),
        ("[1]", "not a recipe"),
        (stored(version=2), "Upgrade"),
        (stored(), "no steps"),
        (stored("segment"), "must look like"),
        (stored({"step": "batch"}), "no step 'batch'"),
        (stored({"step": "cluster", "options": {"mask": "a.nii"}}), "no option 'mask'"),
        (stored({"step": "cluster", "options": {"m": 0.5}}), "m must be"),
        (stored({"step": "cluster", "options": {"method": ["x"]}}), "not a method"),
        (stored({"step": "cluster", "inputs": ["to"]}), "takes no 'to'"),
        (stored({"step": "cluster"}, {"step": "preprocess"}), "must be the last"),
    ],
)
def test_bad_files_are_refused_on_loading(tmp_path, text, said):
    if text:
        (tmp_path / "recipe.json").write_text(text)
    with pytest.raises(bs.InputError, match=said) as refusal:
        bs.Recipe.load(tmp_path / "recipe.json")
    assert "recipe.json" in str(refusal.value)


def test_another_version_is_noted():
    recipe = bs.Recipe.from_history([{"step": "cluster", "version": "0.0.1"}])
    assert "version 0.0.1" in recipe.run(IMAGE).notes[-1]
