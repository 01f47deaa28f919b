import re
from pathlib import Path

import pytest
from driving import needs_display

TUTORIALS = Path(__file__).parents[2] / "docs" / "tutorials"


@pytest.mark.parametrize(
    ("name", "made"),
    [
        ("one-patient", "labels.nii.gz"),
        ("comparing-methods", "comparison.html"),
        pytest.param("scripting-napari", "coronal.png", marks=needs_display),
    ],
)
def test_a_tutorials_code_runs(qapp, tmp_path, monkeypatch, name, made):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"(?s)```python\n(.*?)```", (TUTORIALS / f"{name}.md").read_text("utf-8"))
    namespace = {}
    try:
        for block in blocks:
            exec(block, namespace)
    finally:
        if "viewer" in namespace:
            namespace["viewer"].close()
    assert (tmp_path / made).stat().st_size
