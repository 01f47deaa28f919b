"""The day on which a scan was made. It can identify a patient, so it is shown only if asked for."""

import csv
import re
from calendar import month_name
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from napari_brainseg.core.errors import InputError
from napari_brainseg.files.acquisition import fields_of
from napari_brainseg.files.formats import dicom_fields, files_in, is_dicom, is_image_path

FIELD_ORDERS = ("ymd", "dmy", "mdy")
# BIDS shifts dates to 1925 or before, to hide them.
YEARS = range(1800, 2200)

_MONTHS = {name.lower()[:3]: number for number, name in enumerate(month_name) if name}
_MONTH = rf"(?<![a-z])(?:{'|'.join(_MONTHS)})(?:[a-z]*(?:ary|ch|il|ust|ber)|[ety])?(?![a-z])"
_FIELD = rf"(\d{{4}}|\d\d?|{_MONTH})(?:st|nd|rd|th)?"
_GAP = r"(?:[-_./, ]+|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d))"
_WITH_SEPARATORS = re.compile(rf"(?<!\d)(?={_FIELD}{_GAP}{_FIELD}{_GAP}{_FIELD}(?![\d:]))")
# Six or eight digits, or eight and the time of day. A spreadsheet drops a leading zero.
_DIGITS_ONLY = re.compile(r"(?<!\d)(\d{8}(?=\d{4}|\d{6})|\d{5,8}(?!\d))")
# What anonymisers put in place of a date.
_PLACEHOLDERS = {date(1900, 1, 1), date(1901, 1, 1), date(1970, 1, 1), date(2000, 1, 1)}
_HEADER_KEYS = ("StudyDate", "SeriesDate", "AcquisitionDate", "AcquisitionDateTime")


def readings_of(text: str) -> dict[str, date]:
    """The date in a text, under each of the `FIELD_ORDERS` that makes one of it.

    A date that starts with its whole year, or spells its month, is the same under all of them.

    Examples
    --------
    >>> {order: str(day) for order, day in readings_of("10/04/2023").items()}
    {'dmy': '2023-04-10', 'mdy': '2023-10-04'}
    """
    splits = [
        dict.fromkeys(FIELD_ORDERS, each) for each in _WITH_SEPARATORS.findall(text.casefold())
    ]
    # In "3_2024-01-10" the date is the part that starts with a year.
    splits.sort(key=lambda split: len(split["ymd"][0]) != 4)
    for digits in _DIGITS_ONLY.findall(text):
        even = digits.zfill(len(digits) + len(digits) % 2)
        last = even[:2], even[2:4], even[4:]
        splits.append({"ymd": (even[:-4], even[-4:-2], even[-2:]), "dmy": last, "mdy": last})
    for split in splits:
        found = {order: day for order, fields in split.items() if (day := _date(fields, order))}
        spelt = not "".join(split["ymd"]).isdigit()
        if len(found) == 1 and (spelt or ("ymd" in found and len(split["ymd"][0]) == 4)):
            return dict.fromkeys(FIELD_ORDERS, *found.values())
        if found:
            return found
    return {}


def _date(fields: Sequence[str], order: str) -> date | None:
    year, month, day = (fields[order.index(field)] for field in "ymd")
    with suppress(ValueError):
        # Two digits are a year from 1969 to 2068, as in POSIX.
        full = (int(year) - 69) % 100 + 1969 if len(year) == 2 else int(year)
        if full in YEARS:
            return date(full, _MONTHS.get(month[:3]) or int(month), int(day))
    return None


def header_date(paths: Sequence[Path]) -> date | None:
    """The first day that a scan's DICOM headers or JSON sidecars give."""
    days = set()
    for file in _image_files(paths):
        fields: Mapping[str, object] = {}
        with suppress(InputError, OSError):  # A damaged file is reported when the scan is read.
            fields = dicom_fields(file, _HEADER_KEYS) if is_dicom(file) else fields_of(file)
        stated = (readings_of(str(fields.get(key) or "")).get("ymd") for key in _HEADER_KEYS)
        days.add(next((day for day in stated if day and day not in _PLACEHOLDERS), None))
        if any(days) and is_dicom(file):  # A study has one date, and thousands of files.
            break
    return min(filter(None, days), default=None)


def bids_date(paths: Sequence[Path]) -> date | None:
    """The first ``acq_time`` that a BIDS ``scans.tsv`` or ``sessions.tsv`` gives for a scan."""
    days = []
    for file in _image_files(paths):
        session, subject = file.parent.parent, file.parent.parent.parent
        if not (session.name.startswith("ses-") and subject.name.startswith("sub-")):
            break
        scans = session / f"{subject.name}_{session.name}_scans.tsv"
        sessions = subject / f"{subject.name}_sessions.tsv"
        days.append(
            _acq_time(scans, "filename", f"{file.parent.name}/{file.name}")
            or _acq_time(sessions, "session_id", session.name)
        )
    return min(filter(None, days), default=None)


def date_to_show(stated: object, paths: Sequence[Path], *, from_header: bool) -> date | None:
    """The day that a user `stated`, or else, if asked for, the one that a scan's files give."""
    if stated is None:
        return (bids_date(paths) or header_date(paths)) if from_header else None
    days = {*readings_of(str(stated)).values()}
    if len(days) != 1:
        fault = "can be read as more than one date" if days else "is not a date"
        raise InputError(f"{str(stated)!r} {fault}. Write it as YYYY-MM-DD.")
    return days.pop()


def _acq_time(table: Path, column: str, key: str) -> date | None:
    if not table.is_file():
        return None
    rows = csv.DictReader(table.read_text("utf-8-sig", "replace").splitlines(), delimiter="\t")
    times = (row.get("acq_time") or "" for row in rows if row.get(column) == key)
    days = {*readings_of(next(times, "")).values()}
    return days.pop() if len(days) == 1 else None


def _image_files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        files = files_in(path) if path.is_dir() else [path]
        yield from (file for file in files if is_image_path(file) or is_dicom(file))
