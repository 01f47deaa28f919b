"""What every pipeline promises."""

from functools import cache

import numpy as np
import pytest
from phantoms import dice

import napari_brainseg as bs
from napari_brainseg.core import progress
from napari_brainseg.core.phantom.head import generate_head
from napari_brainseg.core.pipelines import PIPELINES

pytestmark = pytest.mark.parametrize("pipeline", PIPELINES)


class Case:
    """A generated head whose arrays cannot be written, and each pipeline's first result on it."""

    def __init__(self, head, where):
        images = {name: image[where] for name, image in head.images.items()}
        for image in images.values():
            image.flags.writeable = False
        self.brain, self.tumour = head.brain[where], head.tumour[where] > 0
        self.scan = bs.read(**images, spacing=head.spacing[: self.brain.ndim])
        self.result = cache(lambda pipeline: bs.segment(self.scan, pipeline))


@pytest.fixture(scope="module", params=["slice", "volume"])
def case(request):
    if request.param == "volume":
        return Case(generate_head(spacing=(2.5, 2.5, 3.0)), ...)
    head = generate_head(spacing=(1.5, 1.5, 6.0), contrasts=("flair", "t1"))
    return Case(head, np.s_[..., np.count_nonzero(head.tumour, axis=(0, 1)).argmax()])


def test_labels_are_named_integers_on_the_input_grid(pipeline, case):
    result = case.result(pipeline)
    assert result.labels.shape == case.brain.shape
    assert result.labels.dtype == np.uint8
    assert set(np.unique(result.labels)) <= {0, *result.names}
    assert all(stage.shape == case.brain.shape for stage in result.stages.values())
    assert all(result.captions[name].endswith(".") for name in result.stages)
    if result.probabilities is not None:
        assert result.probabilities.shape[1:] == case.brain.shape
        assert 0 <= result.probabilities.min() <= result.probabilities.max() <= 1 + 1e-6


def test_it_finds_what_it_is_for(pipeline, case):
    result = case.result(pipeline)
    if result.kind == "lesions":
        assert result.labels[case.tumour].any()  # oedema is as bright as any lesion
    else:
        assert dice(result.labels, case.tumour if result.kind == "tumour" else case.brain) > 0.7


def test_its_history_repeats_it(pipeline, case, afresh):
    first = case.result(pipeline)
    again = bs.segment(case.scan, **first.history[-1]["options"])
    np.testing.assert_array_equal(again.labels, first.labels)


def test_it_stays_inside_a_given_mask(pipeline, case):
    mask = case.brain.copy()
    mask[: np.argwhere(case.tumour)[:, 0].min() + 3] = False
    labels = bs.segment(case.scan, pipeline, mask=mask).labels
    assert not labels[~mask].any()


def test_painted_voxels_keep_their_value(pipeline, case):
    strokes = np.zeros(case.brain.shape, np.uint8)
    strokes.flat[np.flatnonzero(case.brain & ~case.tumour)[500:505]] = 1
    strokes.flat[np.flatnonzero(case.tumour)[100:105]] = 2
    result = bs.segment(case.scan, pipeline, strokes=strokes)
    if result.kind == "tissue":
        assert any("strokes were not used" in note for note in result.notes)
    else:
        assert result.labels[strokes == 1].all()
        assert not result.labels[strokes == 2].any()


def test_it_can_be_cancelled(pipeline, case, afresh):
    def cancel(stage):
        raise InterruptedError

    with progress.listening(cancel), pytest.raises(InterruptedError):
        bs.segment(bs.read(**case.scan.images), pipeline)


def test_bad_options_are_refused_with_what_is_allowed(pipeline):
    assert PIPELINES.summary(pipeline)
    with pytest.raises(bs.InputError, match="has no option 'colour'"):
        bs.segment(np.eye(9), pipeline, colour=1)
    for name, option in PIPELINES.options(pipeline).items():
        with pytest.raises(bs.InputError, match=f"{name} must be {option.allowed}"):
            bs.segment(np.eye(9), pipeline, **{name: -7})


def test_noise_is_no_head(pipeline):
    with pytest.raises(bs.InputError, match="head"):
        bs.segment(bs.read(flair=np.random.default_rng(0).random((96, 96))), pipeline)
