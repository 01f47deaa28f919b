import lessons
import nibabel as nib
import numpy as np
import pytest
from cohorts import InProcess, contents, load
from driving import click
from phantoms import dice

import napari_brainseg as bs
from napari_brainseg.api.model import Model
from napari_brainseg.api.teach import relabelling as teaching
from napari_brainseg.cohort.batch.records import Record
from napari_brainseg.cohort.review import Review
from napari_brainseg.core.progress import listening
from napari_brainseg.plugin.widgets.teach import TeachFromReview, TeachWidget


@pytest.fixture
def out(tmp_path, monkeypatch):
    """Four cases. The first one's oedema was rubbed out, and the second is rejected."""
    InProcess().install(monkeypatch)
    monkeypatch.setattr("napari_brainseg.cohort.batch.report._plots", lambda distributions: ())
    out = tmp_path / "out"
    bs.batch(lessons.cohort(tmp_path / "cases", range(4), truths=False), out, progress=False)
    path = out / "patient0" / "labels.nii.gz"
    image, labels = nib.load(path), load(path)
    nib.save(nib.Nifti1Image(labels * (labels != 2), image.affine, image.header), path)
    judge(out, "patient1", rejected=True)
    return out


def judge(out, name, *, rejected):
    review = Review(out, "ada")
    (outcome,) = (each for each in review.outcomes if each.name == name)
    review.judge(review.open(outcome), rejected=rejected)


@pytest.mark.slow
def test_a_review_teaches_the_unseen_cases_and_spares_the_rest(qtbot, out, monkeypatch):
    before = {name: contents(out / name) for name in ("patient0", "patient1")}
    old = load(out / "patient2/labels.nii.gz")
    qtbot.addWidget(control := TeachFromReview(lambda: out))
    with qtbot.waitSignal(control.relabelled, timeout=300_000) as sent:
        control.runner.button.click()
    assert not control.runner.error.text()
    assert before == {name: contents(out / name) for name in before}
    records = {name: Record.load(out / name) for name in sent.args[0]}
    assert sorted(records) == ["patient2", "patient3"]
    assert list(records) == sorted(records, key=lambda name: records[name].confidence)
    assert dice(load(out / "patient2/labels.nii.gz"), lessons.labels(2) == 300) > 0.85
    (copy,) = out.glob("earlier/*/patient2/labels.nii.gz")
    np.testing.assert_array_equal(load(copy), old)
    (saved,) = out.glob("*.model")
    assert records["patient2"].run.history[-1]["options"]["model"] == Model.load(saved).hash
    assert "1 patient" in control.card.summary.text()

    # In a second round, one case is accepted while it is being labelled, and then it is cancelled.
    monkeypatch.setattr(teaching, "teach", lambda *_, **__: lessons.model())
    labels = {name: (out / name / "labels.nii.gz").read_bytes() for name in records}

    def interfere(stage):
        if stage == "Labelling case 1 of 2: Applying the taught model":
            judge(out, "patient2", rejected=False)
        if stage.startswith("Labelling case 2 of 2:"):
            raise KeyboardInterrupt

    with listening(interfere), pytest.raises(KeyboardInterrupt):
        teaching.teach_and_relabel(out)
    assert labels == {name: (out / name / "labels.nii.gz").read_bytes() for name in records}
    assert "accepted" in (out / "metrics.csv").read_text()


def test_a_folder_teaches_a_model_that_is_saved(qtbot, dock, tmp_path, save_as):
    widget = dock(TeachWidget)
    widget.runner.button.click()
    assert "Choose a folder" in widget.runner.error.text()
    widget.cases.setText(str(lessons.cohort(tmp_path / "cases", [0])))
    widget.names.setText("7=background,300=mass")
    click(qtbot, widget)
    assert "Taught on 1 patient" in widget.card.summary.text()
    path = save_as(tmp_path / "ours.model")
    click(qtbot, widget, widget.card.save_button)
    assert Model.load(path).names == {300: "mass"}
