"""Folders that release 0.3.0 wrote from generated data, kept in ``format_2``.

They lay in /study. In the batch, p0 was accepted and p1 was corrected. Of the followed cohort, only
the records and the small files are kept.
"""

import shutil
from pathlib import Path

import pytest
from cohorts import contents, save, slabs, statuses
from dask.tokenize import tokenize

import napari_brainseg as bs
from napari_brainseg.api.comparison.entries import entry_of
from napari_brainseg.cohort.batch.records import Job
from napari_brainseg.cohort.cases import Case
from napari_brainseg.cohort.compare import outputs
from napari_brainseg.cohort.compare.one_run import runs_in
from napari_brainseg.cohort.compare.plan import CaseSettings, Plan
from napari_brainseg.cohort.follow import run as following

pytestmark = pytest.mark.usefixtures("pool", "plain_report")
CASE = Case("p0", {"t1": Path("/study/t1.nii.gz")}, Path("/study/truth.nii.gz"))


@pytest.fixture
def study(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format_2", tmp_path / "study")
    for record in [*folder.glob("out/**/*.json"), folder / "changes/followed.json"]:
        record.write_text(record.read_text().replace('"/study/', f'"{folder.as_posix()}/'))
    return folder


def test_a_batch_resumes_without_labelling_anything(study, monkeypatch):
    for module in ("", ".cohort.batch.run", ".api.preparation"):
        monkeypatch.setattr(f"napari_brainseg{module}.__version__", "0.3.0")
    monkeypatch.setattr(bs.Recipe, "run", lambda *_, **__: pytest.fail("It labelled a case."))
    before = contents(study / "out")
    frame = bs.batch(study / "cases", study / "out", method="kmeans", n_clusters=3, progress=False)
    assert statuses(frame) == {"p0": "ok", "p1": "corrected"}
    assert list(frame["review"].unique()) == ["accepted", "corrected"]
    after = contents(study / "out")
    assert after.keys() ^ before.keys() == {
        "p0/automated.nii.gz",
        "cases.csv",
        "cases_dictionary.csv",
    }
    assert after["p1/labels.nii.gz"] == before["p1/labels.nii.gz"]


def test_an_export_is_replaced_only_while_it_is_unedited(study):
    table = study / "nnunet/origins.csv"
    written = table.read_bytes()
    table.write_text("mine")
    with pytest.raises(bs.InputError, match="was changed or added"):
        bs.export(study / "out", study / "nnunet", "bids", overwrite=True)
    table.write_bytes(written)
    bs.export(study / "out", study / "nnunet", "bids", overwrite=True)
    assert not table.exists()
    assert not (study / "nnunet/imagesTr").exists()


def test_a_comparisons_edits_are_told_from_its_own_files(study, monkeypatch):
    monkeypatch.setattr(outputs, "summary_plots", lambda comparison: {})
    (study / "report_files/summary.tex").write_text("mine")
    options = {"methods": "kmeans", "n_clusters": 2, "seeds": 1, "within": "image"}
    bs.compare(study / "cases", report=study / "report.html", overwrite=True, **options)
    assert [path.read_text() for path in study.rglob("edited-*")] == ["mine"]


def test_a_followed_cohorts_edits_are_told_from_its_own_files(study):
    (study / "changes/subjects/anna/change.csv").write_text("mine")
    for visit in ("x", "y"):  # These cannot be ordered, so no work is done.
        save(slabs()[0], study / f"visits/sub-bob/ses-{visit}/anat/sub-bob_T1w.nii.gz")
    frame = bs.follow(study / "visits", output=study / "changes", progress=False)
    assert list(frame["subject"]) == ["sub-bob"]
    assert [path.read_text() for path in study.rglob("edited-*")] == ["mine"]
    assert not list(study.glob("changes/subjects/anna/visit-*"))


def test_the_resume_keys_are_those_of_the_release(monkeypatch):
    """The keys hold the files' times, so no copied folder can show this."""
    key = Job([], {}, {}, "0.3.0").resume_key(CASE, [])
    assert key == "78ed13a130d966d1bf29c7ae440006ed6c5d84a2fb4b5e002166979d3441696b"

    monkeypatch.setattr(following, "__version__", "0.3.0")
    key = following._resume_key(following.Subject("anna"), Path("/study"), False)
    assert key == "32bc511ad4f97aa379c8458f1d1a16798adf9a03b02c564a5dcb690929fce59d"

    settings = CaseSettings({}, None, {}, {}, software="0.3.0")
    plan = Plan(Path("/study"), [CASE], [], [entry_of("kmeans")], {}, range(1), settings, None, [])
    text = (
        f"[{CASE.as_key()}, [], Settings(reading={{}}, kind=None, truth_labels={{}}, within=None, "
        "united=False, software='0.3.0')]"
    )
    identity = repr([plan.entries[0].recipe, "", None])
    assert next(runs_in(plan)).key == tokenize(tokenize(text), identity, 0)
