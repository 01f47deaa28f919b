"""Ignoring an expected warning without changing the host program's filters for good."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import RLock
from typing import Any

# Held around a library's own `catch_warnings` where two of our threads may reach it at once.
filters_lock = RLock()


@contextmanager
def ignoring(category: type[Warning] = Warning, message: str = "") -> Iterator[None]:
    """Ignore the warnings of a category whose text starts with a pattern, on any thread.

    `warnings.catch_warnings` puts back the whole list of filters as it found it, which undoes or
    revives what other threads did meanwhile. This adds one filter, and removes only that.
    """
    entry = ("ignore", re.compile(message), category, None, 0)
    with filters_lock:
        filters: Any = warnings.filters
        filters.insert(0, entry)
    try:
        yield
    finally:
        # Another thread's `catch_warnings` may have made a copy the current list.
        with filters_lock:
            current: Any = warnings.filters
            for each in [filters] if current is filters else [filters, current]:
                with suppress(ValueError):
                    each.remove(entry)
