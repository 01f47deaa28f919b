import pickle
import re
import shutil
from base64 import b64decode
from dataclasses import replace
from io import BytesIO

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pages import assert_first_sheet_holds
from phantoms import ball, dice
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy import ndimage as ndi
from visits import three_visits, totals, visit

import napari_brainseg as bs
from napari_brainseg.api.sample import sample_of
from napari_brainseg.api.visits.patient import follow_patient
from napari_brainseg.cli import brainseg
from napari_brainseg.core.phantom.head import generate_head
from napari_brainseg.measures.change_words import change_in_words

MOVED = (15, (6, -4, 5))


@pytest.fixture(scope="module")
def course():
    return bs.follow(*(each.scan for each in three_visits()))


def painted(scan, where, **gains):
    """A scan in which some tissue has become brighter."""
    images = {
        name: np.where(where, image * gains.get(name, 1), image)
        for name, image in scan.images.items()
    }
    return replace(scan, images=images)


def test_volumes_follow_the_truth_from_baseline_and_nadir(course):
    true = np.array([np.count_nonzero(each.truth.labels) for each in three_visits()])
    whole = totals(course, "whole")
    assert whole["change_percent"][[2, 3]].tolist() == pytest.approx(
        100 * (true[1:] / true[0] - 1), abs=8
    )
    assert whole["nadir_percent"][3] == pytest.approx(100 * (true[2] / true[1] - 1), rel=0.15)
    assert whole["volume_threshold"].tolist() == ["", "minor decrease", "increase"]
    lesions = course.table.query("lesion != 'all' and region == 'whole'")
    assert lesions.groupby("lesion")["status"].agg(list).to_dict() == {
        "1": ["baseline", "matched", "matched"],
        "2": ["absent", "absent", "new"],
    }
    for result, (scan, truth) in zip(course.visits, three_visits(), strict=True):
        assert result.grid is scan.grid
        assert dice(result.labels, truth.labels) > 0.85
    assert np.array_equal(np.isin(course.labels, (1, 2)), course.after.labels > 0)
    assert (course.labels[course.after.lesions == 2] == 2).all()
    assert "1 lesion is new" in " ".join(change_in_words(course))
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(course)).table, course.table)


def test_moving_the_head_changes_nothing_in_either_order():
    first, second = visit().scan, visit(*MOVED).scan
    forth, back = bs.follow(first, second), bs.follow(second, first)
    for region, least in {"whole": 1, "enhancing": 3}.items():
        row = totals(forth, region).loc[2]
        # Coarse voxels sample the true outline a little differently too.
        then, now = (np.sum(each.truth.labels >= least) for each in (visit(), visit(*MOVED)))
        assert abs(row["change_percent"] - 100 * (now / then - 1)) < min(row["error_percent"], 4)
        assert row["volume_threshold"] == "none"
    assert np.mean(forth.labels[forth.labels > 0] > 1) < 0.03
    assert dice(forth.before.labels, back.after.labels) > 0.99
    assert dice(forth.after.labels, back.before.labels) > 0.99


def test_another_grid_scale_and_axis_order(tmp_path):
    scan, truth = visit(*MOVED, spacing=(2, 2, 4))
    turn = np.array([[2, -1], [0, 1], [1, -1]])
    image = nib.Nifti1Image(scan.images["flair"] * 40 + 300, scan.grid.affine).as_reoriented(turn)
    change = bs.follow(visit().scan, bs.read(flair=image))
    assert abs(totals(change, "whole")["change_percent"][2]) < 5
    assert np.isnan(totals(change, "enhancing")["volume_ml"][2])
    assert any("differ in their contrasts" in note for note in change.notes)
    change.save(tmp_path / "change.nii.gz")
    saved = nib.load(tmp_path / "change.nii.gz")
    assert np.allclose(saved.affine, image.affine)
    assert dice(nib.as_closest_canonical(saved).get_fdata(), truth.labels) > 0.85


def test_a_correction_carries_both_ways_and_is_never_changed():
    scan, truth = visit()
    mine = np.where(truth.labels == 2, 0, truth.labels + (truth.labels == 3)).astype(np.uint8)
    mine[ball(mine.shape, (60, 150, 100), 8, scan.grid.spacing)] = 2
    kept, other = mine.copy(), visit(*MOVED).scan
    change = bs.follow(other, scan, other, labels=[None, mine, None])
    assert np.array_equal(mine, kept)
    assert np.array_equal(change.visits[1].labels, kept)
    for result in (change.before, change.after):
        assert result.lesions.max() == 2
        for ours, theirs in ((2, 2), (3, 4)):
            assert np.sum(result.labels == ours) == pytest.approx(np.sum(kept == theirs), rel=0.12)


def test_lesions_that_come_go_merge_and_split():
    scan = visit().scan

    def drawn(*balls):
        masks = [ball(scan.grid.shape, at, radius, scan.grid.spacing) for *at, radius in balls]
        return np.any(masks, axis=0).astype(np.uint8)

    before = drawn((60, 70, 100, 6), (60, 88, 100, 6), (110, 150, 100, 15), (60, 150, 100, 5))
    after = drawn((60, 79, 100, 14), (110, 141, 100, 5), (110, 159, 100, 5), (110, 70, 90, 8))
    change = bs.follow(scan, scan, labels=[before, after])
    rows = change.table.query("lesion != 'all' and visit == 2").set_index("status")
    assert sorted(rows.index) == ["gone", "merged", "new", "split"]
    assert rows.loc["split", "ids"] == "3+4"
    assert rows.loc["gone", "change_percent"] == -100
    assert rows.loc["new", "long_mm"] == pytest.approx(16, abs=2.5)
    assert rows["product_threshold"][["new", "split"]].tolist() == ["increase", "decrease"]
    assert np.array_equal(
        change.labels, np.select([before & after > 0, after > 0], [1, 2], 3 * before.astype(int))
    )


def test_the_difference_shows_a_nodule_that_was_not_outlined():
    scan, truth = visit()
    nodule = ball(scan.grid.shape, (62, 125, 112), 4.5, scan.grid.spacing)
    later = painted(scan, nodule, t1ce=1.9)
    change = follow_patient([scan, later], automatic=[truth, truth])
    assert dice((change.after.labels == 3) & (truth.labels == 0), nodule) > 0.7
    assert np.array_equal(change.before.labels, truth.labels)


def test_a_new_plaque_among_old_ones():
    second = sample_of(generate_head(contrasts=["flair"], tumours=(), lesions=8)).scan
    moved = ndi.shift(ndi.rotate(second.images["flair"], 6, reshape=False), (1.3, -2, 0.5))
    first = replace(second, images={"flair": 3 * moved})
    plaque = ball(second.grid.shape, (62, 100, 112), 5, second.grid.spacing)
    change = bs.follow(first, painted(second, plaque, flair=1.6), pipeline="lesions")
    assert dice(change.labels > 1, plaque) > 0.7
    assert change.table.query("visit == 2")["status"].value_counts()["new"] == 1
    assert "volume_threshold" not in change.table


def test_a_large_lesion_that_gains_a_plaque_is_enlarging():
    scan = sample_of(generate_head(contrasts=["flair"], tumours=())).scan
    old, new = (
        ball(scan.grid.shape, at, size, scan.grid.spacing)
        for at, size in (((62, 100, 112), 10), ((62, 112, 112), 5))
    )
    masks = [old, old | new, old | new]
    scans = [painted(scan, mask, flair=1.8) for mask in masks]
    change = bs.follow(*scans, labels=[np.uint8(mask) for mask in masks], pipeline="lesions")
    rows = change.table.query("lesion == '1'")
    assert rows["status"].tolist() == ["baseline", "enlarging", "matched"]
    assert rows["change_percent"].max() < 20
    assert change_in_words(change)[0] == "No new or enlarging lesions since the previous visit"


def test_a_lesion_that_is_out_of_view_has_no_change():
    scan, truth = visit()
    top = int(np.argwhere(truth.labels)[:, 2].mean())
    cut = {name: image[..., :top] for name, image in scan.images.items()}
    slab = replace(scan, images=cut, grid=replace(scan.grid, shape=cut["flair"].shape))
    change = bs.follow(scan, slab, labels=[truth, truth.labels[..., :top]])
    row = totals(change, "whole").loc[2]
    assert (row["status"], row["volume_threshold"]) == ("out of view", "")
    assert np.isnan(row["change_percent"])
    assert "reaches beyond" in change.doubts[0]


def test_another_patient_is_refused():
    scan, truth = visit()
    # Generated heads all have the template's folds, so the other person's are bent further.
    index = np.indices(scan.grid.shape)
    bent = np.rint(index + 2 * np.sin(np.roll(index, 1, axis=0) / 2.5)).astype(int)
    bent = tuple(each.clip(0, size - 1) for each, size in zip(bent, scan.grid.shape, strict=True))
    other = replace(scan, images={name: image[bent] for name, image in scan.images.items()})
    with pytest.raises(bs.InputError, match="different patients"):
        bs.follow(scan, other, labels=[truth, truth])
    doubt = bs.follow(scan, other, labels=[truth, truth], insist=True).doubts[0]
    assert "different patients" in doubt
    assert scan.name not in doubt  # It is printed on a slide.


def test_bad_input_is_named():
    scan, truth = visit()
    flair = scan.images["flair"]
    for words, visits, options in [
        ("two visits", [scan], {}),
        ("one slice", [flair[..., 40]] * 2, {}),
        ("no voxel size", [scan, flair], {}),
        ("list of 1", [scan] * 2, {"labels": [truth]}),
        ("no visit 2", [scan] * 2, {"labels": {2: truth}}),
        ("another grid", [scan] * 2, {"labels": truth.labels[1:]}),
        ("Tissues cannot be followed", [scan] * 2, {"pipeline": "tissue"}),
        ("kind tissue", [scan] * 2, {"labels": [replace(truth, kind="tissue")] * 2}),
        ("for a cohort", [scan] * 2, {"output": "out"}),
    ]:
        with pytest.raises(bs.InputError, match=words):
            bs.follow(*visits, **options)


def test_the_report_in_a_browser(course, tmp_path):
    page_file = tmp_path / "report.html"
    bs.write_report(course, page_file, title="<b>Anna</b>")
    bs.write_report(course, three_visits()[-1].scan, tmp_path / "slide.png")
    assert Image.open(tmp_path / "slide.png").size == (1920, 1080)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(page_file.as_uri())
        assert page.inner_text("h1") == "Brain tumour follow-up: <b>Anna</b>"
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.locator("#curve").is_visible()
        assert page.inner_text("#response .headline") == "Progressive disease (PD)"
        shown = page.locator("#volumes tr:last-child td").all_inner_texts()[1:4]
        assert shown == [f"{ml:.1f}" for ml in totals(course, "whole")["volume_ml"]]
        assert "not a clinical response" in page.inner_text("body")
        rated = ", ".join(f"{each.confidences['enhancing']:.2f}" for each in course.visits)
        assert f"enhancing {rated}." in page.inner_text("#origin")
        for paper in ("A4", "Letter"):
            assert page.pdf(format=paper).count(b"/Type /Page\n") == 2
        wanted = "#response", "#volumes", "#curve img", "#enlarged img", "#compared img"
        assert_first_sheet_holds(page, *wanted)


def test_the_visits_are_pictured_on_the_same_slice(tmp_path):
    """The head has moved and the tumour has not, so its two outlines must lie on each other."""
    (first, truth), (second, moved) = visit(), visit(*MOVED)
    bs.write_report(bs.follow(first, second, labels=[truth, moved]), tmp_path / "change.html")
    text = (tmp_path / "change.html").read_text("utf-8")
    png = re.search(r'enlarged" src="data:image/png;base64,([^"]+)', text)[1]
    pixels = np.asarray(Image.open(BytesIO(b64decode(png))).convert("RGB"))
    tinted = np.array_split(np.ptp(pixels, axis=-1) > 10, 4, axis=1)
    assert not np.any(tinted[:2])
    assert dice(tinted[2], tinted[3]) > 0.9


def test_the_command(tmp_path):
    for name, (scan, truth) in {"a": visit(), "b": visit(*MOVED)}.items():
        (tmp_path / name).mkdir()
        nib.save(scan.to_nibabel("flair"), tmp_path / name / "flair.nii")
        nib.save(
            nib.Nifti1Image(np.minimum(truth.labels, 1), scan.grid.affine), tmp_path / f"{name}.nii"
        )
    out = tmp_path / "out"
    command = [
        "follow",
        tmp_path / "a",
        tmp_path / "b",
        "-o",
        out,
        "--labels",
        f"2={tmp_path / 'b.nii'}",
        "--baseline",
        "a",
    ]
    done = CliRunner().invoke(brainseg, list(map(str, command)))
    assert done.exit_code == 0, done.output
    assert done.output.startswith("Whole tumour: ")
    assert {path.name for path in out.iterdir()} == {
        *("visit-1.nii.gz", "visit-2.nii.gz", "change.nii.gz", "change.csv", "report.html"),
        *("response.csv", "nodules.csv", "followed.json"),
    }
    saved, mine = (
        nib.load(path).get_fdata() for path in (out / "visit-2.nii.gz", tmp_path / "b.nii")
    )
    assert np.array_equal(saved, mine)
    assert abs(pd.read_csv(out / "change.csv")["change_percent"][1]) < 3
    assert pd.read_csv(out / "response.csv")["name"].tolist() == ["a", "b"]
    again = CliRunner().invoke(brainseg, list(map(str, command)))
    assert (again.exit_code, "not empty" in again.output) == (2, True)


@pytest.mark.parametrize("record", ["sound", "damaged"])
def test_overwrite_removes_the_earlier_runs_files_and_no_others(tmp_path, record):
    nib.save(visit(spacing=3).scan.to_nibabel("flair"), scan := tmp_path / "flair.nii")
    out = tmp_path / "out"

    def follow(count):
        command = ["follow", *[str(scan)] * count, "-o", str(out), "--overwrite"]
        assert CliRunner().invoke(brainseg, command).exit_code == 0

    follow(4)
    for name in ("visit-4.nii.gz", "visit-5.nii.gz"):
        (out / name).write_text("mine")
    if record == "damaged":
        (out / "followed.json").write_text("{")
    follow(2)
    assert sorted(path.name[6] for path in out.glob("visit-*")) == ["1", "2", "5"]
    assert next(out.glob("edited-*-visit-4.nii.gz")).read_text() == "mine"
    assert len(list(out.glob("edited-*"))) == (1 if record == "sound" else 2)


def test_a_vein_that_the_user_left_out_is_not_new_but_a_nodule_is():
    scan, truth = visit()
    vein, nodule = (
        ball(scan.grid.shape, at, 6, scan.grid.spacing) for at in ((62, 125, 112), (62, 85, 112))
    )
    first = painted(scan, vein, t1ce=1.7)
    later = painted(painted(scan, vein, t1ce=2.1), nodule, t1ce=1.9)
    found = replace(truth, labels=np.where(vein | nodule, 3, truth.labels).astype(np.uint8))
    change = follow_patient(
        [first, later, later], labels=[truth, None, None], automatic=[None, found, found]
    )
    for result in change.visits[1:]:
        assert not result.labels[vein].any()
        assert result.labels[nodule].all()
    assert change.table.query("status == 'new'")["lesion"].nunique() == 1
    assert change.doubts == ()
    emptied = follow_patient([first, later], labels=0 * truth.labels, automatic=[None, found])
    assert "Most of what was outlined at visit 2 was left out" in emptied.doubts[0]
    assert emptied.after.labels[nodule].all()


@pytest.mark.parametrize("pipeline", ["lesions", "tumour"])
def test_a_tiny_lesion_that_grows_is_enlarging_and_has_no_percentage(pipeline):
    scan = visit().scan

    def drawn(radius):
        balls = ((60, 80, 100), radius), ((110, 150, 100), 12)
        masks = [ball(scan.grid.shape, at, size, scan.grid.spacing) for at, size in balls]
        return np.any(masks, axis=0).astype(np.uint8)

    change = bs.follow(scan, scan, labels=[drawn(2.6), drawn(8.6)], pipeline=pipeline)
    rows = change.table.query("lesion != 'all' and visit == 2").set_index("status")
    assert sorted(rows.index) == ["enlarging", "matched"]
    assert rows.loc["enlarging"].filter(like="percent").isna().all()
    assert rows.loc["enlarging", "change_ml"] == pytest.approx(2.6, abs=0.2)
    headline, *rest = change_in_words(change)
    ending = "1 new or enlarging lesion" if pipeline == "lesions" else "; 1 new or enlarging"
    assert headline.endswith(ending)
    assert "Since the previous visit, 1 lesion has enlarged." in rest


@pytest.mark.parametrize("divided", [True, False])
def test_a_corrections_classes_carry_to_a_taught_models_visit(divided):
    scan, truth = visit()
    names, whole = {1: "rim", 2: "centre"}, (truth.labels > 0).astype(np.uint8)
    automatic = bs.Result(2 * whole, scan.grid, "taught", names)
    corrected = whole + np.isin(truth.labels, (1, 3)) if divided else whole
    change = follow_patient([scan, scan], labels=[corrected, None], automatic=[None, automatic])
    # A plain mask says nothing of the classes.
    np.testing.assert_array_equal(change.after.labels, corrected if divided else automatic.labels)
