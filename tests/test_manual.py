"""Every code block of the manual, by itself, and every docstring's example."""

import doctest
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from cohorts import InProcess
from dicom_files import write_series
from PIL import Image
from test_pages import ELSEWHERE, PRACTISED

import napari_brainseg as bs
from napari_brainseg.cli import brainseg, window

ROOT = Path(__file__).parents[1]
CONTRASTS = ("flair", "t2", "t1", "t1ce")


def blocks(language):
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]:
        if page in PRACTISED:
            continue
        found = re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))
        for number, block in enumerate(found, 1):
            if not ELSEWHERE.search(block) and (language == "python" or "brainseg " in block):
                yield pytest.param(block, id=f"{page.relative_to(ROOT).as_posix()}-{number}")


def save_patient(folder, spacing):
    scan, truth = bs.sample(spacing=spacing)
    folder.mkdir(parents=True, exist_ok=True)
    for name in CONTRASTS:
        scan.to_nibabel(name).to_filename(folder / f"{name}.nii.gz")
    truth.save(folder / "truth.nii.gz")
    return scan, truth


@pytest.fixture(scope="module")
def belongings(tmp_path_factory):
    """The files that the manual takes its reader to have."""
    folder = tmp_path_factory.mktemp("reader")
    scan, truth = save_patient(folder, 3)
    for name in ("labels.nii.gz", "seg.nii.gz", "flair_tumour_labels.nii.gz"):
        truth.save(folder / name)
    bs.Result(truth.labels.clip(0, 1), scan.grid, "lesions", {}).save(folder / "fixed.nii.gz")
    bs.brain_mask(scan).save(folder / "brain.nii.gz")
    scan.save(folder / "case.nii.gz")
    strokes = np.zeros_like(truth.labels)
    i, j, k = np.argwhere(truth.labels).mean(axis=0).astype(int)
    strokes[i - 2 : i + 2, j, k] = 1
    bs.Result(strokes, scan.grid, "clusters", {}).save(folder / "strokes.nii.gz")
    flair = scan.images["flair"]
    planes = {"slice.jpg": flair[..., k] * (255 / flair.max()), "strokes.png": strokes[..., k]}
    for name, plane in planes.items():
        Image.fromarray(np.rot90(plane).astype(np.uint8)).save(folder / name)
    for number, name in {3: "flair", 9: "t1ce"}.items():
        planes = scan.images[name][::-1, ::-1].T.clip(0).astype(np.uint16)
        named = {"SeriesNumber": number, "SeriesDescription": name, "PixelSpacing": [3, 3]}
        write_series(folder / "study", planes, 3.0 * np.arange(len(planes)), prefix=name, **named)
    bs.segment(folder / "study").save(folder / "fixed.seg.nrrd")
    for name, spacing in {"p01": 4, "p02": 5}.items():
        labels = save_patient(folder / "patients" / name, spacing)[1]
        (folder / "nnunet_out").mkdir(exist_ok=True)
        labels.save(folder / "nnunet_out" / f"{name}.nii.gz")
    for name in ("other", "2023", "2024"):
        shutil.copy(folder / "flair.nii.gz", folder / f"{name}.nii.gz")
    for visit in ("january", "april", "july", "new"):
        (folder / visit).mkdir()
        for name in CONTRASTS:
            shutil.copy(folder / f"{name}.nii.gz", folder / visit)
    for name in ("others", "lab"):
        shutil.copytree(folder / "patients", folder / name)
    for visit in ("visit1", "visit2"):
        shutil.copytree(folder / "new", folder / "trial" / "p01" / visit)
    bs.Recipe([{"step": "segment", "options": {}}]).save(folder / "recipe.json")
    bs.teach([(scan, truth)]).save(folder / "ours.model")
    shutil.copy(folder / "ours.model", folder / "target.model")
    with pytest.MonkeyPatch.context() as patch:
        InProcess().install(patch)
        bs.batch(folder / "patients", folder / "out")
    return folder


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(window, "check_window", lambda: None)
    monkeypatch.setattr(window, "show", lambda *paths, **shown: None)
    InProcess().install(monkeypatch)


def provide(block, belongings):
    """Copy the files that a block names and does not make."""
    made = r'(-o |save\(f?"|to_filename\(f?"|Path\("|batch\(.*, "|places = \{")'
    for path in belongings.iterdir():
        first = re.search(rf"{made}?(?<![\w/]){re.escape(path.name)}\b", block)
        if first and not first[1]:
            (shutil.copytree if path.is_dir() else shutil.copy)(path, path.name)


@pytest.mark.parametrize("block", list(blocks("python")))
def test_a_script_runs(block, belongings):
    provide(block, belongings)
    exec(block, {})


@pytest.mark.parametrize("block", list(blocks("sh")))
@pytest.mark.slow
def test_commands_run(block, belongings):
    provide(block, belongings)
    for line in re.findall(r"(?m)^brainseg (.*)", block):
        shutil.rmtree("changes", ignore_errors=True)  # The lines that write it are alternatives.
        outcome = CliRunner().invoke(brainseg, shlex.split(line, comments=True))
        assert outcome.exit_code == 0, f"{line}\n{outcome.output}"


def public():
    yield from (name for name in bs.__all__ if name.islower() and name != "regions")
    yield "Recipe"
    yield from (f"regions.{name}" for name in bs.regions.__all__)


@pytest.mark.parametrize("name", list(public()))
def test_a_public_docstring_has_an_example_that_is_true(name):
    found = pkgutil.resolve_name(f"napari_brainseg:{name}")
    tests = doctest.DocTestFinder().find(found, name, globs={"bs": bs})
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    outcomes = [runner.run(test) for test in tests]
    assert sum(each.attempted for each in outcomes)
    assert not any(each.failed for each in outcomes)
