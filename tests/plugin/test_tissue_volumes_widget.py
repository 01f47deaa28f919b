import pytest
from driving import click

import napari_brainseg as bs
from napari_brainseg.plugin.widgets.evaluate import EvaluateWidget


def test_evaluate_lists_the_volumes_of_tissues(qtbot, viewer, dock, sample):
    scan = bs.read(t1=sample.scan.to_nibabel("t1"))
    result = bs.segment(scan, "tissue")
    sample.scan.add_to(viewer)
    result.add_to(viewer)
    widget = dock(EvaluateWidget)
    click(qtbot, widget)
    expected = bs.measure(result)
    for column in ("partial_volume_ml", "normalised_brain_ml", "left_ventricle_ml", "lesion_ml"):
        assert widget.table.frame[column].tolist() == pytest.approx(expected[column].tolist())
