"""Cases listed in a CSV or Excel file, as a spreadsheet saves it.

Text may be UTF-8, UTF-16 or Windows-1252, with commas, semicolons or tabs, and a title above the
header. A column with a file's title but no paths, such as PD with yes and no, is copied like any
other.
"""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from napari_brainseg.cohort.cases import UNNAMED, Case, Cohort, LeftOut
from napari_brainseg.cohort.layouts.sheet_numbers import (
    NOT_GIVEN,
    Ambiguous,
    decimal_marks,
    with_plain_numbers,
)
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.files.formats import ending_of
from napari_brainseg.files.labels import are_structures
from napari_brainseg.files.name_words import names_no_truth
from napari_brainseg.files.names import contrast_from_name, is_truth_name

_SCANS = (*CONTRASTS, UNNAMED)
_FILES = (*_SCANS, "truth", "mask", "brain_mask", "strokes")
# By role, the titles that can have it, likeliest first. Each may end in "id" or "name".
_NAMES = {
    "case": ("case",),
    "subject": ("subject", "participant", "patient", "sub", "subj", "pat", ""),
    "visit": ("visit", "session", "ses", "timepoint", "tp"),
}
_SEPARATORS = ",;\t|"
_ANSWERS = {"yes", "no", "y", "n", "true", "false"}

Rows = list[tuple[int, list[str]]]


def read_text_file(path: Path) -> str:
    """A text file, in any of the encodings in which Excel saves one."""
    from bs4 import UnicodeDammit

    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Check its permissions."
        ) from error
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def cases_in_sheet(path: Path) -> Cohort:
    """One case per row. Relative paths start from the sheet's own folder."""
    header, body = _header_and_body(path)
    roles = _roles(header, body, path)
    parts = [] if "truth" in roles else _structure_columns(header, body, path.parent)
    taken = {*roles.values(), *parts}
    others = {at: title for at, title in enumerate(header) if title and at not in taken}
    cohort, lines = Cohort(), []
    if "truth" not in roles:
        unused = [title for title in others.values() if _file_role(title) == "truth"]
        why = "to score against it, name it 'truth' and fill it with paths"
        cohort.left_out += [LeftOut(f"column {title}", why) for title in unused]
    stated = _plain_columns(others, body, cohort.left_out)
    for index, (line, cells) in enumerate(body):
        row = {role: _cell(cells, at) for role, at in roles.items()}
        _check_nameable(" ".join(row.values()), line, path)
        name, subject, visit = (row.pop(role, "") for role in _NAMES)
        files = {role: _located(cell, path.parent) for role, cell in row.items() if _is_given(cell)}
        scans = {role: files.pop(role) for role in _SCANS if role in files}
        if not scans:
            cohort.left_out.append(
                LeftOut(f"line {line} {name or subject}".strip(), "it names no scan")
            )
            continue
        if not (name or subject):
            title = header[roles.get("case", roles.get("subject", 0))]
            raise InputError(f"Line {line} of {path} has no name under {title!r}. Give it one.")
        _check_width(cells, header, line, path)
        visit = visit if _is_given(visit) else ""
        masks = [_located(own, path.parent) for at in parts if _is_given(own := _cell(cells, at))]
        case = Case(
            name or "_".join(filter(None, (subject, visit))),
            scans,
            truth=files.get("truth") or next(iter(masks), None),
            more_truths=tuple(masks[1:]),
            mask=files.get("brain_mask") or files.get("mask"),
            strokes=files.get("strokes"),
            subject=subject or name,
            visit=visit,
            unsure="mask" if "mask" in files and "brain_mask" not in files else "",
            columns={title: column[index] for title, column in stated.items()},
        )
        cohort.cases.append(case)
        lines.append(line)
    cohort.cases = _named_once(cohort.cases, lines, path)
    return cohort


def clinical_rows(
    path: Path, left_out: list[LeftOut]
) -> list[tuple[int, dict[str, str], dict[str, str]]]:
    """Each row of a sheet without scans: its line, its names by role, and its other cells."""
    header, body = _header_and_body(path, scans=False)
    roles = _name_roles(header, path)
    others = {at: title for at, title in enumerate(header) if title and at not in roles.values()}
    if len(set(others.values())) < len(others):
        raise InputError(f"{path} has two columns of one title. Remove or rename one.")
    stated, rows = _plain_columns(others, body, left_out), []
    for index, (line, cells) in enumerate(body):
        _check_width(cells, header, line, path)
        names = {role: name for role, at in roles.items() if _is_given(name := _cell(cells, at))}
        rows.append((line, names, {title: column[index] for title, column in stated.items()}))
    return rows


def _check_width(cells: list[str], header: list[str], line: int, path: Path) -> None:
    if any(cells[len(header) :]):
        raise InputError(
            f"Line {line} of {path} has more cells than the header. "
            "Put double quotes around any text or path that holds the separator."
        )


def path_in_cell(cell: str, folder: Path) -> Path | None:
    """The file that a cell of a sheet in `folder` names, if it names one."""
    return _located(cell, folder) if _is_given(cell) else None


def _plain_columns(
    others: dict[int, str], body: Rows, left_out: list[LeftOut]
) -> dict[str, list[str]]:
    """The cells of the user's own columns by title, with their numbers written plainly."""
    stated = {title: [_cell(cells, at) for _, cells in body] for at, title in others.items()}
    marks = decimal_marks([cell for cells in stated.values() for cell in cells])
    for title, cells in stated.items():
        try:
            stated[title] = with_plain_numbers(cells, marks)
        except Ambiguous as cell:
            why = f"{cell} can be read in two ways, so it stays text; write it as 1234 or 1.2340"
            left_out.append(LeftOut(f"the numbers of column {title}", why))
    return stated


def _named_once(cases: list[Case], lines: list[int], path: Path) -> list[Case]:
    """A name on several lines is a subject's, if their visits differ."""
    counts = Counter(case.name for case in cases)
    named, first = [], dict[str, int]()
    for case, line in zip(cases, lines, strict=True):
        name = case.name
        if counts[name] > 1 and case.visit and not name.endswith(f"_{case.visit}"):
            name += f"_{case.visit}"
        if first.setdefault(name, line) != line:
            raise InputError(
                f"Lines {first[name]} and {line} of {path} both name the case {name!r}. "
                "Give each case a name of its own, or tell them apart in a column 'visit'."
            )
        named.append(replace(case, name=name))
    return named


def _header_and_body(path: Path, *, scans: bool = True) -> tuple[list[str], Rows]:
    """The first worksheet or separator that gives a header. Any title above it is passed over."""
    for table in _tables(path):
        rows = [(line, [_tidy(cell) for cell in cells]) for line, cells in table]
        for at, (_, header) in enumerate(rows):
            named = any(_rank(title, role) for title in header for role in ("case", "subject"))
            if named and (not scans or any(_file_role(title) in _SCANS for title in header)):
                return header, [row for row in rows[at + 1 :] if any(row[1]) and row[1] != header]
    if not scans:
        raise InputError(f"{path} has no header row with the column 'subject' or 'case'. Add one.")
    raise InputError(
        f"{path} has no header row with the column 'case' or 'subject' and any of "
        f"{', '.join(_SCANS)}. Add one, such as: case,flair,t1,truth"
    )


def _tables(path: Path) -> Iterator[Rows]:
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is not read in this format. Save it as .xlsx or .csv.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        yield from _worksheets(path)
        return
    text = read_text_file(path)
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        try:
            yield [(reader.line_num, cells) for cells in reader]
        except csv.Error as error:
            raise InputError(
                f"{path} is not a table ({error}). Save it as .xlsx or .csv."
            ) from error


def _worksheets(path: Path) -> Iterator[Rows]:
    import pandas as pd

    try:
        sheets = pd.read_excel(
            path, None, header=None, dtype=str, keep_default_na=False, engine="openpyxl"
        )
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it again."
        ) from error
    for sheet in sheets.values():
        # A date comes with a time of day.
        rows = sheet.fillna("").map(lambda cell: cell.removesuffix(" 00:00:00")).to_numpy().tolist()
        yield list(enumerate(rows, 1))


def _tidy(cell: str) -> str:
    return re.sub(r"[\x00-\x1f]+", " ", cell).strip()


def _cell(cells: Sequence[str], at: int) -> str:
    return cells[at] if at < len(cells) else ""


def _is_given(cell: str) -> bool:
    return cell.casefold() not in NOT_GIVEN


def _word(title: str) -> str:
    return re.sub(r"[\W_]+", "", title).casefold()


def _rank(title: str, role: str) -> int:
    """1 for the likeliest title of a column of names, then 2 and so on; 0 for no such title."""
    titles = [word + end for word in _NAMES[role] for end in ("", "id", "name") if word + end]
    return titles.index(_word(title)) + 1 if _word(title) in titles else 0


def _file_role(title: str) -> str | None:
    word = re.sub(r"(path|file(name|path)?)s?$", "", _word(title))
    plain = {"image": UNNAMED, "brainmask": "brain_mask"}.get(word, word)
    if plain in _FILES:
        return plain
    if is_truth_name(title) or is_truth_name(word):
        return None if names_no_truth(title) else "truth"
    return contrast_from_name(title) or contrast_from_name(word)


def _name_roles(header: list[str], path: Path) -> dict[str, int]:
    """The columns that name the case, the subject and the visit."""
    roles = {}
    for role in _NAMES:
        titles = [(rank, at) for at, title in enumerate(header) if (rank := _rank(title, role))]
        if len(titles) > 1 and sorted(titles)[1][0] == 1:
            raise InputError(f"{path} has two columns for {role}. Remove or rename one.")
        # Beside the cases' own column, a bare "id" or "name" could be anything.
        if titles and not ("case" in roles and _word(header[min(titles)[1]]) in ("id", "name")):
            roles[role] = min(titles)[1]
    return roles


def _roles(header: list[str], body: Rows, path: Path) -> dict[str, int]:
    """The column of each role that has one."""
    roles = _name_roles(header, path)
    wanted = [_file_role(title) for title in header]
    cells = [
        [cell for _, row in body if _is_given(cell := _cell(row, at))] for at in range(len(header))
    ]
    # "label" may hold a diagnosis, "T1" a date, and "PD" whether the disease progressed.
    filed = {at for at, role in enumerate(wanted) if role and _are_files(cells[at], path.parent)}
    any_scan = any(wanted[at] in _SCANS for at in filed)
    for role in _FILES:
        columns = [at for at, each in enumerate(wanted) if each == role]
        titled = [at for at in columns if _word(header[at]) == _word(role)]
        # A missing file must fail its case, and not make its column a clinical one.
        meant = [at for at in titled if not any_scan or _look_like_paths(cells[at])]
        exact = [at for at in titled if at in filed or at in meant]
        columns = exact or [at for at in columns if at in filed]
        if len(columns) == 1:
            roles[role] = columns[0]
        elif columns and (exact or role != "truth"):
            raise InputError(f"{path} has two columns for {role}. Remove or rename one.")
    return roles


def _structure_columns(header: list[str], body: Rows, folder: Path) -> list[int]:
    """The columns of files that each hold one part, as ``tumor_mask`` and ``edema_mask`` do."""
    columns = [
        at
        for at, title in enumerate(header)
        if _file_role(title) == "truth"
        and _are_files([cell for _, row in body if _is_given(cell := _cell(row, at))], folder)
    ]
    return columns if are_structures([Path(header[at]) for at in columns]) else []


def _are_files(cells: Sequence[str], folder: Path) -> bool:
    if any(ending_of(cell.strip('"')) for cell in cells):
        return True
    # Folders named "yes" or "1" may lie beside the sheet, but cases do not share a scan.
    counts = Counter(cells)
    own = [cell for cell in cells if counts[cell] == 1 or _look_like_paths([cell])]
    coded = 2 * len(own) <= len(cells) or all(cell.casefold() in _ANSWERS for cell in cells)
    return not coded and any(_exists(cell, folder) for cell in own)


def _look_like_paths(cells: Sequence[str]) -> bool:
    """Whether a column is empty, or most cells are their own, such as ``p01/t1``, and no dates."""
    paths = {cell for cell in cells if re.search(r"[/\\_]", cell) and re.search(r"[^\W\d_]", cell)}
    return not cells or 2 * len(paths) > len(cells)


def _exists(cell: str, folder: Path) -> bool:
    return os.path.exists(_located(cell, folder))  # noqa: PTH110  (pathlib raises for a long cell)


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
