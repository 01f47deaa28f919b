"""Numbers as spreadsheets write them in different countries.

A column with only values such as 1,234 follows the sheet's other numbers. If those do not tell, it
stays text, and the report says so.
"""

import re
from collections.abc import Sequence

NOT_GIVEN = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}

# By decimal mark. Thousands may be set apart by the other mark, a space or an apostrophe.
_NUMBERS = {
    mark: re.compile(
        rf"[-+−]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{other}\s'’]\d{{3}})+|[1-9]\d*|0)?"
        rf"([{mark}]\d+)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


class Ambiguous(ValueError):
    """A cell, such as ``1,234``, whose mark may be a decimal one or set thousands apart."""


def _readings(cell: str) -> dict[str, str]:
    """The number with a decimal point, under each decimal mark that allows the cell."""
    return {
        mark: re.sub(rf"[^-+\deE{mark}]", "", cell.replace("−", "-")).replace(mark, ".")
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(cell)
    }


def decimal_marks(cells: Sequence[str]) -> set[str]:
    """The decimal marks of those cells that can be read in only one way."""
    return {next(iter(each)) for each in map(_readings, cells) if len(each) == 1}


def with_plain_numbers(cells: Sequence[str], marks_of_sheet: set[str]) -> list[str]:
    """A column of numbers as Python writes them, with "" for none. Any other is left as it is.

    Examples
    --------
    >>> with_plain_numbers(["71,5", "n/a", "1.068,25", "80"], {","})
    ['71.5', '', '1068.25', '80']
    """
    given = {cell: _readings(cell) for cell in cells if cell.casefold() not in NOT_GIVEN}
    if not given or not all(given.values()):
        return list(cells)
    own, plain = decimal_marks(cells), {}
    for cell, readings in given.items():
        if len(set(readings.values())) > 1:
            # A workbook's true numbers come with a point, whatever was typed as text beside them.
            grouped = any("." in each and set(given[each]) == {","} for each in given)
            if "." in cell and own == {","} and not grouped:
                raise Ambiguous(cell)
            marks = own or ({"."} if "." in cell else marks_of_sheet)
            if len(marks) != 1:
                raise Ambiguous(cell)
            readings = {mark: readings[mark] for mark in marks}
        number = next(iter(readings.values()))
        plain[cell] = re.sub(r"^(-?)\.", r"\g<1>0.", number.removeprefix("+"))
    return [plain.get(cell, "") for cell in cells]
