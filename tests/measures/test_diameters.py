import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel.eulerangles import euler2mat
from phantoms import ball
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.api.result import Result
from napari_brainseg.core.evaluate.diameters import diameters
from napari_brainseg.core.evaluate.distance import longest_diameter
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.core.grid import Grid


def on_grid(labels, linear=(1, 1, 1), names=TUMOUR_PARTS, kind="tumour"):
    affine = np.eye(4)
    affine[:3, :3] = np.diag(linear) if np.ndim(linear) == 1 else linear
    grid = Grid(labels.shape, affine, sized=True, oriented=True)
    return Result(labels.astype(np.uint8), grid, kind, names)


@settings(max_examples=15)
@given(
    long=st.floats(24, 44),
    short=st.floats(8, 18),
    angle=st.floats(0, np.pi),
    spacing=st.tuples(st.floats(0.5, 1.2), st.floats(0.5, 1.2), st.floats(1, 3)),
    order=st.permutations(range(3)),
    signs=st.tuples(*[st.sampled_from([1, -1])] * 3),
    tilt=st.tuples(*[st.floats(-0.35, 0.35)] * 3),
)
def test_an_ellipsoid_on_any_grid(long, short, angle, spacing, order, signs, tilt):
    x, y, z = np.ix_(*(np.arange(-(30 // step), 30 // step + 1) * step for step in spacing))
    u, v = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    # It is longest from foot to head, which no axial diameter may see.
    inside = (2 * u / long) ** 2 + (2 * v / short) ** 2 + (z / 27) ** 2 <= 1
    stored = np.flip(inside, tuple(np.flatnonzero(np.less(signs, 0)))).transpose(order)
    linear = (euler2mat(*tilt) * spacing * signs)[:, order]

    (row,) = bs.describe(on_grid(3 * stored, linear)).to_dict("records")
    voxel = max(spacing[:2])
    assert row["long_mm"] == pytest.approx(long, abs=voxel)
    assert row["perpendicular_mm"] == pytest.approx(short, abs=1.2 * voxel)
    assert row["volume_ml"] == pytest.approx(np.pi / 6 * long * short * 54 / 1000, rel=0.04)
    assert row["enhancing_ml"] == row["volume_ml"]


def test_a_convex_shape_has_the_diameter_of_its_hull():
    disc = ball((40, 50), (19.3, 14.1), 12.4, (1, 0.6))
    found = diameters(disc[..., None], steps=np.diag([1, 0.6]))
    assert found.long == pytest.approx(longest_diameter(disc, spacing=(1, 0.6)))


@given(st.integers(0, 1000))
def test_the_lines_cross_at_right_angles_and_stay_inside(seed):
    noise = ndi.gaussian_filter(np.random.default_rng(seed).normal(size=(40, 40, 3)), (3, 3, 0))
    mask, steps = noise > 0.02, np.array([[0.8, 0.1, 0], [0, 1.1, 0.3]])
    found = diameters(mask, steps=steps)
    long, across = np.diff(found.ends[..., :2], axis=1)[:, 0] @ steps
    assert long @ across == pytest.approx(0, abs=1e-6)
    assert np.linalg.norm([long, across], axis=1) == pytest.approx(found[:2])
    away = ndi.distance_transform_edt(~np.pad(mask[..., int(found.ends[0, 0, 2])], 1))
    for line in found.ends[..., :2]:
        assert away[tuple(np.rint(np.linspace(*line, 200) + 1).astype(int).T)].max() <= 1


# At 14, two chords that touch the hole meet at right angles.
@pytest.mark.parametrize("hole", [14, 17])
def test_diameters_do_not_cross_necrosis_but_the_cores_do(hole):
    shape, centre = (120, 120), (30, 30)
    disc = [ball(shape, centre, radius, (0.5, 0.5)) for radius in (hole, 20, 28)]
    labels = np.repeat(np.select(disc, [1, 3, 2])[..., None], 4, axis=2)
    row = bs.describe(on_grid(labels, (0.5, 0.5, 2))).iloc[0]
    # The longest chord of a ring touches its hole.
    assert row["long_mm"] == pytest.approx(2 * np.sqrt(20**2 - hole**2), abs=1.5)
    assert row["perpendicular_mm"] < 10
    assert not row["measurable"]
    assert row[["core_long_mm", "core_perpendicular_mm"]].tolist() == pytest.approx([40, 40], abs=1)
    volumes = np.pi * np.diff([0, hole**2, 20**2, 28**2]) * 8 / 1000
    assert row[["necrotic_ml", "enhancing_ml", "oedema_ml"]].tolist() == pytest.approx(
        volumes, 0.02
    )


def test_a_nodule_goes_before_a_longer_rim():
    labels = np.zeros((50, 50, 4))
    labels[5:45, 24:27, 0] = 3
    labels[..., 1:3] = 3 * ball((50, 50), (25, 25), 6.5)[..., None]
    row = bs.describe(on_grid(labels)).iloc[0]
    assert row["measurable"]
    assert row["long_mm"] == pytest.approx(13, abs=1)


def test_a_wedge_is_measured_at_its_wide_end():
    along, across = np.indices((80, 40))
    wedge = np.abs(across - 19.5) <= np.minimum(along * 12 / 68, (79 - along) * 12 / 11)
    assert diameters(wedge[..., None], steps=np.eye(2)).perpendicular == pytest.approx(24, abs=1)


@pytest.mark.parametrize(
    ("width", "slices", "thickness", "measurable"),
    [(11, 2, 5, True), (9, 2, 5, False), (11, 1, 5, False), (11, 2, 6, False), (13, 2, 6, True)],
)
def test_what_is_measurable(width, slices, thickness, measurable):
    labels = np.zeros((80, 80, 4))
    labels[..., :slices] = 3 * ball((80, 80), (20, 20), width / 2, (0.5, 0.5))[..., None]
    assert bs.describe(on_grid(labels, (0.5, 0.5, thickness)))["measurable"][0] == measurable


def test_other_tools_labels():
    labels = np.zeros((30, 30, 8), np.uint8)
    labels[2:22, 2:22, 2:6], labels[4:8, 4:8, 2:6], labels[26:, 26:, 2:6] = 2, 3, 4
    with pytest.raises(bs.InputError, match="State its numbering"):
        bs.describe(labels)
    table = bs.describe(labels, numbering="4=none", spacing=(1, 1, 1))
    assert table[["volume_ml", "enhancing_ml"]].to_numpy().tolist() == [[1.6, 0.064]]
    assert len(bs.describe(labels, kind="lesions")) == 2

    # One value is all enhancing, unless the labels say that it is oedema.
    assert bs.describe(2 * (labels == 3), spacing=(1, 1, 1))["long_mm"][0] == pytest.approx(5)
    assert bs.describe(on_grid(2 * (labels == 3)))["long_mm"].isna().all()
    with pytest.raises(bs.InputError, match="hold no lesions"):
        bs.describe(on_grid(labels > 0, kind="mask", names={1: "brain"}))


def test_a_picture_has_no_millimetres_and_no_side():
    labels = ball((64, 64), (20, 40), 10)
    row = bs.describe(labels, 100.0 * ball((64, 64), (32, 32), 28) + 50 * labels).iloc[0]
    assert (row["area_px"], row["side"], row["lobe"]) == (labels.sum(), "unknown", "unknown")
    assert row["long_px"] == pytest.approx(21, abs=0.5)
    assert row.filter(regex="_m[lm]2?$|^measurable").isna().all()
