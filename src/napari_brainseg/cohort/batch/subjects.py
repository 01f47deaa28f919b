"""A cohort's cases by subject, and the order of each subject's visits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from napari_brainseg.api.visits.order import ROWS, Readings, VisitOrder, dates_in_columns, order_of
from napari_brainseg.cohort.batch.records import Index, IndexEntry, Record
from napari_brainseg.cohort.cases import Case


def by_subject(cases: Sequence[Any]) -> dict[str, list[Any]]:
    """Cases or an index's entries, under their subjects."""
    grouped = defaultdict(list)
    for case in cases:
        grouped[case.patient].append(case)
    return grouped


def dates_of(cases: Sequence[Case] | Sequence[IndexEntry]) -> dict[str, Readings]:
    """Each case's date in the sheet."""
    dates = dates_in_columns([case.columns for case in cases])
    return dict(zip((case.name for case in cases), dates, strict=True))


def listing_of(source: Path) -> str | None:
    """`ROWS` for a sheet, whose rows are in the user's order. A folder's cases are in none."""
    return None if source.is_dir() or source.suffix in ("", ".json") else ROWS


def order_in_batch(
    visits: Sequence[IndexEntry],
    index: Index,
    output: Path,
    dates: Mapping[str, Readings],
    *,
    show_dates: bool = False,
) -> VisitOrder:
    """As `order_of`, for one subject's entries. `dates` is `dates_of` all the entries."""
    records = (Record.load(output / entry.folder) for entry in visits)
    return order_of(
        [entry.visit for entry in visits],
        [record.case.images if record else () for record in records],
        stated=[dates[entry.name] for entry in visits],
        listed=listing_of(Path(index.source)),
        show_dates=show_dates,
    )
