import re
from pathlib import Path

from driving import needs_display

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorials" / "scripting-napari.md"


@needs_display
def test_the_tutorial_that_opens_a_window_runs(qapp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (block,) = re.findall(r"(?s)```python\n(.*?)```", TUTORIAL.read_text("utf-8"))
    namespace = {}
    try:
        exec(block, namespace)
    finally:
        if "viewer" in namespace:
            namespace["viewer"].close()
    assert (tmp_path / "coronal.png").stat().st_size
