"""Which subjects are followed anew, and what becomes of their files. The changes are stand-ins."""

from functools import partial
from types import SimpleNamespace

import pandas as pd
import pytest
from cohorts import correct, load, save, slabs

import napari_brainseg as bs
from napari_brainseg.cohort.batch.run import job_of
from napari_brainseg.cohort.follow import run as subjects
from napari_brainseg.cohort.review import Review

CASES = ["a1", "a2", "a3", "b1", "b2"]


@pytest.fixture
def follow(tmp_path, pool, plain_report, monkeypatch):
    def change(scans, **options):
        table = pd.DataFrame({"lesion": "all", "name": "", "visit": range(1, len(scans) + 1)})
        table["days"] = options["order"].days
        return SimpleNamespace(table=table, response=table, doubts=[])

    def files(change, title):
        for visit in change.table["visit"]:
            yield f"visit-{visit}.txt", lambda path, overwrite: path.write_text("automatic")

    def job(pipeline, **options):
        work = {"method": "kmeans", "n_clusters": 3}
        if pipeline != "tumour":
            work = {"pipeline": "hkmfsrt", "baseline": True}
        return job_of(**work, **options)

    stand_ins = {"follow_patient": change, "change_files": files, "job_of": job}
    stand_ins |= {"as_png": lambda *_: b"", "change_in_words": lambda _: ["Stable"]}
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(subjects, name, stand_in)
    for seed, name in enumerate(CASES):
        save(slabs(seed)[0], tmp_path / f"{name}.nii.gz")
    list_cases(tmp_path, CASES)

    def ran(**options):
        pool.ran.clear()
        bs.follow(tmp_path / "cases.csv", output=tmp_path / "changes", progress=False, **options)
        return pool.ran

    return ran


def list_cases(folder, names):
    rows = [f"{name},{name[0]},{name[1]},{name}.nii.gz\n" for name in names]
    (folder / "cases.csv").write_text("".join(["case,subject,visit,t1\n", *rows]))


def test_rejected_and_single_visits_are_left_out_and_changed_scans_fail(tmp_path, follow, out):
    list_cases(tmp_path, CASES[:4])
    bs.batch(tmp_path / "cases.csv", out, method="kmeans", n_clusters=3, progress=False)
    review = Review(out, "ada")
    review.judge(review.open(next(x for x in review.outcomes if x.name == "a2")), rejected=True)
    rows = bs.follow(out, progress=False).set_index("case")
    assert rows["visit"].dropna().to_dict() == {"a1": 1, "a3": 2}
    causes = rows.query("status == 'left out'")["cause"]
    assert "rejected" in causes["a2"]
    assert "two visits" in causes["b1"]

    save(slabs(9)[0], tmp_path / "a1.nii.gz")
    (cause,) = bs.follow(out, progress=False).query("status == 'failed'")["cause"]
    assert cause.startswith("a1: Its scans have changed")


def test_only_the_subjects_that_changed_are_followed_again(tmp_path, follow):
    changes = tmp_path / "changes"
    assert follow() == [*CASES, "a", "b"]
    table = (changes / "changes.csv").read_bytes()
    assert follow() == []
    assert (changes / "changes.csv").read_bytes() == table

    save(slabs(9)[0], tmp_path / "b2.nii.gz")
    assert follow() == ["b2", "b"]
    (changes / "subjects/a/visit-2.txt").unlink()
    assert follow() == ["a"]
    correct(changes / "cases", "a1")
    corrected = load(changes / "cases/a1/labels.nii.gz")
    assert follow(overwrite=True) == ["a1", "a"]
    assert (load(changes / "cases/a1/labels.nii.gz") == corrected).all()
    assert not list(changes.rglob("edited-*"))


def test_files_of_dropped_visits_and_subjects_go_but_edits_stay(tmp_path, follow):
    changes = tmp_path / "changes"
    follow()
    for name in ("changes.csv", "subjects/a/visit-1.txt"):
        (changes / name).write_text("mine")
    list_cases(tmp_path, ["a1", "a2"])
    with pytest.warns(UserWarning, match="match no case"):
        assert follow() == ["a"]
    assert [path.name for path in (changes / "subjects").iterdir()] == ["a"]
    assert sorted(path.name for path in changes.glob("subjects/a/visit-*")) == [
        "visit-1.txt",
        "visit-2.txt",
    ]
    assert [path.read_text() for path in changes.rglob("edited-*")] == ["mine", "mine"]


def test_the_sheets_columns_are_kept_and_a_new_date_is_followed(tmp_path, follow):
    def listed(last, arm):
        days = {"a1": "2024-01-10", "a2": last, "b1": "2024-05-01", "b2": "2024-05-11"}
        rows = [f"{x},{x[0]},{x[1]},{x}.nii.gz,{day},{arm},7\n" for x, day in days.items()]
        (tmp_path / "cases.csv").write_text(
            "".join(["case,subject,visit,t1,date,arm,days\n", *rows])
        )
        return follow(), pd.read_csv(tmp_path / "changes/changes.csv")

    (tmp_path / "a3.nii.gz").unlink()
    assert listed("2024-02-10", "A")[1]["days"].tolist() == [0, 31, 0, 10]
    ran, table = listed("2024-02-20", "A")
    assert (ran, table["days"].tolist()) == (["a2", "a"], [0, 41, 0, 10])
    assert listed("2024-02-20", "A")[0] == []
    table = listed("2024-02-20", "B")[1]
    assert table[["date", "arm", "sheet_days"]].iloc[1].tolist() == ["2024-02-20", "B", 7]


def test_overwrite_replaces_another_pipelines_results(tmp_path, follow):
    list_cases(tmp_path, ["b1", "b2"])
    follow()
    other = partial(follow, pipeline="lesions")
    with pytest.raises(bs.InputError, match="holds the results of cluster"):
        other()
    assert other(overwrite=True)[:2] == ["b1", "b2"]


@pytest.mark.parametrize(
    ("record", "redone"),
    [("subjects/a/change.json", ["a"]), ("subjects/a/followed.json", ["a"]), ("followed.json", [])],
)
@pytest.mark.parametrize("text", ['{"summary": ["Sta', "", "[]"])
def test_a_damaged_record_costs_only_its_subject(tmp_path, follow, record, redone, text):
    changes = tmp_path / "changes"
    follow()
    table = (changes / "changes.csv").read_bytes()
    (changes / record).write_text(text)
    assert follow() == redone
    assert (changes / "changes.csv").read_bytes() == table
    assert follow() == []
