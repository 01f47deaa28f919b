"""A generated patient before and after surgery, in whom it is known what was removed."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from phantoms import dice
from scipy import ndimage as ndi
from visits import totals, visit

import napari_brainseg as bs
from napari_brainseg.api.visits.patient import follow_patient
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.measures.change_words import change_in_words

VOXEL_ML = 2.5**3 / 1000


@cache
def operated(tilt=(6, -4, 5), residual=True):
    """The core has become a cavity that looks like its necrosis, but for a part of its rim."""
    scan, truth = visit(tilt=tilt)
    core = np.isin(truth.labels, (1, 3))
    front = np.indices(core.shape)[1] > ndi.center_of_mass(core)[1] + 3
    cavity = core & ~(front & (truth.labels == 3) & residual)
    fluid = {name: np.median(image[truth.labels == 1]) for name, image in scan.images.items()}
    images = {name: np.where(cavity, fluid[name], image) for name, image in scan.images.items()}
    return replace(scan, images=images), np.where(cavity, np.uint8(4), truth.labels)


def test_the_extent_of_resection_from_two_outlines():
    (scan, truth), (later, labels) = visit(), operated()
    dates = ["2024-01-10", "2024-01-12"]
    change = bs.follow(
        scan, later, labels=[truth.labels, labels], numbering="brats2024", dates=dates
    )
    rows = change.resection.set_index("region")
    for region, values in {"enhancing": [3], "non-enhancing": [1, 2], "core": [1, 3]}.items():
        before, left = (np.isin(each, values).sum() * VOXEL_ML for each in (truth.labels, labels))
        expected = 2, before, left, 100 * (1 - left / before), np.sum(labels == 4) * VOXEL_ML
        assert rows.loc[region].tolist() == pytest.approx(expected, rel=1e-4)
    assert totals(change, "whole")["growth_ml_per_month"].isna().all()
    assert f"{rows['resected_percent']['enhancing']:.0f}% resected" in change_in_words(change)[1]
    assert not change.doubts


@pytest.mark.parametrize("given", [True, False])
def test_a_cavity_stays_and_takes_no_tumour_from_the_visit_before(given):
    (scan, truth), (later, labels) = visit(), operated(residual=False)
    named = bs.Result(labels, later.grid, "tumour", TUMOUR_PARTS | {4: "resection cavity"})
    change = follow_patient(
        [scan, later], labels=[None, named if given else None], automatic=[truth, named]
    )
    core = change.resection.set_index("region").loc["core"]
    assert core["before_ml"] == pytest.approx(
        np.isin(truth.labels, (1, 3)).sum() * VOXEL_ML, rel=0.02
    )
    assert core["resected_percent"] == 100
    assert np.array_equal(change.after.labels == 4, labels == 4)


def test_csf_in_the_cores_place_is_a_cavity_at_each_later_visit():
    (scan, truth), (later, labels) = visit(), operated()
    cavity, flair = labels == 4, later.images["flair"]
    later = replace(later, images=later.images | {"flair": np.where(cavity, flair / 10, flair)})
    missed = bs.Result(labels * ~cavity, later.grid, "tumour", TUMOUR_PARTS)
    change = follow_patient([scan, later, later], automatic=[truth, missed, missed])
    assert [dice(each.labels == 4, cavity) > 0.9 for each in change.visits] == [False, True, True]
    left = np.sum(labels == 3) / np.sum(truth.labels == 3)
    found = change.resection.set_index("region")["resected_percent"]["enhancing"]
    assert found == pytest.approx(100 * (1 - left), abs=5)
    assert change.response["reason"][0] == "Before the baseline."


def test_a_cavity_that_was_there_before_is_no_resection():
    (scan, first), (later, labels) = operated((0, 0, 0)), operated()
    mistaken = bs.Result(
        np.where(first == 4, np.uint8(1), first), scan.grid, "tumour", TUMOUR_PARTS
    )
    change = follow_patient(
        [scan, later], labels=[None, labels], automatic=[mistaken], numbering="brats2024"
    )
    assert change.resection.empty
    assert totals(change, "whole")["cavity_ml"][2] == pytest.approx(np.sum(labels == 4) * VOXEL_ML)
