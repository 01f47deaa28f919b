import hashlib
import io
import json
import pickle
import zipfile
from dataclasses import asdict, replace
from pathlib import Path

import lessons
import numpy as np
import pytest
import slices
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import dice

import napari_brainseg as bs
from napari_brainseg.api.model import Model, as_model
from napari_brainseg.core.detect import rules, shipped
from napari_brainseg.core.teach.decision import Decision
from napari_brainseg.core.teach.stored import TaughtModel

# The first release of each format taught its models from generated heads, and gave their labels.
# They must never be made again.
STORED = Path(__file__).with_name("format_1")
FORMAT_1 = STORED / "tumour.model"
SCANS = {
    "tumour": lambda: lessons.scan(3),
    "lesions": lambda: lessons.scan(3, "flair"),
    "tissue": lambda: lessons.scan(3),
    "structure": lambda: lessons.scan(0),
    "slice": lambda: bs.read(flair=slices.cut().images["flair"], spacing=slices.SPACING),
}


def rewritten(about=None, arrays=None):
    with zipfile.ZipFile(FORMAT_1) as old:
        stated = json.loads(old.read("model.json")) | (about or {})
        networks = dict(np.load(io.BytesIO(old.read("networks.npz")))) | (arrays or {})
    file, inner = io.BytesIO(), io.BytesIO()
    np.savez(inner, **networks)
    with zipfile.ZipFile(file, "w") as new:
        new.writestr("model.json", json.dumps(stated))
        new.writestr("networks.npz", inner.getvalue())
    return file.getvalue()


def test_a_file_of_format_1_still_labels():
    result = bs.segment(lessons.scan(3), model=FORMAT_1)
    assert result.names == lessons.NAMES
    assert min(dice(result.labels == v, lessons.labels(3) == v) for v in lessons.NAMES) > 0.85
    named = json.loads(json.dumps(result.history))[-1]["options"]["model"]
    assert named == hashlib.sha256(FORMAT_1.read_bytes()).hexdigest()
    assert Model.load(FORMAT_1).scores["patients"].tolist() == [3, 3, 3]


@pytest.fixture
def without_detectors(monkeypatch, tmp_path):
    """As if a release had replaced them all."""

    def remove():
        shipped.shipped_model.cache_clear()
        monkeypatch.setattr(shipped, "files", lambda package: tmp_path)
        with pytest.raises(FileNotFoundError):
            bs.segment(lessons.scan(3), "lesions")

    return remove


@pytest.mark.parametrize("name", SCANS)
def test_format_1_gives_its_stored_labels_whatever_is_shipped(name, without_detectors):
    without_detectors()
    found = bs.segment(SCANS[name](), model=STORED / f"{name}.model").labels
    stored = np.load(STORED / "labels.npz")[name]
    for value in np.unique(stored)[1:]:
        assert dice(found == value, stored == value) >= 0.95


@pytest.mark.parametrize("name", ["tumour", "lesions"])
def test_format_2_gives_its_stored_labels_whatever_is_shipped(name, without_detectors):
    without_detectors()
    model = Model.load(STORED.with_name("format_2") / f"{name}.model")
    assert (model.taught.meta.version, model.pipeline) == (2, name)
    found = bs.segment(SCANS[name](), model=model).labels
    stored = np.load(STORED.with_name("format_2") / "labels.npz")[name]
    assert set(np.unique(stored)) == {0, *model.names}
    for value in model.names:
        assert dice(found == value, stored == value) >= 0.99


def test_a_new_model_carries_its_detector(without_detectors):
    model = lessons.model().taught
    before = bs.segment(lessons.scan(3), model=model.content).labels
    without_detectors()
    np.testing.assert_array_equal(bs.segment(lessons.scan(3), model=model.content).labels, before)
    other = TaughtModel.of(
        model.meta, model.networks, {"tumour": blinded(model.detectors["tumour"])}
    )
    assert not np.array_equal(bs.segment(lessons.scan(3), model=other.content).labels, before)


def blinded(detector):
    network = detector["appearance"]
    layers = (*network.layers[:-1], np.full_like(network.layers[-1], -9))
    return detector | {"appearance": replace(network, layers=layers)}


@pytest.mark.parametrize("name", ["flair 16", "renamed", "t2 2"])
@pytest.mark.parametrize("network", ["gate", "voxels"])
def test_a_model_that_needs_an_unknown_feature_is_refused(network, name):
    names = [name, *Model.load(FORMAT_1).taught.networks[network].names[1:]]
    with pytest.raises(bs.InputError, match=f"needs features .* lacks, such as '{name}'"):
        as_model(rewritten(arrays={f"{network}/names": np.array(names)}))


def test_so_is_one_of_later_features_or_whose_detector_needs_one():
    with pytest.raises(bs.InputError, match="lacks, of version 2"):
        as_model(rewritten({"features": 2}))
    model = lessons.model().taught
    detector = dict(model.detectors["tumour"])
    detector["pieces"] = replace(detector["pieces"], names=("new", *detector["pieces"].names[1:]))
    with pytest.raises(bs.InputError, match="lacks, such as 'new'"):
        TaughtModel.of(model.meta, model.networks, {"tumour": detector})


def test_saving_replaces_nothing_unasked(tmp_path):
    model, path = lessons.model(), tmp_path / "ours.model"
    model.save(path)
    assert Model.load(path).hash == model.hash == pickle.loads(pickle.dumps(model)).hash
    assert path.stat().st_size < 150_000  # 83 kB of it is the detector.
    with pytest.raises(bs.InputError, match="already exists"):
        model.save(path)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("The file was unpickled.",)


@pytest.mark.parametrize(
    "make",
    [
        bytes,
        lambda: pickle.dumps(Trap()),
        lambda: FORMAT_1.read_bytes()[:5000],
        lambda: rewritten({"format": "other"}),
        lambda: rewritten({"cut": 7}),
        lambda: rewritten({"version": 0}),
        lambda: rewritten({"contrasts": ["dwi"]}),
        lambda: rewritten({"names": {"7": "swelling"}, "matched": {}}),
        lambda: rewritten({"blobs": {"7": [[1e9] * 13]}}),
        lambda: rewritten(arrays={"gate/typical": np.array([Trap()], object)}),
        lambda: rewritten(arrays={"gate/typical": np.zeros(3)}),
    ],
)
def test_a_foreign_or_damaged_file_is_refused(tmp_path, make):
    (tmp_path / "bad.model").write_bytes(make())
    with pytest.raises(bs.InputError, match=r"bad\.model is not a taught model, or is damaged"):
        Model.load(tmp_path / "bad.model")


def test_a_later_or_missing_file_says_so(tmp_path):
    assert as_model(rewritten()).names == lessons.NAMES
    with pytest.raises(bs.InputError, match=r"version 3.*Upgrade"):
        as_model(rewritten({"version": 3}))
    with pytest.raises(bs.InputError, match="could not be read"):
        Model.load(tmp_path / "none.model")


@settings(max_examples=60)
@given(st.integers(-400, 9000), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(at, change):
    content, original = bytearray(FORMAT_1.read_bytes()), Model.load(FORMAT_1).taught
    content[at] ^= change
    try:
        damaged = as_model(bytes(content)).taught
    except bs.InputError:
        return
    assert damaged.meta == original.meta
    for name, network in original.networks.items():
        np.testing.assert_equal(damaged.networks[name].layers, network.layers)


def test_only_a_new_model_drops_specks(monkeypatch):
    classes = Decision.classes

    def with_a_speck(decision, blend):
        found = np.zeros_like(classes(decision, blend))
        found[len(found) // 2] = 1
        return found

    new = lessons.model()
    monkeypatch.setattr(Decision, "classes", with_a_speck)
    found = [bs.segment(lessons.scan(3), model=model).labels for model in (FORMAT_1, new)]
    assert [np.count_nonzero(labels) for labels in found] == [1, 0]


def test_the_rules_of_a_stored_version_never_change():
    second = {
        "piece": 0.5,
        "enhancing_piece": 0.2,
        "plaque_t2": 0.5,
        "deep_white": 0.7,
        "deep_white_piece": 0.85,
        "most_of_brain": 0.5,
        "hysteresis": (0.2, 0.5),
        "plaque_offset": -0.6,
        "enhancement": 0.45,
        "ample_enhancement_mm3": 1000,
        "drops_specks": True,
        "speck_mm3": 10,
        "evident_mm3": 250,
        "share_of_largest": 0.1,
        "share_of_lesion": 0.02,
        "certain_enhancement": 0.98,
        "fringe_mm": 10.0,
    }
    assert asdict(rules.VERSIONS[2]) == second
    assert asdict(rules.VERSIONS[1]) == second | {"enhancement": 0, "drops_specks": False}


def test_a_model_runs_the_detector_with_the_rules_of_its_version(monkeypatch):
    def labels():
        return [bs.segment(lessons.scan(3), model=x).labels for x in (FORMAT_1, new)]

    new = lessons.model()
    before = labels()
    monkeypatch.setitem(rules.VERSIONS, 1, rules.Rules(piece=1))
    after = labels()
    assert not np.array_equal(after[0], before[0])
    np.testing.assert_array_equal(after[1], before[1])
