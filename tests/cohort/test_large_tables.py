import pandas as pd
import pytest

from napari_brainseg.cohort import large_tables
from napari_brainseg.files.tables import write_table


@pytest.mark.parametrize("name", ["anna", "=Zoë\r\n"])
def test_a_table_is_the_one_that_pandas_makes_and_writes(tmp_path, monkeypatch, name):
    given = [
        {"case": "a", "count": 1, "gap": 1, "late": None, "sure": True},
        {"case": "b", "count": 2, "size": 0.1, "late": None, "sure": False, "new": 7},
        {"case": name, "count": 3, "gap": 3, "size": 2, "late": "x", "sure": True, "new": 8},
    ]
    rows = large_tables.Rows()
    for row in given:
        rows.append(row)
    frame = rows.taken()
    pd.testing.assert_frame_equal(frame, pd.DataFrame(given))

    monkeypatch.setattr(large_tables, "_ROWS_AT_ONCE", 2)
    large_tables.write_in_parts(frame, tmp_path / "parts.csv")
    write_table(frame, tmp_path / "whole.csv")
    assert (tmp_path / "parts.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
