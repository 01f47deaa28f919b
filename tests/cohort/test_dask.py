"""Real schedulers and workers, all started here and on loopback."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import dask
import numpy as np
import pandas as pd
import psutil
import pytest
from cohorts import BRAINSEG, load, patients, statuses
from distributed import Client, KilledWorker, Security, rpc

import napari_brainseg as bs
from napari_brainseg.cohort import workers
from napari_brainseg.cohort.runner import CohortRunner

ON_LOOPBACK = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
COUNT = 40


def until(condition):
    deadline = time.monotonic() + 300
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


@contextmanager
def started(*command):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def finished(out):
    return sorted(out.glob("*/thumbnail.png"))


def assert_as_single_runs(cases, out):
    for case in cases.iterdir():
        single = bs.cluster(case / "t1.nii.gz", "fcm", 5, rng=3)
        np.testing.assert_array_equal(load(out / case.name / "labels.nii.gz"), single.labels)


def test_a_killed_worker_loses_nothing(tmp_path):
    cases, out, file = patients(tmp_path / "cases", COUNT), tmp_path / "out", tmp_path / "s.json"
    command = [sys.executable, "-m", "dask"]
    worker = [*command, "worker", f"--scheduler-file={file}", "--no-nanny", "--nthreads=1"]
    with (
        ThreadPoolExecutor() as thread,
        started(*command, "scheduler", "--port=0", f"--scheduler-file={file}", *ON_LOOPBACK),
        started(*worker, "--name=victim", *ON_LOOPBACK) as victim,
        started(*worker, *ON_LOOPBACK),
        Client(scheduler_file=str(file), timeout=300, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=300)
        address = json.loads(file.read_text())["address"]
        known = client.scheduler_info()["workers"]
        doomed = next(each for each in known if known[each]["name"] == "victim")
        running = thread.submit(
            bs.batch, cases, out, method="fcm", n_clusters=5, rng=3, scheduler=address
        )
        until(lambda: running.done() or (len(finished(out)) > 3 and client.processing()[doomed]))
        victim.kill()
        assert len(finished(out)) < COUNT
        frame = running.result(timeout=300)
        assert len(client.nthreads()) == 1
    assert list(statuses(frame).values()) == ["ok"] * COUNT
    assert_as_single_runs(cases, out)


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
def test_an_interrupted_command_is_finished_by_a_plain_script(tmp_path):
    cases, out = patients(tmp_path / "cases", COUNT), tmp_path / "out"
    options = ["--method=fcm", "-k5", "--rng=3", "--workers=2"]
    with started(*BRAINSEG, "batch", cases, "-o", out, *options) as process:
        until(lambda: len(finished(out)) > 3 or process.poll() is not None)
        family = [driver := psutil.Process(process.pid), *driver.children(recursive=True)]
        sockets = [each for member in family for each in member.net_connections()]
        process.send_signal(signal.SIGINT)
        assert process.wait(300) == 130
    listening = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]
    assert len(listening) == 3  # The scheduler and two workers.
    assert set(listening) == {"127.0.0.1"}
    until(lambda: not any(map(is_alive, family)))
    before = statuses(pd.read_csv(out / "metrics.csv"))
    assert set(before.values()) == {"ok", "pending"}
    done = [out / name / "record.json" for name, status in before.items() if status == "ok"]
    times = [path.stat().st_mtime_ns for path in done]

    script = tmp_path / "script.py"
    script.write_text(
        "import napari_brainseg as bs\n"
        "frame = bs.batch('cases', 'out', method='fcm', n_clusters=5, rng=3, workers=1)\n"
        "print(*set(frame['status']))\n"
    )
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True) == "ok\n"
    assert [path.stat().st_mtime_ns for path in done] == times
    assert_as_single_runs(cases, out)


def test_an_interrupt_in_a_finaliser_still_stops_the_run(tmp_path):
    class Interrupts:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    ended = []

    def on_end(task, _):
        ended.append(task)
        Interrupts()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            CohortRunner(1, progress=False).run(abs, deque(range(5)), tmp_path, on_end)
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert len(ended) == 1


def test_only_this_run_can_connect_to_the_local_cluster():
    me = psutil.Process()

    def ports():
        family = [me, *me.children(recursive=True)]
        sockets = [each for member in family for each in member.net_connections()]
        return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}

    async def ask(address, security):
        arguments = security.get_connection_args("client")
        async with rpc(address, connection_args=arguments, timeout=0.5) as server:
            return await server.identity()

    before = ports()
    with workers.local(1) as pool:
        assert dict(pool.run(abs, [1], watch=lambda _: None)) == {1: None}
        ours, kinds = pool.client.security, []
        # It trusts the cluster, so only the cluster can be the one to refuse.
        keyless = Security.temporary()
        keyless.tls_ca_file = ours.tls_ca_file
        for host, port in ports() - before:
            kinds.append(asyncio.run(ask(f"tls://{host}:{port}", ours))["type"])
            for protocol, security in [("tcp", Security()), ("tls", keyless)]:
                with pytest.raises(OSError, match="before comm was established"):
                    asyncio.run(ask(f"{protocol}://{host}:{port}", security))
    assert sorted(kinds) == ["Scheduler", "Worker"]


def test_busy_workers_end_with_a_killed_driver(tmp_path):
    script = (
        "import pathlib, sys, time\n"
        "from napari_brainseg.cohort import workers\n"
        "def work(path): pathlib.Path(path).touch(); time.sleep(120)\n"
        "with workers.local(1) as pool: list(pool.run(work, sys.argv[1:], watch=abs))\n"
    )
    with started(sys.executable, "-c", script, tmp_path / "busy") as driver:
        until((tmp_path / "busy").exists)
        family = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()
        start = time.monotonic()
        until(lambda: not any(map(is_alive, family)))
    assert family
    assert time.monotonic() - start < 10


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_case_that_kills_its_worker_fails_alone():
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), workers.local(1) as pool:
        ends = dict(pool.run(lambda n: n == 2 and os._exit(1), range(5), watch=lambda _: None))
        until(lambda: pool.check() or pool.client.nthreads())
        (settings,) = pool.client.run(lambda: dict(os.environ)).values()
    assert settings["OMP_NUM_THREADS"] == "1"
    assert settings["MALLOC_TRIM_THRESHOLD_"] == os.getenv("MALLOC_TRIM_THRESHOLD_", str(2**28))
    assert isinstance(ends.pop(2), KilledWorker)
    assert ends == dict.fromkeys([0, 1, 3, 4])


def test_local_workers_that_die_at_the_start_are_started_again():
    before = set(psutil.Process().children())
    with workers.local(1) as pool:
        (command,) = set(psutil.Process().children()) - before
        command.kill()
        assert dict(pool.run(abs, [1], watch=lambda _: None)) == {1: None}


def test_workers_that_can_never_start_end_the_run(monkeypatch):
    monkeypatch.setattr(workers.worker_command, "__name__", "no_such_module")
    monkeypatch.setattr(workers, "_POLL_SECONDS", 0.01)
    with workers.local(1) as pool, pytest.raises(RuntimeError, match="no_such_module"):
        list(pool.run(abs, [1], watch=lambda _: None))


@pytest.mark.parametrize(("cores", "gigabytes", "expected"), [(8, 64, 8), (8, 5, 2), (8, 1, 1)])
def test_the_cluster_fits_cores_and_memory(monkeypatch, cores, gigabytes, expected):
    memory = psutil.virtual_memory()._replace(available=gigabytes * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(workers, "MEMORY_LIMIT", 10**12)
    monkeypatch.setattr(workers, "CPU_COUNT", cores)
    assert workers.workers_that_fit() == expected


def test_a_scheduler_that_does_not_answer(tmp_path):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(bs.InputError, match="No Dask scheduler answers"):
            bs.batch(patients(tmp_path / "in", 1), tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()
