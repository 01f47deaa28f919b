"""A worker has one thread and a single run has all the cores, yet they must agree."""

from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import napari_brainseg as bs
from napari_brainseg.core.threads import one_blas_thread


@pytest.mark.parametrize(
    "run",
    [
        lambda scan: bs.segment(scan).labels,
        lambda scan: bs.segment(scan, "tissue").labels,
        lambda scan: bs.brain_mask(scan).labels,
        lambda scan: bs.preprocess(scan, bias=True, denoise="gaussian").images["t1"],
    ],
    ids=["tumour", "tissue", "brain_mask", "preprocess"],
)
def test_the_number_of_threads_changes_nothing(sample, run):
    results = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            results.append(run(replace(sample.scan)))
    np.testing.assert_array_equal(*results)


def test_the_limit_lasts_until_the_last_user_leaves():
    def threads():
        return min(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")

    with threadpool_limits(2):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == 1
        second.__exit__(None, None, None)
        assert threads() == 2
