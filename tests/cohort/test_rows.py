import pandas as pd
import pytest

from napari_brainseg.cohort.rows import Rows
from napari_brainseg.files import tables


@pytest.mark.parametrize("name", ["anna", "=Zoë\r\n"])
def test_a_table_is_the_one_that_pandas_makes_and_writes(tmp_path, monkeypatch, name):
    given = [
        {"case": "a", "count": 1, "gap": 1, "late": None, "sure": True},
        {"case": "b", "count": 2, "size": 0.1, "late": None, "sure": False, "new": 7},
        {"case": name, "count": 3, "gap": 3, "size": 2, "late": "x", "sure": True, "new": 8},
    ]
    rows = Rows()
    for row in given:
        rows.append(row)
    frame = rows.taken()
    pd.testing.assert_frame_equal(frame, pd.DataFrame(given))

    monkeypatch.setattr(tables, "_ROWS_AT_ONCE", 2)
    tables.write_table(frame, tmp_path / "parts.csv")
    whole = tables.table_text(frame).encode("utf-8" if name.isascii() else "utf-8-sig")
    assert (tmp_path / "parts.csv").read_bytes() == whole
