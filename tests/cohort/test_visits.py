import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import save, slabs
from visits import visit

import napari_brainseg as bs
from napari_brainseg.cli import brainseg
from napari_brainseg.cohort.layouts.search import find_cases


def test_a_batchs_correction_carries_to_the_next_visit(tmp_path, out, pool, plain_report):
    rows = ["case,subject,visit,flair"]
    for name, each in {"ses-2": visit(), "ses-10": visit(15, (6, -4, 5))}.items():
        nib.save(each.scan.to_nibabel("flair"), tmp_path / f"{name}.nii")
        rows.append(f"{name},=anna,{name},{name}.nii")
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    bs.batch(tmp_path / "cases.csv", out, progress=False)
    scan, truth = visit()
    core = np.isin(truth.labels, (1, 3)).astype(np.uint8)
    nib.save(nib.Nifti1Image(core, scan.grid.affine), out / "ses-2" / "labels.nii.gz")

    changes = tmp_path / "changes"
    done = CliRunner().invoke(brainseg, ["follow", str(out), "-o", str(changes)])
    assert done.exit_code == 0, done.output
    table = pd.read_csv(changes / "changes.csv")
    totals = table.query("lesion == 'all'")
    assert totals["subject"].tolist() == ["'=anna"] * 2
    assert totals["visit_name"].tolist() == ["ses-2", "ses-10"]
    assert totals["corrected"].tolist() == [True, False]
    assert totals["volume_ml"].tolist() == pytest.approx([core.sum() * 2.5**3 / 1000] * 2, rel=0.05)
    assert (changes / "report.html").read_text("utf-8").count("<img") == 1
    assert (changes / "subjects" / "=anna" / "report.html").exists()

    pool.ran.clear()
    bs.follow(out, output=changes, progress=False)
    assert pool.ran == []
    pd.testing.assert_frame_equal(pd.read_csv(changes / "changes.csv"), table)

    for words, options in [
        ("not empty", {"output": changes / "subjects"}),
        ("holds a cohort or a batch", {"output": out, "overwrite": True}),
        ("pipeline cannot change", {"pipeline": "lesions"}),
    ]:
        with pytest.raises(bs.InputError, match=words):
            bs.follow(out, **options)


def test_changes_within_a_cohort_are_not_taken_for_cases(cases):
    before = [case.name for case in find_cases(cases).cases]
    save(slabs()[1], cases / "changes" / "subjects" / "p0" / "visit-1.nii.gz")
    (cases / "changes" / "changes.csv").touch()
    save(slabs()[1], cases / "p0" / "changes" / "visit-1.nii.gz")
    for folder in ("p0/changes", "p1"):  # One patient's changes, also beside the scans.
        for name in ("change.csv", "followed.json"):
            (cases / folder / name).touch()
    assert [case.name for case in find_cases(cases).cases] == before


def test_a_cohorts_smallest_lesion_is_the_one_asked_for(tmp_path, pool, plain_report, monkeypatch):
    def refused(outlines, pairs, speck):
        raise bs.InputError(f"{speck:.0f} mm³")

    monkeypatch.setattr("napari_brainseg.api.visits.patient.agreed", refused)
    for number in (1, 2):
        nib.save(visit(spacing=5).scan.to_nibabel("flair"), tmp_path / f"{number}.nii")
    (tmp_path / "cases.txt").write_text("case,subject,visit,flair\na,p,1,1.nii\nb,p,2,2.nii\n")
    table = bs.follow(tmp_path / "cases.txt", pipeline="lesions", min_diameter=10, progress=False)
    assert list(table["cause"]) == ["524 mm³"]  # a ball 10 mm wide
