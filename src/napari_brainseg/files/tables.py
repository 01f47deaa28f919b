"""Tables that a spreadsheet opens as they were written."""

import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_brainseg.files.atomic import writing_whole
from napari_brainseg.files.sharing import without_machine_paths

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 1000  # so that a cohort's table is never copied whole
# The columns that hold our own messages, which name files.
_MESSAGES = ("cause", "doubts", "error", "notes")
# A spreadsheet that expects another separator starts a cell after it, even inside quotes.
_FORMULA = re.compile(r"""(?:^|(?<=[,;\t|]))(?=[\s"]*[-=+@＝＋－＠])|^(?=[\t\r\n])""")


def _as_text(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = str(cell) if isinstance(cell, PathLike) else cell
    return _FORMULA.sub("'", text) if isinstance(text, str) else cell


def table_text(frame: "pd.DataFrame", sep: str = ",") -> str:
    """A table as CSV or, with a tab for `sep`, as text to paste into a spreadsheet."""
    words = frame.select_dtypes(exclude=["number", "bool"]).astype(object)
    for name in words.columns.intersection(_MESSAGES):
        words[name] = words[name].map(str, "ignore").map(without_machine_paths, "ignore")
    safe = frame.copy()
    safe[words.columns] = words.map(_as_text)
    # With this line ending, text that holds either of its characters is quoted.
    return safe.rename(columns=_as_text).to_csv(sep=sep, index=False, lineterminator="\r\n")


def write_table(
    frame: "pd.DataFrame",
    path: str | PathLike[str],
    *,
    overwrite: bool = False,
    inputs: Iterable[str | PathLike[str]] = (),
) -> None:
    """Write a table as CSV, or with tabs if the name ends in ``.tsv``."""
    sep = "\t" if Path(path).suffix.lower() == ".tsv" else ","
    words = (cells for _, cells in frame.select_dtypes(exclude=["number", "bool"]).items())
    plain = all(str(cell).isascii() for cells in (frame.columns, *words) for cell in cells)
    # Excel takes a file without the mark for its own code page; other readers trip over the mark.
    encoding, header = "utf-8" if plain else "utf-8-sig", table_text(frame.iloc[:0], sep)
    with (
        writing_whole(path, overwrite=overwrite, inputs=inputs) as temporary,
        temporary.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        file.write(header)
        for start in range(0, len(frame), _ROWS_AT_ONCE):
            rows = frame.iloc[start : start + _ROWS_AT_ONCE]
            file.write(table_text(rows, sep).removeprefix(header))
