"""Cases listed in a sheet, and what a mask is there and in a folder."""

import datetime
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import load, statuses

import napari_brainseg as bs
from napari_brainseg.cli.cohorts import batch
from napari_brainseg.cohort.cases import Case
from napari_brainseg.cohort.layouts.search import find_cases

pytestmark = pytest.mark.usefixtures("pool", "plain_report")


def cases_in(tmp_path, text, encoding="utf-8"):
    (tmp_path / "cases.csv").write_bytes(text.encode(encoding))
    return find_cases(tmp_path / "cases.csv").cases


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("case,flair,t1ce\n007,a b/f.nii,\n", {}),
        ("\ufeffCase;FLAIR;T1 CE;age\r\n007;a b\\f.nii;NA;3,5\r\n;;;\r\n", {"age": "3.5"}),
        ("sep=;\nThe FLAIR study;;\n\n;flair;case\n;a b/f.nii;007\n", {}),
        ('case\tflair\n 007 \t"""a b/f.nii"""', {}),
        ("Patient ID,FLAIR path\r007,a b/f.nii\r", {}),
        ("case,flair,label,T1 date\n007,a b/f.nii,GBM,2020", {"label": "GBM", "T1 date": "2020"}),
    ],
)
def test_a_sheet_as_spreadsheets_save_it(tmp_path, text, columns):
    expected = Case("007", {"flair": tmp_path / "a b/f.nii"}, subject="007", columns=columns)
    assert cases_in(tmp_path, text) == [expected]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *((each, "Müller–Šimek") for each in ("cp1252", "utf-8", "utf-8-sig", "utf-16")),
        ("cp1252", "é"),
        ("utf-8", "Иван à"),
        ("utf-16", "脑"),
    ],
)
def test_any_encoding_that_excel_saves(tmp_path, encoding, name):
    (case,) = cases_in(tmp_path, f"case\tt1\r\n{name}\t{name}.nii\r\n", encoding)
    assert (case.name, case.scans) == (name, {"t1": tmp_path / f"{name}.nii"})


@pytest.mark.parametrize(
    "header",
    ["participant_id,session,t1,seg", "Subject,Visit,T1w,Tumour mask", "case,timepoint,t1,label"],
)
def test_subjects_visits_and_truths_under_their_usual_titles(tmp_path, header):
    cases = cases_in(tmp_path, f"{header}\na,1,1.nii,s.nii\na,2,2.nii,")
    assert [(case.name, case.subject, case.visit, case.truth) for case in cases] == [
        ("a_1", "a", "1", tmp_path / "s.nii"),
        ("a_2", "a", "2", None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case,t1\na,1.nii\na,2.nii", "Lines 2 and 3"),
        ("subject,visit,t1\na,1,1.nii\na,1,2.nii", "Lines 2 and 3"),
        ("case,t1\n,1.nii", "Line 2 .* no name"),
        ("case,t1\nSmith, J,1.nii", "more cells"),
        ("case,t1,T1\na,1.nii,2.nii", "two columns"),
        ("case,t1,Case\na,1.nii,b", "two columns"),
        ("name,path\na,1.nii", "no header row"),
    ],
)
def test_a_faulty_sheet_is_refused(tmp_path, text, message):
    with pytest.raises(bs.InputError, match=message):
        cases_in(tmp_path, text)


def test_a_workbook_whose_other_columns_reach_the_table(run, out, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    sheet.append(["Our cohort"])
    sheet.append(["participant_id", "session", "t1", "seg", "shift", "code", "status", "dice"])
    day = datetime.date(2020, 1, 31)
    sheet.append([7, day, "cases/p0/t1.nii.gz", "cases/p0/truth.nii.gz", -1.5, "007", "alive", "x"])
    sheet.append(["NA", None, "cases/missing.nii", None, 2, "12", None])
    book.save(tmp_path / "cases.xlsx")
    run(tmp_path / "cases.xlsx")
    table = pd.read_csv(out / "metrics.csv", dtype=str, keep_default_na=False)
    columns = ["case", "subject", "visit", "status", "dice", "shift", "code", "sheet_status"]
    assert table.drop_duplicates("case")[columns].to_numpy().tolist() == [
        ["7_2020-01-31", "7", "2020-01-31", "ok", "1.0", "-1.5", "007", "alive"],
        ["NA", "NA", "", "failed", "", "2.0", "12", ""],
    ]
    (tmp_path / "cases.xlsx").write_text("case,t1")
    with pytest.raises(bs.InputError, match="workbook"):
        find_cases(tmp_path / "cases.xlsx")


@pytest.fixture(scope="module")
def head():
    scan, truth = bs.sample(spacing=4)
    scan = replace(scan, images={"flair": scan.images["flair"]})
    return {"flair": scan, "tumour": truth, "brain": bs.brain_mask(scan)}


def test_a_mask_in_a_sheet_must_be_the_brain(head, tmp_path, out):
    for name, each in head.items():
        each.save(tmp_path / f"{name}.nii")
    rows = "a,flair.nii,tumour.nii,\nb,flair.nii,brain.nii,\nc,flair.nii,,tumour.nii"
    (tmp_path / "cases.csv").write_text(f"case,flair,mask,brain_mask\n{rows}")
    frame = bs.batch(tmp_path / "cases.csv", out, progress=False).drop_duplicates("case")
    assert statuses(frame.iloc[:2]) == {"a": "failed", "b": "ok"}
    assert ["'truth'" in cause for cause in frame["cause"]] == [True, False, False]
    assert not (out / "a/labels.nii.gz").exists()


def test_a_contradicted_contrast_fails_until_the_user_insists(head, tmp_path, out):
    head["flair"].save(tmp_path / "a.nii")
    timing = '{"ScanningSequence": "SE", "RepetitionTime": 0.5, "EchoTime": 0.01}'
    (tmp_path / "a.json").write_text(timing)
    (tmp_path / "cases.csv").write_text("case,flair\na,a.nii")
    words = [str(tmp_path / "cases.csv"), "-o", str(out), "--no-progress"]
    refused = CliRunner().invoke(batch, words)
    assert (refused.exit_code, "--insist" in refused.stderr) == (1, True)
    assert CliRunner().invoke(batch, [*words, "--insist"]).exit_code == 0
    assert "timing" in pd.read_csv(out / "metrics.csv")["doubts"][0]


def test_a_mask_in_a_folder_is_the_brain_if_it_covers_it(head, tmp_path, out, pool):
    for name in ("tumour", "brain"):
        (folder := tmp_path / "in" / f"has_{name}").mkdir(parents=True)
        head["flair"].save(folder / "flair.nii")
        head[name].save(folder / "mask.nii")
    frame = bs.batch(tmp_path / "in", out, progress=False).drop_duplicates("case").set_index("case")
    assert frame["dice"].notna().to_dict() == {"has_brain": False, "has_tumour": True}
    single = bs.segment(tmp_path / "in/has_brain/flair.nii", mask=head["brain"])
    np.testing.assert_array_equal(load(out / "has_brain/labels.nii.gz"), single.labels)
    pool.ran.clear()
    bs.batch(tmp_path / "in", out, progress=False)
    assert not pool.ran


def sheet_with(tmp_path, **columns):
    count = len(next(iter(columns.values())))
    first = {"case": [f"p{at}" for at in range(count)], "flair": "t1.nii.gz"}
    pd.DataFrame(first | columns).to_csv(tmp_path / "cases.csv", sep=";", index=False)
    return find_cases(tmp_path / "cases.csv")


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        (["71,5", "80", "n/a"], ["71.5", "80", ""]),
        (["71,5", "68.25", "−,5"], ["71.5", "68.25", "-0.5"]),
        (["1,234", "0,125", "1,5E-03"], ["1.234", "0.125", "1.5E-03"]),
        (["1.234,5", "1.234", "1\u00a0234,5"], ["1234.5", "1234", "1234.5"]),
        (["1,234.5", "1,234", "1'234"], ["1234.5", "1234", "1234"]),
        (["1.234", "2.5"], None),
        (["007", "012"], None),
        (["1,2,3", "4,5"], None),
        (["15.01.2023", "none"], None),
    ],
)
def test_numbers_as_each_country_writes_them(tmp_path, typed, read):
    cohort = sheet_with(tmp_path, weight=typed)
    assert [case.columns["weight"] for case in cohort.cases] == (read or typed)
    assert not cohort.left_out


def test_a_number_with_two_readings_is_told_unless_the_sheet_settles_it(tmp_path):
    cohort = sheet_with(tmp_path, volume=["1,234", "980"])
    assert cohort.cases[0].columns == {"volume": "1,234"}
    assert "1,234 can be read in two ways" in cohort.left_out[0].why
    cohort = sheet_with(tmp_path, volume=["1,234", "980"], weight=["71,5", "80"])
    assert cohort.cases[0].columns == {"volume": "1.234", "weight": "71.5"}


def test_a_decimal_comma_gives_a_number_in_the_table(run, cases):
    (cases / "cases.csv").write_text(
        "case;t1;kg;PD\np0;p0/t1.nii.gz;71,5;yes\np1;p1/t1.nii.gz;NA;no"
    )
    table = run(cases / "cases.csv").drop_duplicates("case")
    np.testing.assert_array_equal(table["kg"], [71.5, np.nan])
    assert list(table["PD"]) == ["yes", "no"]


@pytest.mark.parametrize("title", ["PD", "T1", "T2", "T1ce", "mask", "strokes", "image"])
@pytest.mark.parametrize(
    "cells", [["yes", "no"], ["1", "0", "1"], ["ja", "nein"], ["01/02/2024", "03/04/2024"]]
)
def test_a_column_that_holds_no_paths_is_clinical(tmp_path, title, cells):
    for name in ("yes", "no", "0", "1"):
        (tmp_path / name).mkdir()
    cases = sheet_with(tmp_path, **{title: cells}).cases
    assert [case.columns for case in cases] == [{title: cell} for cell in cells]
    assert all(case.paths == [tmp_path / "t1.nii.gz"] for case in cases)


def test_a_column_of_missing_folders_is_still_one_of_paths(tmp_path):
    cases = sheet_with(tmp_path, T1=["p0/mprage", "p1/mprage"]).cases
    assert cases[1].scans["t1"] == tmp_path / "p1/mprage"
