import pandas as pd
import pytest

from napari_brainseg.cohort.batch import table
from napari_brainseg.files import tables


def test_a_table_built_in_parts_is_the_one_built_at_once(run, cases, monkeypatch, plain_report):
    (cases / "p0/t1.nii.gz").write_text("damaged")
    (cases / "p2/truth.nii.gz").unlink()
    whole = run()
    monkeypatch.setattr(table, "_CASES_AT_ONCE", 1)
    pd.testing.assert_frame_equal(run(), whole)
    assert whole["dice"].dtype == whole["confidence"].dtype == float


@pytest.mark.parametrize("name", ["anna", "=Zoë\r\n"])
def test_a_table_written_in_parts_is_the_one_written_at_once(tmp_path, monkeypatch, name):
    frame = pd.DataFrame({"case": ["a", "b", name], "count": [1, 2, 3], "size": [None, 0.1, 2]})
    monkeypatch.setattr(tables, "_ROWS_AT_ONCE", 2)
    tables.write_table(frame, tmp_path / "parts.csv")
    whole = tables.table_text(frame).encode("utf-8" if name.isascii() else "utf-8-sig")
    assert (tmp_path / "parts.csv").read_bytes() == whole
