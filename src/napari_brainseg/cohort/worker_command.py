"""One worker of a local cluster: it serves no web pages, and ends with the batch's process.

The arguments are that process's id, the scheduler's address, the cluster's scratch folder, and a
file to create once the scheduler has admitted the worker.
"""

import asyncio
import os
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import distributed
import psutil

LOOPBACK = "127.0.0.1"
_POLL_SECONDS = 0.2
_START_SECONDS, _FINISH_SECONDS = 120, 10


class Worker(distributed.Worker):
    """Dask opens an HTTP port even with no dashboard, and TLS does not guard it."""

    def start_http_server(self, routes: Any, *args: Any, **options: Any) -> None:
        super().start_http_server([], *args, **options)
        self.http_server.stop()


def _end_with(driver: int, scratch: str) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(driver)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_SECONDS)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


async def _work(address: str, scratch: str, admitted: str) -> None:
    """Work until the scheduler is lost or a signal comes. A running case has time to finish."""
    worker = await Worker(
        address,
        nthreads=1,
        # Dask cannot spill a running case's arrays, so a limit could only pause a sound case.
        memory_limit=0,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        local_directory=scratch,
        death_timeout=_START_SECONDS,
    )
    loop = asyncio.get_running_loop()

    def close(*_: Any) -> None:
        asyncio.run_coroutine_threadsafe(worker.close(timeout=_FINISH_SECONDS), loop)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, close)
    Path(admitted).touch()
    await worker.finished()
    os._exit(0)  # Unloading the libraries would keep the batch waiting for half a second.


if __name__ == "__main__":
    driver, address, scratch, admitted = sys.argv[1:]
    threading.Thread(target=_end_with, args=(int(driver), scratch), daemon=True).start()
    asyncio.run(_work(address, scratch, admitted))
