"""Cases listed in a CSV file, as a spreadsheet saves it."""

import csv
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from napari_brainseg.cohort.cases import UNNAMED, Case, Cohort, LeftOut
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.names import contrast_from_name

_SCANS = (*CONTRASTS, UNNAMED)
_LABELS = ("truth", "mask", "strokes")
_SEPARATORS = ",;\t|"
_NO_FILE = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}

Rows = Iterator[tuple[int, list[str]]]


def cases_in_sheet(path: Path) -> Cohort:
    """One case per row. Relative paths start from the sheet's own folder."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        header, rows = _header_and_rows(text, path)
        body = [(line, cells) for line, cells in rows if any(cells) and cells != header]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(
            f"{path} is not a table in UTF-8 text ({error}). Save it as 'CSV UTF-8'."
        ) from error
    roles = [_role(title) for title in header]
    if twice := [role for role in roles if role and roles.count(role) > 1]:
        raise InputError(f"{path} has two columns for {twice[0]}. Remove or rename one.")

    known = ", ".join(("case", *_SCANS, *_LABELS))
    unused = [title for title, role in zip(header, roles, strict=True) if title and not role]
    cohort = Cohort(
        left_out=[LeftOut(f"column {title}", f"not one of {known}") for title in unused]
    )
    lines: dict[str, int] = {}
    for line, cells in body:
        row = {role: cell for role, cell in zip(roles, cells, strict=False) if role}
        _check_nameable(" ".join(row.values()), line, path)
        name = row.pop("case", "")
        files = {
            role: _located(cell, path.parent)
            for role, cell in row.items()
            if cell.casefold() not in _NO_FILE
        }
        scans = {role: files.pop(role) for role in _SCANS if role in files}
        if not scans:
            cohort.left_out.append(LeftOut(f"line {line} {name}".strip(), "it names no scan"))
        elif not name:
            raise InputError(f"Line {line} of {path} has no name under 'case'. Give it one.")
        elif any(cells[len(header) :]):
            raise InputError(
                f"Line {line} of {path} has more cells than the header. "
                "Put double quotes around a name or path that holds the separator."
            )
        elif lines.setdefault(name, line) != line:
            raise InputError(
                f"Lines {lines[name]} and {line} of {path} both name the case {name!r}. "
                "Give each case a name of its own."
            )
        else:
            truth, mask, strokes = map(files.get, _LABELS)
            cohort.cases.append(Case(name, scans, truth, mask, strokes))
    return cohort


def _header_and_rows(text: str, path: Path) -> tuple[list[str], Rows]:
    """The separator is the one that gives a header. Any title above the header is passed over."""
    for separator in _SEPARATORS:
        rows = _rows(text, separator)
        for _, cells in rows:
            roles = set(map(_role, cells))
            if "case" in roles and roles & set(_SCANS):
                return cells, rows
    raise InputError(
        f"{path} has no header row with the column 'case' and any of {', '.join(_SCANS)}. "
        "Add one, such as: case,flair,t1,truth"
    )


def _rows(text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, [re.sub(r"[\x00-\x1f]+", " ", cell).strip() for cell in cells]


def _role(title: str) -> str | None:
    word = re.sub(r"[\W_]+", "", title).casefold()
    return word if word in ("case", UNNAMED, *_LABELS) else contrast_from_name(word)


def _check_nameable(text: str, line: int, path: Path) -> None:
    try:
        os.fsencode(text)
    except UnicodeEncodeError as error:
        raise InputError(
            f"Line {line} of {path} has letters that no file can be named with under this "
            "system's locale. Choose a UTF-8 locale, or set PYTHONUTF8=1."
        ) from error


def _located(cell: str, folder: Path) -> Path:
    # Windows' "Copy as path" adds the quotes, and its backslashes may be read on Linux.
    return folder / os.path.expanduser(cell.strip('"').replace("\\", "/"))  # noqa: PTH111
