import json
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import contents, load, patients, save, slabs
from distributed import KilledWorker
from phantoms import dice, phantom

import napari_brainseg as bs
from napari_brainseg.api.comparison.entries import ComparisonEntry
from napari_brainseg.cli import brainseg
from napari_brainseg.cli.scoring import entries
from napari_brainseg.cohort.cases import Case
from napari_brainseg.cohort.compare.plan import plan_comparison
from napari_brainseg.cohort.compare.sources import is_cohort
from napari_brainseg.cohort.layouts.label_folders import files_by_case
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.progress import listening

TWO = ("kmeans", {"n_clusters": 2, "name": "two"})
MARKUP = r"<b>50%_&\input{x}"


def compare(cases, methods, **options):
    return bs.compare(cases, methods=methods, **{"seeds": 1, "progress": False} | options)


@pytest.fixture
def ran(monkeypatch):
    """The (case, entry, seed) of each run that is really made."""
    made, run = [], ComparisonEntry.run

    def noted(entry, scan, seed, inputs):
        made.append((scan.name, entry.title, seed))
        return run(entry, scan, seed, inputs)

    monkeypatch.setattr(ComparisonEntry, "run", noted)
    return made


@pytest.fixture
def tool(cases, tmp_path):
    """A tool that is right on p0, half right on p1, and gives nothing for p2."""
    half = slabs(1)[1].copy()
    half[:, :7] = 0
    save(slabs(0)[1], tmp_path / "tool" / "p0.nii.gz")
    save(half, tmp_path / "tool" / "p1_pred.nii.gz")
    return tmp_path / "tool"


def test_runs_equal_single_runs(cases, quick):
    table = compare(cases, ["em", TWO], seeds=2, rng=5)
    assert list(table["method"]) == ["em", "two"]
    assert list(table["rank"]) == [1, 2]
    assert len(table.runs) == 12
    for run in table.runs.query("method == 'two'").itertuples():
        found = bs.cluster(cases / run.case / "t1.nii.gz", "kmeans", 2, rng=run.seed)
        single = bs.evaluate(found, cases / run.case / "truth.nii.gz")
        assert run.dice == pytest.approx(single["dice"][1:].mean())
    assert set(table.runs["seed"]) == {5, 6}
    assert table["dice"][1] == pytest.approx(table.runs.query("method == 'two'")["dice"].mean())
    assert "read as tissue" in table.notes[0]


def test_a_failed_case_counts_against_its_method(cases, tool, quick):
    table = compare(cases, [tool, "kmeans"], seeds=2).set_index("method")
    assert table.loc["tool", "dice"] == pytest.approx((1 + 2 / 3 + 0) / 3)
    assert table.loc["tool", "hd95_mm"] > 373 / 3
    assert list(table["failed"]) == [1, 0]
    assert list(table["cases"]) == [3, 3]


def test_a_case_that_nobody_can_be_scored_on_is_left_out(cases, quick):
    (cases / "p0" / "t1.nii.gz").write_bytes(b"broken")
    (cases / "p1" / "truth.nii.gz").unlink()
    table = compare(cases, "kmeans")
    assert sorted(table.left_out["case"]) == ["p0", "p1"]
    assert table[["cases", "failed", "dice"]].values.tolist() == [[1, 0, 1]]


def test_it_resumes(cases, tmp_path, quick, ran):
    def stop(stage):
        if len(ran) > 1:
            raise KeyboardInterrupt

    report = tmp_path / "report.html"
    with listening(stop), pytest.raises(KeyboardInterrupt):
        compare(cases, "kmeans", report=report)
    assert not report.exists()
    steps = [
        (lambda: None, ["kmeans"], 1, [("p1", "kmeans", 0), ("p2", "kmeans", 0)]),
        (lambda: None, ["kmeans"], 1, []),
        (lambda: save(slabs(1)[1], cases / "p0/truth.nii.gz"), "kmeans", 1, [("p0", "kmeans", 0)]),
        (lambda: None, ["kmeans"], 2, [(f"p{n}", "kmeans", 1) for n in range(3)]),
    ]
    for change, methods, seeds, expected in steps:
        ran.clear()
        change()
        table = compare(cases, methods, seeds=seeds, report=report)
        assert sorted(ran) == expected
    pd.testing.assert_frame_equal(
        table.drop(columns="seconds"), compare(cases, "kmeans", seeds=2).drop(columns="seconds")
    )


def test_a_changed_function_is_run_again(cases, tmp_path, quick):
    def cut_at(level):
        return lambda points, n_clusters: (points[:, 0] > level).astype(int)

    tables = [
        compare(cases, [cut_at(level)], n_clusters=2, report=tmp_path / "r.html")
        for level in (0.3, 0.7)
    ]
    assert tables[0]["dice"][0] != tables[1]["dice"][0]


def test_only_its_own_outputs_are_replaced(cases, tmp_path, quick, ran):
    report = tmp_path / "report.html"
    compare(cases, "kmeans", report=report)
    compare(cases, ["kmeans", TWO], report=report)
    before = contents(tmp_path)
    with pytest.raises(bs.InputError, match="already exists"):
        compare(cases, "em", report=report)
    assert contents(tmp_path) == before
    (tmp_path / "report_files" / "summary.tex").write_text("my edits")
    with pytest.raises(bs.InputError, match=r"summary\.tex already exists"):
        compare(cases, ["kmeans", TWO], report=report)
    compare(cases, "kmeans", report=report, overwrite=True)
    assert len(ran) == 6


def test_damaged_records_cost_only_their_runs(cases, tmp_path, quick, ran):
    report, files = tmp_path / "report.html", tmp_path / "report_files"
    compare(cases, "kmeans", report=report)
    (files / "summary.tex").write_text("my edits")
    index = files / ".runs" / "written.json"
    for record in (index, next(file for file in index.parent.glob("*.json") if file != index)):
        record.write_text('{"asked": [')
    ran.clear()
    compare(cases, "kmeans", report=report)
    assert len(ran) == 1
    assert next(files.glob("edited-*-summary.tex")).read_text() == "my edits"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"methods": "kmeans,magic"}, "no method or pipeline 'magic'"),
        ({"methods": [("tumour", {"reveal": 0.1})]}, "Only a clustering method"),
        ({"seeds": 0}, "seeds must be"),
        ({"metric": "luck"}, "no metric 'luck'"),
        ({"within": "skull"}, "within must be"),
        ({"within": "truth", "kind": "tumour"}, "whole brain"),
        ({"truth": slabs()[1]}, "holds a cohort"),
        ({"report": "table.csv"}, r"End it in \.html"),
    ],
)
def test_faults_are_found_before_any_work(cases, pool, options, said):
    with pytest.raises(bs.InputError, match=said):
        bs.compare(cases, **{"methods": "kmeans"} | options)
    assert not pool.ran


def test_all_is_what_can_be_scored(cases):
    def titles(**options):
        return [entry.title for entry in plan_comparison(cases, ["all"], **options).entries]

    assert titles() == [*METHODS, "tissue"]
    assert {"tumour", "hkmfsrt", "semi-mrimoo"} < set(titles(kind="tumour"))
    assert "tissue" not in titles(kind="tumour")


def test_one_scan_is_told_from_a_cohort(cases, tmp_path):
    for number in range(3):
        save(slabs()[1][5] * 50, tmp_path / "slices" / f"{number}.png")
    assert is_cohort(cases, {})
    assert is_cohort(patients(tmp_path / "one", 1), {})
    save(slabs()[0], cases / "p0" / "stages" / "smooth.nii.gz")
    assert not is_cohort(cases / "p0", {})
    save(slabs()[0], cases / "template.nii.gz")
    assert is_cohort(cases, {})
    assert not is_cohort(tmp_path / "slices", {})
    assert is_cohort(tmp_path / "slices", {"seeds": 2})
    with pytest.raises(bs.InputError, match="seeds is for a cohort"):
        is_cohort(cases / "p0" / "t1.nii.gz", {"seeds": 2})


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("p1.nii p10.nii p1_b.nii", {"p1": ["p1.nii"], "p10": ["p10.nii"], "p1_b": ["p1_b.nii"]}),
        ("p1/labels.nii p1/thumbnail.png old/p1/labels.nii", {"p1": ["p1/labels.nii"]}),
        ("P1/p1_brainmask.nii P1/p1_t1.nii P1/p1_seg.nii", {"p1": ["P1/p1_seg.nii"]}),
        ("p1_2.nii p10-seg.nii", {"p10": ["p10-seg.nii"]}),
        ("p1_x.nii p1_y.nii", {"p1": ["p1_x.nii", "p1_y.nii"]}),
    ],
)
def test_labels_go_to_the_case_that_they_name(tmp_path, names, expected):
    for name in names.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = files_by_case(tmp_path, [Case(name, {}) for name in ("p1", "p10", "p1_b")])
    assert found == {case: [tmp_path / name for name in own] for case, own in expected.items()}


def test_a_tool_numbers_its_labels_as_the_data_set_does(tmp_path, quick):
    image, truth = slabs()
    names = {"background": 0, "edema": 1, "non-enhancing tumor": 2, "enhancing tumour": 3}
    save(image, tmp_path / "set/imagesTr/a_1_0000.nii.gz")
    save(truth, tmp_path / "set/labelsTr/a_1.nii.gz")
    save(truth, tmp_path / "out/a_1.nii.gz")
    described = {"channel_names": {"0": "FLAIR"}, "labels": names, "file_ending": ".nii.gz"}
    (tmp_path / "set/dataset.json").write_text(json.dumps(described))
    table = compare(tmp_path / "set", tmp_path / "out")
    assert table[["dice", "dice_core", "dice_enhancing"]].values.tolist() == [[1, 1, 1]]


def test_pictures_in_yes_and_no_are_judged_by_detection(tmp_path, quick):
    for name, radius in {"yes/a": 10, "yes/b": 0, "no/c": 0}.items():
        save(phantom(radius=radius).image.clip(0, 1) * 255, tmp_path / f"{name}.png")
    table = compare(tmp_path, "cluster-contour")
    assert table.metric == "detection_accuracy"
    assert table["detection_accuracy"][0] == pytest.approx(2 / 3)
    assert table.filter(like="cases_").iloc[0].tolist() == [1, 1, 0, 1]


def test_a_recipe_and_a_label_file_on_one_scan(cases, tmp_path):
    scan, truth = cases / "p0/t1.nii.gz", cases / "p0/truth.nii.gz"
    found = bs.cluster(bs.preprocess(scan, denoise="mean"), "kmeans", 3)
    bs.Recipe.from_history(found.history).save(tmp_path / "smooth.json")
    other = cases / "p1/truth.nii.gz"
    table = bs.compare(scan, truth, [tmp_path / "smooth.json", other], report=tmp_path / "r.html")
    by_class = [dice(load(other) == value, load(truth) == value) for value in (1, 2, 3)]
    expected = [bs.evaluate(found, truth)["dice"][1:].mean(), np.mean(by_class)]
    assert list(table["dice"]) == pytest.approx(expected)


def test_a_taught_model_is_an_entry(tmp_path, quick):
    case, model = phantom(spacing=(2, 2)), tmp_path / "ours.model"
    image = save(case.image.clip(0, 1) * 255, tmp_path / "cases/a/flair.png")
    truth = save(case.tumour, tmp_path / "cases/a/truth.png")
    taught = bs.teach([(image, truth)])
    taught.save(model)
    table = compare(tmp_path / "cases", [model, taught], report=tmp_path / "r.html")
    assert list(table["method"]) == ["ours.model", "model"]
    single = dice(bs.segment(image, model=model).labels, case.tumour)
    assert list(table["dice"]) == pytest.approx([single] * 2)
    assert single > 0.8
    with pytest.raises(bs.InputError, match="model"):
        bs.compare(image, truth, [tmp_path / "r.html"])


def test_the_command_writes_the_page_and_its_files(cases, tool, tmp_path, pool):
    methods = f"kmeans:name={MARKUP},kmeans:k=2,{tool}"
    arguments = ["compare", str(cases), "--methods", methods, "-o", str(tmp_path / "r.html")]
    result = CliRunner().invoke(brainseg, [*arguments, "--seeds", "1"])
    assert result.exit_code == 1, result.output
    assert "tool failed on p2" in result.stderr
    page, files = (tmp_path / "r.html").read_text("utf-8"), tmp_path / "r_files"
    assert "<b>" not in page
    assert page.count('alt="Plot of') == 4
    assert re.findall(r'alt="Overlay of tool on (\w+)"', page) == ["p1", "p0"]
    assert all((files / name).exists() for name in re.findall(r'href="\./r_files/(.*?)"', page))
    assert (files / "scores.pdf").read_bytes().startswith(b"%PDF")
    assert list(pd.read_csv(files / "summary.csv")["failed"]) == [0, 0, 1]
    assert len(pd.read_csv(files / "tests.csv")) == 3
    escaped = r"\textless{}b\textgreater{}50\%\_\allowbreak{}\&\textbackslash{}input\{x\}"
    assert escaped in (files / "summary.tex").read_text()


def test_a_path_may_hold_a_colon():
    assert entries(r"C:\out:name=U-Net,fcm:k=2") == [
        (r"C:\out", {"name": "U-Net"}),
        ("fcm", {"n_clusters": 2}),
    ]


def test_a_method_that_kills_its_worker_fails_alone(cases, quick, pool, monkeypatch):
    def fatal(points, n_clusters):
        raise SystemExit

    def run(task, items, *, watch):
        for item in items:
            try:
                yield item, task(item)
            except SystemExit:
                yield item, KilledWorker("case", None, 3)

    monkeypatch.setattr(pool, "run", run)
    table = compare(cases, [fatal, "kmeans"])
    assert table[["failed", "dice"]].values.tolist() == [[3, 0], [0, 1]]
    assert "died" in table.runs["error"][0]


@pytest.mark.slow
def test_a_function_reaches_a_dask_worker(cases):
    def thirds(points, n_clusters):
        return np.digitize(points[:, 0], [1 / 3, 2 / 3])

    table = compare(cases, [thirds, "kmeans"], workers=1, within="image")
    assert list(table["dice"]) == [1, 1]
