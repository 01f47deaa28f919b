import numpy as np
import pytest
from scipy import ndimage as ndi

import napari_brainseg as bs
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head


def quick(**options):
    return generate_head(**{"spacing": 3.0, "contrasts": ["flair"], **options})


def centre_mm(head, mask):
    return head.affine[:3] @ [*ndi.center_of_mass(mask), 1]


def test_the_sample_is_always_the_same(sample):
    again = bs.sample(spacing=2.0)
    assert list(sample.scan.images) == ["flair", "t2", "t1ce", "t1"]
    np.testing.assert_array_equal(again.scan.images["t1"], sample.scan.images["t1"])
    assert np.unique(sample.truth.labels).tolist() == [0, 1, 2, 3]
    with pytest.raises(bs.InputError, match="spacing must be"):
        bs.sample(spacing=0)


def test_contrasts_are_ordered_as_in_mri():
    head = generate_head(contrasts=["t1", "t2", "flair", "t1ce", "pd"])
    parts = {name: head.tumour == n for n, name in enumerate(["necrosis", "oedema", "rim"], 1)}
    for n, name in enumerate(["csf", "grey", "white"], 1):
        parts[name] = (head.tissue == n) & (head.tumour == 0)
    for contrast, rising in {
        "t1": "csf grey white",
        "t2": "white grey oedema csf",
        "flair": "csf white grey oedema",
        "t1ce": "necrosis white rim",
        "pd": "white grey",
    }.items():
        medians = [np.median(head.images[contrast][parts[name]]) for name in rising.split()]
        assert medians == sorted(medians), contrast


def test_one_seed_is_one_person_at_any_spacing():
    heads = [quick(spacing=spacing) for spacing in (3.0, (2, 2, 6))]
    brain, tumour = np.transpose(
        [
            [np.count_nonzero(m) * np.prod(h.spacing) / 1000 for m in (h.brain, h.tumour)]
            for h in heads
        ]
    )
    assert 1200 < brain[0] < 1700
    assert (brain[1], tumour[1]) == pytest.approx((brain[0], tumour[0]), rel=0.05)
    assert not np.array_equal(heads[0].tissue, quick(rng=1).tissue)


def test_tumours_lie_where_they_were_put():
    assert not quick(tumours=()).tumour.any()
    small = [Tumour((x, 20, 20), radius=8, oedema=3, enhancing=x > 0) for x in (-30, 30)]
    head = quick(tumours=small)
    assert ndi.label(head.tumour, np.ones((3, 3, 3)))[1] == 2
    assert centre_mm(head, head.tumour == 3)[0] == pytest.approx(28, abs=5)


def test_lesions_lie_in_white_matter():
    head = quick(tumours=(), lesions=8)
    assert 4 <= ndi.label(head.lesions)[1] <= 10
    assert (head.tissue[head.lesions > 0] == 3).all()


def test_pose():
    plain, moved = quick(), quick(tilt=(0, 0, 20), shift=(0, 0, -6))
    before, after = (centre_mm(head, head.tumour > 0) - (0, -13, 10) for head in (plain, moved))
    turn = np.angle(complex(*after[:2]) / complex(*before[:2]), deg=True)
    assert (turn, after[2] - before[2]) == pytest.approx((20, -6), abs=3)


def test_noise_and_stripping():
    clean, noisy = (quick(noise=noise, scalp=False) for noise in (0, 0.05))
    np.testing.assert_array_equal(noisy.images["flair"] > 0, noisy.brain)
    grey = clean.tissue == 2
    noise = (noisy.images["flair"] - clean.images["flair"])[grey].std()
    assert noise / np.median(clean.images["flair"][grey]) == pytest.approx(0.05, rel=0.15)
