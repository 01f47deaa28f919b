"""Each page's code blocks, in order, on the tutorials' practice data."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from cohorts import InProcess

from docs.make_practice_data import make
from napari_brainseg.cli import brainseg, window

ROOT = Path(__file__).parents[1]
NAMES = """tumour tissue-and-lesions refine command-line filters measures methods compare
architecture
tutorials/single-picture tutorials/one-patient tutorials/treated-patient tutorials/ms-study
tutorials/study tutorials/teaching tutorials/comparing-methods tutorials/scripting-napari"""
PRACTISED = [ROOT / "README.md", *(ROOT / "docs" / f"{name}.md" for name in NAMES.split())]
# These need a window, which tests/plugin has, or a computing cluster.
ELSEWHERE = re.compile(r"^(import napari$|from dask_jobqueue)", re.MULTILINE)


def blocks_of(page):
    found = re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text("utf-8"))
    return [(language, block) for language, block in found if not ELSEWHERE.search(block)]


@pytest.fixture(scope="module")
def practice(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual") / "practice"
    make(folder, spacing=3.5)
    return folder


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(window, "check_window", lambda: None)
    monkeypatch.setattr(window, "show", lambda *paths, **shown: None)
    InProcess().install(monkeypatch)


def as_case(page):
    marks = [pytest.mark.slow] if page.parent.name == "tutorials" else []
    return pytest.param(page, id=page.relative_to(ROOT).as_posix(), marks=marks)


@pytest.mark.parametrize("page", [as_case(page) for page in PRACTISED])
def test_a_page_can_be_followed(page, practice):
    shutil.copytree(practice, ".", dirs_exist_ok=True)
    for language, block in blocks_of(page):
        if language == "python":
            exec(block, {})
            continue
        for line in re.findall(r"(?m)^brainseg (.*)", block.replace("\\\n", "")):
            outcome = CliRunner().invoke(brainseg, shlex.split(line, comments=True))
            assert outcome.exit_code == 0, f"{line}\n{outcome.output}"
