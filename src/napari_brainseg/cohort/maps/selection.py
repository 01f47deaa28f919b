"""Which case stands for each subject in a map, and what the subjects are compared by."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from napari_brainseg.cohort.batch.in_template import unusable
from napari_brainseg.cohort.batch.outcomes import Outcome
from napari_brainseg.cohort.batch.records import Index, IndexEntry
from napari_brainseg.cohort.batch.subjects import by_subject, dates_of, order_in_batch
from napari_brainseg.cohort.cases import abridged_list
from napari_brainseg.core.errors import InputError

_MISSING = ("", "na", "n/a", "nan", "#n/a", ".", "-", "?")
_MOST_GROUPS = 6


@dataclass(slots=True)
class MapCase:
    """A case of the batch, and whether it is in the map. `value` is its cell of the column."""

    entry: IndexEntry
    status: Literal["mapped", "left out", "failed"] = "mapped"
    cause: str = ""
    doubts: str = ""
    value: Any = None

    @property
    def name(self) -> str:
        return self.entry.name

    def leave_out(self, cause: str) -> None:
        self.status, self.cause = "left out", cause


def mapped(cases: Sequence[MapCase]) -> list[MapCase]:
    """Those that are still in the map, of which there must be one."""
    if left := [case for case in cases if case.status == "mapped"]:
        return left
    first = max(cases, key=lambda case: case.status == "failed")
    raise InputError(f"No case can be mapped. {first.name}: {first.cause}")


def one_for_each_subject(
    index: Index, outcomes: Sequence[Outcome], output: Path, visit: str | None
) -> list[MapCase]:
    """Every case, with all left out but each subject's first, or that of the named `visit`."""
    cases = {entry.name: MapCase(entry) for entry in index.entries}
    visits = list(dict.fromkeys(entry.visit for entry in index.entries if entry.visit))
    if visit is not None and visit not in visits:
        choices = f"Choose from {abridged_list(visits)}." if visits else "The cases have none."
        raise InputError(f"There is no visit {visit!r}. {choices}")
    dates = dates_of(index.entries)
    for own in by_subject(index.entries).values():
        wanted = [entry for entry in own if visit in (None, entry.visit)]
        cause = "The subject is counted once, by " + ("another" if visit else "their first")
        cause += " visit."
        if len(wanted) > 1:
            try:
                wanted = [wanted[order_in_batch(wanted, index, output, dates).places[0]]]
            except InputError as error:
                wanted, cause = [], f"{error} Or name the visit to map."
        elif not wanted:
            cause = f"The subject has no visit {visit!r}."
        for entry in own:
            if entry not in wanted:
                cases[entry.name].leave_out(cause)
    # A later visit never stands in for an unusable first one, since it may follow surgery.
    for case, outcome in zip(cases.values(), outcomes, strict=True):
        case.doubts = " ".join(outcome.doubts)
        if case.status == "mapped" and (cause := unusable(outcome)):
            case.leave_out(cause)
    return list(cases.values())


def fill_values(cases: Sequence[MapCase], table: pd.DataFrame, by: str) -> None:
    """Give each case its cell of the table of cases, and leave out those that have none."""
    if by not in table:
        names = abridged_list([str(name) for name in table.columns[3:]], 12)
        raise InputError(f"The table of cases has no column {by!r}. Choose from {names}.")
    cells = table[by].astype(object)
    known = cells.notna() & ~cells.astype(str).str.strip().str.casefold().isin(_MISSING)
    numbers = pd.to_numeric(cells[known], errors="coerce")
    values = numbers if numbers.notna().all() else cells[known].astype(str)
    for row, case in enumerate(cases):
        case.value = values.get(row)
        if case.value is None and case.status == "mapped":
            case.leave_out(f"It has no {by}.")


@dataclass(frozen=True)
class Design:
    """What the subjects are compared by: `groups` in order or, if there are none, a score."""

    by: str
    values: NDArray[Any]
    groups: dict[str, NDArray[np.bool_]]

    @classmethod
    def of(cls, cases: Sequence[MapCase], by: str) -> "Design":
        """A column of numbers is a score, unless it has only two."""
        values = np.array([case.value for case in cases])
        distinct, counts = np.unique(values, return_counts=True)
        numeric = values.dtype.kind != "U"
        if numeric and len(distinct) > 2:
            return cls(by, values, {})
        names = [f"{each:g}" if numeric else str(each) for each in distinct]
        if not 2 <= len(names) <= _MOST_GROUPS or counts.min() < 2:
            found = [f"{name!r} ({n})" for name, n in zip(names, counts, strict=True)]
            raise InputError(
                f"The subjects cannot be compared by {by}, which has {abridged_list(found, 8)}. "
                f"Give a column of numbers, or of 2 to {_MOST_GROUPS} groups with two subjects or "
                "more in each."
            )
        return cls(by, values, {n: values == x for n, x in zip(names, distinct, strict=True)})

    @property
    def matrix(self) -> NDArray[Any]:
        """As `rank_tests` takes it."""
        columns = list(self.groups.values())[1:] or [pd.Series(self.values).rank()]
        return np.array(columns, float).T

    @property
    def meaning(self) -> str:
        """What a positive z says."""
        if not self.groups:
            return f"Where z is positive, subjects with a lesion have a higher {self.by}."
        sizes = ", ".join(f"{name} ({each.sum()})" for name, each in self.groups.items())
        said = f"The groups of {self.by} are {sizes}."
        if len(self.groups) > 2:
            return f"{said} z is the root of chi-squared, and has no sign."
        return f"{said} Where z is positive, lesions are more common in {[*self.groups][1]}."
