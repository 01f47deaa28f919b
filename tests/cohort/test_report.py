import csv
import shutil

import numpy as np
from cohorts import patients, save, slabs
from playwright.sync_api import sync_playwright

import napari_brainseg as bs
from napari_brainseg.cohort import work
from napari_brainseg.result import Result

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

    monkeypatch.setattr(work.Recipe, "run", bright_pixels)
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
