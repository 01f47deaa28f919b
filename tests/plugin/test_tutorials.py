import re
from pathlib import Path

from driving import needs_display

import napari_brainseg as bs

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorials" / "scripting-napari.md"


@needs_display
def test_the_tutorial_that_opens_a_window_runs(qapp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("patient").mkdir()
    scan = bs.sample(spacing=3).scan
    for name in ("flair", "t1ce"):
        scan.to_nibabel(name).to_filename(f"patient/{name}.nii.gz")
    (block,) = re.findall(r"(?s)```python\n(import napari\n.*?)```", TUTORIAL.read_text("utf-8"))
    namespace = {}
    try:
        exec(block, namespace)
    finally:
        if "viewer" in namespace:
            namespace["viewer"].close()
    assert Path("outline.png").stat().st_size
    assert bs.evaluate("outline.nii.gz", bs.sample(spacing=3).truth)["dice"][0] > 0.8
