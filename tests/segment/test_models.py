"""The fitted models: their files, their features, and the code that fits them."""

import io
import zipfile
from dataclasses import replace
from functools import cache
from importlib.resources import files
from itertools import product

import numpy as np
import pytest
from phantoms import dice
from scipy import ndimage as ndi
from scipy.special import expit
from sklearn.neural_network import MLPRegressor

import napari_brainseg as bs
from napari_brainseg.core.anatomy.brain import working_grid_of
from napari_brainseg.core.detect.candidates import Candidates, search
from napari_brainseg.core.detect.detector import detect, outline_of
from napari_brainseg.core.detect.outline import best_dice_mask
from napari_brainseg.core.detect.shipped import shipped_model
from napari_brainseg.core.learning.fitting import Hyperparameters, Samples, fit_network
from napari_brainseg.core.learning.networks import Network, read_model, write_model
from napari_brainseg.core.learning.normalising import normalise
from napari_brainseg.core.phantom.head import generate_head
from training.cases import Source, folds_of

OPTIONS = {"mask": None, "method": "kmeans", "rng": 0}


@cache
def made():
    head = generate_head()
    return head, head.head


@cache
def everywhere():
    head = made()[1]
    grid = working_grid_of(head)
    return Candidates.everywhere(grid, {n: normalise(grid, x, n) for n, x in head.images.items()})


def test_the_models_are_small_and_hold_no_pickle():
    paths = list((files("napari_brainseg.core.detect") / "models").glob("*.npz"))
    assert len(paths) == 6
    assert sum(path.stat().st_size for path in paths) < 10_000_000
    for path in paths:
        for member in zipfile.Path(path).iterdir():
            for array in member.iterdir():
                assert np.load(io.BytesIO(array.read_bytes())).dtype.kind in "fU"


def test_a_model_comes_back_as_it_was_written():
    model, file = shipped_model("lesions", 3), io.BytesIO()
    write_model(model, file)
    file.seek(0)
    features = everywhere().features
    np.testing.assert_array_equal(
        read_model(file)["appearance"](features), model["appearance"](features)
    )


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_a_network_agrees_with_scikit_learn_on_varying_constant_and_missing_features():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(9000, 3)).astype(np.float32)
    theirs = MLPRegressor(hidden_layer_sizes=(5, 4), max_iter=2, random_state=0).fit(
        rows, rows[:, :2]
    )
    layers = [np.c_[w.T, b] for w, b in zip(theirs.coefs_, theirs.intercepts_, strict=True)]
    ours = Network(("a", "b", "c"), np.zeros(3), tuple(layers))
    rows[:, 1:] = 0.7, 0
    np.testing.assert_allclose(ours({"a": rows[:, 0], "b": 0.7}).T, theirs.predict(rows), atol=1e-5)


def test_every_feature_that_the_model_names_is_computed():
    model, head = shipped_model("tumour", 3), made()[1]
    pieces = search(everywhere(), model)
    quality = outline_of(head, pieces, pieces.regions, model, method="kmeans", rng=0).quality
    given = {
        "appearance": everywhere().features,
        "context": pieces.candidates.features,
        "context flair": pieces.candidates.features,
        "pieces": pieces.features,
        "dice": quality,
        "absence": quality,
    }
    for name, features in given.items():
        # A head with no plaques has no features of them.
        assert {n for n in model[name].names if not n.startswith("region 1")} <= features.keys()


def test_the_features_are_what_their_names_say():
    found = everywhere()
    grid, image = found.grid, found.contrasts["t2"].image

    def smooth(each, mm):
        return ndi.gaussian_filter(each, mm / np.array(grid.spacing))

    expected = {
        "0": image,
        "2": smooth(image, 2),
        "4": smooth(image, 4),
        "low": ndi.grey_erosion(image, 3),
        "high": ndi.grey_dilation(image, 3),
        "opened": ndi.grey_opening(image, 3),
        "closed": ndi.grey_closing(image, 3),
        "opened 4": smooth(ndi.grey_opening(image, 3), 4),
        "closed 4": smooth(ndi.grey_closing(image, 3), 4),
    }
    for name, whole in expected.items():
        np.testing.assert_allclose(found.features[f"t2 {name}"], whole[grid.brain], atol=1e-3)
    # The generated head is upright, so its mirror image is nearly a flip.
    flipped = smooth(image, 4)[::-1][grid.brain]
    assert np.corrcoef(found.features["t2 mirror 4"], flipped)[0, 1] > 0.9


def test_a_tumour_hardly_moves_the_scale_and_shading_is_taken_off():
    sick, healthy = (
        generate_head(contrasts=("flair",), bias=0.5, **x) for x in ({}, {"tumours": ()})
    )
    grid = working_grid_of(healthy.head)
    one, other = (normalise(grid, each.images["flair"], "flair").image for each in (sick, healthy))
    white = grid.downsample(ndi.binary_erosion(healthy.tissue == 3)) > 0.9
    far = white & (grid.downsample(ndi.binary_dilation(sick.tumour, iterations=12)) == 0)
    assert np.abs(one - other)[far].mean() < 0.15
    assert ndi.gaussian_filter(other, 0.7)[white].std() < 0.45


@pytest.mark.parametrize("name", ["appearance", "context", "pieces", "outline"])
def test_the_answer_rests_on_each_network(name):
    (truth, head), model = made(), shipped_model("tumour", 3)
    *first, last = model[name].layers
    broken = {
        **model,
        name: replace(model[name], layers=(*first, np.c_[0 * last[:, 1:], np.full(len(last), -9)])),
    }
    assert dice(detect(head, "tumour", model, **OPTIONS).labels, truth.tumour) > 0.9
    assert dice(detect(head, "tumour", broken, **OPTIONS).labels, truth.tumour) < 0.85


def test_most_of_the_brain_is_never_given_as_a_tumour():
    def sure(network):
        return replace(
            network,
            layers=(
                np.c_[
                    np.zeros((len(network.layers[-1]), len(network.names))),
                    np.full(len(network.layers[-1]), 9),
                ],
            ),
        )

    model = {name: sure(network) for name, network in shipped_model("tumour", 3).items()}
    with pytest.raises(bs.InputError, match="Most of the brain"):
        detect(made()[1], "tumour", model, **OPTIONS)


def test_the_cut_is_the_one_with_the_highest_dice_to_expect():
    probas = np.array([[0.9, 0.8, 0.45, 0.38, 0.3, 0.1], [0.5, 0.35, 0.3, 0.25, 0.15, 0.1]])
    found = best_dice_mask(probas, np.array([[1] * 6, [2] * 6]))
    for row, taken in zip(probas, found, strict=True):
        best = max(product((False, True), repeat=6), key=lambda x: row @ x / (sum(x) + row.sum()))
        assert tuple(taken) == best


def test_fitting_is_seeded_and_recovers_known_odds_from_soft_targets():
    rng = np.random.default_rng(0)
    x = rng.normal(50, 10, 600).astype(np.float32)
    odds = (x - 50) / 10
    tables = [
        Samples({"x": x, "unused": x}, expit(odds)[None]),
        Samples({"x": x, "b": 1.0}, expit(odds - 2)[None]),
    ]
    first, second = (fit_network(tables, Hyperparameters((), 1e5, 0, 32, "x|b")) for _ in range(2))
    np.testing.assert_array_equal(first.layers[0], second.layers[0])
    assert first.names == ("b", "x")
    np.testing.assert_allclose(first({"x": x, "b": 1.0})[0], odds - 2, atol=0.15)


def test_a_patient_and_a_twin_tumour_stay_in_one_fold():
    names = ["a/before", "a/after", "b_t1", "b_flair", "c", "d", "e", "f", "g"]
    sources = [Source("glioma", name, (), None) for name in names]
    tumours = dict(zip(sources[4:], np.eye(5, dtype=bool)[[0, 1, 2, 3, 0]], strict=True))
    folds = list(folds_of(sources, tumours).values())
    assert (folds[0], folds[2], folds[4]) == (folds[1], folds[3], folds[8])
    assert set(folds) == {0, 1, 2, 3}
