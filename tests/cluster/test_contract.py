"""What every clustering method promises."""

import numpy as np
import pytest
from clustering_data import BLOB_CENTRES, blobs, examples_for, revealed, slabs
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from napari_brainseg import InputError
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.cluster.fitting import fit
from napari_brainseg.core.cluster.images import cluster_image
from napari_brainseg.core.cluster.model import CHUNK
from napari_brainseg.core.progress import listening

SOFT = {"fcm", "fkm", "em", "som-fkm", "amsom-fkm", "fuzzy-vgaps"}

pytestmark = pytest.mark.parametrize("method", METHODS)


def quick(method):
    """Options that shorten the searches, for tests of other things than their quality."""
    return {name: 2 for name in ("steps", "generations") if name in METHODS.options(method)}


@pytest.mark.parametrize(("shape", "channels"), [((30, 20), 1), ((9, 8, 7), 2)])
def test_contract(method, shape, channels):
    image, truth = slabs(shape, noise=5)
    images = [image, 1000 - 3 * np.roll(image, 1, axis=1)][:channels]
    mask = np.ones(shape, bool)
    mask[:, :2] = False
    strokes = examples_for(method, truth * mask)
    for array in (*images, mask):
        array.flags.writeable = False
    global_state = np.random.get_state()[1].copy()  # noqa: NPY002

    found, again = (
        cluster_image(images, method, 3, mask=mask, strokes=strokes, rng=5, **quick(method))
        for _ in range(2)
    )

    assert found.labels.dtype == np.uint8
    assert_array_equal(found.labels, truth * mask)
    assert_array_equal(found.details["centres"], again.details["centres"])
    assert_allclose(found.details["centres"][:, 0], [100, 200, 300], atol=3)
    assert list(found.names) == [1, 2, 3]
    assert found.notes == ()
    assert_array_equal(np.random.get_state()[1], global_state)  # noqa: NPY002
    assert (found.probabilities is not None) == (method in SOFT)
    if found.probabilities:
        shares = found.probabilities()
        assert_allclose(shares.sum(axis=0), mask, atol=1e-6)
        assert_array_equal((shares.argmax(axis=0) + 1) * mask, found.labels)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.slow
def test_blobs_are_counted_and_recovered(method, channels):
    points, truth = blobs(channels)
    # On one channel nearly every mirror point has neighbours, so FSym cannot count clusters.
    count = 3 if (method, channels) == ("fuzzy-vgaps", 1) else "auto"
    # Seven adaptive maps of several channels would take long, and show nothing new.
    count = 3 if method.startswith("amsom") and channels == 3 else count
    model = fit(points, method, count, known=examples_for(method, truth + 1))
    assert_allclose(model.centres, BLOB_CENTRES[:, :channels], atol=0.02)
    assert adjusted_rand_score(truth, model.predict(points)) > 0.95


def test_strokes_give_the_number_of_clusters(method):
    truth = np.repeat([1, 2, 3, 4], 100).reshape(20, 20)
    image = truth + np.random.default_rng(0).normal(0, 0.05, truth.shape)
    strokes = np.array([0, 9, 2, 700, 5])[revealed(truth)]
    assert_array_equal(
        cluster_image([image], method, strokes=strokes, **quick(method)).labels, truth
    )


def test_fewer_known_classes_than_clusters(method):
    points, truth = blobs(1, 600)
    known = revealed(np.array([1, 0, 2])[truth])
    model = fit(points, method, 3, known=known, **quick(method))
    assert adjusted_rand_score(truth, model.predict(points)) > 0.95


@pytest.mark.parametrize("level", [1500, -1e4, 1e30])
def test_a_few_outliers_capture_no_centre(method, level):
    image, truth = slabs(noise=5)
    image[7, 0, :12] = level
    strokes = examples_for(method, truth * (image != np.float32(level)))
    found = cluster_image([image], method, 3, strokes=strokes, **quick(method))
    assert_allclose(found.details["centres"].ravel(), [100, 200, 300], atol=3)
    assert_array_equal(found.labels[:, 1:], truth[:, 1:])
    assert (found.labels[7, 0, :12] == (3 if level > 0 else 1)).all()
    assert "outlying voxels" in found.notes[0]


@settings(max_examples=6)
@given(
    values=st.lists(st.integers(0, 20), min_size=2, max_size=12, unique=True),
    repeats=st.sampled_from([1, 3, 3000]),
    k=st.integers(2, 5),
)
def test_any_few_values_can_be_clustered(method, values, repeats, k):
    points = np.array(values + values[:1] * repeats)
    known = np.zeros(len(points), int)
    known[:2] = [1, 2]
    known = None if examples_for(method, known) is None else known
    if k > len(values):
        with pytest.raises(InputError, match="distinct intensities"):
            fit(points, method, k, known=known)
        return
    model = fit(points, method, k, known=known, **quick(method))
    assert model.centres.shape == (k, 1)
    assert (np.diff(model.centres.ravel()) >= 0).all()
    assert min(values) - 1e-6 <= model.centres.min() <= model.centres.max() <= max(values) + 1e-6


@settings(max_examples=3)
@given(
    axes=st.permutations(range(3)),
    flip=st.integers(0, 2),
    gain=st.sampled_from([0.0137, 3.3, 1e6]),
    channels=st.integers(1, 2),
)
def test_order_and_scale_do_not_matter(method, axes, flip, gain, channels):
    # Overlapping classes of whole numbers: many ties, and many voxels near each boundary.
    image, truth = slabs((18, 32, 32), noise=30)
    images = [(image / 4).round(), (np.roll(image, 5, axis=1) / 4).round()][:channels]
    strokes = examples_for(method, truth)

    def turned(array):
        return None if array is None else np.flip(array, flip).transpose(axes).copy()

    options = quick(method) | ({"epochs": 10} if "som" in method else {})
    plain = cluster_image(images, method, 3, strokes=strokes, **options).labels
    moved = [turned(each.astype(float) * gain + 7) for each in images]
    other = cluster_image(moved, method, 3, strokes=turned(strokes), **options).labels
    assert_array_equal(other, turned(plain))


def test_threads_do_not_matter(method):
    points, truth = blobs()
    points += np.random.default_rng(0).normal(0, 0.1, points.shape)
    options = quick(method) | ({"epochs": 5} if "som" in method else {})
    answers = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            model = fit(points, method, 3, known=examples_for(method, truth + 1), **options)
            answers.append(model.predict(points))
    assert_array_equal(*answers)


def test_thresholds_label_as_the_rule_does(method):
    image, truth = slabs((30, 40, 40), noise=40)
    values = image.ravel()
    model = fit(values, method, 4, known=examples_for(method, truth.ravel()), **quick(method))
    assert len(values) > CHUNK
    by_rule = np.concatenate([model.predict(half) for half in np.split(values, 2)])
    assert_array_equal(model.predict(values), by_rule)


def test_can_be_cancelled(method):
    def cancel(stage):
        if stage.startswith("Fitting"):
            raise KeyboardInterrupt

    points, truth = blobs(1, 300)
    with listening(cancel), pytest.raises(KeyboardInterrupt):
        fit(points, method, 3, known=examples_for(method, truth + 1))


def test_bad_options_are_refused_with_their_range(method):
    points, _ = blobs(1, 300)
    with pytest.raises(InputError, match="has no option 'colour'"):
        fit(points, method, colour=1)
    for name in METHODS.options(method):
        # The archive's size limits a solution, and is known only after the search.
        unbounded = {"as_published": "true or false", "solution": ".* at least 0"}
        allowed = unbounded.get(name, r".* at most \d+")
        with pytest.raises(InputError, match=rf"{name} must be {allowed}, not -1"):
            fit(points, method, **{name: -1})
