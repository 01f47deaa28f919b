import pandas as pd
import pytest

from napari_brainseg.files.sharing import without_machine_paths
from napari_brainseg.files.tables import table_text


def test_a_path_keeps_only_its_last_folder(tmp_path):
    (folder := tmp_path / "Dr Smith" / "my scans" / "anna").mkdir(parents=True)
    said = (
        f"{folder / 't1.nii'} is not on the grid of '{folder / 'seg.nii'}'. Choose one and/or two."
    )
    expected = "anna/t1.nii is not on the grid of 'anna/seg.nii'. Choose one and/or two."
    assert without_machine_paths(said).replace("\\", "/") == expected


@pytest.mark.parametrize("text", ["mL / mm", "T1 w/o", "https://example.org/tmp/a", "./a/b", "/"])
def test_other_text_is_kept(text):
    assert without_machine_paths(text) == text


def test_a_table_shortens_our_messages_but_not_the_users_columns(tmp_path):
    path = str(tmp_path / "t1.nii")
    text = table_text(pd.DataFrame({"cause": [path, None], "theirs": [path, "b"]}))
    assert text.splitlines()[1:] == [f"{path[len(str(tmp_path.parent)) + 1 :]},{path}", ",b"]
