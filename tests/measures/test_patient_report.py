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
from dicom_files import write_series
from napari.components import ViewerModel
from pages import assert_first_sheet_holds
from phantoms import ball
from PIL import Image, ImageColor
from playwright.sync_api import sync_playwright

import napari_brainseg as bs
from napari_brainseg.cli import brainseg
from napari_brainseg.core.doubts import Doubt
from napari_brainseg.files.case_name import case_name
from napari_brainseg.render.colours import label_colours
from napari_brainseg.render.origin import origin_of

MARKUP = '<img src=x onerror="document.title=1"> $\\bad{$'
STEP = {"step": "segment", "options": {}, "inputs": []}


def where(png, colour):
    """The (row, column) of each pixel of nearly this colour, as shares of the picture's size."""
    pixels = np.asarray(Image.open(BytesIO(png)).convert("RGB")).astype(int)
    near = np.abs(pixels - ImageColor.getrgb(colour)).max(axis=-1) < 30
    return np.argwhere(near) / near.shape


def test_the_fullest_page_in_a_browser(sample, tmp_path):
    scan, truth = sample
    labels = truth.labels.copy()
    for number in range(12):
        centre = (50, 50 + 22 * (number % 6), 80 + 30 * (number // 6))
        labels[ball(labels.shape, centre, 8 - number / 3, (2, 2, 2))] = 3
    labels[(cavity := ball(labels.shape, (60, 140, 130), 10, (2, 2, 2)) & (labels == 0))] = 4
    doubts = tuple(Doubt(f"Reason {n} to look at this outline, {MARKUP}.") for n in range(4))
    made = {"history": (STEP,), "confidence": 0.83, "doubts": doubts}
    result = replace(truth, labels=labels, names=truth.names | {4: "resection cavity"}, **made)
    bs.write_report(result, scan, tmp_path / "report.html", title=MARKUP, date="2024-01-10")
    table = bs.describe(result, scan)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, asked = browser.new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert [url for url in asked if not url.startswith("data:")] == [page.url]
        assert page.title() == f"Brain tumour report: {MARKUP}"
        text = page.inner_text("body")
        for said in ("13 lesions", "Confidence 0.60", "not corrected", "For research", *doubts):
            assert said in text
        assert bs.__version__ in text
        assert "Scanned 10 Jan 2024" in text
        voxels = [
            *(np.sum(labels == value) for value in (3, 1, 2)),
            np.isin(labels, (1, 2, 3)).sum(),
        ]
        volumes = page.locator("#volumes td:last-child").all_inner_texts()
        assert volumes == [f"{0.008 * count:.1f}" for count in (*voxels, cavity.sum())]
        assert "not listed: 5" in text
        first = page.locator("#size tbody tr").first.locator("td").all_text_contents()
        shown = dict(zip(page.locator("#size th").all_text_contents(), first, strict=True))
        assert float(shown["Volume (mL)"]) == pytest.approx(table["volume_ml"][0], abs=0.05)
        assert int(shown["Long (mm)"]) == round(table["long_mm"][0])
        assert page.evaluate("[...document.images].filter((x) => x.naturalWidth).length") == 6
        swatches = page.locator("#volumes .swatch").evaluate_all(
            "all => all.map((each) => getComputedStyle(each).backgroundColor)"
        )
        png = b64decode(page.locator("#planes img").first.get_attribute("src").partition(",")[2])
        for paper in ("A4", "Letter"):
            assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 2
        assert_first_sheet_holds(page, "#findings", "#volumes", "#enlarged img")

    in_viewer = label_colours("tumour", result.names)
    shown = [ImageColor.getrgb(swatches[at]) for at in (1, 2, 0, 4)]
    assert shown == [ImageColor.getrgb(in_viewer[value]) for value in (1, 2, 3, 4)]
    # The tumour is on the right and high up: left of the axial and coronal planes' middles.
    row, column = where(png, swatches[2]).T
    assert set((3 * column).astype(int)) == {0, 1, 2}
    assert np.percentile(3 * column[column < 2 / 3] % 1, 95) < 0.5
    assert row[column > 1 / 3].mean() < 0.45


def test_it_says_whether_a_person_corrected_the_labels(sample):
    result = replace(sample.truth, history=(STEP,), confidence=0.9)
    layer = result.add_to(ViewerModel())
    for untouched in (result, layer):
        assert "not corrected" in origin_of(untouched).said
        assert origin_of(untouched).confidence == 0.9
    layer.data[0, 0, 0] = 1
    assert origin_of(layer) == (
        "Outlined automatically, then corrected by a person.",
        None,
        (),
        None,
    )
    assert "strokes" in origin_of(replace(result, history=(STEP | {"inputs": ["strokes"]},))).said
    assert "do not record" in origin_of(result.labels).said
    assert "by a person" in origin_of(result.labels, corrected=True).said


def test_nothing_from_a_header_is_on_the_page(tmp_path):
    planes = (900 * ball((6, 32, 32), (3, 16, 16), 12)).astype(np.uint16)
    identity = {"PatientName": "Quill^Zed", "PatientID": "QX7781", "StudyDate": "19990417"}
    described = {"SeriesDescription": "FLAIR Quill", "InstitutionName": "Quillby"}
    write_series(tmp_path / "study", planes, **identity, **described)
    scan = bs.read(tmp_path / "study")
    labels = next(iter(scan.images.values())) > 0
    bs.write_report(labels, scan, tmp_path / "report.html")
    text = re.sub(r"base64,[^\"]+", "", (tmp_path / "report.html").read_text("utf-8"))
    assert "Solitary" in text
    assert not re.search("quill|zed\\b|QX7781|1999", text, re.IGNORECASE)
    bs.write_report(labels, scan, tmp_path / "dated.html", show_dates=True)
    assert "17 Apr 1999" in (tmp_path / "dated.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["P-7/flair.nii", "P-7/t1ce.nii"], ("P-7", "")),
        (["sub-01/ses-2/anat/sub-01_ses-2_FLAIR.nii"], ("sub-01", "ses-2")),
        (["anna/baseline/flair.nii"], ("anna", "baseline")),
        (["Downloads/flair.nii"], ("", "")),
    ],
)
def test_the_case_is_named_by_its_files_and_folders(tmp_path, files, expected):
    for path in (paths := [tmp_path / name for name in files]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert case_name(paths[0].stem, paths) == expected


def test_the_table_of_the_command_carries_a_doubt_about_the_sides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan, truth = bs.sample(spacing=4)
    image = scan.to_nibabel("flair")
    nib.Nifti1Image(truth.labels, image.affine).to_filename("labels.nii")
    image.set_qform(np.diag([-1, 1, 1, 1]) @ image.affine, 1, update_affine=False)
    image.to_filename("flair.nii")
    CliRunner().invoke(brainseg, "report flair.nii --labels labels.nii --table lesions.csv")
    assert "disagree on left and right" in pd.read_csv("lesions.csv")["doubts"][0]


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lesion = ball((80, 100), (30, 60), 10)
    Image.fromarray((120 * ball((80, 100), (40, 50), 36) + 90 * lesion).astype("u1")).save("a.png")
    Image.fromarray(255 * lesion.astype("u1")).save("mask.png")
    line = "report a.png --labels mask.png --spacing 2,2 --corrected"

    def run(flags):
        return CliRunner().invoke(brainseg, f"{line} {flags}", catch_exceptions=False)

    done = run("-o r.html --picture slide.png --table lesions.csv")
    assert done.exit_code == 0
    assert "Lesion 1: 1,268 mm², 42 × " in done.stdout
    assert "corrected by a person" in (tmp_path / "r.html").read_text("utf-8")
    assert pd.read_csv("lesions.csv")["area_mm2"].tolist() == [4 * lesion.sum()]
    assert Image.open("slide.png").size == (1920, 1080)
    assert len(where((tmp_path / "slide.png").read_bytes(), label_colours("tumour", [1])[1]))

    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for flags in (
        "-o r.html",
        "-o r.pdf",
        "--date 03/04/2024",
        "--picture mask.png --overwrite",
        "--contrast t2",
    ):
        assert run(flags).exit_code == 2
    for path, overwrite in (("r.html", False), ("r.pdf", True), ("mask.png", True)):
        with pytest.raises(bs.InputError):
            bs.write_report("mask.png", "a.png", path, overwrite=overwrite)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
