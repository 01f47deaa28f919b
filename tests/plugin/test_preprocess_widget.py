import nibabel as nib
import numpy as np
import pytest
from driving import PLUGIN, choose, click, settle, slabs, write_nifti
from scipy import ndimage as ndi

from napari_brainseg.core.filters import FILTERS
from napari_brainseg.plugin.widgets.preprocess import PreprocessWidget

IMAGE = slabs()[0]


@pytest.fixture
def widget(viewer, dock):
    viewer.add_image(IMAGE, name="t1", units="mm")
    return dock(PreprocessWidget)


def test_each_filter_runs_with_only_its_own_options_in_view(qtbot, viewer, widget):
    for name in FILTERS:
        choose(widget.filter, name)
        fields = widget.filter.options.form.fields
        assert list(fields) == list(FILTERS.options(name))
        click(qtbot, widget)
        assert viewer.layers[f"t1 {name}"].metadata["history"][-1]["options"]["denoise"] == name
    choose(widget.step, "Normalise")
    assert not widget.filter.isVisible()
    assert not any(field.native.isVisible() for field in fields.values())
    click(qtbot, widget)
    assert viewer.layers["t1 normalised"].data.std() == pytest.approx(1, abs=0.01)


def test_resampling_keeps_the_field_of_view(qtbot, viewer, dock, tmp_path, save_as, copied_script):
    path = write_nifti(tmp_path / "t1.nii", IMAGE)
    (image,) = viewer.open(path, plugin=PLUGIN)
    widget = dock(PreprocessWidget)
    choose(widget.step, "Resample")
    for size in (1.5, 0.75):
        widget.values.form.fields["resample"].value = size
        click(qtbot, widget)
        (_, output) = viewer.layers
        np.testing.assert_allclose(output.scale, size, rtol=1e-5)
        corners = (layer.data_to_world((-0.5,) * 3) for layer in viewer.layers)
        np.testing.assert_allclose(*corners, atol=1e-4)
    save_as(tmp_path / "fine.nii")
    click(qtbot, widget, widget.export.save_layer)
    saved, original = (
        nib.as_closest_canonical(nib.load(each)) for each in (tmp_path / "fine.nii", path)
    )
    edges = (nib.affines.apply_affine(each.affine, (-0.5,) * 3) for each in (saved, original))
    np.testing.assert_allclose(*edges, atol=1e-4)
    np.testing.assert_array_equal(copied_script(widget)[1].add_to(viewer)[0].data, output.data)
    assert image.data.shape != output.data.shape


def test_the_preview_follows_the_slice_and_the_options(qtbot, viewer, widget):
    choose(widget.filter, "median")
    widget.preview.setChecked(True)
    for index, radius in [(2, 1), (6, 1), (6, 2)]:
        viewer.dims.set_current_step(0, index)
        widget.filter.options.form.fields["radius"].value = radius
        settle(qtbot, widget)
        (_, preview) = viewer.layers
        assert preview.data_to_world((0, 0, 0)) == (index, 0, 0)
        expected = ndi.median_filter(IMAGE[index], 2 * radius + 1)
        np.testing.assert_array_equal(preview.data[0, 2:-2, 2:-2], expected[2:-2, 2:-2])
    assert widget.image.count() == 1
    click(qtbot, widget)
    assert [layer.name for layer in viewer.layers if layer.visible] == ["t1", "t1 median"]
    click(qtbot, widget, widget.preview)
    assert list(viewer.layers)[2:] == [preview]
    assert preview.visible


def test_closing_takes_the_preview_away(qtbot, viewer, widget):
    click(qtbot, widget, widget.preview)
    assert len(viewer.layers) == 2
    widget.close()
    assert len(viewer.layers) == 1


def test_skull_removal_and_alignment(qtbot, viewer, dock, sample):
    flair, t2, *_ = sample.scan.add_to(viewer)
    widget = dock(PreprocessWidget)
    choose(widget.step, "Remove the skull")
    click(qtbot, widget)
    stripped = viewer.layers["sample flair stripped"].data
    assert 1000 < np.count_nonzero(stripped) * 8 / 1000 < 2200

    true = t2.data
    t2.data = np.roll(true, 3, axis=1)
    choose(widget.image, t2.name)
    choose(widget.step, "Align")
    widget.runner.button.click()
    settle(qtbot, widget)
    assert "nothing to align to" in widget.runner.error.text()
    choose(widget.target, flair.name)
    click(qtbot, widget)
    assert np.corrcoef(viewer.layers["sample t2 aligned"].data.ravel(), true.ravel())[0, 1] > 0.97


def test_a_reruns_image_comes_back_into_view(qtbot, viewer, widget):
    for name in ("gaussian", "median", "gaussian"):
        choose(widget.filter, name)
        click(qtbot, widget)
    assert [layer.name.split()[-1] for layer in viewer.layers[1:]] == ["median", "gaussian"]
