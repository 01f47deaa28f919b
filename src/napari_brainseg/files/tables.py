"""Tables that a spreadsheet opens as they were written."""

import codecs
import re
import shutil
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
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
    starts = range(0, len(frame) or 1, _ROWS_AT_ONCE)
    parts = (frame.iloc[start : start + _ROWS_AT_ONCE] for start in starts)
    write_table_in_parts(parts, path, overwrite=overwrite, inputs=inputs)


def write_table_in_parts(
    parts: Iterable["pd.DataFrame"],
    path: str | PathLike[str],
    *,
    overwrite: bool = False,
    inputs: Iterable[str | PathLike[str]] = (),
) -> None:
    """As `write_table`, for a table that comes as several with the same columns."""
    sep, plain = "\t" if Path(path).suffix.lower() == ".tsv" else ",", True
    with (
        writing_whole(path, overwrite=overwrite, inputs=inputs) as temporary,
        TemporaryFile(dir=temporary.parent) as body,
        temporary.open("wb") as file,
    ):
        for number, part in enumerate(parts):
            text = table_text(part, sep)
            plain &= text.isascii()
            text = text.removeprefix(table_text(part.iloc[:0], sep)) if number else text
            body.write(text.encode(errors="backslashreplace"))
        # Excel takes a file without the mark for its own code page; other readers trip over it.
        file.write(b"" if plain else codecs.BOM_UTF8)
        body.seek(0)
        shutil.copyfileobj(body, file)
