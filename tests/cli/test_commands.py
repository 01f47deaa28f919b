import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import BRAINSEG, InProcess, load, patients, save, slabs
from dicom_files import write_series
from PIL import Image

import napari_brainseg as bs
from napari_brainseg.cli import brainseg, window
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.filters import FILTERS
from napari_brainseg.core.pipelines import PIPELINES

IMAGE, TRUTH = slabs()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(IMAGE, tmp_path / "t1.nii")
    save(TRUTH, tmp_path / "truth.nii")
    return tmp_path


def invoke(line):
    return CliRunner().invoke(brainseg, line, catch_exceptions=False)


def run(line):
    outcome = invoke(line)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("command", "table"), [("segment", PIPELINES), ("cluster", METHODS), ("preprocess", FILTERS)]
)
def test_help_lists_every_declared_option(command, table):
    said = " ".join(run(f"{command} --help").split())
    for name in table:
        assert f" {name}: " in said
        for option in table.options(name).values():
            assert f"--{option.name.replace('_', '-')}" in said


def test_help_for_one_method():
    said = run("cluster --method fcm --help")
    assert "--m N" in said
    assert "--starts" not in said


def modules_after(line):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    code += "from napari_brainseg.cli import main; main()"
    return set(
        subprocess.check_output([sys.executable, "-c", code, *line.split()], text=True).split()
    )


def test_only_what_is_used_is_imported():
    assert not modules_after("--help") & {"numpy", "pydantic", "rich"}
    loaded = modules_after("cluster t1.nii --m 1.5 -o a.nii")
    assert not loaded & {"pandas", "napari", "qtpy", "dask", METHODS["fuzzy-vgaps"].__module__}
    assert "pydicom" not in loaded


def test_segment_gives_what_python_gives_and_says_its_volume(sample, monkeypatch):
    monkeypatch.setattr(bs, "sample", lambda: sample)
    said = run("segment --sample -o a.nii.gz --picture a.png --probabilities p.nii")
    result = bs.segment(sample.scan)
    np.testing.assert_array_equal(load("a.nii.gz"), result.labels)
    assert f"Tumour in sample: {np.count_nonzero(result.labels) * 0.008:.1f} mL" in said
    np.testing.assert_allclose(load("p.nii"), result.probabilities[0])
    assert Image.open("a.png").mode == "RGB"


def test_stages(folder, sample):
    slice_ = sample.scan.images["flair"][:, :, np.argmax(sample.truth.labels.sum(axis=(0, 1)))]
    save(slice_ * (255 / slice_.max()), folder / "flair.png")
    run("segment flair.png --pipeline hkmfsrt -o a.png --stages s")
    stages = bs.segment("flair.png", "hkmfsrt").stages
    assert len(stages) > 1
    for file, image in zip(sorted(Path("s").iterdir()), stages.values(), strict=True):
        np.testing.assert_allclose(load(file).squeeze(), image)
    names = sorted(Path("s").iterdir())
    names[0].rename("s/98-of-another-pipeline.nii.gz")
    mine = save(slice_, Path("s/99-mine.nii.gz"))
    run("segment flair.png --pipeline hkmfsrt -o a.png --stages s --overwrite")
    assert sorted(Path("s").iterdir()) == [*names, mine]


def test_options_reach_the_method_and_every_output_repeats_the_run():
    run(
        "cluster --m 1.2 --t1 t1.nii -k 5 --seed 4 --smoothing 2 --mask truth.nii -o a.nii "
        "--save-recipe r.json --script s.py --record a.json --table a.csv --probabilities p.nii"
    )
    result = bs.cluster("t1.nii", "fcm", 5, m=1.2, rng=4, smoothing=2, mask="truth.nii")
    run("segment t1.nii --recipe r.json --mask truth.nii -o b.nii")
    for labels in (load("a.nii"), load("b.nii"), runpy.run_path("s.py")["result"].labels):
        np.testing.assert_array_equal(labels, result.labels)
    record = json.loads(Path("a.json").read_text())
    assert record["history"] == list(result.history)
    np.testing.assert_allclose(record["details"]["centres"], result.details["centres"])
    np.testing.assert_allclose(np.moveaxis(load("p.nii"), -1, 0), result.probabilities)
    assert len(pd.read_csv("a.csv")) == 6


def test_a_picture_has_pixels_unless_a_size_is_given_and_names_stay_text(folder):
    save(TRUTH[:, :, 4] * 60, folder / "[bold]x[1].png")
    pixels = np.count_nonzero(TRUTH[:, :, 4])
    assert f"[bold]x[1]: {pixels} pixels" in run("cluster [bold]x[1].png -o a.png")
    assert f": {pixels / 4:.1f} mm²" in run("cluster [bold]x[1].png --spacing .5,.5 -o b.png")


def test_series_chooses_a_volume(folder):
    save(np.stack([IMAGE, IMAGE[::-1]], axis=-1), folder / "two.nii")
    run("cluster two.nii --series 2 -o a.nii")
    np.testing.assert_array_equal(load("a.nii"), TRUTH[::-1])


def test_preprocess():
    run("preprocess t1.nii --denoise gaussian --sigma 3 --strip --mask truth.nii -o a.nii")
    clean = bs.preprocess("t1.nii", denoise="gaussian", sigma=3, strip=True, mask="truth.nii")
    np.testing.assert_array_equal(load("a.nii"), clean.images["t1"])


def test_the_tables(folder):
    save((TRUTH > 1).astype(np.uint8), folder / "part.nii")
    dice = 2 * (TRUTH > 1).sum() / ((TRUTH > 1).sum() + (TRUTH > 0).sum())
    assert f"{dice:.3f}" in run(
        "evaluate part.nii truth.nii --kind mask -o e.csv --agreement map.nii"
    )
    assert pd.read_csv("e.csv")["dice"][0] == pytest.approx(dice)
    np.testing.assert_array_equal(load("map.nii") == 2, TRUTH == 1)

    run("measure truth.nii t1.nii -o m.csv")
    assert list(pd.read_csv("m.csv")["mean_t1"][1:]) == pytest.approx([100, 200, 300], abs=1)

    run("compare t1.nii --truth truth.nii --methods kmeans,fcm:k=2:m=1.5 -o c.html --table c.csv")
    assert list(pd.read_csv("c.csv")["clusters"]) == [3, 2]
    assert "m=1.5" in Path("c.html").read_text("utf-8")

    run("sweep t1.nii --truth truth.nii -k 2-3,5 --m 1.5 -o s.csv --picture s.png")
    assert list(pd.read_csv("s.csv")["k"]) == [2, 3, 5]


def test_batch_ends_with_1_after_a_bad_case(folder, monkeypatch):
    InProcess().install(monkeypatch)
    patients(folder / "in")
    (folder / "in/[red]notes.txt").touch()
    said = run("batch in -o out --dry-run")
    assert "p0: t1=t1.nii.gz, truth=truth.nii.gz" in said
    assert "Left out [red]notes.txt: not an image" in said
    assert not Path("out").exists()
    assert "3 ok" in run("batch in --method fcm --m 1.5 -k 3 -o out")
    (folder / "in/p1/t1.nii.gz").write_text("no image")
    outcome = invoke("batch in --method fcm --m 1.5 -k 3 -o out")
    assert outcome.exit_code == 1
    assert "p1 failed" in outcome.stderr


def test_the_saved_sample_is_a_case():
    Path("in").mkdir()
    run("sample --spacing 8 -o in/a")
    assert "a: flair=flair.nii.gz, t1=t1.nii.gz, t1ce=t1ce.nii.gz, t2=t2.nii.gz, truth=" in run(
        "batch in --dry-run"
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("segment -o a.nii", "No scan"),
        ("segment t1.nii", "nowhere to put"),
        ("segment t1.nii --sample -o a.nii", "whole scan"),
        ("segment missing.nii -o a.nii", "does not exist"),
        ("segment old.nii -o a.nii", "old.nii"),
        ("segment t1.nii --pipeline nope -o a.nii", "Choose from tumour"),
        ("segment t1.nii --recipe old.nii -o a.nii", "not a recipe"),
        ("segment t1.nii --recipe r.json --seed 1 -o a.nii", "own options"),
        ("cluster t1.nii --m 1 -o a.nii", "above 1"),
        ("cluster t1.nii --method kmeans --m 2 -o a.nii", "no option 'm'"),
        ("cluster t1.nii --method kmeans -o a.nii --probabilities p.nii", "hard labels"),
        ("cluster t1.nii -o a.nii --truth small.nii", "another grid"),
        ("cluster t1.nii -o a.nii --probabilities ./a.nii", "two outputs"),
        ("cluster t1.nii -o a.png", "cannot hold a volume"),
        ("cluster t1.nii -o a.jpg", "End it in"),
        ("cluster t1.nii -o nowhere/a.nii", "does not exist"),
        ("cluster missing.nii -o old.nii", "--overwrite"),
        ("cluster t1.nii -o t1.nii --overwrite", "never replaced"),
        ("cluster t1.nii --mask truth.nii -o truth.nii --overwrite", "never replaced"),
        ("cluster t1.nii --strokes truth.nii -o truth.nii --overwrite", "never replaced"),
        ("cluster t1.nii --truth truth.nii -o truth.nii --overwrite", "never replaced"),
        ("evaluate t1.nii truth.nii -o e.csv", "whole"),
        ("evaluate truth.nii truth.nii --agreement truth.nii --overwrite", "never replaced"),
        ("compare t1.nii --methods nope -o c.html", "no method or pipeline"),
        ("batch missing -o out", "does not exist"),
        ("batch . -o old.nii", "not a folder"),
        ("view missing.nii", "does not exist"),
    ],
)
def test_a_fault_gives_one_message_and_changes_nothing(folder, line, cause):
    (folder / "old.nii").write_text("corrected by hand")
    save(TRUTH[:5], folder / "small.nii")
    before = contents(folder)
    outcome = invoke(line)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert cause in outcome.stderr
    assert len(outcome.stderr.splitlines()) == 1
    assert contents(folder) == before


def test_overwrite_replaces_an_output(folder):
    (folder / "a.nii").write_text("old")
    run("cluster t1.nii -o a.nii --overwrite")
    np.testing.assert_array_equal(load("a.nii"), TRUTH)


def test_a_full_disk_leaves_the_labels_and_no_other_output(folder, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    before = contents(folder)
    monkeypatch.setattr(Path, "write_bytes", full)
    outcome = invoke("cluster t1.nii -o a.nii --table a.csv --picture a.png")
    assert (outcome.exit_code, set(contents(folder))) == (2, {*before, folder / "a.nii"})
    assert "No space" in outcome.stderr
    np.testing.assert_array_equal(load("a.nii"), TRUTH)


def test_labels_that_their_format_cannot_take_are_kept_as_nifti(folder):
    write_series(folder / "study", np.arange(512, dtype=np.uint16).reshape(2, 16, 16))
    (folder / "a.nii.gz").write_text("another's")
    outcome = invoke("cluster study --method kmeans -k 40 -o a.dcm")
    assert (outcome.exit_code, (folder / "a.dcm").exists()) == (2, False)
    assert "at most 32" in outcome.stderr
    assert "a-2.nii.gz" in outcome.stderr
    assert load("a-2.nii.gz").max() == 40


def test_a_label_file_is_converted_with_its_names_and_never_blended_or_aligned(folder):
    run("cluster t1.nii -o a.nii --names a.label")
    run("preprocess a.nii -o a.seg.nrrd")
    names = bs.cluster("t1.nii").names
    assert bs.read("a.seg.nrrd").legend.names == names
    assert f'"{names[2]}"' in (folder / "a.label").read_text()
    for line in ("a.nii --resample 1", "a.nii --align-to t1.nii", "truth.nii --align-to t1.nii"):
        outcome = invoke(f"preprocess {line} -o b.nii")
        assert (outcome.exit_code, (folder / "b.nii").exists()) == (2, False)
        assert "holds labels" in outcome.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")
def test_no_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    ended = subprocess.run([*BRAINSEG, "view"], capture_output=True, text=True, check=False)
    assert ended.returncode == 2
    assert ended.stderr.startswith("Error: There is no display.")


def test_no_qt_binding(monkeypatch):
    monkeypatch.setitem(sys.modules, "qtpy", None)
    outcome = invoke("cluster t1.nii --show")
    assert outcome.exit_code == 2
    assert "napari-brainseg[all]" in outcome.stderr


def test_what_is_handed_to_the_window(folder, monkeypatch):
    shown = []
    monkeypatch.setattr(window, "check_window", lambda: None)
    monkeypatch.setattr(window, "show", lambda *paths, **rest: shown.append((paths, rest)))
    run("cluster t1.nii --show")
    np.testing.assert_array_equal(shown[0][1]["result"].labels, TRUTH)
    (folder / "cohort.json").touch()
    run("view . t1.nii")
    assert shown[1] == (((Path("t1.nii"),),), {"cohort": Path()})
