import csv
import io
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from cohorts import correct, patients, save, slabs
from hypothesis import example, given, settings
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

import napari_brainseg as bs
from napari_brainseg.api.result import Result
from napari_brainseg.cohort.batch import one_case
from napari_brainseg.cohort.review import Review
from napari_brainseg.files.tables import table_text

MARKUP = '=1+1 <img src=x onerror="document.title=1"> #?%20'


def test_the_page_in_a_browser(tmp_path, pool):
    cases, out = patients(tmp_path / "cases"), tmp_path / "out"
    (cases / "p0").rename(cases / MARKUP)
    save(np.zeros_like(slabs()[1]), cases / "p1/truth.nii.gz")
    (cases / "p2/t1.nii.gz").write_text("no image")
    bs.batch(cases, out, method="kmeans", n_clusters=3)

    with (out / "metrics.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["case"] == f"'{MARKUP}"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((out / "report.html").as_uri())
        assert page.locator(".card h3").all_text_contents() == ["p2", "p1", MARKUP]
        page.locator(".card").last.scroll_into_view_if_needed()
        page.wait_for_function("[...document.images].every((image) => image.naturalWidth > 0)")
        assert page.locator(".card img").count() == 2
        distance = page.locator("tr", has_text="HD95").first.locator("td").all_text_contents()
        assert distance[1:4] == ["foreground", "2", "1"]  # Two cases, one of them undefined.
        page.get_by_label("Status").select_option("doubtful")
        assert page.locator(".card:visible h3").all_text_contents() == ["p1"]
        page.get_by_label("Search the cases").fill("p2")
        assert page.locator(".card:visible").count() == 0


def test_the_confusion_matrix(tmp_path, pool, monkeypatch):
    def bright_pixels(self, scan, **inputs):
        labels = (scan.images["image"] > 200).astype(np.uint8)
        return Result(labels, scan.grid, "tumour", {1: "tumour"}, history=self.steps)

    monkeypatch.setattr(one_case.Recipe, "run", bright_pixels)
    for folder, brightest in {"yes": [255, 255, 255, 99], "no": [255, 255, 99]}.items():
        for number, value in enumerate(brightest):
            save(np.eye(8) * value, tmp_path / "in" / folder / f"{number}.png")
    (tmp_path / "in/no/bad.png").touch()
    frame = bs.batch(tmp_path / "in", tmp_path / "out")

    counts = frame.drop_duplicates("case").value_counts(["expected", "found"]).to_dict()
    assert counts == {("yes", "yes"): 3, ("yes", "no"): 1, ("no", "yes"): 2, ("no", "no"): 1}
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "Sensitivity 0.750" in page
    assert "Specificity 0.333" in page
    assert page.count('data-group="doubtful"') == 3


@settings(derandomize=True)
@given(st.text('x;,|\t "=+-@3', min_size=1))
@example("x;=3+3")
def test_a_name_stays_text_whatever_separator_a_spreadsheet_expects(name):
    text = table_text(pd.DataFrame({"case": [name], "cause": [name], "shift": [1.5]}))
    # LibreOffice ignores quotes that do not end at its separator, so these count for nothing.
    for separator in ",;\t|":
        cells = [cell for line in text.splitlines() for cell in line.split(separator)]
        assert not any(cell.lstrip(' "').startswith(tuple("=+-@")) for cell in cells)
    assert next(csv.DictReader(io.StringIO(text)))["case"].replace("'", "") == name


@pytest.mark.usefixtures("plain_report")
def test_confidence_reaches_the_record_the_table_the_report_and_the_review(run, out, confident):
    frame = run().drop_duplicates("case")
    assert list(frame["confidence"]) == [0.9, 0.4, 0.7]
    assert json.loads((out / "p1/record.json").read_text())["confidence"] == 0.4
    assert re.findall(r"Confidence (\d\.\d+)", (out / "report.html").read_text("utf-8")) == [
        "0.40", "0.70", "0.90"
    ]  # fmt: skip
    assert [each.name for each in Review(out).outcomes] == ["p1", "p2", "p0"]

    correct(out)
    unmeasured = Review(out).outcomes
    run()
    for outcomes in (unmeasured, Review(out).outcomes):
        assert [(x.name, x.confidence) for x in outcomes] == [
            ("p2", 0.7),
            ("p0", 0.9),
            ("p1", None),
        ]
    assert json.loads((out / "p1/record.json").read_text())["confidence"] is None
    assert pd.read_csv(out / "metrics.csv").query("case == 'p1'")["confidence"].isna().all()


@pytest.mark.usefixtures("plain_report")
def test_a_regions_number_is_always_the_truths(run, cases):
    truth = slabs(0)[1]
    save(np.array([0, 3, 1, 0], np.uint8)[truth], cases / "p0/truth.nii.gz")
    (cases / "p1/truth.nii.gz").unlink()
    frame = run().set_index(["case", "region"])
    assert list(frame.loc["p1"].index) == ["foreground", "cluster 1", "cluster 2", "cluster 3"]
    scored = frame.loc["p0"].iloc[1:]
    assert scored["label"].to_dict() == {"1": 2, "3": 1, "cluster 3": 3}
    assert list(scored["voxels"]) == [(truth == value).sum() for value in (2, 1, 3)]
    assert list(scored["dice"].dropna()) == [1, 1]


def test_a_doubt_from_the_cohort_lowers_the_confidence_too(run, cases, out, confident):
    wrong = np.zeros_like(slabs()[1])
    wrong[0, 0, :3] = 1, 2, 3
    save(wrong, cases / "p0/truth.nii.gz")
    table = run().drop_duplicates("case").set_index("case")
    assert "agree poorly" in table.loc["p0", "doubts"]
    assert table["confidence"].to_dict() == {"p0": 0.6, "p1": 0.4, "p2": 0.7}
    outcomes = sorted(Review(out, "ada").outcomes, key=lambda each: each.review_order)
    assert [each.name for each in outcomes] == ["p1", "p0", "p2"]
