"""Timing, memory and printing, shared by every benchmark."""

import argparse
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")


@dataclass
class Table:
    """Rows with the same keys, printed as Markdown."""

    title: str
    rows: list[dict[str, Any]]

    def __str__(self) -> str:
        columns = list(dict.fromkeys(key for row in self.rows for key in row))
        lines = [columns, ["---"] * len(columns)]
        lines += [[_cell(row.get(column, "")) for column in columns] for row in self.rows]
        return f"### {self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass
class Timing(Generic[T]):
    """A call's value, with the wall seconds of its first run and of its best."""

    value: T
    first: float
    best: float


def timed(call: Callable[[], T], *, repeats: int = 3, budget: float = 2.0) -> Timing[T]:
    """Run `call` up to `repeats` times, and no more once `budget` seconds are spent."""
    seconds: list[float] = []
    while len(seconds) < repeats and sum(seconds) < budget:
        start = time.perf_counter()
        value = call()
        seconds.append(time.perf_counter() - start)
    return Timing(value, seconds[0], min(seconds))


def peak_mb(call: Callable[[], Any]) -> float:
    """The most memory that Python and NumPy held for one call, beyond its inputs."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


class Process(NamedTuple):
    seconds: float
    peak_mb: float


# A forked child starts with its parent's peak, so a small go-between starts the command.
_GO_BETWEEN = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def in_new_process(*command: str | Path) -> Process:
    """Wall seconds and peak resident memory of a command, start-up included (Linux, macOS)."""
    said = subprocess.check_output([sys.executable, "-c", _GO_BETWEEN, *map(str, command)])
    seconds, peak = map(float, said.split())
    return Process(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3))


def main(tables: Callable[[Path | None], Iterator[Table]]) -> None:
    """Print one module's tables."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--data", type=Path, help="folder of real scans; see docs/models.md")
    for table in tables(parser.parse_args().data):
        print(table, flush=True)
