import json

import numpy as np
import pandas as pd
import pytest
from cohorts import patients, save, slabs
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import napari_brainseg as bs
from napari_brainseg.api.result import Result
from napari_brainseg.cohort.batch import one_case
from napari_brainseg.cohort.review import Review
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.render.colours import SEVERAL, label_colours
from napari_brainseg.render.origin import origin_of


def lesions(count):
    labels = np.zeros_like(slabs()[1])
    if count:
        labels[2:6, 2:7, 2:5] = np.array([1, 2, 3, 3])[:, None, None]
    labels[9, 9, 6:8] = 2 * (count > 1)
    return labels


@pytest.fixture
def tumours(monkeypatch):
    """Case p0 has no lesion, p1 has one, and p2 has two."""
    real = one_case.Recipe.run

    def outline(self, scan, **inputs):
        if self.steps[-1]["step"] != "segment":
            return real(self, scan, **inputs)
        labels = lesions(int(scan.name[1]))
        return Result(labels, scan.grid, "tumour", TUMOUR_PARTS, history=self.steps)

    monkeypatch.setattr(one_case.Recipe, "run", outline)


@pytest.mark.usefixtures("pool", "tumours", "plain_report")
def test_the_table_follows_corrections_and_the_work(cases, out, run):
    def table():
        columns = ["case", "status", "lesion", "volume_ml"]
        return pd.read_csv(out / "lesions.csv").round(6)[columns].to_numpy().tolist()

    bs.batch(cases, out, progress=False)
    assert table() == [["p1", "ok", 1, 0.6], ["p2", "ok", 1, 0.6], ["p2", "ok", 2, 0.02]]
    assert 'href="lesions.csv"' in (out / "report.html").read_text("utf-8")

    save(lesions(1), out / "p2/labels.nii.gz")
    old = json.loads((out / "p1/record.json").read_text())
    del old["lesions"]
    (out / "p1/record.json").write_text(json.dumps(old))
    with (out / "lesions.csv").open("a") as file:
        file.write("my remark\n")
    review = Review(out)
    said = {each.name: origin_of(review.open(each).result).said for each in review.outcomes}
    assert ["then corrected" in said[name] for name in ("p1", "p2")] == [False, True]
    review.refresh()
    assert table() == [["p2", "corrected", 1, 0.6]]
    assert "missing from it: 1" in (out / "report.html").read_text("utf-8")
    (copy,) = out.glob("edited-*-lesions.csv")
    assert "my remark" in copy.read_text()

    run(overwrite=True)
    assert not (out / "lesions.csv").exists()
    assert len(list(out.glob("earlier/*/lesions.csv"))) == 1


@pytest.mark.usefixtures("pool", "tumours")
def test_histograms_have_the_legends_colours(cases, out, monkeypatch):
    drawn = {}

    def colours_of(draw, size):
        draw(figure := Figure())
        drawn.update({x.get_ylabel(): to_hex(x.patches[0].get_facecolor()) for x in figure.axes})
        return b""

    monkeypatch.setattr("napari_brainseg.render.plots.as_png", colours_of)
    bs.batch(cases, out, progress=False)
    legend = label_colours("tumour", TUMOUR_PARTS)
    assert [drawn[part] for part in ("necrotic", "oedema", "enhancing")] == list(legend.values())
    assert drawn["foreground"] == drawn["core"] == SEVERAL


@pytest.mark.usefixtures("pool", "tumours", "plain_report")
def test_a_table_with_no_lesion_starts_with_the_same_columns(cases, out, tmp_path):
    bs.batch(cases, out, progress=False)
    bs.batch(patients(tmp_path / "healthy", 1), tmp_path / "none", progress=False)
    full, empty = (pd.read_csv(each / "lesions.csv") for each in (out, tmp_path / "none"))
    assert empty.empty
    assert list(empty)[:6] == list(full)[:6]
    assert "review" in empty
