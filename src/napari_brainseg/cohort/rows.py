"""Building a table of many rows without ever holding it twice."""

import sys
from array import array
from collections.abc import Mapping
from math import isnan, nan
from typing import Any

import numpy as np
import pandas as pd


class Rows:
    """Rows of JSON's values, kept by column. As dicts they would take ten times the memory."""

    def __init__(self) -> None:
        self._columns: dict[str, Any] = {}
        self._not_whole: set[str] = set()
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def append(self, row: Mapping[str, Any]) -> None:
        """A row may lack columns, or bring new ones."""
        for name in row:
            if name not in self._columns:
                self._columns[name] = array("d", [nan]) * self._count
                if self._count:
                    self._not_whole.add(name)
        for name, cells in self._columns.items():
            value = row.get(name)
            if type(value) is not int:
                self._not_whole.add(name)
            if isinstance(cells, array):
                if value is None or type(value) in (int, float):
                    cells.append(nan if value is None else value)
                    continue
                cells = self._columns[name] = [None if isnan(each) else each for each in cells]
            cells.append(sys.intern(value) if type(value) is str else value)
        self._count += 1

    def taken(self) -> pd.DataFrame:
        """The table, which takes over the cells."""
        columns = {}
        for name in list(self._columns):
            cells = self._columns.pop(name)
            if isinstance(cells, array):
                cells = np.frombuffer(cells)
                cells = cells if name in self._not_whole else cells.astype(np.int64)
            columns[name] = pd.Series(cells, copy=False)
        return pd.DataFrame(columns, copy=False)
