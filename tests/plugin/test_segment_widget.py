import re

import lessons
import nibabel as nib
import numpy as np
import pytest
from driving import (
    PLUGIN,
    choose,
    click,
    entries,
    labels_in,
    pick,
    settle,
    slabs,
    write_nifti,
)
from napari.components import ViewerModel

import napari_brainseg as bs
from napari_brainseg.api.sample import sample_of
from napari_brainseg.api.teach import teach
from napari_brainseg.core.phantom.head import generate_head
from napari_brainseg.plugin.widgets.segment import SegmentWidget


def millilitres(widget):
    return float(re.search(r"([\d.]+) mL", widget.controls.headline.text())[1])


def side_marks(viewer):
    marks = (viewer.canvas.overlays[f"brainseg_{side}"] for side in ("left", "right"))
    return "".join(mark.text for mark in marks if mark.visible)


@pytest.fixture(scope="module")
def flair(sample, tmp_path_factory):
    path = tmp_path_factory.mktemp("patient") / "flair.nii"
    return write_nifti(path, sample.scan.images["flair"], sample.scan.grid.affine)


@pytest.fixture
def outlined(qtbot, viewer, dock, flair):
    viewer.open(flair, plugin=PLUGIN)
    widget = dock(SegmentWidget)
    click(qtbot, widget)
    return widget


def test_dropdowns_fill_themselves_until_the_user_chooses(viewer, dock):
    widget = dock(SegmentWidget)
    a, b = (viewer.add_image(slabs()[0], name=name) for name in "ab")
    assert widget.visit.images == {"image": b}
    a.name, b.name = "p_T2w", "p_t1ce"
    assert widget.visit.images == {"t2": a, "t1ce": b}
    choose(widget.contrasts.choosers["flair"], "p_t1ce")
    b.name = "c"
    viewer.layers.remove(a)
    assert widget.visit.images == {"flair": b}
    assert entries(widget.contrasts.choosers["flair"]) == ["(none)", "c"]


def test_a_contrast_stays_chosen_until_a_new_name_says_otherwise(viewer, dock):
    widget = dock(SegmentWidget)
    flair, t2 = (viewer.add_image(slabs()[0], name=name) for name in ("flair", "t2"))
    flair.name = "baseline"
    viewer.add_labels(slabs()[1])
    assert widget.visit.images == {"flair": flair, "t2": t2}
    flair.name = "t1"
    assert widget.visit.images == {"t2": t2, "t1": flair}


def test_one_click_outlines_the_sample(qtbot, viewer, dock, copied_script):
    truth = viewer.open_sample(PLUGIN, "head", spacing=3)[-1].data
    widget = dock(SegmentWidget)
    click(qtbot, widget)
    layer = viewer.layers["sample tumour"]
    found = layer.data > 0
    assert 2 * (found & (truth > 0)).sum() / (found.sum() + (truth > 0).sum()) > 0.7
    assert millilitres(widget) == pytest.approx(found.sum() * 27 / 1000, abs=0.5)
    assert viewer.dims.current_step[0] == found.sum(axis=(1, 2)).argmax()
    assert "oedema" in layer.features["region"].tolist()
    np.testing.assert_array_equal(copied_script(widget)[1].add_to(ViewerModel()).data, layer.data)


def test_a_healthy_head_has_none(qtbot, viewer, dock):
    sample_of(generate_head(spacing=3, tumours=(), contrasts=("flair",))).scan.add_to(viewer)
    widget = dock(SegmentWidget)
    click(qtbot, widget)
    assert widget.controls.headline.text() == "No tumour was found."


def test_a_copied_script_repeats_the_corrections(qtbot, viewer, outlined, copied_script):
    (layer,) = labels_in(viewer)
    editor, before = outlined.editor, layer.data.copy()
    outlined.controls.buttons["Remove"].click()
    editor.tools.press(np.array(editor.display.crosshair, float), 0)
    editor.tools.release()
    settle(qtbot, outlined)
    assert layer.data.sum() < before.sum()
    assert editor.edit.scan is outlined.export.completed.scan
    np.testing.assert_array_equal(copied_script(outlined)[1].add_to(ViewerModel()).data, layer.data)


def test_painting_is_measured_kept_and_saved(qtbot, viewer, outlined, flair, tmp_path, save_as):
    (layer,) = labels_in(viewer)
    before = millilitres(outlined)
    layer.brush_size = 20
    layer.paint((5, 20, 20), 1)
    settle(qtbot, outlined)
    assert before < millilitres(outlined) == pytest.approx(layer.data.sum() * 0.008, abs=0.5)

    save_as(tmp_path / "labels.nii.gz")
    click(qtbot, outlined, outlined.controls.buttons["Save"])
    saved = nib.load(tmp_path / "labels.nii.gz")
    np.testing.assert_allclose(saved.affine, nib.load(flair).affine)
    np.testing.assert_array_equal(saved.dataobj, np.flip(layer.data).T)
    save_as(flair)
    pick(outlined.controls.save_as, "NIfTI…")
    settle(qtbot, outlined)
    assert "is an input" in outlined.controls.message.text()

    click(qtbot, outlined)
    assert len(labels_in(viewer)) == 2
    assert layer.data[5, 20, 20] == 1
    assert layer.name in outlined.warnings.text()
    assert millilitres(outlined) == before

    click(qtbot, outlined, outlined.probability)
    probability = viewer.layers[f"{outlined.export.layer.name} probability"].data
    assert probability[outlined.export.layer.data > 0].mean() > 0.5 > probability.mean()
    click(qtbot, outlined, outlined.probability)
    (kept,) = (each for each in viewer.layers if each.name.endswith("probability"))
    assert not kept.visible
    stale = kept.data
    click(qtbot, outlined)
    assert (kept in viewer.layers, kept.visible, kept.data is stale) == (True, False, False)
    click(qtbot, outlined, outlined.probability)
    assert kept.visible


def test_a_papers_stages_are_optional_layers(qtbot, viewer, dock, sample):
    index = (sample.truth.labels > 0).sum(axis=(0, 1)).argmax()
    image = viewer.add_image(sample.scan.images["flair"][..., index].T, name="flair", scale=(2, 2))
    widget = dock(SegmentWidget)
    choose(widget.pipeline, "hkmfsrt")
    widget.stages.setChecked(True)
    click(qtbot, widget)
    stages = bs.segment(image, "hkmfsrt").stages
    for number, (name, expected) in enumerate(stages.items(), 1):
        layer = viewer.layers[f"flair hkmfsrt stage {number}: {name}"]
        np.testing.assert_array_equal(layer.data, expected)
    assert len(viewer.layers) == 2 + len(stages) > 4


def test_planes_and_sides_are_named_only_where_the_file_says(qtbot, viewer, dock, tmp_path):
    widget = dock(SegmentWidget)
    viewer.open(write_nifti(tmp_path / "t2.nii", slabs()[0]), plugin=PLUGIN)
    bs.cluster(viewer.layers[0], "kmeans", n_clusters=3).add_to(viewer)
    display = widget.editor.display
    for plane, order, marks in [("Coronal", (1, 0, 2), "RL"), ("Sagittal", (2, 0, 1), "AP")]:
        widget.controls.buttons["Plane"].click()
        assert (viewer.dims.order, side_marks(viewer)) == (order, marks)
        assert display.plane_across(display.axis) == plane
    viewer.layers.clear()
    viewer.add_image(slabs()[0])
    viewer.add_labels(slabs()[1])
    assert side_marks(viewer) == display.plane_across(display.axis) == ""


def test_a_result_from_elsewhere_can_be_saved(qtbot, viewer, dock, sample, tmp_path, save_as):
    widget = dock(SegmentWidget)
    widget.present(sample.truth)
    settle(qtbot, widget)
    assert millilitres(widget) == pytest.approx((sample.truth.labels > 0).sum() * 0.008, abs=0.5)
    save_as(tmp_path / "labels.nii")
    click(qtbot, widget, widget.controls.buttons["Save"])
    np.testing.assert_array_equal(nib.load(tmp_path / "labels.nii").dataobj, sample.truth.labels)


def test_insisting_holds_for_one_scan(qtbot, viewer, dock, sample):
    viewer.add_image(sample.scan.images["flair"], name="a_t1", scale=(2, 2, 2))
    widget = dock(SegmentWidget)
    with pytest.raises(AssertionError, match="looks like a FLAIR"):
        click(qtbot, widget)
    widget.shared.fields["insist"].value = True
    click(qtbot, widget)
    assert labels_in(viewer)
    viewer.add_image(sample.scan.images["t1"], name="b_t1", scale=(2, 2, 2))
    assert not widget.shared.values()["insist"]


@pytest.mark.slow
def test_a_taught_model_outlines_and_then_guides_the_strokes(qtbot, viewer, dock, tmp_path):
    cases = lessons.cohort(tmp_path / "cases", [0])
    model = teach(cases, names="7=background,300=mass")
    model.save(tmp_path / "ours.model")
    scan = bs.read(cases / "patient0")
    scan.add_to(viewer)
    widget = dock(SegmentWidget)
    widget.model.setText(str(tmp_path / "ours.model"))
    click(qtbot, widget)
    (layer,) = labels_in(viewer)
    np.testing.assert_array_equal(
        layer.data, bs.segment(scan, model=model).add_to(ViewerModel()).data
    )
    editor, before = widget.editor, np.count_nonzero(layer.data)
    assert (editor.edit.model, editor.tools.brushes) == (model.hash, {300: "mass"})
    widget.controls.buttons["Remove"].click()
    editor.tools.press(np.array(editor.display.crosshair, float), editor.display.axis)
    editor.tools.release()
    settle(qtbot, widget)
    assert np.count_nonzero(layer.data) < before


def test_the_published_form_switches_our_options_off(qtbot, viewer, dock, sample):
    image = viewer.add_image(sample.scan.images["flair"][..., 40].T, name="flair", scale=(2, 2))
    widget = dock(SegmentWidget)
    choose(widget.pipeline, "cluster-contour")
    fields = widget.pipeline.options.form.fields
    fields["least_evidence"].value, fields["as_published"].value = 50, True
    assert fields["method"].enabled
    assert not fields["least_evidence"].enabled
    click(qtbot, widget)
    expected = bs.segment(image, "cluster-contour", as_published=True).labels
    assert expected.any()
    np.testing.assert_array_equal(viewer.layers["flair cluster-contour"].data, expected)
