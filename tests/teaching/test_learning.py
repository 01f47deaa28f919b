import warnings

import lessons
import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import ball, dice, phantom
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import napari_brainseg as bs
from napari_brainseg.api.teach import teach
from napari_brainseg.core.anatomy.atlas import STRUCTURES, structures_at
from napari_brainseg.core.learning.fitting import Hyperparameters, Samples, fit_network
from napari_brainseg.core.teach.features import _derivatives, _offsets
from napari_brainseg.core.teach.training_case import drawn_slices, looks_sparse


@pytest.fixture(scope="module")
def unseen():
    scan = lessons.scan(3)
    return scan, bs.segment(scan, model=lessons.model())


def test_a_new_patient_gets_the_users_labels_as_well_as_promised(unseen):
    (_, result), truth = unseen, lessons.labels(3)
    promised = lessons.model().scores.set_index("region")
    assert (result.kind, result.names) == ("taught", lessons.NAMES)
    assert np.unique(result.labels).tolist() == [0, 7, 300]
    for value, name in lessons.NAMES.items():
        found = dice(result.labels == value, truth == value)
        assert found > 0.85
        assert promised.loc[name, "dice"] == pytest.approx(found, abs=0.06)
    assert result.confidence == pytest.approx(dice(result.labels, truth), abs=0.06)
    assert not result.doubts
    assert result.probabilities.shape == (2, *truth.shape)
    assert dice(result.probabilities[1] > 0.5, truth == 300) > 0.85


def test_the_scores_stand_beside_the_built_in_pipelines():
    model = lessons.model()
    own = [dice(bs.segment(lessons.scan(n)).labels, lessons.labels(n)) for n in range(3)]
    row = model.scores.iloc[0]
    assert (model.pipeline, row["region"], row["patients"]) == ("tumour", "foreground", 3)
    assert row["built_in_dice"] == pytest.approx(np.mean(own), abs=1e-3)
    assert f"foreground: {row['dice']:.2f}" in str(model)
    assert "Teaching " in str(model).splitlines()[-1]


@pytest.mark.slow
def test_labels_that_the_pipeline_made_are_left_to_it(unseen):
    scans = [lessons.scan(number) for number in (0, 1)]
    model = bs.teach([(scan, bs.segment(scan).labels) for scan in scans])
    assert "Its accuracy is unknown" in str(model)
    assert model.scores[["dice", "built_in_dice", "helped"]].isna().all(axis=None)
    taught, built_in = (bs.segment(unseen[0], model=each) for each in (model, None))
    assert (taught.kind, taught.names) == (built_in.kind, built_in.names)
    np.testing.assert_array_equal(taught.labels, built_in.labels)


@settings(max_examples=2)
@given(st.permutations(range(3)), st.booleans(), st.floats(0.1, 50))
def test_storage_and_gain_do_not_change_the_answer(unseen, order, flip, gain):
    made, turn = lessons.head(3), np.column_stack([order, [1 if flip else -1, -1, 1]])

    def stored(array):
        return nib.Nifti1Image(array, made.affine).as_reoriented(turn)

    scan = bs.read(**{name: stored(image * gain) for name, image in made.images.items()})
    expected = np.asarray(stored(unseen[1].labels).dataobj)
    assert dice(bs.segment(scan, model=lessons.model()).labels, expected) > 0.98


def test_editing_a_result_does_not_change_the_next(unseen):
    scan, result = unseen
    bs.segment(scan, model=lessons.model()).labels[...] = 0
    np.testing.assert_array_equal(bs.segment(scan, model=lessons.model()).labels, result.labels)
    assert result.labels.any()


def test_strokes_correct_a_taught_result(unseen):
    scan, result = unseen
    strokes = np.zeros(result.labels.shape, np.uint8)
    strokes[*np.argwhere(result.labels == 7)[:3].T] = 2
    corrected = bs.segment(scan, model=lessons.model(), strokes=strokes)
    assert not corrected.labels[strokes == 2].any()
    assert not corrected.probabilities[:, strokes == 2].any()
    assert (corrected.confidence, corrected.names) == (None, lessons.NAMES)


def test_a_result_keeps_its_numbering_in_files_and_scores(unseen, tmp_path):
    result, truth = unseen[1], lessons.labels(3)
    result.save(tmp_path / "labels.nii.gz")
    np.testing.assert_array_equal(nib.load(tmp_path / "labels.nii.gz").dataobj, result.labels)
    scores = bs.evaluate(tmp_path / "labels.nii.gz", truth).set_index("truth_labels")["dice"]
    assert scores["300"] == pytest.approx(dice(result.labels == 300, truth == 300))
    volumes = bs.measure(result).set_index("label")["volume_ml"]
    assert volumes[7] == pytest.approx(np.sum(result.labels == 7) * 0.027)


def deep_grey(number, side):
    """The generated grey matter around one thalamus."""
    made = lessons.head(number)
    mm = nib.affines.apply_affine(made.affine, np.moveaxis(np.indices(made.brain.shape), 0, -1))
    x, y, z = np.moveaxis(mm / 0.94, -1, 0)
    return (structures_at(x, y, z) == STRUCTURES.index("thalamus") + 1) & (x * side > 0)


def test_one_patient_teaches_left_from_right_and_is_no_test():
    labels = [deep_grey(number, -1) + 2 * deep_grey(number, 1) for number in (0, 1)]
    pair = lessons.scan(0, "t1ce"), labels[0]
    model = bs.teach([pair, pair], pipeline="none")  # The same scan twice is still one patient.
    result = bs.segment(lessons.scan(1), model=model)
    assert min(dice(result.labels == value, labels[1] == value) for value in (1, 2)) > 0.7
    assert model.scores["dice"].isna().all()
    assert "one patient" in result.doubts[-1]
    assert any("without FLAIR" in note for note in result.notes)


def test_a_few_slices_teach_if_they_are_said_to_be_few():
    whole = lessons.labels(0) > 0
    middle, few = whole.sum(axis=(0, 1)).argmax(), np.zeros_like(whole)
    few[..., middle - 3 : middle + 4 : 3] = whole[..., middle - 3 : middle + 4 : 3]
    with pytest.raises(bs.InputError, match=r"Pair 1: .*sparse=True"):
        bs.teach([(lessons.scan(0), few)])
    model = bs.teach([(lessons.scan(0), few)], sparse=True, names="1=tumour")
    result = bs.segment(lessons.scan(1), model=model)
    assert dice(result.labels, lessons.labels(1)) > 0.88
    assert result.kind == "tumour"


@given(st.sets(st.integers(8, 22), min_size=1, max_size=4), st.integers(0, 2), st.booleans())
def test_the_drawn_slices_are_found_in_any_plane(slices, axis, crossed):
    lesion, drawn = ball((30, 31, 32), (15, 15, 15), 11), np.zeros((30, 31, 32), bool)
    drawn.swapaxes(0, axis)[list(slices)] = True
    drawn.swapaxes(0, axis - 1)[15] |= crossed
    np.testing.assert_array_equal(drawn_slices(lesion & drawn), drawn)
    assert not looks_sparse(lesion, (1, 1, 1))


def test_slices_are_taught_and_the_model_refuses_a_volume():
    first, second = (phantom(spacing=(2.0, 2.0), radius=r, rng=r) for r in (12, 15))
    pair = bs.read(flair=first.image, spacing=(2, 2)), first.tumour, first.mask
    model = bs.teach([pair], insist=True, pipeline="none")
    result = bs.segment(second.image, model=model, mask=second.mask, spacing=(2, 2), insist=True)
    assert dice(result.labels, second.tumour) > 0.9
    with pytest.raises(bs.InputError, match="taught on single slices"):
        bs.segment(lessons.scan(0, "flair"), model=model)


def test_curvatures_are_those_of_the_hessian():
    hessian, slope = np.array([[2, 1, 0.5], [1, -3, 0], [0.5, 0, 0.4]]), np.array([1, -2, 2.0])
    spacing = (1.0, 0.5, 3.0)
    mm = (np.moveaxis(np.indices((3, 3, 3)), 0, -1) - 1) * spacing
    image, middle = mm @ slope + np.einsum("...a,ab,...b", mm, hessian, mm) / 2, np.array([13])
    steps = _offsets(np.unravel_index(middle, image.shape), image.shape)
    found = _derivatives(image, middle, steps, spacing)[1]
    bends = np.linalg.eigvalsh(hessian)
    rest = bends - bends.mean()
    expected = [3, bends.mean(), slope @ hessian @ slope / 9, np.linalg.norm(rest)]
    expected.append(np.sum(rest**3) / np.sum(rest**2))
    np.testing.assert_allclose(np.ravel(list(found.values())), expected, rtol=1e-3)


def outside(labels):
    labels = np.zeros_like(labels)
    labels[:2, :2, :2] = 1
    return labels


@pytest.mark.parametrize(
    ("change", "options", "said"),
    [
        (np.zeros_like, {}, "labels are empty"),
        (lambda labels: labels[1:], {}, "Pair 1: .*another grid"),
        (lambda labels: np.indices(labels.shape).sum(axis=0), {}, "at most 50"),
        (np.negative, {}, "from 1 up"),
        (outside, {}, "outside the brain"),
        (np.copy, {"contrasts": "t2"}, "has no T2"),
        (np.copy, {"contrasts": ["dwi"]}, "no contrast 'dwi'"),
        (np.copy, {"names": "lesion"}, "cannot be read"),
        (np.copy, {"names": "7+300=background"}, "labels are empty"),
        (np.copy, {"pipeline": "hkmfsrt"}, "pipeline must be"),
        (np.copy, {"subjects": "ab"}, "2 subjects"),
    ],
)
def test_bad_lessons_are_refused(change, options, said):
    with pytest.raises(bs.InputError, match=said):
        teach(
            [(lessons.scan(0, "flair"), change(lessons.labels(0)))],
            **{"pipeline": "none"} | options,
        )


def test_what_is_no_list_of_pairs_is_refused():
    for cases, said in (([], "nothing to teach"), (7, "list of"), (("a.nii", "b.nii"), "list of")):
        with pytest.raises(bs.InputError, match=said):
            teach(cases)
    pairs = [(lessons.scan(0, name), lessons.labels(0)) for name in ("flair", "t1ce")]
    with pytest.raises(bs.InputError, match="Pair 2: The scan has no FLAIR"):
        teach(pairs, pipeline="none")


def test_a_scan_without_the_models_contrasts_is_refused(unseen):
    with pytest.raises(bs.InputError, match="FLAIR and T1ce, and the scan has no T1ce"):
        bs.segment(lessons.scan(3, "flair"), model=lessons.model())
    with pytest.raises(bs.InputError, match="Leave out method"):
        bs.segment(unseen[0], model=lessons.model(), method="fcm")


def test_a_result_is_measured_and_described_under_the_users_names(unseen, tmp_path):
    scan, result = unseen
    regions = {"foreground", "swelling", "mass"}
    assert set(bs.measure(result)["region"]) == regions
    assert set(bs.evaluate(result, lessons.labels(3))["region"]) == regions
    volume = np.count_nonzero(result.labels) * 0.027
    assert bs.describe(result, scan)["volume_ml"].sum() == pytest.approx(volume)
    bs.write_report(result, scan, tmp_path / "report.html")
    assert "Outlined automatically" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.filterwarnings("ignore:Training interrupted")
def test_an_interrupt_gives_no_half_fitted_network(monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(MLPClassifier, "_backprop", interrupted)
    x = np.linspace(-1, 1, 50, dtype=np.float32)
    with pytest.raises(KeyboardInterrupt):
        fit_network([Samples({"x": x}, (x > 0)[None])], Hyperparameters((), 500, 0))


def test_fitting_hides_no_other_warning_of_scikit_learns():
    x = np.linspace(-1, 1, 50, dtype=np.float32)
    with warnings.catch_warnings(record=True, action="always") as shown:
        fit_network([Samples({"x": x}, (x > 0)[None])], Hyperparameters((), 500, 0))
        warnings.warn("the user's own", ConvergenceWarning, stacklevel=1)
    assert [str(each.message) for each in shown] == ["the user's own"]
