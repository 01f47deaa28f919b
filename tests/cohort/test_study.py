"""Labels that are given, the table of cases, a clinical sheet, maps and radiomics in a batch."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import load, save, statuses

import napari_brainseg as bs
from napari_brainseg.cli import brainseg
from napari_brainseg.cohort.batch import radiomics as batch_radiomics
from napari_brainseg.cohort.review import Review
from napari_brainseg.render.origin import is_unedited

pytestmark = pytest.mark.usefixtures("pool", "plain_report")
SHAPE, VOXEL_ML = (16, 16, 14), 0.01
QUICK = {"voxel_mm": 2.5, "bins": 4, "normalise": False}


def tumour(width=0, numbers=(1, 2, 4)):
    """Necrosis within enhancement within oedema."""
    labels = np.zeros(SHAPE, np.uint8)
    labels[3 : 11 + width, 3:11, 3:11] = numbers[1]
    labels[5:9, 5:9, 5:9] = numbers[2]
    labels[6:8, 6:8, 6:8] = numbers[0]
    return labels


def image(seed=0):
    return (100 + 50.0 * (tumour() > 0) + np.random.default_rng(seed).normal(0, 4, SHAPE)).astype(
        "f4"
    )


@pytest.fixture
def cases(tmp_path):
    root = tmp_path / "bids"
    for n in range(3):
        name = f"sub-0{n + 1}"
        save(image(n), root / name / "anat" / f"{name}_FLAIR.nii.gz")
        save(tumour(n), root / "derivatives" / "manual" / name / "anat" / f"{name}_dseg.nii.gz")
    (root / "participants.tsv").write_text("participant_id\tage\nsub-01\t61\nsub-02\tn/a\n")
    return root


@pytest.fixture
def run(cases, out):
    def batch(source=cases, **options):
        return bs.batch(source, out, **{"labels": "truth", "progress": False} | options)

    return batch


def table(out, name="cases.csv"):
    return pd.read_csv(out / name).set_index("case")


def test_truths_are_measured_in_one_row_per_case_and_every_column_is_explained(run, out, pool):
    assert "dice" not in run()
    cases = table(out)
    assert list(cases.columns[:5]) == ["subject", "visit", "age", "whole_ml", "core_ml"]
    sizes = {"whole": [512, 576, 640], "core": 64, "enhancing": 56, "necrotic": 8}
    for region, voxels in sizes.items():
        np.testing.assert_allclose(cases[f"{region}_ml"], np.multiply(voxels, VOXEL_ML))
    assert cases["lesions"].tolist() == [1, 1, 1]
    assert cases["age"].tolist() == pytest.approx([61, np.nan, np.nan], nan_ok=True)
    assert cases["lobe"].isna().all()  # These are no heads.
    words = pd.read_csv(out / "cases_dictionary.csv").set_index("column")
    assert list(words.index) == ["case", *cases.columns]
    assert list(words.index[words["meaning"].str.contains("your sheet")]) == ["age"]
    assert words["unit"]["whole_ml"] == "mL"
    assert words.index.str.fullmatch("[a-z][a-z0-9_]*").all()
    np.testing.assert_array_equal(load(out / "sub-01" / "labels.nii.gz"), tumour(0, (1, 2, 3)))
    assert not is_unedited(out / "sub-01" / "labels.nii.gz")
    run()
    assert len(pool.ran) == 3


def test_another_tools_labels_are_renumbered_and_scored_and_a_missing_one_is_named(run, cases, out):
    folder = cases / "derivatives" / "labels"
    for name in ("sub-01", "sub-02"):
        save(tumour(0, (2, 1, 3)), folder / f"{name}.nii.gz")
    failed = run(labels=folder).set_index("case")["cause"]
    assert "--numbering" in failed["sub-01"]
    frame = run(labels=folder, numbering="decathlon")
    assert statuses(frame) == {"sub-01": "ok", "sub-02": "ok", "sub-03": "failed"}
    rows = table(out)
    assert rows["whole_dice"][:2].tolist() == pytest.approx([1, 2 * 512 / (512 + 576)])
    assert rows["necrotic_ml"]["sub-02"] == pytest.approx(8 * VOXEL_ML)
    assert rows["cause"]["sub-03"] == "No file in labels is named after it."
    assert "unedited_truth" not in frame
    save(tumour(1, (2, 1, 3)), folder / "sub-02.nii.gz")
    run(labels=folder, numbering="decathlon")
    assert table(out)["whole_dice"]["sub-02"] == 1


def test_a_mask_leaves_the_parts_unknown_and_an_empty_one_counts_no_lesion(run, cases, out):
    truths = sorted(cases.rglob("*_dseg.nii.gz"))
    save(tumour().clip(0, 1), truths[0])
    save(0 * tumour(), truths[1])
    run()
    rows = table(out)
    assert rows["whole_ml"].tolist() == pytest.approx([5.12, 0, 6.4])
    assert rows["enhancing_ml"].tolist() == pytest.approx([np.nan, 0, 0.56], nan_ok=True)
    assert rows["lesions"].tolist() == [1, 0, 1]


def test_a_4_that_may_be_a_cavity_fails_until_the_numbering_is_stated(run, cases, out):
    shutil.rmtree(cases / "sub-03")
    save(tumour(0, (1, 2, 3)), next(cases.rglob("sub-01_dseg.nii.gz")))
    save(image() - 55 * (tumour() == 4), cases / "sub-02" / "anat" / "sub-02_FLAIR.nii.gz")
    for _ in range(2):
        assert statuses(run()) == {"sub-01": "ok", "sub-02": "failed"}
        assert np.isnan(table(out)["whole_ml"]["sub-02"])
    run(numbering="brats2024")
    assert table(out)["whole_ml"]["sub-02"] == pytest.approx((576 - 56) * VOXEL_ML)
    assert table(out)["cavity_ml"]["sub-02"] == pytest.approx(56 * VOXEL_ML)


def test_an_nnunet_data_sets_own_names_are_kept(run, out, tmp_path):
    root = tmp_path / "Dataset001"
    save(image(), root / "imagesTr" / "x_0000.nii.gz")
    save(tumour(0, (2, 1, 2)), root / "labelsTr" / "x.nii.gz")
    names = {"background": 0, "left cochlea": 1, "7th nerve": 2}
    (root / "dataset.json").write_text(json.dumps({"channel_names": {"0": "T2"}, "labels": names}))
    run(root)
    sizes = table(out).loc["x", ["left_cochlea_ml", "label_7th_nerve_ml"]]
    assert sizes.tolist() == pytest.approx([4.48, 0.64])


def test_a_label_that_a_user_added_keeps_its_name(run, cases, out):
    labels, file = tumour(0, (1, 2, 3)), next(cases.rglob("sub-01_dseg.nii.gz"))
    labels[3, 3:11, 3:11] = 6
    names = {1: "non-enhancing core", 2: "oedema", 3: "enhancing", 6: "bleed"}
    bs.Result(labels, bs.read(file).grid, "tumour", names).save(file, overwrite=True)
    run()
    assert table(out)["bleed_ml"]["sub-01"] == pytest.approx(64 * VOXEL_ML)


def test_a_review_corrects_the_copy_and_a_rejected_case_has_no_measures(run, cases, out, tmp_path):
    run()
    before = [file.read_bytes() for file in sorted(cases.rglob("*.gz"))]
    review = Review(out, "ada")
    first, second = (review.open(each) for each in review.outcomes[:2])
    review.save(first, replace(first.result, labels=tumour(-1, (1, 2, 3))))
    review.judge(first, rejected=False)
    review.judge(second, rejected=True)
    review.refresh()
    rows = table(out)
    assert rows["review"].tolist() == ["corrected", "rejected", "unseen"]
    assert rows["whole_ml"].tolist() == pytest.approx([4.48, np.nan, 6.4], nan_ok=True)
    assert before == [file.read_bytes() for file in sorted(cases.rglob("*.gz"))]
    exported = bs.export(out, tmp_path / "nnunet", to="nnunet")
    assert exported["labels"].tolist() == ["corrected", "rejected", "truth"]
    assert exported["status"].tolist() == ["exported", "left out", "exported"]


def test_given_labels_are_followed_as_they_are(run, out, tmp_path):
    scan, truth = bs.sample(spacing=5)
    smaller = truth.labels * (
        np.indices(truth.labels.shape)[2] < np.argwhere(truth.labels)[:, 2].max()
    )
    for visit, labels in {"visit1": smaller, "visit2": truth.labels}.items():
        (folder := tmp_path / "trial" / "anna" / visit).mkdir(parents=True)
        scan.to_nibabel("flair").to_filename(folder / "flair.nii")
        replace(truth, labels=labels).save(folder / "seg.nii")
    run(tmp_path / "trial")
    changes = bs.follow(out, output=tmp_path / "changes", progress=False)
    totals = changes.query("lesion == 'all' and region == 'whole'")
    voxels = [np.count_nonzero(each) for each in (smaller, truth.labels)]
    assert totals["volume_ml"].tolist() == pytest.approx(np.multiply(voxels, 0.125))
    assert not totals["corrected"].any()


def test_a_clinical_sheet_joins_by_subject_and_what_does_not_fit_is_listed(run, out, tmp_path):
    sheet = tmp_path / "clinical.csv"
    sheet.write_text("Patient ID;months;died;age\n1;14,5;1;60\nSUB-02;NA;0;\n9;3;1;50\n")
    run(clinical=sheet)
    rows = table(out)
    assert rows["months"].tolist() == pytest.approx([14.5, np.nan, np.nan], nan_ok=True)
    assert rows.loc["sub-01", ["died", "age", "clinical_age"]].tolist() == [1, 61, 60]
    left_out = [what for what, _ in json.loads((out / "cohort.json").read_text())["left_out"]]
    assert {"line 4 of clinical.csv 9", "the clinical data of sub-03"} <= {*left_out}
    for text, fault in {"id,a\n1,5\n01,6\n": "Lines 2 and 3", "id,a\nx,5\n": "No row"}.items():
        sheet.write_text(text)
        with pytest.raises(bs.InputError, match=fault):
            run(clinical=sheet)


def test_the_users_own_cases_csv_is_never_replaced(run, cases, out):
    out.mkdir(parents=True)
    flair, truth = (next(cases.rglob(f"sub-01_{x}.nii.gz")) for x in ("FLAIR", "dseg"))
    adc = save(np.full(SHAPE, 7, "f4"), out.parent / "x.nii.gz")
    (out / "cases.csv").write_text(text := f"case,flair,truth,ADC\na,{flair},{truth},{adc}\n")
    for _ in range(2):
        run(out / "cases.csv", maps="adc")
        assert (out / "cases.csv").read_text() == text
    rows = table(out, "cases_measured.csv")
    assert rows["core_median_adc"].tolist() == [7]
    assert "ADC" not in rows


def test_maps_are_found_by_name_and_a_new_one_relabels_nothing(run, cases, out):
    run()
    for n in (1, 2):
        adc = np.where(tumour() == 4, 600, 1000 * n).astype("f4")
        save(adc, cases / f"sub-0{n}" / "dwi" / f"sub-0{n}_ADC.nii.gz")
    (cases / "sub-03" / "dwi").mkdir()
    (cases / "sub-03" / "dwi" / "sub-03_ADC.nii.gz").write_text("damaged")
    made = (out / "sub-01" / "labels.nii.gz").stat().st_mtime_ns
    assert statuses(run(maps="ADC")) == {"sub-01": "ok", "sub-02": "ok", "sub-03": "failed"}
    assert made == (out / "sub-01" / "labels.nii.gz").stat().st_mtime_ns
    rows = table(out)
    assert rows["oedema_mean_adc"].tolist() == pytest.approx([1000, 2000, np.nan], nan_ok=True)
    assert rows["enhancing_mean_adc"][:2].tolist() == [600, 600]
    assert rows["whole_ml"]["sub-03"] == pytest.approx(6.4)
    with pytest.raises(bs.InputError, match="No case has a map called cbv"):
        run(maps=["cbv"])


def test_a_map_beside_the_scans_is_no_contrast_and_no_case(run, tmp_path):
    for name in ("anna/flair", "anna/seg", "anna/ktrans", "bob/flair", "bob/seg", "ktrans/bob"):
        save(image(), tmp_path / "lab" / f"{name}.nii.gz")
    listed = run(tmp_path / "lab", maps="ktrans", dry_run=True)
    assert listed["case"].tolist() == ["anna", "bob"]
    assert listed["map ktrans"].str.endswith(("ktrans.nii.gz", "bob.nii.gz")).all()


def test_radiomics_resume_and_are_never_those_of_other_labels(run, cases, out, monkeypatch):
    shutil.rmtree(cases / "sub-03")
    for n, file in enumerate(sorted(cases.rglob("*_dseg.nii.gz"))):
        save(tumour(n).clip(0, 1), file)
    computed = []
    counted = lambda *a, **k: computed.append(a[1].name) or bs.radiomics(*a, **k)  # noqa: E731
    monkeypatch.setattr(batch_radiomics, "radiomics", counted)
    run(radiomics=QUICK)
    rows = table(out, "radiomics.csv")
    alone = bs.radiomics(
        *(next(cases.rglob(f"sub-02_{x}.nii.gz")) for x in ("dseg", "FLAIR")), **QUICK
    )
    names = list(alone.attrs["features"])
    np.testing.assert_allclose(rows.loc[["sub-02"], names], alone[names])
    assert {*names} < {*pd.read_csv(out / "radiomics_dictionary.csv")["column"]}
    record = json.loads((out / "sub-01" / "record.json").read_text())
    assert record["job"]["radiomics"] == alone.attrs["settings"]

    save(tumour(3).clip(0, 1), out / "sub-01" / "labels.nii.gz")
    Review(out).refresh()
    stale = table(out, "radiomics.csv")
    assert stale["stat_mean"].isna().tolist() == [True, False]
    assert "Run the batch again" in stale["cause"]["sub-01"]
    (cases / "participants.tsv").write_text("participant_id\tage\nsub-02\t30\n")
    run(radiomics=QUICK)
    assert computed == ["sub-01", "sub-02", "sub-01"]
    assert table(out, "radiomics.csv")["voxels"]["sub-01"] > rows["voxels"]["sub-01"]


@pytest.mark.parametrize(
    ("flags", "fault"),
    [
        ("--labels truth --pipeline lesions", "pipeline has no effect"),
        ("--labels nowhere", "is not a folder"),
        ("--numbering brats", "applies only with labels="),
        ("--bins 8", "settings of --radiomics"),
        ("--radiomics --bins 1", "at least 2"),
        ("--maps flair", "A map cannot be called"),
    ],
)
def test_flags_that_do_not_fit_are_refused_before_any_work(cases, out, flags, fault):
    outcome = CliRunner().invoke(brainseg, ["batch", str(cases), "-o", str(out), *flags.split()])
    assert (outcome.exit_code, out.exists()) == (2, False)
    assert fault in outcome.output
