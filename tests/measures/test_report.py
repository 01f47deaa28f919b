import csv
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageColor

from napari_brainseg.core.grid import Grid
from napari_brainseg.files.tables import table_text, write_table
from napari_brainseg.render import plots
from napari_brainseg.render.colours import label_colours
from napari_brainseg.render.overlays import overlay_png


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_text_stays_text_and_numbers_stay_numbers(tmp_path, dtype):
    formulas = ["=1+1", "+1", "-1", "@A1", " =1", "\t1"]
    plain = ["Schädel 脑", 'a,"b"', "a\r=1", "007"]
    frame = pd.DataFrame({"=case": pd.Series(formulas + plain, dtype=dtype), "shift": -1.5})
    write_table(frame, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        head, *rows = csv.reader(file)
    assert head == ["'=case", "shift"]
    assert rows == [[text, "-1.5"] for text in [f"'{each}" for each in formulas] + plain]


def test_text_for_the_clipboard():
    frame = pd.DataFrame({"a": ["x", None], "b": pd.array([None, 2], "Int64")})
    assert table_text(frame, "\t").splitlines() == ["a\tb", "x\t", "\t2"]


def test_every_cluster_has_its_own_colour():
    assert len(set(label_colours("clusters", range(1, 65)).values())) == 64


@pytest.mark.parametrize("sign", [1, -1])
def test_overlay_is_radiological_and_in_proportion(sign):
    labels = np.zeros((40, 30, 9), np.uint8)
    labels[28:36, 20:27, 6] = 1  # right, front
    grid = Grid(labels.shape, np.diag([sign, 2.0, 5, 1]), sized=True, oriented=True)
    png = overlay_png(np.zeros(labels.shape), labels[::sign], grid, kind="tumour", size=120)
    picture = np.asarray(Image.open(BytesIO(png)))
    assert picture.shape == (120, 80, 3)
    drawn = np.argwhere((picture == ImageColor.getrgb(label_colours("tumour", [1])[1])).all(axis=2))
    assert [drawn.min(axis=0).tolist(), drawn.max(axis=0).tolist()] == [[12, 8], [39, 23]]


def test_histogram_counts_every_labelled_voxel():
    labels = np.repeat([0, 1, 2], [50, 30, 20]).reshape(10, 10)
    axes = Figure().add_subplot()
    plots.histogram(axes, 10 * labels + np.arange(10), labels)
    steps = [patch.get_data() for patch in axes.patches]
    assert [(step.values - step.baseline).sum() for step in steps] == [30, 20]
