"""A truth's 4 is enhancing tumour in BraTS 2021, and a cavity in BraTS 2024, where 3 enhances."""

import numpy as np
import pytest
from cohorts import save

import napari_brainseg as bs
from napari_brainseg.cohort.review import Review
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS

pytestmark = pytest.mark.usefixtures("pool", "plain_report")


def tumour(inner):
    labels = np.zeros((20, 20, 20), np.uint8)
    labels[5:15, 5:15, 5:15] = 2
    labels[8:12, 8:12, 8:12] = inner
    return labels


def add_case(cases, name, inner, contrast, brightness):
    """`brightness` is that of the tumour's inner part, where the brain has 100."""
    image = np.where(tumour(9) == 9, brightness, 100) + np.random.default_rng(0).random((20,) * 3)
    save(image.astype(np.float32), cases / name / f"{contrast}.nii.gz")
    save(tumour(inner), cases / name / "truth.nii.gz")


@pytest.fixture(autouse=True)
def outlined(monkeypatch):
    def label(recipe, scan, **inputs):
        return bs.Result(tumour(3), scan.grid, "tumour", TUMOUR_PARTS, history=recipe.steps)

    monkeypatch.setattr(bs.Recipe, "run", label)


@pytest.mark.parametrize(
    ("fours", "unscored"),
    [
        ([("t2", 200)], {"four0"}),
        ([("flair", 90)], {"four0"}),
        ([("flair", 200), ("t1ce", 200)], set()),
        # One dark 4 suggests cavities, and those can also be bright in FLAIR.
        ([("flair", 200), ("flair", 30), ("t1ce", 200)], {"four0", "four1"}),
    ],
)
def test_a_4_beside_a_3_is_scored_only_if_the_scans_show_enhancement(tmp_path, fours, unscored):
    cases = tmp_path / "cases"
    add_case(cases, "three", 3, "t1ce", 200)
    for number, scan in enumerate(fours):
        add_case(cases, f"four{number}", 4, *scan)
    frame = bs.batch(cases, tmp_path / "out", progress=False)
    failed = frame[frame["status"] == "failed"]
    assert set(failed["case"]) == unscored
    assert failed["cause"].str.contains("--truth-labels").all()
    assert failed["dice"].isna().all()
    assert failed["volume_ml"].notna().all()
    assert (frame.query("status == 'ok' and region == 'enhancing'")["dice"] == 1).all()

    table = bs.compare(cases, methods="tumour", seeds=1, progress=False)
    assert set(table.left_out["case"]) == unscored
    assert table["dice_enhancing"].tolist() == [1]


def test_the_doubt_comes_and_goes_with_the_other_cases_and_the_numbering(tmp_path):
    cases, out = tmp_path / "cases", tmp_path / "out"

    def enhancing(**options):
        frame = bs.batch(cases, out, progress=False, **options)
        return frame.query("case == 'four' and region == 'enhancing'")["dice"].dropna().tolist()

    add_case(cases, "four", 4, "t2", 200)
    assert enhancing() == [1]
    add_case(cases, "three", 3, "t2", 200)
    assert enhancing() == []
    assert {each.name: each.dice for each in Review(out).outcomes} == {"four": None, "three": 1}
    assert enhancing(truth_labels="brats") == [1]
    assert enhancing(truth_labels="brats2024") == [0]
