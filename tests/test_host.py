"""Work in another program's process, such as napari's, leaves its settings as they were."""

import gc
import logging
import os
import warnings

import lessons
import matplotlib as mpl
import numpy as np
from threadpoolctl import threadpool_info

import napari_brainseg as bs
from napari_brainseg.core.quiet import ignoring
from napari_brainseg.plugin.figures import render


def settings():
    root = logging.getLogger()
    return {
        "warnings": list(warnings.filters),
        "environment": dict(os.environ),
        "threads": {each["filepath"]: each["num_threads"] for each in threadpool_info()},
        "gc": (gc.isenabled(), gc.get_threshold()),
        "matplotlib": repr(mpl.rcParams),
        "logging": (root.level, list(root.handlers), logging.root.manager.disable),
        "numpy": np.geterr(),
    }


def test_teaching_changes_no_setting(tmp_path):
    cases = lessons.cohort(tmp_path, range(1))
    with warnings.catch_warnings():  # Libraries add their own filters as they are imported.
        bs.teach(cases)
    before = settings()
    bs.teach(cases)
    assert settings() == before


def test_blocks_that_overlap_as_on_two_threads_leave_only_the_hosts_filter():
    before, first, second = list(warnings.filters), ignoring(), ignoring()
    first.__enter__()
    second.__enter__()
    warnings.filterwarnings("error", "the host's")
    first.__exit__(None, None, None)
    with warnings.catch_warnings(record=True) as shown:
        warnings.warn("Still ignored", stacklevel=1)
    second.__exit__(None, None, None)
    assert not shown
    assert (warnings.filters[0][1].pattern, warnings.filters[1:]) == ("the host's", before)


def test_a_plot_is_inked_without_matplotlibs_global_style():
    before, seen = settings(), []

    def plot(figure):
        figure.subplots().set_title("Volume")
        seen.append(settings()["matplotlib"])

    pixels = render(plot, (200, 150), "#ff0000").pixels
    assert seen == [before["matplotlib"]]
    assert np.unique(pixels[pixels[..., 3] > 128][:, :3], axis=0).tolist() == [[255, 0, 0]]
