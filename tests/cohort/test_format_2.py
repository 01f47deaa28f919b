"""Folders that release 0.3.0 wrote from generated data, kept in ``format_2``.

They lay in /study. In the batch, p0 was accepted and p1 was corrected. Of the followed cohort, only
the records and the small files are kept.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from cohorts import contents, save, slabs, statuses

import napari_brainseg as bs
from napari_brainseg.cohort import digests
from napari_brainseg.cohort.cases import Case
from napari_brainseg.cohort.compare import outputs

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
    bs.export(study / "out", study / "nnunet", "bids", template=False, overwrite=True)
    assert not table.exists()
    assert not (study / "nnunet/imagesTr").exists()


def test_a_comparisons_edits_are_told_from_its_own_files(study, monkeypatch):
    monkeypatch.setattr(outputs, "summary_plots", lambda comparison: {})
    (study / "report_files/summary.tex").write_text("mine")
    options = {"methods": "kmeans", "n_clusters": 2, "seeds": 1, "within": "image"}
    bs.compare(study / "cases", report=study / "report.html", overwrite=True, **options)
    assert [path.read_text() for path in study.rglob("edited-*")] == ["mine"]


def test_a_comparison_is_run_again_and_its_earlier_report_is_kept(study, monkeypatch):
    monkeypatch.setattr(outputs, "summary_plots", lambda comparison: {})
    summary = study / "report_files/summary.csv"
    before = summary.read_bytes()
    options = {"methods": "kmeans", "n_clusters": 2, "seeds": 1, "within": "image"}
    bs.compare(study / "cases", report=study / "report.html", **options)
    assert summary.read_bytes() != before
    assert (study / "report_files/earlier/summary.csv").read_bytes() == before


def test_a_followed_cohorts_edits_are_told_from_its_own_files(study):
    (study / "changes/subjects/anna/change.csv").write_text("mine")
    for visit in ("x", "y"):  # These cannot be ordered, so no work is done.
        save(slabs()[0], study / f"visits/sub-bob/ses-{visit}/anat/sub-bob_T1w.nii.gz")
    frame = bs.follow(study / "visits", output=study / "changes", progress=False)
    assert list(frame["subject"]) == ["sub-bob"]
    assert [path.read_text() for path in study.rglob("edited-*")] == ["mine"]
    assert not list(study.glob("changes/subjects/anna/visit-*"))


def test_a_resume_key_changes_with_the_release_the_settings_and_the_files(tmp_path, monkeypatch):
    (file := tmp_path / "t1.nii").write_text("old")

    def key(case=CASE):
        return digests.resume_key([case], digests.times_of([file]))

    keys = [key(), key(), key(replace(CASE, truth=None))]
    file.write_text("other")
    keys.append(key())
    monkeypatch.setattr(digests, "__version__", "99")
    assert keys[0] == keys[1]
    assert len({*keys, key()}) == 4
