"""What a clustering shows of how it came about."""

import numpy as np
import pytest
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_rand_score

import napari_brainseg as bs
from napari_brainseg.plugin.figures import cluster_plots, render
from napari_brainseg.render.colours import colour_number

LEVELS = np.repeat([100.0, 200, 320], 12)
SCAN = bs.read(t1=LEVELS + np.random.default_rng(0).normal(0, 25, (36, 36)))
IMAGE = SCAN.images["t1"]


def drawn(result, title):
    cluster_plots(SCAN, result)[title](figure := Figure())
    return figure.axes


def test_the_histogram_has_the_centres_and_bezdeks_memberships():
    result = bs.cluster(SCAN, "fcm", 3)
    above, below = drawn(result, "Histogram")
    centres = [line.get_xdata()[0] for line in below.lines]
    assert centres == pytest.approx([100, 200, 320], abs=5)
    for number, curve in enumerate(above.lines[:3]):
        nearness = (curve.get_xdata()[:, None] - centres) ** -2.0
        assert curve.get_ydata() == pytest.approx(nearness[:, number] / nearness.sum(1), abs=0.02)
    assert len(drawn(bs.cluster(SCAN, "kmeans", 3), "Histogram")) == 1


@pytest.mark.parametrize("method", ["som", "amsom", "som-fkm", "amsom-fkm"])
def test_each_unit_of_the_lattice_has_the_colour_of_its_voxels(method):
    result = bs.cluster(SCAN, method, 3, side=4)
    edges, units = drawn(result, "Lattice")[0].collections
    alike = np.abs(IMAGE.ravel() - result.details["prototypes"]).argmin(axis=1)
    expected = [colour_number(label) for label in result.labels.ravel()[alike]]
    assert list(map(to_hex, units.get_facecolors())) == expected
    if not method.startswith("a"):
        lengths = np.linalg.norm(np.diff(edges.get_segments(), axis=1), axis=-1)
        assert lengths.ravel().tolist() == [1] * 2 * 4 * 3


def test_kumars_pipeline_shows_its_means_and_its_lattice():
    result = bs.segment(SCAN, "amsom-texture", as_published=True, mask=IMAGE > 0, insist=True)
    (axes,) = drawn(result, "Histogram")
    assert [line.get_xdata()[0] for line in axes.lines] == pytest.approx([100, 200, 320], abs=25)
    _, units = drawn(result, "Lattice")[0].collections
    assert set(map(to_hex, units.get_facecolors())) == set(map(colour_number, (1, 2, 3)))


def test_any_solution_of_the_front_can_be_taken():
    best = bs.cluster(SCAN, "mcmoclust", "auto", steps=2)
    archive = best.details["archive"]
    other = next(n for n, row in enumerate(archive) if row["n_clusters"] != len(best.names))
    taken = bs.cluster(SCAN, "mcmoclust", "auto", steps=2, solution=other)
    assert [row["sym"] for row in taken.details["archive"]] == [row["sym"] for row in archive]
    means = [IMAGE[taken.labels == label].mean() for label in taken.names]
    assert means == pytest.approx(archive[other]["centres"][:, 0], abs=3)
    assert adjusted_rand_score(best.labels.ravel(), taken.labels.ravel()) < 1
    with pytest.raises(bs.InputError, match=f"from 0 to {len(archive) - 1} here"):
        bs.cluster(SCAN, "mcmoclust", "auto", steps=2, solution=99)

    # On a screen of double density, each point to click lies on a dot of its k.
    pixels, places = render(cluster_plots(SCAN, best)["Pareto front"], (340, 200), "#ffffff", 2)
    across, down = np.rint(2 * places[other]).astype(int)
    colour = to_rgb(colour_number(archive[other]["n_clusters"]))
    assert pixels[down, across, :3] == pytest.approx(255 * np.array(colour), abs=2)
