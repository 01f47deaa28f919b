import numpy as np

from atlas.build_template import exact_maps
from napari_brainseg.core.registration.template import STEPS, template


def test_the_shipped_template_is_nilearns_to_within_a_step():
    maps, affine = exact_maps()
    np.testing.assert_allclose(template().affine, affine)
    for name, steps in STEPS.items():
        assert np.abs(template().maps[name] - maps[name]).max() < 1 / steps
