"""Maps of a cohort, and their voxel-wise tests."""

import shutil
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import InProcess, load, statuses
from nibabel.affines import from_matvec
from phantoms import ball, dice
from scipy import ndimage as ndi
from scipy import stats

import napari_brainseg as bs
from napari_brainseg.cli import brainseg
from napari_brainseg.cohort.batch.records import IndexEntry
from napari_brainseg.cohort.manifest import locked
from napari_brainseg.cohort.maps import voxels
from napari_brainseg.cohort.maps.selection import Design, MapCase, fill_values
from napari_brainseg.cohort.review import Review
from napari_brainseg.core.evaluate.voxelwise import rank_tests
from napari_brainseg.core.registration.template import read_map


def lesions(subjects=40, rng=0):
    """Smooth random patches along a line of 300 voxels, so that neighbours go together."""
    field = ndi.gaussian_filter1d(np.random.default_rng(rng).normal(size=(subjects, 300)), 4)
    found = field > 0.15
    assert found.any(axis=0).all()
    return found


def design_of(values):
    return Design.of([SimpleNamespace(value=each) for each in values], "it").matrix


def test_z_is_wilcoxons_for_a_score_and_chi_squared_for_groups():
    found, score = lesions()[:, :20], np.random.default_rng(1).geometric(0.1, 40)
    z = rank_tests([found], design_of(score), permutations=1)[0]
    oracle = [
        stats.mannwhitneyu(score[x], score[~x], use_continuity=False, method="asymptotic")
        for x in found.T
    ]
    np.testing.assert_allclose(2 * stats.norm.sf(abs(z)), [x.pvalue for x in oracle], rtol=1e-4)
    higher = np.array([x.statistic for x in oracle]) - found.sum(0) * (~found).sum(0) / 2
    assert (z * higher >= -1e-5).all()

    groups = np.resize(["a", "b", "c"], 40)
    z = rank_tests([found], design_of(groups), permutations=1)[0]
    chi = [stats.chi2_contingency(pd.crosstab(x, groups)).statistic for x in found.T]
    np.testing.assert_allclose(z**2, np.multiply(chi, 39 / 40), rtol=1e-4, atol=1e-6)


def test_the_corrected_p_is_that_of_every_possible_shuffle():
    found = np.random.default_rng(0).random((12, 15)) < 0.5
    found[:, 0] = np.arange(12) >= 7

    def largest(first, second, axis):
        order = np.concatenate([first, second], axis).astype(int)
        lesioned = found[order[..., 6:]].sum(-2) - found[order[..., :6]].sum(-2)
        return abs(lesioned / found.std(axis=0) / 12 * 11**0.5).max(-1)

    halves = np.arange(12).reshape(2, 6)
    null = stats.permutation_test(halves, largest, vectorized=True).null_distribution
    blocks = np.array_split(found, 4, axis=1)
    z, p = rank_tests(blocks, design_of(np.arange(12) // 6), permutations=5000)
    np.testing.assert_allclose(p, [np.mean(null >= abs(x) - 1e-5) for x in z], atol=0.02)


@pytest.mark.parametrize("values", [np.arange(40) < 10, np.arange(40) % 3 * 1.5 + np.arange(40)])
def test_shuffled_subjects_are_found_no_more_often_than_stated(values):
    found, rng, design = lesions(), np.random.default_rng(0), design_of(values * 1.0)
    least = [
        rank_tests([found], rng.permutation(design), permutations=99, rng=seed)[1].min()
        for seed in range(300)
    ]
    alarms = np.sum(np.array(least) <= np.float32(0.05))
    assert 0 < alarms <= stats.binom.ppf(0.95, 300, 0.05)


def test_a_planted_effect_is_found_in_its_place_only(monkeypatch, tmp_path):
    """Subjects' patches lie along a line of the template, and the worst scores share one."""
    found, score = lesions(), np.random.default_rng(2).permutation(40)
    found[:, 100:120] = (score < 15)[:, None]
    shape, where = (10, 30, 10), np.s_[:, :, 4]

    def region(folder, name):
        mask = np.zeros(shape, bool)
        mask[where] = found[int(folder.name)].reshape(10, 30)
        return np.s_[:, :, 3:6], mask[:, :, 3:6]

    monkeypatch.setattr(voxels, "region_in_template", region)
    monkeypatch.setattr(voxels, "SHAPE", shape)
    monkeypatch.setattr(voxels, "_BLOCK_BYTES", 8)
    cases = [MapCase(IndexEntry(str(n), str(n)), value=x) for n, x in enumerate(score)]
    counts, _ = voxels.count_lesions(cases, tmp_path, None)
    design = Design.of(cases, "days")
    tests = voxels.compare_lesions(cases, tmp_path, None, counts, design, permutations=200)
    assert np.flatnonzero((tests.p <= 0.05)[where]).tolist() == list(range(100, 120))
    (cluster,) = voxels.clusters_of(tests).itertuples()
    assert (cluster.volume_ml, cluster.p) == pytest.approx((0.02, 1 / 201))
    assert cluster.peak_z == pytest.approx(stats.ranksums(range(15), range(15, 40)).statistic)


def test_a_sheets_gaps_are_no_group_and_a_stray_word_is_named():
    cases = [MapCase(IndexEntry(str(n), "")) for n in range(5)]
    table = pd.DataFrame({"age": ["61", "NA", "48", None, "7"], "days": [*"1234", "lost"]})
    fill_values(cases, table, "age")
    assert [case.value for case in cases if case.status == "mapped"] == [61, 48, 7]
    fill_values(cases, table, "days")
    with pytest.raises(bs.InputError, match="'lost'"):
        Design.of(cases, "days")


LEFT, RIGHT = (-30, 20, 25), (30, -40, 30)
# anna's second row is her first visit.
SHEET = """subject,visit,date,arm,t1,truth
anna,late,2024-06-01,a,t1.nii,right.nii
anna,early,2024-01-01,a,t1.nii,left.nii
bob,only,2024-01-01,a,t1.nii,left.nii
cara,only,2024-01-01,b,t1.nii,right.nii
dan,only,2024-01-01,b,t1.nii,none.nii
eve,only,2024-01-01,b,slice.nii,dot.nii
"""


def at(array, point):
    return array[tuple(np.add(point, (98, 134, 72)))]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The template at 4 mm in a scanner's own place, with a ball on one side or the other."""
    folder, t1 = tmp_path_factory.mktemp("study"), read_map("t1")[0][::4, ::4, ::4]
    images = {"t1": t1, "none": 0 * t1, "slice": t1[..., 20:21], "dot": t1[..., 20:21] > 220}
    for name, point in {"left": LEFT, "right": RIGHT}.items():
        images[name] = ball(t1.shape, np.add(point, (98, 134, 72)), 14, (4, 4, 4))
    for name, image in images.items():
        affine = from_matvec(4 * np.eye(3), [20, -30, 5])
        nib.save(nib.Nifti1Image(image.astype(np.uint8), affine), folder / f"{name}.nii")
    (folder / "sheet.csv").write_text(SHEET)
    with pytest.MonkeyPatch.context() as patch:
        InProcess().install(patch)
        patch.setattr("napari_brainseg.cohort.batch.report._plots", lambda distributions: ())
        patch.setattr("napari_brainseg.cohort.batch.one_case.lesion_rows", lambda *case: [])
        bs.batch(folder / "sheet.csv", folder / "out", labels="truth", progress=False)
        return folder / "out", bs.lesion_map(folder / "out", progress=False)


@pytest.fixture
def mapped(study, out, pool, plain_report, monkeypatch):
    monkeypatch.setattr("napari_brainseg.render.maps.map_png", lambda *drawn: b"png")
    return shutil.copytree(study[0], out)


def test_each_subject_counts_once_and_a_failed_case_is_named(study):
    out, found = study
    assert [at(found.share, point) for point in (LEFT, RIGHT, (0, 0, 0))] == [0.5, 0.25, 0]
    assert dice(found.share == 0.5, ball(found.share.shape, np.add(LEFT, (98, 134, 72)), 14)) > 0.8
    assert found.cases["status"].tolist() == ["left out", *["mapped"] * 4, "failed"]
    assert "one slice" in found.cases["cause"][5]
    page = (out / "report.html").read_text("utf-8")
    assert 'alt="Map: Lesions"' in page
    assert "counts 4 subjects" in page


def test_the_command_resumes_and_saves_a_comparison(mapped, pool, tmp_path):
    asked = ["map", str(mapped), "--by", "arm", "-o", str(tmp_path / "m.nii")]
    outcome = CliRunner().invoke(brainseg, asked)
    assert (outcome.exit_code, pool.ran) == (1, ["eve_only"]), outcome.output
    assert "Nothing was tested" in outcome.output
    groups = load(tmp_path / "m_groups.nii")
    assert [at(groups, point).tolist() for point in (LEFT, RIGHT)] == [[1, 0], [0, 0.5]]
    assert load(tmp_path / "m_p.nii").min() == 1
    assert (mapped / "report.html").read_text("utf-8").count('alt="Map: ') == 2
    for flags, fault in {
        ("--by", "arms"): "no column 'arms'",
        ("--by", "subject"): "cannot be compared",
        ("--visit", "never"): "no visit 'never'",
        ("--region", "core"): "hold any core",
        ("--overwrite", "--table", str(mapped / "cases.csv")): "is an input",
    }.items():
        outcome = CliRunner().invoke(brainseg, ["map", str(mapped), *flags])
        assert (outcome.exit_code, fault in outcome.output) == (2, True), outcome.output


def test_a_review_outdates_the_map_and_only_what_changed_is_redone(mapped, pool):
    review = Review(mapped)
    (first,) = (each for each in review.outcomes if each.name == "anna_early")
    review.judge(review.open(first), rejected=True)
    shutil.copy(mapped / "cara_only/labels.nii.gz", mapped / "dan_only")
    review.refresh()
    assert "changed since they were mapped" in (mapped / "report.html").read_text("utf-8")
    found = bs.lesion_map(mapped, progress=False)
    assert pool.ran == ["dan_only", "eve_only"]
    assert statuses(found.cases)["anna_late"] == "left out"
    assert [at(found.share, point) for point in (LEFT, RIGHT)] == pytest.approx([1 / 3, 2 / 3])


def test_bids_derivatives_hold_the_labels_in_the_template(mapped, pool, tmp_path):
    with locked(mapped):
        table = bs.export(mapped, tmp_path / "early", "bids")
    assert table["not_in_template"].str.contains("running").tolist() == [True, *[False] * 4, True]
    table = bs.export(mapped, tmp_path / "bids", "bids")
    assert pool.ran == ["anna_late", "eve_only"]
    assert (table["not_in_template"] != "").tolist() == [False] * 5 + [True]
    # The map has placed the first of these, and not the second.
    for visit, point in {"early": LEFT, "late": RIGHT}.items():
        (file,) = tmp_path.glob(f"bids/*/ses-{visit}/anat/*_space-MNI152NLin2009aSym_*dseg.nii.gz")
        centre = np.argwhere(load(file)).mean(axis=0) + nib.load(file).affine[:3, 3]
        np.testing.assert_allclose(centre, point, atol=2)
