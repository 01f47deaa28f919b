"""A worker has one thread and a single run has all the cores, yet they must agree."""

import os
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import napari_brainseg as bs
from napari_brainseg.api.preparation import prepare
from napari_brainseg.core.anatomy.volume import anatomy_of
from napari_brainseg.core.threads import in_parallel, meanwhile, one_blas_thread, usable_threads


@pytest.mark.parametrize(
    "run",
    [
        lambda scan: bs.segment(scan).labels,
        lambda scan: bs.segment(scan, "tissue").labels,
        lambda scan: bs.brain_mask(scan).labels,
        lambda scan: anatomy_of(prepare(scan).head).to_template,
        lambda scan: bs.preprocess(scan, bias=True, denoise="gaussian").images["t1"],
    ],
    ids=["tumour", "tissue", "brain_mask", "registration", "preprocess"],
)
def test_the_number_of_threads_changes_nothing(sample, run, monkeypatch, afresh):
    results = []
    for threads in (1, 2):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        with threadpool_limits(threads):
            results.append(run(replace(sample.scan)))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("cores", [1, 2, 8])
def test_parallel_work_keeps_its_order_and_raises_its_errors(cores, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("napari_brainseg.core.threads._usable_cores", lambda: cores)
    assert in_parallel(str, range(50)) == [str(number) for number in range(50)]
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda number: 1 / number, [3, 2, 0, 1])


def test_a_worker_uses_only_its_own_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with meanwhile(threading.get_ident) as other:
        used = {other(), *in_parallel(lambda _: threading.get_ident(), range(9))}
    assert used == {threading.get_ident()}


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


@pytest.mark.skipif(sys.platform != "linux", reason="needs affinity and cgroups")
@pytest.mark.parametrize(
    "limit",
    [
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])",
        "import dask.system as s; s._try_extract_cgroup_cpu_quota = lambda: (1000, 1000); "
        "s.CPU_COUNT = s.cpu_count(); "
        "import joblib.externals.loky.backend.context as c; c._cpu_count_cgroup = lambda _: 1",
    ],
    ids=["affinity", "quota"],
)
def test_a_job_keeps_to_the_cores_that_it_may_use(limit):
    script = (
        f"import os; os.cpu_count = lambda: 64; {limit}\n"
        "from napari_brainseg.cohort.workers import workers_that_fit\n"
        "from napari_brainseg.core.threads import usable_threads\n"
        "print(usable_threads(), workers_that_fit())"
    )
    environment = os.environ | {"OMP_NUM_THREADS": ""}
    said = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert said.split() == ["1", "1"]


def test_a_scheduler_may_ask_for_fewer_threads(monkeypatch):
    monkeypatch.setattr("napari_brainseg.core.threads._usable_cores", lambda: 64)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert usable_threads() == 2
