import shutil
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import napari_brainseg as bs
from napari_brainseg.core.progress import listening
from napari_brainseg.render import plots

TRUTH = np.tile(np.repeat([1, 2, 3], 20), (50, 1))
IMAGE = np.random.default_rng(0).normal(np.array([0, 0.8, 0.2, 0.5])[TRUTH], 0.03)
NAME = '<img src=x alt="markup"> & $x^$'


def test_rows_equal_single_runs():
    table = bs.compare(IMAGE, TRUTH, ["kmeans", ("fcm", {"m": 1.5, "n_clusters": 2})], n_clusters=3)
    assert list(table["method"]) == ["kmeans", "fcm (m=1.5, n_clusters=2)"]
    single = bs.evaluate(bs.cluster(IMAGE, "fcm", 2, m=1.5), TRUTH)
    assert list(table["dice"]) == pytest.approx([1, single["dice"][1:].mean()])
    assert (table["seconds"] > 0).all()


def test_without_truth():
    table = bs.compare(IMAGE, methods="kmeans, em")
    assert "dice" not in table
    assert list(table["mse"]) == pytest.approx(
        [bs.measure(TRUTH, IMAGE, kind="clusters")["mse"][0]] * 2
    )


def test_one_failure_does_not_lose_the_rest():
    table = bs.compare(TRUTH, TRUTH, [("kmeans", {"n_clusters": 5}), "kmeans"])
    assert list(table["status"]) == ["failed", "ok"]
    assert "distinct" in table["error"][0]
    assert table["dice"][1] == 1


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"methods": ["kmeans", "magic"]}, "no method or pipeline 'magic'"),
        ({"methods": ["kmeans", ("fcm", {"m": 1})]}, "m must be"),
        ({"methods": []}, "nothing to compare"),
        ({"truth": TRUTH[1:]}, "another grid"),
        ({"report": __file__}, "already exists"),
    ],
)
def test_faults_are_found_before_any_work(keywords, said):
    stages = []
    with listening(stages.append), pytest.raises(bs.InputError, match=said):
        bs.compare(IMAGE, **{"methods": ["kmeans"], **keywords})
    assert not [stage for stage in stages if stage.startswith("Running")]


def test_cancelling_is_not_taken_for_a_failed_entry():
    stages = []

    def cancel(stage):
        stages.append(stage)
        if len(stages) > 1:
            raise TimeoutError

    with listening(cancel), pytest.raises(TimeoutError):
        bs.compare(bs.read(IMAGE), methods=["kmeans", "em"])


def test_clusters_and_pipelines_are_scored_on_the_whole_tumour(sample):
    table = bs.compare(sample.scan, sample.truth.labels, ["kmeans", "tumour"]).set_index("method")
    assert list(table["scored_on"]) == ["whole", "whole"]
    single = bs.evaluate(bs.segment(sample.scan), sample.truth)["dice"]
    assert list(table.loc["tumour", ["dice", "dice_core"]]) == list(single[1:3])


def test_sweep_finds_three_blobs():
    table = bs.sweep(IMAGE, TRUTH).set_index("k", drop=False)
    assert list(table.index) == list(range(2, 11))
    assert table["xie_beni"].idxmin() == table["dice"].idxmax() == 3
    single = bs.evaluate(bs.cluster(IMAGE, "fcm", 5), TRUTH)
    assert table["overall_accuracy"][5] == single["overall_accuracy"][0]
    plots.sweep_curves(figure := Figure(), table)
    assert "Xie-Beni (best: 3)" in [axes.get_title() for axes in figure.axes]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_in_a_browser(tmp_path):
    from playwright.sync_api import sync_playwright

    methods = [("fcm", {"n_clusters": 2}), ("fcm", {"n_clusters": 9999}), "kmeans", "mcmoclust"]
    report = tmp_path / "report.html"
    bs.compare(replace(bs.read(IMAGE), name=NAME), TRUTH, methods, n_clusters=3, report=report)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        faults, fetched = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(report.as_uri())
        assert NAME in page.inner_text("h1")
        assert page.locator(".card").count() == 4
        assert page.locator(".card .fault").count() == 1
        assert page.get_by_alt_text("Overlay").count() == 3
        assert page.get_by_alt_text("Pareto front").count() == 1
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        table, orders = page.locator("table").first, []
        for _ in range(2):
            table.get_by_role("button", name="dice").first.click()
            orders.append(table.locator("td:first-child").all_inner_texts())
    assert orders[0][0] == orders[1][2] == "fcm (n_clusters=2)"
    assert orders[0][3] == orders[1][3] == "fcm (n_clusters=9999)"
    assert not faults
    assert [url for url in fetched if not url.startswith("data:")] == [report.as_uri()]
