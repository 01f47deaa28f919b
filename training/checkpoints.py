"""Keeping each finished step, so that a stopped run goes on from there."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import joblib

T = TypeVar("T")


def resumed(path: Path, make: Callable[[], T]) -> T:
    """What `make` gave in an earlier run or, if none got that far, gives now."""
    if path.exists():
        return joblib.load(path)
    made, partial = make(), path.with_suffix(".part")
    joblib.dump(made, partial)
    partial.replace(path)
    return made
